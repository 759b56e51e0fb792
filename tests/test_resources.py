"""The runtime as a library: slices, copies, structs, images, addresses and other libraries' arrays."""

import os

import numpy as np
import pytest
from projects import python, validation_layer

from shadergen import ArgumentError, Project
from shadergen.runtime import load

HEAD = "#version 450\n#extension GL_EXT_buffer_reference : require\nlayout(local_size_x = 4) in;\n#define i gl_GlobalInvocationID.x\n"
SHADERS = {
    "double": "layout(binding = 0) buffer S { float src[]; }; layout(binding = 1) buffer D { float dst[]; }; void main() { dst[i] = 2.0 * src[i]; }",
    "robust": "layout(binding = 0) buffer S { float src[]; }; layout(binding = 1) buffer D { float dst[]; }; void main() { dst[i] = src[i + 4u]; }",
    "length": "layout(binding = 0) buffer S { float src[]; }; layout(binding = 1) buffer D { float dst[]; }; void main() { dst[i] = src.length(); }",
    "vertices": """struct Vertex { vec3 at; vec3 normal; uint tag; }; layout(binding = 0) buffer V { Vertex vertices[]; };
        layout(binding = 1) uniform Size { ivec2 size; }; void main() { vertices[i].tag = uint(vertices[i].normal.y) + size.y; }""",
    "points": "layout(binding = 0) buffer P { vec3 points[]; }; void main() { points[i] += 1.0; }",
    "blocks": "struct B { uint d; uint qs[2]; }; layout(binding = 0) buffer S { B blocks[]; }; void main() { blocks[i].d = blocks[i].qs[1]; }",
    "blit": """layout(binding = 0) uniform sampler2D src; layout(binding = 1, rgba32f) uniform image2D dst;
        void main() { ivec2 at = ivec2(gl_GlobalInvocationID); imageStore(dst, at, texelFetch(src, at, 0) + 1.0); }""",
    "pointed": """layout(buffer_reference, buffer_reference_align = 4) buffer Floats { float at[]; };
        layout(push_constant) uniform P { Floats src, dst; }; void main() { dst.at[i] = src.at[i] + 1.0; }""",
}
X = np.arange(128, dtype=np.float32)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("resources")
    (folder / "templates").mkdir()
    for name, text in SHADERS.items():
        (folder / f"templates/{name}.comp").write_text(HEAD + text)
        (folder / f"templates/{name}.toml").write_text("robust = true" * (name == "robust"))
    Project(folder).build()
    return folder / "build"


@pytest.fixture
def lib(out, device):
    with load(out, device) as lib:
        yield lib


def test_a_slice_is_an_argument_unless_its_offset_is_misaligned(lib, device):
    rows = device.array(X.reshape(2, 64))
    lib.kernel("double")(64, src=rows[0], dst=rows[1:])
    np.testing.assert_array_equal(np.asarray(rows), [X[:64], 2 * X[:64]])
    with pytest.raises(ArgumentError, match="starts at byte 4; the device's minStorageBufferOffsetAlignment"):
        lib.kernel("double")(4, src=rows[0][1:], dst=rows)
    with pytest.raises(ArgumentError, match="step of 1"):
        rows[::2]
    with pytest.raises(ArgumentError, match="is empty, but the shader asks for its length"):
        lib.kernel("length")(4, src=X[:0].copy(), dst=rows)


@pytest.mark.parametrize(("dtype", "value"), [("u1", 7), ("f2", 1.5), ("f4", -2.0), ("f8", 0.1), ("i8", -1)])
def test_fill_and_copy_reach_exactly_their_elements(device, dtype, value):
    want = np.arange(11).astype(dtype)
    buffer = device.array(want)
    buffer[1:4].fill(value), buffer[4:9].fill(value)
    want[1:9] = value
    before = buffer.copy()
    buffer[:10].write(buffer[1:])
    np.testing.assert_array_equal(before, want)
    np.testing.assert_array_equal(buffer, [*want[1:], want[-1]])


def test_writes_fills_and_other_sequences_keep_their_place_in_a_recording(lib, device):
    a, b, double, values = device.array(X), device.empty(128), lib.kernel("double"), X + 1
    with device.record() as inner:
        double(128, src=b, dst=a)
    with device.record() as outer:
        double(128, src=a, dst=b)
        a.write(values)
        kept = a.copy()
        inner.run()
        b[64:].fill(9)
    values[:] = 0
    np.testing.assert_array_equal(a, X)
    outer.run()
    np.testing.assert_array_equal([a.numpy(), kept.numpy(), b.numpy()], [4 * X, X + 1, np.where(X < 64, 2 * X, 9)])


def test_views_of_one_array_keep_the_result(lib):
    x = X.copy()
    lib.kernel("double")(128, dst=x.reshape(2, 64), src=x[:])
    np.testing.assert_array_equal(x, 2 * X)
    x = X.copy()
    lib.kernel("double")(32, src=x[64:], dst=x)
    lib.kernel("double")(32, src=x, dst=x[96:])
    np.testing.assert_array_equal(x, [*2 * X[64:96], *X[32:96], *4 * X[64:96]])


def test_dlpack_and_the_array_protocols_serve_as_arrays(lib, device):
    class Packed:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    class Described:
        __array_interface__ = (kept := X.copy()).__array_interface__

    y = np.zeros(128, "f4")
    lib.kernel("double")(128, src=Described(), dst=Packed(y))
    np.testing.assert_array_equal(y, 2 * X)
    np.testing.assert_array_equal(device.array(Packed(y)), y)


def test_a_result_that_could_not_come_back_is_refused(lib, device):
    class HandsOutCopies:
        def __array__(self, dtype=None, copy=None):
            return X[:4].copy()

    with pytest.raises(ArgumentError, match="dst is a read-only array"):
        lib.kernel("double")(4, src=X, dst=HandsOutCopies())
    with pytest.raises(ArgumentError, match="wrote to dst, but the array is read-only"):
        lib.kernel("pointed")(4, src=X, dst=HandsOutCopies())
    with pytest.raises(ArgumentError, match="does not fit an array of uint8"):
        lib.kernel("points")(4, points={"points": np.full((4, 3), 255, np.uint8)})
    swapped = np.dtype({"names": ["at", "normal", "tag"], "formats": [">3f4", ">3f4", ">u4"], "offsets": [0, 16, 28]})
    with pytest.raises(ArgumentError, match="not laid out as"):
        lib.kernel("vertices")(4, vertices=np.zeros(4, swapped), size=(1, 1))


@pytest.mark.parametrize(("dtype", "value"), [("i4", 1.7), ("u1", np.int64(300)), ("f4", None), ("f2", 1e9)])
def test_fill_refuses_what_the_type_cannot_hold(device, dtype, value):
    with pytest.raises(ArgumentError, match="cannot fill"):
        device.empty(4, dtype).fill(value)


def test_structs_are_packed_or_checked(lib):
    kernel, formats = lib.kernel("vertices"), ["3f4", "3f4", "u4"]
    right = np.zeros(4, {"names": ["a", "b", "c"], "formats": formats, "offsets": [0, 16, 28], "itemsize": 32})
    right["b"][:, 1] = X[:4]
    kernel(4, vertices=right, size=(0, 10))
    assert list(right["c"]) == [10, 11, 12, 13]
    listed = [{"at": (0, 0, 0), "normal": (0, n, 0), "tag": 0} for n in range(4)]
    kernel(4, vertices=listed, size={"size": [0, 20]})
    assert [vertex["tag"] for vertex in listed] == [20, 21, 22, 23]
    for offsets, size in (([0, 12, 24], 28), ([0, 12, 28], 32), ([0, 16, 28], 48)):
        with pytest.raises(ArgumentError, match=rf"stride of 32 bytes; at .* at 16.*\n.*items of {size} bytes"):
            kernel(
                4,
                vertices=np.zeros(4, {"names": list("abc"), "formats": formats, "offsets": offsets, "itemsize": size}),
                size=(0, 0),
            )
    for wrong, message in (
        ({"at": 1}, "the keys at, normal, tag"),
        ([listed[0] | {"tag": -1}], "outside the range of uint32"),
    ):
        with pytest.raises(ArgumentError, match=message):
            kernel(1, vertices=wrong, size=(0, 0))
    points = np.zeros((4, 3), "f4")
    with pytest.raises(ArgumentError, match="rows of 12 bytes, but the shader's stride is 16"):
        lib.kernel("points")(4, points=points)
    lib.kernel("points")(4, points={"points": points})
    assert (points == 1).all()


def test_a_record_may_split_the_shaders_members(lib):
    blocks = np.zeros(4, [("dmin", "f2"), ("d", "f2"), ("qs", "u1", 8)])
    blocks["qs"][:, 7] = 0x3C
    lib.kernel("blocks")(4, blocks=blocks)
    assert blocks["d"].tolist() == [1] * 4
    for wrong in ([("d", "f4"), ("qs", "u4", 2)], [("qs", "u1", 8), ("d", "u4")]):
        with pytest.raises(ArgumentError, match="not laid out as"):
            lib.kernel("blocks")(4, blocks=np.zeros(4, wrong))


def test_images_stay_on_the_device_between_calls(lib, device):
    texels, blit = X.reshape(4, 8, 4), lib.kernel("blit")
    a, b, result = device.image(texels), device.image(0 * texels, "rgba32f"), 0 * texels
    with device.record() as sequence:
        blit((8, 4), src=a, dst=b)
        blit((8, 4), src=b, dst=a)
    sequence.run()
    b.write(-texels)
    blit((8, 4), src=b, dst=result)
    np.testing.assert_array_equal([a.numpy(), result], [texels + 2, 1 - texels])
    binding = lib.manifest.interfaces[blit.variant.interface].bindings[1]
    assert (binding.dimension, binding.format, binding.sampled_type) == ("2d", "rgba32f", "f32")
    for wrong, message in (
        (texels.astype("f2"), "takes 4 of float32 a texel"),
        (X, r"must be \(height, width, channels\)"),
    ):
        with pytest.raises(ArgumentError, match=message):
            blit(1, src=a, dst=wrong)


def test_addresses_come_from_arrays_buffers_or_numbers(lib, device):
    kernel, y, a, b = lib.kernel("pointed"), np.zeros(128, "f4"), device.array(X), device.empty(128)
    with device.record() as sequence:
        kernel(128, src=a, dst=b.address)
        kernel(124, src=b[1:].address, dst=a)
    sequence.run()
    kernel(128, src=a, dst=y)
    np.testing.assert_array_equal(y, np.where(X < 124, X + 4, X + 1))


def test_a_robust_kernel_reads_nothing_from_beyond_its_range(lib, device):
    whole, y = device.array(np.where(X < 64, 0, 7).astype("f4")), np.ones(64, "f4")
    lib.kernel("robust")(64, src=whole[:64], dst=y)
    assert not y.any()


def test_all_of_it_is_clean_under_the_validation_layer(out):
    script = f"""
        import inspect, test_resources as tests
        from shadergen.runtime import load
        lib = load({str(out)!r})
        given = {{"lib": lib, "device": lib.device, "dtype": "f2", "value": 3}}
        for name, test in vars(tests).items():
            if name.startswith("test_") and "validation" not in name and "fill_refuses" not in name:
                test(*(given[parameter] for parameter in inspect.signature(test).parameters))
        print("done")
    """
    ran = python(script, env=validation_layer() | {"PYTHONPATH": os.path.dirname(__file__)})
    assert (ran.stdout, ran.stderr) == ("done\n", "")
