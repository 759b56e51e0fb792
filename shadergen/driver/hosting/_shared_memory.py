"""The memory that a server shares with its program: the stub's tables, its messages, and all that the program maps.

It is one sparse file that has no name. Both sides map all of it, so an allocation needs nothing of the stub.
"""

import bisect
import contextlib
import ctypes
import mmap
import os
from collections.abc import Iterator

import numpy as np

from shadergen.driver._host_memory import HEAP_BYTES, Bytes, HostMemory, in_pages
from shadergen.driver._registry import NAMES
from shadergen.driver.hosting._forwarding import Channel, tables

_FIRST_MESSAGE, _END_OF_MESSAGES = 1 << 20, 256 << 20
_SIZE = _END_OF_MESSAGES + 2 * HEAP_BYTES
_LOADER_MAGIC = 0x01CDC0DE  # the loader expects it at the start of a dispatchable object, and overwrites it
_HANDLE_BYTES = 16
_MAP_FIXED = 0x10
_LONGEST_WRITE = 1 << 30


def _new_file() -> int:
    os.ftruncate(file := os.memfd_create("shadergen"), _SIZE)
    return file


class SharedMemory(HostMemory):
    def __init__(self) -> None:
        self.file = _new_file()
        self.bytes = mmap.mmap(self.file, _SIZE)
        self.bytes.madvise(mmap.MADV_DONTDUMP)
        self._array = np.frombuffer(self.bytes, np.uint8)
        self._base = int(self._array.ctypes.data)
        self._gaps = [(_END_OF_MESSAGES, _SIZE)]  # in order, and none touches the next
        self._spare_handles: list[int] = []
        shapes, pointers, shape_count = tables()
        start = ctypes.sizeof(Channel)
        self.bytes[start : start + len(shapes) + len(pointers)] = shapes + pointers
        self.channel = c = Channel.from_buffer(self.bytes)
        c.driver_base, c.size = self._base, _SIZE
        c.used, c.first_message, c.end_of_messages = _FIRST_MESSAGE, _FIRST_MESSAGE, _END_OF_MESSAGES
        c.shapes, c.pointers, c.command_count, c.shape_count = start, start + len(shapes), len(NAMES), shape_count

    def allocate(self, size: int) -> Bytes:
        size = in_pages(size)
        for n, (start, end) in enumerate(self._gaps):
            if end - start >= size:
                self._gaps[n : n + 1] = [(start + size, end)] * (end - start > size)
                return self._array[start : start + size]
        raise MemoryError

    def free(self, data: Bytes) -> None:
        start = int(data.ctypes.data) - self._base
        self.bytes.madvise(mmap.MADV_REMOVE, start, data.size)
        end, n = start + data.size, bisect.bisect(self._gaps, (start, 0))
        if n < len(self._gaps) and self._gaps[n][0] == end:
            end = self._gaps.pop(n)[1]
        if n and self._gaps[n - 1][1] == start:
            start = self._gaps.pop(n := n - 1)[0]
        self._gaps.insert(n, (start, end))

    def touched(self, data: Bytes, start: int, end: int) -> Iterator[tuple[int, int]]:
        base = int(data.ctypes.data) - self._base
        return ((first - base, last - base) for first, last in self._extents(base + start, base + end))

    def _extents(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        """The file has a page only where one was touched."""
        with contextlib.suppress(OSError):  # there is no more data
            while start < end and (first := os.lseek(self.file, start, os.SEEK_DATA)) < end:
                yield first, (start := min(os.lseek(self.file, first, os.SEEK_HOLE), end, first + _LONGEST_WRITE))

    def address(self, data: Bytes) -> int:
        return int(data.ctypes.data - self._base + self.channel.program_base)

    def new_handle(self) -> int:
        if not self._spare_handles:
            page = self.allocate(1)
            self._spare_handles += range(self.address(page), self.address(page) + page.size, _HANDLE_BYTES)
        handle = self._spare_handles.pop()
        ctypes.c_uint64.from_buffer(self.bytes, handle - self.channel.program_base).value = _LOADER_MAGIC
        return handle

    def free_handle(self, handle: int) -> None:
        if handle % _HANDLE_BYTES == 0:
            self._spare_handles.insert(0, handle)  # last to be used again, so that a stale one is likely to show

    def copy(self) -> int:
        """A new file with the same contents."""
        copy = _new_file()
        for start, end in self._extents(0, _SIZE):
            os.pwrite(copy, self._array[start:end].data, start)
        return copy

    def become(self, copy: int) -> None:
        """Puts a copy in its place, at the same address."""
        place, size = ctypes.c_void_p(self._base), ctypes.c_size_t(_SIZE)
        access, manner = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED | _MAP_FIXED
        ctypes.CDLL(None).mmap(place, size, access, manner, copy, ctypes.c_long(0))
        self.bytes.madvise(mmap.MADV_DONTDUMP)
        os.close(self.file)
        self.file = copy
