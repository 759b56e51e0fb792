"""Finds how a module uses each invocation's own variables, which decides how they are kept."""

from collections import defaultdict
from functools import lru_cache

from shadergen.emulator.translate._source import Function, Source, SourceBlock
from shadergen.spirv import Instruction

_CHAINS = ("OpAccessChain", "OpInBoundsAccessChain", "OpPtrAccessChain", "OpInBoundsPtrAccessChain")
# Instructions that may write through a pointer, and which operands those are.
_WRITERS = {
    "OpStore": slice(1), "OpCopyMemory": slice(1), "GLSL.Modf": slice(1, 2), "GLSL.Frexp": slice(1, 2),
    "OpFunctionCall": slice(1, None), "OpCooperativeMatrixPerElementOpNV": slice(2, None),
}  # fmt: skip
CALLS = -1  # among the roots that a loop writes: it calls a function, which may write any private variable


class VariableUses:
    """A pointer's root is the variable or the function parameter that it comes from."""

    def __init__(self, source: Source) -> None:
        self._source, self._roots = source, dict[int, int]()
        self.indexed: set[int] = set()  # the roots with an index that is known only at run time
        self._writers: dict[int, list[Instruction]] = defaultdict(list)
        self._chains: dict[int, list[Instruction]] = defaultdict(list)
        results = source.results
        for i in sorted((i for op in (*_CHAINS, "OpCopyObject") for i in source.by_op[op]), key=lambda i: i.site):
            root = self._roots[i.result] = self.root(i.args[0])
            self._chains[root].append(i)
            if not results.keys().isdisjoint(i.args[1:]):
                self.indexed.add(root)
        for op, operands in _WRITERS.items():
            for i in source.by_op[op]:
                for id in i.args[operands]:
                    self._writers[self.root(id)].append(i)
        self._follow_calls()

    def root(self, pointer: int) -> int:
        return self._roots.get(pointer, pointer)

    def _follow_calls(self) -> None:
        passed = [(self.root(argument), parameter) for argument, parameter in self._source.passed]
        while more := {root for root, parameter in passed if parameter in self.indexed} - self.indexed:
            self.indexed |= more

    def written_in_loop(self, function: Function, header: SourceBlock) -> set[int]:
        assert header.merge
        found, blocks = set[int](), function.blocks
        for block in blocks[blocks.index(header) : blocks.index(self._source.blocks[header.merge.args[0]])]:
            for i in block.body:
                if operands := _WRITERS.get(i.op):
                    found.update(map(self.root, i.args[operands]))
                    if operands.stop is None:
                        found.add(CALLS)
        return found

    def only_value(self, variable: Instruction) -> int | None:
        """The constant that a variable holds whenever it is read. That is how compilers look up a constant array."""
        writers, source = self._writers[variable.result], self._source
        if any(i.op != "OpStore" or i.args[0] != variable.result for i in writers):
            return None
        values = {*variable.args[1:], *(i.args[1] for i in writers)}
        if len(values) != 1 or (value := values.pop()) in source.results:
            return None
        reads = self._chains[variable.result]
        is_written_first = variable.args[1:] or all(any(self._precedes(w, read) for w in writers) for read in reads)
        return value if is_written_first else None

    def _precedes(self, write: Instruction, read: Instruction) -> bool:
        """Whether the write comes first in the read's own block, or lies in the first block of a function."""
        body, site = self._source.module.body, write.site
        while body[site].op != "OpLabel":
            site -= 1
        block = self._source.blocks[body[site].result]
        if block.body[0].site <= read.site <= block.body[-1].site:
            return write.site < read.site
        return body[site - 1].op.startswith("OpFunction")


@lru_cache(maxsize=16)
def variable_uses(source: Source) -> VariableUses:
    return VariableUses(source)
