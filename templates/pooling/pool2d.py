"""The cases and benchmark shapes of pool2d."""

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

Pair = tuple[int, int]


def _launch(
    variant: Variant, shape: tuple[int, ...], kernel: Pair, stride: Pair, padding: Pair, **src: NDArray[Any]
) -> dict[str, Any]:
    planes, band, run = math.prod(shape[:-2]), variant.axes["patch"]["band"], variant.axes["patch"]["run"]
    out_height, out_width = map(pooled_length, shape[-2:], kernel, stride, padding)
    max_offset = run - math.gcd(out_width, run)
    unpadded = (
        {"UNPADDED_HEIGHT": shape[-2], "UNPADDED_WIDTH": shape[-1]} if (*padding, *stride) == (0, 0, 1, 1) else {}
    )
    if unpadded and max_offset:
        max_offset = (run - 1) * (2 if band > 1 else 1)
    runs_per_row = math.ceil((max_offset + out_width) / run)
    sizes = {"in_height": shape[-2], "in_width": shape[-1], "out_height": out_height, "out_width": out_width}
    margins = {"padding_h": padding[0], "padding_w": padding[1]}
    return {
        "name": "{} k={} s={} p={}".format(*("x".join(map(str, n)) for n in (shape, kernel, stride, padding))),
        "grid": planes * math.ceil(out_height / band) * runs_per_row,
        "args": {"planes": planes, "runs_per_row": runs_per_row, **sizes, **margins, **src},
        "constants": {"KERNEL_H": kernel[0], "KERNEL_W": kernel[1], "STRIDE_H": stride[0], "STRIDE_W": stride[1]}
        | unpadded,
    }


def _case(variant: Variant, x: NDArray[Any], kernel: Pair, stride: Pair, padding: Pair) -> Case:
    expected = pooled(x, variant.axes["mode"], kernel, stride, padding)
    return Case(**_launch(variant, x.shape, kernel, stride, padding, src=x), expected={"dst": expected})


@search(planes=(1, 5), height=(1, 70), width=(1, 600), taps=[1, 3], stride=[1, 2], padding=(0, 2))
def pooling(
    variant: Variant,
    rng: np.random.Generator,
    planes: int,
    height: int,
    width: int,
    taps: int,
    stride: int,
    padding: int,
) -> Case | None:
    """With no padding and no stride, each size would take a pipeline of its own."""
    if min(height, width) + 2 * padding < taps or (padding, stride) == (0, 1):
        return None
    x = random_input(variant, rng, (planes, height, width))
    return _case(variant, x, (taps, taps), (stride, stride), (padding, padding))


def cases(variant: Variant, rng: np.random.Generator) -> Iterator[Case]:
    case = partial(_case, variant)
    for kh, kw, sh, sw, ph, pw in itertools.product((1, 3), (1, 3), (1, 2), (1, 2), (0, 1), (0, 1)):
        yield case(random_input(variant, rng, (1, 3, 10, 10)), (kh, kw), (sh, sw), (ph, pw))
    yield case(random_input(variant, rng, (1, 1, 1)), (1, 1), (1, 1), (0, 0))
    yield case(random_input(variant, rng, (3, 37, 45)), (3, 3), (2, 2), (1, 1))  # rows at every alignment
    yield case(random_input(variant, rng, (3, 21, 64)), (3, 3), (1, 1), (1, 1))  # whole runs only
    yield case(random_input(variant, rng, (3, 21, 33)), (3, 3), (1, 1), (0, 0))  # each row at another alignment
    yield case(random_input(variant, rng, (2, 5, 7)), (3, 3), (2, 2), (5, 4))  # windows wholly in padding
    yield case(random_input(variant, rng, (2, 15, 101)), (11, 90), (2, 5), (1, 3))  # too large for registers
    yield case(random_input(variant, rng, (3, 9, 19)) * 1000 - 60_000, (3, 3), (1, 1), (1, 1))  # sums overflow f16
    if variant.axes["infinities"]:
        masked = random_input(variant, rng, (3, 12, 21))
        masked[:, :5, :9] = -np.inf
        yield case(masked, (3, 3), (2, 2), (1, 1))


def benchmarks(variant: Variant, rng: np.random.Generator) -> Iterator[Case]:
    dtype = DTYPES[variant.axes["dtype"]]
    for shape_class, shape, k, s, p in (
        ("stride2", (64, 112, 112), 3, 2, 1),
        ("stride2", (20480, 113, 113), 3, 2, 1),
        ("stride2", (5120, 224, 224), 2, 2, 0),
        ("stride1", (16384, 129, 129), 3, 1, 0),
        ("stride3", (27648, 99, 99), 3, 3, 0),
        ("sparse", (16384, 127, 127), 4, 4, 0),
        ("small", (1 << 20, 14, 14), 2, 2, 0),
    ):
        launch = _launch(variant, shape, (k, k), (s, s), (p, p))
        out_shape = shape[0], launch["args"]["out_height"], launch["args"]["out_width"]
        yield Case(**launch, scratch={"src": (shape, dtype), "dst": (out_shape, dtype)}, shape_class=shape_class)
