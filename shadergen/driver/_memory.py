"""Device memory, buffers, and the binding of resources to memory. All memory is the host's."""

import itertools
import mmap
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shadergen.base.errors import DeviceError
from shadergen.driver._calls import WHOLE_SIZE, Driver, Refusal, command, creates, extension, ffi, ignored, items, vk
from shadergen.driver._devices import Device
from shadergen.driver._properties import HEAP_BYTES
from shadergen.emulator import ADDRESS_STEP

Bytes = NDArray[np.uint8]
_ALIGNMENT = 256
_address_numbers = itertools.count()


def _zeros(size: int) -> Bytes:
    """The system supplies its pages only when they are touched."""
    return np.frombuffer(mmap.mmap(-1, -(-size // _ALIGNMENT) * _ALIGNMENT, mmap.MAP_PRIVATE), np.uint8)


class DeviceMemory:
    """`defined` has a bit set for each bit that has been written. What the host can map is taken to be defined."""

    def __init__(self, device: Device, size: int, *, mappable: bool) -> None:
        self.size, self.data, self.is_freed = size, _zeros(size), False
        self.defined = None if mappable else _zeros(size)
        self._device = device
        device.allocations += 1

    def destroy(self) -> None:
        self.is_freed = True
        self._device.allocations -= 1


class Span(NamedTuple):
    memory: DeviceMemory
    start: int
    size: int

    @property
    def data(self) -> Bytes:
        return self.memory.data[self.start : self.start + self.size]

    @property
    def defined(self) -> Bytes | None:
        return None if self.memory.defined is None else self.memory.defined[self.start : self.start + self.size]


class Bound:
    """A buffer or an image."""

    def __init__(self, size: int) -> None:
        self.size, self.offset, self.is_destroyed = size, 0, False
        self.memory: DeviceMemory | None = None

    @property
    def is_usable(self) -> bool:
        return bool(self.memory and not self.memory.is_freed and not self.is_destroyed)

    def span(self, offset: int = 0, size: int = WHOLE_SIZE) -> Span:
        kind, size = type(self).__name__.lower(), self.size - offset if size == WHOLE_SIZE else size
        if not self.memory or not self.is_usable:
            raise DeviceError(f"the program used a destroyed {kind}, or one that has no memory")
        if not 0 <= size <= self.size - offset:
            raise DeviceError(f"the program used {size:,} bytes from offset {offset:,} of its {kind} of {self.size:,}")
        return Span(self.memory, self.offset + offset, size)

    def destroy(self) -> None:
        self.is_destroyed = True


class Buffer(Bound):
    def __init__(self, device: Device, size: int) -> None:
        super().__init__(size)
        self._device, self._number = device, 0

    @property
    def address(self) -> int:
        if not self._number:
            self._number = next(_address_numbers) % (2**62 // ADDRESS_STEP) + 1
            self._device.addressable[self._number] = self
        return self._number * ADDRESS_STEP

    def destroy(self) -> None:
        super().destroy()
        self._device.addressable.pop(self._number, None)


def _memory_types(d: Driver) -> list[tuple[int, int]]:
    """The flags and the heap of each. The first cannot be mapped, which lets unwritten bytes be tracked."""
    local, mappable = vk.MEMORY_PROPERTY_DEVICE_LOCAL_BIT, vk.MEMORY_PROPERTY_HOST_VISIBLE_BIT
    mappable |= vk.MEMORY_PROPERTY_HOST_COHERENT_BIT | (local if d.properties.is_integrated else 0)
    host_heap = 0 if d.properties.is_integrated else 1
    return [(local, 0), (mappable, host_heap), (mappable | vk.MEMORY_PROPERTY_HOST_CACHED_BIT, host_heap)]


@command("GetPhysicalDeviceMemoryProperties")
def _memory_properties(d: Driver, physical: Any, out: Any) -> None:
    types, heaps = _memory_types(d), [(HEAP_BYTES, vk.MEMORY_HEAP_DEVICE_LOCAL_BIT), (HEAP_BYTES, 0)]
    out.memoryTypeCount, out.memoryTypes = len(types), types
    out.memoryHeapCount, out.memoryHeaps = 1 if d.properties.is_integrated else 2, heaps


@command("GetPhysicalDeviceMemoryProperties2")
def _memory_properties2(d: Driver, physical: Any, out: Any) -> None:
    _memory_properties(d, physical, out.memoryProperties)


@creates("DeviceMemory", "AllocateMemory", "FreeMemory")
def _allocate(d: Driver, device: Device, info: Any) -> DeviceMemory:
    if info.allocationSize > (limit := min(d.properties.limit("maxMemoryAllocationSize"), HEAP_BYTES)):
        raise Refusal(vk.ERROR_OUT_OF_DEVICE_MEMORY, f"{info.allocationSize:,} bytes pass the limit of {limit:,}")
    if device.allocations >= (limit := d.properties.limit("maxMemoryAllocationCount")):
        raise Refusal(vk.ERROR_TOO_MANY_OBJECTS, f"maxMemoryAllocationCount is {limit:,}")
    return DeviceMemory(device, info.allocationSize or 1, mappable=info.memoryTypeIndex > 0)


@command("MapMemory")
def _map(d: Driver, device: Device, memory: DeviceMemory, offset: int, size: int, flags: int, out: Any) -> None:
    if memory.defined is not None:
        raise Refusal(vk.ERROR_MEMORY_MAP_FAILED, "this memory is not host-visible")
    out[0] = ffi.cast("void *", memory.data.ctypes.data + offset)


ignored("UnmapMemory", "FlushMappedMemoryRanges", "InvalidateMappedMemoryRanges")


@creates("Buffer")
def _buffer(d: Driver, device: Device, info: Any) -> Buffer:
    if info.size > (limit := d.properties.limit("maxBufferSize")):
        raise Refusal(vk.ERROR_OUT_OF_DEVICE_MEMORY, f"maxBufferSize is {limit:,}; needs {info.size:,}")
    return Buffer(device, info.size)


@command("GetBufferMemoryRequirements", "GetImageMemoryRequirements")
def _requirements(d: Driver, device: Device, resource: Bound, out: Any) -> None:
    out.size, out.alignment = -(-resource.size // 16) * 16, _ALIGNMENT
    out.memoryTypeBits = 2 ** len(_memory_types(d)) - 1


@command("GetBufferMemoryRequirements2", "GetImageMemoryRequirements2")
def _requirements2(d: Driver, device: Device, info: Any, out: Any) -> None:
    fill_requirements2(d, device, _named_in(d, info), out)


@command("GetDeviceBufferMemoryRequirements")
def _planned_requirements(d: Driver, device: Device, info: Any, out: Any) -> None:
    fill_requirements2(d, device, Bound(info.pCreateInfo.size), out)


def fill_requirements2(d: Driver, device: Device, resource: Bound, out: Any) -> None:
    _requirements(d, device, resource, out.memoryRequirements)
    if dedicated := extension(out, "MemoryDedicatedRequirements"):
        dedicated.prefersDedicatedAllocation = dedicated.requiresDedicatedAllocation = False


def _named_in(d: Driver, info: Any) -> Any:
    return d.get(info.buffer if hasattr(info, "buffer") else info.image)


@command("BindBufferMemory", "BindImageMemory")
def _bind(d: Driver, device: Device, resource: Bound, memory: DeviceMemory, offset: int) -> None:
    if offset + resource.size > memory.size:
        raise DeviceError(f"the program bound {resource.size:,} bytes at offset {offset:,} of {memory.size:,}")
    resource.memory, resource.offset = memory, offset


@command("BindBufferMemory2", "BindImageMemory2")
def _bind2(d: Driver, device: Device, count: int, infos: Any) -> None:
    for info in items(infos, count):
        _bind(d, device, _named_in(d, info), d.get(info.memory), info.memoryOffset)


@command("GetBufferDeviceAddress")
def _address(d: Driver, device: Device, info: Any) -> int:
    return int(d.get(info.buffer).address)
