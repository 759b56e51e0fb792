"""Lays a graph out as bytecode. Registers that are never needed at the same time share a slot of the interpreter's.

The constants come first, and then the variables that are runs of registers.
"""

from collections import defaultdict
from itertools import chain

from shadergen.emulator._errors import Unsupported
from shadergen.emulator._interface import NONE
from shadergen.emulator._library import operations
from shadergen.emulator.translate._graph import Block, Edge, Graph, Op
from shadergen.emulator.translate._program import Program

_MOST_BYTES = 1 << 30  # of a workgroup's registers
_BYTES_PER_LANE = 12  # a register's data, undefined bits and origins


class _Lifetimes:
    """Time counts the instructions in their order, and the end of each block as one more."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._starts = graph, [0]
        last: dict[int, int] = {}
        self._last_block: dict[int, Block] = {}
        self.born: dict[int, list[int]] = defaultdict(list)  # by the number of a block: the phis that start with it
        phis, now = set[int](), 0
        for block in graph.blocks:
            own: dict[int, int] = {}
            for op in chain(block.taints, block.ops):
                for register in op.results + op.operands:
                    own[register] = now
                now += 1
            moves = [move for edge in block.edges for move in edge.moves]
            own.update(dict.fromkeys(chain(*moves, () if block.condition is None else (block.condition,)), now))
            for phi, _ in moves:
                if phi not in phis:
                    phis.add(phi)
                    self.born[self._first_block(phi, block)].append(phi)
            last.update(own)
            self._last_block.update(dict.fromkeys(own, block))
            self._starts.append(now := now + 1)
        self.constants = [register for register in graph.constants if register in last]
        self.dying: dict[int, list[int]] = defaultdict(list)  # by time
        for register, time in last.items():
            home, block = graph.homes[register], self._last_block[register]
            loop = block.loop
            while loop and home - (register in phis) < loop.start:  # every round needs it
                time, loop = self._starts[loop.end] - 1, loop.parent
            if home or not (block.number or register in graph.constants):  # what block 0 hands on stays
                self.dying[time].append(register)

    def _first_block(self, phi: int, source: Block) -> int:
        """Lanes that have left a loop keep their phis while the others go round."""
        number, loop = source.number, source.loop
        while loop and loop.end <= self._graph.homes[phi]:
            number, loop = loop.start, loop.parent
        return number


class _Assembler:
    def __init__(self, graph: Graph, program: Program, run_registers: int) -> None:
        self._program, self._lifetimes, self._operations = program, _Lifetimes(graph), operations()
        self._slots = {register: n for n, register in enumerate(self._lifetimes.constants)}
        program.constants.extend(map(graph.constants.__getitem__, self._slots))
        program.register_count = len(self._slots) + run_registers
        self._free: list[int] = []
        self._now = 0
        self.code: list[int] = []

    def _take_slots(self, registers: tuple[int, ...] | list[int]) -> None:
        for register in registers:
            if self._free:
                self._slots[register] = self._free.pop()
            else:
                self._slots[register] = self._program.register_count
                self._program.register_count += 1

    def _pass_time(self) -> None:
        """A slot is freed only now, so no result shares one with an operand."""
        if dying := self._lifetimes.dying.get(self._now):
            self._free += map(self._slots.__getitem__, dying)
        self._now += 1

    def _add(self, ops: list[Op]) -> int:
        code, slot = self.code, self._slots.__getitem__
        for op in ops:
            number, arity = self._operations[op.name]
            results, operands, literals = op.results, op.operands, op.literals
            if arity >= 0 and arity != len(operands):
                raise ValueError(f"{op.name} has the wrong number of operands")
            if op.note:
                self._program.notes[len(code)] = op.note
            if op.name.endswith("_local"):
                literals = [literals[0] + len(self._program.constants), *literals[1:]]
            self._take_slots(results)
            code += number, 5 + len(results) + len(operands) + len(literals), op.site, len(results), len(operands)
            code += map(slot, results + operands)
            code += literals
            self._pass_time()
        return len(code)

    def _edge(self, edge: Edge | None) -> tuple[int, int, int]:
        if not edge or not edge.target:
            return NONE, 0, 0
        first = len(self._program.moves) // 2
        self._program.moves.extend(map(self._slots.__getitem__, chain(*edge.moves)))
        return edge.target.number, first, len(edge.moves)

    def add_block(self, block: Block) -> None:
        self._take_slots(self._lifetimes.born.get(block.number, ()))
        spans = len(self.code), self._add(block.taints), self._add(block.ops)
        condition = NONE if block.condition is None else self._slots[block.condition]
        taken, other, *_ = *block.edges, None, None
        fields = block.steps + 1, block.site, block.branch_site, block.flags, condition, block.rejoin or NONE
        self._program.blocks.extend((*spans, *fields, *self._edge(taken), *self._edge(other)))
        self._pass_time()


def assemble(graph: Graph, program: Program, run_registers: int) -> None:
    assembler = _Assembler(graph, program, run_registers)
    for block in graph.blocks:
        assembler.add_block(block)
    program.code.extend(assembler.code)
    program.block_count = len(graph.blocks)
    if (size := program.register_count * program.lanes * _BYTES_PER_LANE) > _MOST_BYTES:
        raise Unsupported(f"one workgroup's own variables need {size:,} bytes; the emulator's limit is 1 GiB")
