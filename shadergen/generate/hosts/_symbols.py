"""What a host names in a kernel: its structs, its bindings and the constants that it sets."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from shadergen.generate.hosts._choices import Axis, caller_axes
from shadergen.generate.hosts._layouts import Block, block, number
from shadergen.generate.hosts._names import value_words, words
from shadergen.manifest import SCALAR_CODES, Constant, Interface, Manifest, Member, Variant, label
from shadergen.targets import values_of

T = TypeVar("T", bound=Hashable)
_LISTED = ""  # stands among the axes for the entry of `[[variants]]`


class Symbol(NamedTuple, Generic[T]):
    """Where a kernel's variants disagree, there are several of one name. The suffix, such as `_f16`, says for which."""

    name: str
    suffix: str
    value: T


class Kernel(NamedTuple):
    name: str
    axes: list[Axis]
    push: list[Symbol[Block]]
    blocks: list[Symbol[Block]]
    bindings: list[Symbol[tuple[int, int]]]  # the set and the binding
    constants: list[Symbol[Constant]]


def describe_kernel(manifest: Manifest, name: str, variants: Sequence[Variant]) -> Kernel:
    interfaces = {variant.interface: manifest.interfaces[variant.interface] for variant in variants}
    axes = caller_axes(manifest, name, variants)

    def symbols(by_interface: Mapping[str, Mapping[str, T]]) -> list[Symbol[T]]:
        found = []
        for symbol in dict.fromkeys(symbol for own in by_interface.values() for symbol in own):
            values = {key: own[symbol] for key, own in by_interface.items() if symbol in own}
            found += [Symbol(symbol, *pair) for pair in _by_suffix(values, variants, axes).items()]
        return found

    return Kernel(
        name,
        axes,
        symbols({key: {"push": block(i.push_constants)} for key, i in interfaces.items() if i.push_constants}),
        symbols({key: dict(_blocks(i)) for key, i in interfaces.items()}),
        symbols({key: _slots(i) for key, i in interfaces.items()}),
        list(_constants(manifest, variants)),
    )


def _slots(interface: Interface) -> dict[str, tuple[int, int]]:
    """An alias that differs from the name only in case, as a block's often does, adds nothing."""
    return {
        name: (binding.set, binding.binding)
        for binding in interface.bindings
        for name in reversed({name.upper(): name for name in (*binding.aliases[::-1], binding.name)}.values())
    }


def _blocks(interface: Interface) -> Iterator[tuple[str, Block]]:
    for binding in interface.bindings:
        for members in filter(_needs_declaring, (binding.members, *binding.alias_members)):
            alias = members[0].name if members[0].name in binding.aliases else f"{binding.name}_as_{members[0].name}"
            yield binding.name if members is binding.members else alias, block(members)


def _needs_declaring(members: Sequence[Member]) -> bool:
    """A buffer that is just an array of numbers or vectors, with no padding, does not."""
    if len(members) != 1:
        return bool(members)
    [m] = members
    is_dense = m.shape[:1] == (0,) and m.strides[0] == math.prod(m.shape[1:]) * number(m.type).size
    return bool(m.offset or m.members or not is_dense)


def _constants(manifest: Manifest, variants: Sequence[Variant]) -> Iterator[Symbol[Constant]]:
    by_name: dict[str, dict[str, Constant]] = defaultdict(dict)
    for variant in variants:
        for constant in manifest.interfaces[variant.interface].constants:
            if not is_fixed(manifest, variant, constant) and constant.type in (*SCALAR_CODES, "bf16"):
                by_name[constant.name or f"id{constant.id}"].setdefault(constant.type, constant)
    for name, by_type in by_name.items():
        yield from (Symbol(name, f"_{type}" * (len(by_type) > 1), constant) for type, constant in by_type.items())


def is_fixed(manifest: Manifest, variant: Variant, constant: Constant) -> bool:
    return constant.name in variant.constants and constant.name not in manifest.kernels[variant.kernel].settable


def _by_suffix(values: Mapping[str, T], variants: Sequence[Variant], axes: Sequence[Axis]) -> dict[str, T]:
    """`values` go by interface. A suffix has the fewest axes that tell them apart, and the caller's if those do."""
    numbers = {value: number for number, value in enumerate(dict.fromkeys(values.values()))}
    if len(numbers) == 1:
        return {"": next(iter(numbers))}
    kinds = {key: numbers[value] for key, value in values.items()}
    points = [({_LISTED: v.listed, **values_of(v)}, v.interface) for v in variants if v.interface in values]
    labelled = [({name: label(value) for name, value in point.items()}, kinds[key]) for point, key in points]

    def tell_apart(names: Sequence[str]) -> bool:
        seen: dict[tuple[str | None, ...], int] = {}
        return all(seen.setdefault(tuple(map(point.get, names)), kind) == kind for point, kind in labelled)

    deciding, callers = list(dict.fromkeys(name for point, _ in points for name in point)), [a.name for a in axes]
    for name in sorted(deciding, key=lambda name: name not in callers)[::-1]:
        if tell_apart(fewer := [other for other in deciding if other != name]):
            deciding = fewer
    suffixes = {"".join(_suffix(name, point.get(name)) for name in deciding): values[key] for point, key in points}
    if len(suffixes) == len({tuple(map(point.get, deciding)) for point, _ in labelled}):
        return suffixes
    return {f"_{v.name}": values[v.interface] for v in variants if v.interface in values}  # two values read alike


def _suffix(name: str, value: Any) -> str:
    if isinstance(value, bool):
        return f"_{'' if value else 'no_'}{words(name).lower()}"
    if isinstance(value, int | float):
        return f"_{words(name).lower()}{value_words(value)}"
    return "" if value is None else f"_{value_words(value)}"
