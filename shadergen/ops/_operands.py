"""What every op does with its operands: checks them, and moves them to the device and back."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from shadergen.base.errors import ArgumentError
from shadergen.runtime import Buffer, Library, target_of

Operand = NDArray[Any] | Buffer
FLOATS: dict[np.dtype[Any], str] = {np.dtype(np.float32): "f32", np.dtype(np.float16): "f16"}
_MAX_ELEMENTS = 2**31 - 1  # shaders index in 32 bits, and need room to step past the end


class Call:
    """Checks and uploads the operands of one call. Results stay on the device if any operand is a device buffer."""

    def __init__(self, lib: Library, op: str) -> None:
        self._device, self._op, self._on_device = lib.device, op, False

    def error(self, message: str) -> ArgumentError:
        return ArgumentError(f"{self._op}: {message}")

    def check(self, name: str, value: Operand, axes: str, dtypes: Sequence[DTypeLike] = tuple(FLOATS)) -> None:
        """`axes` names the dimensions, as in "N, C, H, W". A leading "..." stands for any number more."""
        if not isinstance(value, np.ndarray | Buffer):
            raise self.error(f"{name} must be a NumPy array or a device buffer, not {type(value).__name__}")
        rank, open_ended = axes.count(",") + 1, axes.startswith("...")
        if value.ndim < rank - 1 if open_ended else value.ndim != rank:
            wanted = f"at least {rank - 1}" if open_ended else rank
            raise self.error(f"{name} must have rank {wanted} ({axes}), not {value.ndim}: its shape is {value.shape}")
        if value.dtype not in dtypes:
            raise self.error(f"{name} must be {' or '.join(np.dtype(d).name for d in dtypes)}, not {value.dtype}")
        self.check_size(name, value.shape, value.dtype)
        self._on_device |= isinstance(value, Buffer)

    def check_size(self, name: str, shape: Sequence[int], dtype: DTypeLike) -> None:
        count, max_bytes = math.prod(shape), target_of(self._device).limits.maxStorageBufferRange
        if count > _MAX_ELEMENTS:
            raise self.error(f"{name} {tuple(shape)} has {count} elements; 32-bit indices reach {_MAX_ELEMENTS}")
        if (size := count * np.dtype(dtype).itemsize) > max_bytes:
            raise self.error(
                f"{name} {tuple(shape)} has {size} bytes; the device's maxStorageBufferRange is {max_bytes}"
            )

    def integer(self, name: str, value: Any, minimum: int) -> int:
        try:
            number = operator.index(value)
        except TypeError:
            raise self.error(f"{name} must be an integer, not {value!r}") from None
        if not minimum <= number <= _MAX_ELEMENTS:
            raise self.error(f"{name} must be from {minimum} to {_MAX_ELEMENTS}, not {number}")
        return number

    def pair(self, name: str, value: Any, minimum: int) -> tuple[int, int]:
        """An integer for both axes, or an (h, w) pair."""
        both = tuple(value) if isinstance(value, tuple | list) else (value, value)
        if len(both) != 2:
            raise self.error(f"{name} must be an integer or an (h, w) pair, not {value!r}")
        return self.integer(name, both[0], minimum), self.integer(name, both[1], minimum)

    def upload(self, value: Operand) -> Buffer:
        return value if isinstance(value, Buffer) else self._device.array(value)

    def empty(self, name: str, shape: Sequence[int], dtype: DTypeLike) -> Buffer:
        self.check_size(name, shape, dtype)
        return self._device.empty(shape, dtype)

    def result(self, buffer: Buffer) -> Operand:
        return buffer if self._on_device else buffer.numpy()
