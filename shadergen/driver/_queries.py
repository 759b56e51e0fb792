"""Query pools, which hold only timestamps."""

import time
from functools import partial
from typing import Any

import numpy as np

from shadergen.driver._calls import Driver, command, creates, ffi, unsupported, vk
from shadergen.driver._commands import CommandBuffer
from shadergen.driver._devices import Device
from shadergen.driver._memory import Buffer, Bytes
from shadergen.driver._queues import Wait, wait


class QueryPool:
    """Timestamps, which tell the emulator's time. One that is not written yet is 0."""

    def __init__(self, count: int) -> None:
        self.times = np.zeros(count, np.uint64)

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
        pool.copy(first, count, span.data, stride, flags, span.defined)

    if flags & vk.QUERY_RESULT_WAIT_BIT:
        commands.work.append(Wait(partial(pool.are_ready, first, count)))
    commands.work.append(copy)
