"""The cases and benchmark shapes of conv_sum."""

from collections.abc import Iterator

import numpy as np

from shadergen.manifest import Variant
from shadergen.verify import Case, search


@search(splits=[2, 3, 16], size=(1, 5000))
def total(variant: Variant, rng: np.random.Generator, splits: int, size: int) -> Case:
    parts = rng.integers(-1000, 1000, (splits, size)).astype(np.float32)  # so that sums are exact
    args, constants = {"src": parts, "size": size}, {"SPLITS": splits}
    return Case(f"splits={splits} size={size}", size, args, {"dst": parts.sum(0)}, constants=constants, rtol=0, atol=0)


def cases(variant: Variant, rng: np.random.Generator) -> Iterator[Case]:
    tile = variant.tile[0]
    for splits, size in ((2, 1), (2, tile), (3, tile - 1), (16, 2 * tile + 1)):
        yield total(variant, rng, splits, size)


def benchmarks(variant: Variant, rng: np.random.Generator) -> Iterator[Case]:
    for splits, size in ((12, 1280 * 128), (2, 320 * 8192)):
        scratch = {"src": (splits * size, np.float32), "dst": (size, np.float32)}
        yield Case(f"splits={splits} size={size}", size, {"size": size}, constants={"SPLITS": splits}, scratch=scratch)
