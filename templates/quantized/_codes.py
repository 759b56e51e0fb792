"""The reference for quantize, whose output is also matmul_q's input."""

import numpy as np
from numpy.typing import NDArray

BLOCK = 32


def quantized(x: NDArray[np.floating]) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """The codes and scales of blocks along the last axis, in IEEE float32 arithmetic."""
    blocks = x.astype(np.float32).reshape(*x.shape[:-1], x.shape[-1] // BLOCK, BLOCK)
    amax, top = np.abs(blocks).max(-1, keepdims=True), np.float32(127)
    inverse = np.divide(top, amax, out=np.zeros_like(amax), where=amax > 0)
    return np.rint(blocks * inverse).astype(np.int8).reshape(x.shape), amax[..., 0] / top


def on_ties(rng: np.random.Generator, amax: NDArray[np.floating]) -> NDArray[np.floating]:
    """For each amax, a block whose other values lie as near halfway between two codes as their type allows."""
    steps = rng.integers(0, 127, (amax.size, BLOCK)) + 0.5
    steps[:, :2] = 127, 63.5  # amax itself, and the one tie that every type holds exactly
    steps = rng.permuted(steps, axis=1) * rng.choice([-1, 1], steps.shape)
    return np.asarray(steps * amax.astype(np.float64)[:, None] / 127, amax.dtype)
