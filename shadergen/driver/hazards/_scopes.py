"""Vulkan's stage and access masks, with their shorthands written out. Both generations number their bits alike."""

import enum
from functools import cache
from typing import NamedTuple

_TOP, _INDIRECT, _COMPUTE, _TRANSFER, _BOTTOM, _HOST, _ALL_COMMANDS = 0x1, 0x2, 0x800, 0x1000, 0x2000, 0x4000, 0x10000
_ALL_GRAPHICS, _COPY, _RESOLVE, _BLIT, _CLEAR = 0x8000, 1 << 32, 1 << 33, 1 << 34, 1 << 35
_TRANSFERS = _COPY | _RESOLVE | _BLIT | _CLEAR
_GRAPHICS = 0x4  # stands for all the stages of drawing. Nothing runs in them, but dependencies can chain through them.
_NOT_GRAPHICS = _TOP | _INDIRECT | _COMPUTE | _TRANSFER | _BOTTOM | _HOST | _ALL_COMMANDS | _TRANSFERS
_ALL = -1

_INDIRECT_READ, _UNIFORM_READ, _SHADER_READ, _SHADER_WRITE = 0x1, 0x8, 0x20, 0x40
_TRANSFER_READ, _TRANSFER_WRITE, _MEMORY_READ, _MEMORY_WRITE = 0x800, 0x1000, 0x8000, 0x10000
_SAMPLED_READ, _STORAGE_READ, _STORAGE_WRITE = 1 << 32, 1 << 33, 1 << 34
_SHORTHANDS = {
    _SHADER_READ: _SAMPLED_READ | _STORAGE_READ,
    _SHADER_WRITE: _STORAGE_WRITE,
    _MEMORY_READ: _INDIRECT_READ | _UNIFORM_READ | _SAMPLED_READ | _STORAGE_READ | _TRANSFER_READ,
    _MEMORY_WRITE: _STORAGE_WRITE | _TRANSFER_WRITE,
}


class Use(enum.Enum):
    """How a command touches memory: its stage and access, and the names under which a barrier would cover them."""

    INDIRECT_READ = _INDIRECT, _INDIRECT_READ, "DRAW_INDIRECT", "INDIRECT_COMMAND_READ"
    UNIFORM_READ = _COMPUTE, _UNIFORM_READ, "COMPUTE_SHADER", "UNIFORM_READ"
    SAMPLED_READ = _COMPUTE, _SAMPLED_READ, "COMPUTE_SHADER", "SHADER_READ"
    STORAGE_READ = _COMPUTE, _STORAGE_READ, "COMPUTE_SHADER", "SHADER_READ"
    STORAGE_WRITE = _COMPUTE, _STORAGE_WRITE, "COMPUTE_SHADER", "SHADER_WRITE"
    COPY_READ = _COPY, _TRANSFER_READ, "TRANSFER", "TRANSFER_READ"
    COPY_WRITE = _COPY, _TRANSFER_WRITE, "TRANSFER", "TRANSFER_WRITE"
    CLEAR_WRITE = _CLEAR, _TRANSFER_WRITE, "TRANSFER", "TRANSFER_WRITE"

    def __init__(self, stage: int, access: int, stage_name: str, access_name: str) -> None:
        self.stage, self.access, self.stage_name, self.access_name = stage, access, stage_name, access_name
        self.writes = access_name.endswith("WRITE")


class Scope(NamedTuple):
    """One side of a dependency."""

    ordered: int  # the stages that it orders: those named, and the logically earlier or later ones
    stages: int  # those whose accesses it covers
    accesses: int

    def covers(self, use: Use) -> bool:
        return bool(self.stages & use.stage and self.accesses & use.access)

    def with_all_accesses(self) -> "Scope":
        """As a semaphore has it: its stages limit what is ordered, but not which accesses are covered."""
        return Scope(self.ordered, _ALL, _ALL)


EVERYTHING = Scope(_ALL, _ALL, _ALL)


def _written_out(stages: int, accesses: int) -> tuple[int, int]:
    for bit, meaning in _SHORTHANDS.items():
        accesses |= meaning * bool(accesses & bit)
    if stages & _ALL_COMMANDS:
        return _ALL, accesses
    own = stages & _NOT_GRAPHICS | _GRAPHICS * bool(stages & ~_NOT_GRAPHICS) | _INDIRECT * bool(stages & _ALL_GRAPHICS)
    return own | _TRANSFERS * bool(stages & _TRANSFER), accesses


@cache
def first_scope(stages: int, accesses: int = 0) -> Scope:
    stages, accesses = _written_out(stages, accesses)
    earlier = _TOP * bool(stages & ~_HOST) | _INDIRECT * bool(stages & (_COMPUTE | _GRAPHICS))
    return Scope(_ALL if stages & _BOTTOM else stages | earlier, stages, accesses)


@cache
def second_scope(stages: int, accesses: int = 0) -> Scope:
    stages, accesses = _written_out(stages, accesses)
    later = _BOTTOM * bool(stages & ~_HOST) | (_COMPUTE | _GRAPHICS) * bool(stages & _INDIRECT)
    return Scope(_ALL if stages & _TOP else stages | later, stages, accesses)
