"""Multiplies activations by quantized GGUF weights."""

import numpy as np

from shadergen.base.errors import listed
from shadergen.ops._library import bundled_kernel
from shadergen.ops._operands import Call, Operand
from shadergen.ops._quantize import check_activations, quantize_on_device
from shadergen.runtime import Library, target_of, whole_words

# Tokens by rows, largest first. A larger tile reuses more, but there must be enough of them to fill a GPU.
_BATCH_TILES = {"many": (128, 128), "batch128": (128, 64), "batch64": (64, 32), "batch32": (32, 32)}
_MIN_TILES = 96


def matmul_q(lib: Library, x: Operand, weights: Operand, type: str) -> Operand:
    """The float32 product (M, N) of `x` (M, K), once quantized, and the transpose of `weights`.

    `weights` is uint8 (N, bytes): each row is K values as GGUF blocks of `type`, "q8_0", "q4_0" or "tq2_0".
    """
    call = Call(lib, "matmul_q")
    check_activations(call, x)
    call.check("weights", weights, "N, bytes", [np.uint8])
    (m, k), (n, row_bytes) = x.shape, weights.shape
    block_values, block_bytes = _block_format(lib, call, type)
    if k % block_values:
        raise call.error(f"x has rows of {k} values; for {type}, K must be a multiple of {block_values}")
    if row_bytes != (wanted := k // block_values * block_bytes):
        raise call.error(f"weights has rows of {row_bytes} bytes; {k} values of {type} take {wanted}")

    product = call.empty("the product", (m, n), np.float32)
    if product.size:
        codes, scales = quantize_on_device(lib, call, x)
        kernel = bundled_kernel(lib, "matmul_q", type=type, shape_class=_shape_class(m, n, row_bytes))
        tokens = min(m, target_of(lib.device).limits.maxComputeWorkGroupCount[0] * kernel.variant.tile[0])
        words = whole_words(call.upload(weights))  # the last block may end inside a word
        kernel((tokens, n), codes=codes.view(np.uint8), scales=scales, weights=words, dst=product, m=m, n=n, k=k)
    return call.result(product)


def _block_format(lib: Library, call: Call, type: str) -> tuple[int, int]:
    """The number of values, and of bytes, in a GGUF block of this type."""
    rules = lib.manifest.kernels.get("matmul_q")
    if rules is None:
        raise call.error("the library has no kernel named 'matmul_q'")
    for block in rules.values["type"]:
        if block["name"] == type:
            # Two bytes of each block are its f16 scale.
            return (block["bytes"] - 2) * 8 // block["bits"], block["bytes"]
    raise call.error(f"type must be one of {listed(block['name'] for block in rules.values['type'])}, not {type!r}")


def _shape_class(tokens: int, rows: int, row_bytes: int) -> str:
    if tokens == 1:
        return "short" if row_bytes < 1024 else "token" if row_bytes < 4096 else "long"
    if tokens <= 4:
        return "few" if row_bytes < 1024 else "pair" if tokens == 2 else "quad"
    for shape_class, (tile_tokens, tile_rows) in _BATCH_TILES.items():
        if tokens > tile_tokens // 2 and -(-tokens // tile_tokens) * -(-rows // tile_rows) >= _MIN_TILES:
            return shape_class
    return "batch16"
