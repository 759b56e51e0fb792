"""The cases and the benchmark shapes of conv_transpose2d and conv_transpose2d_packed."""

import functools
import itertools
from collections.abc import Iterator

import numpy as np
from _conv_cases import (
    TAPS,
    Layer,
    assign_layers,
    benchmark_cases,
    edge_sizes,
    product_search,
    scatter,
    split_layers,
    verify_case,
)

from shadergen.manifest import Variant
from shadergen.ops import ConvPlan, Pair, plan_conv_transpose2d
from shadergen.verify import Case

# Strides that do not divide the kernel, that do, that pass it, and that are 1.
EDGES = [
    Layer(33, (3, 3), (2, 2)),
    Layer(32, (4, 4), (2, 2)),
    Layer(67, (2, 3), (3, 2)),
    Layer(15, (3, 3), (1, 1)),
]
SPLIT = [Layer(0, (3, 3), (2, 2)), Layer(0, (2, 2), (2, 2))]
# Each kernel size of ggml's test grid, with its strides and channel counts in turn.
GRID = [
    Layer(25 if (row + column) % 4 < 2 else 1, (TAPS[row], TAPS[column]), (5, 3 if (row + column) % 2 else 1))
    for row, column in np.ndindex(4, 4)
]


def input_for(layer: Layer, pixels: Pair) -> Pair:
    """The input with this many pixels in each phase, but never one that would make the plan change the stride."""
    h, w = (
        max(size - (taps - 1) // step, 2 if step > taps else 1)
        for size, taps, step in zip(pixels, layer.kernel, layer.stride, strict=True)
    )
    return h, w


def _case(
    variant: Variant, rng: np.random.Generator, layer: Layer, batch: int, rows: int, extent: Pair, splits: int = 1
) -> Case:
    plan = plan_conv_transpose2d((batch, layer.channels, *extent), (layer.channels, rows, *layer.kernel), layer.stride)
    return verify_case(variant, plan.split(splits), functools.partial(scatter, stride=layer.stride), rng)


product = product_search(EDGES, GRID, input_for, _case)


def cases(variant: Variant, rng: np.random.Generator) -> Iterator[Case]:
    edges, assigned = assign_layers(variant, EDGES, GRID)
    sizes = [(edge, n, rows, input_for(edge, (h, w))) for edge in edges for n, rows, h, w in edge_sizes(variant)]
    # The outputs are up to 15 times the inputs, so these are smaller than conv2d's.
    sizes += itertools.product(assigned, [2], (1, 12), [(2, 2), (13, 21)])
    for size in dict.fromkeys(sizes):
        yield _case(variant, rng, *size)
    for layer in split_layers(variant, SPLIT):
        yield _case(variant, rng, layer, 2, 3, (5, 6), 2)


def benchmarks(variant: Variant, rng: np.random.Generator) -> Iterator[Case]:
    return benchmark_cases(variant, _benchmark_plans())


def _benchmark_plans() -> Iterator[ConvPlan]:
    for batch, channels, side, rows, taps in (
        (1, 64, 128, 3, 4),
        (1, 256, 8, 128, 4),
        (1, 128, 32, 64, 3),
        (4, 64, 64, 32, 4),
        (4, 128, 32, 64, 4),
        (8, 256, 64, 128, 2),
        (16, 512, 32, 256, 4),
    ):
        yield plan_conv_transpose2d((batch, channels, side, side), (channels, rows, taps, taps), (2, 2))
