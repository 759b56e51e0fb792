"""Query pools, which hold only timestamps, and the device's clock."""

import time
from functools import partial
from typing import Any

import numpy as np

from shadergen.driver._calls import Driver, NotYet, command, creates, enumerate_into, ffi, vk
from shadergen.driver._host_memory import Bytes
from shadergen.driver.commands._command_buffers import CommandBuffer
from shadergen.driver.commands._devices import Device
from shadergen.driver.commands._memory import Buffer
from shadergen.driver.commands._queues import Queue, Wait
from shadergen.driver.commands._subjects import Subject, runs_of
from shadergen.driver.hazards import Access, Token, Use, first_scope


class QueryPool:
    """Timestamps, which tell the emulator's time. One that is not written yet is 0."""

    def __init__(self, count: int) -> None:
        self.times = np.zeros(count, np.uint64)
        self.tokens: dict[int, Token] = {}  # a host that has read a timestamp knows that what came before it is over

    def write(self, query: int, stages: int, queue: Queue) -> None:
        self.times[query] = time.monotonic_ns()
        self.tokens[query] = queue.signal(first_scope(stages).with_all_accesses())

    def are_ready(self, first: int, count: int) -> bool:
        return bool(self.times[first : first + count].all())

    def reset(self, first: int, count: int) -> None:
        self.times[first : first + count] = 0

    def copy(self, first: int, count: int, into: Bytes, stride: int, flags: int, defined: Bytes | None = None) -> None:
        """Writes each result that is ready, and after it its availability if asked. Marks those bytes in `defined`."""
        size = 8 if flags & vk.QUERY_RESULT_64_BIT else 4

        def put(offset: int, value: int) -> None:
            into[offset : offset + size] = np.array([value], "<u8").view(np.uint8)[:size]
            if defined is not None:
                defined[offset : offset + size] = 0xFF

        for n, moment in enumerate(self.times[first : first + count]):
            if moment:
                put(n * stride, moment)
            if flags & vk.QUERY_RESULT_WITH_AVAILABILITY_BIT:
                put(n * stride + size, bool(moment))


# A pool of another kind can be made too; vkCmdBeginQuery then fails by name.
creates("QueryPool")(lambda d, device, info: QueryPool(info.queryCount))


@command("GetPhysicalDeviceCalibrateableTimeDomainsKHR")
def _time_domains(d: Driver, physical: Any, count: Any, out: Any) -> int:
    return enumerate_into(count, out, [vk.TIME_DOMAIN_DEVICE_KHR, vk.TIME_DOMAIN_CLOCK_MONOTONIC_KHR])


@command("GetCalibratedTimestampsKHR")
def _now(d: Driver, device: Device, count: int, infos: Any, out: Any, deviation: Any) -> None:
    out[0:count], deviation[0] = [time.monotonic_ns()] * count, 1


@command("ResetQueryPool")
def _reset_queries(d: Driver, device: Device, pool: QueryPool, first: int, count: int) -> None:
    pool.reset(first, count)


@command("CmdResetQueryPool")
def _record_reset_queries(d: Driver, commands: CommandBuffer, pool: QueryPool, first: int, count: int) -> None:
    commands.work.append(lambda queue: pool.reset(first, count))


@command("CmdWriteTimestamp", "CmdWriteTimestamp2")
def _timestamp(d: Driver, commands: CommandBuffer, stage: int, pool: QueryPool, query: int) -> None:
    commands.work.append(partial(pool.write, query, stage))


@command("GetQueryPoolResults")
def _results(
    d: Driver, device: Device, pool: QueryPool, first: int, count: int, size: int, out: Any, stride: int, flags: int
) -> int | NotYet:
    if flags & vk.QUERY_RESULT_WAIT_BIT and not pool.are_ready(first, count):
        return NotYet()
    device.scheduler.host_has_seen(pool.tokens[n] for n in range(first, first + count) if pool.times[n])
    pool.copy(first, count, np.frombuffer(ffi.buffer(out, size), np.uint8), stride, flags)
    return vk.SUCCESS if pool.are_ready(first, count) else vk.NOT_READY


@command("CmdCopyQueryPoolResults")
def _record_results(
    d: Driver, commands: CommandBuffer, pool: QueryPool, first: int, count: int, buffer: Buffer, *layout: int
) -> None:
    offset, stride, flags = layout

    def copy(queue: Queue) -> None:
        span, words = buffer.span(offset), 2 if flags & vk.QUERY_RESULT_WITH_AVAILABILITY_BIT else 1
        runs = runs_of(offset + stride * np.arange(count), words * (8 if flags & vk.QUERY_RESULT_64_BIT else 4))
        subject = Subject(d, "vkCmdCopyQueryPoolResults", labels=tuple(queue.labels))
        subject.check(queue, [Access(subject, Use.COPY_WRITE, span.memory, buffer.offset, runs, lambda _: buffer.name)])
        pool.copy(first, count, span.data, stride, flags, span.defined)

    if flags & vk.QUERY_RESULT_WAIT_BIT:
        commands.work.append(Wait(partial(pool.are_ready, first, count)))
    commands.work.append(copy)
