"""Runs one batch of workgroups through a program's control flow, with exact active masks."""

import heapq
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from shadergen.emulator._faults import Fault
from shadergen.emulator._lanes import Batch, Mask
from shadergen.emulator._program import Block, Program
from shadergen.emulator._races import Races
from shadergen.emulator._values import POISON, Array, Value, dtype_of, merge
from shadergen.spirv._types import Type


class OutOfSteps(Exception):
    """`lane` is one that was still running."""

    def __init__(self, lane: int) -> None:
        self.lane = lane


class Machine:
    def __init__(
        self,
        program: Program,
        batch: Batch,
        values: dict[int, Value],
        names: dict[int, str],
        *,
        inexact: bool,
        poison: bytes = POISON,
    ) -> None:
        self.program, self.types, self.batch = program, program.types, batch
        self.values, self.names, self.inexact = values, names, inexact
        self.mask = batch.everyone
        self.alive = self.mask.count  # the lanes that have not left `main`
        self.races: list[Races] = []
        self.poison, self.met_poison = poison, False  # for unwritten shared memory and inactive lanes
        self.steps = self.step_limit = 0
        self.surcharge = 0  # for instructions that cost as much as many steps

    def length(self, type: Type) -> int:
        """How many parts a composite has."""
        return len(type.parts) if type.kind == "struct" else type.count or int(self.values[type.length][0])

    def filled(self, type: Type, scalar: Callable[[np.dtype[np.generic]], Array]) -> Value:
        if type.kind == "struct":
            return tuple(self.filled(part, scalar) for part in type.parts)
        return (self.filled(type.element, scalar),) * self.length(type) if type.parts else scalar(dtype_of(type))

    def written(self, new: Value, old: Value) -> Value:
        """`new` in the active lanes, and `old` in any other that could still look."""
        return new if old is None or self.mask.count == self.alive else merge(self.mask.bits, new, old)

    def call(self, id: int, arguments: Sequence[Value]) -> Value:
        function, values, caller = self.program.functions[id], self.values, self.mask
        values.update(zip(function.parameters, arguments, strict=True))
        # By block position: each group of lanes that has arrived, and what they bring for its phis.
        waiting: dict[int, list[tuple[Mask, Value]]] = {0: [(caller, ())]}
        positions, result = [0], None
        while positions:
            block = function.blocks[heapq.heappop(positions)]
            self._run(block, waiting.pop(block.position))
            last = block.terminator
            if last.op == "OpReturnValue":
                result = self.written(values[last.args[0]], result)
            elif last.op == "OpReturn" and id == self.program.module.entry:
                self.alive -= self.mask.count
            elif last.op == "OpUnreachable":
                raise Fault(f"{self.batch.who(self.mask.lanes[0])} reached code that is marked unreachable")
            for label, mask in self._branches(block):
                target = self.program.blocks[label]
                if target.position not in waiting:
                    waiting[target.position] = []
                    heapq.heappush(positions, target.position)
                waiting[target.position].append((mask, tuple([values[v] for v in target.incoming[block.label]])))
        self.mask = caller
        return result

    def _run(self, block: Block, arrivals: list[tuple[Mask, Value]]) -> None:
        values, escaping = self.values, self.program.escaping
        mask, brought = arrivals[0]
        for other, theirs in arrivals[1:]:
            brought = merge(other.bits, theirs, brought)
            mask = Mask(mask.bits | other.bits, mask.count + other.count)
        self.mask = mask
        self.steps += len(block.body) + len(block.phis)
        if self.steps + self.surcharge > self.step_limit:
            raise OutOfSteps(mask.lanes[0])
        for phi, value in zip(block.phis, brought, strict=True):
            values[phi.result] = self.written(value, values.get(phi.result)) if phi.result in escaping else value
        for i, handler, dead in block.steps:
            value = handler(self, i)
            values[i.result] = self.written(value, values.get(i.result)) if i.result in escaping else value
            for id in dead:
                values[id] = None

    def _branches(self, block: Block) -> Iterator[tuple[int, Mask]]:
        op, _, _, args = last = block.terminator
        if op == "OpBranch":
            yield args[0], self.mask
        elif op == "OpBranchConditional":
            for label, mask in zip(args[1:3], self.mask.split(self.values[args[0]]), strict=True):
                if mask:
                    yield label, mask
        elif op == "OpSwitch":
            rest: Mask | None = self.mask
            for value, label in self.program.switch_cases(last):
                taken, rest = rest.split(self.values[args[0]] == value) if rest else (None, None)
                if taken:
                    yield label, taken
            if rest:
                yield args[1], rest
