import numpy as np

from shadergen.verify import Case


def cases(variant, rng):
    yield Case("count", 4, expected={"dst": np.arange(4, dtype=np.float32)})
