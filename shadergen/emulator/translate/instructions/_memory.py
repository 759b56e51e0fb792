"""Access chains, loads and stores."""

from shadergen.emulator._errors import unsupported
from shadergen.emulator._interface import IS_READ, IS_WRITTEN, UNBOUNDED
from shadergen.emulator.translate._graph import Words
from shadergen.emulator.translate._numbers import Int
from shadergen.emulator.translate._pointers import Level, Pointer
from shadergen.emulator.translate._program import ChainStep, Region
from shadergen.emulator.translate._translator import ADDRESS_OF, Translator, translates
from shadergen.emulator.translate.instructions._access import load, pointer, store
from shadergen.spirv import Instruction

_FAR = 2**31 - 1  # an index that is outside everything
_REGION_SHIFT = 8  # in the high half of a variable pointer


def index_register(t: Translator, id: int) -> int:
    if (type := t.type(id)).bits == 32:
        return t.words(id)[0]
    index = t.ints(id)[0]
    narrow = index.resized(32, signed=type.scalar[0] == "i")
    if type.bits < 32:
        return narrow.word
    return narrow.where(index.test("eq", narrow.resized(64, signed=True)), narrow.of(_FAR)).word


def _descriptor(t: Translator, p: Pointer, array: Region, index: int) -> Pointer:
    register = t.graph.check("descriptor", 1, (index,), (array.number,)).results[0]
    t.regions_behind[register] = array
    return p._replace(base=(register,))


@translates("OpAccessChain", "OpInBoundsAccessChain", "OpPtrAccessChain", "OpInBoundsPtrAccessChain")
def _access_chain(t: Translator, i: Instruction) -> Pointer:
    p, ids, constants = pointer(t, i.args[0]), i.args[1:], t.graph.constants
    if "Ptr" in i.op:
        p, ids = _stepped(t, p, t.type(i.args[0]).stride, index_register(t, ids[0])), ids[1:]
    if ids and not p.base and isinstance(p.target, Region):
        p, ids = _descriptor(t, p, p.target, index_register(t, ids[0])), ids[1:]
    target, layout, base, offset, levels, steps, is_coherent = p
    for id in ids:
        number = constants.get(register := index_register(t, id))
        if layout.element:
            if number is not None and number < (layout.length or _FAR // (layout.stride + 1) // 2):
                offset += number * layout.stride
            else:
                number, levels = None, (*levels, Level(register, layout.stride, layout.length))
            steps, layout = (*steps, ChainStep(False, number, layout.length, layout.stride)), layout.element
        else:
            field = (layout.fields or ())[t.known(register)]
            steps, layout, offset = (*steps, ChainStep(True, number)), field.layout, offset + field.offset
            is_coherent |= field.is_coherent
    return Pointer(target, layout, base, offset, levels, steps, is_coherent)


def _stepped(t: Translator, p: Pointer, stride: int, count: int) -> Pointer:
    """`count` whole elements further on. It may leave the array that it is in, but not its variable."""
    if t.graph.constants.get(count) == 0:
        return p
    if not isinstance(p.target, Region):
        raise unsupported("stepping a pointer to an invocation's own variable")
    if p.target.kind == "shared" and not p.target.is_block:
        stride = -(-p.layout.extent // p.layout.alignment) * p.layout.alignment
    if p.target.kind != "addressed":
        p = p._replace(base=_address(t, p), offset=0, levels=(), steps=())
    level = Level(count, stride or p.layout.extent, UNBOUNDED)
    return p._replace(levels=(*p.levels, level), steps=(*p.steps, ChainStep(False, None, UNBOUNDED, level.stride)))


def _address(t: Translator, p: Pointer) -> Words:
    region = p.target
    if not isinstance(region, Region) or region.kind not in ("buffer", "shared", "addressed"):
        raise unsupported("a choice between pointers to images, or to an invocation's own variables")
    if len(p.base) == 2:
        address = Int(t.graph, 64, p.base)
    else:  # from here on, any access may come to this variable
        region.flags |= IS_READ | IS_WRITTEN
        region.grain |= 1
        address = Int(t.graph, 64, (t.graph.constant(0), (t.in_register(p.base[0]) << _REGION_SHIFT).word))
    address += p.offset
    for register, stride, length in p.levels:
        index = t.in_register(register)
        address += index.resized(64, signed=True) * stride
        if length != UNBOUNDED:  # one more than the last is allowed, as in C
            address = t.undefined_if(address, ~index.test("ule", length or _FAR), "an index outside its array")
    return address.words


@translates(ADDRESS_OF)
def _address_of(t: Translator, i: Instruction) -> Words:
    return _address(t, pointer(t, i.args[0]))


@translates("OpPtrDiff")
def _difference(t: Translator, i: Instruction) -> Words:
    p, (a, b) = pointer(t, i.args[0]), (t.ints(id)[0] for id in i.args)
    stride = p.layout.extent if getattr(p.target, "kind", "") == "shared" else t.type(i.args[0]).stride
    return (a - b).apply_signed("sdiv", stride or p.layout.extent).resized(t.types[i.type].bits).words


@translates("OpLoad")
def _load(t: Translator, i: Instruction) -> Words:
    return load(t, i.args[0], i.args[1:])


@translates("OpStore")
def _store(t: Translator, i: Instruction) -> None:
    store(t, i.args[0], t.words(i.args[1]), i.args[2:])


@translates("OpCopyMemory")
def _copy_memory(t: Translator, i: Instruction) -> None:
    """It has memory operands for the target, and then maybe others for the source."""
    first = i.args[2 : 3 + (i.args[2] & 0x1A).bit_count()] if i.args[2:] else ()
    store(t, i.args[0], load(t, i.args[1], i.args[2 + len(first) :] or first), first)


@translates("OpArrayLength")
def _array_length(t: Translator, i: Instruction) -> Words:
    p = pointer(t, i.args[0])
    array = (p.layout.fields or ())[i.args[1]]
    region = p.base if len(p.base) == 1 else t.graph.compute_all("resolve", 3, p.base, (1,))[:1]
    length = t.graph.compute_all("array_length", 1, region, (array.offset, array.layout.stride))
    return t.in_register(length[0]).resized(t.types[i.type].bits).words
