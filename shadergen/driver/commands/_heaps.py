"""Memory types and heaps, and the allocating and mapping of memory. Profiles hold none of these, so we have our own.

Unwritten bytes are followed in the GPU's own memory, which the host cannot map. They are followed in a discrete GPU's
mappable window too, but there a page counts as written once anything has touched it. All other memory counts so.
"""

from typing import Any, NamedTuple

from shadergen.driver._calls import Driver, Refusal, command, creates, extension, ffi, ignored, vk
from shadergen.driver._host_memory import HEAP_BYTES, zeros
from shadergen.driver.commands._devices import Device
from shadergen.driver.commands._memory import DeviceMemory

_LOCAL, _CACHED = vk.MEMORY_PROPERTY_DEVICE_LOCAL_BIT, vk.MEMORY_PROPERTY_HOST_CACHED_BIT
_MAPPABLE = vk.MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.MEMORY_PROPERTY_HOST_COHERENT_BIT
_WINDOW_BYTES = 256 << 20
_MOST_HEAPS = 16


class MemoryType(NamedTuple):
    flags: int
    heap: int
    is_followed: bool = False


_OWN = MemoryType(_LOCAL, 0, is_followed=True)
_INTEGRATED = [_OWN, MemoryType(_LOCAL | _MAPPABLE, 0), MemoryType(_LOCAL | _MAPPABLE | _CACHED, 0)]
_DISCRETE = [
    _OWN,
    MemoryType(_MAPPABLE, 1),
    MemoryType(_MAPPABLE | _CACHED, 1),
    MemoryType(_LOCAL | _MAPPABLE, 2, True),
]
_HEAPS = [
    (HEAP_BYTES, vk.MEMORY_HEAP_DEVICE_LOCAL_BIT),
    (HEAP_BYTES, 0),
    (_WINDOW_BYTES, vk.MEMORY_HEAP_DEVICE_LOCAL_BIT),
]


def _memory_types(d: Driver) -> list[MemoryType]:
    return _INTEGRATED if d.properties.is_integrated else _DISCRETE


@command("GetPhysicalDeviceMemoryProperties")
def _properties(d: Driver, physical: Any, out: Any) -> None:
    types = _memory_types(d)
    out.memoryTypeCount, out.memoryTypes = len(types), [type[:2] for type in types]
    out.memoryHeapCount, out.memoryHeaps = types[-1].heap + 1, _HEAPS


@command("GetPhysicalDeviceMemoryProperties2")
def _properties2(d: Driver, physical: Any, out: Any) -> None:
    _properties(d, physical, out.memoryProperties)
    if budget := extension(out, "PhysicalDeviceMemoryBudgetProperties"):
        for heap in range(_MOST_HEAPS):
            size = _HEAPS[heap][0] if heap < out.memoryProperties.memoryHeapCount else 0
            budget.heapBudget[heap], budget.heapUsage[heap] = size, d.heap_usage[heap]


class _Allocation(DeviceMemory):
    def __init__(self, d: Driver, device: Device, type: MemoryType, size: int) -> None:
        is_mappable = bool(type.flags & _MAPPABLE)
        data = d.memory.allocate(size) if is_mappable else zeros(size)
        super().__init__(size, data, zeros(size) if type.is_followed else None, is_mappable)
        self._driver, self._device, self._heap, self._untouched = d, device, type.heap, [(0, self.data.size)]
        device.allocations += 1
        d.heap_usage[type.heap] += size

    def note_hosts_writes(self) -> None:
        assert self.defined is not None
        earlier, self._untouched = self._untouched, []
        for start, end in earlier:
            for first, last in self._driver.memory.touched(self.data, start, end):
                self.defined[first:last] = 0xFF
                self._untouched, start = self._untouched + [(start, first)] * (start < first), last
            self._untouched += [(start, end)] * (start < end)
        if not self._untouched:
            self._device.scheduler.before_work.pop(self, None)

    def destroy(self) -> None:
        self._device.scheduler.before_work.pop(self, None)
        self._device.allocations -= 1
        self._driver.heap_usage[self._heap] -= self.size
        if self.is_mappable:
            self._driver.memory.free(self.data)
        self.is_freed, self.data, self.defined = True, self.data[:0].copy(), None  # stale descriptors must not keep it


@creates("DeviceMemory", "AllocateMemory", "FreeMemory")
def _allocate(d: Driver, device: Device, info: Any) -> DeviceMemory:
    size, type = info.allocationSize or 1, _memory_types(d)[info.memoryTypeIndex]
    if size > (limit := min(d.properties.limit("maxMemoryAllocationSize"), _HEAPS[type.heap][0])):
        raise Refusal(vk.ERROR_OUT_OF_DEVICE_MEMORY, f"{size:,} bytes pass the limit of {limit:,}")
    if device.allocations >= (limit := d.properties.limit("maxMemoryAllocationCount")):
        raise Refusal(vk.ERROR_TOO_MANY_OBJECTS, f"maxMemoryAllocationCount is {limit:,}")
    try:
        return _Allocation(d, device, type, size)
    except (MemoryError, OSError):
        raise Refusal(vk.ERROR_OUT_OF_DEVICE_MEMORY, f"there is no room for {size:,} more bytes") from None


@command("MapMemory")
def _map(d: Driver, device: Device, memory: _Allocation, offset: int, size: int, flags: int, out: Any) -> None:
    if not memory.is_mappable:
        raise Refusal(vk.ERROR_MEMORY_MAP_FAILED, "this memory is not host-visible")
    if memory.defined is not None:
        device.scheduler.before_work[memory] = memory.note_hosts_writes
    out[0] = ffi.cast("void *", d.memory.address(memory.data) + offset)


@command("MapMemory2")
def _map2(d: Driver, device: Device, info: Any, out: Any) -> None:
    _map(d, device, d.get(info.memory), info.offset, info.size, info.flags, out)


@command("GetDeviceMemoryCommitment")
def _commitment(d: Driver, device: Device, memory: DeviceMemory, out: Any) -> None:
    out[0] = memory.size


ignored("UnmapMemory", "UnmapMemory2", "FlushMappedMemoryRanges", "InvalidateMappedMemoryRanges")
