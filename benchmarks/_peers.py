"""Finds and times PyTorch, the peer that the GPU benchmarks compare with."""

import math
import statistics
from collections.abc import Callable
from typing import Any

_SAMPLES, _SAMPLE_SECONDS, _MAX_REPEATS = 7, 0.002, 200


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
