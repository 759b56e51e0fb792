"""Atomics. Lanes that meet at one address take effect in lane order."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from shadergen.emulator._registry import as_signed, instruction
from shadergen.emulator._values import Array, Value
from shadergen.spirv._module import Instruction

if TYPE_CHECKING:
    from shadergen.emulator._machine import Machine

_COST = 20  # in ordinary instructions
# Each is associative, so that a run of lanes can be combined in a logarithmic number of steps.
_COMBINE: dict[str, Callable[..., Array]] = {
    "OpAtomicIAdd": np.add,
    "OpAtomicFAddEXT": np.add,
    "OpAtomicUMin": np.minimum,
    "OpAtomicUMax": np.maximum,
    "OpAtomicSMin": as_signed(np.minimum),
    "OpAtomicSMax": as_signed(np.maximum),
    "OpAtomicFMinEXT": np.fmin,
    "OpAtomicFMaxEXT": np.fmax,
    "OpAtomicAnd": np.bitwise_and,
    "OpAtomicOr": np.bitwise_or,
    "OpAtomicXor": np.bitwise_xor,
    "OpAtomicExchange": lambda old, new: np.broadcast_to(new, old.shape),
    "OpAtomicStore": lambda old, new: np.broadcast_to(new, old.shape),
}


def _operands(m: "Machine", i: Instruction, *ids: int) -> list[Array]:
    """The memory, then for each active lane its element of it and its operands."""
    region, indices = m.values[i.args[0]]
    offsets, layout = region.locate(m, "atomic access", indices)
    scalar = layout.scalars()
    per_lane = [offsets // scalar.dtype.itemsize, *(m.mask.pick(m.values[id]) for id in ids)]
    per_lane = [np.broadcast_to(array, m.mask.count) for array in per_lane]
    region.note_atomic(m, scalar, per_lane[0], writes=bool(ids))
    m.surcharge += _COST
    return [region.view(scalar), *per_lane]


@instruction("OpAtomicLoad")
def _load(m: "Machine", i: Instruction) -> Value:
    memory, elements = _operands(m, i)
    return m.mask.spread(memory[elements])


@instruction(*_COMBINE)
def _update(m: "Machine", i: Instruction) -> Value:
    combine = _COMBINE[i.op]
    memory, elements, operands = _operands(m, i, i.args[3])
    order = np.argsort(elements, kind="stable")
    elements, running = elements[order], operands[order]
    reach = 1
    while (same := np.flatnonzero(elements[reach:] == elements[:-reach])).size:
        running[same + reach] = combine(running[same], running[same + reach])
        reach *= 2
    seen = memory[elements]
    after = combine(seen, running)
    follows = np.flatnonzero(elements[1:] == elements[:-1])
    seen[follows + 1] = after[follows]
    memory[elements] = after  # of repeated indices, the last stays
    result = np.empty_like(seen)
    result[order] = seen
    return m.mask.spread(result)


@instruction("OpAtomicCompareExchange")
def _compare_exchange(m: "Machine", i: Instruction) -> Value:
    memory, elements, new, expected = _operands(m, i, i.args[4], i.args[5])
    seen, waiting = np.empty_like(new), np.arange(elements.size)
    while waiting.size:
        # At each address, all lanes up to the first that succeeds see what is there now.
        seen[waiting] = memory[elements[waiting]]
        matching = waiting[seen[waiting] == expected[waiting]]
        if not matching.size:
            break
        addresses, first = np.unique(elements[matching], return_index=True)
        winners = matching[first]
        memory[addresses] = new[winners]
        at = np.minimum(np.searchsorted(addresses, elements[waiting]), addresses.size - 1)
        waiting = waiting[(addresses[at] == elements[waiting]) & (waiting > winners[at])]
    return m.mask.spread(seen)
