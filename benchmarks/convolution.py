"""Times ops.conv2d beside ggml's Vulkan figures and cuDNN, and checks every result.

    python benchmarks/convolution.py [BUILD_FOLDER]

ggml's figures are for one model of card each, and are shown only on that one.
Where PyTorch has CUDA, it is timed in the same run, and whole outputs are compared with its float64 ones.
Elsewhere NumPy checks a sample of each output.
"""

import statistics
import sys
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from _peers import cuda_torch, torch_seconds
from numpy.typing import NDArray

from shadergen import ArgumentError, ops
from shadergen.ops import plan_conv2d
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
    ggml: tuple[float, float] | None = None  # µs at d99724f2: f32, and its best matrix run
    padding: int = 0
    stride: int = 1
    transposed: bool = False
    card: str = "H100"  # that ggml's figures are from

    def __str__(self) -> str:
        words = [f"pad {self.padding}"] * bool(self.padding) + [f"stride {self.stride}"] * (self.stride > 1)
        return " ".join([",".join(map(str, self[:5])), *words, *["transposed"] * self.transposed])

    def operands(self) -> tuple[Array, Array]:
        rng = np.random.default_rng(0)
        channels = (self.channels, self.out_channels) if self.transposed else (self.out_channels, self.channels)
        x = rng.standard_normal((self.batch, self.channels, self.side, self.side), np.float32)
        return x, rng.standard_normal((*channels, self.kernel, self.kernel), np.float32)


PICTURE = Shape(1536, 3, 64, 32, 1, (3216, 1426))
GGML_BENCHMARK = [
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
]


def layer(
    side: int, kernel: int, rows: int, channels: int, batch: int, ggml: tuple[float, float], stride: int = 1
) -> Shape:
    return Shape(side, kernel, rows, channels, batch, ggml, kernel // 2, stride, card="H200")


MODEL_LAYERS = [
    layer(7, 1, 2048, 512, 8, (44.2, 22.0)),
    layer(14, 3, 256, 256, 8, (112, 52.5)),
    layer(8, 3, 1280, 1280, 2, (482, 326)),
    layer(64, 3, 320, 320, 2, (559, 247)),
    layer(512, 3, 128, 128, 1, (2433, 740)),
    layer(512, 3, 3, 128, 1, (629, 508)),
]
MORE_LAYERS = [  # of ResNet-50 and Stable Diffusion; the schedule's figures were fitted to these and to those above
    layer(56, 1, 256, 64, 8, (80.2, 28.2)),
    layer(56, 1, 64, 256, 8, (36.0, 15.6)),
    layer(56, 3, 64, 64, 8, (81.8, 38.4)),
    layer(28, 1, 512, 128, 8, (33.7, 15.6)),
    layer(28, 1, 128, 512, 8, (33.4, 14.3)),
    layer(28, 3, 128, 128, 8, (71.7, 37.2)),
    layer(14, 1, 1024, 256, 8, (38.3, 15.2)),
    layer(14, 1, 256, 1024, 8, (48.5, 20.8)),
    layer(7, 1, 512, 2048, 8, (63.9, 40.8)),
    layer(7, 3, 512, 512, 8, (154.8, 108.2)),
    layer(224, 7, 64, 3, 8, (91.5, 44.4), stride=2),
    layer(28, 1, 1024, 512, 8, (73.9, 29.9), stride=2),
    layer(56, 3, 128, 128, 8, (75.2, 38.8), stride=2),
    layer(56, 3, 64, 64, 1, (20.1, 15.9)),
    layer(14, 3, 256, 256, 1, (77.6, 61.6)),
    layer(7, 1, 2048, 512, 1, (19.1, 13.5)),
    layer(7, 3, 512, 512, 1, (151.6, 120.6)),
    layer(32, 3, 640, 640, 2, (563.5, 260.4)),
    layer(16, 3, 1280, 1280, 2, (690.9, 366.3)),
    layer(64, 1, 320, 320, 2, (60.0, 25.6)),
    layer(16, 1, 1280, 1280, 2, (74.2, 30.9)),
    layer(64, 3, 320, 320, 2, (177.8, 89.9), stride=2),
    layer(64, 3, 4, 320, 2, (127.6, 80.6)),
    layer(64, 3, 320, 4, 2, (24.0, 14.4)),
    layer(64, 3, 512, 512, 1, (706.2, 327.3)),
    layer(256, 3, 256, 256, 1, (2314.5, 708.2)),
    layer(256, 1, 256, 512, 1, (584.0, 155.4)),
]
UNSEEN_LAYERS = [  # of the same models, and no part of that fit
    layer(56, 1, 128, 256, 8, (63.3, 26.4)),
    layer(28, 1, 256, 512, 8, (68.0, 24.8)),
    layer(28, 3, 256, 256, 8, (110.1, 57.0), stride=2),
    layer(14, 1, 2048, 1024, 8, (85.7, 44.0), stride=2),
    layer(28, 3, 128, 128, 32, (267.4, 122.1)),
    layer(64, 3, 320, 640, 2, (1104.2, 510.5)),
    layer(32, 3, 640, 320, 2, (283.7, 132.2)),
    layer(32, 1, 640, 640, 2, (60.4, 29.2)),
    layer(16, 3, 1280, 2560, 2, (1397.0, 726.0)),
    layer(32, 3, 640, 640, 2, (264.4, 134.2), stride=2),
    layer(128, 3, 512, 512, 1, (2266.8, 751.1)),
    layer(512, 3, 128, 256, 1, (4675.6, 1379.9)),
]
TRANSPOSED = [
    Shape(*sizes, stride=2, transposed=True)
    for sizes in (
        (32, 4, 128, 256, 8),
        (64, 2, 128, 256, 8),
        (8, 4, 256, 512, 8),
        (128, 4, 3, 64, 1),
        (32, 3, 64, 128, 4),
        (16, 3, 256, 512, 4),
        (64, 3, 3, 64, 4),
    )
]
TABLES = {
    "ggml's benchmark": GGML_BENCHMARK,
    "six model layers": MODEL_LAYERS,
    "more layers": MORE_LAYERS,
    "unseen layers": UNSEEN_LAYERS,
    "transposed": TRANSPOSED,
}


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


def compare(lib: Library, shape: Shape) -> dict[str, float]:
    """Prints the shape's line, and returns each peer's time over ours."""
    x, w = shape.operands()
    x_buffer, w_buffer = lib.device.array(x), lib.device.array(w)
    line, ratios = f"{shape!s:36}", dict[str, float]()
    for index, precision in enumerate(BOUNDS):
        with lib.device.record() as sequence:
            y = ours(lib, shape, x_buffer, w_buffer, precision)
        microseconds = measure(lib.device, sequence)[0] * 1e6
        peers = {
            "ggml": shape.ggml[index] if shape.ggml and shape.card in lib.device.name else None,
            "cuDNN": torch and cudnn_microseconds(pytorch(shape, x, w, torch.float32), bool(index)),
        }
        ratios |= {f"{precision} beside {peer}": time / microseconds for peer, time in peers.items() if time}
        times = "".join(f" {time:8.1f}" if time else " " * 9 for time in peers.values())
        line += f" | {microseconds:8.2f}{times} {check(shape, x, w, y.numpy(), precision):7.0e}"
    print(line)
    return ratios


def run_table(lib: Library, title: str, shapes: list[Shape]) -> None:
    print(f"\n{title:36} |      f32     ggml    cuDNN   error |      f16     ggml     tf32   error")
    columns = defaultdict(list)
    for shape in shapes:
        try:
            for name, ratio in compare(lib, shape).items():
                columns[name].append(ratio)
        except ArgumentError as error:
            print(f"{shape!s:36} | {error.message}")
    for name, ratios in columns.items():
        print(f"{name}: {statistics.geometric_mean(ratios):.2f} times as fast, least {min(ratios):.2f}")


def check_fold(lib: Library) -> None:
    """The default tile covers the picture in fewer than 65,535 blocks, so narrower ones are pinned."""
    x, w = PICTURE.operands()
    plan = plan_conv2d(x.shape, w.shape, (1, 1), (0, 0), (1, 1))
    for precision in BOUNDS:
        kernel = lib.kernel("conv2d", shape_class="small", dtype="f32", precision=precision, **plan.constants)
        y = np.full(plan.out_shape, np.nan, np.float32)
        kernel((plan.rows, plan.pixels), src=x, weights=w, dst=y, first_block=0, **plan.sizes)
        blocks, error = -(-plan.pixels // kernel.variant.tile[1]), check(PICTURE, x, w, y, precision)
        print(f"{PICTURE} in {blocks} blocks by {kernel.variant.name}: error {error:.0e}")


def main() -> None:
    with load(sys.argv[1]) if len(sys.argv) > 1 else ops.library() as lib:
        print(f"{lib.device.name}; checked against {'PyTorch' if torch else 'NumPy'}; times in µs")
        print("shapes are side,kernel,Cout,Cin,N")
        for title, shapes in TABLES.items():
            run_table(lib, title, shapes)
        try:
            check_fold(lib)
        except ArgumentError as error:
            print(f"{PICTURE}: {error.message}")


if __name__ == "__main__":
    main()
