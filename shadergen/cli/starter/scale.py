"""The cases that `shadergen verify` runs on every variant of scale."""

from collections.abc import Iterator

import numpy as np

from shadergen.manifest import Variant
from shadergen.verify import Case


def cases(variant: Variant, rng: np.random.Generator) -> Iterator[Case]:
    dtype = {"f32": np.float32, "f16": np.float16}[variant.axes["dtype"]]
    for n in (1, 255, 70_001):
        x = rng.uniform(1, 100, n).astype(dtype)
        yield Case(f"n={n}", grid=(n,), args={"src": x, "n": n, "factor": 2.0}, expected={"dst": x * 2}, atol=0)
