"""Images and texel buffers. An image's value is its region, and a sampled image's is that and its sampler's."""

from shadergen.emulator._errors import unsupported
from shadergen.emulator._interface import IS_READ, IS_WRITTEN, NONE, READ, WRITE
from shadergen.emulator._options import Deviation
from shadergen.emulator.translate._graph import Words
from shadergen.emulator.translate._layouts import Layout
from shadergen.emulator.translate._numbers import Float, Number
from shadergen.emulator.translate._pointers import Level, Pointer
from shadergen.emulator.translate._program import AccessNote, Region
from shadergen.emulator.translate._translator import Translator, joined, translates
from shadergen.emulator.translate.instructions._access import Access, MemoryOperands, access, load, named_scope
from shadergen.emulator.translate.instructions._conversions import declared_rounding
from shadergen.spirv import Instruction, Type, flag_operands

# For each kind of image, the axes along which it is filtered. An array has one more coordinate, for the layer.
AXES = {"buffer": 1, "1d": 1, "2d": 2, "3d": 3, "1d_array": 1, "2d_array": 2}
# Of ImageOperands.
_LOD, _CONSTANT_OFFSET, _OFFSET, _OFFSETS = 0x2, 0x8, 0x10, 0x20
_AVAILABLE, _VISIBLE, _NON_PRIVATE, _VOLATILE = 0x100, 0x200, 0x400, 0x800
Flags = dict[int, tuple[int, ...]]


def _coordinates(image: Type) -> int:
    if image.dimension not in AXES:
        raise unsupported(f"{image.dimension} images")
    return AXES[image.dimension] + image.dimension.endswith("array")


def _widened(x: Number, is_signed: bool = True) -> Number:
    if x.bits > 32:
        raise unsupported("images of 64-bit texels")
    return x.widened() if isinstance(x, Float) else x.as_int().resized(32, signed=is_signed)


def _padded(t: Translator, numbers: list[Number], count: int = 3) -> Words:
    return joined(numbers) + (t.graph.constant(0),) * (count - len(numbers))


def _offsets(t: Translator, flags: Flags) -> list[Number]:
    return [_widened(x) for id in (*flags.get(_CONSTANT_OFFSET, ()), *flags.get(_OFFSET, ())) for x in t.numbers(id)]


def _position(t: Translator, image: Type, id: int, flags: Flags) -> Words:
    """Three coordinates and the mip level."""
    position = [_widened(x) for x in t.numbers(id)[: _coordinates(image)]]
    for axis, offset in enumerate(_offsets(t, flags)):
        position[axis] = position[axis].as_int() + offset.as_int()
    return _padded(t, position) + _padded(t, [_widened(t.numbers(id)[0]) for id in flags.get(_LOD, ())], 1)


def _pointer(t: Translator, register: int) -> Pointer:
    if not (region := t.regions_behind.get(register)):  # it is chosen at run time, so it may be any
        images = [region for region in t.program.regions if region.kind == "image"]
        for image in images:
            image.flags |= IS_READ | IS_WRITTEN
        region = Region("image", is_coherent=any(image.is_coherent for image in images))
    return Pointer(region, Layout(4), (register,), is_coherent=region.is_coherent)


def _access(t: Translator, register: int, kind: int, flags: Flags) -> Access:
    scope = named_scope(t, flags.get(_AVAILABLE) or flags.get(_VISIBLE))
    stated = MemoryOperands(_NON_PRIVATE not in flags, scope, _VOLATILE in flags)
    return access(t, _pointer(t, register), kind, stated, "writes" if kind == WRITE else "reads")


def _as_result(t: Translator, i: Instruction, texel: Words) -> Words:
    type = t.types[i.type]
    like, words = t.number(type), texel[: type.count or 1]
    if isinstance(like, Float):
        return joined(like.rounded(Float(t.graph, 32, (word,))) for word in words)
    return joined(t.in_register(word).resized(type.bits) for word in words)


@translates("OpImageFetch", "OpImageRead")
def _read(t: Translator, i: Instruction) -> Words:
    flags = flag_operands("ImageOperands", i.args[2:])
    image, literals, note = _access(t, t.words(i.args[0])[0], READ, flags)
    position = _position(t, t.type(i.args[0]), i.args[1], flags)
    return _as_result(t, i, t.graph.check("image_read", 4, image + position, [0, NONE, 0, *literals], note).results)


@translates("OpImageWrite")
def _write(t: Translator, i: Instruction) -> None:
    flags, type = flag_operands("ImageOperands", i.args[3:]), t.type(i.args[0])
    image, literals, note = _access(t, t.words(i.args[0])[0], WRITE, flags)
    texel = [_widened(x, t.type(i.args[2]).scalar[0] == "i") for x in t.numbers(i.args[2])]
    rounding = declared_rounding(t, i, "f16", 16)
    if rounding is None:
        may_be_half = type.scalar == "f32" and (not type.format or type.format.endswith("16f"))
        rounding = may_be_half and t.may_deviate(Deviation.HALF_ROUNDING)
    operands = image + _position(t, type, i.args[1], flags) + _padded(t, texel, 4)
    t.graph.effect("image_write", 0, operands, [0, NONE, rounding, *literals], note)


@translates("OpImageSampleExplicitLod", "OpImageGather")
def _sample(t: Translator, i: Instruction) -> Words:
    gathers, type, (region, sampler) = i.op == "OpImageGather", t.type(i.args[0]), t.words(i.args[0])
    flags = flag_operands("ImageOperands", i.args[2 + gathers :])
    if _OFFSETS in flags:
        raise unsupported("textureGatherOffsets")
    image, literals, note = _access(t, region, READ, flags)
    position = _padded(t, [_widened(x) for x in t.numbers(i.args[1])[: _coordinates(type)]])
    operands = (*image, *position, sampler, *_padded(t, _offsets(t, flags)))
    head = [AXES[type.dimension], t.constant(i.args[2]) if gathers else NONE, 0]
    return _as_result(t, i, t.graph.check("image_sample", 4, operands, head + literals, note).results)


@translates("OpSampledImage")
def _with_sampler(t: Translator, i: Instruction) -> Words:
    return t.words(i.args[0]) + t.words(i.args[1])


@translates("OpImage")
def _without_sampler(t: Translator, i: Instruction) -> Words:
    return t.words(i.args[0])[:1]


@translates("OpImageTexelPointer")
def _texel_pointer(t: Translator, i: Instruction) -> Pointer:
    image = load(t, i.args[0])[:1]
    position = _position(t, t.types[t.type(i.args[0]).pointee], i.args[1], {})
    if t.types[t.types[i.type].pointee].bits != 32:
        raise unsupported("images of 64-bit texels")
    index = t.graph.check("texel_address", 1, image + position, (), AccessNote("updates")).results[0]
    return _pointer(t, image[0])._replace(levels=(Level(index, 4, 0),))


@translates("OpImageQuerySize", "OpImageQuerySizeLod")
def _size(t: Translator, i: Instruction) -> Words:
    type = t.types[i.type]
    size = [t.in_register(word) for word in t.graph.compute_all("image_size", 3, t.words(i.args[0])[:1])]
    for id in i.args[1:]:
        size = [
            t.undefined_if(x, t.ints(id)[0].test("ne", 0), "the size of a mip level that is not there") for x in size
        ]
    return joined(x.resized(type.bits) for x in size[: type.count or 1])


@translates("OpImageQueryLevels")
def _levels(t: Translator, i: Instruction) -> Words:
    return t.integer(1, t.types[i.type].bits).words
