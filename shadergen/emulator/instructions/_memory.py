"""Variables, access chains, loads and stores."""

import numpy as np

from shadergen.emulator._lowering import Lowering, lowers
from shadergen.emulator._machine import Machine, Step
from shadergen.emulator._pointers import Allocation, Level, Pointer
from shadergen.emulator._private import PrivateMemory
from shadergen.emulator._values import Partial, Value, largest, parts, signed, undefined, unsigned
from shadergen.emulator.instructions._access import Place
from shadergen.spirv import Instruction


@lowers("OpVariable")
def _variable(low: Lowering, i: Instruction) -> Step:
    layout = low.pointee_layout(i.result)
    unwritten = [undefined(dtype) for _, dtype in layout.scalars]

    def step(v: list[Value], m: Machine) -> Pointer:
        memory = PrivateMemory(m.batch, layout, parts(v[i.args[1]]) if i.args[1:] else unwritten)
        return Pointer(Allocation(low.names.get(i.result, ""), "private", memory, 0, layout.extent, layout), 0)

    return step


def _levels(low: Lowering, i: Instruction) -> tuple[list[Level], int, list[tuple[int, Level]]]:
    """A chain's levels, the offset that the constant ones add up to, and the others with their ids."""
    layout, levels, offset, dynamic = low.pointee_layout(i.args[0]), [], 0, []
    for depth, id in enumerate(i.args[1:]):
        number = low.constant(id) if low.is_constant(id) else None
        if depth == 0 and "Ptr" in i.op:  # the first index steps over whole elements
            levels.append(Level(False, number, 0, low.type(i.args[0]).stride or layout.extent))
        elif layout.element:
            levels.append(Level(False, number, layout.length, layout.stride))
            layout = layout.element
        else:
            levels.append(Level(True, low.constant(id)))
            at, layout = layout.members[low.constant(id)]
            offset += at
        if number is None:
            dynamic.append((id, levels[-1]))
        else:
            offset += number * levels[-1].stride
    low.pointer_layouts[i.result] = layout
    return levels, offset, dynamic


@lowers("OpAccessChain", "OpInBoundsAccessChain", "OpPtrAccessChain", "OpInBoundsPtrAccessChain")
def _access_chain(low: Lowering, i: Instruction) -> Step:
    source, site = i.args[0], i.site
    found, offset, dynamic = _levels(low, i)
    levels = tuple(found)
    strays = any(level.number and not 0 <= level.number < (level.length or 2**63) for level in levels)

    def from_address(v: list[Value], m: Machine) -> Value:
        address = signed(m.deciding(v[source], site, "an address")) + offset
        outside = np.False_
        for id, level in dynamic:
            index = signed(m.deciding(v[id], site, "an address")).astype(np.int64)
            address = address + index * level.stride
            if "Ptr" not in i.op or level is not levels[0]:  # NVIDIA's driver does not step back for a negative one
                outside = outside | (index < 0) | (index >= (level.length or 2**62))
        return m.undefine(unsigned(address), outside, site, "an index outside its array")

    def step(v: list[Value], m: Machine) -> Pointer:
        p = v[source]
        base, varying, reach, suspect, indices = p.base + offset, p.varying, p.reach, p.suspect or strays, []
        for id, (_, _, length, stride) in dynamic:
            index = v[id]
            if type(index) is Partial:
                index = m.deciding(index, site, "an address")
            indices.append(index)
            limit = length or (p.allocation.end - base) // stride
            if not index.ndim:
                number = int(index)
                if not 0 <= number < limit:
                    number, suspect = max(min(int(signed(index)), 2**40), -(2**40)), True
                base += number * stride
                continue
            top = largest(unsigned(index))
            if top >= limit and not m.mask.full:
                index = index * m.mask.bits
                top = largest(unsigned(index))
            if top >= limit:
                index, suspect = signed(index), True
            scaled = np.multiply(index, stride, dtype=np.intp, casting="unsafe")
            varying, reach = scaled if varying is None else varying + scaled, reach + top * stride
        return Pointer(p.allocation, base, varying, reach, (*p.trail, (levels, indices)), suspect)

    return from_address if low.types[i.type].storage == "PhysicalStorageBuffer" else step


@lowers("OpLoad")
def _load(low: Lowering, i: Instruction) -> Step:
    source, type = i.args[0], low.types[i.type]
    if type.dimension:  # an image
        return lambda v, m: v[source]
    load = Place.of(low, i, source, i.args[1:]).load
    if type.parts:
        return lambda v, m: tuple(load(m, v[source]))
    return lambda v, m: load(m, v[source])[0]


@lowers("OpStore")
def _store(low: Lowering, i: Instruction) -> Step:
    target, value = i.args[:2]
    store = Place.of(low, i, target, i.args[2:]).store
    return lambda v, m: store(m, v[target], parts(v[value]))


@lowers("OpCopyMemory")
def _copy_memory(low: Lowering, i: Instruction) -> Step:
    target, source = i.args[:2]
    written, read = (Place.of(low, i, pointer, i.args[2:]) for pointer in (target, source))
    return lambda v, m: written.store(m, v[target], tuple(read.load(m, v[source])))


@lowers("OpArrayLength")
def _array_length(low: Lowering, i: Instruction) -> Step:
    offset, array = low.pointee_layout(i.args[0]).members[i.args[1]]
    dtype = low.dtype(i.result)

    def step(v: list[Value], m: Machine) -> Value:
        p = v[i.args[0]]
        return dtype.type(max(p.allocation.end - p.base - offset, 0) // array.stride)

    return step
