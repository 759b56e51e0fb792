"""conv2d and conv_transpose2d."""

import math
from typing import cast

import numpy as np

from shadergen.ops import _conv_plan
from shadergen.ops._conv_plan import ConvPlan, Pair, Shape
from shadergen.ops._library import bundled_kernel, core_count, has_kernel, runs_on_matrices
from shadergen.ops._operands import FLOATS, Call, Operand
from shadergen.ops._splitting import add_partial_sums, partial_sums
from shadergen.runtime import Buffer, Kernel, Library, target_of

_MAX_PADDED_SIDE = 2**32  # the shaders hold positions in the padded input as uint


def conv2d(
    lib: Library,
    x: Operand,
    w: Operand,
    stride: int | Pair = 1,
    padding: int | Pair = 0,
    dilation: int | Pair = 1,
    *,
    precision: str = "f32",
) -> Operand:
    """Correlate float32 `x` (N, Cin, H, W), padded with zeros, with `w` (Cout, Cin, KH, KW), float32 or float16.

    `precision="f16"` allows both to be rounded to float16. The sums and the result are float32.
    """
    call = Call(lib, "conv2d")
    x_shape, w_shape = _shapes(call, x, w, "Cout, Cin, KH, KW")
    pads = call.pair("padding", padding, 0)
    for size, pad in zip(x_shape[2:], pads, strict=True):
        if size + 2 * pad >= _MAX_PADDED_SIDE:
            raise call.error(f"a side of {size} padded by {pad} is {size + 2 * pad} long, past 32-bit indices")
    strides, dilations = call.pair("stride", stride, 1), call.pair("dilation", dilation, 1)
    plan = _conv_plan.plan_conv2d(x_shape, w_shape, strides, pads, dilations)
    if min(plan.out_shape[2:]) < 1:
        raise call.error(
            f"the output would be empty: a kernel of {w_shape[2:]} with dilation {dilations} "
            f"does not fit in an input of {x_shape[2:]} with padding {pads}"
        )
    return _run(lib, call, plan, x, w, precision)


def conv_transpose2d(
    lib: Library, x: Operand, w: Operand, stride: int | Pair = 1, *, precision: str = "f32"
) -> Operand:
    """The transposed convolution of float32 `x` (N, Cin, H, W) with `w` (Cin, Cout, KH, KW), float32 or float16.

    `precision` is as in `conv2d`.
    """
    call = Call(lib, "conv_transpose2d")
    x_shape, w_shape = _shapes(call, x, w, "Cin, Cout, KH, KW")
    if 0 in x_shape[2:]:
        raise call.error(f"the output would be empty: x {x_shape} has no pixels")
    return _run(
        lib, call, _conv_plan.plan_conv_transpose2d(x_shape, w_shape, call.pair("stride", stride, 1)), x, w, precision
    )


def _shapes(call: Call, x: Operand, w: Operand, w_axes: str) -> tuple[Shape, Shape]:
    call.check("x", x, "N, Cin, H, W", [np.float32])
    call.check("w", w, w_axes)
    if (channels := w.shape[w_axes.split(", ").index("Cin")]) != x.shape[1]:
        raise call.error(f"x {x.shape} has {x.shape[1]} channels, but w {w.shape}, as ({w_axes}), takes {channels}")
    if 0 in w.shape:
        raise call.error(f"w {w.shape} is empty")
    return cast(Shape, x.shape), cast(Shape, w.shape)


def _run(lib: Library, call: Call, plan: ConvPlan, x: Operand, w: Operand, precision: str) -> Operand:
    if precision not in ("f32", "f16"):
        raise call.error(f'precision must be "f32" or "f16", not {precision!r}')
    dst = call.empty("the output", plan.out_shape, np.float32)
    if not dst.size:
        return call.result(dst)
    # Padding is read from the first element of src, so there must be one.
    src, weights = call.upload(x if x.size else np.zeros(1, np.float32)), call.upload(w)
    cores, matrices = core_count(lib), precision == "f16" and runs_on_matrices(lib, plan.kernel)
    if plan.gains_by_unfolding(cores, matrices=matrices) and has_kernel(lib, "conv_unfold"):
        src, plan = _unfold(lib, plan, src), plan.unfolded()
        weights = weights.view(shape=plan.w_shape)
    can_pack = matrices and bool(x.size) and _has_packed_kernels(lib, plan)
    can_split = has_kernel(lib, "conv_sum")
    shape_class, splits, packed = plan.schedule(cores, matrices=matrices, can_pack=can_pack, can_split=can_split)
    axes = {"dtype": FLOATS[w.dtype], "precision": precision}
    if packed:
        src, weights = _pack(lib, src, 1), _pack(lib, weights, plan.weight_channel_axis)
        plan, axes = plan.packed(), {}
    else:
        plan = plan.specialized()
    plan, sums = plan.split(splits), partial_sums(lib, dst, splits)
    kernel = bundled_kernel(lib, plan.kernel, shape_class=shape_class, **axes, **plan.constants)
    _multiply(lib, kernel, plan, src=src, weights=weights, dst=sums)
    add_partial_sums(lib, sums, dst, splits)
    return call.result(dst)


def _has_packed_kernels(lib: Library, plan: ConvPlan) -> bool:
    return has_kernel(lib, "conv_pack") and runs_on_matrices(lib, f"{plan.kernel}_packed")


def _unfold(lib: Library, plan: ConvPlan, src: Buffer) -> Buffer:
    """The input with a channel for each tap. As the windows lie apart, it is no larger than `src`."""
    unfolded, sizes = lib.device.empty(plan.unfolded().x_shape, np.float32), plan.unfolding_sizes
    kernel = bundled_kernel(lib, "conv_unfold", KERNEL_H=plan.w_shape[2], KERNEL_W=plan.w_shape[3])
    kernel(sizes["size"], src=src, dst=unfolded, **sizes)
    return unfolded


def _pack(lib: Library, operand: Buffer, channel_axis: int) -> Buffer:
    """The operand rounded to float16, with each eight channels side by side in four words."""
    size, inner = operand.size // 8, math.prod(operand.shape[channel_axis + 1 :])
    packed = lib.device.empty((size, 4), np.uint32)
    bundled_kernel(lib, "conv_pack", dtype=FLOATS[operand.dtype])(size, src=operand, dst=packed, size=size, inner=inner)
    return packed


def _multiply(lib: Library, kernel: Kernel, plan: ConvPlan, **buffers: Buffer) -> None:
    """Too many workgroups along y spill into z. Too many along x, the row blocks, take several dispatches."""
    tile_rows, max_groups = kernel.variant.tile[0], target_of(lib.device).limits.maxComputeWorkGroupCount[0]
    blocks = plan.row_blocks(tile_rows)
    for first in range(0, blocks, max_groups):
        kernel((min(max_groups, blocks - first) * tile_rows, plan.pixels), first_block=first, **buffers, **plan.sizes)
