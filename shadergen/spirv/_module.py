"""A whole module: its outline, and the instructions of its functions in order, with their source lines."""

from collections import defaultdict
from collections.abc import Collection
from functools import cached_property

from shadergen.spirv._binary import Instruction, string
from shadergen.spirv._outline import Outline
from shadergen.spirv._types import Type

# Slang's -g2 and glslang's -gV give lines with these instructions, in place of OpLine.
_DEBUG_INFO, _DEBUG_LINE, _DEBUG_NO_LINE = "NonSemantic.Shader.DebugInfo.", 103, 104


class Module(Outline):
    @cached_property
    def body(self) -> list[Instruction]:
        """The instructions of all functions."""
        found: list[Instruction] = []
        line: tuple[int, ...] = ()
        for at in self.functions.starts:
            i = self.functions.decode(at, line, len(found))
            if i.op in ("OpLine", "OpNoLine"):
                line = i.args[:2]
            elif i.op == "OpExtInst" and i.args[0] in self.debug_sets and i.args[1] in (_DEBUG_LINE, _DEBUG_NO_LINE):
                found.append(i)
                line = self._debug_line(i.args[2:]) if i.args[1] == _DEBUG_LINE else ()
            elif i.op == "OpLabel":
                line = ()
                found.append(i._replace(line=line))
            else:
                found.append(i)
        return found

    @cached_property
    def debug_sets(self) -> set[int]:
        return {i.result for i in self.by_op["OpExtInstImport"] if string(i.args).startswith(_DEBUG_INFO)}

    def _debug_line(self, operands: tuple[int, ...]) -> tuple[int, ...]:
        """Its first operands are a DebugSource, which names the file, and a constant."""
        return self.declared[operands[0]].args[2], self.declared[operands[1]].args[0]

    @cached_property
    def body_by_op(self) -> dict[str, list[Instruction]]:
        found = defaultdict(list)
        for i in self.body:
            found[i.op].append(i)
        return found

    @cached_property
    def definitions(self) -> dict[int, Instruction]:
        """The instruction that gives each id."""
        return {**self.declared} | {i.result: i for i in self.body if i.result}

    def type_of(self, id: int) -> Type:
        return self.types[self.definitions[id].type]

    def users(self, ids: Collection[int]) -> dict[int, list[Instruction]]:
        """For those of `ids` that any function uses, the instructions that do."""
        wanted, found = set(ids), defaultdict(list)
        for i in self.body:
            if not wanted.isdisjoint(i.args):  # only a quick filter: a literal may equal an id
                for id in wanted.intersection(i.ids):
                    found[id].append(i)
        return dict(found)

    @cached_property
    def variable_users(self) -> dict[int, list[Instruction]]:
        """The global variables that are used, with the instructions that use them."""
        return self.users([variable.result for variable in self.by_op["OpVariable"]])

    def switch_cases(self, switch: Instruction) -> list[tuple[int, int]]:
        """Each case's value, unsigned, and its label."""
        bits = self.type_of(switch.args[0]).bits
        step, words = 3 if bits == 64 else 2, switch.args[2:]
        cases = (words[at : at + step] for at in range(0, len(words), step))
        return [((case[0] | case[-2] << 32) % 2**bits, case[-1]) for case in cases]
