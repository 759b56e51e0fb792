import runpy

import msgspec
import numpy as np
import pytest

from shadergen import ArgumentError, SelectionError, ops
from shadergen.ops import _conv, _conv_plan, _conv_schedule
from shadergen.ops._library import core_count
from shadergen.runtime import Buffer, load, target_of
from shadergen.spec._layout import builtin_layout
from shadergen.targets import unmet_requirements
from shadergen.targets._select import select

CASES = runpy.run_path(str(builtin_layout().source / "conv/_conv_cases.py"))
correlate, scatter = CASES["correlate"], CASES["scatter"]
H100_CORES = 132
NEUTRAL = (1, 1), (0, 0), (1, 1)


@pytest.fixture(scope="module")
def lib(bundled):
    with bundled("conv*") as lib:
        yield lib


def random(*shapes):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape, np.float32) for shape in shapes]


def error(got, want):
    assert (got.dtype, got.shape) == (np.float32, want.shape)
    return np.linalg.norm(got - want) / np.linalg.norm(want)


def test_conv2d_on_a_worked_example(lib):
    x = np.arange(9, dtype=np.float32).reshape(1, 1, 3, 3)
    w = np.array([[[[1, 10], [100, 1000]]]], np.float32)
    want = [[[[0, 2100], [6030, 8754]]]]
    assert ops.conv2d(lib, x, w, stride=2, padding=1).tolist() == want
    assert correlate(x, w, (2, 2), (1, 1), (1, 1)).tolist() == want


def test_conv_transpose2d_on_a_worked_example(lib):
    x, w = np.array([[[[1, 10]]]], np.float32), np.array([[[[1, 2, 3]]]], np.float32)
    want = [[[[1, 2, 13, 20, 30]]]]
    assert ops.conv_transpose2d(lib, x, w, stride=2).tolist() == want
    assert scatter(x, w, (2, 2)).tolist() == want


@pytest.mark.parametrize(
    ("shape_class", "x_shape", "w_shape", "geometry", "dtype"),
    [
        ("thin", (2, 25, 133, 141), (1, 25, 11, 3), ((5, 3), (2, 5), (4, 2)), np.float32),
        ("tiny", (2, 25, 33, 41), (12, 25, 2, 3), ((5, 1), (5, 5), (4, 2)), np.float16),
        ("small", (2, 5, 40, 41), (70, 5, 3, 3), ((1, 1), (1, 1), (1, 1)), np.float32),
        ("narrow", (1, 7, 101, 99), (31, 7, 3, 3), ((1, 1), (2, 1), (2, 1)), np.float32),
        ("large", (3, 3, 150, 149), (130, 3, 3, 3), ((2, 2), (1, 1), (1, 1)), np.float32),
    ],
)
def test_conv2d_matches_float64(lib, monkeypatch, shape_class, x_shape, w_shape, geometry, dtype):
    monkeypatch.setattr(_conv, "core_count", lambda _: H100_CORES)
    assert _conv_plan.plan_conv2d(x_shape, w_shape, *geometry).schedule(H100_CORES).shape_class == shape_class
    x, w = random(x_shape, w_shape)
    w = w.astype(dtype)
    assert error(ops.conv2d(lib, x, w, *geometry), correlate(x, w, *geometry)) < 1e-6


@pytest.mark.parametrize(
    ("x_shape", "w_shape", "stride", "dtype"),
    [
        ((2, 25, 133, 141), (25, 1, 3, 11), (5, 3), np.float32),
        ((2, 25, 1, 141), (25, 12, 2, 1), (5, 3), np.float16),
        ((2, 9, 7, 8), (9, 70, 4, 3), (2, 2), np.float32),
        ((2, 3, 1, 1), (3, 2, 2, 3), (2**31 - 1, 2**31 - 1), np.float32),
    ],
)
def test_conv_transpose2d_matches_float64(lib, x_shape, w_shape, stride, dtype):
    x, w = random(x_shape, w_shape)
    w = w.astype(dtype)
    assert error(ops.conv_transpose2d(lib, x, w, stride), scatter(x, w, stride)) < 1e-6


@pytest.mark.parametrize(
    ("x_shape", "w_shape", "precision", "packs"),
    [
        ((1, 96, 5, 6), (40, 96, 3, 3), "f32", False),
        ((2, 400, 2, 6), (40, 400, 1, 1), "f32", False),
        ((1, 64, 7, 7), (3, 64, 3, 3), "f32", False),
        ((1, 48, 5, 6), (40, 48, 3, 3), "f16", True),
        ((1, 44, 5, 6), (40, 44, 3, 3), "f16", False),  # the channels are no multiple of eight
    ],
)
def test_a_small_deep_layer_is_split_and_its_parts_are_added(lib, monkeypatch, x_shape, w_shape, precision, packs):
    monkeypatch.setattr(_conv_schedule, "_MATRIX", (_conv_schedule._MATRIX[0]._replace(tile_ns=1000),))
    monkeypatch.setattr(
        _conv_plan, "fastest_schedule", _conv_schedule.fastest_schedule.__wrapped__
    )  # so that packing pays here
    asked, kernel = [], lib.kernel
    monkeypatch.setattr(lib, "kernel", lambda name, **keywords: asked.append(name) or kernel(name, **keywords))
    x, w = (array.astype(np.float16).astype(np.float32) for array in random(x_shape, w_shape))
    assert error(ops.conv2d(lib, x, w, precision=precision), correlate(x, w, *NEUTRAL)) < 1e-6
    if precision == "f32" or target_of(lib.device).matrices:
        assert asked == ["conv_pack", "conv_pack", "conv2d_packed"] * packs + ["conv2d"] * (not packs) + ["conv_sum"]
    w = w.swapaxes(0, 1).astype(np.float16)
    assert error(ops.conv_transpose2d(lib, x, w, 2, precision=precision), scatter(x, w, (2, 2))) < 1e-6


def test_packing_keeps_a_nan_of_any_bits_and_rounds_ties_to_even(lib):
    x = np.array([0, 0, 0, np.inf, 1 + 2**-11, 1 + 3 * 2**-11, -65504, 0], np.float32)
    x.view(np.uint32)[:3] = 0x7FFFFFFF, 0xFFFFFFFF, 0x7FC00000
    packed = np.empty(4, np.uint32)
    lib.kernel("conv_pack", dtype="f32")(1, src=x, dst=packed, size=1, inner=1)
    np.testing.assert_array_equal(packed.view(np.float16), [np.nan] * 3 + [np.inf, 1, 1 + 2**-9, -65504, 0])


def test_layers_of_real_models_are_scheduled_to_fill_a_gpu():
    def schedule(side, taps, rows, channels, batch, cores=H100_CORES):
        plan = _conv_plan.plan_conv2d(
            (batch, channels, side, side), (rows, channels, taps, taps), (1, 1), (1, 1), (1, 1)
        )
        return plan.schedule(cores, matrices=True, can_pack=True, can_split=True)

    assert schedule(8, 3, 1280, 1280, 2).splits >= 8  # 20 tiles
    assert schedule(8, 3, 1280, 1280, 2, cores=10).splits <= 2
    assert schedule(512, 3, 128, 128, 1) == ("huge", 1, True)
    assert schedule(58, 3, 64, 32, 1) == ("small", 1, False)  # too quick to repay another dispatch


@pytest.mark.parametrize(("told", "cores"), [(84, 84), (0, 32)])
def test_the_count_of_cores_is_the_devices_if_it_tells(lib, device, monkeypatch, told, cores):
    monkeypatch.setattr(device._context, "target", msgspec.structs.replace(target_of(device), cores=told))
    assert core_count(lib) == cores


@pytest.mark.parametrize(
    ("kernel", "geometry", "precision", "unfolds"),
    [
        ((4, 4), ((4, 4), (0, 0), (1, 1)), "f32", True),
        ((4, 4), ((4, 4), (0, 0), (1, 1)), "f16", True),
        ((2, 3), ((3, 5), (0, 0), (1, 1)), "f32", True),
        ((4, 4), ((4, 4), (0, 1), (1, 1)), "f32", False),
        ((2, 2), ((4, 4), (0, 0), (2, 1)), "f32", False),
        ((4, 4), ((3, 4), (0, 0), (1, 1)), "f32", False),
    ],
)
def test_windows_that_lie_apart_are_unfolded(lib, monkeypatch, kernel, geometry, precision, unfolds):
    monkeypatch.setattr(_conv_plan, "unfolding_pays", lambda *_: True)
    asked, choose = [], lib.kernel
    monkeypatch.setattr(lib, "kernel", lambda name, **keywords: asked.append(name) or choose(name, **keywords))
    x, w = (array.astype(np.float16) for array in random((2, 3, 18, 23), (40, 3, *kernel)))
    got = ops.conv2d(lib, x.astype(np.float32), w, *geometry, precision=precision)
    assert ("conv_unfold" in asked) == unfolds
    assert error(got, correlate(x, w, *geometry)) < 1e-6


@pytest.mark.parametrize(("patch", "rows", "batch", "pays"), [(16, 768, 8, True), (4, 96, 1, False)])
def test_only_large_layers_of_patches_repay_unfolding(patch, rows, batch, pays):
    plan = _conv_plan.plan_conv2d((batch, 3, 224, 224), (rows, 3, patch, patch), (patch, patch), *NEUTRAL[1:])
    assert plan.gains_by_unfolding(H100_CORES, matrices=False) == pays


@pytest.mark.slow
def test_a_build_without_the_helper_kernels_still_convolves(project, device):
    project.run("build", "--builtin", "--out", "only", "conv2d_f32_in_f32_tiled64x32_skew1")
    x, w = random((1, 96, 5, 6), (40, 96, 3, 3))
    with load("only", device) as lib:
        assert error(ops.conv2d(lib, x, w), correlate(x, w, *NEUTRAL)) < 1e-6


def test_a_picture_with_no_pixels_is_all_padding(lib):
    x, w = random((1, 40, 0, 3), (40, 40, 1, 1))
    np.testing.assert_array_equal(ops.conv2d(lib, x, w, padding=1), np.zeros((1, 40, 2, 5)))


def test_precision_f16_stays_within_f16_rounding(lib):
    x, w = random((2, 20, 11, 12), (40, 20, 3, 3))
    assert error(ops.conv2d(lib, x, w, precision="f16"), correlate(x, w, *NEUTRAL)) < 1e-3


def test_precision_f16_sums_in_f32(lib):
    x, w = np.full((1, 20, 3, 3), 1000, np.float32), np.full((40, 20, 3, 3), 3, np.float32)
    assert ops.conv2d(lib, x, w, precision="f16").ravel().tolist() == [540_000] * 40


@pytest.mark.parametrize("kernel", ["conv2d", "conv_transpose2d"])
@pytest.mark.parametrize(("side", "wave"), [(16, 32), (8, 8), (None, 32)])
def test_the_runtime_takes_the_matrix_shape_that_the_device_reports(lib, kernel, side, wave):
    manifest, target = lib.manifest, target_of(lib.device)
    variants = [variant for variant in manifest.variants if variant.kernel == kernel]
    used = {matrix for variant in variants for matrix in manifest.needs[variant.needs].matrices}
    subgroups = msgspec.structs.replace(target.subgroups, size=wave, sizes=(wave,), misreported={})
    target = msgspec.structs.replace(target, matrices={m for m in used if m.m == side}, subgroups=subgroups)
    for shape_class in ("small", "large"):
        chosen = {
            precision: select(manifest, variants, {"dtype": "f32", "precision": precision}, target, shape_class)
            for precision in ("f32", "f16")
        }
        assert chosen["f32"].axes["tile"]["path"] == "tiled"
        assert chosen["f16"].axes["matrix"].get("m") == side
        assert side or chosen["f16"].sha256 == chosen["f32"].sha256


def test_precision_f16_runs_without_matrices(bundled, device, monkeypatch):
    monkeypatch.setattr(device._context, "target", msgspec.structs.replace(target_of(device), matrices=()))
    x, w = random((2, 20, 11, 12), (40, 20, 3, 3))
    with bundled("conv2d") as lib:
        assert error(ops.conv2d(lib, x, w, precision="f16"), correlate(x, w, *NEUTRAL)) < 1e-6


@pytest.mark.parametrize(("vendor", "skew"), [(0x10DE, 1), (0x1002, 1), (0x8086, 0)])
def test_shared_padding_follows_the_vendor(lib, vendor, skew):
    variants = [variant for variant in lib.manifest.variants if variant.kernel == "conv2d"]
    target = msgspec.structs.replace(target_of(lib.device), vendor=vendor)
    assert select(lib.manifest, variants, {"dtype": "f32", "precision": "f32"}, target).constants["SKEW"] == skew


def folds(lib, plan):
    shape_class = plan.schedule(core_count(lib)).shape_class
    kernel = lib.kernel(plan.kernel, shape_class=shape_class, dtype="f32", precision="f32", **plan.constants)
    return plan.pixels / kernel.variant.tile[1] > target_of(lib.device).limits.maxComputeWorkGroupCount[1]


def test_conv2d_folds_blocks_into_z(lib):
    x, w = random((1, 1, 2900, 2901), (1, 1, 1, 2))
    assert folds(lib, _conv_plan.plan_conv2d(x.shape, w.shape, *NEUTRAL))
    want = x[..., :-1] * w[0, 0, 0, 0] + x[..., 1:] * w[0, 0, 0, 1]
    np.testing.assert_allclose(ops.conv2d(lib, x, w), want, atol=1e-5)


def test_conv_transpose2d_folds_blocks_into_z(lib):
    x, w = random((1, 1, 2900, 2901), (1, 1, 1, 2))
    assert folds(lib, _conv_plan.plan_conv_transpose2d(x.shape, w.shape, (1, 2)))
    np.testing.assert_array_equal(ops.conv_transpose2d(lib, x, w, (1, 2)), (x[..., None] * w).reshape(1, 1, 2900, -1))


def test_more_rows_than_one_dispatch_holds(lib):
    x, w = random((1, 1, 1, 2), (600_000, 1, 1, 1))
    np.testing.assert_array_equal(ops.conv2d(lib, x, w), x * w.reshape(1, -1, 1, 1))


def test_more_phases_than_one_dispatch_holds(lib):
    x, w = random((1, 1, 2, 2), (1, 1, 1, 1))
    want = np.zeros((1, 1, 301, 301), np.float32)
    want[..., ::300, ::300] = x * w
    np.testing.assert_array_equal(ops.conv_transpose2d(lib, x, w, 300), want)


def test_a_nan_reaches_only_the_outputs_that_read_it(lib):
    x, w = random((1, 1, 9, 9), (1, 1, 3, 3))
    x[0, 0, 4, 4] = np.nan
    np.testing.assert_array_equal(np.isnan(ops.conv2d(lib, x, w)), np.isnan(correlate(x, w, *NEUTRAL)))
    np.testing.assert_array_equal(np.isnan(ops.conv_transpose2d(lib, x, w, 2)), np.isnan(scatter(x, w, (2, 2))))


def one_product_at_a_time(plan, x, w):
    """The outputs in float64, with no product made for padding."""
    (stride_h, stride_w), (pad_h, pad_w) = (
        [plan.constants.get(f"{n}_{a}", 0) for a in "HW"] for n in ("STRIDE", "PADDING")
    )
    out, is_transposed = np.zeros(plan.out_shape), plan.kernel == "conv_transpose2d"
    for top, left, tap_y, tap_x in np.ndindex(*(x if is_transposed else out).shape[2:], *w.shape[2:]):
        y, column = top * stride_h + tap_y - pad_h, left * stride_w + tap_x - pad_w
        taps = w[..., tap_y, tap_x].astype(np.float64)
        if is_transposed:
            out[..., y, column] += (x[:, :, None, top, left] * taps).sum(1)
        elif 0 <= y < x.shape[2] and 0 <= column < x.shape[3]:
            out[..., top, left] += (x[:, None, :, y, column] * taps).sum(2)
    return out


def tiles(paths):
    return [pytest.param(path, marks=[] if path in ("direct", "unpacking") else pytest.mark.slow) for path in paths]


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("path", tiles(["direct", "tiled", "matrix", "packed", "unpacking"]))
@pytest.mark.parametrize(
    "plan",
    [
        ops.plan_conv2d((2, 16, 5, 9), (35, 16, 3, 3), (1, 1), (1, 2), (1, 1)).split(2),
        ops.plan_conv_transpose2d((2, 16, 3, 5), (16, 19, 4, 4), (2, 2)),
        ops.plan_conv_transpose2d((2, 16, 3, 5), (16, 19, 3, 5), (2, 2)),
    ],
    ids=["padded", "transposed", "uneven"],
)
def test_an_infinity_spoils_only_the_outputs_that_depend_on_it(lib, plan, path):
    x, w = (array.astype(np.float16).astype(np.float32) for array in random(plan.x_shape, plan.w_shape))
    w[0, 0, 0, 0], w[-1, -1, -1, -1], w[5, 9, 1, 0], x[0, 0, 0, 0], x[1, 3, 2, 4] = (
        np.inf,
        -np.inf,
        np.nan,
        np.inf,
        np.inf,
    )
    want = one_product_at_a_time(plan, x, w)
    if path in ("packed", "unpacking"):
        plan, x, w = plan.packed(), CASES["pack"](x, 1), CASES["pack"](w, plan.weight_channel_axis)
    variants = {
        variant.axes["tile"]["name"]: variant
        for variant in lib.manifest.variants
        if (variant.kernel, variant.axes.get("tile", {}).get("path")) == (plan.kernel, path)
        and variant.axes.get("dtype", "f32") == "f32"
        and not unmet_requirements(lib.manifest, variant, target_of(lib.device))
    }
    assert variants
    for variant in variants.values():
        parts, rows = np.zeros((plan.splits, *plan.out_shape), np.float32), variant.tile[0]
        kernel = lib.kernel(variant.name, **plan.constants)
        kernel((plan.row_blocks(rows) * rows, plan.pixels), src=x, weights=w, dst=parts, first_block=0, **plan.sizes)
        finite = np.isfinite(want)
        np.testing.assert_array_equal(np.isfinite(parts.sum(0)), finite, variant.name)
        np.testing.assert_allclose(parts.sum(0)[finite], want[finite], atol=1e-4, err_msg=variant.name)


def test_an_outdated_build_is_refused(project, device):
    project.kernel("", "#version 450\nvoid main() {}\n", name="conv2d")
    project.run("build")
    x, w = random((1, 1, 3, 3), (1, 1, 3, 3))
    with load("build", device) as lib:
        with pytest.raises(SelectionError, match="conv2d is outdated: it lacks dtype") as outdated:
            ops.conv2d(lib, x, w)
        with pytest.raises(SelectionError, match="has no kernel pool2d") as missing:
            ops.pool2d(lib, x, "max", 2)
    assert all("shadergen build --builtin" in raised.value.hint for raised in (outdated, missing))


def test_operands_may_have_any_strides(lib):
    x, w = random((14, 9, 1, 2), (2, 1, 3, 3))
    x, w = x.T[..., ::2], w[::-1, :, ::-1]
    assert error(ops.conv2d(lib, x, w), correlate(x, w, *NEUTRAL)) < 1e-6


def test_device_buffers_can_be_recorded_and_replayed(lib):
    first, second, w = random((2, 1, 8, 8), (2, 1, 8, 8), (1, 1, 3, 3))
    x, weights = lib.device.array(first), lib.device.array(w)
    with lib.device.record() as sequence:
        y = ops.conv_transpose2d(lib, ops.conv2d(lib, x, weights), weights, 2)
    assert isinstance(y, Buffer)
    x.write(second)
    sequence.run()
    assert error(y.numpy(), scatter(correlate(second, w, *NEUTRAL), w, (2, 2))) < 1e-6


def test_an_empty_batch_gives_an_empty_batch(lib):
    x, w = random((0, 3, 8, 9), (3, 3, 2, 2))
    assert ops.conv2d(lib, x, w).shape == (0, 3, 7, 8)
    assert ops.conv_transpose2d(lib, x, w, 2).shape == (0, 3, 16, 18)


def test_positions_far_into_the_padding_do_not_wrap_onto_the_input(lib):
    x, w, far = np.full((1, 1, 1, 1), 2, np.float32), np.full((1, 1, 1, 1), 3, np.float32), 2**31 - 1
    assert ops.conv2d(lib, x, w, stride=far, padding=far).tolist() == [[[[0, 0, 0], [0, 6, 0], [0, 0, 0]]]]


def test_divisors_are_exact_below_2_to_the_31():
    rng = np.random.default_rng(0)
    for d in [1, 2, 3, 7, 641, 2**16, 2**30 + 1, 2**31 - 1, *rng.integers(1, 2**20, 200).tolist()]:
        multiplier, shift = _conv_plan._magic_divisor(d)
        last = (2**31 - 1) // d * d
        for n in (0, d - 1, d, last - 1, last, 2**31 - 1):
            assert multiplier < 2**32 and ((n * multiplier >> 32) + n) % 2**32 >> shift == n // d


def zeros(*shape, dtype=np.float32):
    return np.broadcast_to(dtype(0), shape)


@pytest.mark.parametrize(
    ("op", "x", "w", "keywords", "message"),
    [
        (ops.conv2d, zeros(3, 8, 8), zeros(4, 3, 3, 3), {}, r"x must have rank 4 .* not 3"),
        (ops.conv2d, zeros(1, 3, 8, 8, dtype=np.float16), zeros(4, 3, 3, 3), {}, "x must be float32, not float16"),
        (ops.conv2d, zeros(1, 3, 8, 8), zeros(4, 3, 3, 3, dtype=np.float64), {}, "w must be .* not float64"),
        (ops.conv2d, zeros(1, 3, 8, 8), zeros(3, 4, 3, 3), {}, "has 3 channels, .* takes 4"),
        (ops.conv2d, zeros(1, 3, 8, 8), zeros(0, 3, 3, 3), {}, r"w \(0, 3, 3, 3\) is empty"),
        (
            ops.conv2d,
            zeros(1, 3, 8, 8),
            zeros(4, 3, 3, 3),
            {"dilation": 4},
            r"empty: .* \(3, 3\) .* \(4, 4\) .* \(8, 8\)",
        ),
        (ops.conv2d, zeros(1, 3, 8, 8), zeros(4, 3, 3, 3), {"stride": 0}, "stride must be from 1"),
        (ops.conv2d, zeros(1, 3, 8, 8), zeros(4, 3, 3, 3), {"precision": "tf32"}, "not 'tf32'"),
        (ops.conv2d, zeros(1, 1, 8, 8), zeros(1, 1, 1, 1), {"padding": 2**31 - 1}, "4294967302 long, past 32-bit"),
        (ops.conv2d, zeros(1, 1, 2048, 2048), zeros(1024, 1, 1, 1), {}, "4294967296 elements; 32-bit"),
        (ops.conv2d, zeros(1, 1, 2048, 2048), zeros(256, 1, 1, 1), {}, "4294967296 bytes; .*maxStorageBufferRange"),
        (ops.conv_transpose2d, zeros(1, 3, 8, 8), zeros(4, 3, 3, 3), {}, "has 3 channels, .* takes 4"),
        (ops.conv_transpose2d, zeros(1, 3, 0, 8), zeros(3, 4, 3, 3), {}, r"empty: x \(1, 3, 0, 8\)"),
        (ops.conv_transpose2d, zeros(1, 1, 2, 2), zeros(1, 1, 1, 1), {"stride": 2**16}, "4295098369 elements; 32-bit"),
    ],
)
def test_bad_calls_are_refused_with_their_numbers(lib, op, x, w, keywords, message):
    with pytest.raises(ArgumentError, match=message):
        op(lib, x, w, **keywords)
