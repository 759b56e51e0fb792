"""The bundled kernels as functions. docs/ops.md is their manual.

Each takes NumPy arrays and returns them, or takes device buffers and returns those. Each sorts its calls into shape
classes; a class has its own default variant, under `prefer` in the kernel file, and its own tuning.

`__all__` lists the public API. The other names are for shadergen's own packages.
"""

from shadergen.ops._conv import conv2d, conv_transpose2d
from shadergen.ops._conv_plan import (
    ConvPlan as ConvPlan,
    Pair as Pair,
    plan_conv2d as plan_conv2d,
    plan_conv_transpose2d as plan_conv_transpose2d,
)
from shadergen.ops._library import library
from shadergen.ops._matmul import matmul_q
from shadergen.ops._minmax import row_minmax, row_scales
from shadergen.ops._pool import pool1d, pool2d
from shadergen.ops._quantize import quantize

__all__ = [
    "conv2d",
    "conv_transpose2d",
    "library",
    "matmul_q",
    "pool1d",
    "pool2d",
    "quantize",
    "row_minmax",
    "row_scales",
]
