"""Conversions between types, bit casts, and packing."""

from collections.abc import Sequence
from functools import partial, reduce
from operator import or_

from shadergen.emulator._interface import TO_NEAREST, TOWARD_ZERO
from shadergen.emulator._options import Deviation
from shadergen.emulator.translate._graph import Words
from shadergen.emulator.translate._numbers import Float, Int, Number
from shadergen.emulator.translate._translator import HANDLERS, Translator, joined, translates
from shadergen.emulator.translate.instructions._componentwise import componentwise
from shadergen.emulator.translate.instructions._integers import WIDE_FIELD
from shadergen.spirv import Instruction

_OPEN_ROUNDINGS = {"f16": Deviation.HALF_ROUNDING, "bf16": Deviation.BF16_ROUNDING}


@translates("OpUConvert", "OpSConvert", "OpConvertUToPtr", "OpConvertPtrToU")
def _resize(t: Translator, i: Instruction) -> Words:
    return joined(x.resized(t.types[i.type].bits, signed=i.op == "OpSConvert") for x in t.ints(i.args[0]))


def declared_rounding(t: Translator, i: Instruction, format: str, bits: int) -> int | None:
    if mode := t.module.decorations.get(i.result, {}).get("FPRoundingMode"):
        return mode[0] & 3
    modes = {"RoundingModeRTZ": TOWARD_ZERO, "RoundingModeRTE": TO_NEAREST}
    return next((mode for name, mode in modes.items() if format == f"f{bits}" and t.asks_for(name, bits)), None)


def _narrowed(t: Translator, i: Instruction, like: Float, x: Float) -> Float:
    rounding = declared_rounding(t, i, like.format, like.bits)
    saturates = "SaturatedToLargestFloat8NormalConversionEXT" in t.module.decorations.get(i.result, ())
    result = like.rounded(x, rounding or TO_NEAREST, saturates=saturates)
    if rounding is not None or like.format not in _OPEN_ROUNDINGS or x.bits < like.bits:
        return result
    return t.deviating(_OPEN_ROUNDINGS[like.format], result, lambda: like.rounded(x, TOWARD_ZERO))


@translates("OpFConvert", "OpConvertUToF", "OpConvertSToF")
def _to_float(t: Translator, i: Instruction) -> Words:
    type, graph, is_signed = t.types[i.type], t.graph, i.op == "OpConvertSToF"
    like, source = Float(graph, type.bits, (), type.scalar), "int" if is_signed else "uint"
    rounds_once = type.bits == 32 and not declared_rounding(t, i, like.format, 32)
    is_small = type.bits < 32 and like.format != "bf16"  # f32 is exact for every integer in its range

    def convert(t: Translator, x: Number) -> Float:
        if isinstance(x, Float):
            return _narrowed(t, i, like, x)
        whole = x.as_int()
        if ((rounds_once or is_small) and x.bits <= 32) or (x.bits <= 16 and type.bits <= 32):
            exact = Float(graph, 32, (graph.compute(f"{source}_to_float", whole.resized(32, signed=is_signed).word),))
        elif rounds_once:
            exact = Float(graph, 32, graph.compute_wide(f"{source}64_to_float", *x.words)[:1])
        else:
            words = whole.resized(64, signed=is_signed).words
            exact = Float(graph, 64, graph.compute_wide(f"{source}_to_float64", *words))
        return like.rounded(exact) if x.bits <= 8 else _narrowed(t, i, like, exact)  # every format holds a byte

    return componentwise(convert, t, i)


@translates("OpConvertFToU", "OpConvertFToS")
def _to_integer(t: Translator, i: Instruction) -> Words:
    bits, is_signed = t.types[i.type].bits, i.op == "OpConvertFToS"
    name, end = "int" if is_signed else "uint", 2.0 ** (bits - is_signed)

    def convert(t: Translator, given: Float) -> Int:
        x = given.as_double() if bits == 64 else given.widened()
        result = Int(t.graph, x.bits, x.ask(f"float_to_{name}")).resized(bits)
        is_inside = (x.apply("trunc") >= -end if is_signed else x > -1) & (x < end)
        return t.undefined_if(result, ~is_inside, f"a conversion to {name}{bits} of a float that is outside its range")

    return componentwise(convert, t, i)


def recut(scalars: Sequence[Number], bits: int) -> list[Int]:
    """The same bits, as integers of another width. Each bit stays as defined as it was."""
    graph, given = scalars[0].graph, min(scalars[0].bits, 32)
    parts, width = [Int(graph, given, (word,)) for word in joined(scalars)], min(bits, 32)
    if given > width:
        parts = [(part >> at).resized(width) for part in parts for at in range(0, given, width)]
    elif given < width:
        groups = [parts[at : at + width // given] for at in range(0, len(parts), width // given)]
        parts = [reduce(or_, [x.resized(width) << n * given for n, x in enumerate(group)]) for group in groups]
    if bits < 64:
        return parts
    return [Int(graph, 64, low.words + high.words) for low, high in zip(parts[::2], parts[1::2], strict=True)]


@translates("OpBitcast", "GLSL.PackDouble2x32", "GLSL.UnpackDouble2x32")
def _bitcast(t: Translator, i: Instruction) -> Words:
    bits = t.types[i.type].bits
    if min(bits, 32) == min(t.type(i.args[0]).bits, 32):
        return t.words(i.args[0])
    return joined(recut(t.numbers(i.args[0]), bits))


@translates("OpBitcastExtractEXT")
def _bitcast_extract(t: Translator, i: Instruction) -> Words:
    bits = t.types[i.type].bits

    def extract(t: Translator, base: Int, offset: Int) -> Int:
        return t.undefined_if((base >> offset).resized(bits), ~offset.test("ult", base.bits - bits + 1), WIDE_FIELD)

    return componentwise(extract, t, i)


def _pack(bits: int, lowest: int | None, t: Translator, i: Instruction) -> Words:
    """`lowest` is 0 for unorm, -1 for snorm and None for halves."""

    def encode(x: Float) -> Number:
        if lowest is None:
            return _narrowed(t, i, Float(t.graph, 16, ()), x)
        scaled = (x.apply("fmax", lowest).apply("fmin", 1) * (2 ** (bits + lowest) - 1)).apply("round")
        return Int(t.graph, 32, scaled.ask("float_to_int")).resized(bits)

    return joined(recut([encode(x) for x in t.floats(i.args[0])], 32))


def _unpack(bits: int, lowest: int | None, t: Translator, i: Instruction) -> Words:
    def decode(code: Int) -> Float:
        if lowest is None:
            return Float(t.graph, 16, code.words).widened()
        whole = Float(t.graph, 32, code.resized(32, signed=lowest < 0).apply("int_to_float").words)
        return (whole / ((1 << bits + lowest) - 1)).apply("fmax", -1)

    return joined(map(decode, recut(t.numbers(i.args[0]), bits)))


_PACKINGS = {
    "Snorm4x8": (8, -1),
    "Unorm4x8": (8, 0),
    "Snorm2x16": (16, -1),
    "Unorm2x16": (16, 0),
    "Half2x16": (16, None),
}
for _name, _format in _PACKINGS.items():
    HANDLERS[f"GLSL.Pack{_name}"] = partial(_pack, *_format)
    HANDLERS[f"GLSL.Unpack{_name}"] = partial(_unpack, *_format)
