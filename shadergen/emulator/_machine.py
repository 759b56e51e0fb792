"""Runs a batch of workgroups through lowered code, with exact active masks."""

import heapq
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from shadergen.emulator._events import Faults, Listener, Origin
from shadergen.emulator._floats import Deviation
from shadergen.emulator._lanes import Batch, Mask
from shadergen.emulator._memory import Memory
from shadergen.emulator._pointers import Allocation
from shadergen.emulator._values import Array, Partial, Value, bits_of, data_of, merge, origin_of, whole_lanes

Registers = list[Value]  # by id
Step = Callable[[Registers, "Machine"], Value]
UNWRITTEN_LOCAL = "a local variable that was never written"
UNWRITTEN_INPUTS = "a buffer element that was read before it was written", "a texel that was read before it was written"


class Edge(NamedTuple):
    position: int
    phi_values: list[int]


class Code(NamedTuple):
    """A lowered block."""

    phis: list[tuple[int, bool]]  # each one's result, and whether lanes carry it out of a loop
    steps: list[tuple[int, Step, Sequence[int]]]  # each one's result, and the results that it is the last to need
    leave: Callable[[Registers, "Machine"], Sequence[tuple[Edge | None, Mask]]]  # None returns from the function
    returned: int  # the id of the value that it returns, or 0
    site: int


class Routine(NamedTuple):
    """A lowered function. Its blocks go by their position in structured order."""

    parameters: list[int]
    blocks: Mapping[int, Code]


class OutOfSteps(Exception):
    """`lane` is one that was still running."""

    def __init__(self, lane: int, site: int) -> None:
        self.lane, self.site = lane, site


class Announcer:
    """Has an attribute for each method of `Listener`, which calls the listeners that override it."""

    def __init__(self, listeners: Sequence[Listener]) -> None:
        for name, default in vars(Listener).items():
            if not name.startswith("_"):
                methods = [getattr(one, name) for one in listeners if getattr(type(one), name) is not default]
                setattr(self, name, methods[0] if len(methods) == 1 else self._each(methods))

    @staticmethod
    def _each(methods: list[Any]) -> Callable[..., None]:
        def announce(*event: object) -> None:
            for method in methods:
                method(*event)

        return announce


@dataclass
class Record:
    """What a dispatch accumulates over all its batches."""

    faults: Faults = field(default_factory=Faults)
    origins: dict[Origin, int] = field(default_factory=dict)  # numbered from 1
    sensitive: dict[Deviation, int] = field(default_factory=dict)  # those that could change a value, with a site
    scanned: set[object] = field(default_factory=set)  # the buffers and types that were searched for denormals
    printed: list[str] = field(default_factory=list)


class Machine:
    def __init__(
        self,
        batch: Batch,
        registers: Registers,
        record: Record,
        announce: Listener,
        addressed: Mapping[int, Allocation],
    ) -> None:
        self.batch, self.registers, self.record, self.announce = batch, registers, record, announce
        self.addressed = addressed
        self.shared: list[Memory] = []
        self.mask = batch.everyone
        self.alive = self.mask.count  # the lanes that have not left the entry point
        self.steps = self.step_limit = 0
        self.surcharge = 0  # for instructions that cost as much as many steps
        self.computing = 0  # the id of the result that is being computed

    def origin(self, site: int, what: str, name: str = "") -> Array:
        """The number by which a Partial refers to this origin."""
        origins = self.record.origins
        return np.uint16(origins.setdefault(Origin(site, what, name), min(len(origins) + 1, 0xFFFF)))

    def partial(self, data: Array, bits: Array, origin: Array) -> Value:
        """A Partial, unless every active lane is defined. The others' values are never looked at."""
        if np.count_nonzero(bits) and (self.mask.full or np.count_nonzero((bits != 0) & self.mask.bits)):
            return Partial(data, bits, origin)
        return data

    def read_at(self, value: Value, site: int, what: str = UNWRITTEN_LOCAL, name: str = "") -> Value:
        """A scalar as an instruction reads it. The first to read what was never written is its origin."""
        if type(value) is not Partial:
            return value
        if self.partial(value.data, value.bits, value.origin) is value.data:
            return value.data
        if np.count_nonzero(value.origin) == value.origin.size:
            return value
        return value.born_at(self.origin(site, what, name))

    def undefine(self, value: Value, lanes: Array, site: int, what: str) -> Value:
        """`value`, undefined in the marked lanes. What was undefined before keeps its origin."""
        if not self.mask.any(lanes):
            return value
        data, before = data_of(value), bits_of(value)
        origin = np.where(before != 0, origin_of(value), self.origin(site, what))
        return Partial(data, before | whole_lanes(lanes, data.itemsize), origin)

    def deciding(self, value: Value, site: int, what: str) -> Array:
        """The data of a value that picks an address or a branch."""
        if type(value) is Partial and type(value := self.read_at(value, site)) is Partial:
            self.announce.decides(site, self.mask, what, value)
            return value.data
        return value

    def written(self, new: Value, old: Value) -> Value:
        """`new` in the active lanes, and `old` in any other that could still look."""
        return new if old is None or self.mask.count == self.alive else merge(self.mask.bits, new, old)

    def call(self, routine: Routine, arguments: Sequence[Value], *, is_entry: bool = False) -> Value:
        registers, caller = self.registers, self.mask
        for id, argument in zip(routine.parameters, arguments, strict=True):
            registers[id] = argument
        # By block position: the lanes that have arrived, and what they bring for its phis.
        waiting: dict[int, tuple[Mask, Value]] = {0: (caller, ())}
        positions, result = [0], None
        while positions:
            position = heapq.heappop(positions)
            code = routine.blocks[position]
            self._run(code, *waiting.pop(position))
            for edge, mask in code.leave(registers, self):
                if edge is None:
                    result = self.written(registers[code.returned], result) if code.returned else None
                    self.alive -= mask.count if is_entry else 0
                    continue
                brought = tuple([registers[id] for id in edge.phi_values])
                if earlier := waiting.get(edge.position):
                    waiting[edge.position] = earlier[0] | mask, merge(mask.bits, brought, earlier[1])
                else:
                    waiting[edge.position] = mask, brought
                    heapq.heappush(positions, edge.position)
        self.mask = caller
        return result

    def _run(self, code: Code, mask: Mask, brought: Value) -> None:
        registers = self.registers
        self.mask = mask
        self.steps += len(code.steps) + len(brought) + 1
        if self.steps + self.surcharge > self.step_limit:
            raise OutOfSteps(int(mask.lanes[0]), code.site)
        for (result, escapes), value in zip(code.phis, brought, strict=False):
            registers[result] = self.written(value, registers[result]) if escapes else value
        for result, step, dead in code.steps:
            self.computing = result
            registers[result] = step(registers, self)
            for id in dead:
                registers[id] = None
