"""Runs a whole dispatch, in batches of workgroups that keep memory bounded."""

import math
import struct
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from shadergen._values import pack_scalar
from shadergen.emulator._faults import Fault, OverBudget, Unsupported
from shadergen.emulator._lanes import Batch, Triple
from shadergen.emulator._layouts import declared_layout
from shadergen.emulator._machine import Machine, OutOfSteps
from shadergen.emulator._program import prepared
from shadergen.emulator._regions import Memory, Shared, Variable
from shadergen.emulator._registry import HANDLERS
from shadergen.emulator._values import POISON, Array, Pointer, Value, dtype_of
from shadergen.manifest import Interface, Scalar
from shadergen.spirv._module import Instruction, enum_name, op_name
from shadergen.spirv._types import Type

DEFAULT_STEPS = 3_000_000
# A step costs about as much as this many lanes, however few it has.
_STEP_OVERHEAD = 2000
# The work of a whole dispatch, in lanes, for each step of the budget.
_WORK_PER_STEP = 4000
# Enough lanes to outweigh the overhead, and few enough for the values to stay in the CPU's cache.
_BATCH_LANES = 16384
_BATCH_BYTES = 256 << 20


@dataclass(frozen=True)
class Settings:
    width: int
    inexact: bool = False  # divide by multiplying with a rounded reciprocal, and do not fuse fma
    steps: int = DEFAULT_STEPS  # a workgroup that takes more is taken to be in an endless loop
    poison: bytes = POISON


def emulate(
    spirv: bytes,
    interface: Interface,
    constants: Mapping[str, Scalar],
    groups: Triple,
    buffers: Mapping[tuple[int, int], Array],
    push: bytes,
    settings: Settings,
) -> bool:
    """`buffers` holds the bytes for each (set, binding), and is updated in place. True if poison was read."""
    with np.errstate(all="ignore"):
        return _Dispatch(spirv, interface, constants, groups, push, settings).run(buffers)


class _Dispatch:
    def __init__(
        self,
        spirv: bytes,
        interface: Interface,
        constants: Mapping[str, Scalar],
        grid: Triple,
        push: bytes,
        settings: Settings,
    ) -> None:
        self.program = program = prepared(spirv)
        self.interface, self.grid, self.push, self.settings = interface, grid, push, settings
        self.names = {id: name for id, name in zip(program.nameable, interface.variables, strict=False) if name}
        self.constants: dict[int, Value] = {}
        self._folder = Machine(program, Batch(range(1), (1, 1, 1), (1, 1, 1), 4), self.constants, {}, inexact=False)
        given = {c.id: pack_scalar(c.type, constants[c.name]) for c in interface.constants if c.name in constants}
        for id, i in program.module.declared.items():
            if "Constant" in i.op or i.op == "OpUndef":
                self.constants[id] = self._constant(i, given)

    def _constant(self, i: Instruction, given: Mapping[int, bytes]) -> Value:
        type, spec = self.program.types[i.type], self.program.module.decorations[i.result].get("SpecId")
        if i.op == "OpSpecConstantOp":
            i = i._replace(op=op_name(i.args[0]), args=i.args[1:])
        if i.op in HANDLERS:
            return HANDLERS[i.op](self._folder, i)
        if type.kind != "scalar":
            raise Unsupported(f"the emulator does not implement {i.op}")
        default = struct.pack(f"<{len(i.args)}I", *i.args) or bytes([i.op.endswith("True")])
        return np.frombuffer(given.get(spec[0], default) if spec else default, dtype_of(type), 1)

    def _local_size(self) -> Triple:
        module = self.program.module
        if "WorkgroupSize" in module.builtins:
            sizes = self.constants[module.builtins["WorkgroupSize"]]
        elif "LocalSizeId" in module.modes:
            sizes = [self.constants[id] for id in module.modes["LocalSizeId"]]
        else:
            sizes = [[size] for size in module.modes["LocalSize"]]
        x, y, z = (int(size[0]) for size in sizes)
        return x, y, z

    def _scalars(self, type: Type) -> int:
        if type.kind == "struct":
            return sum(map(self._scalars, type.parts))
        return self._folder.length(type) * self._scalars(type.element) if type.count or type.length else 1

    def _groups_a_batch(self, group_lanes: int) -> int:
        program, types = self.program, self.program.types
        if "OpAtomicCompareExchange" in program.ops:  # a retry loop takes a round for each lane in the batch
            return 1
        shared = {variable.result for variable in program.module.variables("Workgroup")}
        size = sum(self._scalars(types[type]) for type in program.lasting) * 4 * group_lanes
        for variable in program.variables:
            each = 64 if variable.result in shared else 4 * group_lanes  # race tracking is most of the 64
            size += self._scalars(types[types[variable.type].pointee]) * each
        return max(min(_BATCH_LANES // group_lanes, _BATCH_BYTES // (size + 1)), 1)

    def _machine(self, groups: range, buffers: Mapping[tuple[int, int], Array]) -> Machine:
        module, types = self.program.module, self.program.types
        batch = Batch(groups, self.grid, self._local_size(), self.settings.width)
        m = Machine(
            self.program,
            batch,
            dict(self.constants),
            self.names,
            inexact=self.settings.inexact,
            poison=self.settings.poison,
        )
        names = {(binding.set, binding.binding): binding.name for binding in self.interface.bindings}
        for i in module.by_op["OpVariable"]:
            type, decorations = types[types[i.type].pointee], module.decorations[i.result]
            region: Variable | Memory
            match enum_name("StorageClass", i.args[0]):
                case "Input":
                    region = Variable("a built-in", batch.builtin(enum_name("BuiltIn", decorations["BuiltIn"][0])))
                case "Private":
                    region = HANDLERS["OpVariable"](m, i).region
                case "Workgroup":
                    region = Shared(m, self.names.get(i.result, f"%{i.result}"), type, zeroed=len(i.args) > 1)
                    m.races.append(region.races)
                case "PushConstant":
                    region = Memory("push constants", declared_layout(m, type, {}), np.frombuffer(self.push, np.uint8))
                case "StorageBuffer" | "Uniform":
                    slot = decorations.get("DescriptorSet", (0,))[0], decorations["Binding"][0]
                    if slot not in buffers:  # the module never uses it
                        continue
                    region = Memory(names[slot], declared_layout(m, type, {}), buffers[slot])
                case other:
                    raise Unsupported(f"the emulator does not implement the storage class {other}")
            m.values[i.result] = Pointer(region)
        return m

    def run(self, buffers: Mapping[tuple[int, int], Array]) -> bool:
        total, steps = math.prod(self.grid), self.settings.steps
        group_lanes = -(-math.prod(self._local_size()) // self.settings.width) * self.settings.width
        size, budget, spent = self._groups_a_batch(group_lanes), steps * _WORK_PER_STEP, 0
        before = {slot: data.copy() for slot, data in buffers.items()}
        too_large = OverBudget(f"{total:,} workgroups of this kernel pass the emulator's budget; --max-steps raises it")
        met_poison = False
        for start in range(0, total, size):
            m = self._machine(range(start, min(start + size, total)), buffers)
            cost = m.batch.size + _STEP_OVERHEAD
            try:
                self._execute(m, min(steps, (budget - spent) // cost))
            except OutOfSteps as stopped:
                # Only running one workgroup alone tells an endless loop from too much honest work.
                group = m.batch.groups[m.batch.group[stopped.lane]]
                if len(m.batch.groups) == 1 and m.step_limit == steps:
                    raise self._endless(m, stopped) or too_large from None
                alone = self._machine(range(group, group + 1), before)
                try:
                    self._execute(alone, steps)
                except OutOfSteps as again:
                    raise self._endless(alone, again) or too_large from None
                raise too_large from None
            spent += (m.steps + m.surcharge) * cost
            met_poison |= m.met_poison
            if spent * total > budget * m.batch.groups.stop and m.batch.groups.stop < total:
                raise too_large
        return met_poison

    def _execute(self, m: Machine, step_limit: int) -> None:
        m.step_limit = step_limit
        m.call(self.program.module.entry, ())

    def _endless(self, m: Machine, stopped: OutOfSteps) -> Fault | None:
        if m.surcharge > 8 * m.steps:  # the budget went on a few costly steps, not on many
            return None
        who = m.batch.who(stopped.lane)
        return Fault(
            f"endless loop: {who} is still running after {m.steps:,} steps; if it would end, raise --max-steps"
        )
