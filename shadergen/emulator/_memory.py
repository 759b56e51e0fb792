"""Memory that invocations share: buffers, images, push constants and shared variables."""

from dataclasses import dataclass

import numpy as np

from shadergen.emulator._lanes import Mask
from shadergen.emulator._layouts import Layout
from shadergen.emulator._values import UNSIGNED, Array, DType, Partial, Value, bits_of, data_of


@dataclass(eq=False)
class Shadowed:
    data: Array
    undefined: Array | None = None  # has a bit set for each undefined bit of `data`


class Memory:
    """Bytes, and which of their bits are undefined. Shared memory has one copy for each workgroup of a batch.

    A place in it is a byte offset in two parts: `base`, which all lanes share, and `varying`, which may be None.
    """

    def __init__(self, storage: Shadowed, copies: int = 1, *, writable: bool = True) -> None:
        self.storage, self.copies, self.writable = storage, copies, writable
        self.size = storage.data.size // copies
        self.origins: Array | None = None  # for each byte, once an undefined value has been stored
        self._copy_starts = np.arange(copies)[:, None] * self.size
        self._views: dict[tuple[bool, DType], Array] = {}
        # The bytes that may be undefined in any copy. It spares most accesses to shared memory a second lookup.
        self._suspect: Array | None = None
        self._stored_since_summary = False

    def view(self, dtype: DType, *, shadow: bool = False) -> Array:
        """The data, or with `shadow` its undefined bits, as a flat array of this type."""
        if (shadow, dtype) not in self._views:
            data = self.track_undefined() if shadow else self.storage.data
            self._views[shadow, dtype] = data[: data.size - data.size % dtype.itemsize].view(dtype)
        return self._views[shadow, dtype]

    def track_undefined(self) -> Array:
        if self.storage.undefined is None:
            self.storage.undefined = np.zeros_like(self.storage.data)
        return self.storage.undefined

    def offsets(self, base: int, varying: Array | None) -> Array:
        """Each lane's offset from the start of the first copy."""
        start = self._copy_starts + base if self.copies > 1 else np.intp(base)
        if varying is None:
            return start
        return varying + start if self.copies > 1 or base else varying

    def summarize(self) -> None:
        """Look again at which bytes are undefined. Barriers call this, as reads tend to follow them."""
        if self.storage.undefined is not None and self._stored_since_summary:
            self._suspect = np.bitwise_or.reduce(self.storage.undefined.reshape(self.copies, -1))
            self._stored_since_summary = False
            if not self._suspect.any():
                self.storage.undefined = self._suspect = self.origins = None
                self._views = {key: view for key, view in self._views.items() if not key[0]}

    def _may_be_undefined(self, base: int, varying: Array | None, size: int) -> bool:
        if self.storage.undefined is None:
            return False
        if self._suspect is None or (varying is not None and varying.ndim > 1):
            return True
        where = (base if varying is None else varying + base) // size
        return bool(np.count_nonzero(self._suspect.view(UNSIGNED[size])[where]))

    def load(self, base: int, varying: Array | None, layout: Layout) -> list[Value]:
        """The scalars of `layout`. Every lane reads, active or not, so each offset must lie inside."""
        by_column = self.copies > 1 and varying is not None and varying.ndim == 1
        offsets = varying if by_column or self.copies == 1 else self.offsets(0, varying)
        scalars, size, index = [], 0, None
        for at, dtype in layout.scalars:
            if size != dtype.itemsize:
                size = dtype.itemsize
                index = None if offsets is None else offsets >> size.bit_length() - 1
            first = (base + at) // size
            value = self._gather(self.view(dtype), first, index, by_column)
            if self._may_be_undefined(base + at, varying, size):
                bits = self._gather(self.view(UNSIGNED[size], shadow=True), first, index, by_column)
                if np.count_nonzero(bits):
                    value = Partial(value, bits, self.origins_at(self.offsets(base + at, varying), size))
            scalars.append(value)
        return scalars

    def _gather(self, view: Array, first: int, index: Array | None, by_column: bool) -> Array:
        if index is None:
            return view[first]
        if by_column:
            return view.reshape(self.copies, -1).take(index + first if first else index, axis=1)
        return (view[first:] if first else view).take(index)

    def origins_at(self, offsets: Array, size: int) -> Array:
        if self.origins is None:
            return np.uint16(0)
        return self.origins[np.add.outer(offsets, np.arange(size))].max(axis=-1)

    def store(self, mask: Mask, offsets: Array, layout: Layout, scalars: tuple[Value, ...]) -> None:
        """`offsets` has one element for each active lane. Where lanes meet, the last one's value stays."""
        size, index = 0, None
        for (at, dtype), value in zip(layout.scalars, scalars, strict=True):
            if size != dtype.itemsize:
                size = dtype.itemsize
                index = offsets >> size.bit_length() - 1
            data = data_of(value)
            self.view(data.dtype)[at // size :][index] = mask.pick(data) if data.ndim else data
            if type(value) is Partial:
                self.mark(offsets + at, mask.pick(value.bits), mask.pick(value.origin))
            elif self.storage.undefined is not None:
                self.view(UNSIGNED[size], shadow=True)[at // size :][index] = bits_of(value)
        self._stored_since_summary = True

    def mark(self, offsets: Array, bits: Array, origins: Array) -> None:
        """Set the undefined bits of the scalars at `offsets`."""
        self.view(bits.dtype, shadow=True)[offsets // bits.itemsize] = bits
        if self.origins is None:
            self.origins = np.zeros(self.storage.data.size, np.uint16)
        self.origins[np.add.outer(offsets, np.arange(bits.itemsize))] = origins[:, None]
        self._suspect, self._stored_since_summary = None, True
