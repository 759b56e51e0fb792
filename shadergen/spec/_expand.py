"""Expands a kernel into its variants."""

import itertools
import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from shadergen.base import limits
from shadergen.base.errors import suggest
from shadergen.base.files import stays_inside
from shadergen.manifest import Scalar, described, label
from shadergen.spec._constants import ConstantSpec
from shadergen.spec._kernel import IDENTIFIER, Kernel, Listed, find_shader, is_computed
from shadergen.spec._options import CompilerOptions, options_for

_Evaluator = Callable[[Mapping[str, Any]], Any]
_NAME_LENGTH = 200
ENTRY_OUTPUT = "{{ entry }}.spv"
_RESERVED_OUTPUT = re.compile(
    r"manifest\.(json|d)|tuning\.json|modules|\.shadergen|shaders(_\d+)?\.(c|h|rs)", re.IGNORECASE
)


@dataclass(frozen=True)
class Planned:
    """A variant before it is compiled."""

    name: str
    kernel: Kernel
    axes: dict[str, Any]
    constants: dict[str, Scalar]
    variables: dict[str, Any]  # what the shader sees: the axes and derived values
    options: CompilerOptions
    tile: tuple[int, ...] | None
    output: str | None
    listed: str | None
    optional: bool
    forbidden: tuple[str, ...]
    constant_ids: dict[str, int | None]  # None where the shader's name for it decides


@dataclass(frozen=True)
class Excluded:
    kernel: str
    values: dict[str, Any]
    where: str


def expand(kernel: Kernel, excluded: list[Excluded] | None = None) -> Iterator[Planned]:
    """The variants in declared order. What `where` rules out is appended to `excluded`."""
    if (count := combinations(kernel)) > limits.COMBINATIONS:
        message = f"{count:,} combinations pass the limit of {limits.COMBINATIONS:,}"
        raise kernel.file.error(message, "axes", hint="put values that belong together into one table")
    usual, survivors, ready = _Expansion(kernel, kernel.constants), 0, dict[object, Planned]()
    for number in range(len(kernel.listed) or 1):
        expansion = _Expansion(kernel, own) if (own := kernel.entry_constants.get(number)) else usual
        for variant in expansion.run(number, excluded):
            survivors += 1
            if variant.kernel.precompiled:
                _require_difference(variant, ready)
            yield variant
    if not survivors and excluded is None:
        hint = f"see why: shadergen list-variants {kernel.name} --excluded"
        raise kernel.file.error(f"where excludes all {count} combinations", "where", hint=hint)


def _require_difference(variant: Planned, seen: dict[object, Planned]) -> None:
    """A ready module sees no axes or macros, so variants that differ in nothing else would be one under two names."""
    kernel = variant.kernel
    effect = kernel.shader, repr(variant.constants), variant.tile, variant.axes.get("wave"), variant.options.optimize
    twin = seen.setdefault(effect, variant)
    ours, theirs = (dict(v.options.defines) | v.axes for v in (variant, twin))
    if name := next((name for name in ours | theirs if ours.get(name) != theirs.get(name)), None):
        raise kernel.file.error(
            f"{name} has no effect on the ready module {kernel.shader.name}: {variant.name} is {twin.name} again",
            "axes" if name in variant.axes else "defines",
            name,
            hint=f'name a module for each value, as in template = "{kernel.name}_{{{{ {name} }}}}.spv",\n'
            "or one in each of [[variants]], or make it a specialization constant under [constants]",
        )


def _choices(kernel: Kernel, constants: Mapping[str, ConstantSpec]) -> dict[str, list[Any]]:
    return {**kernel.spec.axes, **{name: c.choices for name, c in constants.items() if c.choices}}


def combinations(kernel: Kernel) -> int:
    tables = (kernel.entry_constants.get(number, kernel.constants) for number in range(len(kernel.listed) or 1))
    return sum(math.prod(map(len, _choices(kernel, table).values())) for table in tables)


class _Expansion:
    """Compiles every expression first, so that a misspelling fails even where `or` would skip it."""

    def __init__(self, kernel: Kernel, constants: dict[str, ConstantSpec]) -> None:
        self.kernel, self.constants, self.choices, spec = kernel, constants, _choices(kernel, constants), kernel.spec
        self.known = {"kernel", "defines", *spec.axes}
        self.derived = {name: self._define("derived", name, value) for name, value in spec.derived.items()}
        self.known.update(self.choices)
        self.computed = {
            name: self._define("constants", name, constant.value)
            for name, constant in self.constants.items()
            if constant.value is not None
        }
        if kernel.listed:
            self.known.update(("name", "entry"))
        self.conditions = [spec.where] if isinstance(spec.where, str) else spec.where
        self.where = [self._compile(source, "where") for source in self.conditions]
        self.tile = [self._compile(size, "dispatch", "tile") for size in kernel.dispatch.tile or ()]
        self.name = self._compile(spec.name, "name", text=True)
        self.templates = {
            template: self._compile(template if is_computed(template) else None, "template", text=True)
            for template in (spec.template, *(entry.template for entry in kernel.listed))
        }
        self.known.add("name")
        self.output = self._compile(spec.output, "output", text=True)
        self.no_optimize = self._compile(spec.no_optimize, "no_optimize")
        self.optional = self._compile(spec.optional, "optional")
        forbid = spec.forbid if isinstance(spec.forbid, dict) else dict.fromkeys(spec.forbid, True)
        self.forbid = {name: self._compile(when, "forbid", name) for name, when in forbid.items()}

    def _define(self, table: str, name: str, source: object) -> _Evaluator:
        evaluator = self._compile(source, table, name)
        self.known.add(name)
        return evaluator

    def _compile(self, source: object, *keys: str, text: bool = False) -> _Evaluator:
        if not isinstance(source, str):
            return lambda _: source
        # `shadergen import` writes this output. It is handled here so that such projects need not import Jinja.
        if text and source == ENTRY_OUTPUT and "entry" in self.known:
            return lambda scope: f"{scope['entry']}.spv"
        from shadergen.base import sandbox  # plain lists of variants never need Jinja

        file = self.kernel.file
        try:
            evaluate, reads = (sandbox.text if text else sandbox.expression)(source)
        except Exception as error:
            raise file.error(f"{source!r}: {sandbox.explain(error, {})[0]}", *keys, source) from None
        for name in sorted(reads - self.known - sandbox.GLOBALS):
            if name in self.kernel.rules.settable:
                message = f"{keys[-1]} cannot depend on {name}, which the caller sets"
                raise file.error(message, *keys, source, hint=f"give {name} a list of values instead")
            raise file.error(f"{name!r} is undefined", *keys, source, hint=suggest(name, sorted(self.known)))
        order, memo = sorted(reads & self.known), dict[str, Any]()

        def run(scope: Mapping[str, Any]) -> Any:
            inputs = {name: scope[name] for name in order}
            if (key := repr(inputs)) not in memo:
                try:
                    memo[key] = evaluate(inputs)
                except Exception as error:  # the user's expression may raise anything
                    message, hint = sandbox.explain(error, inputs)
                    hint = hint or (f"with {described(inputs)}" if inputs else None)
                    raise file.error(f"{source!r}: {message}", *keys, source, hint=hint) from None
            return memo[key]

        return run

    def run(self, number: int, excluded: list[Excluded] | None) -> Iterator[Planned]:
        """The variants of one entry of [[variants]], or of a kernel that has none."""
        kernel, values = self.kernel, self.choices
        listed, options = kernel.listed[number] if kernel.listed else None, options_for(kernel, number)
        base = {"kernel": kernel.name, "defines": dict(options.defines), "name": listed and listed.name}
        base["entry"] = base["name"]
        template = (listed and listed.template) or kernel.spec.template
        by_template = {} if is_computed(template) or (listed and listed.template) else {template: (kernel, options)}
        for choice in itertools.product(*values.values()):
            chosen = dict(zip(values, choice, strict=True))
            scope = base | chosen
            for name, evaluate in (*self.derived.items(), *self.computed.items()):
                scope[name] = evaluate(scope)
            failed = next((i for i, holds in enumerate(self.where) if not holds(scope)), None)
            if failed is None:
                if (path := self.templates[template](scope) or template) not in by_template:
                    entry = ("variants", number) if listed and listed.template else ()
                    own = replace(kernel, shader=find_shader(kernel.file, path, *entry))
                    by_template[path] = own, options_for(own, number)
                yield self._variant(*by_template[path], listed, chosen, scope)
            elif excluded is not None:
                shown = {"name": listed.name, **chosen} if listed else chosen
                excluded.append(Excluded(kernel.name, shown, self.conditions[failed]))

    def _variant(
        self,
        kernel: Kernel,
        options: CompilerOptions,
        listed: Listed | None,
        chosen: dict[str, Any],
        scope: dict[str, Any],
    ) -> Planned:
        name = self._name(listed, chosen, scope)
        constants: dict[str, Any] = {n: scope.get(n, constant.default) for n, constant in self.constants.items()}
        for constant in self.computed:
            if not isinstance(value := scope[constant], int | float) or not abs(value) < 1e308:
                raise kernel.file.error(f"{constant} is {value!r}, not a number or bool", "constants", constant)
        variables = {n: scope[n] for n in (*kernel.spec.axes, *self.derived)}
        if "name" not in variables:
            scope["name"] = name
        return Planned(
            name,
            kernel,
            {axis: scope[axis] for axis in kernel.spec.axes},
            constants,
            variables,
            options._replace(optimize="none") if self.no_optimize(scope) else options,
            self._tile(scope),
            self._output(listed.output if listed and listed.output else self.output(scope)),
            listed.name if listed else None,
            listed.optional if listed and listed.optional is not None else bool(self.optional(scope)),
            tuple(capability for capability, when in self.forbid.items() if when(scope)),
            {name: constant.id for name, constant in self.constants.items()},
        )

    def _name(self, listed: Listed | None, chosen: dict[str, Any], scope: dict[str, Any]) -> str:
        name: str | None = self.name(scope)
        if name is None or (listed and not chosen):
            stem = listed.name if listed else identifier(self.kernel.name)
            name = "_".join([stem, *(_name_part(key, value) for key, value in chosen.items())])
        if not IDENTIFIER.match(name) or len(name) > _NAME_LENGTH:
            message = f"the variant name {name!r} is not a C identifier of at most {_NAME_LENGTH} characters"
            raise self.kernel.file.error(message, "name", name)
        return name

    def _tile(self, scope: dict[str, Any]) -> tuple[int, ...] | None:
        tile = [evaluate(scope) for evaluate in self.tile]
        for size in tile:
            if isinstance(size, bool) or not isinstance(size, int | float) or size % 1 or not 0 < size < 2**32:
                message = f"a tile size must be a whole number of at least 1, not {size!r}"
                raise self.kernel.file.error(message, "dispatch", "tile")
        return (*map(int, tile), 1, 1)[:3] if tile else None

    def _output(self, path: str | None) -> str | None:
        if path is not None and not stays_inside(path):
            message = f"output {path!r} must be a relative path that stays inside the output folder"
            raise self.kernel.file.error(message, "output", path)
        if path is not None and _RESERVED_OUTPUT.fullmatch(path.split("/")[0]):
            raise self.kernel.file.error(f"output {path!r} is a name that shadergen uses itself", "output", path)
        return path


def identifier(text: str) -> str:
    return re.sub(r"^(?=\d)|[^A-Za-z0-9_]", "_", text)


def _name_part(name: str, value: object) -> str:
    text = label(value)
    if isinstance(value, bool):
        return name.lower() if value else f"no_{name.lower()}"
    if isinstance(value, int | float):
        return name.lower() + text.replace("-", "m").replace(".", "p").replace("+", "")
    named = isinstance(value, str) or (isinstance(value, dict) and "name" in value)
    return re.sub(r"[^A-Za-z0-9_]", "_", text if named else name.lower() + text)
