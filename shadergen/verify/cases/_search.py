"""A search: a function that makes a case from values, and the ranges and choices that those come from."""

import ast
import inspect
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple

from shadergen.base.errors import ArgumentError, listed
from shadergen.verify.cases._case import Case

Point = tuple[int, ...]  # one draw: for each parameter, the position of its value among the possible ones
Function = Callable[..., Case | None]
_FLOAT_STEPS = 64  # a range of floats is cut into so many


class Parameter(NamedTuple):
    """`values` is a `range` for whole numbers. Earlier ones count as simpler."""

    name: str
    values: Sequence[Any]

    def label(self, position: int) -> str:
        """As it stands in a case's name: a Python expression that is the same in every process."""
        value = self.values[position]
        if isinstance(self.values, range):
            return str(value)
        value = value.item() if isinstance(value, Real) and hasattr(value, "item") else value
        try:
            return repr(ast.literal_eval(repr(value)))
        except (ValueError, SyntaxError):
            name = str(getattr(value, "__name__", getattr(value, "name", value)))
            is_clear = name.isidentifier() and not any(
                str(getattr(other, "__name__", "")) == name for other in self.values[:position]
            )
            return name if is_clear else f"choice{position}"

    def position(self, written: ast.expr) -> int:
        """A shell may have taken the quotes from a string."""
        text = ast.unparse(written)
        if isinstance(self.values, range):
            if text.removeprefix("-").isdigit() and int(text) in self.values:
                return self.values.index(int(text))
            step = f", in steps of {self.values.step}" * (self.values.step > 1)
            raise ValueError(f"{self.name} goes from {self.values[0]} to {self.values[-1]}{step}, and is not {text}")
        labels = list(map(self.label, range(len(self.values))))
        if found := [labels.index(form) for form in (text, repr(text)) if form in labels]:
            return found[0]
        raise ValueError(f"{self.name} is one of {listed(labels)}, and not {text}")


def _parameter(name: str, given: Any) -> Parameter:
    values = given
    if isinstance(given, tuple) and len(given) == 2 and all(_is_number(end) for end in given):
        low, high = given
        if low > high:
            raise ValueError(f"the range of {name} goes from its least value to its largest, unlike {given}")
        if isinstance(low, Integral) and isinstance(high, Integral):
            values = range(int(low), int(high) + 1)
        else:
            between = (float(f"{low + (high - low) * n / _FLOAT_STEPS:.6g}") for n in range(1, _FLOAT_STEPS))
            values = sorted({float(low), float(high), *(x for x in (0.0, *between) if low < x < high)}, key=abs)
    elif isinstance(given, range):
        values = given if given.step > 0 else given[::-1]
    elif not isinstance(given, list):
        raise TypeError(f"{name} takes a range, such as (1, 200), or a list of choices, and not {given!r:.40}")
    if not values:
        raise ValueError(f"{name} has no values")
    if isinstance(values, range) and values[sys.maxsize :]:
        raise ValueError(f"the range of {name} has too many values; it must have fewer than 2**63")
    return Parameter(name, values)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


@dataclass(frozen=True, eq=False)
class Search:
    """Calling it calls the function, so `cases` can use that too."""

    function: Function
    parameters: tuple[Parameter, ...]
    name: str

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.function(*arguments, **keywords)

    def values_at(self, point: Point) -> dict[str, Any]:
        return {p.name: p.values[position] for p, position in zip(self.parameters, point, strict=True)}

    def name_at(self, point: Point) -> str:
        values = (f"{p.name}={p.label(position)}" for p, position in zip(self.parameters, point, strict=True))
        return f"{self.name}({', '.join(values)})"

    def point_named(self, name: str) -> Point | None:
        """None if the name is not that of one of its cases."""
        try:
            call = ast.parse(name.strip(), mode="eval").body
        except (SyntaxError, ValueError):
            return None
        if not isinstance(call, ast.Call) or ast.unparse(call.func) != self.name:
            return None
        written = {keyword.arg: keyword.value for keyword in call.keywords}
        try:
            if call.args or written.keys() != {p.name for p in self.parameters}:
                raise ValueError(f"it needs the values of {listed(p.name for p in self.parameters)}, each by name")
            return tuple(p.position(written[p.name]) for p in self.parameters)
        except ValueError as error:
            raise ArgumentError(f"{name!r} is no case of the search {self.name}: {error}") from None


def search(**ranges: Any) -> Callable[[Function], Search]:
    """Each keyword is an inclusive range `(least, largest)`, a Python `range`, or a list of choices.

    The function takes the variant, a random generator and one value of each. It gives a Case, or None to reject them.
    """
    parameters = tuple(_parameter(name, given) for name, given in ranges.items())

    def decorate(function: Function) -> Search:
        try:
            inspect.signature(function).bind("variant", "rng", **ranges)
        except TypeError as error:
            raise TypeError(f"a search must take {', '.join(['variant', 'rng', *ranges])}: {error}") from None
        return Search(function, parameters, getattr(function, "__name__", "search"))

    return decorate
