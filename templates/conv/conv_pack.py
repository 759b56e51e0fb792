"""The cases and benchmark shapes of conv_pack."""

from collections.abc import Iterator

import numpy as np
from _conv_cases import pack

from shadergen.manifest import Variant
from shadergen.verify import Case, search

DTYPES = {"f32": np.float32, "f16": np.float16}


@search(lines=(1, 600), inner=(1, 600))
def packing(variant: Variant, rng: np.random.Generator, lines: int, inner: int) -> Case:
    x = (rng.uniform(0.5, 9, (lines, 8, inner)) * rng.choice([-1, 1], inner)).astype(DTYPES[variant.axes["dtype"]])
    args = {"src": x, "size": lines * inner, "inner": inner}
    return Case(f"lines={lines} inner={inner}", lines * inner, args, {"dst": pack(x, 1)})


def cases(variant: Variant, rng: np.random.Generator) -> Iterator[Case]:
    for lines, inner in ((1, 1), (300, 1), (29, 9), (3, 257)):
        yield packing(variant, rng, lines, inner)


def benchmarks(variant: Variant, rng: np.random.Generator) -> Iterator[Case]:
    for lines, inner in ((16, 512 * 512), (1280 * 160, 9)):
        size = lines * inner
        scratch = {"src": (8 * size, DTYPES[variant.axes["dtype"]]), "dst": (4 * size, np.uint32)}
        yield Case(f"lines={lines} inner={inner}", size, {"size": size, "inner": inner}, scratch=scratch)
