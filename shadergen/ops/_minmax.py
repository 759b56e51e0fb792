"""The minimum and maximum of each row, and the int8 scales that follow from them."""

import numpy as np

from shadergen.ops._library import bundled_kernel, kernel_with_infinities
from shadergen.ops._operands import FLOATS, Call, Operand
from shadergen.runtime import Buffer, Library

_LANES = 4


def row_minmax(
    lib: Library, x: Operand | None = None, *, packed: Operand | None = None, k: int | None = None
) -> tuple[Operand, Operand]:
    """The minimum and maximum of each row of `x`, (M, K), as float32.

    Instead of `x`, `packed` takes the same values as (ceil(K / 4), M, 4). Give `k` if its last lanes are unused.
    """
    return _reduce_rows(lib, Call(lib, "row_minmax"), x, packed, k, "minmax", ("row_min", "row_max"))


def row_scales(
    lib: Library, x: Operand | None = None, *, packed: Operand | None = None, k: int | None = None
) -> tuple[Operand, Operand]:
    """For each row, the float32 scale and offset that map -128 to its minimum and 127 to its maximum.

    It takes what `row_minmax` takes.
    """
    return _reduce_rows(lib, Call(lib, "row_scales"), x, packed, k, "scales", ("scale", "offset"))


def _reduce_rows(
    lib: Library,
    call: Call,
    x: Operand | None,
    packed: Operand | None,
    k: int | None,
    result: str,
    names: tuple[str, str],
) -> tuple[Operand, Operand]:
    if x is not None and packed is None and k is None:
        source, k = _pack(lib, call, x)
    elif x is None and packed is not None:
        source, k = _already_packed(call, packed, k)
    else:
        raise call.error("give either x, (M, K), or packed=, (ceil(K / 4), M, 4), with k=K")
    rows = source.shape[1]

    scan = kernel_with_infinities(
        lib, "row_minmax", dtype=FLOATS[source.dtype], shape_class="few_rows" if rows < 128 else "rows"
    )
    row_tile = int(scan.variant.constants["ROW_TILE"])
    blocks, padded_rows = -(-k // scan.variant.axes["k_block"]), -(-rows // row_tile) * row_tile
    parts = {name: call.empty(name, (blocks, padded_rows), np.float32) for name in ("block_min", "block_max")}
    scan(blocks * padded_rows, src=source, rows=rows, k=k, **parts)

    shape_class = "few_blocks" if blocks < 8 else "blocks" if blocks < 256 else "many_blocks"
    reduce = kernel_with_infinities(lib, "row_reduce", result=result, shape_class=shape_class)
    outputs = {name: call.empty(name, (padded_rows,), np.float32) for name in names}
    reduce(padded_rows, rows=rows, padded_rows=padded_rows, blocks=blocks, **parts, **outputs)
    first, second = (call.result(output.view(shape=rows)) for output in outputs.values())
    return first, second


def _pack(lib: Library, call: Call, x: Operand) -> tuple[Buffer, int]:
    """The kernels read only the packed layout, so a plain `x` costs a copy, in time and in memory."""
    call.check("x", x, "M, K")
    rows, k = x.shape
    _check_not_empty(call, "x", x, k)
    pack = bundled_kernel(lib, "row_pack", dtype=FLOATS[x.dtype])
    vectors, strip = -(-k // _LANES), pack.variant.axes["strip"]
    packed = call.empty("the packed copy of x", (vectors, rows, _LANES), x.dtype)
    pack(rows * -(-vectors // strip) * strip, src=call.upload(x), dst=packed, rows=rows, k=k)
    return packed, k


def _already_packed(call: Call, packed: Operand, k: int | None) -> tuple[Buffer, int]:
    call.check("packed", packed, "ceil(K / 4), M, 4")
    vectors, _, lanes = packed.shape
    if lanes != _LANES:
        raise call.error(f"packed must have {_LANES} lanes on its last axis, not {lanes}: its shape is {packed.shape}")
    max_k = vectors * _LANES
    _check_not_empty(call, "packed", packed, max_k)
    k = max_k if k is None else call.integer("k", k, 1)
    if not max_k - _LANES < k <= max_k:
        raise call.error(f"packed {packed.shape} holds a K from {max_k - _LANES + 1} to {max_k}, not k={k}")
    return call.upload(packed), k


def _check_not_empty(call: Call, name: str, operand: Operand, k: int) -> None:
    if not k:
        raise call.error(f"{name} {operand.shape} has K = 0, and an empty row has no minimum")
