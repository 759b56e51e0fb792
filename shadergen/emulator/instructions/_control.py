"""Calls, barriers, clocks and printing. Branches are lowered with their blocks."""

import numpy as np

from shadergen.emulator._lowering import Lowering, lowers
from shadergen.emulator._machine import Machine, Step
from shadergen.emulator._program import PRINTF
from shadergen.emulator._values import Value
from shadergen.spirv import Instruction, string


@lowers("OpFunctionCall")
def _call(low: Lowering, i: Instruction) -> Step:
    routine = low.routines[i.args[0]]
    return lambda v, m: m.call(routine, [v[id] for id in i.args[1:]])


@lowers("OpControlBarrier")
def _barrier(low: Lowering, i: Instruction) -> Step:
    scope, memory_scope, semantics = map(low.constant, i.args)

    def step(v: list[Value], m: Machine) -> None:
        m.announce.barrier(i.site, m.mask, scope, memory_scope, semantics)
        for memory in m.shared:
            memory.summarize()

    return step


@lowers("OpMemoryBarrier")
def _fence(low: Lowering, i: Instruction) -> Step:
    scope, semantics = map(low.constant, i.args)
    return lambda v, m: m.announce.fence(m.mask, scope, semantics)


@lowers("OpReadClockKHR")
def _clock(low: Lowering, i: Instruction) -> Step:
    """The clock counts steps."""
    if low.types[i.type].parts:
        return lambda v, m: (np.uint32(m.steps), np.uint32(0))
    return lambda v, m: np.uint64(m.steps)


@lowers(PRINTF)
def _printf(low: Lowering, i: Instruction) -> Step:
    format = string(low.module.declared[i.args[0]].args)
    return lambda v, m: m.announce.printf(m.mask, format, [v[id] for id in i.args[1:]])
