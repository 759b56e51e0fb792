"""What a module needs of a device, by the rules of Vulkan's SPIR-V environment."""

import json

import pytest
from profiles import PROFILE
from projects import shader
from single import compiled

from shadergen.targets import read_profile

EXTENSIONS = """EXT_shader_atomic_float EXT_shader_atomic_float2 EXT_shader_atomic_int64 EXT_shader_realtime_clock
    ARB_shader_clock EXT_shader_explicit_arithmetic_types KHR_shader_subgroup_vote KHR_shader_subgroup_ballot
    EXT_shader_subgroup_extended_types_float16 EXT_spirv_intrinsics EXT_shared_memory_block KHR_cooperative_matrix
    KHR_memory_scope_semantics"""
HEAD = "".join(f"#extension GL_{name} : require\n" for name in EXTENSIONS.split())
HEAD += "layout(binding = 1) buffer B { float f; uint64_t wide; };"
DENORMALS = 'spirv_execution_mode(extensions = ["SPV_KHR_float_controls"], capabilities = [4464], 4459, {});'.format


def specialized(body, declarations="", constants=None):
    return compiled(shader(body, HEAD + declarations), target="vulkan1.2").reflection.specialize(constants or {})


@pytest.mark.parametrize(
    ("body", "declarations", "features"),
    [
        ("atomicAdd(f, 1.0);", "", "shaderBufferFloat32AtomicAdd"),
        ("atomicExchange(f, 1.0);", "", "shaderBufferFloat32Atomics"),
        ("atomicMax(s, 1.0);", "shared float s;", "shaderSharedFloat32AtomicMinMax"),
        ("atomicAdd(s, 1ul);", "shared uint64_t s;", "shaderInt64 shaderSharedInt64Atomics"),
        ("atomicAdd(wide, 1ul);", "", "shaderBufferInt64Atomics shaderInt64"),
        ("dst[0] = clockRealtime2x32EXT().x;", "", "shaderDeviceClock"),
        ("dst[0] = clock2x32ARB().x;", "", "shaderSubgroupClock"),
        ("f = 1.0;", DENORMALS(32), "shaderDenormPreserveFloat32"),
        ("f = 1.0;", DENORMALS(16), "shaderDenormPreserveFloat16"),
        ("f = float(subgroupAllEqual(float16_t(f)));", "", "shaderFloat16 shaderSubgroupExtendedTypes"),
        ("f = subgroupBroadcast(f, dst[0]);", "", "subgroupBroadcastDynamicId"),
    ],
)
def test_a_need_is_the_feature_for_its_own_storage_and_width(body, declarations, features):
    needs = specialized(body, declarations).needs
    assert (set(needs.features) - {"shaderInt64"}, needs.one_of) == (set(features.split()) - {"shaderInt64"}, ())


@pytest.mark.parametrize(
    ("declarations", "size"),
    [
        ("struct Inner { vec4 v; float x; }; struct Outer { Inner inner; float x; }; shared Outer s[10];", 480),
        ("shared Block { layout(offset = 1024) float x; };", 1028),
    ],
)
def test_shared_memory_counts_padding_and_explicit_offsets(declarations, size):
    body = "s[dst[0]].x = 1.0; f = s[1].x;" if "Outer" in declarations else "x = f; barrier(); f = x;"
    assert specialized(body, declarations).shared_bytes == size


def reasons(project, *flags):
    return {v["name"]: "; ".join(v["reasons"]) for v in project.json("list-variants", *flags)["variants"]}


def test_graphics_stages_and_images_are_held_to_their_features_and_limits(project):
    project.kernel(
        "",
        "#version 450\nlayout(binding = 0) buffer B { uint n; };\nvoid main() { n = 1u; }",
        name="store",
        suffix="frag",
    )
    project.write({"templates/store.toml": 'template = "store.frag"'})
    images = "".join(f"layout(binding = {n + 1}, r32f) uniform image2D p{n};" for n in range(5))
    project.kernel(glsl=shader("".join(f"imageStore(p{n}, ivec2(0), vec4(0));" for n in range(5)), images))
    assert reasons(project, "--profile", "minimum") == {
        "k": "maxPerStageDescriptorStorageImages is 4; needs 5",
        "store": "needs feature fragmentStoresAndAtomics, which the device lacks",
    }
    assert reasons(project, "--device", "cpu") == {"k": "", "store": ""}


def test_a_matrix_counts_even_if_it_is_never_multiplied(project):
    body = "coopMatStore(coopmat<uint, gl_ScopeSubgroup, {{ n }}, {{ n }}, gl_MatrixUseAccumulator>(1u), dst, 0, 8, 0);"
    project.kernel(
        "[axes]\nn = [8, 24]\nx = [64, 2]", shader(body, "#pragma use_vulkan_memory_model\n" + HEAD, "{{ x }}")
    )
    found = reasons(project, "--device", "cpu")
    assert found["k_n8_x64"] == ""
    assert "needs the cooperative matrix 24x24 u32 as accumulator" in found["k_n24_x64"]
    assert "a local size x that is a multiple of the subgroup size" in found["k_n8_x2"]


def test_a_width_that_cannot_be_requested_holds_until_spirv_lets_it_vary(project):
    entries = 'variants = [{ name = "old" }, { name = "new", target = "vulkan1.3" }]\n'
    project.kernel(entries + "[axes]\nwave = [32]", shader(local_size="64"))
    found = reasons(project, "--profile", "apple")
    assert found["old_wave32"] == ""
    assert "from SPIR-V 1.6 on" in found["new_wave32"]


def test_constants_that_make_the_module_invalid_fail_the_build(project):
    glsl = shader(
        "s[0] = 1u; barrier(); dst[0] = s[dst[1]];", "layout(constant_id = 0) const int N = 4; shared uint s[N - 2];"
    )
    project.kernel("[constants]\nN = [2, 3]", glsl)
    assert "N gives an array no elements\n  in 1 of 2 variants, all with N=2" in project.run("build", status=1).err


def test_what_a_file_leaves_out_is_not_called_a_fact_and_its_base_may_lie_beside_it(project):
    child = {"capabilities": {}, "profiles": {"VP_CHILD": {"api-version": "1.2.0", "profiles": ["VP_TEST"]}}}
    project.write({"p/base.json": json.dumps(PROFILE), "p/child.json": json.dumps(child), "p/other.json": "[1"})
    assert "shaderFloat64" in read_profile("p/child.json").features
    project.kernel(glsl=shader("s[dst[0]] = wide; barrier(); wide = s[1];", HEAD + "shared uint64_t s[4096];"))
    assert reasons(project, "--profile", "p/child.json")["k"] == (
        "needs maxComputeSharedMemorySize of 32768; the file does not say, and Vulkan guarantees only 16384; "
        "needs feature shaderInt64; the file does not say"
    )
