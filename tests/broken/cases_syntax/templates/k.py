import numpy as np
from shadergen.verify import Case


def cases(variant, rng):
    yield Case(
