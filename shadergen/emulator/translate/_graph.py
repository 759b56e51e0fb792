"""The program that translation builds: blocks of instructions on registers that are each set in one place."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from shadergen.emulator.translate._folding import ABSORBING, COMMUTATIVE, FOLDERS, NEUTRAL, TRUE, WIDE_FOLDERS

Words = tuple[int, ...]  # the registers of a value, in the order of its scalars


@dataclass(eq=False, slots=True)
class Op:
    name: str
    results: Words
    operands: Words
    literals: Sequence[int]
    site: int
    is_kept: bool = False  # even if nothing uses its results
    note: Any = None  # what the words of a finding need to know of it


@dataclass(eq=False, slots=True)
class Edge:
    source: "Block"
    target: "Block | None" = None  # None ends the invocation
    moves: list[tuple[int, int]] = field(default_factory=list)  # each phi of the target, and what it takes


@dataclass(eq=False, slots=True)
class Loop:
    parent: "Loop | None"
    before: "Block"  # the only way in
    start: int  # its blocks have the numbers from here up to `end`
    end: int = 0
    exit: "Block | None" = None


@dataclass(eq=False, slots=True)
class Block:
    """native/interface.h says what the interpreter makes of these fields."""

    number: int
    loop: Loop | None
    site: int
    ops: list[Op] = field(default_factory=list)
    taints: list[Op] = field(default_factory=list)
    incoming: list[Edge] = field(default_factory=list)
    edges: list[Edge] = field(default_factory=list)  # with a condition, first the one taken if it holds
    condition: int | None = None
    rejoin: int | None = None
    branch_site: int = 0
    steps: int = 0
    flags: int = 0
    has_effects: bool = False  # it does more than compute
    computed: dict[tuple[str, Words, Words], Words] = field(default_factory=dict)


class Graph:
    """Adds instructions at the end of the last block. Those that only compute are folded, shared and hoisted."""

    def __init__(self) -> None:
        self.site = 0
        self.loops: list[Loop] = []  # those that are open, the outermost first
        self.blocks = [Block(0, None, 0), Block(1, None, 0)]
        self.block = self.blocks[1]
        self.homes: list[int] = []  # for each register, the number of the block that sets it
        self.makers: dict[int, Op] = {}
        self.constants: dict[int, int] = {}  # by register
        self.largest: dict[int, int] = {}  # for some registers, a bound on the value and on its undefined bits
        self._by_value: dict[int, int] = {}

    def start_block(self) -> Block:
        self.block = Block(len(self.blocks), self.loops[-1] if self.loops else None, self.site)
        self.blocks.append(self.block)
        return self.block

    def leave(self) -> Edge:
        """Adds an edge out of the last block. `connect` says where it leads."""
        self.block.edges.append(Edge(self.block))
        return self.block.edges[-1]

    def connect(self, edge: Edge, target: Block) -> None:
        edge.target = target
        target.incoming.append(edge)

    def register(self, block: Block) -> int:
        self.homes.append(block.number)
        return len(self.homes) - 1

    def constant(self, value: int) -> int:
        if (register := self._by_value.get(value := value & TRUE)) is None:
            register = self._by_value[value] = self.register(self.blocks[0])
            self.constants[register] = self.largest[register] = value
        return register

    def add(self, block: Block, name: str, count: int, operands: Words, literals: Sequence[int] = ()) -> Op:
        """Adds an instruction with `count` results to a block."""
        first = len(self.homes)
        self.homes += [block.number] * count
        op = Op(name, (first,) if count == 1 else tuple(range(first, first + count)), operands, literals, self.site)
        block.ops.append(op)
        for result in op.results:
            self.makers[result] = op
        return op

    def check(self, name: str, count: int, operands: Words, literals: Sequence[int] = (), note: Any = None) -> Op:
        """For an instruction that may find a fault, and so stays where it is."""
        op = self.add(self.block, name, count, operands, literals)
        op.is_kept, op.note = True, note
        return op

    def effect(self, name: str, count: int, operands: Words, literals: Sequence[int] = (), note: Any = None) -> Op:
        """For an instruction that other invocations or the host can notice."""
        self.block.has_effects = True
        return self.check(name, count, operands, literals, note)

    def compute_all(self, name: str, count: int, operands: Words, literals: Words = ()) -> Words:
        """For a function of its operands. It runs before each loop in which they stay the same, or just once."""
        block, latest = self.block, max(map(self.homes.__getitem__, operands), default=0)
        if not latest:
            block = self.blocks[0]
        elif self.loops and latest < self.loops[-1].start:
            block = next(loop.before for loop in self.loops if latest < loop.start)
        key = name, operands, literals
        if (results := block.computed.get(key)) is None:
            results = block.computed[key] = self.add(block, name, count, operands, literals).results
        return results

    def compute(self, name: str, *operands: int) -> int:
        if name in FOLDERS and (operands[0] in self.constants or operands[1] in self.constants):
            return self._with_constant(name, *operands)
        return self.compute_all(name, 1, operands)[0]

    def compute_wide(self, name: str, *operands: int) -> Words:
        """Each operand is two registers, and so is the result."""
        if name in WIDE_FOLDERS and all(register in self.constants for register in operands):
            low_a, high_a, low_b, high_b = map(self.constants.__getitem__, operands)
            result = WIDE_FOLDERS[name](low_a | high_a << 32, low_b | high_b << 32)
            return self.constant(result), self.constant(result >> 32)
        return self.compute_all(name, 2, operands)

    def select(self, condition: int, a: int, b: int) -> int:
        if condition in self.constants or a == b:
            return a if self.constants.get(condition) else b
        return self.compute_all("select", 1, (condition, a, b))[0]

    def _with_constant(self, name: str, a: int, b: int) -> int:
        x, y = self.constants.get(a), self.constants.get(b)
        if x is not None and y is not None:
            return self.constant(FOLDERS[name](x, y))
        if y is None and name in COMMUTATIVE:
            a, b, y = b, a, x
        if y is None:
            return self.compute_all(name, 1, (a, b))[0]
        largest = self.largest.get(a, TRUE)
        if name in ("udiv", "umod") and y.bit_count() == 1:
            name, y = ("shr", y.bit_length() - 1) if name == "udiv" else ("and", y - 1)
            b = self.constant(y)
        if y == NEUTRAL.get(name) or (name == "and" and not ~y & (1 << largest.bit_length()) - 1):
            return a
        if y == ABSORBING.get(name):
            return b
        if name == "ult" and largest < y:
            return self.constant(TRUE)
        result = self.compute_all(name, 1, (a, b))[0]
        if name in ("and", "shr", "shl"):
            self.largest[result] = min(largest, y) if name == "and" else min(FOLDERS[name](largest, y), TRUE)
        return result
