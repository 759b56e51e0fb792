"""Reading and writing through a pointer: what loads, stores, atomics and matrix instructions share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from shadergen.emulator._events import DEVICE, QUEUE_FAMILY, Access, Reach
from shadergen.emulator._floats import can_flush
from shadergen.emulator._lanes import Mask
from shadergen.emulator._layouts import Layout
from shadergen.emulator._lowering import Lowering
from shadergen.emulator._machine import UNWRITTEN_INPUTS, UNWRITTEN_LOCAL, Machine
from shadergen.emulator._memory import Memory
from shadergen.emulator._pointers import Pointer
from shadergen.emulator._resources import ADDRESS_STEP
from shadergen.emulator._values import Array, Partial, Value, merge
from shadergen.emulator.instructions._operations import note_tiny
from shadergen.spirv import Instruction, flag_operands

_ALIGNED, _AVAILABLE, _VISIBLE, _NON_PRIVATE = 0x2, 0x8, 0x10, 0x20  # of MemoryAccess
_UNWRITTEN = {
    "private": UNWRITTEN_LOCAL,
    "shared": "shared memory that was read before it was written",
    "buffer": UNWRITTEN_INPUTS[0],
    "image": UNWRITTEN_INPUTS[1],
    "push": "a push constant that was not given",
}


def reach_of(low: Lowering, non_private: bool, scope: tuple[int, ...] | None) -> Reach:
    """`scope` holds the id of the scope at which the instruction makes its access available or visible."""
    if not non_private:
        return Reach.PRIVATE
    is_wide = not scope or low.constant(scope[0]) in (DEVICE, QUEUE_FAMILY)
    return Reach.DEVICE if is_wide or low.publishes_by_semantics else Reach.WORKGROUP


@dataclass
class Place:
    """How one instruction reaches memory. A lane whose pointer strays reads zero and writes nothing."""

    site: int
    layout: Layout
    alignment: int = 0  # that the instruction promises of an address
    reach: Reach = Reach.PRIVATE

    @classmethod
    def of(cls, low: Lowering, i: Instruction, pointer: int, operands: tuple[int, ...] = ()) -> Self:
        """`operands` are the instruction's memory operands."""
        flags = flag_operands("MemoryAccess", operands)
        reach = reach_of(low, _NON_PRIVATE in flags, flags.get(_AVAILABLE) or flags.get(_VISIBLE))
        return cls(i.site, low.pointee_layout(pointer), flags.get(_ALIGNED, (0,))[0], reach)

    def targets(self, m: Machine, pointer: Value, verb: str) -> Iterator[Pointer]:
        """A pointer into each buffer that the addresses lead to. Meanwhile only its lanes are active."""
        if type(pointer) is Pointer:
            yield pointer
            return
        addresses, caller = m.deciding(pointer, self.site, "an address").view(np.int64), m.mask
        alignment = self.alignment or self.layout.alignment
        numbers = (addresses + ADDRESS_STEP // 2) // ADDRESS_STEP
        rest: Mask | None = caller
        while rest:
            number = int(m.batch.at(numbers, rest.lanes[0]))
            lanes, rest = rest.split(numbers == number)
            assert lanes
            if number in m.addressed:
                allocation, m.mask = m.addressed[number], lanes
                offsets = addresses - number * ADDRESS_STEP
                m.announce.alignment(self.site, lanes, "the offset of an address", allocation.name, offsets, alignment)
                yield Pointer(allocation, allocation.start, offsets, suspect=True)
            else:
                m.announce.stray_address(self.site, lanes, verb, addresses)
        m.mask = caller

    def locate(self, m: Machine, p: Pointer, verb: str) -> tuple[int, Array | None, Mask | None]:
        """The base, the varying offset with strays moved inside, and the active lanes that did not stray."""
        allocation, extent = p.allocation, self.layout.extent
        if not p.suspect and p.base + p.reach + extent <= allocation.end:
            return p.base, p.varying, m.mask
        offsets = p.offsets
        outside = (offsets < allocation.start) | (offsets > allocation.end - extent)
        if m.mask.any(stray := outside | p.stray_indices()):
            m.announce.stray(self.site, m.mask, verb, p, stray)
        inside = m.mask.split(outside)[1]
        if not offsets.ndim:
            return int(offsets), None, inside
        return 0, np.where(outside, allocation.start, offsets), inside

    def access(self, p: Pointer, base: int, varying: Array | None, mask: Mask, values: Sequence[Value] = ()) -> Access:
        allocation = p.allocation
        assert isinstance(allocation.memory, Memory)
        reach = Reach.DEVICE if p.is_coherent() else self.reach
        return Access(self.site, allocation, allocation.memory, base, varying, self.layout, mask, reach, tuple(values))

    def zeros(self) -> tuple[Value, ...]:
        return tuple([dtype.type(0) for _, dtype in self.layout.scalars])

    def load(self, m: Machine, pointer: Value) -> Sequence[Value]:
        if type(pointer) is Pointer:
            return self._load(m, pointer)
        caller, result = m.mask, self.zeros()
        for p in self.targets(m, pointer, "reads"):
            loaded = tuple(self._load(m, p))
            result = loaded if m.mask is caller else merge(m.mask.bits, loaded, result)
        return result

    def _load(self, m: Machine, p: Pointer) -> Sequence[Value]:
        base, varying, inside = self.locate(m, p, "reads")
        allocation, layout = p.allocation, self.layout
        memory = allocation.memory
        if inside is None:
            return self.zeros()
        scalars: Sequence[Value]
        if isinstance(memory, Memory):
            if memory.writable:
                m.announce.load(self.access(p, base, varying, inside))
            if allocation.kind != "shared" and (memory, self.site) not in m.record.scanned:
                self._scan_for_denormals(m, memory)
            scalars = memory.load(base, varying, layout)
        else:
            scalars = memory.read(base, layout.extent) if varying is None else memory.gather(varying + base, layout)
        if inside is not m.mask:
            scalars = merge(inside.bits, tuple(scalars), self.zeros())
        if Partial in map(type, scalars):
            return [self.as_read(m, p, scalar) for scalar in scalars]
        return scalars

    def as_read(self, m: Machine, p: Pointer, scalar: Value) -> Value:
        return m.read_at(scalar, self.site, _UNWRITTEN[p.allocation.kind], p.allocation.name)

    def _scan_for_denormals(self, m: Machine, memory: Memory) -> None:
        m.record.scanned.add((memory, self.site))
        for _, dtype in self.layout.scalars:
            if can_flush(dtype) and (memory, dtype) not in m.record.scanned:
                m.record.scanned.add((memory, dtype))
                note_tiny(m, self.site, memory.view(dtype))

    def store(self, m: Machine, pointer: Value, values: Sequence[Value]) -> None:
        for p in self.targets(m, pointer, "writes"):
            base, varying, inside = self.locate(m, p, "writes")
            memory = p.allocation.memory
            if inside is None:
                continue
            if isinstance(memory, Memory):
                if Partial in map(type, values):
                    values = [m.read_at(x, self.site) for x in values]
                access = self.access(p, base, varying, inside, values)
                m.announce.store(access)
                memory.store(inside, access.offsets, self.layout, access.values)
            elif varying is not None:
                memory.scatter(inside, varying + base, values)
            elif not memory.holds(values):
                if m.mask.count == m.alive:
                    memory.write(base, values)
                else:
                    memory.write(base, merge(inside.bits, values, tuple(memory.read(base, len(values)))))
