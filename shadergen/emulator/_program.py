"""Decodes a module's control flow: its blocks in structured order, and how long each result lives."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from shadergen.spirv import Instruction, Module, enum_name, string

TERMINATORS = {"OpBranch", "OpBranchConditional", "OpSwitch", "OpReturn", "OpReturnValue", "OpUnreachable"}
_IGNORED = {"OpNop", "OpExtInstWithForwardRefsKHR", "OpFunctionEnd", "OpAssumeTrueKHR"}
PRINTF = "DebugPrintf"


@dataclass(eq=False)
class Block:
    label: int
    phis: list[Instruction] = field(default_factory=list)
    body: list[Instruction] = field(default_factory=list)  # it ends with the terminator
    merge: Instruction | None = None
    # By predecessor's label: the id that each phi takes from it.
    incoming: dict[int, list[int]] = field(default_factory=lambda: defaultdict(list))
    last_uses: dict[int, list[int]] = field(default_factory=dict)  # by site: the results that nothing needs after it
    position: int = 0


@dataclass
class Function:
    parameters: list[int] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)


class Program:
    """An extended instruction goes by its own name here, such as "GLSL.Fma", and has only its own operands."""

    def __init__(self, spirv: bytes) -> None:
        self.spirv = spirv
        self.module = module = Module(spirv)
        self._sets = {i.result: string(i.args) for i in module.by_op["OpExtInstImport"]}
        self.blocks: dict[int, Block] = {}
        self.functions: dict[int, Function] = {}
        self._split()
        # Results that lanes carry out of a loop, while others go round again and overwrite them.
        self.escaping: set[int] = set()
        self.lasting: list[int] = []  # the types of the results that outlive their block
        self.used: set[int] = set()
        self.may_spin = False  # a loop depends on an atomic's result, and so may wait for another invocation
        for function in self.functions.values():
            function.blocks = self._structured_order(function.blocks[0])
            self._find_lifetimes(function)

    def _renamed(self, i: Instruction) -> Instruction | None:
        if i.op != "OpExtInst":
            return None if i.op in _IGNORED else i
        name = self._sets[i.args[0]]
        if name.startswith("NonSemantic."):
            return i._replace(op=PRINTF, args=i.args[2:]) if name == "NonSemantic.DebugPrintf" else None
        op = f"GLSL.{enum_name('GLSL', i.args[1])}" if name == "GLSL.std.450" else f"{name} instruction {i.args[1]}"
        return i._replace(op=op, args=i.args[2:])

    def _split(self) -> None:
        for i in filter(None, map(self._renamed, self.module.body)):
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
            else:
                block.body.append(i)

    def _successors(self, block: Block) -> list[int]:
        """The merge block first and the continue target next, so that a depth-first walk ends with them."""
        last, merge = block.body[-1], block.merge
        ends = merge.ids if merge else ()
        if last.op == "OpSwitch":
            return [*ends, last.args[1], *(label for _, label in self.module.switch_cases(last))]
        return [*ends, *{"OpBranch": last.args, "OpBranchConditional": last.args[1:3]}.get(last.op, ())]

    def _structured_order(self, entry: Block) -> list[Block]:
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
        for position, block in enumerate(reversed(finished)):
            block.position = position
        return finished[::-1]

    def _find_lifetimes(self, function: Function) -> None:
        operands = {i.site: i.ids for block in function.blocks for i in block.body}
        last_block: dict[int, int] = defaultdict(int)
        leaving: set[int] = set()  # read by a terminator or a phi, and so after the block's last instruction
        for block in function.blocks:
            last_block.update((id, block.position) for i in block.body for id in operands[i.site])
            leaving.update(operands[block.body[-1].site])
        for block in function.blocks:
            for predecessor, ids in block.incoming.items():
                leaving.update(ids)
                for id in ids:
                    last_block[id] = max(last_block[id], self.blocks[predecessor].position)
        self.used.update(last_block)
        loop_ends: list[int] = []
        for block in function.blocks:
            loop_ends = [end for end in loop_ends if end > block.position]
            if block.merge and block.merge.op == "OpLoopMerge":
                loop_ends.append(self.blocks[block.merge.args[0]].position)
            results = {i.result: i for i in (*block.phis, *block.body) if i.result}
            if loop_ends:
                self.escaping.update(id for id in results if last_block[id] >= loop_ends[-1])
            if loop_ends or len(self.functions) > 1:
                self.may_spin |= any(i.op.startswith("OpAtomic") and id in self.used for id, i in results.items())
            local = {id for id in results if last_block[id] <= block.position and id not in leaving}
            self.lasting += [i.type for id, i in results.items() if id not in local]
            for i in reversed(block.body[:-1]):
                if dead := local.intersection(operands[i.site]):
                    local -= dead
                    block.last_uses[i.site] = list(dead)

    def variable_behind(self, pointer: int) -> int | None:
        """The variable that a pointer or image comes from, unless that is decided at run time."""
        while (i := self.module.definitions[pointer]).op != "OpVariable":
            is_image = i.op == "OpLoad" and self.module.types[i.type].kind == "image"
            if not (is_image or i.op.endswith("AccessChain") or i.op in ("OpCopyObject", "OpImageTexelPointer")):
                return None
            pointer = i.args[0]
        return pointer

    @cached_property
    def first_guesses(self) -> set[int]:
        """The sites of the plain loads whose value a compare-and-swap then checks."""
        module, sites, seen = self.module, set(), set()
        pending = [i.args[5] for i in module.body_by_op["OpAtomicCompareExchange"]]
        while pending:
            if (i := module.definitions[pending.pop()]).result not in seen:
                seen.add(i.result)
                if i.op in ("OpPhi", "OpBitcast", "OpCopyObject"):
                    pending += i.args[::2]
                elif i.op == "OpLoad" and module.type_of(i.args[0]).storage == "Function":
                    pending += [store.args[1] for store in module.body_by_op["OpStore"] if store.args[0] == i.args[0]]
                elif i.op == "OpLoad":
                    sites.add(i.site)
        return sites

    @cached_property
    def written(self) -> set[int | None]:
        """The variables that the module writes. It holds None if some write's target is decided at run time."""
        stores = ("OpStore", "OpCopyMemory", "OpImageWrite", "OpCooperativeMatrixStoreKHR", "OpAtomic")
        targets = [i.args[0] for i in self.module.body if i.op.startswith(stores) and i.op != "OpAtomicLoad"]
        targets += [i.args[1] for b in self.blocks.values() for i in b.body if i.op in ("GLSL.Modf", "GLSL.Frexp")]
        own = ("Function", "Private", "Workgroup")
        return {self.variable_behind(id) for id in targets if self.module.type_of(id).storage not in own}


@lru_cache(maxsize=8)
def decoded(spirv: bytes) -> Program:
    return Program(spirv)
