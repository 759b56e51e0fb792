"""A logical device with its queue, and the lifetime of everything made on it."""

import ctypes
import itertools
import os
import threading
import weakref
from collections.abc import Callable
from functools import cached_property
from typing import Any

from shadergen.base.errors import DeviceError
from shadergen.runtime._adapter import Adapter, to_enable
from shadergen.runtime._vulkan import check

_FOREVER = 2**64 - 1
_processes: set[int] = set()  # those that opened a device: this one, and any that it was forked from


def _skip_exit_handlers_after_fork() -> None:
    """Mesa's exit handler joins the threads of the parent's device. Once a forked child has threads of its own in
    their place, that crashes. So such a child ends as soon as Python has finished."""
    is_forked = bool(_processes) and os.getpid() not in _processes
    if is_forked and hasattr(libc := ctypes.CDLL(None), "on_exit"):
        libc.on_exit(libc._exit, None)
    _processes.add(os.getpid())


class Context:
    """Every Vulkan call is made under `lock`, and every submission is waited for before it is let go.

    So nothing is ever in flight when an object is destroyed, from whichever thread.
    """

    def __init__(self, adapter: Adapter, *, robust: bool = False) -> None:
        self.adapter, self.vk = adapter, adapter.vk
        self.lock = threading.RLock()
        self.open, self._process = True, os.getpid()
        self._destroyers: dict[int, Callable[[], None]] = {}
        self._tokens = itertools.count()
        try:
            self._create(robust)
            _skip_exit_handlers_after_fork()
        except BaseException:
            self.close()
            raise

    def _create(self, robust: bool) -> None:
        adapter, vk, lib = self.adapter, self.vk, self.vk.lib
        self._keep(adapter.instance.close)
        offered = adapter.extensions()
        available = adapter.features(offered).by_name()
        self.target = adapter.target(offered, available)
        extensions = to_enable(offered)
        features = adapter.features(extensions)
        features.leave_off_costly(robust=robust and "pipelineRobustness" not in self.target.features)
        self.enabled = {name for name, on in features.by_name().items() if on}
        # What the device has, and a shader still may not use here.
        self.left_off = {*offered, *available} - {*extensions, *self.enabled}
        self.max_buffer_bytes = adapter.max_buffer_bytes()
        priority = vk.array("float", [1.0])
        queue_info = vk.new(
            "DeviceQueueCreateInfo", queueFamilyIndex=adapter.queue_family, queueCount=1, pQueuePriorities=priority
        )
        names = [vk.array("char", name.encode()) for name in extensions]
        pointers = vk.array("char *", names)
        info = vk.new(
            "DeviceCreateInfo",
            pNext=features.chain,
            queueCreateInfoCount=1,
            pQueueCreateInfos=queue_info,
            enabledExtensionCount=len(names),
            ppEnabledExtensionNames=pointers,
        )
        self.handle = handle = vk.create("Device", lib.vkCreateDevice, adapter.handle, info)
        self._keep(lambda: lib.vkDestroyDevice(handle, vk.NULL))
        self._queue = vk.array("VkQueue", 1)
        lib.vkGetDeviceQueue(handle, adapter.queue_family, 0, self._queue)
        self.memory = vk.new("PhysicalDeviceMemoryProperties")
        lib.vkGetPhysicalDeviceMemoryProperties(adapter.handle, self.memory)
        self._own = Owner(self)
        self._pool = self._own.create(
            "CommandPool", flags=vk.COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT, queueFamilyIndex=adapter.queue_family
        )
        self._begin = vk.new("CommandBufferBeginInfo")
        self._submit = vk.new("SubmitInfo", commandBufferCount=1)
        shader, transfer = vk.PIPELINE_STAGE_COMPUTE_SHADER_BIT, vk.PIPELINE_STAGE_TRANSFER_BIT
        uses = vk.ACCESS_SHADER_READ_BIT | vk.ACCESS_SHADER_WRITE_BIT | vk.ACCESS_UNIFORM_READ_BIT
        writes = vk.ACCESS_SHADER_WRITE_BIT | vk.ACCESS_TRANSFER_WRITE_BIT
        any_use = uses | vk.ACCESS_TRANSFER_READ_BIT | vk.ACCESS_TRANSFER_WRITE_BIT
        any_use |= vk.ACCESS_INDIRECT_COMMAND_READ_BIT
        any_stage = shader | transfer | vk.PIPELINE_STAGE_DRAW_INDIRECT_BIT
        self.after_dispatch = self._barrier(shader, vk.ACCESS_SHADER_WRITE_BIT, shader, uses)
        self.before_host = self._barrier(
            transfer, vk.ACCESS_TRANSFER_WRITE_BIT, vk.PIPELINE_STAGE_HOST_BIT, vk.ACCESS_HOST_READ_BIT
        )
        self.after_anything = self._barrier(any_stage, writes, any_stage, any_use)

    @cached_property
    def _fence(self) -> Any:
        """Made on first use, as RADV's null device can compile but has no fences."""
        return self.vk.array("VkFence", [self._own.create("Fence")])

    @cached_property
    def sampler(self) -> Any:
        """The one that every image gets. It takes the nearest texel, and clamps to the edge."""
        clamps = {f"addressMode{axis}": self.vk.SAMPLER_ADDRESS_MODE_CLAMP_TO_EDGE for axis in "UVW"}
        return self._own.create("Sampler", **clamps)

    def _barrier(self, earlier: int, wrote: int, later: int, uses: int) -> Callable[[Any], None]:
        barrier = self.vk.new("MemoryBarrier", srcAccessMask=wrote, dstAccessMask=uses)
        record, null = self.vk.lib.vkCmdPipelineBarrier, self.vk.NULL
        return lambda commands: record(commands, earlier, later, 0, 1, barrier, 0, null, 0, null)

    def require_open(self) -> None:
        if not self.open:
            raise DeviceError("the device is closed")
        if os.getpid() != self._process:  # the driver's threads did not come along
            raise DeviceError("the device was opened before this process forked", hint="open it in the child, or spawn")

    def command_buffer(self, owner: "Owner") -> Any:
        """An array of one, as submitting takes it."""
        vk, handle, pool = self.vk, self.handle, self._pool
        info = vk.new("CommandBufferAllocateInfo", commandPool=pool, commandBufferCount=1)
        commands = vk.array("VkCommandBuffer", 1)
        check(vk.lib.vkAllocateCommandBuffers(handle, info, commands), "allocating a command buffer")
        owner.on_close(lambda: vk.lib.vkFreeCommandBuffers(handle, pool, 1, commands))
        return commands

    def begin(self, commands: Any) -> None:
        """Start recording, after all earlier work: a fence orders submissions for the host alone."""
        check(self.vk.lib.vkBeginCommandBuffer(commands[0], self._begin), "recording commands")
        self.after_anything(commands[0])

    def end(self, commands: Any) -> None:
        check(self.vk.lib.vkEndCommandBuffer(commands[0]), "recording commands")

    def run(self, commands: Any) -> None:
        lib = self.vk.lib
        self._submit.pCommandBuffers = commands
        check(lib.vkResetFences(self.handle, 1, self._fence), "submitting work")
        result = 0
        try:
            result = lib.vkQueueSubmit(self._queue[0], 1, self._submit, self._fence[0])
        finally:  # Ctrl-C must not leave work in flight
            result = result or lib.vkWaitForFences(self.handle, 1, self._fence, True, _FOREVER)
        check(result, "running work")

    def _keep(self, destroy: Callable[[], None]) -> int:
        token = next(self._tokens)
        self._destroyers[token] = destroy
        return token

    def _release(self, tokens: list[int]) -> None:
        if os.getpid() != self._process:
            return
        with self.lock:
            while tokens:
                if destroy := self._destroyers.pop(tokens.pop(), None):
                    destroy()

    def close(self) -> None:
        with self.lock:
            self.open = False
            self._release(list(self._destroyers))


class Owner:
    """Some Vulkan objects. They go when it is closed or collected, or with their device."""

    def __init__(self, context: Context) -> None:
        context.require_open()
        self._context, self._tokens = context, list[int]()
        self.close = weakref.finalize(self, context._release, self._tokens)
        self.close.atexit = False  # the device closes at exit, in one step

    def on_close(self, destroy: Callable[[], None]) -> None:
        self._tokens.append(self._context._keep(destroy))

    def adopt(self, type: str, handle: Any) -> Any:
        vk, device = self._context.vk, self._context.handle
        self.on_close(lambda: getattr(vk.lib, f"vkDestroy{type}")(device, handle, vk.NULL))
        return handle

    def create(self, type: str, **fields: Any) -> Any:
        vk, info = self._context.vk, self._context.vk.new(f"{type}CreateInfo", **fields)
        return self.adopt(type, vk.create(type, getattr(vk.lib, f"vkCreate{type}"), self._context.handle, info))
