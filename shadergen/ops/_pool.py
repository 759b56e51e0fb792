"""Average and maximum pooling."""

import math

from shadergen.ops._library import has_kernel, kernel_with_infinities
from shadergen.ops._operands import FLOATS, Call, Operand
from shadergen.runtime import Buffer, Library

_Pair = tuple[int, int]
_SMALL_SIDE = 12  # below this, most of a tall patch or a long run would hang over the plane's edge
_SMALL_PLANE_BYTES = 128  # up to this, one invocation a plane keeps up with memory


def pool1d(lib: Library, x: Operand, mode: str, kernel: int, stride: int = 1, padding: int = 0) -> Operand:
    """Pool the last axis by "avg" or "max". An average divides by the count of elements that are not padding."""
    call = Call(lib, "pool1d")
    call.check("x", x, "..., L")
    _check_mode(call, mode)
    kernel, stride = call.integer("kernel", kernel, 1), call.integer("stride", stride, 1)
    padding = call.integer("padding", padding, 0)
    out_length = _pooled_length(call, "length", x.shape[-1], kernel, stride, padding)
    y = call.empty("the output", (*x.shape[:-1], out_length), x.dtype)
    if y.size:
        _pool_rows(lib, call.upload(x), y, mode, kernel, stride, padding)
    return call.result(y)


def pool2d(
    lib: Library, x: Operand, mode: str, kernel: int | _Pair, stride: int | _Pair = 1, padding: int | _Pair = 0
) -> Operand:
    """Pool the last two axes by "avg" or "max". An average divides by the window's area, padding included."""
    call = Call(lib, "pool2d")
    call.check("x", x, "..., H, W")
    _check_mode(call, mode)
    kernel, stride = call.pair("kernel", kernel, 1), call.pair("stride", stride, 1)
    padding, plane = call.pair("padding", padding, 0), x.shape[-2:]
    out_plane = [
        _pooled_length(call, *axis) for axis in zip(("height", "width"), plane, kernel, stride, padding, strict=True)
    ]
    y = call.empty("the output", (*x.shape[:-2], *out_plane), x.dtype)
    if not y.size:
        return call.result(y)
    src = call.upload(x)
    if kernel == plane and padding == (0, 0):
        _pool_whole(lib, src, y, mode, math.prod(plane))
    elif stride == (1, 1) and y.shape == x.shape and min(plane) >= _SMALL_SIDE:
        _pool_same(lib, src, y, mode, padding)
    else:
        _pool_planes(lib, src, y, mode, kernel, stride, padding)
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


def _pool_rows(lib: Library, src: Buffer, dst: Buffer, mode: str, kernel: int, stride: int, padding: int) -> None:
    shape_class = "dense" if stride < 4 else "strided" if stride < 8 else "sparse"
    pool = kernel_with_infinities(
        lib, "pool1d", dtype=FLOATS[src.dtype], mode=mode, shape_class=shape_class, KERNEL=kernel, STRIDE=stride
    )
    rows = math.prod(src.shape[:-1])
    pool(dst.size, src=src, dst=dst, rows=rows, in_length=src.shape[-1], out_length=dst.shape[-1], padding=padding)


def _pool_whole(lib: Library, src: Buffer, dst: Buffer, mode: str, area: int) -> None:
    """For a window that is the whole plane. A team of invocations shares each large plane."""
    if area * src.dtype.itemsize <= _SMALL_PLANE_BYTES or not has_kernel(lib, "pool2d_whole"):
        _pool_rows(lib, src.view(shape=(dst.size, area)), dst.view(shape=(dst.size, 1)), mode, area, area, 0)
        return
    team = min(max(1 << (area // 16).bit_length(), 8), 128)  # a power of two, for about 16 elements each
    pool = kernel_with_infinities(lib, "pool2d_whole", dtype=FLOATS[src.dtype], mode=mode, AREA=area, TEAM=team)
    pool(dst.size * team, src=src, dst=dst, planes=dst.size)


def _pool_same(lib: Library, src: Buffer, dst: Buffer, mode: str, radius: _Pair) -> None:
    """For a centred window of stride 1, which keeps the plane's shape."""
    constants = {"RADIUS_H": radius[0], "RADIUS_W": radius[1], "HEIGHT": src.shape[-2], "WIDTH": src.shape[-1]}
    pool = kernel_with_infinities(
        lib, "pool2d_same", dtype=FLOATS[src.dtype], mode=mode, shape_class="same", **constants
    )
    pool(dst.size, src=src, dst=dst, size=dst.size)


def _pool_planes(
    lib: Library, src: Buffer, dst: Buffer, mode: str, kernel: _Pair, stride: _Pair, padding: _Pair
) -> None:
    """For any window. Each invocation writes a patch: `band` rows of `run` neighbouring outputs."""
    *batch, out_height, out_width = dst.shape
    shape_class = "small" if out_height < _SMALL_SIDE else f"stride{stride[0]}" if stride[0] < 4 else "sparse"
    constants = {"KERNEL_H": kernel[0], "KERNEL_W": kernel[1], "STRIDE_H": stride[0], "STRIDE_W": stride[1]}
    unpadded = padding == (0, 0) and stride == (1, 1)
    if unpadded:
        constants |= {"UNPADDED_HEIGHT": src.shape[-2], "UNPADDED_WIDTH": src.shape[-1]}
    pool = kernel_with_infinities(
        lib, "pool2d", dtype=FLOATS[src.dtype], mode=mode, shape_class=shape_class, **constants
    )
    planes, band, run = math.prod(batch), pool.variant.axes["patch"]["band"], pool.variant.axes["patch"]["run"]
    max_offset = run - math.gcd(out_width, run)  # how far into its first run a row can begin
    if unpadded and max_offset:  # as the shader's RUNS_PER_ROW: a patch's lower rows shift left to stay aligned
        max_offset = (run - 1) * (2 if band > 1 else 1)
    runs_per_row = -(-(max_offset + out_width) // run)
    pool(
        planes * -(-out_height // band) * runs_per_row,
        src=src,
        dst=dst,
        planes=planes,
        in_height=src.shape[-2],
        in_width=src.shape[-1],
        out_height=out_height,
        out_width=out_width,
        padding_h=padding[0],
        padding_w=padding[1],
        runs_per_row=runs_per_row,
    )
