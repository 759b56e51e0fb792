"""Finds the peer that benchmarks compare with."""

from typing import Any


def cuda_torch() -> Any:
    try:
        import torch
    except ImportError:
        return None
    return torch if torch.cuda.is_available() else None
