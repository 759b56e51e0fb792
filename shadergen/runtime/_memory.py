"""Device memory, and copies to and from it through one reused staging buffer."""

import itertools
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shadergen.arguments import ImageFormat
from shadergen.base.errors import ArgumentError, DeviceError
from shadergen.runtime._context import Context, Owner
from shadergen.runtime._vulkan import check

_SMALLEST_STAGING, _LARGEST_STAGING = 1 << 20, 64 << 20
_SMALLER = "work in smaller pieces"
_serials = itertools.count()


class CannotHold(ArgumentError):
    """The argument is sound, but beyond this device."""


class Memory:
    """A buffer or an image with memory of its own. `serial` names it for good, whereas handles are reused."""

    def __init__(self, context: Context, what: str) -> None:
        self.context, self.serial, self.owner, self._what = context, next(_serials), Owner(context), what

    def _allocate(self, needs: Any, *, host: bool = False, addressable: bool = False) -> Any:
        vk, device, memory = self.context.vk, self.context.handle, self.context.memory
        type = self._type(needs, host)
        if needs.size > (heap := memory.memoryHeaps[memory.memoryTypes[type].heapIndex].size):
            message = f"out of device memory: {needs.size} bytes cannot fit in a heap of {heap}"
            raise DeviceError(message, hint=_SMALLER)
        flags = (
            vk.new("MemoryAllocateFlagsInfo", flags=vk.MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT) if addressable else vk.NULL
        )
        info = vk.new("MemoryAllocateInfo", pNext=flags, allocationSize=needs.size, memoryTypeIndex=type)
        handle = vk.create("DeviceMemory", vk.lib.vkAllocateMemory, device, info)
        self.owner.on_close(lambda: vk.lib.vkFreeMemory(device, handle, vk.NULL))
        return handle

    def _type(self, needs: Any, host: bool) -> int:
        vk, memory = self.context.vk, self.context.memory
        mappable = vk.MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.MEMORY_PROPERTY_HOST_COHERENT_BIT
        # Reading uncached host memory is many times slower. Drivers list their best types first.
        wishes = (mappable | vk.MEMORY_PROPERTY_HOST_CACHED_BIT, mappable)
        return next(
            index
            for flags in (wishes if host else (vk.MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 0))
            for index in range(memory.memoryTypeCount)
            if needs.memoryTypeBits >> index & 1 and memory.memoryTypes[index].propertyFlags & flags == flags
        )

    def require_open(self) -> None:
        if not self.owner.close.alive:
            raise DeviceError(f"the {self._what} is closed")


class Allocation(Memory):
    """A VkBuffer."""

    def __init__(self, context: Context, size: int, *, host: bool = False) -> None:
        super().__init__(context, "buffer")
        vk, lib, device = context.vk, context.vk.lib, context.handle
        size = max(-(-size // 16) * 16, 16)  # ops may bind a buffer's last, partial word whole
        if size > context.max_buffer_bytes:
            message = f"out of device memory: {size} bytes pass the limit of {context.max_buffer_bytes} for one buffer"
            raise DeviceError(message, hint=_SMALLER)
        self._addressable = not host and "bufferDeviceAddress" in context.enabled
        usage = vk.BUFFER_USAGE_TRANSFER_SRC_BIT | vk.BUFFER_USAGE_TRANSFER_DST_BIT
        if not host:
            usage |= vk.BUFFER_USAGE_STORAGE_BUFFER_BIT | vk.BUFFER_USAGE_UNIFORM_BUFFER_BIT
            usage |= vk.BUFFER_USAGE_INDIRECT_BUFFER_BIT
            usage |= vk.BUFFER_USAGE_STORAGE_TEXEL_BUFFER_BIT | vk.BUFFER_USAGE_UNIFORM_TEXEL_BUFFER_BIT
        if self._addressable:
            usage |= vk.BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT
        self.handle = self.owner.create("Buffer", size=size, usage=usage)
        needs = vk.new("MemoryRequirements")
        lib.vkGetBufferMemoryRequirements(device, self.handle, needs)
        self.memory = self._allocate(needs, host=host, addressable=self._addressable)
        check(lib.vkBindBufferMemory(device, self.handle, self.memory, 0), "binding memory")
        self._texel_views: dict[tuple[int, int, int], Any] = {}

    def texels(self, offset: int, size: int, format: ImageFormat, *, stored: bool) -> "Region":
        """Some of its bytes as a texel buffer, or with `stored` as a storage texel buffer."""
        context, vk, key = self.context, self.context.vk, (offset, size, format.vulkan)
        with context.lock:
            self.require_open()
            offered = vk.new("FormatProperties")
            vk.lib.vkGetPhysicalDeviceFormatProperties(context.adapter.handle, format.vulkan, offered)
            use = vk.FORMAT_FEATURE_STORAGE_TEXEL_BUFFER_BIT if stored else vk.FORMAT_FEATURE_UNIFORM_TEXEL_BUFFER_BIT
            if not offered.bufferFeatures & use:
                raise CannotHold(f"the device has no {'storage ' * stored}texel buffers of the format {format.name}")
            if key not in self._texel_views:
                view = self.owner.create("BufferView", buffer=self.handle, format=key[2], offset=offset, range=size)
                self._texel_views[key] = view
        return Region(self, offset, size, self._texel_views[key])

    @cached_property
    def address(self) -> int:
        context, vk = self.context, self.context.vk
        if not self._addressable:
            raise DeviceError(f"{context.adapter.name} lacks the feature bufferDeviceAddress")
        name = "vkGetBufferDeviceAddress" if context.adapter.vulkan >= (1, 2) else "vkGetBufferDeviceAddressKHR"
        with context.lock:
            self.require_open()
            function = vk.extension_function(context.adapter.instance.handle, name)
            return int(function(context.handle, vk.new("BufferDeviceAddressInfo", buffer=self.handle)))


class Region(NamedTuple):
    """What a descriptor or a copy refers to: some bytes of a buffer, or a whole image."""

    memory: Any
    offset: int = 0
    size: int = 0
    texel_view: Any = None


class Staging:
    def __init__(self, context: Context) -> None:
        self._context, self._owner = context, Owner(context)
        self._commands = context.command_buffer(self._owner)
        self._mapped: NDArray[np.uint8] = np.empty(0, np.uint8)

    def copy(self, allocation: Allocation, data: NDArray[np.uint8], *, upload: bool, offset: int = 0) -> None:
        context = self._context
        with context.lock:
            context.require_open()
            allocation.require_open()
            self._reserve(min(data.size, _LARGEST_STAGING))
            for start in range(0, data.size, _LARGEST_STAGING):
                piece = data[start : start + _LARGEST_STAGING]
                if upload:
                    self._mapped[: piece.size] = piece
                    self._transfer(self._staging, allocation, (0, offset + start, piece.size))
                else:
                    self._transfer(allocation, self._staging, (offset + start, 0, piece.size))
                    piece[:] = self._mapped[: piece.size]

    def _transfer(self, source: Allocation, destination: Allocation, region: tuple[int, int, int]) -> None:
        context, vk, commands = self._context, self._context.vk, self._commands
        context.begin(commands)
        vk.lib.vkCmdCopyBuffer(commands[0], source.handle, destination.handle, 1, vk.array("VkBufferCopy", [region]))
        context.before_host(commands[0])
        context.end(commands)
        context.run(commands)

    def _reserve(self, size: int) -> None:
        if size > self._mapped.size:
            context, vk = self._context, self._context.vk
            size = max(1 << (size - 1).bit_length(), _SMALLEST_STAGING)
            staging, address = Allocation(context, size, host=True), vk.ffi.new("void **")
            check(vk.lib.vkMapMemory(context.handle, staging.memory, 0, size, 0, address), "mapping memory")
            self._staging, self._mapped = staging, np.frombuffer(vk.ffi.buffer(address[0], size), np.uint8)
