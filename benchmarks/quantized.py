"""Times ops.quantize and ops.matmul_q, and checks their results.

python benchmarks/quantized.py [BUILD_FOLDER]
"""

import statistics
import sys
from pathlib import Path
from typing import Any

import numpy as np
from _peers import cuda_torch, torch_seconds
from numpy.typing import DTypeLike, NDArray

from shadergen import ops
from shadergen.runtime import Buffer, DeviceChoice, Library, load, target_of
from shadergen.tuning import copy_rate, measure

sys.path.append(str(Path(__file__).parents[1] / "templates/quantized"))
from _codes import BLOCK, quantized
from _gguf import BLOCKS, dequantized, random_weights

INPUT_BYTES, WEIGHT_BYTES = 512 << 20, 256 << 20  # both far above any cache
DRAWN_ROWS = 251  # rows repeat after this many, which keeps drawing and checking cheap
ROW_LENGTHS = (1024, 2560, 4096, 8192, 14336, 28672)
BATCHES = ((4, 14336, 4096), (16, 14336, 4096), (128, 14336, 4096), (32, 4096, 4096), (512, 4096, 4096))  # M, N, K
# ggml's Vulkan kernels at d99724f2 on an H200, in its best mode for each count of tokens, in µs.
GGML_N, GGML_K, GGML_TOKENS = 4096, 14336, (1, 2, 4, 8, 16, 64, 512)
GGML = {"q8_0": (29.3, 27.1, 41.7, 65.1, 126, 140, 472), "q4_0": (14.4, 21.3, 34.4, 60.9, 102, 117, 510)}


def torch_quantize_seconds(torch: Any, x: NDArray[Any]) -> float:
    blocks = torch.from_numpy(x).cuda().view(-1, BLOCK)

    def work() -> object:
        amax = blocks.abs().amax(1, keepdim=True).float()
        return (blocks * torch.where(amax > 0, 127 / amax, 0)).round_().to(torch.int8), amax / 127

    return torch_seconds(work)


def best_copy_rate(torch: Any) -> float:
    rates = {"shadergen": copy_rate(DeviceChoice())}
    if torch:
        source = torch.randn(INPUT_BYTES // 4, device="cuda")
        destination = torch.empty_like(source)
        rates["PyTorch"] = 2 * INPUT_BYTES / torch_seconds(lambda: destination.copy_(source)) / 1e9
    print("copy rate:", ", ".join(f"{rate:.0f} GB/s by {who}" for who, rate in rates.items()))
    return max(rates.values())


def repeated(drawn: NDArray[Any], rows: int) -> NDArray[Any]:
    return drawn[np.arange(rows) % len(drawn)]


def time_quantize(lib: Library, rng: np.random.Generator, dtype: DTypeLike, size: int, copy: float, torch: Any) -> bool:
    drawn = np.asarray(rng.integers(-4000, 4001, (DRAWN_ROWS, 8192)) / 1000, dtype)  # a grid, so there are ties
    x = repeated(drawn, size // drawn[0].nbytes)
    with lib.device.record() as sequence:
        results = ops.quantize(lib, lib.device.array(x))
    seconds, _ = measure(lib.device, sequence)
    exact = all(
        isinstance(got, Buffer) and np.array_equal(got.numpy(), repeated(want, len(x)))
        for got, want in zip(results, map(np.asarray, quantized(drawn)), strict=True)
    )
    rate = (x.nbytes + sum(result.nbytes for result in results)) / seconds / 1e9
    peer = f"  PyTorch {torch_quantize_seconds(torch, x) * 1e6:.0f} µs" if torch else ""
    print(
        f"quantize {x.dtype} {x.shape} {seconds * 1e6:8.1f} µs {rate:6.0f} GB/s {rate / copy:5.0%} of copy"
        f"  {'exact' if exact else 'WRONG'}{peer}"
    )
    return exact


def time_matmul(lib: Library, rng: np.random.Generator, type: str, m: int, n: int, k: int, copy: float) -> float:
    """Checks the product, prints its line, and returns its microseconds."""
    x, drawn = rng.standard_normal((m, k), np.float32), random_weights(rng, type, DRAWN_ROWS, k)
    weights = lib.device.array(repeated(drawn, n))
    with lib.device.record() as sequence:
        product = ops.matmul_q(lib, lib.device.array(x), weights, type)
    seconds, _ = measure(lib.device, sequence)
    assert isinstance(product, Buffer)
    codes, scales = quantized(x)
    want = repeated(dequantized(drawn, type) @ (codes * scales.astype(np.float64).repeat(BLOCK, 1)).T, n).T
    error = float(np.linalg.norm(product.numpy() - want) / np.linalg.norm(want))
    rate = weights.nbytes / seconds / 1e9
    speed = f"{rate:6.0f} GB/s {rate / copy:5.0%} of copy" if m == 1 else f"{2 * m * n * k / seconds / 1e12:6.2f} TOP/s"
    print(f"matmul_q {type:5} M={m:<3} N={n:<7} K={k:<5} {seconds * 1e6:8.1f} µs {speed:25}  error {error:.1e}")
    if not error <= 2e-5:
        raise SystemExit("the error is above 2e-5")
    return seconds * 1e6


def compare_with_ggml(lib: Library, rng: np.random.Generator, type: str, copy: float) -> None:
    ours = [time_matmul(lib, rng, type, m, GGML_N, GGML_K, copy) for m in GGML_TOKENS]
    if type in GGML:
        ratios = [theirs / time for theirs, time in zip(GGML[type], ours, strict=True)]
        each = ", ".join(f"{ratio:.2f}" for ratio in ratios)
        print(f"{type}: {statistics.geometric_mean(ratios):.2f} times ggml's H200 speed by geometric mean ({each})")


def main() -> int:
    rng, torch = np.random.default_rng(0), cuda_torch()
    with load(sys.argv[1]) if len(sys.argv) > 1 else ops.library() as lib:
        print(lib.device.name)
        copy, max_bytes = best_copy_rate(torch), target_of(lib.device).limits.maxStorageBufferRange
        correct = [
            time_quantize(lib, rng, t, min(INPUT_BYTES, max_bytes), copy, torch) for t in (np.float32, np.float16)
        ]
        print("matmul_q's time includes quantizing x; its rate counts only the weights' bytes")
        for type, (values, size) in BLOCKS.items():
            tokens = [(1, min(WEIGHT_BYTES, max_bytes) // (k // values * size), k) for k in ROW_LENGTHS]
            for shape in (*tokens, *BATCHES):
                time_matmul(lib, rng, type, *shape, copy)
            compare_with_ggml(lib, rng, type, copy)
    return 0 if all(correct) else 1


if __name__ == "__main__":
    sys.exit(main())
