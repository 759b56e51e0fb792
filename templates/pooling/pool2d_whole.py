"""The cases and benchmark shapes of pool2d_whole."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from _pool_cases import DTYPES, pooled, random_input
from numpy.typing import NDArray

from shadergen.manifest import Variant
from shadergen.verify import Case, search


def _launch(planes: int, area: int, team: int, **src: NDArray[Any]) -> dict[str, Any]:
    return {
        "name": f"{planes}x{area} team={team}",
        "grid": planes * team,
        "args": {"planes": planes, **src},
        "constants": {"AREA": area, "TEAM": team},
    }


def _case(variant: Variant, x: NDArray[Any], team: int) -> Case:
    expected = pooled(x, variant.axes["mode"], x.shape[1:], (1, 1), (0, 0))
    return Case(**_launch(len(x), x[0].size, team, src=x), expected={"dst": expected})


@search(planes=(1, 600), side=[1, 7])
def pooling(variant: Variant, rng: np.random.Generator, planes: int, side: int) -> Case:
    return _case(variant, random_input(variant, rng, (planes, side, side)), 8 if side > 1 else 1)


def cases(variant: Variant, rng: np.random.Generator) -> Iterator[Case]:
    case = partial(_case, variant)
    yield case(random_input(variant, rng, (1, 1, 1)), 1)
    yield case(random_input(variant, rng, (35, 7, 7)), 8)
    yield case(random_input(variant, rng, (35, 7, 7)) * 1000 - 60_000, 8)  # sums pass the range of f16
    yield case(random_input(variant, rng, (3, 45, 47)), 128)  # more than one batch of loads
    if variant.axes["infinities"]:
        masked = random_input(variant, rng, (35, 7, 7))
        masked[::2] = -np.inf
        yield case(masked, 8)


def benchmarks(variant: Variant, rng: np.random.Generator) -> Iterator[Case]:
    dtype = DTYPES[variant.axes["dtype"]]
    for planes, area, team in ((1 << 21, 49, 8), (1 << 15, 56 * 56, 128)):
        yield Case(**_launch(planes, area, team), scratch={"src": (planes * area, dtype), "dst": (planes, dtype)})
