"""Command buffers, which are lists of work, and their pools."""

from typing import TYPE_CHECKING, Any

from shadergen.driver._calls import Driver, command, creates, ignored, items
from shadergen.driver.commands._devices import Device
from shadergen.driver.commands._queues import Work

if TYPE_CHECKING:
    from shadergen.driver.commands._binding import BoundSet
    from shadergen.driver.commands._pipelines import Pipeline


class CommandBuffer:
    def __init__(self, device: Device) -> None:
        self.device = device
        self.reset()

    def reset(self) -> None:
        self.work: list[Work] = []
        self.pipeline: Pipeline | None = None
        self.sets: dict[int, BoundSet] = {}
        self.push, self.pushed = b"", b""  # the second has 0xFF for each byte that was given


class Pool:
    """Of command buffers or of descriptor sets."""

    def __init__(self, d: Driver) -> None:
        self._driver, self.members = d, set[Any]()

    def add(self, type: str, member: Any) -> Any:
        self.members.add(member)
        return self._driver.handle(type, member)

    def remove(self, member: Any) -> None:
        self.members.discard(member)
        self._driver.forget(member)

    def destroy(self) -> None:
        for member in list(self.members):
            self.remove(member)


creates("CommandPool")(lambda d, device, info: Pool(d))
ignored("EndCommandBuffer", "TrimCommandPool", "CmdSetDeviceMask")


@command("FreeCommandBuffers", "FreeDescriptorSets", cannot_fail=True)
def _free(d: Driver, device: Device, pool: Pool, count: int, handles: Any) -> None:
    for member in filter(None, map(d.get, items(handles, count))):
        pool.remove(member)


@command("AllocateCommandBuffers")
def _allocate(d: Driver, device: Device, info: Any, out: Any) -> None:
    for n in range(info.commandBufferCount):
        out[n] = d.get(info.commandPool).add("CommandBuffer", CommandBuffer(device))


@command("ResetCommandPool", cannot_fail=True)
def _reset_pool(d: Driver, device: Device, pool: Pool, flags: int) -> None:
    for commands in pool.members:
        commands.reset()


@command("BeginCommandBuffer", "ResetCommandBuffer", cannot_fail=True)
def _reset(d: Driver, commands: CommandBuffer, _: Any) -> None:
    commands.reset()


@command("CmdExecuteCommands")
def _execute(d: Driver, commands: CommandBuffer, count: int, secondary: Any) -> None:
    commands.work += [work for handle in items(secondary, count) for work in d.get(handle).work]
