"""Conversions between types, bit casts, and packing."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from shadergen.emulator._floats import Deviation, can_flush, flushed, toward_zero
from shadergen.emulator._lowering import LOWERERS, Lowering, lowers
from shadergen.emulator._machine import Machine, Step
from shadergen.emulator._values import (
    SIGNED,
    UNSIGNED,
    Array,
    DType,
    Partial,
    Value,
    bits_of,
    data_of,
    dtype_of,
    parts,
    stacked,
    unstacked,
)
from shadergen.emulator.instructions._arithmetic import WIDE_FIELD
from shadergen.emulator.instructions._operations import (
    Compute,
    Function,
    Operation,
    deviating,
    flushes,
    lower_on_values,
    lower_operation,
    note_tiny,
    tainted,
    with_bits,
)
from shadergen.spirv import Instruction, Type

_TOWARD_ZERO = 1  # of FPRoundingMode


@lowers("OpUConvert", "OpSConvert", "OpConvertUToPtr", "OpConvertPtrToU")
def _resize(low: Lowering, i: Instruction) -> Step:
    dtype = low.dtype(i.result)
    operation = Operation(lambda a: a.astype(dtype), "i" if i.op == "OpSConvert" else "u", moves=1)
    return lower_operation(operation, low, i)


@lowers("OpBitCount")
def _bit_count(low: Lowering, i: Instruction) -> Step:
    dtype = low.dtype(i.result)
    return lower_operation(Operation(lambda a: np.bitwise_count(a).astype(dtype), "u"), low, i)


def _rounding(low: Lowering, i: Instruction, dtype: DType) -> tuple[Function, list[tuple[Deviation, Function]]]:
    """How the instruction narrows to a float type, and how else it may."""
    mode = low.module.decorations[i.result].get("FPRoundingMode")
    truncate = partial(toward_zero, dtype=dtype)
    if mode == (_TOWARD_ZERO,) or (not mode and low.asks_for("RoundingModeRTZ", dtype)):
        return truncate, []
    is_open = dtype == np.float16 and not mode and not low.asks_for("RoundingModeRTE", dtype)
    return lambda a: a.astype(dtype), [(Deviation.HALF_ROUNDING, truncate)] if is_open else []


@lowers("OpFConvert", "OpConvertUToF", "OpConvertSToF")
def _to_float(low: Lowering, i: Instruction) -> Step:
    function, alternatives = _rounding(low, i, low.dtype(i.result))
    return lower_operation(Operation(function, "i" if i.op == "OpConvertSToF" else "u", (), alternatives), low, i)


@lowers("OpConvertFToU", "OpConvertFToS")
def _to_integer(low: Lowering, i: Instruction) -> Step:
    dtype = low.dtype(i.result)
    target = (SIGNED if i.op == "OpConvertFToS" else UNSIGNED)[dtype.itemsize]
    lowest, end = np.float64(np.iinfo(target).min), np.float64(np.iinfo(target).max + 1)

    def outside(a: Array) -> Array:
        whole = np.trunc(a.astype(np.float64))
        return ~((whole >= lowest) & (whole < end))

    what = f"a conversion to {target.name} of a float that is outside its range"
    return lower_operation(Operation(lambda a: a.astype(target).view(dtype), undefined=[(outside, what)]), low, i)


def _recut(scalars: Sequence[Array], dtype: DType) -> tuple[Array, ...]:
    if scalars[0].itemsize == dtype.itemsize:
        return tuple([scalar.view(dtype) for scalar in scalars])
    return unstacked(stacked(scalars).view(dtype))


def reinterpret(m: Machine, site: int, scalars: Sequence[Value], dtype: DType) -> tuple[Value, ...]:
    """The same bits as scalars of another type. Each stays as defined as it was."""
    data = _recut([data_of(scalar) for scalar in scalars], dtype)
    for part in data if can_flush(dtype) else ():
        note_tiny(m, site, part)
    if Partial not in map(type, scalars):
        return data
    bits, given = _recut([bits_of(scalar) for scalar in scalars], UNSIGNED[dtype.itemsize]), len(scalars)
    sources = [scalars[n * given // len(data) :][: max(given // len(data), 1)] for n in range(len(data))]
    return tuple(with_bits(m, site, *result) for result in zip(data, bits, sources, strict=True))


def _recut_nibbles(bits: int, result: Type, value: Value) -> Value:
    """A 4-bit float is held in a byte of its own."""
    data = stacked(parts(value)).view(np.uint8)
    nibbles = data if bits == 4 else np.stack([data & 15, data >> 4], axis=-1).reshape(*data.shape[:-1], -1)
    data = nibbles if result.bits == 4 else nibbles[..., ::2] | nibbles[..., 1::2] << 4
    scalars = unstacked(data.view(dtype_of(result)))
    return scalars if result.parts else scalars[0]


@lowers("OpBitcastExtractEXT")
def _bitcast_extract(low: Lowering, i: Instruction) -> Step:
    dtype, bits = low.dtype(i.result), low.types[i.type].bits

    def extract(base: Array, offset: Array) -> Array:
        return (base >> offset.astype(base.dtype) & 2**bits - 1).astype(UNSIGNED[dtype.itemsize]).view(dtype)

    too_far = (lambda base, offset: offset > base.itemsize * 8 - bits, WIDE_FIELD)
    return lower_operation(Operation(extract, "u", [too_far], moves=1), low, i)


@lowers("OpBitcast", "GLSL.PackDouble2x32", "GLSL.UnpackDouble2x32")
def _bitcast(low: Lowering, i: Instruction) -> Step:
    dtype, site, source, is_composite = low.dtype(i.result), i.site, i.args[0], bool(low.types[i.type].parts)

    if 4 in (low.types[i.type].bits, low.type(source).bits):
        return lower_on_values(partial(_recut_nibbles, low.type(source).bits, low.types[i.type]), low, i)

    def step(v: list[Value], m: Machine) -> Value:
        result = reinterpret(m, site, parts(v[source]), dtype)
        return result if is_composite else result[0]

    if is_composite or low.type(source).parts or can_flush(dtype):
        return step
    return lambda v, m: step(v, m) if type(v[source]) is Partial else v[source].view(dtype)


def strictly(site: int, compute: Compute) -> Compute:
    """Lets `compute` take a scalar that may be undefined. One undefined bit makes the whole result so."""
    return lambda m, x: tainted(m, site, compute(m, x.data), [x]) if type(x) is Partial else compute(m, x)


def encoder(low: Lowering, i: Instruction, dtype: DType) -> Compute:
    """Turns an f32 into an f16, or into a normalised integer."""
    if dtype == np.float16:
        convert = deviating(low, i.site, *_rounding(low, i, dtype))
        return strictly(i.site, (lambda m, x: flushed(convert(m, x))) if flushes(low, dtype) else convert)
    lowest, scale = -1 if dtype.kind == "i" else 0, np.iinfo(dtype).max
    return strictly(i.site, lambda m, x: np.rint(np.fmin(np.fmax(x, lowest), 1) * scale).astype(dtype))


def decoder(low: Lowering, i: Instruction, dtype: DType) -> Compute:
    """The inverse of `encoder`."""
    if dtype == np.float16:
        flush: Callable[[Array], Array] = flushed if flushes(low, dtype) else lambda x: x
        return strictly(i.site, lambda m, x: flush(x).astype(np.float32))
    return strictly(i.site, lambda m, x: np.maximum(x.astype(np.float32) / np.iinfo(dtype).max, -1))


def _pack(packed: DType, low: Lowering, i: Instruction) -> Step:
    encode, dtype = encoder(low, i, packed), low.dtype(i.result)
    return lambda v, m: reinterpret(m, i.site, [encode(m, part) for part in v[i.args[0]]], dtype)[0]


def _unpack(packed: DType, low: Lowering, i: Instruction) -> Step:
    decode = decoder(low, i, packed)
    return lambda v, m: tuple([decode(m, part) for part in reinterpret(m, i.site, [v[i.args[0]]], packed)])


for _name, _code in {
    "Snorm4x8": "i1",
    "Unorm4x8": "u1",
    "Snorm2x16": "i2",
    "Unorm2x16": "u2",
    "Half2x16": "f2",
}.items():
    LOWERERS[f"GLSL.Pack{_name}"] = partial(_pack, np.dtype(_code))
    LOWERERS[f"GLSL.Unpack{_name}"] = partial(_unpack, np.dtype(_code))
