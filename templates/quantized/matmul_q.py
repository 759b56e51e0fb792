"""Cases for matmul_q, against float64."""

from collections.abc import Iterator

import numpy as np
from _codes import BLOCK, quantized
from _gguf import BLOCKS, dequantized, random_weights

from shadergen.manifest import Variant
from shadergen.verify import Case


def case(rng: np.random.Generator, type: str, m: int, n: int, k: int, grid_tokens: int | None = None) -> Case:
    codes, scales = quantized(rng.standard_normal((m, k)) * rng.uniform(0.5, 4, (m, 1)))
    weights = random_weights(rng, type, n, k)
    product = (codes * scales.astype(np.float64).repeat(BLOCK, 1)) @ dequantized(weights, type).T
    words = np.pad(weights.reshape(-1), (0, -weights.size % 4), constant_values=0xFF)
    args = {"codes": codes.view(np.uint8), "scales": scales, "weights": words, "m": m, "n": n, "k": k}
    return Case(f"m={m},n={n},k={k}", (grid_tokens or m, n), args, {"dst": product}, rel_l2=2e-5)


def cases(variant: Variant, rng: np.random.Generator) -> Iterator[Case]:
    type = variant.axes["type"]["name"]
    block, team = BLOCKS[type][0], variant.axes["team"]
    yield case(rng, type, 1, 3, block)  # the weights end within a word
    if "matrix" in team:
        tokens, rows, step = team["tokens"], team["rows"], team["blocks"] * BLOCK
        yield case(rng, type, tokens, rows + 3, max(step, block) + block)  # several steps, the last one short
        yield case(rng, type, tokens + 2, 2, block, grid_tokens=1)  # one group strides over the tokens
        return
    yield case(rng, type, 1, 9, 35 * 256 + block % 256)  # every team takes several turns, the last one short
    yield case(rng, type, 11, 67, 3 * block)  # rows and tokens fill no whole tile
    yield case(rng, type, 9, 2, 2 * block, grid_tokens=1)  # one group strides over the tokens


def benchmarks(variant: Variant, rng: np.random.Generator) -> Iterator[Case]:
    type = variant.axes["type"]["name"]
    values, size = BLOCKS[type]
    for shape_class, m, n, blocks in (
        ("short", 1, 393216, 512 // size),
        ("token", 1, 98304, 2048 // size),
        ("long", 1, 24576, 8192 // size),
        ("pair", 2, 4096, 8192 // values),
        ("quad", 4, 4096, 8192 // values),
        ("few", 4, 16384, 512 // size),
        ("batch16", 16, 4096, 4096 // values),
        ("batch32", 32, 4096, 4096 // values),
        ("batch64", 64, 4096, 4096 // values),
        ("batch128", 256, 4096, 1024 // values),
        ("many", 512, 4096, 1024 // values),
    ):
        k = blocks * values
        buffers = {
            "codes": ((m, k), np.uint8),
            "scales": ((m, k // BLOCK), np.float32),
            "weights": ((n, blocks * size), np.uint8),
            "dst": ((m, n), np.float32),
        }
        yield Case(
            f"{type},m={m},n={n},k={k}",
            (m, n),
            {"m": m, "n": n, "k": k},
            scratch=buffers,
            shape_class=shape_class,
            flops=2 * m * n * k,
            bytes=n * blocks * size,
        )
