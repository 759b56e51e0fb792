"""The peers that the GPU benchmarks compare with: PyTorch, timed here, and any other, whose times come from a file."""

import argparse
import math
import statistics
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

_SAMPLES, _SAMPLE_SECONDS, _MAX_REPEATS = 7, 0.002, 200


def read_times(path: str) -> dict[str, float]:
    """Each line is a shape's name and then its microseconds. Of several lines for one shape, the least counts."""
    times: dict[str, float] = {}
    try:
        for line in filter(str.strip, Path(path).read_text(encoding="utf-8-sig").splitlines()):
            *words, microseconds = line.split()
            name = " ".join(words)
            times[name] = min(float(microseconds), times.get(name, math.inf))
    except (OSError, ValueError) as error:
        raise argparse.ArgumentTypeError(f"{path}: {error}") from None
    return times


def parse_arguments(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("build", nargs="?", help="a build of the bundled kernels; by default the cached one")
    parser.add_argument("--list", action="store_true", help="print the name of each shape, and time nothing")
    parser.add_argument("--peer", type=read_times, default={}, metavar="FILE", help=read_times.__doc__)
    return parser.parse_args()


def summary(ratios: Collection[float]) -> str:
    return (
        f"{statistics.geometric_mean(ratios):.2f} times as fast by geometric mean, least {min(ratios):.2f}, "
        f"behind on {sum(ratio < 1 for ratio in ratios)} of {len(ratios)}"
    )


def cuda_torch() -> Any:
    """The torch module if it is installed and has a GPU, else None."""
    try:
        import torch
    except ImportError:
        return None
    return torch if torch.cuda.is_available() else None


def torch_seconds(work: Callable[[], object]) -> float:
    """The median GPU time of `work`. It is replayed from a graph, so launches cost as little as in a sequence."""
    torch = cuda_torch()

    def elapsed(run: Callable[[], object]) -> float:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        run()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) / 1e3

    work()  # loads kernels, and lets cuDNN choose an algorithm
    repeats = min(math.ceil(_SAMPLE_SECONDS / elapsed(work)), _MAX_REPEATS)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(repeats):
            work()
    graph.replay()
    return statistics.median(elapsed(graph.replay) for _ in range(_SAMPLES)) / repeats
