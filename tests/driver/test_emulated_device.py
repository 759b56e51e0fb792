"""`Device("emulated:P")`: the runtime and the ops on a GPU that is not there."""

import json

import numpy as np
import pytest
from projects import python, shader

from shadergen import ShadergenError, ops
from shadergen.driver._calls import vk
from shadergen.driver.commands._queries import QueryPool
from shadergen.runtime import Device, load, target_of


@pytest.mark.parametrize(("profile", "wave", "rcp_d"), [("amd-gcn", 64, True), ("nvidia", 32, False)])
def test_selection_follows_the_profile_and_ops_of_several_passes_work(bundled_build, profile, wave, rcp_d):
    lib = load(bundled_build("quantize", "row_minmax", "row_reduce", "row_pack"), f"emulated:{profile}")
    variant = lib.kernel("quantize", dtype="f32").variant
    assert (variant.wave, variant.constants["RCP_D"]) == (wave, rcp_d)
    x = np.random.default_rng(0).standard_normal((2, 70_016), np.float32)
    np.testing.assert_array_equal(ops.quantize(lib, x)[1], np.abs(x).reshape(2, -1, 32).max(2) / np.float32(127))
    np.testing.assert_array_equal(ops.row_minmax(lib, x), [x.min(1), x.max(1)])


def test_it_needs_no_vulkan_and_no_compiler(project):
    project.kernel(glsl=shader("dst[0] = 7u;"))
    project.run("build")
    ran = python("""
        import os, sys, numpy as np
        os.environ["SHADERGEN_DEVICE"] = "emulated:mali"
        from shadergen.runtime import load
        load("build").kernel("k")(1, dst=(dst := np.zeros(1, "u4")))
        print(dst, "libvulkan" in open("/proc/self/maps").read(), "jinja2" in sys.modules)
    """)
    assert ran.stdout == "[7] False False\n", ran.stderr


def test_an_error_finding_raises_on_every_call_unless_it_is_allowed(project):
    glsl = shader("dst[0] = gl_LocalInvocationIndex;", local_size="2")
    project.kernel(glsl=glsl, name="racy")
    project.kernel('[[allow]]\nkind = "race"\nreason = "either will do"', glsl, name="allowed")
    project.run("build")
    lib, dst = load("build", "emulated:intel"), np.zeros(1, "u4")
    for _ in range(2):
        with pytest.raises(ShadergenError, match=r"racy, at width 32: race on dst\[0\]"):
            lib.kernel("racy")(2, dst=dst)
    lib.kernel("allowed")(2, dst=dst)
    assert dst[0] == 1


def test_unwritten_memory_is_followed_from_call_to_call_and_padding_is_only_a_warning(project, caplog):
    source = "layout(binding = 1) readonly buffer In { uint src[]; };"
    project.kernel(glsl=shader("dst[gl_WorkGroupID.x] = src[gl_WorkGroupID.x] + 1u;", source))
    project.run("build")
    lib = load("build", device := Device("emulated:nvidia"))
    a, b, c = (device.empty(4, "u4") for _ in range(3))
    with pytest.raises(ShadergenError, match=r"read before it was written \(src\)"):
        lib.kernel("k")(4, src=a.copy(), dst=c)
    a[:3].fill(1)
    lib.kernel("k")(3, src=a, dst=b)
    assert not caplog.text
    lib.kernel("k")(4, src=b, dst=c)
    assert ("harmless if it is padding" in caplog.text, c.numpy()[:3].tolist()) == (True, [3, 3, 3])


def test_counters_that_were_only_partly_cleared_are_no_padding(project):
    project.kernel(glsl=shader("atomicAdd(dst[gl_WorkGroupID.x], 1u);"))
    project.run("build")
    with load("build", "emulated:nvidia") as lib:
        (counters := lib.device.empty(4, "u4"))[:2].fill(0)
        lib.kernel("k")(2, dst=counters)
        with pytest.raises(ShadergenError, match=r"undefined value reaches dst\[2\]"):
            lib.kernel("k")(4, dst=counters)


def test_copying_query_results_defines_only_the_bytes_that_it_writes():
    pool, data, defined = QueryPool(2), np.zeros(8, "u4"), np.zeros(8, "u4")
    pool.times[0] = 7
    pool.copy(0, 2, data.view("u1"), 16, vk.QUERY_RESULT_WITH_AVAILABILITY_BIT, defined.view("u1"))
    assert (data[:2].tolist(), np.flatnonzero(defined).tolist()) == ([7, 1], [0, 1, 5])


def test_too_much_work_names_the_variable_to_raise(project, monkeypatch):
    project.kernel(glsl=shader("dst[gl_GlobalInvocationID.x] = 1u;", local_size="64"))
    project.run("build")
    monkeypatch.setenv("SHADERGEN_MAX_STEPS", "100")
    with pytest.raises(ShadergenError, match="SHADERGEN_MAX_STEPS raises it"):
        load("build", "emulated:nvidia").kernel("k")(2**20, dst=np.zeros(2**20, "u4"))


def test_a_profile_file_gets_its_vendors_matrices_and_loses_what_the_emulator_lacks(tmp_path):
    features = {"cooperativeMatrix": True, "shaderDeviceClock": True, "shaderFloat16": True}
    properties = {
        "vendorID": 0x10DE,
        "subgroupSize": "32",
        "deviceName": "Some GPU",
        "maxComputeSharedMemorySize": "49152",
    }
    extensions = dict.fromkeys(["VK_KHR_cooperative_matrix", "VK_KHR_shader_clock"], 1)
    block = {"features": {"F": features}, "properties": {"P": properties}, "extensions": extensions}
    profiles = {"p": {"api-version": "1.3.0", "capabilities": ["c"]}}
    (tmp_path / "gpu.json").write_text(json.dumps({"capabilities": {"c": block}, "profiles": profiles}))
    target = target_of(Device(f"emulated:{tmp_path / 'gpu.json'}"))
    assert (target.name, target.limits.maxComputeSharedMemorySize) == ("Some GPU (emulated)", 49152)
    assert [name in target.features for name in features] == [True, False, True]
    assert {"16x16x16 f16 by f16 into f32", "16x8x32 i8 by i8 into i32"} <= set(map(str, target.matrices))
    with pytest.raises(ShadergenError, match="did you mean 'nvidia'"):
        Device("emulated:nvida")


def test_list_variants_says_what_the_emulator_takes(project):
    project.kernel("[axes]\nwave = [32, 64]", shader(local_size="64"))
    cube = "layout(binding = 1, r32ui) uniform uimageCube sky;"
    project.kernel(glsl=shader("dst[0] = imageLoad(sky, ivec3(0)).x;", cube), name="sky")
    entries = project.json("list-variants", "--device", "emulated:amd-gcn")["variants"]
    assert [entry["reasons"] for entry in entries] == [
        ["needs subgroup size 32; the device is fixed at 64"],
        [],
        ["the emulator does not implement cube images"],
    ]
