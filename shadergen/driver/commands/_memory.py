"""Device memory, buffers, and the binding of resources to memory. All memory is the host's."""

import itertools
from dataclasses import dataclass
from typing import Any, NamedTuple

from shadergen.base.errors import DeviceError
from shadergen.driver._calls import WHOLE_SIZE, Driver, Refusal, command, creates, extension, items, vk
from shadergen.driver._host_memory import Bytes
from shadergen.driver.commands._devices import Device
from shadergen.emulator import ADDRESS_STEP

_ALIGNMENT = 256
_address_numbers = itertools.count()


@dataclass(eq=False)
class DeviceMemory:
    """`defined` has a bit set for each bit that has been written. None stands for all of them."""

    size: int
    data: Bytes
    defined: Bytes | None = None
    is_mappable: bool = False
    is_freed: bool = False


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
        self.size, self.offset, self.is_destroyed, self.debug_name = size, 0, False, ""
        self.memory: DeviceMemory | None = None  # that holds its bytes
        self._allocation: DeviceMemory | None = None  # to which the program has bound it

    def bind(self, memory: DeviceMemory, offset: int) -> None:
        self.memory, self._allocation, self.offset = memory, memory, offset

    @property
    def name(self) -> str:
        return self.debug_name or ("a buffer" if isinstance(self, Buffer) else "an image")

    @property
    def is_usable(self) -> bool:
        return bool(self._allocation and not self._allocation.is_freed and not self.is_destroyed)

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


@creates("Buffer")
def _buffer(d: Driver, device: Device, info: Any) -> Buffer:
    if info.size > (limit := d.properties.limit("maxBufferSize")):
        raise Refusal(vk.ERROR_OUT_OF_DEVICE_MEMORY, f"maxBufferSize is {limit:,}; needs {info.size:,}")
    return Buffer(device, info.size)


@command("GetBufferMemoryRequirements", "GetImageMemoryRequirements")
def _requirements(d: Driver, device: Device, resource: Bound, out: Any) -> None:
    out.size, out.alignment = -(-resource.size // 16) * 16, _ALIGNMENT
    out.memoryTypeBits = 0b111 if d.properties.is_integrated else 0b1111  # every type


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


@command("BindBufferMemory", "BindImageMemory", cannot_fail=True)
def _bind(d: Driver, device: Device, resource: Bound, memory: DeviceMemory, offset: int) -> None:
    if offset + resource.size > memory.size:
        raise DeviceError(f"the program bound {resource.size:,} bytes at offset {offset:,} of {memory.size:,}")
    resource.bind(memory, offset)


@command("BindBufferMemory2", "BindImageMemory2")
def _bind2(d: Driver, device: Device, count: int, infos: Any) -> None:
    for info in items(infos, count):
        _bind(d, device, _named_in(d, info), d.get(info.memory), info.memoryOffset)
        if status := extension(info, "BindMemoryStatus"):
            status.pResult[0] = vk.SUCCESS


@command("GetBufferDeviceAddress")
def _address(d: Driver, device: Device, info: Any) -> int:
    return int(d.get(info.buffer).address)
