"""What a host must pass to a module: its bindings, push constants and specialization constants."""

import math
from collections import Counter
from dataclasses import dataclass

from msgspec.structs import replace

from shadergen.base.interface import Binding, Constant, Interface, Member
from shadergen.spirv._binary import Instruction
from shadergen.spirv._formulas import Formulas, evaluate
from shadergen.spirv._grammar import enum_name
from shadergen.spirv._outline import Outline
from shadergen.spirv._types import Type, constant_value

_STAGES = {
    "GLCompute": "comp", "Vertex": "vert", "Fragment": "frag", "Geometry": "geom",
    "TessellationControl": "tesc", "TessellationEvaluation": "tese", "TaskEXT": "task", "TaskNV": "task",
    "MeshEXT": "mesh", "MeshNV": "mesh", "RayGenerationKHR": "rgen", "IntersectionKHR": "rint",
    "AnyHitKHR": "rahit", "ClosestHitKHR": "rchit", "MissKHR": "rmiss", "CallableKHR": "rcall",
}  # fmt: skip
_OPAQUE = {"OpTypeSampler": "sampler", "OpTypeAccelerationStructureKHR": "acceleration_structure"}
_MAKES_POINTER = ("OpAccessChain", "OpInBoundsAccessChain", "OpCopyObject")
RESOURCES = ("UniformConstant", "Uniform", "StorageBuffer")
# What compilers of Slang and HLSL make up: the name of a buffer's array, and structs that only hold an array.
_UNNAMED_MEMBERS = ("__member0", "@data")
_WRAPPERS = ("_Array_", "_MatrixStorage_")
_SLANG = 40  # its number among the generators of SPIR-V


@dataclass
class _Resource:
    """One declaration. Several may alias one binding."""

    names: list[str]
    kind: str
    element: str
    reads: bool
    writes: bool
    count: int
    min_bytes: int
    type: Type
    members: tuple[Member, ...]


def read_interface(named: Outline, shipped: Outline) -> Interface:
    """`named` is the unoptimised module, which has the names. What counts as used is what `shipped` uses."""
    reader = _Reader(named)
    push = [reader.pointee(variable) for variable in named.variables("PushConstant")]
    members = reader.members(push[0]) if push else ()
    read = _offsets_read(shipped)
    used = {slot_of(shipped, v.result) for v in shipped.variables(*RESOURCES) if shipped.is_used(v.result)}
    measured = {slot_of(shipped, _variable_of(shipped, i.args[0])) for i in shipped.functions["OpArrayLength"]}
    return Interface(
        stage=_STAGES.get(named.model, named.model),
        entry=named.entry_name,
        bindings=reader.bindings({member.name for member in members}, used, measured),
        push_constants=tuple(replace(member, used=member.offset in read) for member in members),
        push_bytes=-(-reader.extent(push[0]) // 4) * 4 if push else 0,
        push_used=bool(read),
        constants=reader.constants(),
        variables=tuple(named.variable_name(id) for id in shipped.nameable_variables()),
    )


def _offsets_read(module: Outline) -> set[int]:
    """The offsets of the push-constant members that are read."""
    offsets = set()
    for variable in module.variables("PushConstant"):
        block = module.types[module.types[variable.type].pointee]
        for i in module.uses(variable.result):
            index = module.declared.get(i.args[1]) if i.op.endswith("AccessChain") and len(i.args) > 1 else None
            for member in (index.args[:1] or (0,)) if index else range(len(block.parts)):
                offsets.add(module.member_decorations[block.id, member].get("Offset", (0,))[0])
    return offsets


def _variable_of(module: Outline, pointer: int) -> int:
    """A pointer to one block of an array of descriptors is made from the array's variable."""
    if pointer not in module.declared:
        bases = {i.result: i.args[0] for op in _MAKES_POINTER for i in module.functions[op]}
        while pointer in bases:
            pointer = bases.pop(pointer)
    return pointer


def slot_of(module: Outline, variable: int) -> tuple[int, int] | None:
    found = module.decorations[variable]
    return (found.get("DescriptorSet", (0,))[0], found["Binding"][0]) if "Binding" in found else None


class _Reader:
    def __init__(self, module: Outline) -> None:
        self.module = module
        self.types = module.types
        self._by_slang = module.generator == _SLANG
        self._members: dict[int, tuple[Member, ...]] = {}

    def pointee(self, variable: Instruction) -> Type:
        id = self.types[variable.type].pointee
        return self.types.get(id) or Type(id, "unknown")

    def length(self, array: Type) -> int:
        if not array.length:
            return 0
        if (length := self.module.declared[array.length]).op == "OpConstant" and len(length.args) == 1:
            return length.args[0]
        formulas = Formulas(self.module)
        node = formulas.constant(array.length)
        return evaluate(formulas.nodes, {})[node]

    def constants(self) -> tuple[Constant, ...]:
        found: dict[int, Constant] = {}
        ids = [id for id, decorations in self.module.decorations.items() if "SpecId" in decorations]
        for id in sorted(ids):
            instruction, spec = self.module.declared[id], self.module.decorations[id]["SpecId"]
            # `local_size_x_id = N` declares a second constant N, without a name.
            if spec[0] not in found or not found[spec[0]].name:
                type = self.types[instruction.type]
                default = constant_value(instruction.op, instruction.args, type)
                default = default if math.isfinite(default) else 0.0  # JSON has no infinity
                found[spec[0]] = Constant(self.module.names.get(id, ""), spec[0], type.scalar, default)
        return tuple(found[id] for id in sorted(found))

    def members(self, block: Type) -> tuple[Member, ...]:
        if block.id not in self._members:
            self._members[block.id] = tuple(self._member(block, index) for index in range(len(block.parts)))
        return self._members[block.id]

    def _member(self, block: Type, index: int) -> Member:
        decorations = self.module.member_decorations[block.id, index]
        type, arrays = self._innermost(block.parts[index])
        dimensions = [(self.length(array), array.stride) for array in arrays]
        if type.kind == "matrix":
            strides = [decorations.get("MatrixStride", (0,))[0], type.bits // 8]
            strides = strides[::-1] if "RowMajor" in decorations else strides
            dimensions += zip((type.count, type.element.count), strides, strict=True)
        elif type.kind == "vector":
            dimensions.append((type.count, type.bits // 8))
        return Member(
            name=self.module.member_names.get((block.id, index), f"member{index}"),
            offset=decorations.get("Offset", (0,))[0],
            type=type.scalar or "unknown",
            shape=tuple(count for count, _ in dimensions),
            strides=tuple(stride for _, stride in dimensions),
            members=self.members(type) if type.kind == "struct" else (),
        )

    def _innermost(self, type: Type) -> tuple[Type, list[Type]]:
        """What a member holds, and the arrays round that, outermost first."""
        arrays = []
        while (is_array := type.kind in ("array", "runtime_array")) or self._is_wrapper(type):
            arrays += [type] * is_array
            type = type.element
        return type, arrays

    def _is_wrapper(self, type: Type) -> bool:
        return self._by_slang and len(type.parts) == 1 and self.module.names.get(type.id, "").startswith(_WRAPPERS)

    def extent(self, block: Type) -> int:
        """Where a block's last byte ends, a runtime array aside."""
        end = 0
        for member, type in zip(self.members(block), block.parts, strict=True):
            type = self._innermost(type)[0]
            size = self.extent(type) if type.kind == "struct" else type.bits // 8
            last = sum((n - 1) * stride for n, stride in zip(member.shape, member.strides, strict=True))
            end = max(end, member.offset + (last + size if all(member.shape) else 0))
        return end

    def bindings(
        self, taken: set[str], used: set[tuple[int, int] | None], measured: set[tuple[int, int] | None]
    ) -> tuple[Binding, ...]:
        slots: dict[tuple[int, int], list[_Resource]] = {}
        for variable in self.module.variables(*RESOURCES):
            slot = slot_of(self.module, variable.result) or (0, 0)
            slots.setdefault(slot, []).append(self._resource(variable))
        names = {slot: dict.fromkeys(n for r in found for n in r.names if n) for slot, found in slots.items()}
        claims = Counter(name for claimed in (taken, *names.values()) for name in claimed)
        bindings = []
        for slot, found in sorted(slots.items()):
            own = [name for name in names[slot] if claims[name] == 1] or ["set{}_binding{}".format(*slot)]
            elements = list(dict.fromkeys(resource.element for resource in found))
            reads, writes = any(r.reads for r in found), any(r.writes for r in found)
            first = found[0].type
            layouts = list(dict.fromkeys(r.members for r in found if r.type.kind == "struct")) or [()]
            bindings.append(
                Binding(
                    *slot,
                    name=own[0],
                    kind=found[0].kind,
                    element=elements[0],
                    access="read" if not writes else "read_write" if reads else "write",
                    aliases=tuple(own[1:]),
                    alias_elements=tuple(elements[1:]),
                    count=found[0].count,
                    min_bytes=min(resource.min_bytes for resource in found),
                    used=slot in used,
                    reads_length=slot in measured,
                    members=layouts[0],
                    alias_members=tuple(layouts[1:]),
                    dimension=first.dimension,
                    format=first.format,
                    sampled_type=first.scalar if first.dimension else "",
                )
            )
        return tuple(bindings)

    def _resource(self, variable: Instruction) -> _Resource:
        module, type, count = self.module, self.pointee(variable), 1
        while type.kind in ("array", "runtime_array"):
            count, type = count * self.length(type), type.element
        members = [module.member_decorations[type.id, index] for index in range(len(type.parts))]

        def marked(decoration: str) -> bool:
            on_all = bool(members) and all(decoration in member for member in members)
            return on_all or decoration in module.decorations[variable.result]

        names, element, min_bytes = [module.names.get(variable.result, "")], "", 0
        layout = self.members(type) if type.kind == "struct" else ()
        if len(layout) == 1 and layout[0].name in _UNNAMED_MEMBERS and names[0]:
            layout = (replace(layout[0], name=names[0]),)
        if type.kind == "struct":
            storage = enum_name("StorageClass", variable.args[0]) == "StorageBuffer"
            kind = "storage_buffer" if storage or "BufferBlock" in module.decorations[type.id] else "uniform_buffer"
            only = layout if len(layout) == 1 else ()
            block_name = "" if self._by_slang else module.names.get(type.id, "")  # Slang's is that of its buffer type
            names = [*(member.name for member in only), *names, block_name]
            element, min_bytes = only[0].type if only else "struct", self.extent(type)
        else:
            kind = _opaque_kind(type)
        writes = kind.startswith("storage") and not marked("NonWritable")
        return _Resource(names, kind, element, not marked("NonReadable"), writes, count, min_bytes, type, layout)


def _opaque_kind(type: Type) -> str:
    if type.dimension == "buffer":
        return "storage_texel_buffer" if type.is_storage_image else "uniform_texel_buffer"
    if type.dimension.startswith("subpass"):
        return "input_attachment"
    if type.kind == "image":
        return "storage_image" if type.is_storage_image else "sampled_image"
    return "combined_image_sampler" if type.kind == "sampled_image" else _OPAQUE.get(type.kind, "unknown")
