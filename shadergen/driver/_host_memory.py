"""Where the memory that a program can map comes from. This kind serves a program in the driver's own process."""

import mmap
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
HEAP_BYTES = 8 << 30


def in_pages(size: int) -> int:
    return -(-size // mmap.PAGESIZE) * mmap.PAGESIZE


def zeros(size: int) -> Bytes:
    """The system supplies its pages only when they are touched."""
    return np.frombuffer(mmap.mmap(-1, in_pages(size), mmap.MAP_PRIVATE), np.uint8)


class HostMemory:
    def allocate(self, size: int) -> Bytes:
        """Raises MemoryError."""
        return zeros(size)

    def free(self, data: Bytes) -> None:
        pass

    def touched(self, data: Bytes, start: int, end: int) -> Iterator[tuple[int, int]]:
        """The pages among these bytes that may have been read or written. Here that cannot be told."""
        yield start, end

    def address(self, data: Bytes) -> int:
        """Where the program sees it."""
        return int(data.ctypes.data)

    def new_handle(self) -> int:
        """For a dispatchable object, into which Vulkan's loader writes. With no loader it is 0: any number will do."""
        return 0

    def free_handle(self, handle: int) -> None:
        pass
