"""Gives each variable its place: a region, a run of registers, or a value that translation keeps."""

import struct
from collections.abc import Callable
from operator import eq, ge, gt, le, lt

from shadergen.emulator._errors import Unsupported, unsupported
from shadergen.emulator._interface import IS_SHARED, IS_ZEROED
from shadergen.emulator.translate._graph import Words
from shadergen.emulator.translate._layouts import Layout, check_size, is_coherent
from shadergen.emulator.translate._numbers import Int
from shadergen.emulator.translate._pointers import Local, Pointer
from shadergen.emulator.translate._program import Region, RegionKind
from shadergen.emulator.translate._translator import Translator, joined, translates
from shadergen.emulator.translate._variable_uses import variable_uses
from shadergen.emulator.translate.instructions._access import local_access
from shadergen.spirv import Instruction, Type, enum_name

_MOST_KEPT = 256  # registers of a variable whose value translation keeps
_MOST_SHARED = 4 << 20
_LANE_MASKS = {"Eq": eq, "Ge": ge, "Gt": gt, "Le": le, "Lt": lt}


def _group_id(t: Translator) -> list[Int]:
    return [t.in_register(t.graph.add(t.graph.blocks[1], "group_id", 1, (), (axis,)).results[0]) for axis in range(3)]


def _local_id(t: Translator) -> list[Int]:
    x, y, _ = t.program.local_size
    return [t.for_each_lane(axis) for axis in (lambda n: n % x, lambda n: n // x % y, lambda n: n // (x * y))]


def lane_mask(t: Translator, name: str) -> list[Int]:
    """A ballot of the lanes that compare so with a lane's own."""
    masks = [sum(_LANE_MASKS[name](other, own) << other for other in range(t.width)) for own in range(t.width)]

    def word(shift: int) -> Int:
        return t.for_each_lane(lambda n: masks[n % t.width] >> shift & 0xFFFFFFFF)

    return [word(shift) for shift in range(0, 128, 32)]


def _lane_mask_of(name: str) -> Callable[[Translator], list[Int]]:
    return lambda t: lane_mask(t, name)


BUILTINS: dict[str, Callable[[Translator], list[Int]]] = {
    "NumWorkgroups": lambda t: [t.in_register(t.graph.compute_all("group_count", 1, (), (n,))[0]) for n in range(3)],
    "WorkgroupId": _group_id,
    "WorkgroupSize": lambda t: [t.integer(size) for size in t.program.local_size],
    "LocalInvocationId": _local_id,
    "GlobalInvocationId": lambda t: [
        group * size + local
        for group, size, local in zip(_group_id(t), t.program.local_size, _local_id(t), strict=True)
    ],
    "LocalInvocationIndex": lambda t: [t.for_each_lane(lambda n: n)],
    "SubgroupSize": lambda t: [t.integer(t.width)],
    "NumSubgroups": lambda t: [t.integer(-(-t.program.invocations // t.width))],
    "SubgroupId": lambda t: [t.for_each_lane(lambda n: n // t.width)],
    "SubgroupLocalInvocationId": lambda t: [t.lane],
    "DeviceIndex": lambda t: [t.integer(0)],
    **{f"Subgroup{name}Mask": _lane_mask_of(name) for name in _LANE_MASKS},
}


def builtin_of(decorations: dict[str, tuple[int, ...]]) -> str:
    return enum_name("BuiltIn", decorations["BuiltIn"][0]) if "BuiltIn" in decorations else ""


def start_variables(t: Translator) -> None:
    """Those that all of an invocation's functions reach get their first values as it starts."""
    for i in t.module.variables("Private", "Input"):
        if t.types[i.type].storage == "Private":
            t.values[i.result] = _own(t, i, t.words(i.args[1]) if i.args[1:] else None)
        elif make := BUILTINS.get(builtin_of(t.module.decorations[i.result])):
            t.values[i.result] = _own(t, i, joined(make(t)))
    for i in t.module.variables("Workgroup"):
        if i.args[1:]:  # even if it is unused, it zeroes the blocks that it overlays
            t.values[i.result] = _variable(t, i)


def _new_region(t: Translator, kind: RegionKind, variable: int, layout: Layout) -> tuple[Region, Pointer]:
    region = Region(kind, len(t.program.regions), variable, layout)
    region.is_coherent = is_coherent(t.module.decorations[variable])
    t.program.regions.append(region)
    t.regions_behind[register := t.graph.constant(region.number)] = region
    return region, Pointer(region, layout, (register,), is_coherent=region.is_coherent)


def _table(t: Translator, i: Instruction, layout: Layout) -> Pointer | None:
    """A constant array that is looked up at run time is kept once, and not in every lane."""
    if i.result in t.tables:
        return t.tables[i.result]
    id = variable_uses(t.source).only_value(i)
    values = [t.graph.constants.get(word) for word in t.words(id)] if id else [None]
    if None in values:
        return None
    region, t.tables[i.result] = _new_region(t, "table", i.result, layout)
    region.data = struct.pack(f"<{len(values)}I", *values)
    return t.tables[i.result]


def _own(t: Translator, i: Instruction, words: Words | None) -> Pointer:
    type = t.types[i.type]
    layout = t.layout(t.types[type.pointee])
    check_size(count := layout.registers)
    if words is not None and len(words) != count:
        raise ValueError("a variable's first value does not have its type")
    if count <= _MOST_KEPT and i.result not in variable_uses(t.source).indexed:
        local = Local(i.result, layout, type.storage == "Private")
        t.locals[local] = words or (t.unwritten,) * count
        return Pointer(local, layout)
    if table := _table(t, i, layout):
        return table
    if i.result not in t.runs:  # no function calls itself, so all its calls can share one
        t.runs[i.result] = Local(i.result, layout, first=t.run_registers)
        t.run_registers += count
        check_size(t.run_registers)
    p = Pointer(t.runs[i.result], layout)
    t.graph.check("store_local" if words else "clear_local", 0, words or (), *local_access(p, "writes")[1:])
    return p


def _shared(t: Translator, i: Instruction, type: Type) -> Pointer:
    is_block = "Block" in t.module.decorations[type.id]
    region, p = _new_region(t, "shared", i.result, t.layouts.of(type, "decorated" if is_block else "packed"))
    region.is_block, region.flags = is_block, IS_SHARED | IS_ZEROED * bool(i.args[1:])
    if (size := sum(r.layout.extent for r in t.program.regions if r.layout and r.kind == "shared")) > _MOST_SHARED:
        raise Unsupported(f"its shared variables take {size:,} bytes; the emulator's limit is 4 MiB")
    return p


def _descriptors(t: Translator, i: Instruction, type: Type) -> Pointer:
    """The pointer to an array of them has no base until it is indexed."""
    count, decorations = None, t.module.decorations[i.result]
    if type.kind.endswith("array"):
        count, type = t.length(type) if type.kind == "array" else 0, type.element
    if type.kind == "struct":
        region, p = _new_region(t, "buffer", i.result, t.layouts.of(type, "decorated"))
    else:
        region, p = _new_region(t, "image" if type.dimension else "sampler", i.result, t.layout(type))
    region.count, region.is_block = count, True
    region.is_robust = type.kind == "struct" or type.dimension == "buffer"
    is_uniform_block = t.types[i.type].storage == "Uniform" and "BufferBlock" not in t.module.decorations[type.id]
    region.is_uniform = is_uniform_block or (type.dimension == "buffer" and not type.is_storage_image)
    region.slot = decorations.get("DescriptorSet", (0,))[0], decorations["Binding"][0]
    return p if count is None else p._replace(base=())


@translates("OpVariable")
def _variable(t: Translator, i: Instruction) -> Pointer:
    storage, type = t.types[i.type].storage, t.types[t.types[i.type].pointee]
    if storage == "Function":
        return _own(t, i, t.words(i.args[1]) if i.args[1:] else None)
    if storage == "Workgroup":
        return _shared(t, i, type)
    if storage == "PushConstant":
        return _new_region(t, "push", i.result, t.layouts.of(type, "decorated"))[1]
    if storage in ("StorageBuffer", "Uniform", "UniformConstant"):
        return _descriptors(t, i, type)
    builtin = builtin_of(t.module.decorations[i.result])
    raise unsupported(f"the built-in {builtin}" if builtin else f"the storage class {storage}")
