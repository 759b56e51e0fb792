"""The sandbox in which templates and the expressions of kernel files run, and its limits."""

import math
import time
from collections.abc import Callable, Mapping, Sized
from functools import lru_cache
from typing import Any

import jinja2
from jinja2 import meta, nodes
from jinja2.sandbox import SandboxedEnvironment
from jinja2.visitor import NodeTransformer

from shadergen.base.errors import suggest
from shadergen.base.limits import RENDER_BYTES, RENDER_SECONDS, RENDER_STEPS


class TemplateFault(jinja2.TemplateRuntimeError):
    """The template called `fail`."""


class LimitPassed(jinja2.TemplateRuntimeError):
    """Rendering took more time, steps or space than it may."""


class _Undefined(jinja2.StrictUndefined):
    def _fail_with_undefined_error(self, *args: Any, **kwargs: Any) -> Any:
        error = jinja2.UndefinedError(self._undefined_message)
        vars(error).update(name=self._undefined_name, owner=self._undefined_obj)
        raise error

    # StrictUndefined binds these to its own method. A list's text would hide the name behind `repr`.
    __str__ = __repr__ = __iter__ = __len__ = __bool__ = __getitem__ = __call__ = _fail_with_undefined_error
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __hash__ = _fail_with_undefined_error
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __mod__ = _fail_with_undefined_error
    __floordiv__ = __rfloordiv__ = __truediv__ = __rtruediv__ = __rmod__ = _fail_with_undefined_error


class _Meter(NodeTransformer):
    """Sends loops and concatenations through the filters that count them."""

    def visit_For(self, node: nodes.For) -> nodes.Node:
        self.generic_visit(node)
        node.iter = nodes.Filter(node.iter, "_counted", [], [], None, None, lineno=node.lineno)
        return node

    def visit_Concat(self, node: nodes.Concat) -> nodes.Node:
        return nodes.Filter(self.generic_visit(node), "_bounded", [], [], None, None, lineno=node.lineno)


def _fail(message: str) -> None:
    raise TemplateFault(message)


def _glsl(value: object) -> object:
    return str(value).lower() if isinstance(value, bool) else value


class Sandbox(SandboxedEnvironment):
    """`scale` multiplies the limits on size, steps and time."""

    intercepted_binops = frozenset({"*", "**", "+"})

    def __init__(self, scale: int = 1, finalize: Callable[[object], object] | None = _glsl, **options: Any) -> None:
        super().__init__(undefined=_Undefined, finalize=finalize, **options)
        self._max_bytes, self._max_steps = scale * RENDER_BYTES, scale * RENDER_STEPS
        self._max_seconds = scale * RENDER_SECONDS
        # What is random would make builds differ.
        del self.globals["lipsum"], self.filters["random"]
        self.globals.update(fail=_fail, min=min, max=max)
        self.filters.update(_counted=self._counted, _bounded=self._bounded)
        self.restart()

    def restart(self) -> None:
        """Begin one rendering's budget."""
        self._steps, self._deadline = 0, time.monotonic() + self._max_seconds

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > self._max_steps:
            raise LimitPassed(f"rendering passes the limit of {self._max_steps:,} loop rounds and calls")
        if time.monotonic() > self._deadline:
            raise LimitPassed(f"rendering passes the limit of {self._max_seconds} s")

    def _check_size(self, size: float) -> None:
        if size > self._max_bytes:
            raise LimitPassed(f"the rendered text passes the limit of {self._max_bytes >> 20} MiB")

    def _bounded(self, value: Any) -> Any:
        if isinstance(value, str | list | tuple):
            self._check_size(len(value))
        elif isinstance(value, int) and value.bit_length() > 4096:
            raise LimitPassed("an integer passes the limit of 4096 bits")
        return value

    @jinja2.pass_context  # keeps Jinja from folding the call away
    def _counted(self, _: object, items: Any) -> Any:
        items = items if isinstance(items, Sized) else list(items)
        self._spend(1 + len(items))
        return items

    def _parse(self, source: str, name: str | None, filename: str | None) -> nodes.Template:
        tree = super()._parse(source, name, filename)
        _Meter().visit(tree).set_environment(self)
        return tree

    def call(self, context: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        self._spend(1)
        return self._bounded(super().call(context, function, *args, **kwargs))

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        if operator == "**" and isinstance(right, int) and right * math.log2(max(abs(left), 1)) > 4096:
            raise LimitPassed("an integer passes the limit of 4096 bits")
        if operator == "*":
            for items, times in ((left, right), (right, left)):
                if isinstance(items, str | list | tuple) and isinstance(times, int):
                    self._check_size(len(items) * times)
        return self._bounded(super().call_binop(context, operator, left, right))

    def render(self, template: jinja2.Template, variables: Mapping[str, Any]) -> str:
        self.restart()
        parts, size = [], 0
        for part in template.generate(variables):
            parts.append(part)
            size += len(part)
            self._check_size(size)
        return "".join(parts)


def explain(error: Exception, variables: Mapping[str, Any]) -> tuple[str, str | None]:
    """The message and hint for an error raised inside Jinja."""
    if isinstance(error, jinja2.UndefinedError) and isinstance(name := vars(error).get("name"), str):
        owner = vars(error)["owner"]
        if owner is jinja2.utils.missing:
            return f"{name!r} is undefined", suggest(name, variables)
        if name.startswith("_") and hasattr(owner, name):
            return f"the sandbox does not allow {name!r}", None
        known = owner if isinstance(owner, Mapping) else [n for n in dir(owner) if n[0] != "_"]
        return f"there is no {name!r} here", suggest(name, known)
    if isinstance(error, RecursionError):
        return "templates include or call one another without end", None
    if isinstance(error, jinja2.TemplateError):
        return error.message or type(error).__name__, None
    return f"{type(error).__name__}: {error}", None


_EXPRESSIONS = Sandbox()
GLOBALS = frozenset(_EXPRESSIONS.globals)


@lru_cache(maxsize=1024)
def expression(source: str) -> tuple[Callable[[Mapping[str, Any]], Any], frozenset[str]]:
    """An expression's evaluator, and the variables that it reads."""
    compiled = _EXPRESSIONS.compile_expression(source.strip(), undefined_to_none=False)

    def run(variables: Mapping[str, Any]) -> Any:
        _EXPRESSIONS.restart()
        value = compiled(variables)
        return str(value) if isinstance(value, jinja2.Undefined) else value  # `str` raises

    return run, _variables("{{ " + source + " }}")


@lru_cache(maxsize=1024)
def text(source: str) -> tuple[Callable[[Mapping[str, Any]], Any], frozenset[str]]:
    """The same for a Jinja string."""
    template = _EXPRESSIONS.from_string(source)
    return lambda variables: _EXPRESSIONS.render(template, variables), _variables(source)


def _variables(source: str) -> frozenset[str]:
    """Jinja's own search leaves out the names of its globals, which an axis may shadow."""
    tree = _EXPRESSIONS.parse(source)
    shadowing = {node.name for node in tree.find_all(nodes.Name)} & GLOBALS
    return frozenset(meta.find_undeclared_variables(tree) | shadowing)
