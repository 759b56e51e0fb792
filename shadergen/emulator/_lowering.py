"""Binds each instruction to its operands and types, once for a module, its constants and a subgroup width.

A lowering function takes an instruction and returns a step, which computes its result from the registers.
In a step, `v` is the registers, indexed by id, and `m` is the machine.
To add an instruction, register such a function in the module of `instructions/` where it belongs.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TypeVar

import numpy as np

from shadergen.arguments import is_float
from shadergen.emulator._errors import unsupported
from shadergen.emulator._events import DEVICE, QUEUE_FAMILY, WORKGROUP, Fault, Listener
from shadergen.emulator._floats import Deviation, can_flush, has_tiny
from shadergen.emulator._lanes import Batch, Mask, Triple
from shadergen.emulator._layouts import Layout, Layouts, Rule
from shadergen.emulator._machine import Code, Edge, Machine, Record, Registers, Routine, Step
from shadergen.emulator._program import Block, Program
from shadergen.emulator._values import DType, Value, data_of, dtype_of
from shadergen.manifest import Scalar
from shadergen.spirv import Instruction, Type, op_name, reflect

Lowerer = Callable[["Lowering", Instruction], Step]
F = TypeVar("F", bound=Lowerer)
LOWERERS: dict[str, Lowerer] = {}
_MAKES_AVAILABLE_OR_VISIBLE = 0x2000 | 0x4000  # of MemorySemantics
_SCALAR_CONSTANTS = {f"Op{spec}Constant{end}" for spec in ("", "Spec") for end in ("", "True", "False")}
Exits = Sequence[tuple[Edge | None, Mask]]


def lowers(*ops: str) -> Callable[[F], F]:
    def register(function: F) -> F:
        LOWERERS.update(dict.fromkeys(ops, function))
        return function

    return register


class _Blocks(dict[int, Code]):
    """Lowers a block when it is first reached, as constants switch much of a module off."""

    def __init__(self, lower: Callable[[Block], Code], blocks: list[Block]) -> None:
        self._lower, self._blocks = lower, blocks

    def __missing__(self, position: int) -> Code:
        return self.setdefault(position, self._lower(self._blocks[position]))


class Lowering:
    def __init__(
        self, program: Program, constants: Mapping[int, Scalar], width: int, deviations: frozenset[Deviation]
    ) -> None:
        self.program, self.module, self.types = program, program.module, program.module.types
        self.width, self.deviations, self._given = width, deviations, constants
        self.layouts = Layouts(self.module, self.length)
        self.pointer_layouts: dict[int, Layout] = {}  # of the results of access chains
        self.names: dict[int, str] = {}  # of variables; the dispatch fills this in
        self.registers: Registers = [None] * self.module.id_bound
        self.tiny_constants: list[int] = []  # those that are denormal, or nearly so
        self.routines = {
            id: Routine(function.parameters, _Blocks(self._block, function.blocks))
            for id, function in program.functions.items()
        }
        self._evaluate_constants(constants)

    def _evaluate_constants(self, given: Mapping[int, Scalar]) -> None:
        m = Machine(Batch(range(1), (1, 1, 1), (1, 1, 1), 1), self.registers, Record(), Listener(), {})
        self.constant_origins = m.record.origins  # of constants that are undefined
        for id, i in self.module.declared.items():
            if i.op in _SCALAR_CONSTANTS:
                self.registers[id] = value = self._scalar_constant(i, given)
                if can_flush(value.dtype) and has_tiny(value):
                    self.tiny_constants.append(id)
            elif i.op == "OpSpecConstantOp":
                operation = i._replace(op=op_name(i.args[0]), args=i.args[1:])
                self.registers[id] = self.step(operation)(self.registers, m)
                if unplaced := [origin for origin in self.constant_origins if origin.site < 0]:
                    for origin in unplaced:  # a declaration has no line, so the fault is put at its first use
                        del self.constant_origins[origin]
                    self.registers[id] = self.step(operation._replace(site=self._first_use(id)))(self.registers, m)
            elif "Constant" in i.op or i.op == "OpUndef":
                self.registers[id] = self.step(i)(self.registers, m)

    def _first_use(self, constant: int) -> int:
        """The first site that uses the constant, or one computed from it."""
        derived = {constant}
        for id, i in self.module.declared.items():
            if i.op in ("OpSpecConstantOp", "OpSpecConstantComposite") and not derived.isdisjoint(i.args):
                derived.add(id)
        return next((i.site for i in self.module.body if not derived.isdisjoint(i.ids)), 0)

    @cached_property
    def publishes_by_semantics(self) -> bool:
        """Whether a barrier or an atomic makes other accesses available or visible beyond the workgroup."""
        for i in self.module.body:
            if i.op == "OpMemoryBarrier" or i.op == "OpControlBarrier" or i.op.startswith("OpAtomic"):
                scope, semantics = map(self.constant, i.args[:2] if i.op == "OpMemoryBarrier" else i.args[1:3])
                if scope in (DEVICE, QUEUE_FAMILY) and semantics & _MAKES_AVAILABLE_OR_VISIBLE:
                    return True
        return False

    def _scalar_constant(self, i: Instruction, given: Mapping[int, Scalar]) -> Value:
        dtype, spec = self.dtype(i.result), self.module.decorations[i.result].get("SpecId")
        if spec and spec[0] in given:
            return np.array(given[spec[0]]).astype(dtype)[()]
        return np.array(i.args, "<u4").view(dtype)[0] if i.args else np.bool_(i.op.endswith("True"))

    def type(self, id: int) -> Type:
        return self.module.type_of(id)

    def dtype(self, id: int) -> DType:
        return dtype_of(self.type(id))

    def constant(self, id: int) -> int:
        return int(data_of(self.registers[id]))

    def is_constant(self, id: int) -> bool:
        return isinstance(self.registers[id], np.generic | np.ndarray)

    def length(self, type: Type) -> int:
        """How many elements a vector, matrix or array has. Of a cooperative matrix, how many a lane holds."""
        if type.kind == "cooperative_matrix":
            return -(-self.constant(type.shape[1]) * self.constant(type.shape[2]) // self.sharers(type))
        return type.count or self.constant(type.length)

    def sharers(self, matrix: Type) -> int:
        """How many lanes share a cooperative matrix."""
        return self._group_lanes if self.constant(matrix.shape[0]) == WORKGROUP else self.width

    @cached_property
    def _group_lanes(self) -> int:
        """By reflection, as a matrix may be declared before the constants that give the local size."""
        size = reflect(self.program.spirv, self.program.spirv).specialize(self._given).local_size
        return -(-math.prod(size) // self.width) * self.width

    def value_layout(self, type: Type) -> Layout:
        """Where each part of a composite lies in its tuple."""
        return self.layouts.of(type, "scalars")

    def rule(self, pointer: Type) -> Rule:
        if pointer.storage == "Workgroup":
            return "decorated" if "WorkgroupMemoryExplicitLayoutKHR" in self.module.capabilities else "packed"
        return "scalars" if pointer.storage in ("Function", "Private", "Input") else "decorated"

    def pointee_layout(self, id: int) -> Layout:
        pointer = self.type(id)
        return self.pointer_layouts.get(id) or self.layouts.of(self.types[pointer.pointee], self.rule(pointer))

    def asks_for(self, mode: str, dtype: DType) -> bool:
        """Whether the module declares this float control for the type."""
        return is_float(dtype) and (mode, (dtype.itemsize * 8,)) in self.module.all_modes

    def local_size(self) -> Triple:
        module = self.module
        if "WorkgroupSize" in module.builtins:  # it overrides the execution mode
            x, y, z = map(int, self.registers[module.builtins["WorkgroupSize"]])
        elif "LocalSizeId" in module.modes:
            x, y, z = map(self.constant, module.modes["LocalSizeId"])
        else:
            x, y, z = module.modes["LocalSize"]
        return x, y, z

    def step(self, i: Instruction) -> Step:
        if i.op not in LOWERERS:
            raise unsupported(i.op)
        step, result = LOWERERS[i.op](self, i), i.result
        if result in self.program.escaping:
            return lambda v, m: m.written(step(v, m), v[result])
        return step

    def _block(self, block: Block) -> Code:
        *body, last = block.body
        return Code(
            [(phi.result, phi.result in self.program.escaping) for phi in block.phis],
            [(i.result, self.step(i), block.last_uses.get(i.site, ())) for i in body],
            self._terminator(block, last),
            last.args[0] if last.op == "OpReturnValue" else 0,
            block.body[0].site,
        )

    def _terminator(self, block: Block, i: Instruction) -> Callable[[Registers, Machine], Exits]:
        def edge(label: int) -> Edge:
            target = self.program.blocks[label]
            return Edge(target.position, target.incoming[block.label])

        def branch(v: Registers, m: Machine) -> Exits:
            taken, rest = m.mask.split(m.deciding(v[i.args[0]], i.site, "a branch"))
            return ((first, taken), (second, rest)) if taken and rest else ((first if taken else second, m.mask),)

        def switch(v: Registers, m: Machine) -> Exits:
            selector, exits = m.deciding(v[i.args[0]], i.site, "a branch"), []
            rest: Mask | None = m.mask
            for value, target in cases:
                taken, rest = rest.split(selector == value) if rest else (None, None)
                if taken:
                    exits.append((target, taken))
            return [*exits, (default, rest)] if rest else exits

        def unreachable(v: Registers, m: Machine) -> Exits:
            message = f"{m.batch.who(m.mask.lanes[0])} reaches code that is marked unreachable"
            m.record.faults.add(Fault("undefined", message, i.site))
            return ()

        if i.op == "OpBranch":
            only = edge(i.args[0])
            return lambda v, m: ((only, m.mask),)
        if i.op == "OpBranchConditional":
            first, second = edge(i.args[1]), edge(i.args[2])
            return branch
        if i.op == "OpSwitch":
            dtype, default = self.dtype(i.args[0]), edge(i.args[1])
            cases = [(np.uint64(value).astype(dtype), edge(label)) for value, label in self.module.switch_cases(i)]
            return switch
        return unreachable if i.op == "OpUnreachable" else lambda v, m: ((None, m.mask),)
