"""Times pooling and row min/max against the device's copy rate and PyTorch, and checks their results.

python benchmarks/streaming.py [BUILD_FOLDER]

A rate counts the input and the output once each. The first and last rows or planes are checked against
NumPy, and all of them against PyTorch where it has a GPU.
"""

import functools
import math
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from _peers import cuda_torch, torch_seconds
from numpy.typing import NDArray

from shadergen import ops
from shadergen.runtime import Buffer, DeviceChoice, Library, load, target_of
from shadergen.tuning import copy_rate, measure

sys.path.append(str(Path(__file__).parents[1] / "templates/pooling"))
from _pool_cases import pooled

INPUT_BYTES, CPU_INPUT_BYTES = 512 << 20, 8 << 20
CHANNELS = 16
# The size of a row or plane, then kernel, stride and padding.
POOLS: Sequence[tuple[tuple[int, ...], int, int, int]] = (
    ((4096,), 3, 2, 1),
    ((4099,), 3, 2, 1),
    ((1001,), 2, 2, 0),
    ((4099,), 3, 1, 1),
    ((3001,), 5, 1, 2),
    ((1001,), 4, 4, 0),
    ((4096,), 16, 16, 0),
    ((224, 224), 2, 2, 0),
    ((113, 113), 2, 2, 0),
    ((112, 112), 3, 2, 1),
    ((113, 113), 3, 2, 1),
    ((55, 55), 3, 2, 0),
    ((56, 56), 3, 1, 1),
    ((35, 35), 3, 1, 1),
    ((129, 129), 3, 1, 0),
    ((130, 130), 3, 1, 0),
    ((40, 40), 5, 1, 2),
    ((127, 127), 4, 4, 0),
    ((7, 7), 7, 1, 0),
    ((14, 14), 14, 1, 0),
)
ROW_LENGTHS = (127, 1027, 8192, 131_071, 1 << 20)


class Bench:
    """Every input is a view of the same random values, as drawing and uploading gigabytes is slow."""

    def __init__(self, lib: Library, dtype: type[np.floating[Any]]) -> None:
        self.lib, self.torch, self.copy_rate = lib, cuda_torch(), copy_rate(DeviceChoice())
        is_large = target_of(lib.device).limits.maxStorageBufferRange >= 2 * INPUT_BYTES
        self.count = (INPUT_BYTES if is_large else CPU_INPUT_BYTES) // np.dtype(dtype).itemsize
        drawn = np.random.default_rng(0).standard_normal(4_000_037).astype(dtype)
        self.values = np.resize(drawn, self.count * 17 // 16 + max(ROW_LENGTHS))  # shapes round up
        self.buffer = lib.device.array(self.values)
        self.tensor = self.torch and self.torch.from_numpy(self.values).cuda()

    def input(self, shape: tuple[int, ...]) -> tuple[NDArray[Any], Buffer, Any]:
        size = math.prod(shape)
        tensor = self.torch and self.tensor[:size].view(shape)
        return self.values[:size].reshape(shape), self.buffer.view(shape=shape), tensor

    def pool(self, mode: str, size: tuple[int, ...], kernel: int, stride: int, padding: int) -> None:
        rank = len(size)
        x, buffer, tensor = self.input((math.ceil(self.count / math.prod(size) / CHANNELS), CHANNELS, *size))
        with self.lib.device.record() as sequence:
            result = (ops.pool1d if rank == 1 else ops.pool2d)(self.lib, buffer, mode, kernel, stride, padding)
        seconds, _ = measure(self.lib.device, sequence)
        assert isinstance(result, Buffer)
        y = result.numpy()
        want = pooled(x[[0, -1]], mode, [kernel] * rank, [stride] * rank, [padding] * rank)
        np.testing.assert_allclose(y[[0, -1]], np.asarray(want.array), want.rtol or 0, want.atol or 0)
        peer = None
        if self.torch:
            options = {"count_include_pad": rank == 2} if mode == "avg" else {}
            function = getattr(self.torch.nn.functional, f"{mode}_pool{rank}d")
            peer = functools.partial(function, tensor, kernel, stride, padding, **options)
            self.torch.testing.assert_close(self.torch.from_numpy(y).cuda(), peer(), rtol=want.rtol, atol=want.atol)
        name = f"pool{rank}d {mode} {'x'.join(map(str, size))} k{kernel} s{stride} p{padding}"
        self.report(name, x.nbytes + y.nbytes, seconds, peer)

    def row_minmax(self, k: int) -> None:
        rows = math.ceil(self.count / k)
        packed, buffer, tensor = self.input((math.ceil(k / 4), rows, 4))
        with self.lib.device.record() as sequence:
            results = ops.row_minmax(self.lib, packed=buffer, k=k)
        seconds, _ = measure(self.lib.device, sequence)
        got = np.stack([result.numpy() for result in results if isinstance(result, Buffer)])
        ends = packed[:, [0, -1]].transpose(1, 0, 2).reshape(2, -1)[:, :k]
        np.testing.assert_array_equal(got[:, [0, -1]], [ends.min(axis=1), ends.max(axis=1)])
        peer = None
        if self.torch:
            plain = tensor.transpose(0, 1).reshape(rows, -1)[:, :k].contiguous()
            peer = functools.partial(self.torch.aminmax, plain, dim=1)
            np.testing.assert_array_equal(got, self.torch.stack(peer()).cpu().numpy())
        self.report(f"row_minmax {rows}x{k}", packed.nbytes + got.nbytes, seconds, peer)

    def report(self, name: str, moved: int, seconds: float, peer: Callable[[], object] | None) -> None:
        rate = moved / seconds / 1e9
        theirs = f"{moved / torch_seconds(peer) / 1e9:.0f}" if peer else "-"
        print(f"{self.values.dtype} {name:<32}{rate:>7.0f}{rate / self.copy_rate:>9.0%}{theirs:>9}")


def main() -> None:
    with load(sys.argv[1]) if len(sys.argv) > 1 else ops.library() as lib:
        for dtype in (np.float32, np.float16):
            bench = Bench(lib, dtype)
            megabytes = bench.count * bench.values.itemsize >> 20
            print(f"{lib.device.name}: copies at {bench.copy_rate:.0f} GB/s; inputs of {megabytes} MiB")
            print(f"{'':<40}{'GB/s':>7}{'of copy':>9}{'PyTorch':>9}")
            for pool in POOLS:
                for mode in ("max", "avg"):
                    bench.pool(mode, *pool)
            for k in ROW_LENGTHS:
                bench.row_minmax(k)


if __name__ == "__main__":
    main()
