"""What a host must pass to a module: its bindings, push constants and specialization constants."""

import math
from collections import Counter
from dataclasses import dataclass

from shadergen.manifest import Binding, Constant, Interface, Member
from shadergen.spirv._formulas import Formulas, evaluate
from shadergen.spirv._module import Instruction, Module, enum_name
from shadergen.spirv._types import Type, constant_value, read_types

_STAGES = {
    "GLCompute": "comp", "Vertex": "vert", "Fragment": "frag", "Geometry": "geom",
    "TessellationControl": "tesc", "TessellationEvaluation": "tese", "TaskEXT": "task", "TaskNV": "task",
    "MeshEXT": "mesh", "MeshNV": "mesh", "RayGenerationKHR": "rgen", "IntersectionKHR": "rint",
    "AnyHitKHR": "rahit", "ClosestHitKHR": "rchit", "MissKHR": "rmiss", "CallableKHR": "rcall",
}  # fmt: skip
_OPAQUE = {
    "OpTypeSampler": "sampler",
    "OpTypeSampledImage": "combined_image_sampler",
    "OpTypeAccelerationStructureKHR": "acceleration_structure",
}
_RESOURCES = ("UniformConstant", "Uniform", "StorageBuffer")
_BUFFER_DIM, _SUBPASS_DIM = 5, 6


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


def read_interface(named: Module, shipped: Module, body: list[Instruction]) -> Interface:
    """`named` is the unoptimised module, which has the names; `body` is from `shipped`'s functions."""
    reader = _Reader(named)
    push = [reader.pointee(variable) for variable in named.variables("PushConstant")]
    members = reader.members(push[0]) if push else ()
    live = shipped.body_words
    used = {_slot(shipped, v.result) for v in shipped.variables(*_RESOURCES) if v.result in live}
    measured = {_slot(shipped, i.args[0]) for i in body if i.op == "OpArrayLength"}
    private = shipped.variables("Workgroup", "Private") + [i for i in body if i.op == "OpVariable"]
    return Interface(
        stage=_STAGES.get(named.model, named.model),
        entry=named.entry_name,
        bindings=reader.bindings({member.name for member in members}, used, measured),
        push_constants=members,
        push_bytes=-(-reader.extent(push[0]) // 4) * 4 if push else 0,
        push_used=any(v.result in live for v in shipped.variables("PushConstant")),
        constants=reader.constants(),
        variables=tuple(named.names.get(v.result, "") for v in indexed(shipped, private)),
    )


def indexed(module: Module, variables: list[Instruction]) -> list[Instruction]:
    """The variables that a fault can name, in the order of `Interface.variables`."""

    def matters(variable: Instruction) -> bool:
        storage, pointee = module.declared[variable.type].args[:2]
        holds = module.declared.get(pointee)
        is_array = holds is not None and holds.op in ("OpTypeArray", "OpTypeStruct")
        return is_array or enum_name("StorageClass", storage) == "Workgroup"

    return list(filter(matters, variables))


def _slot(module: Module, variable: int) -> tuple[int, int] | None:
    found = module.decorations[variable]
    return (found.get("DescriptorSet", (0,))[0], found["Binding"][0]) if "Binding" in found else None


class _Reader:
    def __init__(self, module: Module) -> None:
        self.module = module
        self.types = read_types(module)

    def pointee(self, variable: Instruction) -> Type:
        id = self.types[variable.type].pointee
        return self.types.get(id) or Type(id, "unknown")

    def length(self, array: Type) -> int:
        if not array.length:
            return 0
        formulas = Formulas(self.module, self.types)
        node = formulas.constant(array.length)
        return evaluate(formulas.nodes, {})[node]

    def constants(self) -> tuple[Constant, ...]:
        found: dict[int, Constant] = {}
        for id, instruction in self.module.declared.items():
            # `local_size_x_id = N` declares a second constant N, without a name.
            if (spec := self.module.decorations[id].get("SpecId")) and (
                spec[0] not in found or not found[spec[0]].name
            ):
                type = self.types[instruction.type]
                default = constant_value(instruction, type)
                default = default if math.isfinite(default) else 0.0  # JSON has no infinity
                found[spec[0]] = Constant(self.module.names.get(id, ""), spec[0], type.scalar, default)
        return tuple(found[id] for id in sorted(found))

    def members(self, block: Type) -> tuple[Member, ...]:
        return tuple(self._member(block, index) for index in range(len(block.parts)))

    def _member(self, block: Type, index: int) -> Member:
        decorations = self.module.member_decorations[block.id, index]
        type, dimensions = block.parts[index], []
        while type.kind in ("array", "runtime_array"):
            dimensions.append((self.length(type), type.stride))
            type = type.element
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

    def extent(self, block: Type) -> int:
        """Where a block's last byte ends, a runtime array aside."""
        end = 0
        for member, type in zip(self.members(block), block.parts, strict=True):
            while type.kind in ("array", "runtime_array"):
                type = type.element
            size = self.extent(type) if type.kind == "struct" else type.bits // 8
            last = sum((n - 1) * stride for n, stride in zip(member.shape, member.strides, strict=True))
            end = max(end, member.offset + (last + size if all(member.shape) else 0))
        return end

    def bindings(
        self, taken: set[str], used: set[tuple[int, int] | None], measured: set[tuple[int, int] | None]
    ) -> tuple[Binding, ...]:
        slots: dict[tuple[int, int], list[_Resource]] = {}
        for variable in self.module.variables(*_RESOURCES):
            slot = _slot(self.module, variable.result) or (0, 0)
            slots.setdefault(slot, []).append(self._resource(variable))
        names = {slot: dict.fromkeys(n for r in found for n in r.names if n) for slot, found in slots.items()}
        claims = Counter(name for claimed in (taken, *names.values()) for name in claimed)
        bindings = []
        for slot, found in sorted(slots.items()):
            own = [name for name in names[slot] if claims[name] == 1] or ["set{}_binding{}".format(*slot)]
            elements = list(dict.fromkeys(resource.element for resource in found))
            reads, writes = any(r.reads for r in found), any(r.writes for r in found)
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
        if type.kind == "struct":
            storage = enum_name("StorageClass", variable.args[0]) == "StorageBuffer"
            kind = "storage_buffer" if storage or "BufferBlock" in module.decorations[type.id] else "uniform_buffer"
            only = self.members(type) if len(type.parts) == 1 else ()
            names = [*(member.name for member in only), *names, module.names.get(type.id, "")]
            element, min_bytes = only[0].type if only else "struct", self.extent(type)
        else:
            kind = self._opaque_kind(type)
        writes = kind.startswith("storage") and not marked("NonWritable")
        return _Resource(names, kind, element, not marked("NonReadable"), writes, count, min_bytes)

    def _opaque_kind(self, type: Type) -> str:
        image = self.module.declared.get(type.id)
        if image and image.op == "OpTypeSampledImage":
            image = self.module.declared[image.args[0]]
        if image and image.op == "OpTypeImage":
            dimension, storage = image.args[1], image.args[5] == 2
            if dimension == _BUFFER_DIM:
                return "storage_texel_buffer" if storage else "uniform_texel_buffer"
            if dimension == _SUBPASS_DIM:
                return "input_attachment"
            if type.kind == "OpTypeImage":
                return "storage_image" if storage else "sampled_image"
        return _OPAQUE.get(type.kind, "unknown")
