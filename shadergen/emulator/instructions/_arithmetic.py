"""Arithmetic, logic, comparisons and integer dot products."""

import operator
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from shadergen.emulator._floats import Deviation, differs, sum_error
from shadergen.emulator._lowering import Lowering, lowers
from shadergen.emulator._machine import Machine, Step
from shadergen.emulator._values import (
    SIGNED,
    UNSIGNED,
    Array,
    Partial,
    Value,
    data_of,
    dtype_of,
    merge,
    parts,
    signed,
    stacked,
    unsigned,
    unstacked,
    whole_lanes,
)
from shadergen.emulator.instructions._operations import (
    Function,
    Operation,
    Shadow,
    componentwise,
    lower_on_values,
    register,
    scalar_compute,
    tainted,
)
from shadergen.spirv import Instruction

Arrays = Sequence[Array]
WIDE_FIELD = "a bit field that passes the end of its integer"
_ORDER: dict[str, Function] = {
    "LessThan": operator.lt,
    "LessThanEqual": operator.le,
    "GreaterThan": operator.gt,
    "GreaterThanEqual": operator.ge,
}
_ORDERED: dict[str, Function] = {**_ORDER, "Equal": operator.eq, "NotEqual": lambda a, b: (a < b) | (a > b)}


def and_shadow(data: Arrays, bits: Arrays) -> Array:
    """A defined 0 in either operand defines that bit of the result."""
    return bits[0] & (bits[1] | data[1]) | bits[1] & data[0]


def or_shadow(data: Arrays, bits: Arrays) -> Array:
    return and_shadow([~data[0], ~data[1]], bits)


def sum_shadow(data: Arrays, bits: Arrays) -> Array:
    """A carry spreads an undefined bit upward only."""
    either = bits[0] | bits[1]
    return either | -either


def _product_shadow(data: Arrays, bits: Arrays) -> Array:
    """As for a sum, but a defined 0 times anything is defined."""
    return sum_shadow(data, bits) * (((data[0] | bits[0]) != 0) & ((data[1] | bits[1]) != 0))


def _equality_shadow(data: Arrays, bits: Arrays) -> Array:
    """Two numbers that differ in a defined bit are known to be unequal."""
    either = bits[0] | bits[1]
    return whole_lanes((either != 0) & ((data[0] ^ data[1]) & ~either == 0), 1)


def _logical(shadow: Shadow) -> Shadow:
    return lambda data, bits: whole_lanes(shadow(data, bits) & 1 != 0, 1)


def _or_unordered(compare: Function) -> Function:
    return lambda a, b: compare(a, b) | (a != a) | (b != b)


def _remainder(a: Array, b: Array) -> Array:
    """NumPy divides by one number much faster than it takes a remainder."""
    return a % b if b.ndim else a - a // b * b


def _truncating_divide(a: Array, b: Array) -> Array:
    if not np.count_nonzero((a | b) < 0):
        return a // b
    return (a - np.fmod(a, b)) // b


def _overflows(a: Array, b: Array) -> Array:
    by_minus_one = b == -1
    return by_minus_one & (a == np.iinfo(a.dtype).min) if np.count_nonzero(by_minus_one) else by_minus_one


def _field(base: Array, offset: Array, count: Array) -> Array:
    """A mask of `count` bits from `offset`. NumPy shifts by the whole width to 0, as this needs."""
    return ~(~base.dtype.type(0) << count.astype(base.dtype)) << offset.astype(base.dtype)


def _insert(base: Array, bits: Array, offset: Array, count: Array) -> Array:
    field = _field(base, offset, count)
    return base & ~field | bits << offset.astype(base.dtype) & field


def _extract_signed(base: Array, offset: Array, count: Array) -> Array:
    spare = (base.itemsize * 8 - count).astype(base.dtype)
    return np.where(count == 0, 0, unsigned(signed(base << spare - offset.astype(base.dtype)) >> signed(spare)))


def _field_too_wide(base: Array, *others: Array) -> Array:
    return others[-2].astype(np.float64) + others[-1] > base.itemsize * 8


def _reverse(a: Array) -> Array:
    bits = np.unpackbits(np.ascontiguousarray(a).view(np.uint8)).reshape(a.size, -1)
    return np.packbits(bits[:, ::-1]).view(a.dtype).reshape(a.shape)


def _to_half_precision(a: Array) -> Array:
    rounded = a.astype(np.float16).astype(a.dtype)
    return np.where(np.abs(rounded) < np.finfo(np.float16).smallest_normal, rounded * 0, rounded)


def exact_sum(a: Array, b: Array) -> Array:
    """`a + b` in f64, nudged towards the true sum if it is inexact, so that it then rounds toward zero correctly."""
    error = sum_error(a, b, total := a + b)
    return np.where(np.abs(error) > 0, np.nextafter(total, error * np.inf), total)


def _by_reciprocal(a: Array, b: Array) -> Array:
    """Vulkan lets f64 be as inexact, but no GPU that has f64 divides it so."""
    return a / b if a.itemsize == 8 else (a * np.divide(1, b, dtype=np.float32)).astype(a.dtype)


def _shift(function: Function, reads: Any = "u") -> Operation:
    too_far = (lambda a, n: unsigned(n) >= a.itemsize * 8, "a shift by the width or more")
    return Operation(lambda a, n: function(a, n.astype(a.dtype, copy=False)), reads, [too_far], moves=1)


_BY_ZERO = (lambda a, b: b == 0, "an integer division by zero")
_MODULO_ZERO = (lambda a, b: b == 0, "a remainder of a division by zero")
_OF_NEGATIVE = (lambda a, b: (a | b) < 0, "% with a negative operand")
_PAST_THE_END = (_field_too_wide, WIDE_FIELD)
_MULTIPLY = Operation(operator.mul, exact=operator.mul)
_AND = Operation(operator.and_, shadow=_logical(and_shadow))
_OR = Operation(operator.or_, shadow=_logical(or_shadow))

register(
    {
        "OpIAdd": Operation(operator.add, shadow=sum_shadow),
        "OpISub": Operation(operator.sub, shadow=sum_shadow),
        "OpIMul": Operation(operator.mul, shadow=_product_shadow),
        "OpSNegate": operator.neg,
        "OpUDiv": Operation(operator.floordiv, "u", [_BY_ZERO]),
        "OpUMod": Operation(_remainder, "u", [_MODULO_ZERO]),
        "OpSDiv": Operation(_truncating_divide, "i", [_BY_ZERO, (_overflows, "the lowest integer divided by -1")]),
        "OpSRem": Operation(np.fmod, "i", [_MODULO_ZERO, _OF_NEGATIVE]),
        "OpSMod": Operation(_remainder, "i", [_MODULO_ZERO, _OF_NEGATIVE]),
        "OpFAdd": Operation(operator.add, exact=exact_sum),
        "OpFSub": Operation(operator.sub, exact=lambda a, b: exact_sum(a, -b)),
        "OpFMul": _MULTIPLY,
        "OpFDiv": Operation(operator.truediv, alternatives=[(Deviation.DIVISION, _by_reciprocal)]),
        "OpFNegate": operator.neg,
        "OpFRem": Operation(np.fmod, undefined=[_MODULO_ZERO]),
        "OpFMod": Operation(
            np.remainder,
            undefined=[_MODULO_ZERO],
            alternatives=[(Deviation.DIVISION, lambda a, b: a - b * np.floor(_by_reciprocal(a, b)))],
        ),
        "OpVectorTimesScalar": _MULTIPLY,
        "OpMatrixTimesScalar": _MULTIPLY,
        "OpQuantizeToF16": _to_half_precision,
        "OpNot": Operation(operator.invert, shadow=lambda data, bits: bits[0]),
        "OpBitwiseAnd": Operation(operator.and_, shadow=and_shadow),
        "OpBitwiseOr": Operation(operator.or_, shadow=or_shadow),
        "OpBitwiseXor": Operation(operator.xor, shadow=lambda data, bits: bits[0] | bits[1]),
        "OpShiftLeftLogical": _shift(operator.lshift, ""),
        "OpShiftRightLogical": _shift(operator.rshift),
        "OpShiftRightArithmetic": _shift(operator.rshift, "i"),
        "OpBitFieldInsert": Operation(_insert, "u", [_PAST_THE_END], moves=2),
        "OpBitFieldUExtract": Operation(
            lambda base, at, count: (base & _field(base, at, count)) >> at.astype(base.dtype),
            "u",
            [_PAST_THE_END],
            moves=1,
        ),
        "OpBitFieldSExtract": Operation(_extract_signed, "u", [_PAST_THE_END], moves=1),
        "OpBitReverse": Operation(_reverse, moves=1),
        "OpLogicalAnd": _AND,
        "OpLogicalOr": _OR,
        "OpLogicalNot": operator.invert,
        "OpLogicalEqual": operator.eq,
        "OpLogicalNotEqual": operator.ne,
        "OpIEqual": Operation(operator.eq, shadow=_equality_shadow),
        "OpINotEqual": Operation(operator.ne, shadow=_equality_shadow),
        "OpIsNan": np.isnan,
        "OpIsInf": np.isinf,
        **{f"OpU{name}": Operation(compare, "u") for name, compare in _ORDER.items()},
        **{f"OpS{name}": Operation(compare, "i") for name, compare in _ORDER.items()},
        **{f"OpFOrd{name}": compare for name, compare in _ORDERED.items()},
        **{f"OpFUnord{name}": _or_unordered(compare) for name, compare in _ORDERED.items()},
    }
)


def select(m: Machine, site: int, condition: Value, a: Value, b: Value) -> Value:
    """An undefined condition does no harm where both sides are the same."""
    where = data_of(condition)
    chosen = merge(where, a, b) if where.ndim else a if where else b
    if type(condition) is Partial:
        matters = differs(data_of(a), data_of(b)) | (type(a) is Partial or type(b) is Partial)
        return tainted(m, site, chosen, [Partial(where, condition.bits * matters, condition.origin)])
    return m.partial(chosen.data, chosen.bits, chosen.origin) if type(chosen) is Partial else chosen


@lowers("OpSelect")
def _select(low: Lowering, i: Instruction) -> Step:
    site, (condition, a, b) = i.site, i.args
    if low.types[i.type].kind == "pointer":
        return lambda v, m: merge(m.deciding(v[condition], site, "an address"), v[a], v[b])
    return componentwise(low, i.args, lambda m, *xs: select(m, site, *xs))


@lowers("OpAny", "OpAll")
def _any_or_all(low: Lowering, i: Instruction) -> Step:
    combine = scalar_compute(low, i._replace(op="OpLogicalOr", args=i.args * 2), _OR if i.op == "OpAny" else _AND)
    return lambda v, m: reduce(lambda a, b: combine(m, a, b), v[i.args[0]])


def _high_product(a: Array, b: Array) -> Array:
    wide: Any = object if a.itemsize == 8 else f"{a.dtype.kind}8"
    return np.asarray(a.astype(wide) * b.astype(wide) >> a.itemsize * 8).astype(a.dtype)


_WITH_HIGH_PART: dict[str, tuple[Function, Function]] = {
    "OpIAddCarry": (operator.add, lambda a, b: (a + b < a).astype(a.dtype)),
    "OpISubBorrow": (operator.sub, lambda a, b: (a < b).astype(a.dtype)),
    "OpUMulExtended": (operator.mul, _high_product),
    "OpSMulExtended": (operator.mul, lambda a, b: _high_product(signed(a), signed(b)).view(a.dtype)),
}


@lowers(*_WITH_HIGH_PART)
def _with_high_part(low: Lowering, i: Instruction) -> Step:
    halves = _WITH_HIGH_PART[i.op]
    return lower_on_values(
        lambda a, b: tuple(x for half in halves for x in map(half, parts(a), parts(b))),
        low,
        i,
        lambda a, b: list(zip(parts(a), parts(b), strict=True)) * 2,
    )


@lowers("OpSDot", "OpUDot", "OpSUDot", "OpSDotAccSat", "OpUDotAccSat", "OpSUDotAccSat")
def _integer_dot(low: Lowering, i: Instruction) -> Step:
    dtype, signs = dtype_of(low.types[i.type]), i.op[2 : i.op.index("Dot")]
    wide = (UNSIGNED if signs == "U" else SIGNED)[dtype.itemsize]

    def widened(value: Value, sign: str) -> list[Array]:
        if type(value) is not tuple:  # four bytes packed in a word
            value = unstacked(stacked([value]).view(np.uint8))
        return [(signed(part) if sign == "S" else unsigned(part)).astype(wide) for part in value]

    def dot(a: Value, b: Value, *accumulator: Array) -> Array:
        total = reduce(operator.add, map(operator.mul, widened(a, signs[0]), widened(b, signs[-1])))
        return (saturating_add(total, accumulator[0].view(wide)) if accumulator else total).view(dtype)

    return lower_on_values(dot, low, i)


def saturating_add(a: Array, b: Array) -> Array:
    total, limits = a + b, np.iinfo(a.dtype)
    return np.where(b > 0, np.where(total < a, limits.max, total), np.where(total > a, limits.min, total))
