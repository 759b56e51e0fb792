"""Images, addresses, matrices and rarer instructions. `verify` runs each kernel on the device and emulated.

A case with `outputs` compares the two with each other. One with a reference serves where the driver may lack something.
"""

import re
import shutil
import subprocess
import textwrap

import pytest
from projects import tool
from single import compiled
from test_instructions import SUITES, program
from test_samplers import SAMPLING

from shadergen import Project
from shadergen.arguments import IMAGE_FORMATS
from shadergen.emulator.translate._source import Source
from shadergen.emulator.translate._translator import ADDRESS_OF, HANDLERS
from shadergen.manifest import read_module

HEAD = """#version 460
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_EXT_spirv_intrinsics : require
"""
CASES_HEAD = (
    "import ml_dtypes\nimport numpy as np\nfrom shadergen.verify import Case, edge_values\ndef cases(variant, rng):\n"
)
KERNELS, FAULTY = {}, {}


def kernel(name, extensions, glsl, cases, toml="", fault=None):
    enabled = "".join(f"#extension GL_{extension} : require\n" for extension in extensions.split())
    KERNELS[name] = HEAD + enabled + glsl, CASES_HEAD + textwrap.indent(textwrap.dedent(cases), "    "), toml
    if fault:
        FAULTY[name] = fault


for number, format in enumerate(IMAGE_FORMATS.values()):
    axes, prefix = number % 3 + 1, format.sampled_type[0].replace("f", "")
    kernel(
        f"image_{format.name}",
        "",
        f"""layout(local_size_x = 4) in;
        layout(binding = 0) uniform {prefix}sampler{axes}D fetched;
        layout(binding = 1, {format.name}) uniform readonly {prefix}image{axes}D loaded;
        layout(binding = 2, {format.name}) uniform writeonly {prefix}image{axes}D stored;
        layout(binding = 3) buffer Seen {{ {prefix}vec4 seen[]; }};
        #define AT {["int", "ivec2", "ivec3"][axes - 1]}
        void main() {{
            AT at = AT(gl_GlobalInvocationID);
            {prefix}vec4 a = texelFetch(fetched, at, 0), b = imageLoad(loaded, imageSize(loaded) - 1 - at);
            imageStore(stored, textureSize(fetched, 0) - textureQueryLevels(fetched) - at, (gl_LocalInvocationIndex & 1u) == 0u ? a : b);
            seen[gl_GlobalInvocationID.x + 8u * gl_GlobalInvocationID.y + 24u * gl_GlobalInvocationID.z] = b;
        }}""",
        f"""
        size, dtype = (2, 3, 8)[-{axes}:], np.dtype("{format.dtype}")
        a, b = (edge_values(rng, (*size, {format.channels}), dtype, denormals=False) for _ in range(2))
        outputs = {{"stored": (a.shape, dtype), "seen": ((*size, 4), "{format.sampled_type[0]}4")}}
        yield Case("copy", size[::-1], {{"fetched": a, "loaded": b}}, outputs=outputs, rtol=2e-7, atol=0)
        """,
    )
IMAGE = """layout(local_size_x = 8) in;
    layout(binding = 0) uniform sampler2D src;
    layout(binding = 1) uniform writeonly image2D dst;
    layout(binding = 2) uniform samplerCube unused;
    void main() { ivec2 at = ivec2(gl_GlobalInvocationID); BODY }"""
PICTURE = 'x = rng.random((3, 8, 4), np.float32)\nyield Case("a", (8, 3), {"src": x}, '
kernel(
    "sampled",
    "",
    IMAGE.replace(
        "BODY", "imageStore(dst, at, textureLodOffset(src, (vec2(at) - 1.75) / vec2(4, 3), 0.0, ivec2(1, 0)));"
    ),
    PICTURE + 'outputs={"dst": (x.shape, "f4")}, atol=0)',
)
for name, dtype in (("half", "f2"), ("normalized", "u1")):
    body = "imageStore(dst, at, round(texelFetch(src, at, 0) * 4.0) / 4.0 * 0.8);"
    kernel(f"formatless_{name}", "", IMAGE.replace("BODY", body), PICTURE + f'outputs={{"dst": (x.shape, "{dtype}")}})')
for name, body, fault in [
    (
        "stray_texel",
        "imageStore(dst, at, texelFetch(src, at + ivec2(0, 1), 0));",
        r"out_of_bounds.*texel \(0, 3\) of src, which is 8x3",
    ),
    (
        "texel_race",
        "imageStore(dst, at, vec4(0)); imageStore(dst, at ^ ivec2(1, 0), texelFetch(src, at, 0));",
        "race on dst at texel",
    ),
    (
        "texel_unwritten",
        "if (at.x != 5) imageStore(dst, at, texelFetch(src, at, 0));",
        r"texel \(5, 0\) is never written",
    ),
]:
    kernel(name, "", IMAGE.replace("BODY", body), PICTURE + 'outputs={"dst": (x.shape, "f4")})', fault=fault)
kernel(
    "image_atomics",
    "",
    "layout(local_size_x = 64) in; layout(binding = 0, r32ui) uniform uimage2D bins;"
    "void main() { imageAtomicAdd(bins, ivec2(gl_GlobalInvocationID.x % 3u, 1), 2u); }",
    'yield Case("a", 192, {"bins": np.ones((2, 3), "u4")}, {"bins": np.array([[1] * 3, [129] * 3])})',
)

ADDRESSES = """layout(local_size_x = 32) in;
    layout(buffer_reference, buffer_reference_align = ALIGN) buffer Floats { float at[]; };
    layout(buffer_reference, buffer_reference_align = ALIGN) buffer One { float value; };
    layout(push_constant) uniform Push { Floats src; uint64_t dst; uvec2 extra; };
    void main() { uint i = gl_GlobalInvocationID.x; BODY }"""
BY_ADDRESS = 'x = rng.random(64, np.float32)\nyield Case("a", 64, {"src": x, "extra": -x}, {"dst": x - x[::-1]})'
for name, align, body, fault in [
    (
        "addresses",
        4,
        "Floats(dst + 4u * i).at[0] = Floats(uint64_t(src) + 4u * (i & 1u)).at[i & ~1u] + Floats(extra).at[63u - i];",
        None,
    ),
    (
        "negative_index",
        4,
        "Floats(dst).at[i] = Floats(uint64_t(src) + 4u).at[int(i) - 1] + Floats(extra).at[63u - i];",
        "an index outside its array",
    ),
    ("stray_address", 4, "Floats(dst).at[i] = src.at[i + 1u] + Floats(extra).at[0];", "out_of_bounds.*byte 256 of src"),
    (
        "misaligned_address",
        8,
        "One(dst + 4u * i).value = src.at[i] + Floats(extra).at[63u - i];",
        "alignment.*not a multiple of 8",
    ),
    ("address_race", 4, "Floats(dst).at[i / 2u] = src.at[i] + Floats(extra).at[0];", "race on byte 0 of dst"),
]:
    glsl = ADDRESSES.replace("ALIGN", str(align)).replace("BODY", body)
    kernel(
        name,
        "EXT_buffer_reference EXT_buffer_reference_uvec2",
        glsl,
        BY_ADDRESS.replace("x[::-1]}", 'x[::-1].astype("f4")}'),
        fault=fault,
    )

MATRICES = """layout(local_size_x = 64) in;
    layout(constant_id = 0) const uint M = 8;
    layout(constant_id = 1) const uint N = 8;
    layout(constant_id = 2) const uint K = 8;
    layout(binding = 0) readonly buffer A { IN a[]; };
    layout(binding = 1) readonly buffer B { IN b[]; };
    layout(binding = 2) buffer C { OUT c[]; };
    void main() {
        if (SKIP) return;
        coopmat<IN, gl_ScopeSubgroup, M, K, gl_MatrixUseA> x;
        coopmat<IN, gl_ScopeSubgroup, K, N, gl_MatrixUseB> y;
        coopmat<OUT, gl_ScopeSubgroup, M, N, gl_MatrixUseAccumulator> z = coopmat<OUT, gl_ScopeSubgroup, M, N, gl_MatrixUseAccumulator>(OUT(1));
        coopMatLoad(x, a, OFFSET, K, gl_CooperativeMatrixLayoutRowMajor);
        coopMatLoad(y, b, 0, K, gl_CooperativeMatrixLayoutColumnMajor);
        z = coopMatMulAdd(x, y, z);
        for (int n = 0; n < z.length(); ++n) z[n] = ELEMENT;
        coopMatStore(z, c, 0, N, gl_CooperativeMatrixLayoutRowMajor);
    }"""
PRODUCTS = """
    for m, n, k in ((8, 8, 8), (16, 16, 16), (16, 8, 32), (16, 16, 32)):
        a, b = rng.integers(-9, 9, (m, k)), rng.integers(-9, 9, (n, k))
        args = {"a": a.astype(TYPE), "b": b.astype(TYPE)}
        yield Case(f"{m}x{n}x{k}", 1, args, {"c": (2 * (a @ b.T + 1)).astype(WIDE)}, constants={"M": m, "N": n, "K": k})
"""
RIGHT = {"IN": "float16_t", "OUT": "float", "SKIP": "gl_SubgroupID > 0u", "OFFSET": "0", "ELEMENT": "z[n] * OUT(2)"}
for name, changes, fault in [
    ("matrix_f16", {}, None),
    ("matrix_i8", {"IN": "int8_t", "OUT": "int"}, None),
    ("matrix_bf16", {"IN": "bfloat16_t"}, None),
    ("stray_matrix", {"OFFSET": "K"}, "out_of_bounds.* of a"),
    ("misaligned_matrix", {"OFFSET": "K / 4u"}, "alignment.*offset of a cooperative matrix load"),
    ("matrix_race", {"SKIP": "false", "ELEMENT": "z[n] * 2.0 + float(gl_SubgroupID)"}, "race on c"),
    ("matrix_in_half_a_subgroup", {"SKIP": "gl_LocalInvocationIndex > 3u"}, "needs every lane of its subgroup"),
    ("matrix_by_lane", {"ELEMENT": "z[n] * 2.0 + float(n == 0 && gl_SubgroupInvocationID == 0u)"}, None),
]:
    macros = RIGHT | changes
    glsl = "".join(f"#define {macro} {text}\n" for macro, text in macros.items()) + MATRICES
    types = {"float16_t": ("'f2'", "'f4'"), "int8_t": ("'i1'", "'i4'"), "bfloat16_t": ("ml_dtypes.bfloat16", "'f4'")}[
        macros["IN"]
    ]
    cases = PRODUCTS.replace("TYPE", types[0]).replace("WIDE", types[1])
    if name == "matrix_by_lane":  # right only if lane 0 holds the top left element first
        cases, fault = cases.replace("+ 1))", "+ 1) + (np.arange(m * n) == 0).reshape(m, n))"), r"c\[\d+, \d+\] is"
    kernel(name, "KHR_cooperative_matrix KHR_shader_subgroup_basic EXT_bfloat16", glsl, cases, fault=fault)

BUFFERS = """layout(local_size_x = 64) in;
    layout(binding = 0) readonly buffer Source { uint src[]; };
    layout(binding = 1) buffer Destination { uint dst[]; };
    #define i gl_GlobalInvocationID.x
"""
SMALL = 'x = rng.integers(0, 30, 64, "u4")\n'


def on_integers(name, extensions, glsl, expected, toml=""):
    kernel(name, extensions, BUFFERS + glsl, SMALL + f'yield Case("a", 64, {{"src": x}}, {{"dst": {expected}}})', toml)


on_integers(
    "rotation",
    "KHR_shader_subgroup_rotate KHR_shader_subgroup_shuffle",
    """void main() { uint lane = gl_SubgroupInvocationID, source = (lane + 3u) % gl_SubgroupSize;
        uint difference = subgroupRotate(src[i], 3u) - subgroupShuffle(src[i], source);  // 64 invocations may not fill a subgroup
        dst[i] = subgroupClusteredRotate(src[i], 1u, 4u) + (source < 64u ? difference : 0u); }""",
    "np.roll(x.reshape(-1, 4), -1, axis=1)",
)
on_integers(
    "explicit_layout",
    "EXT_shared_memory_block",
    """shared Words { uint words[64]; }; shared Bytes { layout(offset = 4) uint8_t bytes[252]; };
    void main() { words[i] = src[i] << 8; barrier(); dst[i] = bytes[i % 63u * 4u + 1u]; }""",
    "x[np.arange(64) % 63 + 1]",
)
on_integers(
    "rare_atomics",
    "",
    """spirv_instruction(id = 232) uint increment(spirv_by_reference uint, uint, uint);
    spirv_instruction(id = 233) uint decrement(spirv_by_reference uint, uint, uint);
    spirv_instruction(id = 235) uint subtract(spirv_by_reference uint, uint, uint, uint);
    spirv_instruction(id = 63) void copy(spirv_by_reference uint, spirv_by_reference uint);
    shared uint total;
    void main() { if (i == 0u) total = 5000u; barrier();
        increment(total, 2u, 0u); increment(total, 2u, 0u); decrement(total, 2u, 0u); subtract(total, 2u, 0u, src[i]);
        barrier(); copy(dst[i], total); }""",
    "np.full(64, 5064 - x.sum())",
)
on_integers(
    "hints",
    "EXT_expect_assume EXT_shader_realtime_clock EXT_debug_printf",
    """#pragma use_replicated_composites
    layout(constant_id = 0) const uint ONE = 1u;
    layout(constant_id = 1) const bool MAY_PRINT = true;
    void main() { uint64_t before = clockRealtimeEXT(); uvec4 v = uvec4(src[i]) * uvec4(3u) + uvec4(ONE);
        if (MAY_PRINT && src[i] > 99u) debugPrintfEXT("never");
        dst[i] = expectEXT(v[src[i] & 3u], 7u) + uint(clockRealtimeEXT() < before); }""",
    "3 * x + 1",
    "optimize = false",
)
on_integers(
    "mixed_dots",
    "EXT_float_e4m3",
    """#define VALVE extensions = ["SPV_VALVE_mixed_float_dot_product"]
    spirv_instruction(VALVE, capabilities = [6912], id = 6916) float dot2(f16vec2, f16vec2, float);
    spirv_instruction(VALVE, capabilities = [6913], id = 6917) float16_t dot2half(f16vec2, f16vec2, float16_t);
    spirv_instruction(VALVE, capabilities = [6915], id = 6918) float dot4(fe4m3vec4, fe4m3vec4, float);
    spirv_instruction(extensions = ["SPV_KHR_fma"], capabilities = [6030], id = 4427) float fused(float, float, float);
    void main() { f16vec2 v = f16vec2(src[i], 2.0); fe4m3vec4 w = fe4m3vec4(vec4(src[i] % 8u));
        dst[i] = uint(fused(dot2(v, v, 1.0), 2.0, float(dot2half(v, v, 3.0hf))) + dot4(w, w, 0.0)); }""",
    "3 * (x * x + 4) + 5 + 4 * (x % 8) ** 2",
)
on_integers(
    "quad_votes",
    "KHR_shader_subgroup_vote EXT_shader_quad_control",
    "void main() { dst[i] = uint(subgroupQuadAny(src[i] > 22u)) + 2u * uint(subgroupQuadAll(src[i] > 4u)); }",
    "((x.reshape(-1, 4) > 22).any(1) + 2 * (x.reshape(-1, 4) > 4).all(1)).repeat(4)",
)
on_integers(
    "saturating_conversion",
    "EXT_float_e4m3",
    "void main() { floate4m3_t small; saturatedConvertEXT(small, float(src[i] % 3u) * 256.0); dst[i] = uint(float(small)); }",
    "np.minimum(x % 3 * 256, 448)",
)
on_integers(
    "half_parts",
    "",
    """void main() { int e; float16_t f = frexp(float16_t(src[i] + 1u), e); float zero = float(src[i] >> 9);
        dst[i] = uint(ldexp(f, 5)) + 100u * e + uint(abs(sign(zero / zero)) <= 1.0); }""",
    "(np.frexp(x + 1.0)[0] * 32).astype(int) + 100 * np.frexp(x + 1.0)[1] + 1",
)
on_integers(
    "fp4",
    "EXT_float_e2m1",
    """void main() { vec2 both = vec2(unpackFloat2xfe2m1EXT(uint8_t(src[i])));
        dst[i] = uint(2.0 * abs(both.x) + 100.0 * both.y + 1000.0 * abs(float(bitcastExtractfe2m1EXT(uint8_t(src[i]), 1u)))); }""",
    "(sizes := np.array([0, 1, 2, 3, 4, 6, 8, 12]))[x & 7] + 50 * (x >> 4) + 500 * sizes[x >> 1 & 7]",
)
kernel(
    "matrix_per_element",
    "KHR_cooperative_matrix NV_cooperative_matrix2",
    """#pragma use_vulkan_memory_model
    layout(local_size_x = 64) in;
    layout(binding = 0) buffer C { float c[]; };
    #define MATRIX coopmat<float, gl_ScopeWorkgroup, 16, 8, gl_MatrixUseAccumulator>
    float numbered(const in uint row, const in uint column, const in float old, const in float step) { return old + step * row + column; }
    void main() { MATRIX z; coopMatPerElementNV(z, MATRIX(1.0), numbered, 8.0); coopMatStore(z, c, 0, 8, 0); }""",
    'yield Case("a", 1, {}, {"c": np.arange(1.0, 129)})',
)
KERNELS["bf16"] = (
    """#version 450
    {% import "shadergen/types.j2" as types %}
    {{ types.arithmetic_extensions("bf16") }}
    layout(local_size_x = 64) in;
    layout(binding = 0) readonly buffer Source { {{ types.glsl("bf16") }} src[]; };
    layout(binding = 1) buffer Destination { {{ types.glsl("bf16") }} dst[]; };
    layout(push_constant) uniform Push { float factor; };
    void main() { uint i = gl_GlobalInvocationID.x; dst[i] = {{ types.narrow("bf16", types.widen("bf16", "src[i]") ~ " * factor") }}; }""",
    CASES_HEAD
    + "    x = edge_values(rng, 64, ml_dtypes.bfloat16, denormals=False, large=False)\n"
    + '    yield Case("a", 64, {"src": x, "factor": 1.7}, {"dst": x.astype(np.float64) * 1.7})',
    "",
)
kernel(
    "structs",
    "",
    """layout(local_size_x = 4) in;
    struct Body { vec3 at; float mass; mat2 turn; uint tag; };
    layout(binding = 0) uniform Settings { float step; float weights[3]; ivec2 size; };
    layout(binding = 1) readonly buffer In { Body bodies[]; };
    layout(binding = 2) writeonly buffer Out { Body moved[]; };
    void main() { uint i = gl_GlobalInvocationID.x; Body b = bodies[i];
        moved[i] = Body(b.at * step, weights[2], transpose(b.turn), b.tag + size.y); }""",
    """
    at, turn, tag = rng.random((4, 3)), rng.random((4, 2, 2)), np.arange(4)
    bodies = [{"at": at[n], "mass": 1, "turn": turn[n], "tag": n} for n in range(4)]
    moved = {"at": at * 2, "mass": [7.0] * 4, "turn": turn.transpose(0, 2, 1), "tag": tag + 9}
    yield Case("a", 4, {"Settings": {"step": 2, "weights": [5, 6, 7], "size": (8, 9)}, "bodies": bodies}, {"moved": moved})
    """,
)
# The pointer arithmetic that Slang and DXC emit, and glslang never does: dst[i] = src[i] + src[i + 1].
POINTERS = """OpCapability Shader
OpCapability VariablePointersStorageBuffer
OpCapability PhysicalStorageBufferAddresses
OpMemoryModel PhysicalStorageBuffer64 GLSL450
OpEntryPoint GLCompute %main "main" %id %src %dst
OpExecutionMode %main LocalSize 64 1 1
OpName %src "src"
OpName %dst "dst"
OpDecorate %id BuiltIn LocalInvocationIndex
OpDecorate %array ArrayStride 4
OpDecorate %pointer ArrayStride 4
OpDecorate %block Block
OpMemberDecorate %block 0 Offset 0
OpDecorate %src DescriptorSet 0
OpDecorate %src Binding 0
OpDecorate %dst DescriptorSet 0
OpDecorate %dst Binding 1
%void = OpTypeVoid
%signature = OpTypeFunction %void
%bool = OpTypeBool
%uint = OpTypeInt 32 0
%0 = OpConstant %uint 0
%1 = OpConstant %uint 1
%array = OpTypeRuntimeArray %uint
%block = OpTypeStruct %array
%buffer = OpTypePointer StorageBuffer %block
%pointer = OpTypePointer StorageBuffer %uint
%input = OpTypePointer Input %uint
%id = OpVariable %input Input
%src = OpVariable %buffer StorageBuffer
%dst = OpVariable %buffer StorageBuffer
%main = OpFunction %void None %signature
%entry = OpLabel
%i = OpLoad %uint %id
%here = OpInBoundsAccessChain %pointer %src %0 %i
%next = OpPtrAccessChain %pointer %here %1
%apart = OpPtrDiff %uint %next %here
%same = OpPtrEqual %bool %here %next
%differ = OpPtrNotEqual %bool %here %next
%first = OpSelect %pointer %same %next %here
%second = OpSelect %pointer %differ %next %here
%a = OpLoad %uint %first
%c = OpLoad %uint %second
%b = OpIMul %uint %c %apart
%sum = OpIAdd %uint %a %b
%out = OpAccessChain %pointer %dst %0 %i
OpStore %out %sum
OpReturn
OpFunctionEnd
"""
KERNELS["pointers"] = (
    None,
    CASES_HEAD + '    x = np.arange(65, dtype="u4") ** 2\n    yield Case("a", 64, {"src": x}, {"dst": x[1:] + x[:-1]})',
    "",
)
# Lavapipe lacks these features. Every other right kernel must run on it as well.
ONLY_EMULATED = {
    "bf16",
    "matrix_bf16",
    "mixed_dots",
    "fp4",
    "matrix_per_element",
    "saturating_conversion",
    "quad_votes",
}


@pytest.fixture(scope="module")
def verified(tmp_path_factory):
    folder = tmp_path_factory.mktemp("extensions") / "templates"
    folder.mkdir()
    for name, (glsl, cases, toml) in KERNELS.items():
        (folder / f"{name}.toml").write_text(f'target = "vulkan1.3"\n{toml}')
        (folder / f"{name}.py").write_text(cases)
        if glsl:
            (folder / f"{name}.comp{'.j2' * ('{%' in glsl)}").write_text(glsl)
    command = [tool("spirv-as"), "--target-env", "vulkan1.2", "-", "-o", folder / "pointers.spv"]
    subprocess.run(command, input=POINTERS.encode(), check=True)
    project = Project(folder.parent)
    yield folder.parent / "build", project.build(), project.verify()
    shutil.rmtree(folder.parent)


def test_each_kernel_gets_its_verdict(verified):
    outcome, wrong = verified[2], {}
    for variant in outcome.variants:
        said = " ".join([variant.reason, *(f"{finding.kind}: {finding.message}" for finding in variant.findings)])
        modes = {run.mode for run in variant.runs if run.cases}
        if variant.name in FAULTY:
            is_right = variant.status == "failed" and re.search(FAULTY[variant.name], said)
        else:
            is_native = "native" in modes or variant.name in ONLY_EMULATED or "llvmpipe" not in outcome.device
            is_right = not (variant.objection(strict=True) or variant.findings) and "emulated" in modes and is_native
        if not is_right:
            wrong[variant.name] = variant.status, said, [(run.mode, run.status, run.reason) for run in variant.runs]
    assert wrong == {}
    assert len(outcome.variants) == len(KERNELS)


def test_the_tests_use_every_instruction(verified):
    folder, manifest, _ = verified
    modules = [compiled(program(*suite), optimize).spirv for suite in SUITES.values() for optimize in (False, True)]
    modules.append(compiled(SAMPLING).spirv)
    programs = [Source(spirv) for spirv in (*modules, *(read_module(folder, v) for v in manifest.variants))]
    used = {i.op for p in programs for block in p.blocks.values() for i in block.body}
    used |= {op for p in programs for op in p.module.by_op.ops()}
    # Vulkan does not allow OpInBoundsPtrAccessChain, so no valid module can hold it.
    assert sorted(HANDLERS.keys() - used - {ADDRESS_OF}) == ["OpInBoundsPtrAccessChain"]
