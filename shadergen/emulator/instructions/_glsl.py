"""The componentwise functions of GLSL.std.450."""

import numpy as np

from shadergen.emulator._floats import Deviation, fused
from shadergen.emulator._lowering import Lowering, lowers
from shadergen.emulator._machine import Machine, Step
from shadergen.emulator._values import Array, Value, parts, signed
from shadergen.emulator.instructions._access import Place
from shadergen.emulator.instructions._arithmetic import exact_sum
from shadergen.emulator.instructions._operations import Function, Operation, lower_on_values, register
from shadergen.spirv import Instruction


def _clamp(x: Array, low: Array, high: Array) -> Array:
    return np.minimum(np.maximum(x, low), high)


def _clamp_numbers(x: Array, low: Array, high: Array) -> Array:
    return np.fmin(np.fmax(x, low), high)


def _smooth_step(low: Array, high: Array, x: Array) -> Array:
    t = np.clip((x - low) / (high - low), 0, 1)
    return t * t * (3 - 2 * t)


def _highest_bit(a: Array) -> Array:
    """All ones if no bit is set."""
    for shift in (1, 2, 4, 8, 16, 32):
        a = a | a >> shift
    return np.bitwise_count(a).astype(a.dtype) - 1


def _round_other_way(x: Array) -> Array:
    nearest = np.rint(x)
    return np.where(np.abs(x - nearest) == 0.5, x + (x - nearest), nearest)


def _tanh_by_exp(x: Array) -> Array:
    """Only the overflow of exp(2x) is imitated: the formula's rounding errors are for the case's tolerance to cover."""
    return np.where(np.isinf(np.exp(2 * np.abs(x))), np.nan, np.tanh(x))


def _with_domain(function: Function, outside: Function | None, what: str, pole: Function | None = None) -> Operation:
    """It is undefined `outside`. At a `pole` nearly all GPUs give the limit, so NaN there is only a deviation."""

    def with_pole(*xs: Array) -> Array:
        return np.where(pole(*xs), np.nan, function(*xs)) if pole else None

    alternatives = [(Deviation.POLES, with_pole)] if pole else []
    return Operation(function, "", [(outside, what)] if outside else [], alternatives)


def _of_positive(function: Function, name: str) -> Operation:
    return _with_domain(function, lambda x: x < 0, f"{name} of a negative number", lambda x: x == 0)


_INVERTED = [(lambda x, low, high: low > high, "a clamp whose lower bound is above its upper")]
_EDGES_OUT_OF_ORDER = "smoothstep with its edges out of order"
_FMA = Operation(
    fused, alternatives=[(Deviation.FMA, lambda a, b, c: a * b + c)], exact=lambda a, b, c: exact_sum(a * b, c)
)
_FUNCTIONS: dict[str, Operation | Function] = {
    "RoundEven": np.rint, "Trunc": np.trunc, "Floor": np.floor, "Ceil": np.ceil, "FAbs": np.abs, "FSign": np.sign,
    "Radians": np.radians, "Degrees": np.degrees, "Sin": np.sin, "Cos": np.cos, "Tan": np.tan, "Atan": np.arctan,
    "Sinh": np.sinh, "Cosh": np.cosh, "Asinh": np.arcsinh, "Exp": np.exp, "Exp2": np.exp2,
    "NMin": np.fmin, "NMax": np.fmax,
    "SAbs": Operation(np.abs, "i"),
    "SSign": Operation(np.sign, "i"),
    "Round": Operation(np.rint, alternatives=[(Deviation.ROUND, _round_other_way)]),
    "Tanh": Operation(np.tanh, alternatives=[(Deviation.TANH, _tanh_by_exp)]),
    "Asin": _with_domain(np.arcsin, lambda x: np.abs(x) > 1, "asin of a number outside -1 to 1"),
    "Acos": _with_domain(np.arccos, lambda x: np.abs(x) > 1, "acos of a number outside -1 to 1"),
    "Acosh": _with_domain(np.arccosh, lambda x: x < 1, "acosh of a number below 1"),
    "Atanh": _with_domain(np.arctanh, lambda x: abs(x) > 1, "atanh of a number outside -1 to 1", lambda x: abs(x) == 1),
    "Atan2": _with_domain(np.arctan2, None, "", lambda y, x: (x == 0) & (y == 0)),
    "Pow": _with_domain(np.power, lambda x, y: x < 0, "pow of a negative number", lambda x, y: (x == 0) & (y <= 0)),
    "Sqrt": _with_domain(np.sqrt, lambda x: x < 0, "sqrt of a negative number"),
    "Log": _of_positive(np.log, "log"),
    "Log2": _of_positive(np.log2, "log2"),
    "InverseSqrt": _of_positive(lambda x: 1 / np.sqrt(x), "inversesqrt"),
    "FMin": Operation(np.fmin, alternatives=[(Deviation.NAN_MIN_MAX, np.minimum)]),
    "FMax": Operation(np.fmax, alternatives=[(Deviation.NAN_MIN_MAX, np.maximum)]),
    "UMin": Operation(np.minimum, "u"),
    "UMax": Operation(np.maximum, "u"),
    "SMin": Operation(np.minimum, "i"),
    "SMax": Operation(np.maximum, "i"),
    "FClamp": Operation(_clamp_numbers, "", _INVERTED, [(Deviation.NAN_MIN_MAX, _clamp)]),
    "NClamp": Operation(_clamp_numbers, "", _INVERTED),
    "UClamp": Operation(_clamp, "u", _INVERTED),
    "SClamp": Operation(_clamp, "i", _INVERTED),
    "Fma": _FMA,
    "Fract": lambda x: x - np.floor(x),
    "FMix": lambda x, y, a: x * (1 - a) + y * a,
    "Step": lambda edge, x: (x >= edge).astype(x.dtype),
    "SmoothStep": _with_domain(_smooth_step, lambda low, high, x: low >= high, _EDGES_OUT_OF_ORDER),
    "Ldexp": Operation(lambda x, exponent: np.ldexp(x, exponent.astype(np.int32)), "i"),
    "FindILsb": Operation(lambda a: _highest_bit(a & -a), "u"),
    "FindUMsb": Operation(_highest_bit, "u"),
    "FindSMsb": Operation(lambda a: _highest_bit(np.where(signed(a) < 0, ~a, a)), "u"),
}  # fmt: skip
register({f"GLSL.{name}": function for name, function in _FUNCTIONS.items()})
register({"OpFmaKHR": Operation(fused, exact=_FMA.exact)})


@lowers("GLSL.ModfStruct", "GLSL.FrexpStruct", "GLSL.Modf", "GLSL.Frexp")
def _split(low: Lowering, i: Instruction) -> Step:
    """The two parts of a float come as a struct, or the second goes through a pointer."""
    is_struct, function = i.op.endswith("Struct"), np.modf if "Modf" in i.op else np.frexp
    layout = low.value_layout(low.types[i.type]) if is_struct else low.pointee_layout(i.args[1])

    def split(x: Value) -> Value:
        first, second = zip(*map(function, parts(x)), strict=True)
        return (*first, *(part.astype(layout.scalars[-1][1]) for part in second))

    both = lower_on_values(split, low, i._replace(args=i.args[:1]), lambda x: [(part,) for part in parts(x)] * 2)
    if is_struct:
        return both
    place, count = Place.of(low, i, i.args[1]), len(layout.scalars)

    def step(v: list[Value], m: Machine) -> Value:
        result = both(v, m)
        place.store(m, v[i.args[1]], result[count:])
        return result[:count] if count > 1 else result[0]

    return step
