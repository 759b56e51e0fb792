"""The bundled kernels as functions. docs/ops/ is their manual.

Each takes NumPy arrays and returns them, or takes device buffers and returns those.

`__all__` lists the public API. The other names are for shadergen's own packages.
"""

from typing import TYPE_CHECKING

from shadergen.base.lazy import on_first_use
from shadergen.ops._conv import conv2d, conv_transpose2d
from shadergen.ops._library import library
from shadergen.ops._matmul import matmul_q
from shadergen.ops._minmax import row_minmax, row_scales
from shadergen.ops._pool import pool1d, pool2d
from shadergen.ops._quantize import quantize

if TYPE_CHECKING:
    from shadergen.ops._conv_plan import (
        Pair as Pair,
        Plan as Plan,
        Shape as Shape,
        forward as forward,
        transposed as transposed,
    )
else:
    __getattr__ = on_first_use(__name__)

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
