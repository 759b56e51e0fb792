"""The cases and benchmark shapes of pool2d_same."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from _pool_cases import DTYPES, pooled, random_input
from numpy.typing import NDArray

from shadergen.manifest import Variant
from shadergen.verify import Case, search


def _launch(shape: tuple[int, ...], radius: tuple[int, int], **src: NDArray[Any]) -> dict[str, Any]:
    return {
        "name": f"{'x'.join(map(str, shape))} radius={radius[0]}x{radius[1]}",
        "grid": math.prod(shape),
        "args": {"size": math.prod(shape), **src},
        "constants": {"RADIUS_H": radius[0], "RADIUS_W": radius[1], "HEIGHT": shape[-2], "WIDTH": shape[-1]},
    }


def _case(variant: Variant, x: NDArray[Any], radius: tuple[int, int]) -> Case:
    expected = pooled(x, variant.axes["mode"], [2 * r + 1 for r in radius], (1, 1), radius)
    return Case(**_launch(x.shape, radius, src=x), expected={"dst": expected})


@search(planes=(1, 300), layer=[((3, 9), (1, 1)), ((7, 11), (2, 3)), ((3, 13), (0, 1)), ((2, 3), (3, 4))])
def pooling(
    variant: Variant, rng: np.random.Generator, planes: int, layer: tuple[tuple[int, int], tuple[int, int]]
) -> Case:
    """A layer is a plane's size and a radius. Each takes a pipeline of its own."""
    return _case(variant, random_input(variant, rng, (planes, *layer[0])), layer[1])


def cases(variant: Variant, rng: np.random.Generator) -> Iterator[Case]:
    case = partial(_case, variant)
    yield case(random_input(variant, rng, (3, 21, 64)), (1, 1))
    yield case(random_input(variant, rng, (17, 3, 9)), (1, 1))  # runs that cross rows and planes at every place
    yield case(random_input(variant, rng, (9, 7, 11)), (2, 3))
    yield case(random_input(variant, rng, (3, 19, 20)), (8, 8))  # columns from two invocations away
    yield case(random_input(variant, rng, (5, 3, 13)), (0, 1))
    yield case(random_input(variant, rng, (5, 2, 3)), (3, 4))  # a plane smaller than the window
    yield case(random_input(variant, rng, (2, 23, 19)), (9, 0))  # too tall for registers
    yield case(random_input(variant, rng, (11, 3, 9)) * 1000 - 60_000, (1, 1))  # sums pass the range of f16
    if variant.axes["infinities"]:
        masked = random_input(variant, rng, (4, 21, 64))
        masked[:, :5, :9] = -np.inf
        yield case(masked, (1, 1))


def benchmarks(variant: Variant, rng: np.random.Generator) -> Iterator[Case]:
    for shape in ((256, 56, 56), (4096, 255, 255)):
        scratch = dict.fromkeys(("src", "dst"), (shape, DTYPES[variant.axes["dtype"]]))
        yield Case(**_launch(shape, (1, 1)), scratch=scratch, shape_class="same")
