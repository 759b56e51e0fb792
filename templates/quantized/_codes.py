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
