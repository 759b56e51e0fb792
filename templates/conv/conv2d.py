"""The cases and the benchmark shapes of conv2d and conv2d_packed."""

import itertools
from collections.abc import Iterator

import numpy as np
from _conv_cases import (
    TAPS,
    Layer,
    assign_layers,
    benchmark_cases,
    correlate,
    edge_sizes,
    product_search,
    split_layers,
    verify_case,
)

from shadergen.manifest import Variant
from shadergen.ops import ConvPlan, Pair, plan_conv2d
from shadergen.verify import Case

# Depths that fill whole steps, whole quads only, and neither. Each takes every tile several steps.
EDGES = [
    Layer(15, (3, 3), padding=(1, 1)),
    Layer(8, (4, 4)),
    Layer(22, (3, 2), stride=(2, 1), padding=(0, 1), dilation=(1, 2)),
    Layer(131, (1, 1), stride=(1, 2)),
]
SPLIT = [Layer(0, (3, 3), padding=(1, 1)), Layer(0, (1, 1))]
# The geometries of ggml's test grid. Each kernel size meets 25 channels once, and one channel otherwise.
GRID = [
    Layer(25 if (row + column) % 4 == index else 1, (TAPS[row], TAPS[column]), (5, stride_w), (padding_h, 5), (4, 2))
    for index, (stride_w, padding_h) in enumerate(itertools.product((1, 3), (2, 5)))
    for row, column in np.ndindex(4, 4)
]


def input_for(layer: Layer, out: Pair) -> Pair:
    """The smallest input with at least this output."""
    h, w = (
        max((size - 1) * step + spacing * (taps - 1) + 1 - 2 * pad, 1)
        for size, taps, step, pad, spacing in zip(out, *layer[1:], strict=True)
    )
    return h, w


def _case(
    variant: Variant,
    rng: np.random.Generator,
    layer: Layer,
    batch: int,
    rows: int,
    extent: Pair,
    splits: int = 1,
    *,
    infinite: bool = False,
) -> Case | None:
    geometry = layer.stride, layer.padding, layer.dilation
    plan = plan_conv2d((batch, layer.channels, *extent), (rows, layer.channels, *layer.kernel), *geometry)
    if min(plan.out_shape) <= 0:
        return None
    return verify_case(variant, plan.split(splits), lambda x, w: correlate(x, w, *geometry), rng, infinite=infinite)


product = product_search(EDGES, GRID, input_for, _case)


def cases(variant: Variant, rng: np.random.Generator) -> Iterator[Case]:
    edges, assigned = assign_layers(variant, EDGES, GRID)
    sizes = [(edge, n, rows, input_for(edge, (h, w))) for edge in edges for n, rows, h, w in edge_sizes(variant)]
    sizes += itertools.product(assigned, [2], (1, 12), [(1, 1), (1, 141), (133, 1)])
    sizes += [(layer, 2, 12, (133, 141)) for layer in assigned if variant.axes["tile"]["path"] == "direct"]
    yield from filter(None, (_case(variant, rng, *size) for size in dict.fromkeys(sizes)))
    for layer in (edge for edge in edges if any(edge.padding)):
        yield from filter(None, [_case(variant, rng, layer, 2, variant.tile[0], (4, 5), infinite=True)])
    rows = 3 if variant.axes["tile"]["path"] == "direct" else variant.tile[0] + 1
    yield from filter(None, (_case(variant, rng, layer, 3, rows, (6, 10), 2) for layer in split_layers(variant, SPLIT)))


def benchmarks(variant: Variant, rng: np.random.Generator) -> Iterator[Case]:
    return benchmark_cases(variant, _benchmark_plans())


def _benchmark_plans() -> Iterator[ConvPlan]:
    for batch, channels, side, rows, taps, pad in (
        (1, 3, 224, 8, 3, 0),
        (8, 1, 224, 8, 2, 0),
        (1, 256, 14, 256, 3, 1),
        (16, 8, 19, 128, 4, 0),
        (1, 32, 58, 64, 3, 0),
        (8, 128, 16, 512, 3, 0),
        (8, 32, 128, 32, 3, 1),
        (8, 32, 58, 64, 3, 0),
        (16, 128, 56, 128, 3, 1),
        (2, 320, 32, 320, 3, 1),
        (1, 32, 1536, 64, 3, 0),
        (16, 256, 19, 4096, 4, 0),
    ):
        yield plan_conv2d((batch, channels, side, side), (rows, channels, taps, taps), (1, 1), (pad, pad), (1, 1))
