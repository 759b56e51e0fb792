"""Values. A scalar is an array with one element a lane, or just one if all lanes agree.

A composite is a tuple of values. Integers are held unsigned, as SPIR-V's instructions, not its
types, carry signedness. Values are never changed in place.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shadergen.emulator._faults import Unsupported
from shadergen.spirv._types import Type

Array = NDArray[Any]
Value = Any  # an Array, a tuple of values or a Pointer

# Repeated, this is a NaN in every float type and a large number in every integer type.
POISON = b"\xf9\x7f"
# A min, a max or a comparison can drop a NaN, but not all of these: large, very negative, and zero.
OTHER_POISONS = (b"\x79\x79", b"\xf9\xf9", b"\0\0")
_UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}
_SIGNED = {size: np.dtype(f"i{size}") for size in (1, 2, 4, 8)}
_DTYPES: dict[str, np.dtype[Any]] = {
    "bool": np.dtype(bool),
    **{f"f{size * 8}": np.dtype(f"f{size}") for size in (2, 4, 8)},
    **{f"{sign}{size * 8}": dtype for sign in "iu" for size, dtype in _UNSIGNED.items()},
}


class Pointer(NamedTuple):
    """Indices are checked when the pointer is used, as merely forming a stray one is harmless."""

    region: Any
    indices: tuple[Array, ...] = ()


def dtype_of(type: Type) -> np.dtype[Any]:
    if type.scalar not in _DTYPES:
        raise Unsupported(f"the emulator does not implement the type {type.scalar or type.kind}")
    return _DTYPES[type.scalar]


def signed(array: Array) -> Array:
    return array.view(_SIGNED[array.itemsize])


def unsigned(array: Array) -> Array:
    return array.view(_UNSIGNED[array.itemsize])


@cache
def poison(dtype: np.dtype[Any], pattern: bytes = POISON) -> Array:
    return np.array([any(pattern)]) if dtype.kind == "b" else np.frombuffer(pattern * 4, dtype, 1)


def parts(value: Value) -> tuple[Array, ...]:
    """A vector's components, or a scalar as the only one."""
    return value if type(value) is tuple else (value,)


def lift(function: Callable[..., Any], *values: Value) -> Value:
    """Apply to each component. A scalar beside a composite goes with every component."""
    for value in values:
        if type(value) is tuple:
            spread = [other if type(other) is tuple else (other,) * len(value) for other in values]
            return tuple([lift(function, *components) for components in zip(*spread, strict=True)])
    return function(*values)


def merge(where: Array, new: Value, old: Value) -> Value:
    if new is old:
        return new
    if type(new) is tuple:
        return tuple([merge(where, a, b) for a, b in zip(new, old, strict=True)])
    if type(new) is Pointer:
        return Pointer(new.region, merge(where, new.indices, old.indices)) if new.region is old.region else new
    return np.where(where, new, old)


def gather(choices: Sequence[Value], index: Array) -> Value:
    """Each lane's own choice. An index out of range gives some choice."""
    if type(choices[0]) is tuple:
        return tuple(gather(components, index) for components in zip(*choices, strict=True))
    index = np.minimum(index.astype(np.uint64), len(choices) - 1).astype(np.intp)
    if all(choice.size == 1 for choice in choices):
        return np.concatenate(choices).take(index)
    index, *rows = np.broadcast_arrays(index, *choices)
    return np.stack(rows)[index, np.arange(index.size)]


def replaced(items: tuple[Value, ...], index: int, item: Value) -> tuple[Value, ...]:
    return (*items[:index], item, *items[index + 1 :])


def stacked(components: Sequence[Array]) -> Array:
    """Lanes down, components across."""
    return np.stack(np.broadcast_arrays(*components), axis=-1)


def columns(array: Array) -> tuple[Array, ...]:
    return tuple(np.ascontiguousarray(array.T))
