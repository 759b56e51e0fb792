"""The bundled kernels as functions. docs/ops/ is their manual.

Each takes NumPy arrays and returns them, or takes device buffers and returns those.
"""

from shadergen.ops._conv import conv2d, conv_transpose2d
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
