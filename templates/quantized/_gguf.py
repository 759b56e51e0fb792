"""Random GGUF weights, and the values that they stand for."""

import numpy as np
from numpy.typing import NDArray

BLOCKS = {"q8_0": (32, 34), "q4_0": (32, 18), "tq2_0": (256, 66)}  # values, bytes


def random_weights(rng: np.random.Generator, type: str, n: int, k: int) -> NDArray[np.uint8]:
    """`n` rows of `k` weights. Every code occurs, and scales have either sign."""
    values, size = BLOCKS[type]
    codes = rng.integers(0, 256, (n, k // values, size - 2), np.uint8)
    d = rng.uniform(0.01, 0.1, (n, k // values, 1)) * rng.choice([-1, 1], (n, k // values, 1))
    scales = d.astype(np.float16).view(np.uint8)
    return np.concatenate([codes, scales] if type == "tq2_0" else [scales, codes], -1).reshape(n, -1)


def dequantized(weights: NDArray[np.uint8], type: str) -> NDArray[np.float64]:
    blocks = weights.reshape(-1, BLOCKS[type][1])
    scales, codes = (blocks[:, -2:], blocks[:, :-2]) if type == "tq2_0" else (blocks[:, :2], blocks[:, 2:])
    if type == "q8_0":
        steps = codes.view(np.int8).astype(np.float64)
    elif type == "q4_0":
        steps = np.hstack([codes & 15, codes >> 4]) - 8.0
    else:
        stripes = np.hsplit(codes, 2)
        steps = np.hstack([stripe >> shift & 3 for stripe in stripes for shift in (0, 2, 4, 6)]) - 1.0
    return np.reshape(steps * scales.view(np.float16), (len(weights), -1))


def random_product(
    rng: np.random.Generator, type: str, n: int, x: NDArray[np.float64]
) -> tuple[NDArray[np.uint8], NDArray[np.float64]]:
    """`n` rows of random weights, padded to whole words, and the product of `x` with them."""
    weights = random_weights(rng, type, n, x.shape[1])
    padded = np.pad(weights.reshape(-1), (0, -weights.size % 4), constant_values=0xFF)
    return padded, x @ dequantized(weights, type).T
