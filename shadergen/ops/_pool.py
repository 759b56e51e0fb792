"""Average and maximum pooling."""

import math

from shadergen.ops._operands import FLOATS, Call, Operand
from shadergen.runtime import Library

pool2d = None


def pool1d(lib: Library, x: Operand, mode: str, kernel: int, stride: int = 1, padding: int = 0) -> Operand:
    """Pool the last axis by "avg" or "max". An average divides by the count of elements that are not padding."""
    call = Call(lib, "pool1d")
    call.check("x", x, "..., L")
    _check_mode(call, mode)
    kernel, stride = call.integer("kernel", kernel, 1), call.integer("stride", stride, 1)
    padding = call.integer("padding", padding, 0)
    *batch, length = x.shape
    out_length = _pooled_length(call, "length", length, kernel, stride, padding)
    y = call.empty("the output", (*batch, out_length), x.dtype)
    if y.size:
        pool = lib.kernel("pool1d", dtype=FLOATS[x.dtype], mode=mode, KERNEL=kernel, STRIDE=stride)
        rows = math.prod(batch)
        pool(y.size, src=call.put(x), dst=y, rows=rows, in_length=length, out_length=out_length, padding=padding)
    return call.result(y)


def _check_mode(call: Call, mode: object) -> None:
    if not isinstance(mode, str) or mode not in ("avg", "max"):
        raise call.error(f'mode must be "avg" or "max", not {mode!r}')


def _pooled_length(call: Call, axis: str, length: int, kernel: int, stride: int, padding: int) -> int:
    padded = call.integer(f"the padded {axis}", length + 2 * padding, 0)
    if padded < kernel:
        raise call.error(
            f"the output would be empty: kernel {kernel} is larger than {axis} {length} with padding {padding}"
        )
    return (padded - kernel) // stride + 1
