"""Cases for conv_unfold. Values are only moved, so they are compared exactly."""

from collections.abc import Iterator

import numpy as np

from shadergen.manifest import Variant
from shadergen.ops import Pair, plan_conv2d
from shadergen.verify import Case, search


def _case(rng: np.random.Generator, shape: tuple[int, int, int, int], kernel: Pair, stride: Pair) -> Case:
    x = rng.standard_normal(shape, np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(x, kernel, (2, 3))[:, :, :: stride[0], :: stride[1]]
    sizes = plan_conv2d(shape, (1, shape[1], *kernel), stride, (0, 0), (1, 1)).unfolding_sizes
    return Case(
        f"kernel={kernel[0]}x{kernel[1]}",
        sizes["size"],
        {"src": x, **sizes},
        {"dst": windows.transpose(0, 1, 4, 5, 2, 3)},
        constants={"KERNEL_H": kernel[0], "KERNEL_W": kernel[1]},
        rtol=0,
        atol=0,
    )


@search(batch=(1, 3), channels=(1, 5), height=(4, 70), width=(4, 300), gap=(0, 1))
def unfolding(
    variant: Variant, rng: np.random.Generator, batch: int, channels: int, height: int, width: int, gap: int
) -> Case:
    return _case(rng, (batch, channels, height, width), (4, 4), (4 + gap, 4 + gap))


def cases(variant: Variant, rng: np.random.Generator) -> Iterator[Case]:
    yield _case(rng, (2, 3, 12, 20), (4, 4), (4, 4))
    yield _case(rng, (1, 2, 11, 41), (2, 18), (3, 19))  # gaps between windows, a margin, and lines of several batches
