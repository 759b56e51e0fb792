import numpy as np
from shadergen.verify import Case


def cases(variant, rng):
    yield Case('one', 1, args={'dst': np.ones(1, np.uint32)})
