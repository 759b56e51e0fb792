"""Prepares a module for execution: its blocks in structured order, each instruction with its handler."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache

import shadergen.emulator.instructions  # noqa: F401 (registers the handlers)
from shadergen.emulator._faults import Unsupported
from shadergen.emulator._registry import HANDLERS, Handler
from shadergen.spirv._interface import indexed
from shadergen.spirv._module import Instruction, Module, enum_name, op_name, string
from shadergen.spirv._types import read_types

TERMINATORS = {"OpBranch", "OpBranchConditional", "OpSwitch", "OpReturn", "OpReturnValue", "OpUnreachable"}
_STRUCTURE = {
    "OpFunction",
    "OpFunctionParameter",
    "OpFunctionEnd",
    "OpLabel",
    "OpPhi",
    "OpLoopMerge",
    "OpSelectionMerge",
}
_IGNORED = {"OpLine", "OpNoLine", "OpNop", "OpExtInstWithForwardRefsKHR"}
_TYPES = {"scalar", "vector", "matrix", "array", "runtime_array", "struct", "pointer", "OpTypeVoid", "OpTypeFunction"}
# These change what instructions mean that we would otherwise take for known.
_REFUSED_CAPABILITIES = {
    "VariablePointers", "VariablePointersStorageBuffer", "PhysicalStorageBufferAddresses",
    "WorkgroupMemoryExplicitLayoutKHR", "RoundingModeRTZ", "DenormFlushToZero", "GroupNonUniformPartitionedEXT",
}  # fmt: skip


@dataclass
class Block:
    label: int
    phis: list[Instruction] = field(default_factory=list)
    body: list[Instruction] = field(default_factory=list)
    merge: Instruction | None = None
    # Each instruction, its handler, and the values that nothing needs after it.
    steps: list[tuple[Instruction, Handler, list[int]]] = field(default_factory=list)
    # By predecessor's label: the id that each phi takes from it.
    incoming: dict[int, list[int]] = field(default_factory=lambda: defaultdict(list))
    position: int = 0

    @property
    def terminator(self) -> Instruction:
        return self.body[-1]


@dataclass
class Function:
    parameters: list[int] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)


class Program:
    def __init__(self, spirv: bytes) -> None:
        self.module = module = Module(spirv)
        self.types = read_types(module)
        self._sets = {i.result: string(i.args) for i in module.by_op["OpExtInstImport"]}
        body = [decoded for i in module.bodies() if (decoded := self._decode(i))]
        self.ops = {i.op for i in body}
        self._refuse_unknown(body)
        self._type_of = {i.result: i.type for i in (*module.declared.values(), *body)}
        self.blocks: dict[int, Block] = {}
        self.functions: dict[int, Function] = {}
        self._split(body)
        # Results that lanes carry out of a loop, while others go round again and overwrite them.
        self.escaping: set[int] = set()
        self.lasting: list[int] = []  # the types of the results that outlive their block
        for function in self.functions.values():
            function.blocks = self._structured_order(function.blocks[0])
            self._analyse(function)
        own = module.variables("Workgroup", "Private") + [i for i in body if i.op == "OpVariable"]
        self.nameable = [variable.result for variable in indexed(module, own)]
        self.variables = own

    def _decode(self, i: Instruction) -> Instruction | None:
        if i.op != "OpExtInst":
            return None if i.op in _IGNORED else i
        if (name := self._sets[i.args[0]]).startswith("NonSemantic."):
            return None
        op = f"GLSL.{enum_name('GLSL', i.args[1])}" if name == "GLSL.std.450" else f"{name} instruction {i.args[1]}"
        return i._replace(op=op, args=i.args[2:])

    def _refuse_unknown(self, body: list[Instruction]) -> None:
        module = self.module
        ops = [i.op for i in body] + [op_name(i.args[0]) for i in module.by_op["OpSpecConstantOp"]]
        unknown = [op for op in ops if op not in HANDLERS and op not in TERMINATORS and op not in _STRUCTURE]
        unknown += [type.kind for type in self.types.values() if type.kind not in _TYPES]
        unknown += [f"the capability {name}" for name in module.capabilities if name in _REFUSED_CAPABILITIES]
        unknown += ["the decoration FPRoundingMode" for d in module.decorations.values() if "FPRoundingMode" in d]
        if unknown:
            raise Unsupported(f"the emulator does not implement {unknown[0]}")

    def _split(self, body: list[Instruction]) -> None:
        for i in body:
            if i.op == "OpFunction":
                function = self.functions[i.result] = Function()
            elif i.op == "OpFunctionParameter":
                function.parameters.append(i.result)
            elif i.op == "OpLabel":
                block = self.blocks[i.result] = Block(i.result)
                function.blocks.append(block)
            elif i.op == "OpPhi":
                block.phis.append(i)
                for value, predecessor in zip(i.args[::2], i.args[1::2], strict=True):
                    block.incoming[predecessor].append(value)
            elif i.op in ("OpLoopMerge", "OpSelectionMerge"):
                block.merge = i
            elif i.op != "OpFunctionEnd":
                block.body.append(i)

    def switch_cases(self, switch: Instruction) -> list[tuple[int, int]]:
        """Each case's value, unsigned, and its label."""
        bits = self.types[self._type_of[switch.args[0]]].bits
        step, words = 3 if bits == 64 else 2, switch.args[2:]
        cases = (words[at : at + step] for at in range(0, len(words), step))
        return [((case[0] | case[-2] << 32) % 2**bits, case[-1]) for case in cases]

    def _successors(self, block: Block) -> list[int]:
        """The merge block first and the continue target next, so that a depth-first walk ends with them."""
        last, merge = block.terminator, block.merge
        ends = merge.args[: 2 if merge.op == "OpLoopMerge" else 1] if merge else ()
        if last.op == "OpSwitch":
            return [*ends, last.args[1], *(label for _, label in self.switch_cases(last))]
        return [*ends, *{"OpBranch": last.args, "OpBranchConditional": last.args[1:3]}.get(last.op, ())]

    def _structured_order(self, entry: Block) -> list[Block]:
        """Always running the earliest block that has lanes waiting reconverges them as soon as can be."""
        finished, seen = [], {entry.label}
        path = [(entry, iter(self._successors(entry)))]
        while path:
            label = next((label for label in path[-1][1] if label not in seen), None)
            if label is None:
                finished.append(path.pop()[0])
            else:
                seen.add(label)
                path.append((self.blocks[label], iter(self._successors(self.blocks[label]))))
        for position, block in enumerate(reversed(finished)):
            block.position = position
        return finished[::-1]

    def _analyse(self, function: Function) -> None:
        """Any operand word may be an id. Taking a literal for one only keeps a value longer."""
        last_block: dict[int, int] = defaultdict(int)
        leaving: set[int] = set()
        for block in function.blocks:
            for id in (id for i in block.body for id in i.args):
                last_block[id] = block.position
            leaving.update(block.terminator.args)
        for block in function.blocks:
            for predecessor, ids in block.incoming.items():
                leaving.update(ids)
                for id in ids:
                    last_block[id] = max(last_block[id], self.blocks[predecessor].position)
        loop_ends: list[int] = []
        for block in function.blocks:
            loop_ends = [end for end in loop_ends if end > block.position]
            if block.merge and block.merge.op == "OpLoopMerge":
                loop_ends.append(self.blocks[block.merge.args[0]].position)
            results = {i.result: i for i in (*block.phis, *block.body) if i.result}
            self.escaping.update(id for id in results if loop_ends and last_block[id] >= loop_ends[-1])
            local = {id for id in results if last_block[id] <= block.position and id not in leaving}
            self.lasting += [i.type for id, i in results.items() if id not in local]
            for i in reversed(block.body[:-1]):
                dead = local.intersection(i.args) - {i.result}
                local -= dead
                block.steps.append((i, HANDLERS[i.op], list(dead)))
            block.steps.reverse()


@lru_cache(maxsize=4)
def prepared(spirv: bytes) -> Program:
    return Program(spirv)
