"""An array that stays on the device."""

import math
import operator
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from shadergen.arguments import DeviceBuffer, as_array, as_bytes, is_float, scalar_bytes
from shadergen.base.errors import ArgumentError
from shadergen.runtime import _transfer
from shadergen.runtime._memory import Allocation, Region
from shadergen.runtime._stream import Stream


class Buffer(DeviceBuffer):
    """Made by `Device.array` or `Device.empty`. Freed when closed, collected, or with its device."""

    def __init__(
        self,
        device: Stream,
        shape: int | Iterable[int],
        dtype: DTypeLike,
        _shared: Allocation | None = None,
        _offset: int = 0,
    ) -> None:
        try:
            self.shape = tuple(map(operator.index, shape if isinstance(shape, Iterable) else [shape]))
            self.dtype = np.dtype(dtype)
        except TypeError as error:
            raise ArgumentError(f"a buffer cannot have shape {shape!r} and type {dtype!r}: {error}") from None
        if min(self.shape, default=0) < 0 or self.dtype.hasobject:
            raise ArgumentError(f"a buffer cannot have shape {self.shape} and type {self.dtype}")
        self.device: Any = device  # a Device
        self.size = math.prod(self.shape)
        self.nbytes = self.size * self.dtype.itemsize
        with device._context.lock:
            self._allocation = _shared or Allocation(device._context, self.nbytes)
        self._region = Region(self._allocation, _offset, self.nbytes)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def address(self) -> int:
        """Where shaders find it. The address does not keep the buffer alive."""
        self._allocation.require_open()
        return self._allocation.address + self._region.offset

    def numpy(self) -> NDArray[Any]:
        """A copy on the host."""
        self.device._refuse_while_recording("a buffer cannot be read")
        array = np.empty(self.shape, self.dtype)
        self.device._staging.copy(self._allocation, as_bytes(array), upload=False, offset=self._region.offset)
        return array

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a device buffer reaches the host only as a copy")
        return np.asarray(self.numpy(), dtype)

    def write(self, array: "ArrayLike | Buffer") -> None:
        """Replace the contents with an array, or another buffer, of the same type and size.

        Inside `record()` this takes its place among the calls, and an array is read as it is now.
        """
        source = array if isinstance(array, Buffer) else np.asarray(as_array(array))
        if (source.dtype, source.size) != (self.dtype, self.size):
            raise ArgumentError(f"cannot write {source.size} of {source.dtype} to {self.size} of {self.dtype}")
        if isinstance(source, Buffer):
            self._copy_from(source)
        elif self.device._recording.steps is None:
            self._upload(source)
        else:
            self._copy_from(uploaded(self.device, source))

    def _upload(self, array: NDArray[Any]) -> None:
        self.device._staging.copy(self._allocation, as_bytes(array), upload=True, offset=self._region.offset)

    def _copy_from(self, source: "Buffer") -> None:
        if source.device is not self.device:
            raise ArgumentError("cannot copy from a buffer of another Device")
        if source._allocation is self._allocation and abs(source._region.offset - self._region.offset) < self.nbytes:
            source = source.copy()  # Vulkan does not copy between regions that overlap
        if self.nbytes:
            self.device._perform(_transfer.copy(source._region, self._region))

    def copy(self) -> "Buffer":
        """A new buffer with the same contents. Nothing passes through the host."""
        twin = Buffer(self.device, self.shape, self.dtype)
        twin._copy_from(self)
        return twin

    def fill(self, value: Any) -> None:
        """Set every element to `value`."""
        try:
            is_number = self.dtype.kind in "iu" or is_float(self.dtype)
            item = scalar_bytes(value, self.dtype) if is_number else np.array(value, self.dtype).reshape(()).tobytes()
        except (ArgumentError, TypeError, ValueError, OverflowError) as error:
            raise ArgumentError(f"cannot fill a buffer of {self.dtype} with {value!r}: {error}") from None
        word, offset = (item * 4)[:4], self._region.offset
        repeats_one_word = item * 4 == word * len(item)  # Vulkan can fill with nothing else
        whole = self.nbytes // 4 * 4 if repeats_one_word and offset % 4 == 0 else 0
        if whole:
            self.device._perform(
                _transfer.fill(Region(self._allocation, offset, whole), int.from_bytes(word, "little"))
            )
        if rest := (self.nbytes - whole) // len(item):
            tail = Buffer(self.device, rest, self.dtype, self._allocation, offset + whole)
            tail.write(np.frombuffer(item * rest, self.dtype))

    def __getitem__(self, index: int | slice) -> "Buffer":
        """A row, or a run of rows, of the first axis. It shares this buffer's memory."""
        if not self.shape or not isinstance(index, int | np.integer | slice):
            raise ArgumentError(
                f"a buffer of shape {self.shape} cannot be indexed by {index!r}: only rows can be taken"
            )
        rows = range(self.shape[0])[index]
        if isinstance(rows, range) and rows.step != 1:
            raise ArgumentError(f"a slice of a buffer must have a step of 1, not {rows.step}")
        first, shape = (rows.start, (len(rows), *self.shape[1:])) if isinstance(rows, range) else (rows, self.shape[1:])
        offset = first * math.prod(self.shape[1:]) * self.dtype.itemsize if math.prod(shape) else 0
        return Buffer(self.device, shape, self.dtype, self._allocation, self._region.offset + offset)

    def view(self, dtype: DTypeLike | None = None, shape: int | Iterable[int] | None = None) -> "Buffer":
        """The same memory, or the start of it, with another type or shape. Flat if only the type is given."""
        dtype = self.dtype if dtype is None else np.dtype(dtype)
        shape = self.nbytes // dtype.itemsize if shape is None else shape
        view = Buffer(self.device, shape, dtype, self._allocation, self._region.offset)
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


def uploaded(device: Stream, array: ArrayLike) -> Buffer:
    array = np.asarray(as_array(array))
    buffer = Buffer(device, array.shape, array.dtype)
    buffer._upload(array)
    return buffer


def whole_words(buffer: Buffer) -> Buffer:
    """The buffer as uint32, rounded up. Allocations are padded, so the last word is there."""
    return Buffer(buffer.device, -(-buffer.nbytes // 4), np.uint32, buffer._allocation, buffer._region.offset)
