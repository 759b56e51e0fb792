"""Cases for matmul_q_fused, against float64. The activations lie on ties, so a wrong code breaks the bound."""

from collections.abc import Iterator

import numpy as np
from _codes import BLOCK, on_ties, quantized
from _gguf import BLOCKS, random_product

from shadergen.manifest import Variant
from shadergen.verify import Case, search


def case(rng: np.random.Generator, type: str, m: int, n: int, k: int, **constants: int) -> Case:
    dtype = np.float16 if constants.get("F16_SOURCE") else np.float32
    x = on_ties(rng, rng.uniform(0.5, 8, m * k // BLOCK).astype(dtype)).reshape(m, k)
    x[1:, :BLOCK] = 0
    codes, scales = quantized(x)
    words, product = random_product(rng, type, n, codes * scales.astype(np.float64).repeat(BLOCK, 1))
    return Case(
        f"m={m},n={n},k={k}",
        (-(-m // constants.get("TOKENS", 1)), constants.get("ROW_GROUPS", 1)),
        {"src": x.view(np.uint32), "weights": words},
        {"dst": product},
        rel_l2=2e-5,
        constants={"M": m, "N": n, "K": k, **constants},
    )


@search(m=[2, 7], n=[16, 17])
def product(variant: Variant, rng: np.random.Generator, m: int, n: int) -> Case:
    """Every size is a constant, and so takes a pipeline of its own."""
    type = variant.axes["type"]["name"]
    return case(rng, type, m, n, 2 * BLOCKS[type][0], TOKENS=2, SPAN=16, ROWS=4)


def cases(variant: Variant, rng: np.random.Generator) -> Iterator[Case]:
    type = variant.axes["type"]["name"]
    block = BLOCKS[type][0]
    yield case(rng, type, 1, 3, block)  # the weights end within a word
    # Tokens and rows fill no whole tile, and one of two workgroups takes a second pass over the rows.
    yield case(rng, type, 5, 67, 3 * block, TOKENS=3, SPAN=16, ROWS=4, ROW_GROUPS=2, F16_SOURCE=True)
    # Shares take two batches, and a team of several subgroups takes several turns and passes.
    yield case(rng, type, 1, 3, 33 * 256 + block % 256, SPAN=128)


def benchmarks(variant: Variant, rng: np.random.Generator) -> Iterator[Case]:
    type, n, k = variant.axes["type"]["name"], 8192, 4096
    values, size = BLOCKS[type]
    buffers = {"src": (k, np.uint32), "weights": ((n, k // values * size), np.uint8), "dst": (n, np.float32)}
    constants = {"N": n, "K": k, "ROW_GROUPS": 256, "SPAN": 64, "ROWS": 4}
    yield Case(f"{type},m=1,n={n},k={k}", (1, 256), constants=constants, scratch=buffers, flops=2 * n * k)
