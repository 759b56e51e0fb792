"""Pooling and row min/max ask for infinities to be preserved, and still run where they cannot be."""

import msgspec
import numpy as np
import pytest

from shadergen import ops
from shadergen.runtime import load, target_of

KERNELS = ("pool1d", "pool2d", "pool2d_same", "row_minmax", "row_reduce")


@pytest.fixture
def lib(bundled):
    with bundled("row_pack", *KERNELS) as lib:
        yield lib


def test_only_the_fallbacks_do_not_ask(lib):
    for variant in lib.manifest.variants:
        if variant.kernel in KERNELS:
            asks = "shaderSignedZeroInfNanPreserveFloat32" in lib.manifest.needs[variant.needs].features
            assert asks == variant.axes["infinities"] == (not variant.name.endswith("_finite"))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_infinities_are_preserved(lib, dtype):
    x = np.full((2, 16, 16), -np.inf, dtype)
    assert (ops.pool1d(lib, x, "max", 3, 2, 1) == -np.inf).all()
    assert (ops.pool2d(lib, x, "max", 3, 2, 1) == -np.inf).all()
    assert (ops.pool2d(lib, x, "max", 3, 1, 1) == -np.inf).all()
    assert (np.array(ops.row_minmax(lib, x[0])) == -np.inf).all()
    assert (np.array(ops.row_minmax(lib, -x[0])) == np.inf).all()


def test_a_device_that_cannot_preserve_them_gets_the_fallbacks(bundled_build, device, monkeypatch):
    features = frozenset(name for name in target_of(device).features if "SignedZeroInfNanPreserve" not in name)
    monkeypatch.setattr(device._context, "target", msgspec.structs.replace(target_of(device), features=features))
    x = -np.arange(1, 257, dtype=np.float32).reshape(16, 16)
    up_left = np.maximum(np.arange(16) - 1, 0)  # where each padded window has its maximum
    with load(bundled_build("row_pack", *KERNELS), device) as lib:
        assert lib.kernel("pool1d", dtype="f32", mode="max").variant.name.endswith("_finite")
        np.testing.assert_array_equal(ops.pool1d(lib, x, "max", 3, 1, 1), x[:, up_left])
        np.testing.assert_array_equal(ops.pool2d(lib, x, "max", 3, 1, 1), x[up_left][:, up_left])
        np.testing.assert_array_equal(ops.pool2d(lib, x, "max", 3, 2, 1), x[up_left[::2]][:, up_left[::2]])
        np.testing.assert_array_equal(ops.row_minmax(lib, x), (x[:, -1], x[:, 0]))
