import numpy as np

from shadergen.verify import Case, Expect


def cases(variant, rng):
    x = rng.random((3, 100)).astype({"f32": np.float32, "f16": np.float16}[variant.axes["dtype"]])
    args, sums = {"src": x, "rows": 3, "columns": 100}, (x.astype(np.float64) + 1).sum(axis=1)
    yield Case("sum", (3,), args, {"sums": sums})
    yield Case("mean", (3,), args, {"sums": Expect(sums / 100, rtol=1e-5)}, constants={"MEAN": True})
