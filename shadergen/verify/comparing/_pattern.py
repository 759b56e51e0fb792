"""Says where the wrong elements of an array lie, if they follow a pattern."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

_LEAST_SHARE = 0.9  # of a pattern's elements must be wrong; the rest may be right by chance
_ORDINALS = {2: "second", 3: "third", 4: "fourth"}


def pattern_of(wrong: NDArray[np.bool_]) -> str:
    """Such as "only the last row". Empty if there is none."""
    axes = range(wrong.ndim)
    hit = [np.flatnonzero(wrong.any(axis=tuple(other for other in axes if other != axis))) for axis in axes]
    if np.count_nonzero(wrong) < _LEAST_SHARE * math.prod(map(len, hit)):
        return ""
    nouns = ["element"] if wrong.ndim == 1 else [*(f"position of axis {n}" for n in axes[:-2]), "row", "column"]
    parts = [_along(at, size, noun) for at, size, noun in zip(hit, wrong.shape, nouns, strict=True) if len(at) < size]
    return f"only {' of '.join(reversed(parts))}" if parts and all(parts) else ""


def _along(at: NDArray[Any], size: int, noun: str) -> str:
    first, last, count = int(at[0]), int(at[-1]), len(at)
    plural = noun.replace(" ", "s ", 1) if " " in noun else f"{noun}s"
    if last - first + 1 == count:
        if first == 0 or last == size - 1:
            return f"the {'last' if first else 'first'} {noun if count == 1 else f'{count} {plural}'}"
        return f"{plural} {first} to {last}" if count > 1 else "" if noun == "element" else f"{noun} {first}"
    run = int(np.argmax(np.diff(at) > 1)) + 1
    period, later = int(at[run]) - first, np.arange(size - first)
    if (count < 3 * run and size - first > 2 * period) or not np.array_equal(first + later[later % period < run], at):
        return ""
    if run > 1:
        return f"{run} {plural} in every {period} from {first} on"
    every = f"every {_ORDINALS[period]} {noun}" if period in _ORDINALS else f"one {noun} in every {period}"
    return f"{every} from {first} on"
