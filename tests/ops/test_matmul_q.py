import runpy

import msgspec
import numpy as np
import pytest
from gguf import GGMLQuantizationType, quants

from shadergen import ArgumentError, ops
from shadergen.ops._matmul import _shape_class
from shadergen.runtime import Buffer, load, target_of
from shadergen.spec._layout import builtin_layout

TYPES = ["q8_0", "q4_0", "tq2_0"]


@pytest.fixture(scope="module")
def lib(bundled):
    with bundled("quantize", "matmul_q") as lib:
        yield lib


def operands(type, m, n, k, size=1.0):
    rng = np.random.default_rng(0)
    weights = quants.quantize(rng.standard_normal((n, k), np.float32) * size, GGMLQuantizationType[type.upper()])
    return rng.standard_normal((m, k), np.float32), weights


def assert_close(lib, got, x, weights, type):
    codes, scales = ops.quantize(lib, x)
    values = quants.dequantize(np.ascontiguousarray(weights), GGMLQuantizationType[type.upper()])
    want = (codes * scales.astype(np.float64).repeat(32, 1)) @ values.astype(np.float64).T
    assert (got.dtype, got.shape) == (np.float32, want.shape)
    assert np.linalg.norm(got - want) <= 2e-5 * np.linalg.norm(want)


@pytest.mark.parametrize("type", TYPES)
@pytest.mark.parametrize(
    ("m", "n", "k"),
    [(1, 1, 256), (1, 37, 4352), (1, 5, 16640), (3, 19, 768), (2, 7, 4352), (4, 9, 4352), (130, 67, 2560)],
)
def test_matches_gguf_in_float64(lib, type, m, n, k):
    x, weights = operands(type, m, n, k)
    assert_close(lib, ops.matmul_q(lib, x, weights, type), x, weights, type)


@pytest.mark.parametrize(
    ("m", "n", "k", "shape_class"),
    [
        (2, 5, 64, "few"),
        (2, 5, 1024, "pair"),
        (3, 5, 1024, "quad"),
        (5, 3072, 32, "batch16"),
        (512, 64, 32, "batch16"),  # too few rows for a larger tile to fill a GPU
        (17, 3072, 32, "batch32"),
        (33, 3072, 32, "batch64"),
        (129, 3072, 32, "batch128"),
        (385, 3072, 32, "many"),
    ],
)
def test_each_batch_class(lib, m, n, k, shape_class):
    x, weights = operands("q8_0", m, n, k)
    assert _shape_class(m, n, weights.shape[1]) == shape_class
    assert shape_class in lib.manifest.kernels["matmul_q"].prefer
    assert_close(lib, ops.matmul_q(lib, x, weights, "q8_0"), x, weights, "q8_0")


@pytest.mark.parametrize("type", TYPES)
def test_a_batch_takes_the_devices_matrices(lib, type):
    variant = lib.kernel("matmul_q", type=type, shape_class="batch16").variant
    assert [(m.a, m.result) for m in lib.manifest.needs[variant.needs].matrices] == [("i8", "i32")]


@pytest.mark.parametrize("type", TYPES)
def test_the_cases_read_blocks_as_gguf_does(type):
    helpers = runpy.run_path(str(builtin_layout().source / "quantized/_gguf.py"))
    weights = helpers["random_weights"](np.random.default_rng(0), type, 5, 768)
    want = quants.dequantize(weights, GGMLQuantizationType[type.upper()])
    np.testing.assert_array_equal(helpers["dequantized"](weights, type), want)


@pytest.mark.parametrize(("type", "k"), [("q8_0", 96), ("q4_0", 96), ("tq2_0", 256)])
def test_device_weights_that_end_within_a_word(lib, type, k):
    x, weights = operands(type, 1, 3, k)
    assert weights.nbytes % 4 == 2
    source = lib.device.empty(x.shape)
    with lib.device.record() as sequence:
        product = ops.matmul_q(lib, source, lib.device.array(weights), type)
    assert isinstance(product, Buffer)
    source.write(x)
    sequence.run()
    assert_close(lib, product.numpy(), x, weights, type)


def test_weights_whose_scales_are_f16_denormals(lib):
    x, weights = operands("q8_0", 1, 8, 256, size=1e-3)
    assert_close(lib, ops.matmul_q(lib, x, weights, "q8_0"), x, weights, "q8_0")


def test_f16_activations_and_any_strides(lib):
    x, weights = operands("q4_0", 6, 10, 64)
    x, weights = np.asfortranarray(x, np.float16)[::2], weights[::-2]
    assert_close(lib, ops.matmul_q(lib, x, weights, "q4_0"), x, weights, "q4_0")


@pytest.mark.parametrize(("m", "n", "k"), [(0, 3, 32), (2, 0, 32), (2, 3, 0), (9, 3, 0)])
def test_empty_operands(lib, m, n, k):
    got = ops.matmul_q(lib, np.ones((m, k), np.float32), np.ones((n, k // 32 * 18), np.uint8), "q4_0")
    np.testing.assert_array_equal(got, np.zeros((m, n), np.float32), strict=True)


def test_rows_and_tokens_past_the_group_limit(bundled_build, device, monkeypatch):
    limits = msgspec.structs.replace(target_of(device).limits, maxComputeWorkGroupCount=(2, 3, 64))
    monkeypatch.setattr(device._context, "target", msgspec.structs.replace(target_of(device), limits=limits))
    x, weights = operands("q8_0", 21, 165, 32)
    with load(bundled_build("quantize", "matmul_q"), device) as lib:
        assert_close(lib, ops.matmul_q(lib, x, weights, "q8_0"), x, weights, "q8_0")


@pytest.mark.parametrize(
    ("k", "weights", "type", "message"),
    [
        (64, np.zeros((2, 36), np.uint8), "q8_0", "rows of 36 bytes; 64 values of q8_0 take 68"),
        (64, np.zeros((2, 66), np.uint8), "tq2_0", "rows of 64 values; for tq2_0, K must be a multiple of 256"),
        (32, np.zeros((2, 34), np.uint8), "q5_0", "q8_0, q4_0.*tq2_0, not 'q5_0'"),
        (32, np.zeros((2, 34), np.int8), "q8_0", "must be uint8, not int8"),
        (32, np.zeros(34, np.uint8), "q8_0", "must have rank 2"),
    ],
)
def test_wrong_input_is_refused(lib, k, weights, type, message):
    with pytest.raises(ArgumentError, match=message):
        ops.matmul_q(lib, np.zeros((1, k), np.float32), weights, type)
