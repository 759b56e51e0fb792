"""Compares an output with what was expected."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shadergen.arguments import is_float
from shadergen.base.errors import ArgumentError
from shadergen.verify.cases import Expect
from shadergen.verify.comparing._pattern import pattern_of

# For an output of this type, where a case gives no bound at all: rtol, and the largest and the least atol.
# The least is the smallest normal number, below which a GPU may flush; for the narrow types, the smallest of all.
_DEFAULT_BOUNDS = {
    "float16": (1e-3, 1e-4, 2.0**-24), "bfloat16": (8e-3, 1e-3, 2.0**-126),
    "float32": (1e-5, 1e-6, 2.0**-126), "float64": (1e-12, 1e-13, 2.0**-1022),
    "float8_e4m3fn": (0.125, 2e-3, 2.0**-9), "float8_e5m2": (0.25, 2e-5, 2.0**-16),
}  # fmt: skip
_MAP_ROWS, _MAP_COLUMNS = 48, 96


class Element(NamedTuple):
    label: str  # such as dst[2, 3]
    offset: int  # in bytes


@dataclass(frozen=True)
class Comparison:
    error: float | None  # the largest absolute one, if it is finite
    problem: str | None = None
    picture: list[str] | None = None
    wrong: tuple[Element, ...] = ()  # the first wrong element, and the first that is NaN or infinite if there is one

    def moved(self, offset: int, scale: float = 1) -> "Comparison":
        """For an array that lies at `offset` in a larger one, or whose elements take another size there."""
        wrong = tuple(Element(label, offset + int(own * scale)) for label, own in self.wrong)
        return dataclasses.replace(self, wrong=wrong)


def compare(name: str, got: NDArray[Any], expect: Expect) -> Comparison:
    want = np.atleast_1d(np.asarray(expect.array))
    got = got.reshape(want.shape)
    try:
        counted = np.broadcast_to(True if expect.mask is None else np.asarray(expect.mask, bool), want.shape)
    except ValueError:
        raise ArgumentError(
            f"{name}: a mask of shape {np.asarray(expect.mask).shape} does not fit {want.shape}"
        ) from None
    if want.size and not counted.any():
        raise ArgumentError(f"{name}: the mask leaves nothing to compare")
    if got.dtype.names or got.dtype.kind == "c":
        return _by_field(name, got, want, counted, expect)
    rtol, atol, rel_l2 = expect.rtol or 0.0, expect.atol or 0.0, expect.rel_l2
    equal = (got == want) | ~counted
    if equal.all():
        return Comparison(0.0)
    with np.errstate(all="ignore"):
        have, reference = got.astype(np.float64), want.astype(np.float64)
        if is_float(got.dtype) and (expect.rtol, expect.atol, rel_l2) == (None, None, None):
            rtol, atol = _default_bounds(got.dtype, np.abs(reference[counted & np.isfinite(reference)]).max(initial=0))
        equal |= np.isnan(have) & np.isnan(reference)
        error = np.where(equal, 0.0, np.abs(have - reference))
        if not is_float(got.dtype):  # float64 cannot tell large integers apart
            error = np.where(equal, 0.0, np.maximum(error, 1.0))
        error[np.isnan(error)] = np.inf
        elementwise = rel_l2 is None or (expect.rtol, expect.atol) != (None, None)
        excess = np.where(np.isinf(error), np.inf, error - (atol + rtol * np.abs(reference)) if elementwise else 0.0)
        if (wrong := (excess > 0) & ~equal).any():
            bounds = f"rtol={rtol:g}, atol={atol:.3g}" if elementwise else "not finite"
            return _mismatch(name, got, want, wrong, error, bounds)
        if rel_l2 is not None:
            norm = np.linalg.norm(reference[counted & np.isfinite(reference)])
            if (relative := np.linalg.norm(error) / norm) > rel_l2:
                wrong = error > rel_l2 * norm / np.sqrt(counted.sum())
                return _mismatch(name, got, want, wrong, error, f"relative L2 error {relative:.3g} > {rel_l2:g}")
    return Comparison(float(error.max()))


def _default_bounds(dtype: np.dtype[Any], largest: float) -> tuple[float, float]:
    """`largest` is the reference's largest magnitude. A reference of zeros says nothing of the size of its terms.

    The absolute bound is for terms that cancel. It shrinks with a small reference, or else zeros would pass for that.
    It keeps half its digits in hand, as a result may be far smaller than its terms.
    """
    rtol, atol, least = _DEFAULT_BOUNDS[dtype.name]
    return rtol, max(min(atol, math.sqrt(atol) * largest), least) if largest else atol


def _by_field(
    name: str, got: NDArray[Any], want: NDArray[Any], counted: NDArray[np.bool_], expect: Expect
) -> Comparison:
    """A struct's integer fields are exact, whatever the bounds on its floats."""
    results = []
    for field in got.dtype.names or ("real", "imag"):
        have, reference = (array[field] if got.dtype.names else getattr(array, field) for array in (got, want))
        mask = counted.reshape(counted.shape + (1,) * (reference.ndim - counted.ndim))
        bounds = Expect(reference) if have.dtype.kind in "iub" else expect
        result = compare(f"{name}.{field}", have, dataclasses.replace(bounds, array=reference, mask=mask))
        results.append(result.moved(have.ctypes.data - got.ctypes.data))
    return max(results, key=lambda result: (bool(result.problem), result.error or 0.0))


def _mismatch(
    name: str, got: NDArray[Any], want: NDArray[Any], wrong: NDArray[np.bool_], error: NDArray[Any], bounds: str
) -> Comparison:
    def first_of(among: NDArray[np.bool_]) -> tuple[tuple[Any, ...], Element]:
        at = np.unravel_index(np.argmax(among), want.shape)
        return at, Element(f"{name}[{', '.join(map(str, at))}]", int(np.dot(at, got.strides)))

    (at, first), largest, count = first_of(wrong), float(error[wrong].max()), np.count_nonzero(wrong)
    special = wrong & ~np.isfinite(got.astype(np.float64))
    by = f" by up to {largest:.3g}" if count > 1 and np.isfinite(largest) else ""
    differ = ", ".join(filter(None, [f"{count} of {wrong.size} elements differ{by}", pattern_of(wrong)]))
    problem = f"{first.label} is {got[at]!s}, expected {want[at]!s}; {differ} ({bounds})"
    elements = (first, first_of(special)[1]) if special.any() else (first,)
    return Comparison(largest if np.isfinite(largest) else None, problem, _picture(wrong), elements)


def _picture(wrong: NDArray[np.bool_]) -> list[str]:
    """Rows of `#` and `.`: the last axis across, the others down, shrunk so that no mismatch is lost."""
    if wrong.ndim == 1 or wrong.shape[-1] == wrong.size:
        columns = min(wrong.size, max(_MAP_COLUMNS, -(-wrong.size // _MAP_ROWS)))
        wrong = np.pad(wrong.reshape(-1), (0, -wrong.size % columns)).reshape(-1, columns)
    cells = wrong.reshape(-1, wrong.shape[-1])
    for axis, limit in enumerate((_MAP_ROWS, _MAP_COLUMNS)):
        size = cells.shape[axis]
        cells = np.logical_or.reduceat(cells, np.arange(min(size, limit)) * size // min(size, limit), axis)
    return ["".join(row) for row in np.where(cells, "#", ".")]
