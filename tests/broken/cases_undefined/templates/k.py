def case(variant, rng):
    yield
