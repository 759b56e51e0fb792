"""Command buffers, which are lists of work, and the events and queries that they record."""

import time
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from shadergen.driver._calls import Driver, command, creates, ffi, ignored, items, unsupported, vk
from shadergen.driver._devices import Device
from shadergen.driver._memory import Buffer, Bytes
from shadergen.driver._queues import Signal, Wait, Work, advance, wait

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


class QueryPool:
    """Timestamps, which tell the emulator's time. One that is not written yet is 0."""

    def __init__(self, count: int) -> None:
        self.times = np.zeros(count, np.uint64)

    def are_ready(self, first: int, count: int) -> bool:
        return bool(self.times[first : first + count].all())

    def reset(self, first: int, count: int) -> None:
        self.times[first : first + count] = 0

    def copy(self, first: int, count: int, into: Bytes, stride: int, flags: int) -> None:
        dtype = np.uint64 if flags & vk.QUERY_RESULT_64_BIT else np.uint32
        for n, moment in enumerate(self.times[first : first + count]):
            words = np.array([moment, bool(moment)], np.uint64).astype(dtype).view(np.uint8).reshape(2, -1)
            for word in [0] * bool(moment) + [1] * bool(flags & vk.QUERY_RESULT_WITH_AVAILABILITY_BIT):
                into[n * stride + word * words.shape[1] :][: words.shape[1]] = words[word]


@creates("QueryPool")
def _queries(d: Driver, device: Device, info: Any) -> QueryPool:
    if info.queryType != vk.QUERY_TYPE_TIMESTAMP:
        raise unsupported("queries other than timestamps")
    return QueryPool(info.queryCount)


@command("ResetQueryPool")
def _reset_queries(d: Driver, device: Device, pool: QueryPool, first: int, count: int) -> None:
    pool.reset(first, count)


@command("CmdResetQueryPool")
def _record_reset_queries(d: Driver, commands: CommandBuffer, pool: QueryPool, first: int, count: int) -> None:
    commands.work.append(partial(pool.reset, first, count))


@command("CmdWriteTimestamp", "CmdWriteTimestamp2")
def _timestamp(d: Driver, commands: CommandBuffer, stage: int, pool: QueryPool, query: int) -> None:
    commands.work.append(lambda: pool.times.put(query, time.perf_counter_ns()))


@command("GetQueryPoolResults")
def _results(
    d: Driver, device: Device, pool: QueryPool, first: int, count: int, size: int, out: Any, stride: int, flags: int
) -> int:
    if flags & vk.QUERY_RESULT_WAIT_BIT:
        wait(d, partial(pool.are_ready, first, count))
    pool.copy(first, count, np.frombuffer(ffi.buffer(out, size), np.uint8), stride, flags)
    return vk.SUCCESS if pool.are_ready(first, count) else vk.NOT_READY


@command("CmdCopyQueryPoolResults")
def _record_results(
    d: Driver, commands: CommandBuffer, pool: QueryPool, first: int, count: int, buffer: Buffer, *layout: int
) -> None:
    offset, stride, flags = layout

    def copy() -> None:
        span = buffer.span(offset)
        pool.copy(first, count, span.data, stride, flags)
        if span.defined is not None:
            span.defined[: (count - 1) * stride + 16] = 0xFF

    commands.work += [Wait(partial(pool.are_ready, first, count))] * bool(flags & vk.QUERY_RESULT_WAIT_BIT)
    commands.work.append(copy)
