"""Times ops.conv2d beside ggml's Vulkan figures for the H100, and checks every result.

    python benchmarks/convolution.py [BUILD_FOLDER]

Where PyTorch has CUDA, it is timed in the same run, and whole outputs are compared with its float64 ones.
Elsewhere NumPy checks a sample of each output.
"""

import statistics
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from _peers import cuda_torch, torch_seconds
from numpy.typing import NDArray

from shadergen import ArgumentError, ops
from shadergen.ops import forward
from shadergen.runtime import Library, load
from shadergen.tuning import measure

Array = NDArray[Any]
torch = cuda_torch()
BOUNDS = {"f32": 1e-5, "f16": 1e-3}  # relative L2 error for each precision


class Shape(NamedTuple):
    side: int
    kernel: int
    out_channels: int
    channels: int
    batch: int
    ggml: tuple[float, float] | None = None  # µs on an H100 80 GB at d99724f2: f32, and its best matrix run
    padding: int = 0
    stride: int = 1
    transposed: bool = False

    def __str__(self) -> str:
        words = [f"pad {self.padding}"] * bool(self.padding) + [f"stride {self.stride}"] * (self.stride > 1)
        return " ".join([",".join(map(str, self[:5])), *words, *["transposed"] * self.transposed])

    def operands(self) -> tuple[Array, Array]:
        rng = np.random.default_rng(0)
        channels = (self.channels, self.out_channels) if self.transposed else (self.out_channels, self.channels)
        x = rng.standard_normal((self.batch, self.channels, self.side, self.side), np.float32)
        return x, rng.standard_normal((*channels, self.kernel, self.kernel), np.float32)


PICTURE = Shape(1536, 3, 64, 32, 1, (3216, 1426))
SHAPES = [
    Shape(19, 4, 4096, 256, 16, (4106, 963)),
    Shape(19, 4, 128, 8, 16, (8.19, 5.13)),
    Shape(19, 4, 130, 8, 16, (11.77, 7.06)),
    Shape(19, 2, 4, 4, 16, (5.01, 3.51)),
    Shape(224, 3, 8, 3, 1, (7.62, 7.32)),
    Shape(224, 2, 8, 1, 1, (8.03, 6.03)),
    Shape(224, 2, 8, 1, 8, (23.71, 18.18)),
    Shape(58, 3, 64, 32, 1, (11.50, 7.50)),
    Shape(58, 3, 64, 32, 8, (45.09, 18.88)),
    Shape(16, 3, 512, 128, 8, (81.85, 35.55)),
    PICTURE,
    Shape(56, 3, 128, 128, 16, padding=1),
    Shape(14, 3, 256, 256, 1, padding=1),
    Shape(224, 7, 64, 3, 8, padding=3, stride=2),
    Shape(32, 4, 128, 256, 8, stride=2, transposed=True),
    Shape(64, 3, 3, 64, 4, stride=2, transposed=True),
]


def ours(lib: Library, shape: Shape, x: Any, w: Any, precision: str) -> Any:
    if shape.transposed:
        return ops.conv_transpose2d(lib, x, w, shape.stride, precision=precision)
    return ops.conv2d(lib, x, w, shape.stride, shape.padding, precision=precision)


def pytorch(shape: Shape, x: Array, w: Array, dtype: Any) -> Callable[[], Any]:
    function = torch.nn.functional.conv_transpose2d if shape.transposed else torch.nn.functional.conv2d
    operands = [torch.from_numpy(array).cuda().to(dtype) for array in (x, w)]
    return lambda: function(*operands, stride=shape.stride, padding=shape.padding)


def cudnn_microseconds(call: Callable[[], Any], tf32: bool) -> float:
    with torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=tf32):
        return torch_seconds(call) * 1e6


def one_output(shape: Shape, x: Array, w: Array, row: int, top: int, left: int) -> float:
    """One output of the image `x`, from the definition."""
    total = 0.0
    for tap in np.ndindex(w.shape[2:]):
        weights = w[..., tap[0], tap[1]]
        if shape.transposed:
            at, between = np.divmod(np.subtract((top, left), tap), shape.stride)
            exists, column = not between.any(), weights[:, row]
        else:
            at, exists, column = np.multiply((top, left), shape.stride) + tap - shape.padding, True, weights[row]
        if exists and 0 <= at.min() <= at.max() < shape.side:
            total += float(x[:, at[0], at[1]].astype(np.float64) @ column)
    return total


def check(shape: Shape, x: Array, w: Array, y: Array, precision: str) -> float:
    if torch:
        want = pytorch(shape, x, w, torch.float64)()
        error = float((torch.from_numpy(y).cuda() - want).norm() / want.norm())
    else:
        places = np.random.default_rng(0).integers(y.shape, size=(300, 4))
        want = np.array([one_output(shape, x[image], w, *place) for image, *place in places])
        error = float(np.linalg.norm(y[*places.T] - want) / np.linalg.norm(want))
    if not error <= BOUNDS[precision]:
        raise SystemExit(f"{shape} in {precision}: the relative L2 error is {error:.1e}")
    return error


def compare(lib: Library, shape: Shape) -> list[float]:
    """Prints the shape's line, and returns ggml's times over ours."""
    x, w = shape.operands()
    x_buffer, w_buffer = lib.device.array(x), lib.device.array(w)
    line, ratios = f"{shape!s:36}", []
    for index, precision in enumerate(BOUNDS):
        with lib.device.record() as sequence:
            y = ours(lib, shape, x_buffer, w_buffer, precision)
        microseconds = measure(lib.device, sequence)[0] * 1e6
        ratios += [shape.ggml[index] / microseconds] if shape.ggml else []
        line += f" | {microseconds:8.2f} {f'{ratios[-1]:.2f}' if ratios else '':>6}"
        line += f" {cudnn_microseconds(pytorch(shape, x, w, torch.float32), bool(index)):8.1f}" if torch else " " * 9
        line += f" {check(shape, x, w, y.numpy(), precision):7.0e}"
    print(line)
    return ratios


def check_fold(lib: Library) -> None:
    """The default tile covers the picture in fewer than 65,535 blocks, so narrower ones are pinned."""
    x, w = PICTURE.operands()
    plan = forward(x.shape, w.shape, (1, 1), (0, 0), (1, 1))
    for precision in BOUNDS:
        kernel = lib.kernel("conv2d", shape_class="small", dtype="f32", precision=precision, **plan.constants)
        y = np.full(plan.out_shape, np.nan, np.float32)
        kernel((plan.rows, plan.pixels), src=x, weights=w, dst=y, first_block=0, **plan.sizes)
        blocks, error = -(-plan.pixels // kernel.variant.tile[1]), check(PICTURE, x, w, y, precision)
        print(f"{PICTURE} in {blocks} blocks by {kernel.variant.name}: error {error:.0e}")


def main() -> None:
    with load(sys.argv[1]) if len(sys.argv) > 1 else ops.library() as lib:
        print(f"{lib.device.name}; checked against {'PyTorch' if torch else 'NumPy'}; times in µs")
        print(f"{'side,kernel,Cout,Cin,N':36} |      f32  ggml/    cuDNN   error |      f16  ggml/     tf32   error")
        ratios = []
        for shape in SHAPES:
            try:
                ratios.append(compare(lib, shape))
            except ArgumentError as error:
                print(f"{shape!s:36} | {error.message}")
        for precision, column in zip(BOUNDS, zip(*filter(None, ratios), strict=True), strict=True):
            mean = statistics.geometric_mean(column)
            print(f"{precision}: {mean:.2f} times ggml's H100 speed on {len(column)} shapes, least {min(column):.2f}")
        try:
            check_fold(lib)
        except ArgumentError as error:
            print(f"{PICTURE}: {error.message}")


if __name__ == "__main__":
    main()
