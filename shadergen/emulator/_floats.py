"""Floating-point arithmetic, and the ways in which Vulkan lets it differ from one GPU to the next."""

import enum

import numpy as np

from shadergen.arguments import is_float
from shadergen.emulator._values import Array, DType, unsigned


class Deviation(enum.Enum):
    """Something legal that the emulator does only when asked. The value completes "the result changes if ..."."""

    DIVISION = "division is inexact, as when it multiplies by a reciprocal"
    FMA = "fma is not fused"
    DENORMALS = "denormals are flushed to zero"
    HALF_ROUNDING = "conversions to f16 round toward zero"
    MEDIUMP = "mediump is computed in f16"
    ROUND = "round breaks a tie the other way"
    TANH = "tanh is computed by way of exp, which overflows"
    NAN_MIN_MAX = "min, max or clamp passes a NaN on"
    POLES = "pow, log, inversesqrt or atan gives NaN at zero, where GLSL does not define it"
    ORDER = "atomic operations and workgroups take effect in another order"


# For each float type: the bits below the sign, and those of the smallest normal number.
_MAGNITUDE = {2: 0x7FFF, 4: 0x7FFFFFFF, 8: 0x7FFFFFFFFFFFFFFF}
_SMALLEST_NORMAL = {"float16": 1 << 10, "bfloat16": 1 << 7, "float32": 1 << 23, "float64": 1 << 52}
_PIECE = 1 << 16  # elements that fit in the CPU's cache


def _below(array: Array, exponent: int) -> Array:
    """Where a number is not zero, and its biased exponent is less than `exponent`."""
    bits = unsigned(array)
    one = bits.dtype.type(1)  # subtracting it wraps zero round to the largest number
    return (bits & _MAGNITUDE[array.itemsize]) - one < _SMALLEST_NORMAL[array.dtype.name] * exponent - 1


def can_flush(dtype: DType) -> bool:
    return dtype.name in _SMALLEST_NORMAL


def has_tiny(array: Array) -> bool:
    """Whether it holds a denormal, or a number so small that subtracting its neighbour gives one.

    Any other way to a denormal rounds, which raises the processor's underflow flag. f16 is too narrow for this
    margin, so the results of its arithmetic are looked at one by one.
    """
    exponent = {2: 1, 4: 25, 8: 54}[array.itemsize]
    is_long = array.ndim == 1 and array.size >= 2 * _PIECE
    pieces = np.array_split(array, array.size // _PIECE) if is_long else [array]
    return any(np.count_nonzero(_below(piece, exponent)) for piece in pieces)


def flushed(array: Array) -> Array:
    denormal = _below(array, 1)
    if not np.count_nonzero(denormal):
        return array
    bits = unsigned(array)
    sign = bits & ~bits.dtype.type(_MAGNITUDE[array.itemsize])
    return np.where(denormal, sign, bits).view(array.dtype)


def as_half(array: Array) -> Array:
    return array.astype(np.float16).astype(np.float32) if array.dtype == np.float32 else array


def toward_zero(exact: Array, dtype: DType) -> Array:
    """`exact` in a narrower type, rounded toward zero."""
    nearest = exact.astype(dtype)
    too_far = np.abs(nearest.astype(np.float64)) > np.abs(exact.astype(np.float64))
    return (unsigned(nearest) - too_far.astype(unsigned(nearest).dtype)).view(dtype)


def differs(a: Array, b: Array) -> Array:
    """Two NaNs count as equal."""
    return (a != b) & ((a == a) | (b == b)) if is_float(a.dtype) else a != b


def sum_error(a: Array, b: Array, total: Array) -> Array:
    """What rounding lost of `a + b`."""
    from_b = total - a
    return (a - (total - from_b)) + (b - from_b)


def fused(a: Array, b: Array, c: Array) -> Array:
    """`a * b + c`, rounded once."""
    if a.itemsize == 8:
        return _fused_double(a, b, c)
    product = np.multiply(a, b, dtype=np.float64)  # exact
    total = product + c
    # Rounding twice goes wrong only from exactly half way, so step off it towards the true sum.
    halfway = unsigned(total).astype(np.uint32) << 3 == 1 << 31  # of the 29 bits that f32 drops, only the top is set
    if np.count_nonzero(halfway):
        error = sum_error(product, c.astype(np.float64), total)
        total = np.where(halfway & (error != 0), np.nextafter(total, error * np.inf), total)
    return total.astype(a.dtype)


def _fused_double(a: Array, b: Array, c: Array) -> Array:
    """The product's and the sum's rounding errors are added back, which is right to the last bit or so."""
    a_high, b_high = (x * (2**27 + 1) - (x * (2**27 + 1) - x) for x in (a, b))
    a_low, b_low, product = a - a_high, b - b_high, a * b
    lost = ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low
    total = product + c
    correction = sum_error(product, c, total) + lost
    return np.where(np.isfinite(correction), total + correction, total)
