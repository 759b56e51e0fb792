import itertools
import math

import numpy as np
import pytest

from shadergen import ShadergenError, ops
from shadergen.runtime import Buffer

DTYPES = [np.float32, np.float16]
MODES = ["avg", "max"]
MAX_GROUPS = 65_535  # what lavapipe allows on an axis, and all that Vulkan promises


@pytest.fixture(scope="module")
def lib(bundled):
    with bundled("pool*") as lib:
        yield lib


def draw(shape, dtype=np.float32):
    return np.random.default_rng(0).uniform(-3, 1, shape).astype(dtype)


def reference(x, mode, kernel, stride, padding):
    """One window at a time, so that it shares nothing with the kernels' own cases."""
    rank = len(kernel)
    starts = [range(-p, n + p - k + 1, s) for n, k, s, p in zip(x.shape[-rank:], kernel, stride, padding, strict=True)]
    outputs = []
    for corner in itertools.product(*starts):
        window = x[..., *(slice(max(a, 0), max(a + k, 0)) for a, k in zip(corner, kernel, strict=True))]
        window = window.reshape(*x.shape[:-rank], -1).astype(np.float64)
        if not window.size:
            outputs.append(np.full(x.shape[:-rank], np.finfo(x.dtype).min if mode == "max" else 0.0))
        elif mode == "max":
            outputs.append(window.max(-1))
        else:
            outputs.append(window.sum(-1) / (window.shape[-1] if rank == 1 else math.prod(kernel)))
    return np.stack(outputs, -1).reshape(*x.shape[:-rank], *map(len, starts))


def check(y, x, mode, kernel, stride, padding):
    want = reference(x, mode, kernel, stride, padding)
    assert (y.shape, y.dtype) == (want.shape, x.dtype)
    if mode == "max":
        np.testing.assert_array_equal(y, want)
    else:
        np.testing.assert_allclose(y, want, rtol=1e-3 if x.dtype == np.float16 else 2e-6, atol=1e-6)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("shape", "kernel", "stride", "padding"),
    [
        ((2, 3, 203), 3, 2, 1),
        ((203,), 3, 2, 7),
        ((5, 203), 6, 5, 2),
        ((5, 203), 9, 11, 4),
        ((5, 203), 203, 1, 0),
        ((5, 7), 3, 2**31 - 1, 1),
    ],
)
def test_pool1d(lib, dtype, mode, shape, kernel, stride, padding):
    x = draw(shape, dtype)
    check(ops.pool1d(lib, x, mode, kernel, stride, padding), x, mode, [kernel], [stride], [padding])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("shape", "kernel", "stride", "padding"),
    [
        ((2, 2, 29, 33), (3, 3), (2, 2), (1, 1)),
        ((2, 2, 9, 8), (2, 2), (2, 2), (0, 0)),
        ((3, 19, 22), (3, 2), (1, 1), (0, 0)),
        ((3, 53, 19), (2, 3), (4, 3), (1, 2)),
        ((3, 13, 17), (3, 5), (1, 1), (1, 2)),
        ((2, 9, 7, 7), (7, 7), (1, 1), (0, 0)),
        ((4, 5), (2, 2), (2, 2), (3, 5)),
        ((3, 4, 5), (3, 3), (2**31 - 1, 2**31 - 1), (1, 1)),
    ],
)
def test_pool2d(lib, dtype, mode, shape, kernel, stride, padding):
    x = draw(shape, dtype)
    check(ops.pool2d(lib, x, mode, kernel, stride, padding), x, mode, kernel, stride, padding)


def test_only_the_2d_average_counts_padding(lib):
    x = np.full((2, 2), 9, np.float32)
    np.testing.assert_allclose(ops.pool1d(lib, x, "avg", kernel=3, stride=2, padding=1), [[9], [9]], rtol=1e-6)
    np.testing.assert_allclose(ops.pool2d(lib, x, "avg", kernel=3, stride=2, padding=1), [[4]], rtol=1e-6)


@pytest.mark.parametrize("dtype", DTYPES)
def test_an_input_of_no_length_is_all_padding(lib, dtype):
    x = np.empty((2, 0), dtype)
    assert ops.pool1d(lib, x, "max", 3, 2, 2).tolist() == [[np.finfo(dtype).min]] * 2
    assert ops.pool2d(lib, x, "avg", 3, 2, 2).tolist() == [[0], [0]]


def test_f16_is_summed_in_f32(lib):
    x = np.full((4, 29, 33), 60_000, np.float16)
    assert (ops.pool1d(lib, x, "avg", 3, 2, 1) == 60_000).all()
    assert (ops.pool2d(lib, x, "avg", 3, 2) == 60_000).all()


def test_any_strides(lib):
    x = draw((40, 6, 31)).transpose(1, 2, 0)[::2, ::-1]
    check(ops.pool1d(lib, x, "max", 3, 2, 1), x, "max", [3], [2], [1])
    check(ops.pool2d(lib, x, "max", 3, 2, 1), x, "max", (3, 3), (2, 2), (1, 1))


def test_empty_batches(lib):
    x = np.empty((0, 3, 8, 10), np.float16)
    assert ops.pool1d(lib, x, "avg", 2, 2).shape == (0, 3, 8, 5)
    assert ops.pool2d(lib, x, "avg", 2, 2).shape == (0, 3, 4, 5)


def test_device_buffers_chain_in_a_recording(lib):
    x = draw((3, 29, 33))
    buffer = lib.device.empty(x.shape, x.dtype)
    with lib.device.record() as sequence:
        y = ops.pool1d(lib, ops.pool2d(lib, buffer, "max", 3, 2, 1), "max", 3, 2, 1)
    buffer.write(x)
    sequence.run()
    assert isinstance(y, Buffer)
    check(y.numpy(), x, "max", (3, 7), (2, 4), (1, 3))


def test_pool1d_folds_a_large_grid(lib):
    pool = lib.kernel("pool1d", dtype="f32", mode="max", block=64, KERNEL=2, STRIDE=1)
    x = np.resize(draw(100_003), (MAX_GROUPS + 2) * pool.variant.tile[0])
    y = np.zeros(x.size - 1, np.float32)
    pool(y.size, src=x, dst=y, rows=1, in_length=x.size, out_length=y.size, padding=0)
    assert np.array_equal(y, np.maximum(x[:-1], x[1:]))


def test_pool2d_folds_a_large_grid(lib):
    tile = lib.kernel("pool2d", dtype="f32", mode="max").variant.tile[0]
    x = np.resize(draw(100_003), ((MAX_GROUPS + 2) * tile, 1, 3))
    assert np.array_equal(ops.pool2d(lib, x, "max", (1, 2)), np.maximum(x[..., :-1], x[..., 1:]))


def test_pool2d_same_folds_a_large_grid(lib):
    tile = lib.kernel("pool2d_same", dtype="f32", mode="max").variant.tile[0]
    few = draw((7, 16, 16))
    x = np.resize(few, ((MAX_GROUPS + 1) * tile // few[0].size, 16, 16))
    want = reference(few, "max", (3, 3), (1, 1), (1, 1)).astype(np.float32)
    assert np.array_equal(ops.pool2d(lib, x, "max", 3, 1, 1), np.resize(want, x.shape))


@pytest.mark.parametrize(
    ("op", "x", "arguments", "message"),
    [
        (ops.pool1d, np.zeros((), np.float32), ("avg", 1), "x must have rank at least 1 (..., L), not 0"),
        (ops.pool2d, np.zeros(4, np.float32), ("avg", 1), "x must have rank at least 2 (..., H, W), not 1"),
        (ops.pool1d, np.zeros(4), ("avg", 1), "x must be float32 or float16, not float64"),
        (ops.pool1d, draw(4), ("min", 1), """mode must be "avg" or "max", not 'min'"""),
        (ops.pool1d, draw(4), ("avg", 0), "kernel must be from 1 to"),
        (ops.pool1d, draw(4), ("avg", 2, 0), "stride must be from 1 to"),
        (ops.pool1d, draw(4), ("avg", 2, 1, -1), "padding must be from 0 to"),
        (ops.pool1d, draw(4), ("avg", 7, 1, 1), "kernel 7 is larger than length 4 with padding 1"),
        (ops.pool2d, draw((9, 4)), ("max", 5), "kernel 5 is larger than width 4 with padding 0"),
        (ops.pool2d, draw((9, 4)), ("max", (1, 2, 3)), "kernel must be an integer or an (h, w) pair"),
        (ops.pool1d, draw(4), ("avg", 1, 2**30, 2**30), "the padded length must be from 0 to 2147483647"),
        (ops.pool2d, draw((1, 1)), ("avg", 1, 1, 30_000), "the output (60001, 60001) has 3600120001 elements"),
    ],
)
def test_errors_give_the_numbers(lib, op, x, arguments, message):
    with pytest.raises(ShadergenError) as error:
        op(lib, x, *arguments)
    assert op.__name__ in str(error.value)
    assert message in str(error.value)
