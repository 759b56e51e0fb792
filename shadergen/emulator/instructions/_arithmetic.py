"""Arithmetic, logic, comparisons, conversions and dot products."""

from collections.abc import Callable
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from shadergen.emulator._registry import as_signed, componentwise, converting, instruction, on_values
from shadergen.emulator._values import Array, Value, columns, dtype_of, lift, parts, signed, stacked, unsigned
from shadergen.spirv._module import Instruction

if TYPE_CHECKING:
    from shadergen.emulator._machine import Machine

_ORDER: dict[str, Callable[..., Array]] = {
    "LessThan": np.less,
    "LessThanEqual": np.less_equal,
    "GreaterThan": np.greater,
    "GreaterThanEqual": np.greater_equal,
}
_ORDERED: dict[str, Callable[..., Array]] = {**_ORDER, "Equal": np.equal, "NotEqual": lambda a, b: (a < b) | (a > b)}


def _or_unordered(compare: Callable[..., Array]) -> Callable[..., Array]:
    return lambda a, b: compare(a, b) | np.isnan(a) | np.isnan(b)


def _truncating_divide(a: Array, b: Array) -> Array:
    quotient: Array = (a - np.fmod(a, b)) // b
    return quotient


def _field(base: Array, offset: Array, count: Array) -> Array:
    """A mask of `count` bits from `offset`. NumPy shifts by the whole width to 0, as this needs."""
    field: Array = ~(~np.zeros(1, base.dtype) << count.astype(base.dtype)) << offset.astype(base.dtype)
    return field


def _insert(base: Array, bits: Array, offset: Array, count: Array) -> Array:
    field = _field(base, offset, count)
    inserted: Array = base & ~field | bits << offset.astype(base.dtype) & field
    return inserted


def _extract_signed(base: Array, offset: Array, count: Array) -> Array:
    spare = (base.itemsize * 8 - count).astype(base.dtype)
    return np.where(count == 0, 0, unsigned(signed(base << spare - offset.astype(base.dtype)) >> signed(spare)))


def _reverse(a: Array) -> Array:
    bits = np.unpackbits(np.ascontiguousarray(a).view(np.uint8)).reshape(a.size, -1)
    return np.packbits(bits[:, ::-1]).view(a.dtype)


def _to_half_precision(a: Array) -> Array:
    rounded = a.astype(np.float16).astype(a.dtype)
    return np.where(np.abs(rounded) < np.finfo(np.float16).smallest_normal, rounded * 0, rounded)


componentwise(
    {
        "OpIAdd": np.add,
        "OpISub": np.subtract,
        "OpIMul": np.multiply,
        "OpSNegate": np.negative,
        "OpUDiv": np.floor_divide,
        "OpUMod": np.remainder,
        "OpSDiv": as_signed(_truncating_divide),
        "OpSRem": as_signed(np.fmod),
        "OpSMod": as_signed(np.remainder),
        "OpFAdd": np.add,
        "OpFSub": np.subtract,
        "OpFMul": np.multiply,
        "OpFNegate": np.negative,
        "OpFRem": np.fmod,
        "OpFMod": np.remainder,
        "OpVectorTimesScalar": np.multiply,
        "OpMatrixTimesScalar": np.multiply,
        "OpQuantizeToF16": _to_half_precision,
        "OpNot": np.invert,
        "OpBitwiseAnd": np.bitwise_and,
        "OpBitwiseOr": np.bitwise_or,
        "OpBitwiseXor": np.bitwise_xor,
        "OpShiftLeftLogical": lambda a, n: a << n.astype(a.dtype, copy=False),
        "OpShiftRightLogical": lambda a, n: a >> n.astype(a.dtype, copy=False),
        "OpShiftRightArithmetic": as_signed(lambda a, n: a >> n.astype(a.dtype, copy=False)),
        "OpBitFieldInsert": _insert,
        "OpBitFieldUExtract": lambda base, at, count: (base & _field(base, at, count)) >> at.astype(base.dtype),
        "OpBitFieldSExtract": _extract_signed,
        "OpBitReverse": _reverse,
        "OpLogicalAnd": np.logical_and,
        "OpLogicalOr": np.logical_or,
        "OpLogicalNot": np.logical_not,
        "OpLogicalEqual": np.equal,
        "OpLogicalNotEqual": np.not_equal,
        "OpSelect": np.where,
        "OpIEqual": np.equal,
        "OpINotEqual": np.not_equal,
        "OpIsNan": np.isnan,
        "OpIsInf": np.isinf,
        **{f"OpU{name}": compare for name, compare in _ORDER.items()},
        **{f"OpS{name}": as_signed(compare) for name, compare in _ORDER.items()},
        **{f"OpFOrd{name}": compare for name, compare in _ORDERED.items()},
        **{f"OpFUnord{name}": _or_unordered(compare) for name, compare in _ORDERED.items()},
    }
)

converting(
    {
        "OpUConvert": lambda dtype, a: a.astype(dtype),
        "OpSConvert": lambda dtype, a: signed(a).astype(dtype),
        "OpFConvert": lambda dtype, a: a.astype(dtype),
        "OpConvertUToF": lambda dtype, a: a.astype(dtype),
        "OpConvertSToF": lambda dtype, a: signed(a).astype(dtype),
        "OpConvertFToU": lambda dtype, a: a.astype(dtype),
        "OpConvertFToS": lambda dtype, a: a.astype(f"i{dtype.itemsize}").view(dtype),
        "OpBitCount": lambda dtype, a: np.bitwise_count(a).astype(dtype),
    }
)


@instruction("OpFDiv")
def _divide(m: "Machine", i: Instruction) -> Value:
    loose = m.inexact and m.types[i.type].scalar == "f32"
    return lift((lambda a, b: a * (1 / b)) if loose else np.divide, *(m.values[id] for id in i.args))


@instruction("OpBitcast")
def _bitcast(m: "Machine", i: Instruction) -> Value:
    type, value = m.types[i.type], m.values[i.args[0]]
    dtype = dtype_of(type)
    if parts(value)[0].itemsize == dtype.itemsize:
        return lift(lambda a: a.view(dtype), value)
    recut = columns(stacked(parts(value)).view(dtype))
    return recut if type.count else recut[0]


@on_values("OpAny")
def _any(vector: Value) -> Value:
    return reduce(np.logical_or, vector)


@on_values("OpAll")
def _all(vector: Value) -> Value:
    return reduce(np.logical_and, vector)


@on_values("OpIAddCarry")
def _add_carry(a: Value, b: Value) -> Value:
    return lift(np.add, a, b), lift(lambda a, b: (a + b < a).astype(a.dtype), a, b)


@on_values("OpISubBorrow")
def _subtract_borrow(a: Value, b: Value) -> Value:
    return lift(np.subtract, a, b), lift(lambda a, b: (a < b).astype(a.dtype), a, b)


def _high_product(a: Array, b: Array) -> Array:
    wide: Any = object if a.itemsize == 8 else f"{a.dtype.kind}8"
    high: Array = (a.astype(wide) * b.astype(wide) >> a.itemsize * 8).astype(a.dtype)
    return high


@on_values("OpUMulExtended")
def _multiply_extended(a: Value, b: Value) -> Value:
    return lift(np.multiply, a, b), lift(_high_product, a, b)


@on_values("OpSMulExtended")
def _multiply_extended_signed(a: Value, b: Value) -> Value:
    return lift(np.multiply, a, b), lift(as_signed(_high_product), a, b)


@on_values("OpDot")
def dot(a: Value, b: Value) -> Value:
    return reduce(np.add, map(np.multiply, parts(a), parts(b)))


@instruction("OpSDot", "OpUDot", "OpSUDot", "OpSDotAccSat", "OpUDotAccSat", "OpSUDotAccSat")
def _integer_dot(m: "Machine", i: Instruction) -> Value:
    dtype, signs = dtype_of(m.types[i.type]), i.op[2 : i.op.index("Dot")]

    def widened(id: int, sign: str) -> Value:
        value = m.values[id]
        if type(value) is not tuple:  # four bytes packed in a word
            value = tuple(np.ascontiguousarray(value).view(np.uint8).reshape(-1, 4).T)
        return tuple((signed(part) if sign == "S" else part).astype(dtype) for part in value)

    product = dot(widened(i.args[0], signs[0]), widened(i.args[1], signs[-1]))
    if not i.op.endswith("Sat"):
        return product
    return (_saturating_add if signs == "U" else as_signed(_saturating_add))(product, m.values[i.args[2]])


def _saturating_add(a: Array, b: Array) -> Array:
    total, limits = a + b, np.iinfo(a.dtype)
    return np.where(b > 0, np.where(total < a, limits.max, total), np.where(total > a, limits.min, total))
