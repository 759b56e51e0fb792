import json
import shutil
import subprocess
import sys

import msgspec
import numpy as np
import pytest

from shadergen import ArgumentError, manifest, ops
from shadergen.runtime import Buffer, load, target_of
from shadergen.spec._layout import builtin_layout
from shadergen.targets._select import select
from shadergen.targets._target import describe

AMD, NVIDIA = 0x1002, 0x10DE


@pytest.fixture(scope="module")
def lib(bundled):
    with bundled("quantize") as lib:
        yield lib


def reference(x):
    blocks = x.astype(np.float32).reshape(len(x), x.shape[1] // 32, 32)
    amax = np.abs(blocks).max(-1)
    with np.errstate(divide="ignore"):
        inverse = np.where(amax > 0, np.float32(127) / amax, 0)
    return np.rint(blocks * inverse[..., None]).astype(np.int8).reshape(x.shape), amax / np.float32(127)


def assert_exact(results, x):
    for got, want in zip(results, reference(x), strict=True):
        np.testing.assert_array_equal(got, want, strict=True)


def on_a_grid(shape, dtype=np.float32):
    """Multiples of 1/1000, some of which fall on ties."""
    return (np.random.default_rng(0).integers(-1000, 1001, shape) / 1000).astype(dtype)


def verified(*arguments):
    """Each variant's result, by name."""
    command = [sys.executable, "-m", "shadergen", "verify", "--json", "-j", "1", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode in (0, 1) and done.stdout, done.stderr
    return {variant["name"]: variant for variant in json.loads(done.stdout)["variants"]}


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("shape", [(1, 32), (3, 96), (130, 2560), (0, 64), (5, 0)])
def test_codes_and_scales_are_exact(lib, dtype, shape):
    x = on_a_grid(shape, dtype)
    assert_exact(ops.quantize(lib, x), x)


def test_ties_round_to_even(lib):
    x = np.zeros((1, 32), np.float32)
    x[0, :7] = -127, 0.5, 1.5, 2.5, -0.5, -1.5, 126.5
    codes, scales = ops.quantize(lib, x)
    assert codes[0, :7].tolist() == [-127, 0, 2, 2, 0, -2, 126]
    assert scales.tolist() == [[1.0]]


def test_codes_survive_where_the_inverse_would_overflow(lib):
    x = np.zeros((1, 32), np.float32)
    x[0, :3] = np.array([1, -1 / 2, 1 / 4]) * 2.0**-123
    assert ops.quantize(lib, x)[0][0, :4].tolist() == [127, -64, 32, 0]


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("index", [40, 63])
def test_a_value_that_is_not_finite_shows_in_its_own_scale(lib, value, dtype, index):
    x = np.ones((1, 96), dtype)
    x[0, index] = value
    codes, scales = ops.quantize(lib, x)
    assert np.isnan(scales).tolist() == [[False, True, False]]
    assert codes.reshape(-1).tolist() == [127] * 32 + [0] * 32 + [127] * 32


def test_any_strides(lib):
    x = on_a_grid((128, 6)).T[::-1, ::2]
    assert_exact(ops.quantize(lib, x), x)


def test_device_buffers_stay_there_and_replay(lib):
    x = on_a_grid((4, 64))
    source = lib.device.empty(x.shape)
    with lib.device.record() as sequence:
        results = ops.quantize(lib, source)
    assert all(isinstance(result, Buffer) for result in results)
    source.write(x)
    sequence.run()
    assert_exact([result.numpy() for result in results], x)


def test_a_grid_past_the_group_limit_folds(bundled_build, device, monkeypatch):
    limits = msgspec.structs.replace(target_of(device).limits, maxComputeWorkGroupCount=(4, 4, 64))
    monkeypatch.setattr(device._context, "target", msgspec.structs.replace(target_of(device), limits=limits))
    x = on_a_grid((101, 1024))
    with load(bundled_build("quantize"), device) as lib:
        assert_exact(ops.quantize(lib, x), x)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.zeros((2, 48), np.float32), "rows of 48 values; K must be a multiple of 32"),
        (np.zeros(32, np.float32), "must have rank 2"),
        (np.zeros((1, 32), np.float64), "must be float32 or float16, not float64"),
    ],
)
def test_wrong_input_is_refused(lib, x, message):
    with pytest.raises(ArgumentError, match=message):
        ops.quantize(lib, x)


@pytest.mark.parametrize(
    ("vendor", "wave", "has_fp64", "in_double"),
    [(AMD, 32, True, True), (AMD, 64, True, True), (AMD, 64, False, False), (NVIDIA, 32, True, False)],
)
def test_only_amd_divides_in_double(bundled_build, vendor, wave, has_fp64, in_double):
    built = manifest.read(bundled_build("quantize") / "manifest.json")
    properties = {
        "vendorID": vendor,
        "subgroupSize": wave,
        "subgroupSupportedOperations": ["ARITHMETIC", "CLUSTERED"],
    }
    target = describe("a GPU", (1, 1), {"shaderFloat64": has_fp64}, [], properties)
    chosen = select(built, [v for v in built.variants if v.kernel == "quantize"], {"dtype": "f32"}, target)
    assert (chosen.wave, chosen.constants["RCP_D"]) == (wave, in_double)
    assert ("shaderFloat64" in built.needs[chosen.needs].features) == in_double


@pytest.mark.slow
def test_the_cases_catch_an_uncorrected_reciprocal(tmp_path):
    source = tmp_path / "templates"
    source.mkdir()
    for name in ("quantize.toml", "quantize.comp.j2", "quantize.py", "_codes.py", "_rounding.j2"):
        shutil.copy(builtin_layout().source / "quantized" / name, source)
    template = source / "_rounding.j2"
    exact, uncorrected = (
        "float inverse = divide_in_range(127.0, divisor);",
        "precise float inverse = 127.0 * (1.0 / divisor);",
    )
    assert exact in template.read_text()
    template.write_text(template.read_text().replace(exact, uncorrected))
    results = verified("quantize_*_block64_wave0_no_fp64_*", "--source", source, "--out", tmp_path / "build")
    assert len(results) == 2
    for result in results.values():
        assert (result["status"], result["mode"], result["runs"][0]["case"]) == ("failed", "native", "ties")
        assert "codes[" in result["reason"]


@pytest.mark.slow
def test_only_division_in_double_survives_inexact_arithmetic(tmp_path):
    arguments = ("quantize_f32_block64_wave[36]*_fp64_*", "--builtin", "--out", tmp_path, "--emulate")
    assert {result["status"] for result in verified(*arguments).values()} == {"passed"}
    results = verified(*arguments, "--inexact")
    for wave in (32, 64):
        assert results[f"quantize_f32_block64_wave{wave}_fp64_rcp_d"]["status"] == "passed"
        refined = results[f"quantize_f32_block64_wave{wave}_fp64_no_rcp_d"]
        assert (refined["status"], refined["runs"][0]["case"]) == ("failed", "ties")
        assert "codes[" in refined["reason"]
