"""Cases for quantize. Codes and scales are compared exactly."""

from collections.abc import Iterator

import numpy as np
from _codes import BLOCK, on_ties, quantized
from numpy.typing import NDArray

from shadergen.manifest import Variant
from shadergen.verify import Case, search

DTYPES: dict[str, type[np.floating]] = {"f32": np.float32, "f16": np.float16}
# Exponents of amax at which half a step, and the scale, are still normal numbers: denormals may be flushed.
EXPONENTS = {"f32": range(-118, 128), "f16": range(-6, 16)}


def case(name: str, x: NDArray[np.floating]) -> Case:
    codes, scales = quantized(x)
    args = {"src": x, "blocks": scales.size}
    return Case(name, scales.size, args, {"codes": codes.view(np.uint8), "scales": scales}, rtol=0, atol=0)


@search(blocks=(1, 2100))
def ties(variant: Variant, rng: np.random.Generator, blocks: int) -> Case:
    return case("ties", on_ties(rng, rng.uniform(0.5, 8, blocks).astype(DTYPES[variant.axes["dtype"]])))


def cases(variant: Variant, rng: np.random.Generator) -> Iterator[Case]:
    dtype, exponents = DTYPES[variant.axes["dtype"]], np.array(EXPONENTS[variant.axes["dtype"]])
    yield ties(variant, rng, 777)
    yield case("one block", rng.standard_normal((1, BLOCK)).astype(dtype))

    sparse = (rng.integers(-1000, 1001, (67, BLOCK)) / 1000).astype(dtype)
    sparse[::3], sparse[1::6] = 0.0, -0.0
    sparse[:BLOCK] *= np.eye(BLOCK, dtype=dtype)
    yield case("zeros", sparse)

    amax = np.append(rng.uniform(1, 1.99, exponents.size) * 2.0**exponents, np.finfo(dtype).max)
    yield case("magnitudes", on_ties(rng, amax.astype(dtype)))


def benchmarks(variant: Variant, rng: np.random.Generator) -> Iterator[Case]:
    dtype = DTYPES[variant.axes["dtype"]]
    for rows, columns in ((512, 4096), (32768, 8192)):
        blocks = rows * columns // BLOCK
        buffers = {
            "src": ((rows, columns), dtype),
            "codes": ((rows, columns), np.uint8),
            "scales": (blocks, np.float32),
        }
        yield Case(f"{rows}x{columns}", blocks, {"blocks": blocks}, scratch=buffers)
