"""The cases and benchmark shapes of row_pack."""

import math
from collections.abc import Iterator

import numpy as np

from shadergen.manifest import Variant
from shadergen.verify import Case, search

DTYPES = {"f32": np.float32, "f16": np.float16}


def _grid(variant: Variant, rows: int, k: int) -> int:
    strip: int = variant.axes["strip"]
    return rows * math.ceil(k / (4 * strip)) * strip


@search(rows=(1, 600), k=(1, 2100))
def packing(variant: Variant, rng: np.random.Generator, rows: int, k: int) -> Case:
    x = rng.standard_normal((rows, k)).astype(DTYPES[variant.axes["dtype"]])
    packed = np.pad(x, ((0, 0), (0, -k % 4)), "edge").reshape(rows, -1, 4).transpose(1, 0, 2)
    args = {"src": x, "rows": rows, "k": k}
    return Case(f"rows={rows} k={k}", _grid(variant, rows, k), args, {"dst": packed.copy()}, rtol=0, atol=0)


def cases(variant: Variant, rng: np.random.Generator) -> Iterator[Case]:
    for rows, k in ((1, 1), (70, 3), (1, 255), (5, 256), (33, 257), (19, 1027)):
        yield packing(variant, rng, rows, k)


def benchmarks(variant: Variant, rng: np.random.Generator) -> Iterator[Case]:
    for rows, k in ((1024, 2048), (32768, 8192)):
        scratch = dict.fromkeys(("src", "dst"), (rows * k, DTYPES[variant.axes["dtype"]]))
        yield Case(f"rows={rows} k={k}", _grid(variant, rows, k), {"rows": rows, "k": k}, scratch=scratch)
