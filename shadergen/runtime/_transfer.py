"""Copies and fills on the device."""

from collections.abc import Callable
from typing import Any, NamedTuple

from shadergen.runtime._context import Context, Owner
from shadergen.runtime._memory import Memory, Region


class Transfer(NamedTuple):
    """One command, which a sequence can hold beside its dispatches."""

    record: Callable[[Any], None]  # writes it into a command buffer
    reads: tuple[Memory, ...]
    writes: tuple[Memory, ...]

    def run(self, context: Context) -> None:
        with context.lock:
            owner = Owner(context)
            for memory in (*self.reads, *self.writes):
                memory.require_open()
            commands = context.command_buffer(owner)
            context.begin(commands)
            self.record(commands[0])
            context.end(commands)
            context.run(commands)
            owner.close()


def copy(source: Region, target: Region) -> Transfer:
    vk = target.memory.context.vk
    region = vk.array("VkBufferCopy", [(source.offset, target.offset, target.size)])

    def record(commands: Any) -> None:
        vk.lib.vkCmdCopyBuffer(commands, source.memory.handle, target.memory.handle, 1, region)

    return Transfer(record, (source.memory,), (target.memory,))


def fill(target: Region, word: int) -> Transfer:
    def record(commands: Any) -> None:
        target.memory.context.vk.lib.vkCmdFillBuffer(commands, target.memory.handle, target.offset, target.size, word)

    return Transfer(record, (), (target.memory,))
