"""Values, and which of their bits are undefined.

A scalar is a NumPy array that broadcasts to (workgroups, lanes of a workgroup). It has only the axes along which
it varies, so a value that all lanes share is one number, and one that depends only on the local id is computed once
for all workgroups. A composite is a flat tuple of its scalars. Values are never changed in place.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from shadergen.arguments import SCALARS, scalar_dtype
from shadergen.emulator._errors import unsupported
from shadergen.spirv import Type

Array = Any  # a NumPy array, or a NumPy scalar
Value = Any  # an Array, a Partial, a tuple of those, a pointer or an image
DType = np.dtype[Any]

UNSIGNED: dict[int, DType] = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}
SIGNED: dict[int, DType] = {size: np.dtype(f"i{size}") for size in (1, 2, 4, 8)}
ALL_BITS = {size: ~dtype.type(0) for size, dtype in UNSIGNED.items()}
NO_ORIGIN = np.uint16(0)  # of a variable that was never written, until an instruction reads it


class Partial:
    """A scalar of which some bits, in some lanes, are undefined.

    `bits` marks them. `origin` numbers, for each lane, the place where its value became undefined.
    """

    __slots__ = ("bits", "data", "origin")

    def __init__(self, data: Array, bits: Array, origin: Array) -> None:
        self.data, self.bits, self.origin = data, bits, origin

    def born_at(self, origin: Array) -> "Partial":
        """The same, with this origin in the lanes that have none yet."""
        return Partial(self.data, self.bits, np.where(self.origin == 0, origin, self.origin))


def dtype_of(type: Type) -> DType:
    if type.scalar not in SCALARS:
        raise unsupported(f"the type {type.scalar or type.kind}")
    return np.dtype(bool) if type.scalar == "bool" else scalar_dtype(type.scalar)


def signed(array: Array) -> Array:
    return array.view(SIGNED[array.itemsize])


def unsigned(array: Array) -> Array:
    return array.view(UNSIGNED[array.itemsize])


def largest(array: Array) -> int:
    """Several times as quick as `max` on short arrays."""
    return int(array.item(array.argmax()))


def undefined(dtype: DType) -> Partial:
    """It holds zero, as it often does on a GPU, so that one mistake does not set off others."""
    return Partial(dtype.type(0), ALL_BITS[dtype.itemsize], NO_ORIGIN)


def data_of(scalar: Value) -> Array:
    return scalar.data if type(scalar) is Partial else scalar


def bits_of(scalar: Value) -> Array:
    return scalar.bits if type(scalar) is Partial else UNSIGNED[scalar.itemsize].type(0)


def origin_of(scalar: Value) -> Array:
    return scalar.origin if type(scalar) is Partial else NO_ORIGIN


def whole_lanes(lanes: Array, itemsize: int) -> Array:
    """Undefined bits for a scalar of this size: all of them, in the marked lanes."""
    return lanes * ALL_BITS[itemsize]


def undefined_lanes(scalars: Iterable[Value]) -> tuple[Array, Array]:
    """The lanes in which any of the scalars is undefined, and an origin for each."""
    lanes, origin = np.False_, None
    for scalar in scalars:
        if type(scalar) is Partial:
            own = scalar.bits != 0
            lanes, origin = lanes | own, scalar.origin if origin is None else np.where(own, scalar.origin, origin)
    return lanes, NO_ORIGIN if origin is None else origin


def parts(value: Value) -> tuple[Value, ...]:
    """A composite's scalars, or a scalar as the only one."""
    return value if type(value) is tuple else (value,)


def merge(where: Array, new: Value, old: Value) -> Value:
    """`new` in the marked lanes, and `old` in the others."""
    if new is old:
        return new
    if type(new) is tuple:
        return tuple([merge(where, a, b) for a, b in zip(new, old, strict=True)])
    if type(new) is Partial or type(old) is Partial:
        if not isinstance(data_of(new), np.ndarray | np.generic):  # a pointer, merged with an undefined one
            return new
        origins = [scalar.origin for scalar in (new, old) if type(scalar) is Partial]
        origin = origins[0] if origins[0] is origins[-1] else np.where(where, *origins)
        return Partial(np.where(where, data_of(new), data_of(old)), np.where(where, bits_of(new), bits_of(old)), origin)
    return np.where(where, new, old) if isinstance(new, np.ndarray | np.generic) else new.merged(where, old)


def stacked(scalars: Iterable[Array]) -> Array:
    """The scalars along a new last axis."""
    return np.stack(np.broadcast_arrays(*scalars), axis=-1)


def unstacked(array: Array) -> tuple[Array, ...]:
    return tuple(np.ascontiguousarray(np.moveaxis(array, -1, 0)))
