"""The cases that `shadergen verify` runs on every variant of scale."""

from collections.abc import Iterator

import numpy as np

from shadergen.manifest import Variant
from shadergen.verify import Case, search


@search(n=(1, 5000))  # shadergen picks the values, and shrinks those of a failure
def scaled(variant: Variant, rng: np.random.Generator, n: int) -> Case:
    dtype = {"f32": np.float32, "f16": np.float16}[variant.axes["dtype"]]
    x = rng.uniform(1, 100, n).astype(dtype)
    return Case(f"n={n}", grid=(n,), args={"src": x, "n": n, "factor": 2.0}, expected={"dst": x * 2}, atol=0)


def cases(variant: Variant, rng: np.random.Generator) -> Iterator[Case]:
    """Sizes that always run. `shadergen bench` times these."""
    for n in (1, 255, 70_001):
        yield scaled(variant, rng, n)
