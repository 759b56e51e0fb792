"""Times ops.conv2d beside cuDNN and a peer, and checks every result.

A shape's name is the op, then side, kernel, Cout, Cin, N, stride, padding and precision.
Where PyTorch has CUDA, it is timed in the same run, and whole outputs are compared with its float64 ones.
Elsewhere NumPy checks a sample of each output.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from _peers import cuda_torch, parse_arguments, summary, torch_seconds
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
    padding: int = 0
    stride: int = 1
    transposed: bool = False

    def name(self, precision: str) -> str:
        op = "conv_transpose2d" if self.transposed else "conv2d"
        return " ".join(map(str, [op, *self[:5], self.stride, self.padding, precision]))

    def __str__(self) -> str:
        words = [f"pad {self.padding}"] * bool(self.padding) + [f"stride {self.stride}"] * (self.stride > 1)
        return " ".join([",".join(map(str, self[:5])), *words, *["transposed"] * self.transposed])

    def operands(self) -> tuple[Array, Array]:
        rng = np.random.default_rng(0)
        channels = (self.channels, self.out_channels) if self.transposed else (self.out_channels, self.channels)
        x = rng.standard_normal((self.batch, self.channels, self.side, self.side), np.float32)
        return x, rng.standard_normal((*channels, self.kernel, self.kernel), np.float32)


PICTURE = Shape(1536, 3, 64, 32, 1)
GGML_BENCHMARK = [
    Shape(19, 4, 4096, 256, 16),
    Shape(19, 4, 128, 8, 16),
    Shape(19, 4, 130, 8, 16),
    Shape(19, 2, 4, 4, 16),
    Shape(224, 3, 8, 3, 1),
    Shape(224, 2, 8, 1, 1),
    Shape(224, 2, 8, 1, 8),
    Shape(58, 3, 64, 32, 1),
    Shape(58, 3, 64, 32, 8),
    Shape(16, 3, 512, 128, 8),
    PICTURE,
]


def layer(side: int, kernel: int, rows: int, channels: int, batch: int, stride: int = 1) -> Shape:
    return Shape(side, kernel, rows, channels, batch, kernel // 2, stride)


def patches(side: int, kernel: int, rows: int, channels: int, batch: int) -> Shape:
    return Shape(side, kernel, rows, channels, batch, stride=kernel)


MODEL_LAYERS = [
    layer(7, 1, 2048, 512, 8),
    layer(14, 3, 256, 256, 8),
    layer(8, 3, 1280, 1280, 2),
    layer(64, 3, 320, 320, 2),
    layer(512, 3, 128, 128, 1),
    layer(512, 3, 3, 128, 1),
]
MORE_LAYERS = [  # of ResNet-50 and Stable Diffusion; the schedule's figures were fitted to these and to those above
    layer(56, 1, 256, 64, 8),
    layer(56, 1, 64, 256, 8),
    layer(56, 3, 64, 64, 8),
    layer(28, 1, 512, 128, 8),
    layer(28, 1, 128, 512, 8),
    layer(28, 3, 128, 128, 8),
    layer(14, 1, 1024, 256, 8),
    layer(14, 1, 256, 1024, 8),
    layer(7, 1, 512, 2048, 8),
    layer(7, 3, 512, 512, 8),
    layer(224, 7, 64, 3, 8, stride=2),
    layer(28, 1, 1024, 512, 8, stride=2),
    layer(56, 3, 128, 128, 8, stride=2),
    layer(56, 3, 64, 64, 1),
    layer(14, 3, 256, 256, 1),
    layer(7, 1, 2048, 512, 1),
    layer(7, 3, 512, 512, 1),
    layer(32, 3, 640, 640, 2),
    layer(16, 3, 1280, 1280, 2),
    layer(64, 1, 320, 320, 2),
    layer(16, 1, 1280, 1280, 2),
    layer(64, 3, 320, 320, 2, stride=2),
    layer(64, 3, 4, 320, 2),
    layer(64, 3, 320, 4, 2),
    layer(64, 3, 512, 512, 1),
    layer(256, 3, 256, 256, 1),
    layer(256, 1, 256, 512, 1),
]
UNSEEN_LAYERS = [  # of the same models, and no part of that fit
    layer(56, 1, 128, 256, 8),
    layer(28, 1, 256, 512, 8),
    layer(28, 3, 256, 256, 8, stride=2),
    layer(14, 1, 2048, 1024, 8, stride=2),
    layer(28, 3, 128, 128, 32),
    layer(64, 3, 320, 640, 2),
    layer(32, 3, 640, 320, 2),
    layer(32, 1, 640, 640, 2),
    layer(16, 3, 1280, 2560, 2),
    layer(32, 3, 640, 640, 2, stride=2),
    layer(128, 3, 512, 512, 1),
    layer(512, 3, 128, 256, 1),
]
PATCHES = [  # of ViT, CLIP, Swin and ConvNeXt
    patches(224, 16, 768, 3, 8),
    patches(224, 16, 768, 3, 1),
    patches(224, 16, 192, 3, 8),
    patches(224, 32, 768, 3, 8),
    patches(224, 14, 1024, 3, 8),
    patches(336, 14, 1024, 3, 1),
    patches(224, 8, 384, 3, 8),
    patches(224, 4, 96, 3, 8),
    patches(224, 4, 96, 3, 1),
    patches(56, 2, 192, 96, 8),
    patches(28, 2, 384, 192, 1),
    patches(14, 2, 768, 384, 8),
]
UNSEEN_PATCHES = [  # of SigLIP, DINOv2, SAM, DeiT, ConvNeXt and SegFormer; no rule was fitted to these
    patches(384, 14, 1152, 3, 1),
    patches(518, 14, 768, 3, 2),
    patches(1024, 16, 768, 3, 1),
    patches(224, 16, 384, 3, 32),
    patches(384, 32, 1024, 3, 1),
    patches(384, 4, 192, 3, 4),
    patches(28, 2, 512, 256, 16),
    patches(128, 8, 64, 64, 1),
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
    "patches": PATCHES,
    "unseen patches": UNSEEN_PATCHES,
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


def compare(lib: Library, shape: Shape, peer_times: dict[str, float]) -> dict[str, float]:
    """Prints the shape's line, and returns each peer's time over ours."""
    x, w = shape.operands()
    x_buffer, w_buffer = lib.device.array(x), lib.device.array(w)
    line, ratios = f"{shape!s:36}", dict[str, float]()
    for precision in BOUNDS:
        with lib.device.record() as sequence:
            y = ours(lib, shape, x_buffer, w_buffer, precision)
        microseconds = measure(lib.device, sequence)[0] * 1e6
        peers = {
            "the peer": peer_times.get(shape.name(precision)),
            "cuDNN": torch and cudnn_microseconds(pytorch(shape, x, w, torch.float32), precision == "f16"),
        }
        ratios |= {f"{precision} beside {peer}": time / microseconds for peer, time in peers.items() if time}
        times = "".join(f" {time:8.1f}" if time else " " * 9 for time in peers.values())
        line += f" | {microseconds:8.2f}{times} {check(shape, x, w, y.numpy(), precision):7.0e}"
    print(line)
    return ratios


def run_table(lib: Library, title: str, shapes: list[Shape], peer_times: dict[str, float]) -> None:
    print(f"\n{title:36} |      f32     peer    cuDNN   error |      f16     peer     tf32   error")
    columns = defaultdict(list)
    for shape in shapes:
        try:
            for name, ratio in compare(lib, shape, peer_times).items():
                columns[name].append(ratio)
        except ArgumentError as error:
            print(f"{shape!s:36} | {error.message}")
    for name, ratios in columns.items():
        print(f"{name}: {summary(ratios)}")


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
    args = parse_arguments(__doc__)
    if args.list:
        print("\n".join(shape.name(precision) for table in TABLES.values() for shape in table for precision in BOUNDS))
        return
    with load(args.build) if args.build else ops.library() as lib:
        print(f"{lib.device.name}; checked against {'PyTorch' if torch else 'NumPy'}; times in µs")
        print("shapes are side,kernel,Cout,Cin,N")
        for title, shapes in TABLES.items():
            run_table(lib, title, shapes, args.peer)
        try:
            check_fold(lib)
        except ArgumentError as error:
            print(f"{PICTURE}: {error.message}")


if __name__ == "__main__":
    main()
