"""Cases for matmul_q, against float64."""

from collections.abc import Iterator

import numpy as np
from _codes import BLOCK, quantized
from _gguf import BLOCKS, random_product

from shadergen.manifest import Variant
from shadergen.verify import Case, search

MOST_PRODUCTS = 1 << 20  # in a search


def case(
    rng: np.random.Generator, type: str, m: int, n: int, k: int, grid_tokens: int | None = None, **constants: int
) -> Case:
    codes, scales = quantized(rng.standard_normal((m, k)) * rng.uniform(0.5, 4, (m, 1)))
    words, product = random_product(rng, type, n, codes * scales.astype(np.float64).repeat(BLOCK, 1))
    args = {"codes": codes.view(np.uint8), "scales": scales, "weights": words, "m": m, "n": n, "k": k}
    return Case(f"m={m},n={n},k={k}", (grid_tokens or m, n), args, {"dst": product}, rel_l2=2e-5, constants=constants)


def split_case(rng: np.random.Generator, type: str, tile_tokens: int, share: int, **constants: int) -> Case:
    """Three workgroups take turns of `share` values each. The first gets a second turn."""
    m, n, k = 2, 8, (3 * share // BLOCKS[type][0] + 1) * BLOCKS[type][0]
    codes, scales = quantized(rng.standard_normal((m, k)))
    x = codes * scales.astype(np.float64).repeat(BLOCK, 1)
    owners = np.arange(k) // share % 3
    words, parts = random_product(rng, type, n, np.vstack([x * (owners == split) for split in range(3)]))
    args = {"codes": codes.view(np.uint8), "scales": scales, "weights": words, "m": m, "n": n, "k": k}
    grid = 3 * tile_tokens, n
    return Case("splits=3", grid, args, {"dst": parts}, rel_l2=2e-5, constants={"SPLITS": 3, **constants})


@search(m=(1, 260), n=(1, 260), blocks=(1, 70))
def product(variant: Variant, rng: np.random.Generator, m: int, n: int, blocks: int) -> Case | None:
    type = variant.axes["type"]["name"]
    k = blocks * BLOCKS[type][0]
    return case(rng, type, m, n, k) if m * n * k <= MOST_PRODUCTS else None


def cases(variant: Variant, rng: np.random.Generator) -> Iterator[Case]:
    type, team = variant.axes["type"]["name"], variant.axes["team"]
    block, tokens = BLOCKS[type][0], team["tokens"]
    yield case(rng, type, 1, 3, block)  # the weights end within a word
    if "matrix" in team:
        step = team["blocks"] * BLOCK
        k = max(step, block) + block  # several steps, the last one short
        yield case(rng, type, tokens, team["rows"] + 8, k, ROWS_IN_EIGHTS=True, WHOLE_GRID=True)
        yield case(rng, type, tokens + 2, 2, block, grid_tokens=1)  # one group strides over the tokens
        yield split_case(rng, type, tokens, step, ROWS_IN_EIGHTS=True, WHOLE_GRID=True)
        return
    yield case(rng, type, 1, 9, 35 * 256 + block % 256)  # every team takes several turns, the last one short
    yield case(rng, type, 3, 5, 17 * 256, THREADS=256, MAX_TOKENS=3, WHOLE_GRID=True)
    yield case(rng, type, 11, 67, 3 * block, THREADS=64)  # rows and tokens fill no whole tile
    yield case(rng, type, 9, 2, 2 * block, grid_tokens=1)  # one group strides over the tokens


def benchmarks(variant: Variant, rng: np.random.Generator) -> Iterator[Case]:
    type = variant.axes["type"]["name"]
    values, size = BLOCKS[type]
    for shape_class, m, n, k in (
        ("token", 1, 32768, 4096),
        ("few", 4, 8192, 4096),
        ("batch16", 16, 2048, 4096),
        ("batch16_wide", 16, 16384, 2048),
        ("batch32_narrow", 32, 2048, 4096),
        ("batch32", 32, 4096, 4096),
        ("batch32_wide", 32, 16384, 2048),
        ("batch48", 48, 16384, 2048),
        ("batch64", 64, 4096, 2048),
        ("batch64_wide", 128, 4096, 2048),
        ("batch96", 192, 8192, 1024),
        ("batch128", 512, 4096, 1024),
        ("many", 256, 8192, 2048),
    ):
        buffers = {
            "codes": ((m, k), np.uint8),
            "scales": ((m, k // BLOCK), np.float32),
            "weights": ((n, k // values * size), np.uint8),
            "dst": ((m, n), np.float32),
        }
        yield Case(
            f"{type},m={m},n={n},k={k}",
            (m, n),
            {"m": m, "n": n, "k": k},
            constants={"ROWS_IN_EIGHTS": True, "WHOLE_GRID": True, "MAX_TOKENS": 1 if m == 1 else 0},
            scratch=buffers,
            shape_class=shape_class,
            flops=2 * m * n * k,
            bytes=n * (k // values * size),
        )
