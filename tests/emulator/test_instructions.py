"""Every instruction that the emulator implements, against a real driver."""

import re
import struct

import numpy as np
import pytest
from single import Dispatch, compiled, emulated

THREADS, GROUPS = 64, 2
N = THREADS * GROUPS
EXTENSIONS = """EXT_shader_explicit_arithmetic_types EXT_spirv_intrinsics EXT_integer_dot_product
    KHR_memory_scope_semantics EXT_scalar_block_layout EXT_null_initializer EXT_shader_atomic_float
    EXT_shader_atomic_float2 EXT_shader_atomic_int64 EXT_shader_subgroup_extended_types_int64
    KHR_shader_subgroup_vote KHR_shader_subgroup_ballot KHR_shader_subgroup_arithmetic KHR_shader_subgroup_quad
    KHR_shader_subgroup_shuffle KHR_shader_subgroup_shuffle_relative KHR_shader_subgroup_clustered"""

# glslang never emits these by itself; other front ends and the optimiser may.
COMPARISONS = {"OrdNotEqual": 182, "UnordEqual": 181, "UnordLessThan": 185, "UnordGreaterThan": 187,
               "UnordLessThanEqual": 189, "UnordGreaterThanEqual": 191}  # fmt: skip
INTRINSICS = "".join(f"spirv_instruction(id = {id}) bool f{name}(float, float);\n" for name, id in COMPARISONS.items())
INTRINSICS += """
spirv_instruction(id = 138) int srem(int, int);
spirv_instruction(id = 140) float frem(float, float);
spirv_instruction(id = 116) float toHalf(float);
spirv_instruction(id = 83) uint copy(uint);
spirv_instruction(id = 166) bool either(bool, bool);
spirv_instruction(id = 77) uint extract(uvec4, uint);
spirv_instruction(id = 78) uvec4 insert(uvec4, uint, uint);
spirv_instruction(id = 1) uint undefined();
spirv_instruction(set = "GLSL.std.450", id = 79) float nmin(float, float);
spirv_instruction(set = "GLSL.std.450", id = 80) float nmax(float, float);
spirv_instruction(set = "GLSL.std.450", id = 81) float nclamp(float, float, float);
spirv_instruction(set = "GLSL.std.450", id = 35) float modfTo(float, spirv_by_reference float);
spirv_instruction(set = "GLSL.std.450", id = 51) float frexpTo(float, spirv_by_reference int);
"""


def program(lines, result, declarations=""):
    """Each line ends in an expression, which one row of `dst` receives for every invocation."""
    rows = []
    for row, line in enumerate(lines):
        steps, _, value = line.rpartition(";")
        guard = "if ((c & 3u) != 0u) " if "/*some*/" in line else ""
        rows.append(f"    {guard}{{ {steps}; dst[{row * N}u + i] = {result}({value}); }}\n")
    extensions = "".join(f"#extension GL_{name} : require\n" for name in EXTENSIONS.split())
    return f"""#version 460
{extensions}{INTRINSICS}
layout(local_size_x = {THREADS}) in;
layout(binding = 0) readonly buffer Integers {{ uvec4 integers[]; }};
layout(binding = 1) readonly buffer Floats {{ vec4 floats[]; }};
layout(binding = 2) writeonly buffer Results {{ {result} dst[]; }};
{declarations}
void main() {{
    uint me = gl_SubgroupID * gl_SubgroupSize + gl_SubgroupInvocationID, i = gl_WorkGroupID.x * {THREADS}u + me;
    uvec4 u = integers[i];
    uint a = u.x, b = u.y, c = u.z, lane = gl_SubgroupInvocationID;
    int s = int(a), t = int(b);
    uint64_t A = uint64_t(a) * 4000000007ul + b, B = uint64_t(c) * 4000000009ul + u.w;
    vec4 v = floats[i], w = floats[i ^ 1u];
    float x = v.x, y = v.y, z = v.z, nan = (a & 4u) == 0u ? uintBitsToFloat(a | 0x7fc00000u) : y;
    bool p = (a & 1u) != 0u, q = (b & 1u) != 0u;
    mat3 m = mat3(v.xyz, w.xyz, v.wzy * w.yzw) + mat3(20.0);
{"".join(rows)}}}
"""


def lines(text):
    return [line.strip() for line in re.split(r"\n| \| \| ", text) if line.strip()]


def each(template, *choices):
    return [template.replace("@", choice) for choice in " ".join(choices).split()]


INTEGERS = [
    *each("a @ b", "+ - * & | ^ < <= > >= == !="),
    *each("s @ t", "< <= > >="),
    *each("a @ (b >> 20 | 1u)", "/ %"),
    *each("a @ (b & 31u)", "<< >>"),
    *each("(A @ B) >> 17", "+ - * ^"),
    *each("uint8_t(a) @ uint8_t(b | 1u)", "+ * /"),
    *each("int16_t(s) @ int16_t(t & 0x3ff | 1)", "- * /"),
    *each("@(a)", "~ bitCount bitfieldReverse findLSB findMSB copy"),
    *each("@(s >> (b & 31u))", "- abs sign findMSB int8_t int16_t"),
    *each("@(a, b)", "min max"),
    *each("@(s, t)", "min max"),
    *each("p @ q", "&& || == != ^^"),
    *lines("""
        s / (t >> 20 | 1) | | (s & 0xffff) % (t & 0xff | 1) | | srem(s & 0xffffff, t & 0xff | 1) | | !p | | either(p, q)
        int64_t(A) >> (b & 63u) | | int64_t(s) >> 32 | | findLSB(a & b & c & 0x300u)
        clamp(a, 1000u, b | 1000u) | | clamp(s, -1000, t & 0xffffff) | | mix(a, b, p)
        bitfieldInsert(a, b, int(c & 15u), int(b & 15u)) | | bitfieldInsert(a, b, 0, 32 & int(c))
        bitfieldExtract(a, int(c & 15u), int(b & 15u)) | | bitfieldExtract(s, int(c & 15u), int(b & 15u))
        uint carry, sum = uaddCarry(a, b, carry); sum ^ carry
        uint borrow, difference = usubBorrow(a, b, borrow); difference ^ borrow
        uint high, low; umulExtended(a, b, high, low); high ^ low
        int high, low; imulExtended(s, t, high, low); high ^ low
        any(lessThan(u, u.yzwx / 4u)) | | all(lessThan(u / 2u, u.yzwx)) | | unpack8(a).z | | pack32(u16vec2(u.xy))
        u[c & 3u] | | u[c & 3u] = 7u; u.y | | extract(u, c & 3u) | | insert(u, 5u, c & 3u).z
        dotPacked4x8EXT(s, t) | | dotPacked4x8EXT(a, b) | | dotPacked4x8EXT(s, b)
        dotPacked4x8AccSatEXT(s, t, int(c) | 0x7fffc000) | | dotPacked4x8AccSatEXT(a, b, c | 0xffff0000u)
        dotPacked4x8AccSatEXT(s, b, int(c) & int(0x80003fff)) | | dotEXT(i16vec2(u.xy) >> 2s, i16vec2(u.zw))
        uint unused = undefined(); p && !p ? unused : a
    """),
]
EXACT_FLOATS = [
    *each("x @ nan", "< <= > >= == !="),
    *each("f@(x, nan)", *COMPARISONS),
    *each("floatBitsToUint(@(x + sign(x)))", "- abs sign floor ceil trunc roundEven round toHalf"),
    "floatBitsToUint(fract(x))",
    *each("precise float r = x @ y; floatBitsToUint(r)", "+ - *"),
    *each("precise double r = double(x) @ double(y); unpackDouble2x32(r).x", "+ *"),
    *each("floatBitsToUint(@(x, y))", "min max step"),
    *each("floatBitsToUint(@(x, nan))", "nmin nmax"),
    *each("@(v / 3.0)", "packSnorm4x8 packUnorm4x8"),
    *each("@(v.xy / 256.0)", "packSnorm2x16 packUnorm2x16"),
    *lines("""
        isnan(nan) | | isinf(x * 3e38) | | int(x * 1000.0) | | uint(abs(x) * 1000.0) | | int64_t(x * 1e12) >> 20
        floatBitsToUint(float(a)) | | floatBitsToUint(float(s)) | | floatBitsToUint(clamp(x, -1.0, 1.0))
        floatBitsToUint(nclamp(x, -1.0, 1.0)) | | floatBitsToUint(ldexp(x, s >> 28))
        packHalf2x16(vec2(u.xy & 1023u) / 8.0) | | floatBitsToUint(unpackHalf2x16(a & 0xbfffbfffu | 0x4000400u).y)
        int e; float f = frexp(x, e); floatBitsToUint(f) + e | | int e; float f = frexpTo(x, e); floatBitsToUint(f) + e
        float whole, f = modf(x, whole); floatBitsToUint(f) + int(whole)
        float whole, f = modfTo(x, whole); floatBitsToUint(f) + int(whole)
    """),
]
# Vulkan lets these be inexact.
LOOSE_FLOATS = [
    *each("@(x)", "sin cos atan sinh cosh tanh asinh exp exp2 radians degrees"),
    *each("@(x / 4.0)", "tan asin acos atanh"),
    *each("@(abs(x) + 1.5)", "acosh log log2 sqrt inversesqrt"),
    *each("@(a).y", "unpackSnorm4x8 unpackUnorm4x8 unpackSnorm2x16 unpackUnorm2x16"),
    *each("@(v, w)", "dot distance"),
    *each("float16_t(x) @ float16_t(abs(y) + 4.0)", "+ * /"),
    *lines("""
        x / y | | mod(x, y) | | frem(x, y) | | atan(x, y) | | pow(abs(x), y) | | fma(x, y, z) | | mix(x, y, z)
        fma(double(x), double(y), double(z)) | | double(x) / double(y) | | smoothstep(-1.0, 2.0, x) | | length(v)
        normalize(v).y | | cross(v.xyz, w.xyz).y | | faceforward(v, w, v.wzyx).x | | reflect(v, normalize(w)).z
        refract(normalize(v), normalize(w), 0.7).x | | (v * x).w | | (m * x)[1][2] | | (m * w.xyz).y
        (w.xyz * m).y | | (m * m)[2][0] | | transpose(m)[0][1] | | outerProduct(v.xy, w.xyz)[2][1]
        determinant(m) | | inverse(m)[0][2] * 100.0 | | determinant(mat4(m)) | | m[c % 3u][b % 3u]
        vec4 k = v; k.y = w.x; length(k)
    """),
]
SUBGROUP = [
    *(
        line
        for scan in ("", "Inclusive", "Exclusive")
        for line in (
            *each(f"subgroup{scan}@(a)", "Add Mul Min Max And Or Xor"),
            *each(f"subgroup{scan}@(s)", "Min Max"),
            *each(f"subgroup{scan}@(p)", "And Or Xor"),
            *each(f"floatBitsToUint(subgroup{scan}@(x))", "Min Max"),
            f"subgroup{scan}Add(float(a & 255u))",
            f"subgroup{scan}Mul(p ? 1.0 : -1.0) + 1.0",
            f"subgroupBallot{scan}BitCount(subgroupBallot(p))",
        )
    ),
    *each("subgroupClustered@(a, 4)", "Add Max Xor"),
    *each("subgroup@((a & 15u) != 0u)", "All Any AllEqual"),
    *each("subgroupBallotFind@SB(subgroupBallot(true))", "L M"),
    *each("subgroupBallotBitCount(gl_Subgroup@Mask)", "Eq Ge Gt Le Lt"),
    *lines("""
        subgroupElect() | | subgroupBroadcastFirst(a) | | subgroupBallot(p).x | | subgroupAdd(A) >> 20
        subgroupAdd(u).z | | subgroupInverseBallot(subgroupBallot(p)) | | subgroupAllEqual(u.xy >> 31)
        subgroupBallotBitExtract(subgroupBallot(p), b % gl_SubgroupSize) | | gl_NumSubgroups + 100u * gl_SubgroupID
    """),
]
SHUFFLES = [
    *each("subgroupQuadSwap@(a)", "Horizontal Vertical Diagonal"),
    *lines("""
        subgroupBroadcast(a, 3) | | subgroupShuffle(u, b % gl_SubgroupSize).z | | subgroupShuffleXor(a, 3u)
        uint r = subgroupShuffleUp(a, 2u); lane >= 2u ? r : 0u | | subgroupQuadBroadcast(a, 2)
        uint r = subgroupShuffleDown(a, 2u); lane + 2u < gl_SubgroupSize ? r : 0u
    """),
]
MEMORY_DECLARATIONS = """
struct Part { u8vec2 small; float16_t half_; vec3 v; mat2x3 m; uint list[3]; };
layout(binding = 0, scalar) readonly buffer Packed { uint8_t lead; Part parts[]; } packed;
layout(binding = 0, std140, row_major) readonly buffer Padded { mat3x2 rows[4]; uint spread[]; } padded;
layout(binding = 3, std140) uniform Settings { uint first; uvec2 pairs[5]; } settings;
layout(push_constant) uniform Push { uint scalar; uint64_t wide; uint list[3]; } push;
layout(constant_id = 0) const uint SIZE = 2u;
layout(constant_id = 1) const bool FLAG = false;
layout(constant_id = 2) const int SIGNED = 1;
const uint DERIVED = FLAG ? SIZE * 3u + 1u : 2u;
const uvec2 PAIR = uvec2(SIZE, 9u);
const uint TABLE[5] = {3u, 1u, 4u, 1u, 5u};
struct Cell { bool flag; uvec2 pair; double wide; };
shared Cell cells[64];
shared uint sized[DERIVED * 4u], zeroed[4] = {}, counter;
shared int signed_;
shared float real;
uint global[3] = {7u, 8u, 9u};
uint search(uint key, inout uint steps) {
    for (uint n = 0u; n < 9u; ++n, ++steps) if ((key >> n & 7u) == 5u) return n;
    return 99u;
}
uint choose(uint key) {
    uint r = 0u;
    switch (int(key % 6u) - 2) { case -2: r += 1u; case 0: r += 10u; break; case 1: return 5u; default: r = 77u; }
    return r;
}
"""
MEMORY = [
    *each(
        "barrier(); if (me == 0u) counter = a; barrier(); atomic@(counter, b); barrier(); counter",
        "Add Min Max And Or Xor",
    ),
    *each("barrier(); if (me == 0u) signed_ = s; barrier(); atomic@(signed_, t); barrier(); signed_", "Min Max"),
    *lines("""
        packed.parts[c % 20u].small.y | | floatBitsToUint(packed.parts[c % 20u].m[1][b % 3u]) | | packed.parts.length()
        Part part = packed.parts[c % 20u]; part.list[b % 3u] ^ floatBitsToUint(part.v.z)
        floatBitsToUint(padded.rows[c & 3u][b % 3u].y) | | padded.spread[c & 63u] | | settings.pairs[c % 5u].y
        push.scalar + push.list[c % 3u] + uint(push.wide >> 32) | | DERIVED + PAIR.x + uint(SIGNED / 2) | | TABLE[c % 5u]
        uint steps = 3u; search(a, steps) * 100u + steps | | choose(a) | | global[c % 3u] = a; global[b % 3u]
        uint grid[2][3] = {{1u, 2u, 3u}, {4u, 5u, 6u}}; grid[a & 1u][b % 3u] = c; grid[c & 1u][1] | | zeroed[c & 3u]
        cells[me] = Cell(p, u.xy, double(a)); barrier(); Cell o = cells[me ^ 33u]; o.flag ? o.pair.y : uint(o.wide)
        sized[me] = a; memoryBarrierShared(); subgroupBarrier(); sized[me ^ 1u] + sized.length()
        gl_GlobalInvocationID.x - gl_LocalInvocationID.x + gl_NumWorkGroups.x + gl_LocalInvocationIndex / 64u
        barrier(); if (me == 0u) counter = 0u; barrier(); sized[atomicAdd(counter, 1u)] = 1u; barrier(); sized[me]
        barrier(); uint old = counter; barrier(); if (me == 9u) old = atomicExchange(counter, a); barrier(); old + counter
        barrier(); uint o = 0u, n; while ((n = atomicCompSwap(counter, o, o + b)) != o) o = n; barrier(); counter
        barrier(); if (me == 3u) atomicStore(counter, a, 2, 0, 0); barrier(); atomicLoad(counter, 2, 0, 0)
        barrier(); if (me == 0u) real = 0.0; barrier(); atomicAdd(real, float(a & 255u)); barrier(); real
    """),
]
FLOAT_ATOMICS = each(
    "barrier(); if (me == 0u) real = y; barrier(); atomic@(real, x); barrier(); floatBitsToUint(real)", "Min Max"
)
WIDE = ["int(packDouble2x32(uvec2(a, 0x41200000u | b & 0xfffffu)))", "pack64(u.xy) >> 17", "A / (B >> 30 | 1ul)"]
SUITES = {
    "integers": (INTEGERS, "uint"),
    "exact_floats": (EXACT_FLOATS, "uint"),
    "loose_floats": (LOOSE_FLOATS, "float"),
    "subgroup": (SUBGROUP, "uint"),
    "subgroup_divergent": ([f"/*some*/ {line}" for line in SUBGROUP], "uint"),
    "shuffles": (SHUFFLES, "uint"),
    "memory": (MEMORY, "uint", MEMORY_DECLARATIONS),
    "wide": (WIDE, "uint"),
    "float_atomics": (FLOAT_ATOMICS, "uint", "shared float real;"),
}


def bounds(line):
    """The relative and absolute error that Vulkan allows a driver."""
    if "float16_t" in line:
        return 2e-3, 5e-4
    if re.match(r"(sin|cos|tan|asin|acos|atan)\(", line):  # an absolute 2^-11, or 4,096 ULP
        return 5e-4, 5e-4
    return 2e-5, 2e-5


@pytest.mark.parametrize("name", SUITES)
def test_the_emulator_agrees_with_the_driver(driver, name):
    expressions, result = SUITES[name][:2]
    if name == "float_atomics" and "shaderSharedFloat32AtomicMinMax" not in driver.target.features:
        pytest.skip("this GPU has no atomic min and max of floats")
    if name == "wide" and "512 bits" in driver.target.name:
        pytest.skip("lavapipe overruns its own stack when it packs or divides 64-bit values for 16 lanes")
    rng = np.random.default_rng(7)
    integers = rng.integers(0, 2**32, (N, 4), np.uint32)
    integers[:4, 0] = 0, 1, 2**31, 2**32 - 1
    arrays = [integers, rng.uniform(-3, 3, (N, 4)).astype(np.float32)]
    arrays += [np.zeros((len(expressions), N), np.uint32 if result == "uint" else np.float32), integers]
    push, constants = struct.pack("<IxxxxQ3I", 5, 7 << 32, 1, 2, 3), {"SIZE": 5, "FLAG": True, "SIGNED": -7}
    text = program(*SUITES[name])
    want = driver.run(Dispatch(compiled(text, False), arrays, (GROUPS, 1, 1), push, constants))[2]
    for optimize in (False, True):
        got = emulated(Dispatch(compiled(text, optimize), arrays, (GROUPS, 1, 1), push, constants), driver.width)[2]
        agree = (
            got == want
            if result == "uint"
            else np.array(
                [np.isclose(*rows, *bounds(line)) for line, *rows in zip(expressions, got, want, strict=True)]
            )
        )
        wrong = {
            line: (got[n][~agree[n]][0], want[n][~agree[n]][0])
            for n, line in enumerate(expressions)
            if not agree[n].all()
        }
        assert not wrong, f"optimize={optimize}: {wrong}"
