"""Times ops.quantize and ops.matmul_q, the second beside a peer, and checks their results.

A shape's name is "matmul_q", then the type, M, N and K.
"""

import sys
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from _peers import cuda_torch, parse_arguments, summary, torch_seconds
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
TYPES, TOKENS = ("q8_0", "q4_0"), (1, 2, 3, 4, 8, 16, 24, 64, 128, 200, 512)
# The (N, K) of the attention and feed-forward weights.
MODELS = {
    "Llama 3.2 1B": [(2048, 2048), (512, 2048), (8192, 2048), (2048, 8192)],
    "Llama 3.2 3B": [(3072, 3072), (1024, 3072), (8192, 3072), (3072, 8192)],
    "Llama 3.1 8B": [(4096, 4096), (1024, 4096), (14336, 4096), (4096, 14336)],
    "Qwen3 30B-A3B": [(4096, 2048), (2048, 4096), (768, 2048), (2048, 768)],  # its keys have the first model's shape
}
UNSEEN_MODELS = {  # no rule was fitted to these
    "Gemma 3 1B": [(1024, 1152), (256, 1152), (6912, 1152), (1152, 6912)],
    "Qwen2.5 1.5B": [(1536, 1536), (256, 1536), (8960, 1536), (1536, 8960)],
    "Qwen2.5 7B": [(3584, 3584), (512, 3584), (18944, 3584), (3584, 18944)],
}


class Shape(NamedTuple):
    type: str
    m: int
    n: int
    k: int

    def __str__(self) -> str:
        return " ".join(map(str, ["matmul_q", *self]))


class Times(NamedTuple):
    """In microseconds."""

    from_floats: float
    from_codes: float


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


class Weights:
    """Random weights on the device."""

    def __init__(self, lib: Library, rng: np.random.Generator, type: str, n: int, k: int) -> None:
        drawn = random_weights(rng, type, DRAWN_ROWS, k)
        self.lib, self.rng, self.type, self.n, self.k = lib, rng, type, n, k
        self.buffer, self.drawn_values = lib.device.array(repeated(drawn, n)), dequantized(drawn, type)

    def time(self, m: int) -> Times:
        """Times the product with `m` tokens, and checks it."""
        device, x = self.lib.device, self.rng.standard_normal((m, self.k), np.float32)
        codes, scales = quantized(x)
        want = repeated(self.drawn_values @ (codes * scales.astype(np.float64).repeat(BLOCK, 1)).T, self.n).T
        times = []
        for activations in (device.array(x), (device.array(codes), device.array(scales))):
            with device.record() as sequence:
                product = ops.matmul_q(self.lib, activations, self.buffer, self.type)
            times.append(measure(device, sequence)[0] * 1e6)
            assert isinstance(product, Buffer)
            if not (error := np.linalg.norm(product.numpy() - want) / np.linalg.norm(want)) <= 2e-5:
                raise SystemExit(f"{Shape(self.type, m, self.n, self.k)}: the relative L2 error is {error:.1e}")
        return Times(*times)


def time_streaming(lib: Library, rng: np.random.Generator, type: str, k: int, size: int, copy: float) -> None:
    values, block_bytes = BLOCKS[type]
    weights = Weights(lib, rng, type, size // (k // values * block_bytes), k)
    rate = weights.buffer.nbytes / weights.time(1).from_floats / 1e3
    print(f"{Shape(type, 1, weights.n, k)!s:32} {rate:6.0f} GB/s of weights {rate / copy:5.0%} of copy")


def layers(models: dict[str, list[tuple[int, int]]]) -> list[tuple[str, int, int]]:
    return [(type, n, k) for type in TYPES for sizes in models.values() for n, k in sizes]


def time_layer(lib: Library, rng: np.random.Generator, type: str, n: int, k: int) -> dict[Shape, Times]:
    weights = Weights(lib, rng, type, n, k)
    return {Shape(type, m, n, k): weights.time(m) for m in TOKENS}


def print_table(title: str, times: dict[Shape, Times], peer_times: dict[str, float]) -> None:
    print(f"\n{title:32}   floats    codes     peer")
    ratios = defaultdict(list)
    for shape, ours in times.items():
        peer = peer_times.get(str(shape))
        print(f"{shape!s:32} {ours.from_floats:8.2f} {ours.from_codes:8.2f}" + (f" {peer:8.2f}" if peer else ""))
        if peer:
            ratios["from floats"].append(peer / ours.from_floats)
            ratios["from codes"].append(peer / ours.from_codes)
            ratios[f"from floats, M = {shape.m}"].append(peer / ours.from_floats)
    for name, values in ratios.items():
        print(f"{name}: {summary(values)}")


def main() -> int:
    args, tables = parse_arguments(__doc__), {"models": layers(MODELS), "unseen models": layers(UNSEEN_MODELS)}
    if args.list:
        print(*(Shape(type, m, n, k) for table in tables.values() for type, n, k in table for m in TOKENS), sep="\n")
        return 0
    rng, torch = np.random.default_rng(0), cuda_torch()
    with load(args.build) if args.build else ops.library() as lib:
        print(f"{lib.device.name}; times in µs")
        copy, max_bytes = best_copy_rate(torch), target_of(lib.device).limits.maxStorageBufferRange
        correct = [
            time_quantize(lib, rng, t, min(INPUT_BYTES, max_bytes), copy, torch) for t in (np.float32, np.float16)
        ]
        for type in BLOCKS:
            for k in ROW_LENGTHS:
                time_streaming(lib, rng, type, k, min(WEIGHT_BYTES, max_bytes), copy)
        for title, table in tables.items():
            times = {shape: ours for layer in table for shape, ours in time_layer(lib, rng, *layer).items()}
            print_table(title, times, args.peer)
    return 0 if all(correct) else 1


if __name__ == "__main__":
    sys.exit(main())
