"""Multiplies activations by quantized GGUF weights."""

from typing import Any

import numpy as np

from shadergen.base.errors import listed
from shadergen.ops._library import bundled_kernel, core_count, has_kernel, runs_on_matrices
from shadergen.ops._matmul_schedule import (
    MAX_FUSED_TOKENS,
    Capacity,
    FusedSchedule,
    QuantizedProduct,
    fastest_fused_schedule,
    fastest_schedule,
)
from shadergen.ops._operands import Call, Operand
from shadergen.ops._quantize import BLOCK, check_activations, quantize_on_device
from shadergen.ops._splitting import add_partial_sums, partial_sums
from shadergen.runtime import Buffer, Library, chosen_variant, target_of, whole_words


def matmul_q(lib: Library, x: Operand | tuple[Operand, Operand], weights: Operand, type: str) -> Operand:
    """The float32 product (M, N) of `x` (M, K), once quantized, and the transpose of `weights`.

    `x` may also be the codes and scales that `quantize` gave for it. Where several products share `x`, that pays from
    about 16 tokens on; with fewer, one fused dispatch is most often quicker.
    `weights` is uint8 (N, bytes): each row is K values as GGUF blocks of `type`, "q8_0", "q4_0" or "tq2_0".
    """
    call = Call(lib, "matmul_q")
    m, k = _checked_shape(call, x)
    call.check("weights", weights, "N, bytes", [np.uint8])
    (n, row_bytes), block = weights.shape, _block_format(lib, call, type)
    block_values = (block["bytes"] - 2) * 8 // block["bits"]  # two bytes of each block are its f16 scale
    if k % block_values:
        raise call.error(f"x has rows of {k} values; for {type}, K must be a multiple of {block_values}")
    if row_bytes != (wanted := k // block_values * block["bytes"]):
        raise call.error(f"weights has rows of {row_bytes} bytes; {k} values of {type} take {wanted}")

    dst = call.empty("the product", (m, n), np.float32)
    if dst.size:
        product = QuantizedProduct(m, n, k, block["bits"])
        buffers = {"weights": whole_words(call.upload(weights)), "dst": dst}  # the last block may end inside a word
        if isinstance(x, tuple):
            _multiply(lib, type, product, call.upload(x[0]), call.upload(x[1]), **buffers)
        elif fused := _fused_schedule(lib, type, product):
            _multiply_fused(lib, type, product, fused, call.upload(x), **buffers)
        else:
            _multiply(lib, type, product, *quantize_on_device(lib, call, x), **buffers)
    return call.result(dst)


def _checked_shape(call: Call, x: Operand | tuple[Operand, Operand]) -> tuple[int, ...]:
    if not isinstance(x, tuple):
        check_activations(call, x)
        return x.shape
    if len(x) != 2:
        raise call.error(f"x is a tuple of {len(x)}; it must be an array, or the pair (codes, scales) from quantize")
    codes, scales = x
    call.check("codes", codes, "M, K", [np.int8])
    call.check("scales", scales, f"M, K / {BLOCK}", [np.float32])
    if (scales.shape[0], scales.shape[1] * BLOCK) != codes.shape:
        raise call.error(f"scales {scales.shape} must have one value for each {BLOCK} in a row of codes {codes.shape}")
    return codes.shape


def _block_format(lib: Library, call: Call, type: str) -> Any:
    """The kernel file's entry for this type."""
    rules = lib.manifest.kernels.get("matmul_q")
    if rules is None:
        raise call.error("the library has no kernel named 'matmul_q'")
    for block in rules.values["type"]:
        if block["name"] == type:
            return block
    raise call.error(f"type must be one of {listed(block['name'] for block in rules.values['type'])}, not {type!r}")


def _capacity(lib: Library) -> Capacity:
    limits = target_of(lib.device).limits
    threads = min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0])
    return Capacity(core_count(lib), threads, limits.maxComputeSharedMemorySize)


def _multiply(
    lib: Library, type: str, product: QuantizedProduct, codes: Buffer, scales: Buffer, weights: Buffer, dst: Buffer
) -> None:
    m, n, k, _ = product
    can_split = has_kernel(lib, "conv_sum") and runs_on_matrices(lib, "matmul_q")
    _, shape_class, splits, threads = fastest_schedule(product, _capacity(lib), can_split)
    max_groups = target_of(lib.device).limits.maxComputeWorkGroupCount[0]
    promises = {"MAX_TOKENS": m if m < 4 else 0, "ROWS_IN_EIGHTS": n % 8 == 0, "WHOLE_GRID": m * splits <= max_groups}
    kernel = bundled_kernel(
        lib, "matmul_q", type=type, shape_class=shape_class, THREADS=threads, SPLITS=splits, **promises
    )
    tile_tokens = kernel.variant.tile[0]
    grid = min(-(-m // tile_tokens) * splits, max_groups) * tile_tokens, n
    sums = partial_sums(lib, dst, splits)
    kernel(grid, codes=codes.view(np.uint8), scales=scales, weights=weights, dst=sums, m=m, n=n, k=k)
    add_partial_sums(lib, sums, dst, splits)


def _fused_schedule(lib: Library, type: str, product: QuantizedProduct) -> FusedSchedule | None:
    if product.m > MAX_FUSED_TOKENS or not product.k or not has_kernel(lib, "matmul_q_fused"):
        return None
    wave = chosen_variant(lib, "matmul_q_fused", type=type).wave
    return fastest_fused_schedule(product, _capacity(lib), wave)


def _multiply_fused(
    lib: Library, type: str, product: QuantizedProduct, schedule: FusedSchedule, x: Buffer, **buffers: Buffer
) -> None:
    m, n, k, _ = product
    constants: dict[str, Any] = {"M": m, "N": n, "K": k, "F16_SOURCE": x.dtype == np.float16, **schedule.constants}
    kernel = bundled_kernel(lib, "matmul_q_fused", type=type, **constants)
    kernel.dispatch((-(-m // schedule.tokens), schedule.row_groups), src=whole_words(x), **buffers)
