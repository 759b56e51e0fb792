import itertools
import runpy

import msgspec
import numpy as np
import pytest
from gguf import GGMLQuantizationType, quants

from shadergen import ArgumentError, ops
from shadergen.ops import _matmul
from shadergen.ops._matmul_schedule import (
    _TILES,
    Capacity,
    QuantizedProduct,
    Schedule,
    fastest_fused_schedule,
    fastest_schedule,
)
from shadergen.runtime import Buffer, _kernel, load, target_of
from shadergen.spec._layout import builtin_layout
from shadergen.targets import Limits, read_profile
from shadergen.targets._select import select

TYPES = ["q8_0", "q4_0", "tq2_0"]
H100 = Capacity(cores=132, threads=1024, shared_bytes=49152)


@pytest.fixture(scope="module")
def lib(bundled):
    with bundled("quantize", "matmul_q*", "conv_sum") as lib:
        yield lib


@pytest.fixture
def dispatched(monkeypatch):
    """The kernels that run, in order."""
    names, launch = [], _kernel.launch
    monkeypatch.setattr(
        _kernel, "launch", lambda kernel, *rest: names.append(kernel.variant.kernel) or launch(kernel, *rest)
    )
    return names


def change_target(monkeypatch, device, **fields):
    monkeypatch.setattr(device._context, "target", msgspec.structs.replace(target_of(device), **fields))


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
    ("m", "kernels"), [(1, ["matmul_q_fused"]), (3, ["matmul_q_fused"]), (17, ["quantize", "matmul_q"])]
)
def test_a_few_tokens_take_one_dispatch(lib, dispatched, m, kernels):
    x, weights = operands("q4_0", m, 40, 96)
    got = ops.matmul_q(lib, x, weights, "q4_0")
    assert dispatched == kernels
    assert_close(lib, got, x, weights, "q4_0")


def test_the_fused_product_makes_only_the_pipeline_that_it_runs(lib, device):
    with load(lib._folder, device) as fresh:
        ops.matmul_q(fresh, *operands("q4_0", 1, 40, 96), "q4_0")
        assert len(fresh._kernels) == 1


def test_both_products_have_the_same_gguf_types(lib):
    """A kernel file cannot include another, and the op reads only matmul_q's."""
    assert lib.manifest.kernels["matmul_q_fused"].values["type"] == lib.manifest.kernels["matmul_q"].values["type"]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_the_fused_product_makes_the_codes_that_quantize_makes(lib, dispatched, dtype):
    on_ties = runpy.run_path(str(builtin_layout().source / "quantized/_codes.py"))["on_ties"]
    rng = np.random.default_rng(0)
    exponents = [-100, -40, 0, 30, 100] if dtype == np.float32 else [-5, -2, 0, 5, 14]
    x = on_ties(rng, (rng.uniform(1, 2, (5, 8)) * 2.0 ** np.c_[exponents]).astype(dtype).ravel()).reshape(5, 256)
    identity = quants.quantize(127 * np.eye(256, dtype=np.float32), GGMLQuantizationType.Q8_0)
    got = ops.matmul_q(lib, x, identity, "q8_0")
    assert dispatched == ["matmul_q_fused"]
    codes, scales = ops.quantize(lib, x)
    np.testing.assert_array_equal(np.rint(got / (127 * scales.repeat(32, 1))), codes)


@pytest.mark.parametrize("m", [3, 17])
def test_an_infinity_spoils_only_its_own_outputs(lib, m):
    x, weights = operands("q8_0", m, 9, 96)
    x[-1, -1], weights[-1, -34:-32] = np.inf, np.array([np.inf], np.float16).view(np.uint8)
    assert_close(lib, ops.matmul_q(lib, x, weights, "q8_0")[:-1, :-1], x[:-1], weights[:-1], "q8_0")


@pytest.mark.parametrize("type", TYPES)
@pytest.mark.parametrize("m", [1, 3, 9])
def test_activations_that_are_already_quantized(lib, dispatched, type, m):
    x, weights = operands(type, m, 24, 4352)
    quantized = ops.quantize(lib, lib.device.array(x))
    product = ops.matmul_q(lib, quantized, weights, type)
    assert dispatched == ["quantize", "matmul_q", *["conv_sum"] * (m > 4)]  # so deep a product of one tile is split
    assert_close(lib, product.numpy(), x, weights, type)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ((np.zeros((1, 32), np.int8),), "tuple of 1; it must be an array, or the pair"),
        ((np.ones((1, 1), np.float32), np.zeros((1, 32), np.int8)), "codes must be int8, not float32"),
        ((np.zeros((1, 32), np.int8), np.ones((1, 1), np.float16)), "scales must be float32, not float16"),
        ((np.zeros((2, 32), np.int8), np.ones((1, 1), np.float32)), r"scales \(1, 1\) must have one value for each 32"),
        ((np.zeros((1, 40), np.int8), np.ones((1, 1), np.float32)), r"in a row of codes \(1, 40\)"),
    ],
)
def test_codes_and_scales_that_do_not_match_are_refused(lib, x, message):
    with pytest.raises(ArgumentError, match=message):
        ops.matmul_q(lib, x, np.zeros((2, 34), np.uint8), "q8_0")


def test_a_build_without_the_fused_kernel_still_multiplies(lib, dispatched, monkeypatch):
    monkeypatch.delitem(lib.manifest.kernels, "matmul_q_fused")
    x, weights = operands("q8_0", 1, 5, 64)
    got = ops.matmul_q(lib, x, weights, "q8_0")
    assert dispatched == ["quantize", "matmul_q"]
    assert_close(lib, got, x, weights, "q8_0")


@pytest.mark.parametrize(("m", "k"), [(1, 4096), (4, 2048), (2, 16384), (9, 256)])
def test_a_device_with_only_the_guaranteed_limits(lib, device, monkeypatch, m, k):
    change_target(monkeypatch, device, limits=Limits())
    x, weights = operands("q4_0", m, 9, k)
    with load(lib._folder, device) as limited:
        assert_close(lib, ops.matmul_q(limited, x, weights, "q4_0"), x, weights, "q4_0")


@pytest.mark.parametrize("tile", _TILES, ids=lambda tile: tile.shape_class)
def test_each_batch_class(lib, monkeypatch, tile):
    schedule = fastest_schedule(QuantizedProduct(21, 70, 96, 8), H100)._replace(shape_class=tile.shape_class)
    monkeypatch.setattr(_matmul, "fastest_schedule", lambda *_: schedule)
    x, weights = operands("q8_0", 21, 70, 96)
    assert_close(lib, ops.matmul_q(lib, x, weights, "q8_0"), x, weights, "q8_0")

    rules = lib.manifest.kernels["matmul_q"]
    team = next(team for team in rules.values["team"] if team["name"] == rules.prefer[tile.shape_class]["team"][0])
    assert (team["tokens"], team["rows"], 32 * team["blocks"]) == (tile.tokens, tile.rows, tile.step)


@pytest.mark.parametrize("shape_class", ["batch16", "batch32"], ids=["matrices", "dot products"])
def test_k_is_split_and_the_parts_are_added(lib, dispatched, monkeypatch, shape_class):
    monkeypatch.setattr(_matmul, "fastest_schedule", lambda *_: Schedule(0, shape_class, splits=3))
    x, weights = operands("q4_0", 21, 37, 2080)
    got = ops.matmul_q(lib, x, weights, "q4_0")
    assert dispatched == ["quantize", "matmul_q", "conv_sum"]
    assert_close(lib, got, x, weights, "q4_0")


def test_only_a_deep_product_of_few_tiles_is_split():
    assert fastest_schedule(QuantizedProduct(128, 1024, 16384, 8), H100, can_split=True).splits > 1
    assert fastest_schedule(QuantizedProduct(128, 1024, 16384, 8), H100, can_split=False).splits == 1
    assert fastest_schedule(QuantizedProduct(128, 16384, 1024, 8), H100, can_split=True).splits == 1


def test_a_rule_picks_every_shape_class_and_every_team(lib):
    shapes = itertools.product((1, 3, 8, 24, 40, 64, 90, 128, 200, 512), (512, 2048, 4096, 8192, 14336), (2048, 14336))
    classes = {fastest_schedule(QuantizedProduct(*shape, 4), H100, can_split=True).shape_class for shape in shapes}
    rules = lib.manifest.kernels["matmul_q"]
    assert classes == set(rules.prefer)
    assert {name for each in classes for name in rules.prefer[each]["team"]} == {
        t["name"] for t in rules.values["team"]
    }


def test_tiles_and_workgroups_follow_the_count_of_cores():
    prompt, token, few_cores = (
        QuantizedProduct(128, 2048, 2048, 4),
        QuantizedProduct(1, 8192, 2048, 4),
        H100._replace(cores=16),
    )
    assert fastest_schedule(prompt, H100).shape_class == "batch64"  # 128 tiles
    assert fastest_schedule(prompt, few_cores).shape_class == "many"  # 16
    assert (
        fastest_fused_schedule(token, few_cores, 32).row_groups
        <= 64
        < fastest_fused_schedule(token, H100, 32).row_groups
    )


@pytest.mark.parametrize(("profile", "in_double"), [("amd-rdna", True), ("amd-gcn", True), ("nvidia", False)])
def test_the_fused_product_divides_as_quantize_does(lib, profile, in_double):
    for kernel, keywords in (("quantize", {"dtype": "f32"}), ("matmul_q_fused", {"type": "q4_0"})):
        variants = [variant for variant in lib.manifest.variants if variant.kernel == kernel]
        assert select(lib.manifest, variants, keywords, read_profile(profile)).constants["RCP_D"] == in_double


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


@pytest.mark.slow
def test_rows_and_tokens_past_the_group_limit(bundled_build, device, monkeypatch):
    limits = msgspec.structs.replace(target_of(device).limits, maxComputeWorkGroupCount=(2, 3, 64))
    change_target(monkeypatch, device, limits=limits)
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
