"""Variables, pointers, calls and barriers."""

from typing import TYPE_CHECKING

import numpy as np

from shadergen.emulator._faults import Fault
from shadergen.emulator._regions import Variable
from shadergen.emulator._registry import instruction
from shadergen.emulator._values import Pointer, Value, poison
from shadergen.spirv._module import Instruction

if TYPE_CHECKING:
    from shadergen.emulator._machine import Machine

_SUBGROUP_SCOPE = 3


@instruction("OpVariable")
def _variable(m: "Machine", i: Instruction) -> Value:
    value = m.values[i.args[1]] if len(i.args) > 1 else m.filled(m.types[m.types[i.type].pointee], poison)
    return Pointer(Variable(m.names.get(i.result, f"the local variable %{i.result}"), value))


@instruction("OpAccessChain")
def _access_chain(m: "Machine", i: Instruction) -> Value:
    region, indices = m.values[i.args[0]]
    return Pointer(region, (*indices, *[m.values[id] for id in i.args[1:]]))


@instruction("OpLoad")
def _load(m: "Machine", i: Instruction) -> Value:
    region, indices = m.values[i.args[0]]
    return region.load(m, indices)


@instruction("OpStore")
def _store(m: "Machine", i: Instruction) -> None:
    region, indices = m.values[i.args[0]]
    region.store(m, indices, m.values[i.args[1]])


@instruction("OpArrayLength")
def _array_length(m: "Machine", i: Instruction) -> Value:
    region = m.values[i.args[0]].region
    offset, array = region.layout.members[i.args[1]]
    return np.array([max(region.size - offset, 0) // array.stride], np.uint32)


@instruction("OpFunctionCall")
def _call(m: "Machine", i: Instruction) -> Value:
    return m.call(i.args[0], [m.values[id] for id in i.args[1:]])


@instruction("OpMemoryBarrier")
def _memory_barrier(m: "Machine", i: Instruction) -> None:
    """Every write is visible at once here, and a memory barrier alone makes no invocation wait."""


@instruction("OpControlBarrier")
def _control_barrier(m: "Machine", i: Instruction) -> None:
    batch, bits = m.batch, m.mask.bits
    if m.values[i.args[0]][0] == _SUBGROUP_SCOPE:
        for races in m.races:
            races.subgroup_barrier(np.logical_or.reduce(bits.reshape(-1, batch.width), axis=1))
        return
    arrived = np.full(len(batch.groups), batch.invocations)
    if m.mask.count != batch.everyone.count:
        arrived = bits.reshape(-1, batch.group_lanes).sum(axis=1)
        if (partial := (arrived > 0) & (arrived < batch.invocations)).any():
            group = np.argmax(partial)
            absent = np.argmax((batch.group == group) & ~bits)
            raise Fault(
                f"only {arrived[group]} of the {batch.invocations} invocations of {batch.workgroup(int(absent))} "
                f"reach a barrier; {batch.invocation(int(absent))} does not"
            )
    for races in m.races:
        races.barrier(arrived > 0)
