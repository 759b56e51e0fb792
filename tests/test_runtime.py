import json
import os
import shutil
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from projects import ROOT, python, shader, validation_layer

from shadergen import ArgumentError, DeviceError, ManifestError, SelectionError
from shadergen.arguments import Signature
from shadergen.generate._build import BuildOptions, build
from shadergen.manifest import SCALAR_CODES, Interface, Member
from shadergen.runtime import Device, load, target_of
from shadergen.runtime._vulkan import check
from shadergen.spec._layout import find_layout
from shadergen.toolchain import Packages

MIX_TOML = "[constants.GAIN]\nid = 3\ndefault = 1.0\n"
MIX = """#version 450
layout(local_size_x = 1) in;
layout(constant_id = 3) const float GAIN = 0.0;
struct Part { int whole; vec2 pair; };
layout(set = 0, binding = 2) buffer Out { float result[]; };
layout(set = 0, binding = 2) buffer Alias { uint bits[]; };
layout(set = 0, binding = 5) buffer Dropped { float dropped[]; };
layout(set = 2, binding = 0) uniform Settings { vec4 first; float second; } settings;
layout(push_constant) uniform Push { bool on; Part parts[2]; mat2 m; };
void main() {
    result[0] = GAIN * settings.second;
    result[1] = on ? parts[1].whole + parts[0].pair.y + m[1][0] : 0.0;
    bits[2] = bits.length();
}
"""
X = np.arange(1000, dtype=np.float32)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runtime")
    shutil.copytree(ROOT / "shadergen/cli/starter", folder / "templates")
    (folder / "templates/mix.toml").write_text(MIX_TOML)
    (folder / "templates/mix.comp").write_text(MIX)
    build(find_layout(folder / "templates", folder / "build"), BuildOptions())
    return folder / "build"


@pytest.fixture
def lib(out, device):
    with load(out / "manifest.json", device=device) as lib:
        yield lib


def test_arrays_of_any_strides_go_in_and_come_back(lib):
    scale, y = lib.kernel("scale", dtype="f32"), np.full(2000, -1, np.float32)
    assert scale.variant.name == "scale_f32_block128"
    scale((500,), src=X[::-1], dst=y[::2], n=np.int64(500), factor=2)
    np.testing.assert_array_equal(y[:1000:2], X[:499:-1] * 2)
    assert (y[1::2] == -1).all() and (y[1000:] == -1).all()
    scale((0,), src=X[:0], dst=y[:0], n=0, factor=1.0)
    assert lib.kernel("scale", dtype="f32", block=64).variant == lib.kernel("scale_f32_block64").variant


def test_a_grid_past_the_limit_folds_and_large_copies_come_whole(lib, device):
    x = np.arange(20_000_003, dtype=np.float32)
    assert x.size > 64 * target_of(device).limits.maxComputeWorkGroupCount[0] or "llvmpipe" not in device.name
    buffer = device.array(x)
    lib.kernel("scale", dtype="f32", block=64)(x.size, src=buffer, dst=buffer, n=x.size, factor=0.5)
    np.testing.assert_array_equal(buffer.numpy(), x / 2)


def test_uniforms_aliases_constants_and_nested_push_constants(lib):
    parts = [{"whole": 0, "pair": (0, 0.5)}, {"whole": -7, "pair": [0, 0]}]
    arguments = {
        "settings": np.arange(5, dtype=np.float32),
        "on": True,
        "parts": parts,
        "m": np.array([[1, 2], [30, 4]]),
    }
    y = np.zeros(6, np.float32)
    lib.kernel("mix", GAIN=2.5)(1, result=y, **arguments)
    assert (y[0], y[1], y.view(np.uint32)[2]) == (10, 23.5, 6)
    lib.kernel("mix")(1, bits=y.view(np.uint32), dropped=y, **arguments)
    assert y[0] == 4
    with pytest.raises(ArgumentError, match="settings has 16 bytes; the shader's block needs 20"):
        lib.kernel("mix")(1, result=y, **arguments | {"settings": np.zeros(4, np.float32)})
    with pytest.raises(ArgumentError, match=r"65536 workgroups in y; maxComputeWorkGroupCount\[1\] is 65535"):
        lib.kernel("mix")((1, 65536), result=y, **arguments)
    with pytest.raises(ArgumentError, match="constant GAIN: 'loud' is not of type f32"):
        lib.kernel("mix", GAIN="loud")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"n": 1.5}, "n: 1.5 is not of type u32"),
        ({"n": -1}, "n: -1 is outside the range of u32"),
        ({"factor": 1e39}, "outside the range of f32"),
        ({"factor": np.ones(2)}, "is not of type f32"),
        ({"src": X.astype(np.float64)}, r"src holds f32 \(float32\), not float64"),
        ({"src": X.astype(">f4")}, "not >f4"),
        ({"src": [1.0]}, "must be a NumPy array or a device buffer, not list"),
        ({"dst": np.broadcast_to(X, (1, 1000))}, "dst is a read-only array"),
        ({"facter": 1.0}, "unknown argument 'facter'\n  did you mean 'factor'"),
        ({"Source": X}, "already given"),
        ({"n": None, "dst": None}, "missing dst, n"),
    ],
)
def test_a_bad_argument_is_refused_with_both_values(lib, change, message):
    arguments = {"src": X, "dst": X.copy(), "n": 1, "factor": 1.0} | change
    with pytest.raises(ArgumentError, match=message):
        lib.kernel("scale", dtype="f32")(1, **{name: value for name, value in arguments.items() if value is not None})


@pytest.mark.parametrize("grid", [(), (1, 1, 1, 1), (-1,), (1.5,), "x", None, (1, 1, 2)])
def test_a_bad_grid_is_refused(lib, grid):
    with pytest.raises(ArgumentError, match=r"grid must be|z must be 1"):
        lib.kernel("scale", dtype="f32")(grid, src=X, dst=X.copy(), n=1, factor=1.0)


def test_a_buffer_one_byte_over_the_range_is_refused(lib, device):
    most = target_of(device).limits.maxStorageBufferRange
    with pytest.raises(ArgumentError, match=f"src has {most + 1} bytes; the device's maxStorageBufferRange is {most}"):
        lib.kernel("scale", dtype="f32")(1, src=np.zeros(most + 1, np.uint8), dst=X.copy(), n=1, factor=1.0)
    with pytest.raises(DeviceError, match="out of device memory"):
        device.empty(2**50)


@pytest.mark.parametrize(
    ("name", "keywords", "message"),
    [
        ("scal", {}, "did you mean 'scale'"),
        ("scale", {}, "needs a value for dtype\n  it is one of: f32, f16"),
        ("scale", {"dtpye": "f32"}, "did you mean 'dtype'"),
        ("scale", {"dtype": "f16", "block": 32}, r"was generated\n.*nearest are:\n +scale_f16_block128"),
    ],
)
def test_a_request_that_matches_nothing_lists_what_is_near(lib, name, keywords, message):
    with pytest.raises(SelectionError, match=message):
        lib.kernel(name, **keywords)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda m: m.update(format=2, variants=0), "format 2 is newer"),
        (lambda m: m["variants"][0].update(spirv="../secret.spv"), "points outside"),
        (lambda m: m["variants"][0].update(spirv="/secret.spv"), "points outside"),
        (lambda m: m["variants"][0].update(interface="gone"), "damaged manifest"),
        (lambda m: m["variants"][0].update(sha256="0" * 64), "truncated or altered"),
        (lambda m: m["variants"][0].update(spirv="gone.spv"), "cannot be read"),
    ],
)
def test_a_damaged_build_is_refused_before_the_driver_sees_it(out, device, tmp_path, damage, message):
    document = json.loads((shutil.copytree(out, tmp_path / "copy") / "manifest.json").read_text())
    damage(document)
    (tmp_path / "copy/manifest.json").write_text(json.dumps(document))
    with pytest.raises(ManifestError, match=message):
        load(tmp_path / "copy", device).kernel("mix")


def test_a_sequence_replays_dependent_calls_and_only_when_run(lib, device):
    scale, a, b = lib.kernel("scale", dtype="f32"), device.array(X), device.empty(X.shape)
    with device.record() as sequence:
        scale(X.size, src=a, dst=b, n=X.size, factor=2.0)
        scale(X.size, src=b, dst=a, n=X.size, factor=3.0)
        with pytest.raises(ArgumentError, match="takes device buffers"):
            scale(X.size, src=X, dst=a, n=X.size, factor=3.0)
    np.testing.assert_array_equal(a.numpy(), X)
    sequence.run()
    assert sequence.time(repeats=2) > 0
    np.testing.assert_array_equal(a.numpy(), X * 6**3)
    b.close()
    with pytest.raises(DeviceError, match="buffer is closed"):
        sequence.run()


def test_calls_from_several_threads(lib):
    def work(factor):
        y = np.empty_like(X)
        lib.kernel("scale", dtype="f32")(X.size, src=X, dst=y, n=X.size, factor=factor)
        return np.array_equal(y, X * factor)

    with ThreadPoolExecutor(8) as threads:
        assert all(threads.map(work, range(200)))


def test_calls_leave_no_objects_and_pipelines_wait_until_asked_for(out, device):
    objects = device._context._destroyers
    device.array(X)
    before = set(objects)
    lib = load(out, device)
    assert not set(objects) - before
    scale = lib.kernel("scale", dtype="f32")
    with_kernel = set(objects)
    for n in range(100):
        scale(n, src=X, dst=X.copy(), n=n, factor=1.0)
    assert not set(objects) - with_kernel
    lib.close()
    assert not set(objects) - before


def test_use_after_close_is_an_error(out, device):
    lib = load(out)
    scale, buffer = lib.kernel("scale", dtype="f32"), lib.device.array(X)
    with pytest.raises(ArgumentError, match="another Device"):
        scale(1, src=device.array(X), dst=buffer, n=1, factor=1.0)
    for _ in range(2):
        lib.close()
    for use in (
        buffer.numpy,
        lambda: lib.kernel("mix"),
        lambda: lib.device.empty(1),
        lambda: scale(1, src=buffer, dst=buffer, n=1, factor=1.0),
    ):
        with pytest.raises(DeviceError, match="is closed"):
            use()
    buffer.close()


def test_a_lost_device_says_what_to_do():
    with pytest.raises(DeviceError, match=r"(?s)the device was lost while running.*open a new one"):
        check(-4, "running")  # no driver can be made to report this on demand


@pytest.mark.slow
def test_the_runtime_is_clean_under_the_validation_layer(out, bundled_build):
    """The script ends with live buffers. A second one, with a barrier taken out, shows that the layer is on."""
    env = validation_layer()
    script = f"""
        import numpy as np
        from shadergen import ops
        from shadergen.runtime import load
        lib = load({str(out)!r})
        device, x = lib.device, np.ones(1000, np.float16)
        # fault
        scale, a, b = lib.kernel("scale", dtype="f16"), device.array(x), device.empty(1000, np.float16)
        scale(1000, src=x, dst=b, n=1000, factor=2.0)
        scale(0, src=x[:0], dst=b, n=0, factor=2.0)
        with device.record() as sequence:
            for source, destination in ((a, b), (b, a), (a, b)):
                scale(1000, src=source, dst=destination, n=1000, factor=2.0)
        sequence.run(), sequence.time(2), b.numpy()
        parts = [{{"whole": 0, "pair": (0, 0)}}] * 2
        lib.kernel("mix")(1, result=np.ones(3, "f4"), settings=np.ones(5, "f4"), on=1, parts=parts, m=np.eye(2))
        with load({str(bundled_build())!r}, device) as bundled:
            x = np.ones((1, 32, 8, 32), np.float32)
            ops.conv2d(bundled, x, np.ones((32, 32, 3, 3), np.float16), precision="f16")
            ops.matmul_q(bundled, x[0, 0], np.zeros((5, 34), np.uint8), "q8_0")
            ops.row_scales(bundled, x[0, 0]), ops.pool2d(bundled, x, "max", kernel=2, stride=2, padding=0)
        print("done")
    """
    clean = python(script, env=env)
    assert (clean.stdout, clean.stderr, clean.returncode) == ("done\n", "", 0)
    assert "SYNC-HAZARD" in python(script.replace("# fault", "device._context.after_dispatch = id"), env=env).stdout


@pytest.mark.parametrize("bits", [1024, 2048])
def test_the_probe_catches_a_driver_that_misreports_its_width(bundled_build, bits):
    ran = python(
        f"""
        from shadergen.runtime import load
        lib = load({str(bundled_build("quantize"))!r})
        print(lib.kernel("quantize", dtype="f32").variant.wave)
        lib.kernel("quantize", dtype="f32", wave={bits // 32})
        """,
        env=os.environ | {"LP_NATIVE_VECTOR_WIDTH": str(bits)},
    )
    assert ran.stdout == "0\n"
    assert "the driver reports it but runs 16 lanes" in ran.stderr


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({"SHADERGEN_DEVICE": "", "VK_DRIVER_FILES": "/nowhere.json"}, "no Vulkan driver was found"),
        ({"SHADERGEN_DEVICE": "voodoo"}, "no device matches 'voodoo'"),
    ],
)
def test_a_missing_device_says_which_and_what_to_do(env, message):
    err = python("from shadergen.runtime import Device; Device()", env=os.environ | env).stderr
    assert f"DeviceError: {message}" in err
    assert "cpu" in err.rpartition("DeviceError")[2]


def test_a_missing_loader_says_what_to_install(tmp_path):
    # The system's loader cannot be taken away, so the package is made to find none.
    (tmp_path / "vulkan.py").write_text("raise OSError('Cannot find Vulkan SDK version')")
    env = {
        "PYTHONPATH": str(tmp_path),
        "XDG_CACHE_HOME": str(tmp_path),
        "SHADERGEN_TOOLCHAIN": str(tmp_path),
        "SHADERGEN_DEVICE": "",
    }
    err = python("from shadergen.runtime import Device; Device()", env=os.environ | env).stderr
    assert "DeviceError: no Vulkan loader was found" in err


def test_falling_back_to_software_is_said_and_imports_stay_light():
    ran = python(
        """
        import sys
        from shadergen.runtime import Device
        assert "vulkan" not in sys.modules
        print(Device()._context.adapter.kind)
        assert not {"jinja2", "rich", "rattler", "shadergen.generate", "shadergen.cli"} & set(sys.modules)
        """,
        env=os.environ | {"SHADERGEN_DEVICE": ""},
    )
    assert ran.returncode == 0, ran.stderr
    assert ("using the software device" in ran.stderr) == (ran.stdout == "software\n")
    with Device("cpu") as cpu:
        assert "llvmpipe" in cpu.name


def values(kind):
    if kind[0] == "f":
        return st.floats(width=int(kind[1:]), allow_nan=False)
    return st.integers(np.iinfo(SCALAR_CODES[kind]).min, np.iinfo(SCALAR_CODES[kind]).max)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    st.lists(st.tuples(st.sampled_from(sorted(SCALAR_CODES.keys() - {"bool"})), st.integers(0, 3)), max_size=6),
    st.data(),
)
def test_each_push_constant_lands_at_its_offset(fields, data):
    members = [
        Member(f"m{n}", 64 * n, kind, (count,) * bool(count), (16,) * bool(count))
        for n, (kind, count) in enumerate(fields)
    ]
    lists = {
        m.name: data.draw(st.lists(values(m.type), min_size=max((*m.shape, 1)), max_size=max((*m.shape, 1))))
        for m in members
    }
    interface = Interface("comp", "main", push_constants=tuple(members), push_bytes=64 * len(members))
    _, push, *_ = Signature("v", interface).bind(
        {m.name: lists[m.name] if m.shape else lists[m.name][0] for m in reversed(members)}
    )
    assert len(push) == interface.push_bytes
    for m in members:
        read = [
            struct.unpack_from("<" + SCALAR_CODES[m.type], push, m.offset + 16 * n)[0]
            for n in range(len(lists[m.name]))
        ]
        assert read == lists[m.name]


def test_a_forked_child_gets_an_error_and_can_exit(out):
    ran = python(
        f"""
        import os, numpy as np
        from shadergen.runtime import load
        buffer = load({str(out)!r}, "cpu").device.array(np.ones(4))
        print(os.wait()[1] >> 8 if os.fork() else buffer.numpy())
        """,
        timeout=60,
    )
    assert ran.stdout == "1\n"
    assert "before this process forked" in ran.stderr


def test_a_forked_child_can_open_its_own_device_and_exit(tmp_path):
    script = """
        import os
        from shadergen.runtime import Device
        parent = Device("cpu")
        if not os.fork():
            raise SystemExit(int(Device("cpu").array([7]).numpy()[0]))
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    env = os.environ | {"MESA_SHADER_CACHE_DISABLE": "false", "MESA_SHADER_CACHE_DIR": str(tmp_path)}
    assert python(script, env=env, timeout=60).stdout == "7\n"


def test_the_cpu_driver_loads_where_the_systems_libstdcxx_is_old(scale):
    old = Packages("old-libstdcxx", ("libstdcxx-ng==11.2.0",)).install()
    scale.write({"old/libstdc++.so.6": (old / "lib/libstdc++.so.6").read_bytes()})
    out = scale.spawn("verify", "--no-emulate", env=os.environ | {"LD_LIBRARY_PATH": str(scale / "old")}).communicate()[
        0
    ]
    assert "4 passed, 0 failed" in out


@pytest.mark.parametrize("selector", ["cpu", "emulated:intel"])
def test_a_dispatch_takes_its_counts_from_a_buffer_when_the_device_gets_there(project, selector):
    project.kernel(glsl=shader("atomicAdd(dst[0], 1u);"), name="count")
    project.run("build")
    with load("build", selector) as lib:
        count, total = lib.kernel("count"), lib.device.array(np.zeros(1, np.uint32))
        counts = lib.device.array(np.array([1, 2, 3, 1], np.uint32))
        count.dispatch(counts[1:], dst=total)
        with lib.device.record() as sequence:
            count.dispatch(2, dst=counts)
            count.dispatch(counts, dst=total)
            count.dispatch(1, dst=counts)
        sequence.run()
        assert total.numpy()[0] == 2 * 3 * 1 + 3 * 2 * 3
        for wrong in (counts[2:], lib.device.empty(3, np.float32)):
            with pytest.raises(ArgumentError, match="starts with three uint32"):
                count.dispatch(wrong, dst=total)
