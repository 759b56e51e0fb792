"""Reading and writing through a pointer: what loads, stores, atomics, images and matrices share."""

from functools import reduce
from operator import or_
from typing import NamedTuple

from shadergen.emulator._interface import (
    BUFFERS,
    DEVICE,
    IMAGES,
    INVOCATION,
    IS_DENSE,
    IS_POLLED,
    IS_PRIVATE,
    IS_READ,
    IS_WRITTEN,
    READ,
    READ_ONLY,
    SHARED,
    UNBOUNDED,
    WORKGROUP,
    WRITE,
)
from shadergen.emulator.translate._graph import Words
from shadergen.emulator.translate._layouts import Layout
from shadergen.emulator.translate._pointers import Level, Local, Pointer
from shadergen.emulator.translate._program import AccessNote, Region
from shadergen.emulator.translate._synchronization import SCOPES
from shadergen.emulator.translate._translator import Translator
from shadergen.spirv import flag_operands

STORAGES = {
    "buffer": BUFFERS,
    "addressed": BUFFERS,
    "shared": SHARED,
    "image": IMAGES,
    "push": READ_ONLY,
    "table": READ_ONLY,
}
_VOLATILE, _ALIGNED, _AVAILABLE, _VISIBLE, _NON_PRIVATE = 0x1, 0x2, 0x8, 0x10, 0x20  # of MemoryAccess


def named_scope(t: Translator, operand: tuple[int, ...] | None) -> int:
    """That of a MakeAvailable or MakeVisible operand, if there is one."""
    return SCOPES[t.constant(operand[0])] if operand else INVOCATION


class MemoryOperands(NamedTuple):
    """What an instruction's memory operands or image operands say."""

    is_private: bool = True
    scope: int = INVOCATION  # to which it is made available or visible
    is_volatile: bool = False
    alignment: int = 0

    @classmethod
    def of(cls, t: Translator, operands: tuple[int, ...]) -> "MemoryOperands":
        if not operands:
            return PLAIN
        flags = flag_operands("MemoryAccess", operands)
        scope = named_scope(t, flags.get(_AVAILABLE) or flags.get(_VISIBLE))
        return cls(_NON_PRIVATE not in flags, scope, _VOLATILE in flags, flags.get(_ALIGNED, (0,))[0])


PLAIN = MemoryOperands()


class Access(NamedTuple):
    operands: Words
    literals: list[int]  # an Access of native/interface.h
    note: AccessNote


def pointer(t: Translator, id: int) -> Pointer:
    """An address or a variable pointer becomes the start of a new chain."""
    if isinstance(value := t.values[id], Pointer):
        return value
    type, program = t.type(id), t.program
    low, high = value
    if type.storage == "PhysicalStorageBuffer":
        region = program.addressed = program.addressed or Region("addressed")
    else:  # it stands for any of the variables whose address is taken
        region = Region("shared" if type.storage == "Workgroup" else "buffer")
    is_packed = region.kind == "shared" and not any(
        "Block" in t.module.decorations[t.types[i.type].pointee] for i in t.module.variables("Workgroup")
    )
    is_coherent = region.kind == "buffer" and any(r.is_coherent and r.kind == "buffer" for r in program.regions)
    layout = t.layouts.of(t.types[type.pointee], "packed" if is_packed else "decorated")
    return Pointer(region, layout, (low, high), is_coherent=is_coherent)


def _flags_and_scope(t: Translator, p: Pointer, storage: int, stated: MemoryOperands) -> tuple[int, int]:
    """Of an access that is not atomic."""
    is_coherent = p.is_coherent or stated.is_volatile
    if storage == SHARED:
        flags, scope = 0, WORKGROUP
    elif t.source.has_vulkan_model:
        flags, scope = IS_PRIVATE * stated.is_private, stated.scope
        is_coherent |= scope != INVOCATION
    else:
        flags, scope = 0, DEVICE if is_coherent else WORKGROUP
    return flags | IS_POLLED * bool(is_coherent and t.graph.loops), scope


def access(t: Translator, p: Pointer, kind: int, stated: MemoryOperands, verb: str, flags: int = 0) -> Access:
    """An atomic gives its scope in `stated`."""
    region, layout, levels, program = p.target, p.layout, p.levels, t.program
    assert isinstance(region, Region)
    storage, base, alignment = STORAGES[region.kind], p.base, 1
    if len(base) == 2:
        number, gibibytes, rest = t.graph.compute_all("resolve", 3, base, (region.kind != "addressed",))
        base, levels = (number,), (*levels, Level(gibibytes, 1 << 30, UNBOUNDED), Level(rest, 1, UNBOUNDED))
        alignment = (stated.alignment or layout.alignment) if region.kind == "addressed" else 1
    own, scope = _flags_and_scope(t, p, storage, stated) if kind <= READ else (0, stated.scope)
    region.flags |= IS_WRITTEN * (kind % 2 == WRITE) | IS_READ * (kind != WRITE)
    region.grain |= reduce(or_, [at | size for at, size in layout.parts], p.offset)
    region.grain |= reduce(or_, [level.stride for level in p.levels], 0)
    if kind % 2 == WRITE:
        if storage == READ_ONLY:
            raise ValueError("it writes to memory that is read-only")
        program.storages |= 1 << storage
        region.write_site = region.write_site or t.graph.site
    program.access_count += 1
    flags |= own | IS_DENSE * (sum(size for _, size in layout.parts) == layout.extent)
    head = [program.access_count - 1, storage, kind, flags, scope, p.offset, layout.extent, alignment]
    literals = [*head, len(levels), len(layout.parts)]
    for pair in (*(level[1:] for level in levels), *layout.parts):
        literals += pair
    note = AccessNote(verb, region.variable, region.layout, p.steps)
    return Access((*base, *(level.register for level in levels)), literals, note)


def local_access(p: Pointer, verb: str) -> Access:
    local = p.target
    assert isinstance(local, Local)
    count = p.layout.registers
    if p.offset + 4 * count + sum((level.length - 1) * level.stride for level in p.levels) > local.layout.extent:
        raise ValueError("a pointer leaves its variable")
    literals = [(local.first or 0) + p.offset // 4, count, local.id, len(p.levels)]
    for level in p.levels:
        literals += level.stride // 4, level.length
    return Access(
        tuple([level.register for level in p.levels]), literals, AccessNote(verb, local.id, local.layout, p.steps)
    )


def _report_stray(t: Translator, p: Pointer, verb: str) -> None:
    """For a constant index outside a variable that has no registers of its own."""
    operands, literals, note = local_access(p, verb)
    literals[1] = 0
    t.graph.check("load_local", 0, operands, literals, note)


def _claimed(t: Translator, words: Words, local: Local) -> Words:
    """The first to read what was never written is its origin."""
    if t.maybe_unwritten.isdisjoint(words):
        return words
    graph, literals = t.graph, (local.id, t.graph.site)
    return tuple([graph.compute_all("claim", 1, (w,), literals)[0] if w in t.maybe_unwritten else w for w in words])


def _load_push(t: Translator, p: Pointer, offset: int, size: int) -> int:
    """The same for the whole dispatch."""
    literals = (0, READ_ONLY, READ, 0, INVOCATION, offset, size, 1, 0, 1, 0, size)
    return t.graph.compute_all("load", 1, p.base, literals)[0]


def _note_widths(t: Translator, words: Words, layout: Layout) -> Words:
    for word, (_, size) in zip(words, layout.parts, strict=True):
        if size < 4:
            t.graph.largest[word] = (1 << 8 * size) - 1
    return words


def load(t: Translator, id: int, operands: tuple[int, ...] = ()) -> Words:
    p = pointer(t, id)
    target, count = p.target, p.layout.registers
    if isinstance(target, Local):
        if target.first is not None:
            return t.graph.check("load_local", count, *local_access(p, "reads")).results
        if p.levels:
            _report_stray(t, p, "reads")
            return (t.graph.constant(0),) * count
        return _claimed(t, t.locals[target][p.offset // 4 : p.offset // 4 + count], target)
    if target.kind in ("image", "sampler"):
        return p.base * count
    if target.kind == "push" and not p.levels:
        words = tuple([_load_push(t, p, p.offset + at, size) for at, size in p.layout.parts])
    elif count:
        words = t.graph.check("load", count, *access(t, p, READ, MemoryOperands.of(t, operands), "reads")).results
    else:
        words = ()
    return _note_widths(t, words, p.layout)


def store(t: Translator, id: int, words: Words, operands: tuple[int, ...] = ()) -> None:
    p = pointer(t, id)
    target = p.target
    if len(words) != p.layout.registers:
        raise ValueError("a stored value does not have its pointer's type")
    if isinstance(target, Region):
        if target.kind != "table":  # which holds that value already
            address, literals, note = access(t, p, WRITE, MemoryOperands.of(t, operands), "writes")
            t.graph.effect("store", 0, address + words, literals, note)
    elif target.first is not None:
        indices, literals, note = local_access(p, "writes")
        t.graph.check("store_local", 0, indices + words, literals, note)
    elif p.levels:
        _report_stray(t, p, "writes")
    else:
        old, start = t.locals[target], p.offset // 4
        t.locals[target] = old[:start] + words + old[start + len(words) :]
