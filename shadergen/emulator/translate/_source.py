"""Decodes a module's functions into blocks, in structured order. Nothing here depends on its constants."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from shadergen.spirv import Instruction, Module, enum_name, string

TERMINATORS = {"OpBranch", "OpBranchConditional", "OpSwitch", "OpReturn", "OpReturnValue", "OpUnreachable"}
PRINTF = "DebugPrintf"
_IGNORED = {
    "OpNop", "OpExtInstWithForwardRefsKHR", "OpFunctionEnd", "OpAssumeTrueKHR", "OpLifetimeStart", "OpLifetimeStop",
}  # fmt: skip


@dataclass(eq=False)
class SourceBlock:
    label: int
    site: int = 0  # of its label
    phis: list[Instruction] = field(default_factory=list)
    body: list[Instruction] = field(default_factory=list)  # it ends with the terminator
    merge: Instruction | None = None
    # By predecessor's label: the id that each phi takes from it.
    incoming: dict[int, list[int]] = field(default_factory=lambda: defaultdict(list))


@dataclass(eq=False)
class Function:
    parameters: list[int] = field(default_factory=list)
    blocks: list[SourceBlock] = field(default_factory=list)


class Source:
    """An extended instruction goes by its own name here, such as "GLSL.Fma", and has only its own operands."""

    def __init__(self, spirv: bytes) -> None:
        self.module = module = Module(spirv)
        self._sets = {i.result: string(i.args) for i in module.by_op["OpExtInstImport"]}
        self.blocks: dict[int, SourceBlock] = {}
        self.functions: dict[int, Function] = {}
        self.by_op: dict[str, list[Instruction]] = defaultdict(list)
        self.results: dict[int, Instruction] = {}  # of the functions' instructions
        self._split()
        for function in self.functions.values():
            function.blocks = self._structured_order(function.blocks[0])

    def definition(self, id: int) -> Instruction:
        return self.results.get(id) or self.module.declared[id]

    def _renamed(self, i: Instruction) -> Instruction:
        name = self._sets[i.args[0]]
        if name.startswith("NonSemantic."):
            op = PRINTF if name == "NonSemantic.DebugPrintf" else "OpNop"
        else:
            op = f"GLSL.{enum_name('GLSL', i.args[1])}" if name == "GLSL.std.450" else f"{name} instruction {i.args[1]}"
        return i._replace(op=op, args=i.args[2:])

    def _split(self) -> None:
        function, block = Function(), SourceBlock(0)
        for i in self.module.body:
            if i.op == "OpExtInst":
                i = self._renamed(i)
            op, self.results[i.result] = i.op, i
            if op == "OpLabel":
                block = self.blocks[i.result] = SourceBlock(i.result, i.site)
                function.blocks.append(block)
            elif op == "OpPhi":
                block.phis.append(i)
                for value, predecessor in zip(i.args[::2], i.args[1::2], strict=True):
                    block.incoming[predecessor].append(value)
            elif op == "OpLoopMerge" or op == "OpSelectionMerge":
                block.merge = i
            elif op == "OpFunction":
                function = self.functions[i.result] = Function()
            elif op == "OpFunctionParameter":
                function.parameters.append(i.result)
            elif op not in _IGNORED:
                block.body.append(i)
                self.by_op[op].append(i)
        self.results.pop(0, None)

    def _successors(self, block: SourceBlock) -> list[int]:
        """The merge block first and the continue target next, so that a depth-first walk ends with them."""
        last, merge = block.body[-1], block.merge
        ends = merge.args[: 2 if merge.op == "OpLoopMerge" else 1] if merge else ()
        if last.op == "OpSwitch":
            return [*ends, last.args[1], *(label for _, label in self.module.switch_cases(last))]
        return [*ends, *{"OpBranch": last.args, "OpBranchConditional": last.args[2:0:-1]}.get(last.op, ())]

    def _structured_order(self, entry: SourceBlock) -> list[SourceBlock]:
        """In this order, always running the earliest block that has lanes waiting reconverges them at once."""
        finished, seen = [], {entry.label}
        path = [(entry, iter(self._successors(entry)))]
        while path:
            label = next((label for label in path[-1][1] if label not in seen), None)
            if label is None:
                finished.append(path.pop()[0])
            else:
                seen.add(label)
                path.append((self.blocks[label], iter(self._successors(self.blocks[label]))))
        return finished[::-1]

    @cached_property
    def passed(self) -> list[tuple[int, int]]:
        """Each argument of each call, with the parameter that takes it."""
        calls = ((i.args[1:], self.functions[i.args[0]].parameters) for i in self.by_op["OpFunctionCall"])
        return [pair for arguments, parameters in calls for pair in zip(arguments, parameters, strict=True)]

    @cached_property
    def parameters(self) -> dict[int, int]:
        """The same, by argument."""
        return dict(self.passed)

    @cached_property
    def has_vulkan_model(self) -> bool:
        return any(i.args[1] == 3 for i in self.module.by_op["OpMemoryModel"])

    def entry_point(self, name: str) -> Instruction:
        """The first, unless one has this name."""
        entries = self.module.by_op["OpEntryPoint"]
        computing = [i for i in entries if enum_name("ExecutionModel", i.args[0]) == "GLCompute"] or entries
        return next((i for i in computing if string(i.args[2:]) == name), computing[0])


@lru_cache(maxsize=16)
def decoded(spirv: bytes) -> Source:
    return Source(spirv)
