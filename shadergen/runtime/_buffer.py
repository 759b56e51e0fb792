"""An array that stays on the device."""

import math
import operator
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from shadergen._errors import ArgumentError
from shadergen.runtime._memory import Allocation

if TYPE_CHECKING:
    from shadergen.runtime._device import Device


def as_bytes(array: NDArray[Any]) -> NDArray[np.uint8]:
    """A flat view of a contiguous array, else of a contiguous copy."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


class Buffer:
    """Made by `Device.array` or `Device.empty`. Freed when closed, collected, or with its device."""

    def __init__(
        self, device: "Device", shape: int | Iterable[int], dtype: DTypeLike, _shared: Allocation | None = None
    ) -> None:
        try:
            self.shape = tuple(map(operator.index, shape if isinstance(shape, Iterable) else [shape]))
            self.dtype = np.dtype(dtype)
        except TypeError as error:
            raise ArgumentError(f"a buffer cannot have shape {shape!r} and type {dtype!r}: {error}") from None
        if min(self.shape, default=0) < 0 or self.dtype.hasobject:
            raise ArgumentError(f"a buffer cannot have shape {self.shape} and type {self.dtype}")
        self.device = device
        self.size = math.prod(self.shape)
        self.nbytes = self.size * self.dtype.itemsize
        with device._context.lock:
            self._allocation = _shared or Allocation(device._context, self.nbytes)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def numpy(self) -> NDArray[Any]:
        """A copy on the host."""
        if self.device._recording.steps is not None:
            raise ArgumentError("a buffer cannot be read while recording: the recorded calls have not run yet")
        array = np.empty(self.shape, self.dtype)
        self.device._staging.copy(self._allocation, as_bytes(array), upload=False)
        return array

    def write(self, array: ArrayLike) -> None:
        """Replace the contents, at once, with an array of the same type and size."""
        array = np.asarray(array)
        if (array.dtype, array.size) != (self.dtype, self.size):
            raise ArgumentError(f"cannot write {array.size} of {array.dtype} to {self.size} of {self.dtype}")
        self.device._staging.copy(self._allocation, as_bytes(array), upload=True)

    def view(self, dtype: DTypeLike | None = None, shape: int | Iterable[int] | None = None) -> "Buffer":
        """The same memory, or the start of it, with another type or shape. Flat if only the type is given."""
        dtype = self.dtype if dtype is None else np.dtype(dtype)
        view = Buffer(self.device, self.nbytes // dtype.itemsize if shape is None else shape, dtype, self._allocation)
        if view.nbytes > self.nbytes:
            raise ArgumentError(f"a view of {view.nbytes} bytes does not fit in a buffer of {self.nbytes}")
        return view

    def close(self) -> None:
        """Free the memory now, for its views as well."""
        self._allocation.owner.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Buffer {self.shape} {self.dtype} on {self.device.name}>"
