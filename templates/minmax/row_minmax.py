"""The cases and benchmark shapes of the first pass of row min/max."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from shadergen.manifest import Variant
from shadergen.verify import Case, search

DTYPES = {"f32": np.float32, "f16": np.float16}


def _output_shape(variant: Variant, rows: int, k: int) -> tuple[int, int]:
    row_tile = int(variant.constants["ROW_TILE"])
    return math.ceil(k / variant.axes["k_block"]), math.ceil(rows / row_tile) * row_tile


@search(rows=(1, 1100), k=(1, 2100))
def extremes(variant: Variant, rng: np.random.Generator, rows: int, k: int) -> Case:
    dtype, k_block = DTYPES[variant.axes["dtype"]], variant.axes["k_block"]
    # Some rows lie wholly on one side of 0, which must never stand in for a missing value.
    x = rng.standard_normal((rows, k)) + rng.choice([-9, 0, 9], (rows, 1))
    junk = rng.choice([-60_000, 60_000, np.inf, -np.inf, np.nan], (rows, -k % 4))
    x, padded = x.astype(dtype), np.hstack([x, junk]).astype(dtype)
    shape, starts = _output_shape(variant, rows, k), range(0, k, k_block)
    low, high = np.zeros((2, *shape), np.float32)
    low[:, :rows], high[:, :rows] = np.minimum.reduceat(x.T, starts), np.maximum.reduceat(x.T, starts)
    args = {"src": padded.reshape(rows, -1, 4).transpose(1, 0, 2).copy(), "rows": rows, "k": k}
    return Case(f"rows={rows} k={k}", low.size, args, {"block_min": low, "block_max": high}, rtol=0, atol=0)


def cases(variant: Variant, rng: np.random.Generator) -> Iterator[Case]:
    dtype = DTYPES[variant.axes["dtype"]]
    for rows, k in itertools.product((1, 64, 301), (1, 3, 255, 256, 257, 1027)):
        yield extremes(variant, rng, rows, k)
    if variant.axes["infinities"]:
        x = np.array([[np.inf] * 4, [-np.inf] * 4, [1, np.inf, -np.inf, 2], [3, 4, np.inf, 5]], dtype)
        low, high = np.zeros((2, *_output_shape(variant, 4, 4)), np.float32)
        low[0, :4], high[0, :4] = x.min(axis=1), x.max(axis=1)
        args = {"src": x[None], "rows": 4, "k": 4}
        yield Case("infinities", low.size, args, {"block_min": low, "block_max": high}, rtol=0, atol=0)


def benchmarks(variant: Variant, rng: np.random.Generator) -> Iterator[Case]:
    for shape_class, rows, k in (("rows", 1024, 2048), ("rows", 32768, 8192), ("few_rows", 12, 1 << 24)):
        shape = _output_shape(variant, rows, k)
        scratch = {
            "src": ((k // 4, rows, 4), DTYPES[variant.axes["dtype"]]),
            "block_min": (shape, np.float32),
            "block_max": (shape, np.float32),
        }
        yield Case(
            f"rows={rows} k={k}", math.prod(shape), {"rows": rows, "k": k}, scratch=scratch, shape_class=shape_class
        )
