"""Pipeline barriers and events, of both generations. Only the search for hazards goes by them."""

from collections.abc import Iterator
from functools import partial, reduce
from operator import or_
from typing import Any, NamedTuple

from shadergen.driver._calls import WHOLE_SIZE, Driver, command, creates, items, vk
from shadergen.driver.commands._command_buffers import CommandBuffer
from shadergen.driver.commands._devices import Device
from shadergen.driver.commands._images import Image
from shadergen.driver.commands._memory import Span
from shadergen.driver.commands._queues import Queue, Signal, Wait
from shadergen.driver.hazards import Dependency, Range, Scope, first_scope, second_scope


class _Barrier(NamedTuple):
    first: Scope
    second: Scope
    span: Span | None = None  # of a buffer or an image
    discarded: Image | None = None


def _barriers(d: Driver, arrays: list[list[Any]], stages: tuple[int, int] | None = None) -> Iterator[_Barrier]:
    """`arrays` has those for all memory, for buffers and for images. In the first generation they share `stages`."""

    def scopes(b: Any) -> tuple[Scope, Scope]:
        source, target = stages or (b.srcStageMask, b.dstStageMask)
        return first_scope(source, b.srcAccessMask), second_scope(target, b.dstAccessMask)

    yield from (_Barrier(*scopes(b)) for b in arrays[0])
    for b in arrays[1]:
        buffer = d.get(b.buffer)
        size = buffer.size - b.offset if b.size == WHOLE_SIZE else b.size
        yield _Barrier(*scopes(b), Span(buffer.memory, buffer.offset + b.offset, size))
    for b in arrays[2]:
        image, (first, second) = d.get(b.image), scopes(b)
        discards = b.oldLayout == vk.IMAGE_LAYOUT_UNDEFINED and b.newLayout != b.oldLayout
        if discards:  # what it throws away need not be made available
            first = first.with_all_accesses()
        yield from (
            _Barrier(first, second, span, image if discards else None) for span in image.spans(b.subresourceRange)
        )
    if stages and not any(arrays):
        yield _Barrier(first_scope(stages[0]), second_scope(stages[1]))


def _first_generation(d: Driver, source: int, target: int, *counts_and_arrays: Any) -> list[_Barrier]:
    arrays = list(map(items, counts_and_arrays[1::2], counts_and_arrays[::2]))
    return list(_barriers(d, arrays, (source, target)))


def _second_generation(d: Driver, info: Any) -> list[_Barrier]:
    arrays = [
        items(info.pMemoryBarriers, info.memoryBarrierCount),
        items(info.pBufferMemoryBarriers, info.bufferMemoryBarrierCount),
        items(info.pImageMemoryBarriers, info.imageMemoryBarrierCount),
    ]
    return list(_barriers(d, arrays))


def _pass(barriers: list[_Barrier], events: list[Signal] | None, queue: Queue) -> None:
    """With events, only what came before their signals is in the first scope."""
    sources, dependencies = [queue] if events is None else [event.token() for event in events], []
    for first, second, span, discarded in barriers:
        only = span and Range(span.memory, span.start, span.start + span.size)
        dependencies += [
            Dependency(source, first if source is queue else first._replace(ordered=-1), queue, second, only)
            for source in sources
        ]
        if discarded and span:
            discarded.discard(span)
    queue.hazards.synchronize(dependencies)


@command("CmdPipelineBarrier")
def _barrier(d: Driver, commands: CommandBuffer, source: int, target: int, flags: int, *arrays: Any) -> None:
    commands.work.append(partial(_pass, _first_generation(d, source, target, *arrays), None))


@command("CmdPipelineBarrier2")
def _barrier2(d: Driver, commands: CommandBuffer, info: Any) -> None:
    commands.work.append(partial(_pass, _second_generation(d, info), None))


creates("Event")(lambda d, device, info: Signal())


@command("GetEventStatus")
def _event_status(d: Driver, device: Device, event: Signal) -> int:
    if not event.has_reached():
        return vk.EVENT_RESET
    device.scheduler.host_has_seen([event.token()])
    return vk.EVENT_SET


@command("SetEvent")
def _set_event(d: Driver, device: Device, event: Signal) -> None:
    event.set(device.scheduler.host)
    device.scheduler.advance()


@command("ResetEvent", cannot_fail=True)
def _reset_event(d: Driver, device: Device, event: Signal) -> None:
    event.reset()


@command("CmdSetEvent")
def _record_set(d: Driver, commands: CommandBuffer, event: Signal, stages: int) -> None:
    commands.work.append(partial(event.set, scope=first_scope(stages)))


@command("CmdSetEvent2")
def _record_set2(d: Driver, commands: CommandBuffer, event: Signal, info: Any) -> None:
    ordered = reduce(or_, (barrier.first.ordered for barrier in _second_generation(d, info)), 0)
    commands.work.append(partial(event.set, scope=Scope(ordered, 0, 0)))


@command("CmdResetEvent", "CmdResetEvent2")
def _record_reset(d: Driver, commands: CommandBuffer, event: Signal, stages: int) -> None:
    commands.work.append(event.reset)


def _record_wait(commands: CommandBuffer, events: list[Signal], barriers: list[_Barrier]) -> None:
    commands.work += [*(Wait(event.has_reached) for event in events), partial(_pass, barriers, events)]


@command("CmdWaitEvents")
def _wait(d: Driver, commands: CommandBuffer, count: int, events: Any, *stages_and_arrays: Any) -> None:
    _record_wait(commands, list(map(d.get, items(events, count))), _first_generation(d, *stages_and_arrays))


@command("CmdWaitEvents2")
def _wait2(d: Driver, commands: CommandBuffer, count: int, events: Any, infos: Any) -> None:
    for n in range(count):
        _record_wait(commands, [d.get(events[n])], _second_generation(d, infos[n]))
