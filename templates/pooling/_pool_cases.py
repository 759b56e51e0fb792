"""The reference that the cases of pool1d and pool2d share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from shadergen.manifest import Variant
from shadergen.verify import Expect

DTYPES: dict[str, Any] = {"f32": np.float32, "f16": np.float16}


def pooled_length(length: int, kernel: int, stride: int, padding: int) -> int:
    return (length + 2 * padding - kernel) // stride + 1


def random_input(variant: Variant, rng: np.random.Generator, shape: Sequence[int]) -> NDArray[Any]:
    """Mostly negative, so that padding read as 0 would win a maximum."""
    return rng.uniform(-3, 1, shape).astype(DTYPES[variant.axes["dtype"]])


def pooled(x: NDArray[Any], mode: str, kernel: Sequence[int], stride: Sequence[int], padding: Sequence[int]) -> Expect:
    """Pools the last `len(kernel)` axes in float64. Maxima must match exactly."""
    axes = tuple(range(-len(kernel), 0))

    def windows(values: NDArray[Any], fill: float) -> NDArray[Any]:
        margins = [(0, 0)] * (values.ndim - len(kernel)) + [(p, p) for p in padding]
        all_windows = sliding_window_view(np.pad(values, margins, constant_values=fill), tuple(kernel), axes)
        steps = [1] * (values.ndim - len(kernel)) + list(stride)
        return all_windows[tuple(slice(None, None, step) for step in steps)]

    counts = windows(np.ones(x.shape[-len(kernel) :]), 0).sum(axes)
    if mode == "max":
        return Expect(np.where(counts, windows(x, -np.inf).max(axes), np.finfo(x.dtype).min), rtol=0, atol=0)
    divisor = np.maximum(counts, 1) if len(kernel) == 1 else np.prod(kernel)
    # Vulkan may round to f16 in either direction, so a whole step is allowed.
    rtol = 1e-3 if x.dtype == np.float16 else 2e-6
    return Expect(windows(x.astype(np.float64), 0).sum(axes) / divisor, rtol=rtol, atol=1e-6)
