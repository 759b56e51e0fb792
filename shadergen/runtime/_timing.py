"""Times work with the device's own timestamps."""

from collections.abc import Callable
from typing import Any

from shadergen.base.errors import DeviceError
from shadergen.runtime._context import Context, Owner
from shadergen.runtime._vulkan import check


def time_commands(context: Context, record: Callable[[Any], None]) -> float:
    """The seconds that the commands take, which `record` writes into a command buffer."""
    vk, lib, adapter = context.vk, context.vk.lib, context.adapter
    if not adapter.timestamp_bits:
        raise DeviceError(f"{adapter.name} has no timestamps on its compute queue")
    with context.lock:
        owner, ticks = Owner(context), vk.array("uint64_t", 2)
        queries = owner.create("QueryPool", queryType=vk.QUERY_TYPE_TIMESTAMP, queryCount=2)
        commands = context.command_buffer(owner)
        context.begin(commands)
        lib.vkCmdResetQueryPool(commands[0], queries, 0, 2)
        lib.vkCmdWriteTimestamp(commands[0], vk.PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, queries, 0)
        record(commands[0])
        lib.vkCmdWriteTimestamp(commands[0], vk.PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, queries, 1)
        context.end(commands)
        context.run(commands)
        flags = vk.QUERY_RESULT_64_BIT | vk.QUERY_RESULT_WAIT_BIT
        check(lib.vkGetQueryPoolResults(context.handle, queries, 0, 2, 16, ticks, 8, flags), "reading timestamps")
        owner.close()
    elapsed = (ticks[1] - ticks[0]) % 2**adapter.timestamp_bits
    return float(elapsed * adapter.properties.limits.timestampPeriod * 1e-9)
