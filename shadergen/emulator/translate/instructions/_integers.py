"""Arithmetic, logic and comparisons on integers and booleans."""

from collections.abc import Callable
from functools import partial, reduce
from operator import add, and_, or_

from shadergen.emulator.translate._graph import Words
from shadergen.emulator.translate._numbers import Int
from shadergen.emulator.translate._program import Condition
from shadergen.emulator.translate._translator import Translator, joined, translates
from shadergen.emulator.translate.instructions._componentwise import Function, componentwise, register, shortcut
from shadergen.findings import Finding
from shadergen.spirv import Instruction

WIDE_FIELD = "a bit field that passes the end of its integer"
MODULO_ZERO = "a remainder of a division by zero"
_BY_ZERO = "an integer division by zero"
_DIVIDES_BY_ZERO = Finding(
    "undefined",
    "divides an integer by zero; a compiler may take it that this never happens, even where the result is not used",
    severity="warning",
    cause="division_by_zero",
)


def _divided(t: Translator, result: Int, divisor: Int, cause: str) -> Int:
    is_zero = divisor.test("eq", 0)
    if not t.is_declaring:
        t.report_if(is_zero, Condition(finding=_DIVIDES_BY_ZERO, cause=cause))
    return t.undefined_if(result, is_zero, cause)


def _signed_quotient(t: Translator, a: Int, b: Int) -> Int:
    overflows = b.test("eq", -1) & a.test("eq", 1 << a.bits - 1)
    result = t.undefined_if(a.apply_signed("sdiv", b), overflows, "the lowest integer divided by -1")
    return _divided(t, result, b, _BY_ZERO)


def _signed_remainder(t: Translator, a: Int, b: Int) -> Int:
    result = t.undefined_if(a.apply_signed("srem", b), a.test("slt", 0) | b.test("slt", 0), "% with a negative operand")
    return _divided(t, result, b, MODULO_ZERO)


def _signed_modulo(t: Translator, a: Int, b: Int) -> Int:
    """Its sign is the divisor's. Though it is undefined then, that is what most GPUs give."""
    rest = _signed_remainder(t, a, b)
    return rest + b.where((a ^ b).test("slt", 0) & a.apply_signed("srem", b).test("ne", 0), b.of(0))


def _shift(name: str, t: Translator, a: Int, count: Int) -> Int:
    return t.undefined_if(a.shifted(name, count), ~count.test("ult", a.bits), "a shift by the width or more")


def _in_field(t: Translator, result: Int, offset: Int, count: Int) -> Int:
    offset, count = offset.resized(32), count.resized(32)
    fits = offset.test("ult", result.bits + 1) & count.test("ule", offset.of(result.bits) - offset)
    return t.undefined_if(result, ~fits, WIDE_FIELD)


def low_bits(like: Int, count: Int) -> Int:
    return ~(like.of(-1) << count)


def _insert(t: Translator, base: Int, bits: Int, offset: Int, count: Int) -> Int:
    field = low_bits(base, count) << offset
    return _in_field(t, base & ~field | bits << offset & field, offset, count)


def _extract_signed(t: Translator, base: Int, offset: Int, count: Int) -> Int:
    spare = t.integer(base.bits) - count.resized(32)
    field = (base << spare - offset.resized(32)).shifted("sar", spare)
    return _in_field(t, base.of(0).where(count.test("eq", 0), field), offset, count)


def _halves(a: Int) -> list[Int]:
    return [Int(a.graph, 32, (word,)) for word in a.resized(max(a.bits, 32)).words]


def _reversed(t: Translator, a: Int) -> Int:
    halves = [half.apply("reverse") for half in _halves(a)][::-1]
    return a.like(joined(halves) if a.bits >= 32 else (halves[0] >> 32 - a.bits).words)


def highest_bit(a: Int) -> Int:
    """In 32 bits; -1 if no bit is set."""
    low, *high = [half.apply("highest_bit") for half in _halves(a)]
    return low.where(high[0].test("eq", -1), high[0] + 32) if high else low


def lowest_bit(a: Int) -> Int:
    return highest_bit(a & -a)


def _clamp(sign: str, t: Translator, x: Int, low: Int, high: Int) -> Int:
    apply = Int.apply_signed if sign == "s" else Int.apply
    result = apply(apply(x, f"{sign}max", low), f"{sign}min", high)
    return t.undefined_if(result, high.test(f"{sign}lt", low), "a clamp whose lower bound is above its upper")


def _applying(name: str) -> Function:
    return lambda t, a, b: a.apply_signed(name, b) if name in ("smin", "smax") else a.apply(name, b)


def _testing(name: str, is_swapped: bool = False) -> Function:
    return lambda t, a, b: b.test(name, a) if is_swapped else a.test(name, b)


_ARITHMETIC = {
    "OpIAdd": "add", "OpISub": "sub", "OpIMul": "mul", "OpBitwiseAnd": "and", "OpBitwiseOr": "or",
    "OpBitwiseXor": "xor", "OpLogicalAnd": "and", "OpLogicalOr": "or", "OpLogicalNotEqual": "xor",
    "GLSL.UMin": "umin", "GLSL.UMax": "umax", "GLSL.SMin": "smin", "GLSL.SMax": "smax",
}  # fmt: skip
_COMPARISONS = {
    "OpIEqual": "eq", "OpINotEqual": "ne", "OpLogicalEqual": "eq", "OpULessThan": "ult", "OpULessThanEqual": "ule",
    "OpSLessThan": "slt", "OpSLessThanEqual": "sle", "OpPtrEqual": "eq", "OpPtrNotEqual": "ne",
}  # fmt: skip
register({op: _applying(name) for op, name in _ARITHMETIC.items()})
register({op: _testing(name) for op, name in _COMPARISONS.items()})
register({op.replace("Less", "Greater"): _testing(name, True) for op, name in _COMPARISONS.items() if "Less" in op})
shortcut(_ARITHMETIC | _COMPARISONS)
register(
    {
        "OpSNegate": lambda t, a: -a,
        "OpNot": lambda t, a: ~a,
        "OpLogicalNot": lambda t, a: ~a,
        "OpUDiv": lambda t, a, b: _divided(t, a.apply("udiv", b), b, _BY_ZERO),
        "OpUMod": lambda t, a, b: _divided(t, a.apply("umod", b), b, MODULO_ZERO),
        "OpSDiv": _signed_quotient,
        "OpSRem": _signed_remainder,
        "OpSMod": _signed_modulo,
        "OpShiftLeftLogical": partial(_shift, "shl"),
        "OpShiftRightLogical": partial(_shift, "shr"),
        "OpShiftRightArithmetic": partial(_shift, "sar"),
        "OpBitFieldInsert": _insert,
        "OpBitFieldUExtract": lambda t, base, at, count: _in_field(t, base >> at & low_bits(base, count), at, count),
        "OpBitFieldSExtract": _extract_signed,
        "OpBitReverse": _reversed,
        "GLSL.SAbs": lambda t, a: a.apply_signed("smax", -a),
        "GLSL.SSign": lambda t, a: a.apply_signed("smax", -1).apply_signed("smin", 1),
        "GLSL.UClamp": partial(_clamp, "u"),
        "GLSL.SClamp": partial(_clamp, "s"),
    }
)

_COUNTS: dict[str, Callable[[Int], Int]] = {
    "OpBitCount": lambda a: reduce(add, [half.apply("count_bits") for half in _halves(a)]),
    "GLSL.FindILsb": lowest_bit,
    "GLSL.FindUMsb": highest_bit,
    "GLSL.FindSMsb": lambda a: highest_bit(a ^ a.shifted("sar", a.bits - 1)),
}


@translates(*_COUNTS)
def _count(t: Translator, i: Instruction) -> Words:
    return componentwise(lambda t, a: _COUNTS[i.op](a).resized(t.types[i.type].bits, signed=True), t, i)


@translates("OpAny", "OpAll")
def _any_or_all(t: Translator, i: Instruction) -> Words:
    return reduce(or_ if i.op == "OpAny" else and_, t.ints(i.args[0])).words


def _high_product(a: Int, b: Int, signed: bool) -> Int:
    if a.bits >= 32:
        return a.apply("smul_high" if signed else "umul_high", b)
    return (a.resized(32, signed=signed) * b.resized(32, signed=signed) >> a.bits).resized(a.bits)


_WITH_HIGH_PART = {
    "OpIAddCarry": lambda a, b: (a + b, a.of(1).where((a + b).test("ult", a), a.of(0))),
    "OpISubBorrow": lambda a, b: (a - b, a.of(1).where(a.test("ult", b), a.of(0))),
    "OpUMulExtended": lambda a, b: (a * b, _high_product(a, b, False)),
    "OpSMulExtended": lambda a, b: (a * b, _high_product(a, b, True)),
}


@translates(*_WITH_HIGH_PART)
def _with_high_part(t: Translator, i: Instruction) -> Words:
    low, high = zip(*map(_WITH_HIGH_PART[i.op], t.ints(i.args[0]), t.ints(i.args[1])), strict=True)
    return joined(low + high)


def saturating_sum(a: Int, b: Int, signed: bool) -> Int:
    total = a + b
    if not signed:
        return a.of(-1).where(total.test("ult", a), total)
    limit = a.shifted("sar", a.bits - 1) ^ (1 << a.bits - 1) - 1
    return limit.where(((a ^ total) & (b ^ total)).test("slt", 0), total)


@translates("OpSDot", "OpUDot", "OpSUDot", "OpSDotAccSat", "OpUDotAccSat", "OpSUDotAccSat")
def _dot(t: Translator, i: Instruction) -> Words:
    bits, signs = t.types[i.type].bits, i.op[2 : i.op.index("Dot")]
    a, b = t.ints(i.args[0]), t.ints(i.args[1])
    if len(a) == 1:  # four bytes, packed
        total = a[0].apply(f"{signs.lower()}dot", b[0]).resized(bits, signed=signs != "U")
    else:
        pairs = zip(a, b, strict=True)
        total = reduce(
            add, [x.resized(bits, signed=signs[0] == "S") * y.resized(bits, signed=signs[-1] == "S") for x, y in pairs]
        )
    return (saturating_sum(total, t.ints(i.args[2])[0], signs != "U") if "Sat" in i.op else total).words
