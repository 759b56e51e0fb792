"""The cases and benchmark shapes of pool1d."""

import itertools
import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from _pool_cases import DTYPES, pooled, pooled_length, random_input
from numpy.typing import NDArray

from shadergen.manifest import Variant
from shadergen.verify import Case, search


def _launch(shape: tuple[int, ...], kernel: int, stride: int, padding: int, **src: NDArray[Any]) -> dict[str, Any]:
    rows, out_length = math.prod(shape[:-1]), pooled_length(shape[-1], kernel, stride, padding)
    return {
        "name": f"{'x'.join(map(str, shape))} k={kernel} s={stride} p={padding}",
        "grid": rows * out_length,
        "args": {"rows": rows, "in_length": shape[-1], "out_length": out_length, "padding": padding, **src},
        "constants": {"KERNEL": kernel, "STRIDE": stride},
    }


def _case(variant: Variant, x: NDArray[Any], kernel: int, stride: int, padding: int) -> Case:
    expected = pooled(x, variant.axes["mode"], [kernel], [stride], [padding])
    return Case(**_launch(x.shape, kernel, stride, padding, src=x), expected={"dst": expected})


@search(rows=(1, 300), length=(1, 4200), window=[(3, 2), (3, 1), (2, 3), (1, 1), (100, 7)], padding=(0, 3))
def pooling(
    variant: Variant, rng: np.random.Generator, rows: int, length: int, window: tuple[int, int], padding: int
) -> Case | None:
    """A window is a length and a stride."""
    if pooled_length(length, *window, padding) < 1:
        return None
    return _case(variant, random_input(variant, rng, (rows, length)), *window, padding)


def cases(variant: Variant, rng: np.random.Generator) -> Iterator[Case]:
    case = partial(_case, variant)
    shapes = (1, 2, 3, 10), (2, 3, 1, 11), (3, 1, 2, 128)
    for kernel, stride, padding, shape in itertools.product((1, 2, 3), (1, 2, 3), (0, 1, 2, 3), shapes):
        yield case(random_input(variant, rng, shape), kernel, stride, padding)
    yield case(random_input(variant, rng, (1, 1)), 1, 1, 0)
    yield case(random_input(variant, rng, (9, 1031)), 3, 2, 1)  # several groups, and rows at every alignment
    yield case(random_input(variant, rng, (70, 3)), 3, 1, 0)  # a run crosses many rows
    yield case(random_input(variant, rng, (3, 301)), 100, 7, 20)  # too wide for registers
    yield case(random_input(variant, rng, (5, 67)) * 1000 - 60_000, 3, 1, 1)  # sums pass the range of f16
    if variant.axes["infinities"]:
        masked = random_input(variant, rng, (5, 69))
        masked[:, :4] = masked[:, 20:30] = -np.inf
        yield case(masked, 3, 2, 1)


def benchmarks(variant: Variant, rng: np.random.Generator) -> Iterator[Case]:
    dtype = DTYPES[variant.axes["dtype"]]
    for shape_class, shape, *window in (
        ("dense", (256, 4096), 3, 2, 1),
        ("dense", (65536, 4096), 3, 2, 1),
        ("dense", (65536, 4099), 3, 1, 1),
        ("strided", (65536, 4099), 5, 5, 0),
        ("sparse", (65536, 4096), 16, 16, 0),
    ):
        launch = _launch(shape, *window)
        yield Case(**launch, scratch={"src": (shape, dtype), "dst": (launch["grid"], dtype)}, shape_class=shape_class)
