import shutil
from pathlib import Path

import numpy as np
import pytest

from shadergen import ShadergenError, ops
from shadergen.cli._main import main
from shadergen.runtime import Buffer, load

DTYPES = [np.float32, np.float16]
MAX_GROUPS = 65_535  # what lavapipe allows on an axis, and all that Vulkan promises


@pytest.fixture(scope="module")
def lib(bundled):
    with bundled("row_pack", "row_minmax", "row_reduce") as lib:
        yield lib


def draw(rows, k, dtype=np.float32):
    rng = np.random.default_rng(0)
    return (rng.standard_normal((rows, k)) + rng.choice([-9, 0, 9], (rows, 1))).astype(dtype)


def pack(x, junk=0):
    padded = np.pad(x, ((0, 0), (0, -x.shape[1] % 4)), constant_values=junk)
    return padded.reshape(len(x), -1, 4).transpose(1, 0, 2)


def check(results, x):
    low, high = results
    np.testing.assert_array_equal(low, x.min(axis=1).astype(np.float32), strict=True)
    np.testing.assert_array_equal(high, x.max(axis=1).astype(np.float32), strict=True)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("k", [1, 3, 255, 256, 257, 1027])
@pytest.mark.parametrize("rows", [1, 301])
def test_both_layouts(lib, dtype, rows, k):
    x = draw(rows, k, dtype)
    check(ops.row_minmax(lib, x), x)
    for junk in (-60_000, np.inf, np.nan):
        check(ops.row_minmax(lib, packed=pack(x, junk), k=k), x)


@pytest.mark.parametrize(("rows", "k"), [(37, 5003), (5, 300_001)])
def test_long_rows(lib, rows, k):
    x = draw(rows, k)
    x[0, 0], x[1, -1], x[2, k // 2] = -99, 99, np.inf
    check(ops.row_minmax(lib, x), x)


def test_k_defaults_to_every_lane(lib):
    x = draw(9, 12)
    check(ops.row_minmax(lib, packed=pack(x)), x)


@pytest.mark.parametrize("dtype", DTYPES)
def test_scales_span_int8(lib, dtype):
    x = draw(301, 1027, dtype)
    scale, offset = ops.row_scales(lib, x)
    low, high = x.min(axis=1).astype(np.float64), x.max(axis=1).astype(np.float64)
    np.testing.assert_allclose(scale, (high - low) / 255, rtol=3e-7)
    np.testing.assert_allclose(offset, low + 128 * (high - low) / 255, rtol=0, atol=2e-6)
    np.testing.assert_array_equal(ops.row_scales(lib, packed=pack(x, np.nan), k=1027), (scale, offset))


def test_scales_of_flat_and_unbounded_rows(lib):
    scale, offset = ops.row_scales(lib, np.array([[3, 3], [0, 1e-8], [0, 2e-8], [0, np.inf]], np.float32))
    np.testing.assert_allclose(scale, np.array([1, 1, 2e-8, np.inf]) / 255, rtol=3e-7)
    np.testing.assert_allclose(offset, [3, 0, 0, 0] + 128 * scale.astype(np.float64), rtol=3e-7)


def test_the_range_of_f16_is_taken_in_f32(lib):
    scale, _ = ops.row_scales(lib, np.array([[-60_000, 60_000]], np.float16))
    np.testing.assert_allclose(scale, [120_000 / 255], rtol=3e-7)


def test_any_strides(lib):
    x = draw(300, 40).T[::-2]
    check(ops.row_minmax(lib, x), x)


@pytest.mark.parametrize("op", [ops.row_minmax, ops.row_scales])
def test_no_rows(lib, op):
    for results in (op(lib, np.empty((0, 7), np.float16)), op(lib, packed=np.empty((2, 0, 4), np.float16))):
        assert [(result.shape, result.dtype) for result in results] == [((0,), np.float32)] * 2


def test_the_passes_chain_on_the_device(lib):
    x = draw(70, 1027)
    buffer = lib.device.empty(x.shape, x.dtype)
    with lib.device.record() as sequence:  # a copy to the host would be an error here
        results = ops.row_minmax(lib, buffer)
    assert all(isinstance(result, Buffer) for result in results)
    for values in (x, -x):
        buffer.write(values)
        sequence.run()
        check([result.numpy() for result in results], values)


def test_the_k_block_stands_in_one_place(tmp_path, device):
    source = tmp_path / "templates"
    source.mkdir()
    for path in (Path(__file__).parents[2] / "templates/minmax").glob("row_*"):
        shutil.copy(path, source)
    kernel_file = source / "row_minmax.toml"
    kernel_file.write_text(kernel_file.read_text().replace("k_block = [256]", "k_block = [40]"))
    assert main(["build", "--source", str(source), "--out", str(tmp_path / "build")]) == 0
    with load(tmp_path / "build", device) as lib:
        assert lib.kernel("row_minmax", dtype="f32").variant.axes["k_block"] == 40
        x = draw(70, 1027)
        check(ops.row_minmax(lib, x), x)


def test_local_size_and_row_tile_are_constants_0_and_3(lib):
    variant = lib.kernel("row_minmax", dtype="f32", LOCAL_SIZE=128).variant
    assert variant.local_size[0] == 128
    ids = {constant.id: constant.name for constant in lib.manifest.interfaces[variant.interface].constants}
    assert ids.keys() == {0, 3}
    assert ids[3] == "ROW_TILE"


@pytest.mark.slow
def test_both_passes_fold_a_large_grid(lib):
    rows = (MAX_GROUPS + 1) * lib.kernel("row_minmax", dtype="f16").variant.tile[0]
    few = draw(1009, 3, np.float16)
    low, high = ops.row_minmax(lib, packed=np.resize(pack(few, np.nan), (1, rows, 4)), k=3)
    assert np.array_equal(low, np.resize(few.min(axis=1).astype(np.float32), rows))
    assert np.array_equal(high, np.resize(few.max(axis=1).astype(np.float32), rows))


def test_packing_folds_a_large_grid(lib):
    variant = lib.kernel("row_pack", dtype="f32").variant
    x = draw((MAX_GROUPS + 2) * variant.tile[0] // variant.axes["strip"], 2)
    check(ops.row_minmax(lib, x), x)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "give either x"),
        ({"x": draw(2, 4), "packed": pack(draw(2, 4))}, "give either x"),
        ({"x": draw(2, 4), "k": 3}, "give either x"),
        ({"x": np.zeros(4, np.float32)}, "x must have rank 2 (M, K), not 1"),
        ({"x": np.zeros((2, 4), np.int8)}, "x must be float32 or float16, not int8"),
        ({"x": draw(2, 0)}, "x (2, 0) has K = 0"),
        ({"packed": draw(2, 4)}, "packed must have rank 3"),
        ({"packed": np.zeros((0, 2, 4), np.float32)}, "packed (0, 2, 4) has K = 0"),
        ({"packed": np.zeros((1, 2, 3), np.float32)}, "packed must have 4 lanes on its last axis, not 3"),
        ({"packed": pack(draw(2, 8)), "k": 4}, "packed (2, 2, 4) holds a K from 5 to 8, not k=4"),
        ({"packed": pack(draw(2, 8)), "k": 9}, "packed (2, 2, 4) holds a K from 5 to 8, not k=9"),
        ({"x": np.broadcast_to(np.float32(0), (2**29, 1))}, "536870912"),
    ],
)
def test_errors_give_the_numbers(lib, arguments, message):
    with pytest.raises(ShadergenError) as error:
        ops.row_minmax(lib, **arguments)
    assert "row_minmax" in str(error.value)
    assert message in str(error.value)
