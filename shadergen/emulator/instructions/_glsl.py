"""The arithmetic, geometry and packing of GLSL.std.450."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from shadergen.emulator._registry import as_signed, componentwise, instruction, on_values
from shadergen.emulator._values import Array, Value, columns, lift, signed, stacked, unsigned
from shadergen.emulator.instructions._arithmetic import dot
from shadergen.spirv._module import Instruction

if TYPE_CHECKING:
    from shadergen.emulator._machine import Machine


def _clamp(x: Array, low: Array, high: Array) -> Array:
    clamped: Array = np.minimum(np.maximum(x, low), high)
    return clamped


def _smooth_step(low: Array, high: Array, x: Array) -> Array:
    t = np.clip((x - low) / (high - low), 0, 1)
    smoothed: Array = t * t * (3 - 2 * t)
    return smoothed


def _highest_bit(a: Array) -> Array:
    """All ones if no bit is set."""
    for shift in (1, 2, 4, 8, 16, 32):
        a = a | a >> shift
    highest: Array = np.bitwise_count(a).astype(a.dtype) - 1
    return highest


# FMin and FMax may give either operand beside a NaN. Giving the NaN lets poison show.
_FUNCTIONS: dict[str, Callable[..., Array]] = {
    "Round": np.rint, "RoundEven": np.rint, "Trunc": np.trunc, "Floor": np.floor, "Ceil": np.ceil,
    "FAbs": np.abs, "SAbs": as_signed(np.abs), "FSign": np.sign, "SSign": as_signed(np.sign),
    "Radians": np.radians, "Degrees": np.degrees,
    "Sin": np.sin, "Cos": np.cos, "Tan": np.tan, "Asin": np.arcsin, "Acos": np.arccos, "Atan": np.arctan,
    "Sinh": np.sinh, "Cosh": np.cosh, "Tanh": np.tanh, "Asinh": np.arcsinh, "Acosh": np.arccosh,
    "Atanh": np.arctanh, "Atan2": np.arctan2,
    "Exp": np.exp, "Log": np.log, "Exp2": np.exp2, "Log2": np.log2, "Sqrt": np.sqrt,
    "FMin": np.minimum, "UMin": np.minimum, "SMin": as_signed(np.minimum), "NMin": np.fmin,
    "FMax": np.maximum, "UMax": np.maximum, "SMax": as_signed(np.maximum), "NMax": np.fmax,
    "FClamp": _clamp, "UClamp": _clamp, "SClamp": as_signed(_clamp),
    "NClamp": lambda x, low, high: np.fmin(np.fmax(x, low), high),
    "Pow": lambda x, y: np.where(x < 0, np.nan, np.power(x, y)),  # undefined for a negative base
    "Fract": lambda x: x - np.floor(x),
    "InverseSqrt": lambda x: 1 / np.sqrt(x),
    "FMix": lambda x, y, a: x * (1 - a) + y * a,
    "Step": lambda edge, x: (x >= edge).astype(x.dtype),
    "SmoothStep": _smooth_step,
    "Ldexp": lambda x, exponent: np.ldexp(x, signed(exponent).astype(np.int32)),
    "FindILsb": lambda a: _highest_bit(a & -a),
    "FindUMsb": _highest_bit,
    "FindSMsb": lambda a: _highest_bit(np.where(signed(a) < 0, ~a, a)),
}  # fmt: skip
componentwise({f"GLSL.{name}": function for name, function in _FUNCTIONS.items()})


@instruction("GLSL.Fma")
def _fma(m: "Machine", i: Instruction) -> Value:
    return lift((lambda a, b, c: a * b + c) if m.inexact else _fused, *[m.values[id] for id in i.args])


def _fused(a: Array, b: Array, c: Array) -> Array:
    if a.itemsize == 8:
        return _fused_double(a, b, c)
    product = np.multiply(a, b, dtype=np.float64)  # exact
    total: Array = product + c
    # Rounding twice goes wrong only from exactly half way, so step off it towards the true sum.
    if (halfway := unsigned(total).astype(np.uint32) << 3 == 1 << 31).any():
        error = _sum_error(product, c.astype(np.float64), total)
        total = np.where(halfway & (error != 0), np.nextafter(total, error * np.inf), total)
    return total.astype(a.dtype)


def _sum_error(a: Array, b: Array, total: Array) -> Array:
    from_b = total - a
    error: Array = (a - (total - from_b)) + (b - from_b)
    return error


def _fused_double(a: Array, b: Array, c: Array) -> Array:
    """The product's and the sum's rounding errors are added back, which is right to the last bit or so."""
    a_high, b_high = (x * (2**27 + 1) - (x * (2**27 + 1) - x) for x in (a, b))
    a_low, b_low, product = a - a_high, b - b_high, a * b
    lost = ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low
    total = product + c
    correction = _sum_error(product, c, total) + lost
    corrected: Array = np.where(np.isfinite(correction), total + correction, total)
    return corrected


@on_values("GLSL.ModfStruct")
def _modf(x: Value) -> Value:
    return lift(lambda x: np.modf(x)[0], x), lift(np.trunc, x)


@on_values("GLSL.FrexpStruct")
def _frexp(x: Value) -> Value:
    return lift(lambda x: np.frexp(x)[0], x), lift(lambda x: np.frexp(x)[1].astype(np.uint32), x)


@instruction("GLSL.Modf", "GLSL.Frexp")
def _split_through_pointer(m: "Machine", i: Instruction) -> Value:
    result, stored = (_modf if i.op == "GLSL.Modf" else _frexp)(m.values[i.args[0]])
    region, indices = m.values[i.args[1]]
    region.store(m, indices, stored)
    return result


@on_values("GLSL.Length")
def _length(x: Value) -> Value:
    return np.sqrt(dot(x, x))


@on_values("GLSL.Distance")
def _distance(a: Value, b: Value) -> Value:
    return _length(lift(np.subtract, a, b))


@on_values("GLSL.Normalize")
def _normalize(x: Value) -> Value:
    return lift(np.divide, x, _length(x))


@on_values("GLSL.Cross")
def _cross(a: Value, b: Value) -> Value:
    return tuple(a[n - 2] * b[n - 1] - a[n - 1] * b[n - 2] for n in range(3))


@on_values("GLSL.FaceForward")
def _face_forward(normal: Value, incident: Value, reference: Value) -> Value:
    return lift(lambda n, facing: np.where(facing, n, -n), normal, dot(reference, incident) < 0)


@on_values("GLSL.Reflect")
def _reflect(incident: Value, normal: Value) -> Value:
    return lift(lambda i, n, along: i - 2 * along * n, incident, normal, dot(normal, incident))


@on_values("GLSL.Refract")
def _refract(incident: Value, normal: Value, eta: Value) -> Value:
    along = dot(normal, incident)
    eta = eta.astype(along.dtype)
    k = 1 - eta * eta * (1 - along * along)
    return lift(lambda i, n: np.where(k < 0, 0, eta * i - (eta * along + np.sqrt(k)) * n), incident, normal)


def _cofactor(matrix: Value, column: int, row: int) -> Value:
    minor = tuple(c[:row] + c[row + 1 :] for n, c in enumerate(matrix) if n != column)
    return _determinant(minor) * (-1) ** (column + row)


@on_values("GLSL.Determinant")
def _determinant(matrix: Value) -> Value:
    if len(matrix) == 1:
        return matrix[0][0]
    return dot(matrix[0], tuple(_cofactor(matrix, 0, row) for row in range(len(matrix))))


@on_values("GLSL.MatrixInverse")
def _inverse(matrix: Value) -> Value:
    size, determinant = range(len(matrix)), _determinant(matrix)
    return tuple(tuple(_cofactor(matrix, row, column) / determinant for row in size) for column in size)


def _packing(name: str, packed: Any, scale: int = 0) -> None:
    """Registers Pack<name> and its inverse. `scale` is the integer that stands for 1.0, if one does."""
    double = name == "Double2x32"

    @on_values(f"GLSL.Pack{name}")
    def pack(vector: Value) -> Value:
        components = stacked(vector)
        if scale:
            components = np.rint(np.clip(components, -1 if name[0] == "S" else 0, 1) * scale)
        return components.astype(packed).view(np.float64 if double else np.uint32)[:, 0]

    @on_values(f"GLSL.Unpack{name}")
    def unpack(word: Value) -> Value:
        components = stacked([word]).view(packed).astype(np.uint32 if double else np.float32)
        return columns(np.maximum(components / scale, -1) if scale else components)


_packing("Snorm4x8", np.int8, 127)
_packing("Unorm4x8", np.uint8, 255)
_packing("Snorm2x16", np.int16, 32767)
_packing("Unorm2x16", np.uint16, 65535)
_packing("Half2x16", np.float16)
_packing("Double2x32", np.uint32)
