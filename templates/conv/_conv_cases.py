"""What the cases of conv2d and conv_transpose2d share, with float64 references that use no matrix tiling."""

import math
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shadergen.manifest import Variant
from shadergen.ops import ConvPlan, Pair
from shadergen.verify import Case, search

Array = NDArray[Any]
MakeCase = Callable[..., Case | None]
TAPS = (1, 2, 3, 11)  # the kernel heights and widths of ggml's test grid
_DTYPES = {"f32": np.float32, "f16": np.float16}
_MOST_PRODUCTS = 1 << 21
_CORES = 132  # of the GPU for which the benchmark shapes reach every shape class
_SHALLOW = 75  # the depth up to which a large tile, mostly empty on the grid's 12 rows, is still quick on a CPU


class Layer(NamedTuple):
    """What a pipeline is compiled for."""

    channels: int
    kernel: Pair
    stride: Pair = (1, 1)
    padding: Pair = (0, 0)
    dilation: Pair = (1, 1)


def correlate(x: Array, w: Array, stride: Pair, padding: Pair, dilation: Pair) -> Array:
    padded = np.pad(x.astype(np.float64), [(0, 0), (0, 0), (padding[0],) * 2, (padding[1],) * 2])
    window = [spacing * (taps - 1) + 1 for spacing, taps in zip(dilation, w.shape[2:], strict=True)]
    windows = np.lib.stride_tricks.sliding_window_view(padded, tuple(window), (2, 3))
    windows = windows[:, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]
    return np.asarray(np.einsum("nchwyx,ocyx->nohw", windows, w.astype(np.float64), optimize=True))


def scatter(x: Array, w: Array, stride: Pair) -> Array:
    span_h, span_w = ((size - 1) * step + 1 for size, step in zip(x.shape[2:], stride, strict=True))
    out = np.zeros((len(x), w.shape[1], span_h + w.shape[2] - 1, span_w + w.shape[3] - 1))
    wide = x.astype(np.float64)
    for ky, kx in np.ndindex(w.shape[2:]):
        tap = np.einsum("nchw,co->nohw", wide, w[:, :, ky, kx].astype(np.float64))
        out[:, :, ky : ky + span_h : stride[0], kx : kx + span_w : stride[1]] += tap
    return out


def _is_packed(variant: Variant) -> bool:
    return variant.kernel.endswith("_packed")


def _operands(variant: Variant, plan: ConvPlan, rng: np.random.Generator) -> tuple[Array, Array]:
    """Where the variant may round to f16 they are rounded already, so one tight bound serves every variant."""
    operand_type = _DTYPES[variant.axes.get("precision", "f16")]
    x = rng.uniform(-1, 1, plan.x_shape).astype(operand_type).astype(np.float32)
    return x, rng.uniform(-1, 1, plan.w_shape).astype(operand_type).astype(_DTYPES[variant.axes.get("dtype", "f16")])


def pack(operand: Array, channel_axis: int) -> Array:
    """As conv_pack lays it out."""
    eights = operand.astype(np.float16).reshape(-1, 8, math.prod(operand.shape[channel_axis + 1 :]))
    return eights.transpose(0, 2, 1).copy().view(np.uint32)


def _slot(variant: Variant) -> int:
    return int(
        4 * (variant.axes["precision"] == "f16")
        + 2 * (variant.axes["dtype"] == "f16")
        + (variant.constants["SKEW"] == 0)
    )


def _is_duplicate(variant: Variant) -> bool:
    """Off the matrix path both precisions have one module."""
    return bool(variant.axes["precision"] == "f16" and variant.axes["tile"]["path"] != "matrix")


def assign_layers(variant: Variant, edges: Sequence[Layer], grid: Sequence[Layer]) -> tuple[list[Layer], list[Layer]]:
    """This variant's layers for the edges of its tile, and its part of the grid's layers.

    Each layer costs a pipeline, which a CPU driver compiles slowly. So the eight variants of a tile split
    the four `edges` among them, and those of the direct path, the quickest to compile, split the whole `grid`.
    A packed tile has one variant, which takes every edge.
    """
    if _is_packed(variant):
        return [layer._replace(channels=-(-layer.channels // 8) * 8) for layer in edges], []
    edge = edges[_slot(variant) % 4]
    if variant.axes["tile"]["path"] == "direct":
        assigned = list(grid[_slot(variant) :: 8])
        return [assigned[0] if _is_duplicate(variant) else edge], assigned
    if not _is_duplicate(variant):
        return [edge], []
    shallow = [layer for layer in grid if layer.channels * math.prod(layer.kernel) <= _SHALLOW]
    chosen = shallow[zlib.crc32(variant.name.encode()) % len(shallow)]
    return [chosen], [chosen]


def split_layers(variant: Variant, layers: Sequence[Layer]) -> list[Layer]:
    """This variant's part of `layers`, with so many channels that a split in two falls between their halves."""
    if not _is_packed(variant):
        layers = [] if _is_duplicate(variant) else layers[_slot(variant) % 4 :: 4]
    return [layer._replace(channels=2 * variant.axes["tile"]["depth"]) for layer in layers]


def edge_sizes(variant: Variant) -> list[tuple[int, int, int, int]]:
    """(batch, rows, lines, line) of a product that is one element, just short of a tile, a tile, and past two."""
    rows, pixels, _ = variant.tile
    return [
        (1, 1, 1, 1),
        (1, rows - 1, 1, pixels - 1),
        (2, rows, 2, pixels // 4),
        (3, 2 * rows + 1, 5, pixels // 8 + 3),
    ]


def product_search(
    edges: Sequence[Layer], grid: Sequence[Layer], input_for: Callable[[Layer, Pair], Pair], case: MakeCase
) -> MakeCase:
    """A search over the sizes of the matrix product. Its layer is one that the variant has a pipeline for already."""

    @search(batch=(1, 3), rows=(1, 260), height=(1, 9), width=(1, 260))
    def product(
        variant: Variant, rng: np.random.Generator, batch: int, rows: int, height: int, width: int
    ) -> Case | None:
        layer = assign_layers(variant, edges, grid)[0][0]
        if math.prod((layer.channels, *layer.kernel, batch, rows, height, width)) > _MOST_PRODUCTS:
            return None
        return case(variant, rng, layer, batch, rows, input_for(layer, (height, width)))

    return product


def _name(plan: ConvPlan) -> str:
    parts: dict[str, tuple[int, ...]] = {"x": plan.x_shape, "w": plan.w_shape}
    for name, usual in (("STRIDE", 1), ("PADDING", 0), ("DILATION", 1)):
        pair = tuple(plan.constants.get(f"{name}_{axis}", usual) for axis in "HW")
        parts |= {name.lower(): pair} if pair != (usual, usual) else {}
    parts |= {"splits": (plan.splits,)} if plan.splits > 1 else {}
    return ",".join(f"{name}={'x'.join(map(str, value))}" for name, value in parts.items())


def _grid(variant: Variant, plan: ConvPlan) -> Pair:
    return plan.row_blocks(variant.tile[0]) * variant.tile[0], plan.pixels


def verify_case(
    variant: Variant,
    plan: ConvPlan,
    reference: Callable[[Array, Array], Array],
    rng: np.random.Generator,
    *,
    infinite: bool = False,
) -> Case:
    """With `infinite`, each row has such a weight in a corner. Outputs that have padding there stay finite."""
    x, w = _operands(variant, plan, rng)
    name, channel_axis = _name(plan), plan.weight_channel_axis
    parts = zip(np.split(x, plan.splits, 1), np.split(w, plan.splits, channel_axis), strict=True)
    expected = np.concatenate([reference(*part) for part in parts])
    if infinite:
        corner = np.zeros_like(w)
        corner[:, 0, 0, 0], w[:, 0, 0, 0], name = 1, np.inf, f"{name},infinite"
        factor = reference(x, corner)  # of that weight in each output
        expected = np.where(factor == 0, expected, np.copysign(np.inf, factor))
    if _is_packed(variant):
        plan, x, w = plan.packed(), pack(x, 1), pack(w, channel_axis)
    elif plan.splits > 1:
        plan = plan.specialized()
    return Case(
        name,
        _grid(variant, plan),
        {"src": x, "weights": w, "first_block": 0, **plan.sizes},
        {"dst": expected},
        constants=plan.constants,
        atol=2e-7 * (plan.depth + 4),  # f32 sums of `depth` products below 1
    )


def benchmark_cases(variant: Variant, plans: Iterable[ConvPlan]) -> Iterator[Case]:
    """Each plan as `ops` would dispatch it, if that is with this kernel."""
    packed = _is_packed(variant)
    for whole in plans:
        schedule = whole.schedule(
            _CORES, matrices=variant.axes.get("precision") != "f32", can_pack=packed, can_split=True
        )
        if schedule.packed != packed:
            continue
        plan = (whole.packed() if packed else whole.specialized()).split(schedule.splits)
        yield Case(
            _name(whole),
            _grid(variant, plan),
            {"first_block": 0, **plan.sizes},
            constants=plan.constants,
            scratch={
                "src": (plan.x_shape, np.float16 if packed else np.float32),
                "weights": (plan.w_shape, _DTYPES[variant.axes.get("dtype", "f16")]),
                "dst": ((plan.splits, *plan.out_shape), np.float32),
            },
            shape_class=schedule.shape_class,
            flops=2 * plan.rows * plan.depth * plan.pixels * plan.phases,
        )
