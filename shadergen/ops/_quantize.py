"""Quantizes activations to int8, in blocks."""

import numpy as np

from shadergen.ops._library import bundled_kernel
from shadergen.ops._operands import FLOATS, Call, Operand
from shadergen.runtime import Buffer, Library

BLOCK = 32  # values to a scale: part of the format


def quantize(lib: Library, x: Operand) -> tuple[Operand, Operand]:
    """The int8 codes (M, K) and float32 scales (M, K / 32) of a float32 or float16 `x` (M, K).

    In each block of 32, scale = amax / 127 and code = roundEven(x * (127 / amax)).
    """
    call = Call(lib, "quantize")
    check_activations(call, x)
    codes, scales = quantize_on_device(lib, call, x)
    return call.result(codes), call.result(scales)


def check_activations(call: Call, x: Operand) -> None:
    call.check("x", x, "M, K")
    if x.shape[1] % BLOCK:
        raise call.error(f"x has rows of {x.shape[1]} values; K must be a multiple of {BLOCK}")


def quantize_on_device(lib: Library, call: Call, x: Operand) -> tuple[Buffer, Buffer]:
    rows, columns = x.shape
    codes = call.empty("codes", (rows, columns), np.int8)
    scales = call.empty("scales", (rows, columns // BLOCK), np.float32)
    if blocks := scales.size:
        kernel = bundled_kernel(lib, "quantize", dtype=FLOATS[x.dtype])
        kernel(blocks, src=call.upload(x), codes=codes.view(np.uint8), scales=scales, blocks=blocks)
    return codes, scales
