"""Command buffers, which are lists of work, and the events that they record."""

from functools import partial
from typing import TYPE_CHECKING, Any

from shadergen.driver._calls import Driver, command, creates, ignored, items, vk
from shadergen.driver._devices import Device
from shadergen.driver._queues import Signal, Wait, Work, advance

if TYPE_CHECKING:
    from shadergen.driver._descriptors import BoundSet
    from shadergen.driver._pipelines import Pipeline


class CommandBuffer:
    def __init__(self, device: Device) -> None:
        self.device = device
        self.reset()

    def reset(self) -> None:
        self.work: list[Work] = []
        self.pipeline: Pipeline | None = None
        self.sets: dict[int, BoundSet] = {}
        self.push = bytearray()


class Pool:
    """Of command buffers or of descriptor sets."""

    def __init__(self, d: Driver) -> None:
        self._driver, self.members = d, set[Any]()

    def add(self, type: str, member: Any) -> Any:
        self.members.add(member)
        return self._driver.handle(type, member)

    def destroy(self) -> None:
        while self.members:
            self._driver.forget(self.members.pop())


@creates("CommandPool")
@creates("DescriptorPool")
def _pool(d: Driver, device: Device, info: Any) -> Pool:
    return Pool(d)


@command("FreeCommandBuffers", "FreeDescriptorSets")
def _free(d: Driver, device: Device, pool: Pool, count: int, handles: Any) -> None:
    for member in map(d.get, items(handles, count)):
        pool.members.discard(member)
        d.forget(member)


@command("AllocateCommandBuffers")
def _allocate(d: Driver, device: Device, info: Any, out: Any) -> None:
    for n in range(info.commandBufferCount):
        out[n] = d.get(info.commandPool).add("CommandBuffer", CommandBuffer(device))


@command("ResetCommandPool")
def _reset_pool(d: Driver, device: Device, pool: Pool, flags: int) -> None:
    for commands in pool.members:
        commands.reset()


@command("BeginCommandBuffer", "ResetCommandBuffer")
def _reset(d: Driver, commands: CommandBuffer, _: Any) -> None:
    commands.reset()


@command("CmdExecuteCommands")
def _execute(d: Driver, commands: CommandBuffer, count: int, secondary: Any) -> None:
    commands.work += [work for handle in items(secondary, count) for work in d.get(handle).work]


ignored("EndCommandBuffer", "TrimCommandPool", "CmdPipelineBarrier", "CmdPipelineBarrier2", "CmdSetDeviceMask")


@creates("Event")
def _event(d: Driver, device: Device, info: Any) -> Signal:
    return Signal()


@command("GetEventStatus")
def _event_status(d: Driver, device: Device, event: Signal) -> int:
    return vk.EVENT_SET if event.has_reached() else vk.EVENT_RESET


@command("SetEvent")
def _set_event(d: Driver, device: Device, event: Signal) -> None:
    event.set()
    advance(d, device)


@command("ResetEvent")
def _reset_event(d: Driver, device: Device, event: Signal) -> None:
    event.set(0)


@command("CmdSetEvent", "CmdSetEvent2")
def _record_set(d: Driver, commands: CommandBuffer, event: Signal, _: Any) -> None:
    commands.work.append(event.set)


@command("CmdResetEvent", "CmdResetEvent2")
def _record_reset(d: Driver, commands: CommandBuffer, event: Signal, _: Any) -> None:
    commands.work.append(partial(event.set, 0))


@command("CmdWaitEvents", "CmdWaitEvents2")
def _record_wait(d: Driver, commands: CommandBuffer, count: int, events: Any, *barriers: Any) -> None:
    commands.work += [Wait(d.get(event).has_reached) for event in items(events, count)]
