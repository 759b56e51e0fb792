import numpy as np

from shadergen.verify import Case


def cases(variant, rng):
    yield Case("three", 3, expected={"data": np.ones(3, np.uint32)})
