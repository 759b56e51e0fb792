"""Inputs at the edges of a type, where shaders go wrong most often."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from shadergen.arguments import is_float


def edge_values(
    rng: np.random.Generator,
    shape: int | Sequence[int],
    dtype: DTypeLike = np.float32,
    *,
    infinities: bool = True,
    large: bool = True,
    denormals: bool = True,
    nan: bool = False,
) -> NDArray[Any]:
    """Ordinary numbers, mixed with zeros, ones and the extremes of `dtype`. Each edge appears if there is room.

    Switch off what the kernel does not promise to handle. `large` includes magnitudes at which `exp` and squares
    overflow. For integers only `large` applies.
    """
    import ml_dtypes

    dtype, edges = np.dtype(dtype), list[Any]()
    if is_float(dtype):
        info = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
        largest, values = float(info.max), rng.standard_normal(shape).astype(dtype)
        sizes = [0.0, 1.0, 0.5, float(info.smallest_normal), *[np.inf] * infinities]
        sizes += [largest, 2 * largest**0.5, 1.25 * np.log(largest)] * large
        sizes += [float(info.smallest_subnormal), float(info.smallest_normal) / 2] * denormals
        edges = [sign * size for size in sizes for sign in (1, -1)] + [np.nan] * nan
    else:
        limits = np.iinfo(dtype.name)
        values = rng.integers(max(limits.min, -100), 100, shape).astype(dtype)
        edges = [0, 1, *[-1] * (limits.min < 0), *[limits.min, limits.max, limits.max - 1, limits.max // 2 + 1] * large]
    places = rng.permutation(values.size)[: max(len(edges), values.size // 2)]
    values.reshape(-1)[places] = np.resize(rng.permutation(np.array(edges, dtype)), places.size)
    return values
