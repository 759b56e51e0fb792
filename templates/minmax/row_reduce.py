"""The cases and benchmark shapes of the second pass of row min/max."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shadergen.manifest import Variant
from shadergen.verify import Case, Expect, search

OUTPUTS = {"minmax": ("row_min", "row_max"), "scales": ("scale", "offset")}


def _case(variant: Variant, name: str, block_min: NDArray[Any], block_max: NDArray[Any], padding: int) -> Case:
    def padded(values: NDArray[Any]) -> NDArray[Any]:
        return np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, padding)])

    blocks, rows = block_min.shape
    low, high = block_min.min(axis=0), block_max.max(axis=0)
    if variant.axes["result"] == "scales":
        scale = np.where(high - low > np.float32(1e-8), high - low, 1).astype(np.float64) / 255
        expected = {
            "scale": Expect(padded(scale), rtol=3e-7, atol=0),
            "offset": Expect(padded(low + 128 * scale), rtol=2e-7, atol=3e-7 * 128 * scale[np.isfinite(scale)].max()),
        }
    else:
        expected = {"row_min": Expect(padded(low), rtol=0, atol=0), "row_max": Expect(padded(high), rtol=0, atol=0)}
    sizes = {"rows": rows, "padded_rows": rows + padding, "blocks": blocks}
    return Case(
        name, rows + padding, {"block_min": padded(block_min), "block_max": padded(block_max), **sizes}, expected
    )


@search(blocks=(1, 600), rows=(1, 1100), padding=(0, 31))
def reduction(variant: Variant, rng: np.random.Generator, blocks: int, rows: int, padding: int) -> Case:
    values = rng.standard_normal((2, blocks, rows)) + rng.choice([-9, 0, 9], rows)
    block_min, block_max = np.sort(values.astype(np.float32), axis=0)
    return _case(variant, f"blocks={blocks} rows={rows}+{padding}", block_min, block_max, padding)


def cases(variant: Variant, rng: np.random.Generator) -> Iterator[Case]:
    for sizes in ((1, 1, 0), (1, 1, 31), (2, 64, 0), (5, 301, 19), (300, 7, 1)):
        yield reduction(variant, rng, *sizes)
    low, high = np.array([[[0, -5, 0, 0, 0, 0]], [[0, -5, 5e-9, 1e-8, 1.1e-8, 1e-6]]], np.float32)
    yield _case(variant, "flat rows", low, high, 2)
    if variant.axes["infinities"]:
        low, high = np.array([[[0, 1], [-2, 3]], [[np.inf, 2], [0, 4]]], np.float32)
        yield _case(variant, "an infinity", low, high, 0)


def benchmarks(variant: Variant, rng: np.random.Generator) -> Iterator[Case]:
    for shape_class, blocks, rows in (("few_blocks", 2, 1 << 18), ("blocks", 32, 1 << 14), ("many_blocks", 4096, 128)):
        scratch: dict[str, Any] = dict.fromkeys(("block_min", "block_max"), ((blocks, rows), np.float32))
        scratch |= dict.fromkeys(OUTPUTS[variant.axes["result"]], (rows, np.float32))
        args = {"rows": rows, "padded_rows": rows, "blocks": blocks}
        yield Case(f"blocks={blocks} rows={rows}", rows, args, scratch=scratch, shape_class=shape_class)
