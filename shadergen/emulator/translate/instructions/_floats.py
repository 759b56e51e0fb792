"""Arithmetic on floats: where it is undefined, and what else Vulkan would let it give."""

import math
from collections.abc import Callable
from functools import partial

from shadergen.emulator._interface import TOWARD_ZERO
from shadergen.emulator._options import Deviation
from shadergen.emulator.translate._graph import Words
from shadergen.emulator.translate._numbers import Float, Int, Number, Term
from shadergen.emulator.translate._translator import Translator, joined, translates
from shadergen.emulator.translate.instructions._access import store
from shadergen.emulator.translate.instructions._componentwise import Function, componentwise, register, shortcut
from shadergen.emulator.translate.instructions._integers import MODULO_ZERO
from shadergen.spirv import Instruction

_FAR_FROM_ZERO = 100  # Vulkan bounds the error of sin and cos only up to pi, but GPUs stay close well beyond that


def _exact(name: str, t: Translator, a: Float, *others: Float) -> Float:
    """One of the operations that the module may ask to have rounded toward zero."""
    if not t.asks_for("RoundingModeRTZ", a.bits):
        return a.apply(name, *others)
    x, y, *z = [operand.as_double() for operand in (a, *others)]
    exact = x.apply("fadd_odd", y if name == "fadd" else -y) if name in ("fadd", "fsub") else x * y
    return a.rounded(exact.apply("fadd_odd", *z) if z else exact, TOWARD_ZERO)


def _signed(term: Term) -> Float:
    return -term.value if term.is_negated else term.value


def _sum(name: str, t: Translator, a: Float, b: Float) -> Float:
    """Where one term is itself a sum, a compiler may cancel equal terms, or add in another order."""
    total, terms = _exact(name, t, a, b), (Term(a), Term(b, name == "fsub"))
    if (a.words in t.sums or b.words in t.sums) and t.may_deviate(Deviation.REGROUPING):
        for inner, outer in (terms, terms[::-1]):
            parts = [Term(x, is_negated ^ inner.is_negated) for x, is_negated in t.sums.get(inner.value.words, ())]
            for x, y in zip(parts, parts[::-1], strict=True):
                if x.value.words == outer.value.words and x.is_negated != outer.is_negated:
                    return t.deviating(Deviation.REGROUPING, total, partial(_signed, y))
        if first := t.sums.get(a.words):
            total = t.deviating(Deviation.REGROUPING, total, lambda: first[0].value + _signed(first[1]).apply(name, b))
    t.sums[total.words] = terms
    return total


@translates("OpFAdd", "OpFSub")
def _sums(t: Translator, i: Instruction) -> Words:
    is_precise = "NoContraction" in t.module.decorations.get(i.result, ())
    return componentwise(partial(_exact if is_precise else _sum, i.op[2:].lower()), t, i)


def _by_reciprocal(a: Float, b: Float) -> Float:
    return a.rounded(a.widened() * (1 / b.widened()))


def _divide(t: Translator, a: Float, b: Float) -> Float:
    """Vulkan lets f64 be as inexact, but no GPU that has f64 divides it so."""
    return a / b if a.bits == 64 else t.deviating(Deviation.DIVISION, a / b, lambda: _by_reciprocal(a, b))


def _modulo(t: Translator, a: Float, b: Float) -> Float:
    rest = a.apply("frem", b)
    exact = (rest + b).where(((rest < 0) ^ (b < 0)) & rest.test("fne", 0), rest)
    result = t.deviating(Deviation.DIVISION, exact, lambda: a - b * _by_reciprocal(a, b).apply("floor"))
    return t.undefined_if(result, b.test("feq", 0), MODULO_ZERO)


def _flushed(t: Translator, x: Float) -> Float:
    """For an operation that otherwise only changes the sign bit."""
    return x * 1 if t.program.flushed & x.bits // 8 else x


def _to_half_precision(t: Translator, x: Float) -> Float:
    rounded = Float(t.graph, 16, ()).rounded(x).widened()
    return x.like(x.sign_bit().words).where(abs(rounded) < 2**-14, rounded)


def _with_domain(
    name: str, outside: Callable[..., Int] | None, cause: str, pole: Callable[..., Int] | None
) -> Function:
    """It is undefined `outside`. At a `pole` nearly all GPUs give the limit, so NaN there is only a deviation."""

    def function(t: Translator, x: Float, *others: Float) -> Float:
        plain = x.rounded(1 / x.widened().apply("sqrt")) if name == "inversesqrt" else x.apply(name, *others)
        result = plain
        if pole:
            result = t.deviating(Deviation.POLES, plain, lambda: x.of(math.nan).where(pole(x, *others), plain))
            result = t.left_open(result, partial(pole, x, *others), Deviation.POLES)
        return t.undefined_if(result, outside(x), cause) if outside else result

    return function


def _of_positive(name: str) -> Function:
    return _with_domain(name, lambda x: x < 0, f"{name} of a negative number", lambda x: x.test("feq", 0))


def _of_fraction(name: str, pole: Callable[..., Int] | None = None) -> Function:
    return _with_domain(name, lambda x: abs(x) > 1, f"{name} of a number outside -1 to 1", pole)


def _round(t: Translator, x: Float) -> Float:
    nearest = x.apply("round")
    return t.deviating(
        Deviation.ROUND, nearest, lambda: (x + (x - nearest)).where(abs(x - nearest).test("feq", 0.5), nearest)
    )


def _tanh(t: Translator, x: Float) -> Float:
    """Only the overflow of exp(2x) is imitated: the formula's rounding errors are for the case's tolerance to cover."""
    plain = x.apply("tanh")
    return t.deviating(
        Deviation.TANH, plain, lambda: x.of(math.nan).where((abs(x) * 2).apply("exp").is_infinite(), plain)
    )


def _periodic(name: str, t: Translator, x: Float) -> Float:
    def by_turns() -> Float:
        turns = x.widened() * (0.5 / math.pi)
        return x.rounded(((turns - turns.apply("round")) * math.tau).apply(name)).where(abs(x) > _FAR_FROM_ZERO, plain)

    return t.deviating(Deviation.SIN_COS, plain := x.apply(name), by_turns)


def _pick(name: str, t: Translator, a: Float, b: Float) -> Float:
    plain = a.apply(name, b)
    result = t.deviating(Deviation.NAN_MIN_MAX, plain, lambda: a.of(math.nan).where(a.is_nan() | b.is_nan(), plain))
    return t.left_open(result, lambda: a.is_nan() ^ b.is_nan(), Deviation.NAN_MIN_MAX)


def _in_order(t: Translator, result: Float, low: Float, high: Float) -> Float:
    return t.undefined_if(result, low > high, "a clamp whose lower bound is above its upper")


def _smooth_step(t: Translator, low: Float, high: Float, x: Float) -> Float:
    part = ((x - low) / (high - low)).apply("fmax", 0).apply("fmin", 1)
    return t.undefined_if(part * part * (3 - part * 2), low >= high, "smoothstep with its edges out of order")


def _scaled(t: Translator, x: Float, exponent: Int) -> Float:
    limited = exponent.resized(64, signed=True).apply_signed("smax", -4096).apply_signed("smin", 4096)
    double = x.as_double()
    result = x.rounded(double.like(t.graph.compute_wide("ldexp64", *double.words, *limited.words)))
    return t.undefined_if(result, result.is_infinite() & ~x.is_infinite(), "ldexp whose result is too large")


def _applying(name: str) -> Function:
    return lambda t, x, *others: x.apply(name, *others)


def _multiply(t: Translator, a: Number, b: Number) -> Number:
    """A cooperative matrix of integers may be scaled too."""
    return _exact("fmul", t, a, b) if isinstance(a, Float) and isinstance(b, Float) else a.as_int() * b.as_int()


_ORDERED: dict[str, Callable[[Float, Float], Int]] = {
    "LessThan": lambda a, b: a < b,
    "LessThanEqual": lambda a, b: a <= b,
    "GreaterThan": lambda a, b: a > b,
    "GreaterThanEqual": lambda a, b: a >= b,
    "Equal": lambda a, b: a.test("feq", b),
    "NotEqual": lambda a, b: (a < b) | (a > b),
}
_UNORDERED: dict[str, Callable[[Float, Float], Int]] = {
    "LessThan": lambda a, b: ~(a >= b),
    "LessThanEqual": lambda a, b: ~(a > b),
    "GreaterThan": lambda a, b: ~(a <= b),
    "GreaterThanEqual": lambda a, b: ~(a < b),
    "Equal": lambda a, b: ~((a < b) | (a > b)),
    "NotEqual": lambda a, b: a.test("fne", b),
}
for _prefix, _tests in (("OpFOrd", _ORDERED), ("OpFUnord", _UNORDERED)):
    register({name: partial(lambda test, t, a, b: test(a, b), test) for name, test in _tests.items()}, _prefix)
register(
    {
        **dict.fromkeys(("OpFMul", "OpVectorTimesScalar", "OpMatrixTimesScalar"), _multiply),
        "OpFDiv": _divide,
        "OpFNegate": lambda t, x: -_flushed(t, x),
        "OpFRem": lambda t, a, b: t.undefined_if(a.apply("frem", b), b.test("feq", 0), MODULO_ZERO),
        "OpFMod": _modulo,
        "OpFmaKHR": partial(_exact, "fma"),
        "OpQuantizeToF16": _to_half_precision,
        "OpIsNan": lambda t, x: x.is_nan(),
        "OpIsInf": lambda t, x: x.is_infinite(),
    }
)
shortcut({"OpFMul": "fmul", "OpFOrdLessThan": "flt", "OpFOrdEqual": "feq"})
register(
    {
        **{name: _applying(name.lower()) for name in ("Trunc", "Floor", "Ceil", "Tan", "Atan", "Exp", "Exp2")},
        **{name: _applying(name.lower()) for name in ("Sinh", "Cosh", "Asinh")},
        "RoundEven": _applying("round"),
        "Round": _round,
        "FAbs": lambda t, x: abs(_flushed(t, x)),
        "FSign": lambda t, x: x.of(1).where(x > 0, x.of(-1).where(x < 0, x.of(0).where(x.is_nan(), x * 0))),
        "Fract": lambda t, x: x - x.apply("floor"),
        "Radians": lambda t, x: x.rounded(x.widened() * (math.pi / 180)),
        "Degrees": lambda t, x: x.rounded(x.widened() * (180 / math.pi)),
        "Sin": partial(_periodic, "sin"),
        "Cos": partial(_periodic, "cos"),
        "Tanh": _tanh,
        "Asin": _of_fraction("asin"),
        "Acos": _of_fraction("acos"),
        "Atanh": _of_fraction("atanh", lambda x: abs(x).test("feq", 1)),
        "Acosh": _with_domain("acosh", lambda x: x < 1, "acosh of a number below 1", None),
        "Atan2": _with_domain("atan2", None, "", lambda y, x: x.test("feq", 0) & y.test("feq", 0)),
        "Pow": _with_domain(
            "pow", lambda x: x < 0, "pow of a negative number", lambda x, y: x.test("feq", 0) & (y <= 0)
        ),
        "Sqrt": _with_domain("sqrt", lambda x: x < 0, "sqrt of a negative number", None),
        "Log": _of_positive("log"),
        "Log2": _of_positive("log2"),
        "InverseSqrt": _of_positive("inversesqrt"),
        "NMin": _applying("fmin"),
        "NMax": _applying("fmax"),
        "FMin": partial(_pick, "fmin"),
        "FMax": partial(_pick, "fmax"),
        "NClamp": lambda t, x, low, high: _in_order(t, x.apply("fmax", low).apply("fmin", high), low, high),
        "FClamp": lambda t, x, low, high: _in_order(t, _pick("fmin", t, _pick("fmax", t, x, low), high), low, high),
        "Fma": lambda t, a, b, c: t.deviating(Deviation.FMA, _exact("fma", t, a, b, c), lambda: a * b + c),
        "FMix": lambda t, x, y, a: x * (1 - a) + y * a,
        "Step": lambda t, edge, x: x.of(0).where(x < edge, x.of(1)),
        "SmoothStep": _smooth_step,
        "Ldexp": _scaled,
    },
    "GLSL.",
)


def _whole_and_fraction(x: Float, bits: int) -> tuple[Number, Number]:
    whole = x.apply("trunc")
    return x.like((abs(x.of(0).where(x.is_infinite(), x - whole)).as_int() | x.sign_bit()).words), whole


def _fraction_and_exponent(x: Float, bits: int) -> tuple[Number, Number]:
    return x.apply("fraction"), Int(x.graph, 32, x.ask("exponent")[:1]).resized(bits, signed=True)


@translates("GLSL.ModfStruct", "GLSL.FrexpStruct", "GLSL.Modf", "GLSL.Frexp")
def _split(t: Translator, i: Instruction) -> Words:
    """The two parts of a float come as a struct, or the second goes through a pointer."""
    is_struct, split = i.op.endswith("Struct"), _whole_and_fraction if "Modf" in i.op else _fraction_and_exponent
    bits = (t.types[i.type].parts[1] if is_struct else t.types[t.type(i.args[1]).pointee]).bits
    first, second = zip(*[split(x, bits) for x in t.floats(i.args[0])], strict=True)
    if is_struct:
        return joined(first + second)
    store(t, i.args[1], joined(second))
    return joined(first)
