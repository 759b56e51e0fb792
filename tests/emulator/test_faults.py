"""What a GPU hides and the emulator reports, and the correct code next to it that it must let pass."""

import re
from fractions import Fraction

import numpy as np
import pytest
from single import Dispatch, checked, compiled

from shadergen.arguments import IMAGE_FORMATS
from shadergen.emulator import (
    Deviation,
    Dispatch as EmulatedDispatch,
    EmulatorOptions,
    OverBudget,
    Resource,
    Robust,
    Storage,
    Unsupported,
    emulate,
)

SOURCE = np.arange(256, dtype=np.float32)
EXTENSIONS = (
    "KHR_shader_subgroup_arithmetic KHR_shader_subgroup_shuffle KHR_shader_subgroup_ballot KHR_memory_scope_semantics"
)
DEVICE_BUFFER = "gl_ScopeDevice, gl_StorageSemanticsBuffer"


@pytest.fixture(params=[False, True], ids=["unoptimised", "optimised"])
def check(request):
    def check(body, declarations="", width=32, threads=128, groups=2, source=SOURCE, **options):
        extensions = "".join(f"#extension GL_{name} : require\n" for name in EXTENSIONS.split())
        text = f"""#version 450\n{extensions}{declarations}
        layout(local_size_x = {threads}) in;
        layout(binding = 0) readonly buffer Source {{ float src[]; }};
        layout(binding = 1) buffer Destination {{ float dst[]; }};
        layout(binding = 2) coherent buffer Flags {{ uint flags[]; }};
        shared float tile[128];
        shared uint count;
        void main() {{ uint i = gl_GlobalInvocationID.x, me = gl_LocalInvocationIndex; {body} }}"""
        arrays = [source, np.zeros(256, np.float32), np.zeros(512, np.uint32)]
        arrays, report = checked(Dispatch(compiled(text, request.param), arrays, (groups, 1, 1)), width, **options)
        return arrays[1], report

    return check


@pytest.fixture
def run(check):
    def run(*arguments, **options):
        result, report = check(*arguments, **options)
        assert [fault.message for fault in report.findings] == []
        return result

    return run


BOUNDS = [
    ("dst[i] = src[i + 1u];", r"\(127, 0, 0\) of workgroup \(1, 0, 0\) reads src\[256\], which has 256 el"),
    ("dst[i] = src[i - 1u];", r"\(0, 0, 0\) of workgroup \(0, 0, 0\) reads src\[-1\]"),
    ("dst[i * 2u] = 1.0;", r"\(0, 0, 0\) of workgroup \(1, 0, 0\) writes dst\[256\]"),
    (
        "tile[me] = 0.0; barrier(); tile[me + 1u] = 1.0; barrier(); dst[i] = tile[1];",
        r"\(127, 0, 0\) .* writes tile\[128\]",
    ),
    ("float own[4] = {1, 2, 3, src[i]}; dst[i] = own[me % 5u];", r"\(4, 0, 0\) .* reads own\[4\]"),
    ("atomicAdd(flags[i * 3u], 1u);", r"updates flags\[513\]"),
]
BARRIERS = [
    ("if (i == 200u) return; barrier(); dst[i] = 1.0;", r"127 of 128 .* \(72, 0, 0\) of workgroup \(1, 0, 0\)"),
    ("for (uint n = 0u; n < me / 64u + 1u; ++n) barrier();", "only 64 of 128 invocations"),
]
RACES = [
    ("tile[me] = src[i]; dst[i] = tile[me ^ 1u];", r"tile\[1\]: invocation \(0, 0, 0\) .* reads"),
    ("tile[me] = 1.0; barrier(); dst[i] = tile[me ^ 1u]; tile[me] = src[i] + 2.0;", "writes it, and .* reads it"),
    ("tile[me / 2u] = src[i]; barrier(); dst[i] = tile[0];", r"tile\[0\].*writes it, and .* writes it"),
    ("tile[me] = src[i]; subgroupBarrier(); dst[i] = tile[me ^ 32u];", r"tile\[32\]"),
    ("tile[me] = src[i]; memoryBarrierShared(); dst[i] = tile[me ^ 1u];", "no barrier lies between"),
    ("if (me == 0u) count = 0u; atomicAdd(count, 1u);", "count.*atomically updates"),
    (
        "if (me == 0u) count = 0u; barrier(); atomicAdd(count, 1u); dst[i] = count;",
        "reads it, and .* atomically updates",
    ),
    # The reader lies between the lowest and the highest of the lanes that read.
    ("tile[me] = 1.0; barrier(); if (me < 3u) dst[i] = tile[0]; if (me == 1u) tile[0] = src[i] + 2.0;", r"tile\[0\]"),
    ("flags[i] = i + 1u; barrier(); dst[i] = flags[i ^ 1u];", r"flags.*put memoryBarrierBuffer"),
    ("flags[i] = i + 1u; memoryBarrierBuffer(); barrier(); dst[i] = flags[i ^ 128u];", "no barrier orders workgroups"),
    (
        "if (i == 0u) { flags[1] = 7u; atomicExchange(flags[0], 1u); } if (i == 128u && atomicOr(flags[0], 0u) == 1u) dst[0] = flags[1];",
        r"flags\[1\]",
    ),
    (
        f"if (i == 0u) {{ dst[1] = 7.0; atomicStore(flags[0], 1u, {DEVICE_BUFFER}, gl_SemanticsRelease); }}"
        f"if (i == 128u && atomicLoad(flags[0], {DEVICE_BUFFER}, gl_SemanticsAcquire) == 1u) dst[0] = dst[1];",
        "only if it is `coherent`",
    ),
    ("atomicAdd(flags[0], 1u, gl_ScopeWorkgroup, 0, 0);", "scope of the atomics"),
    # The write leaves the value as it is, in this case.
    ("tile[me] = 1.0; barrier(); dst[i] = tile[me ^ 1u]; tile[me] = 1.0;", "writes it, and .* reads it"),
    # Of three readers, only the one in the middle is not ordered before the write.
    (
        "tile[me] = 1.0; barrier(); if (me == 1u || me == 40u || me == 2u) dst[i] = tile[0]; subgroupBarrier();"
        "if (me == 0u) tile[0] = 2.0;",
        r"invocation \(40, 0, 0\) reads it",
    ),
]
UNDEFINED = [
    ("dst[i] = max(tile[me], 1.0);", r"reaches dst\[0\] \(256 of 256 .* shared memory .* \(tile\)"),
    ("float own[2]; own[me & 1u] = 1.0; dst[i] = own[~me & 1u];", r"a local variable .* \(own\)"),
    ("atomicMin(count, 1u); barrier(); dst[i] = count;", r"shared memory .* \(count\)"),
    ("atomicMax(count, 0u); barrier(); dst[i] = count;", r"shared memory .* \(count\)"),
    ("dst[i] = subgroupAnd(count | 0xffu) & 0x100u;", r"256 of 256 .* \(count\)"),
    ("dst[i] = subgroupOr(me == 37u ? count : 1u) & 2u;", r"64 of 256 .* \(count\)"),
    ("dst[i] = subgroupExclusiveXor(me == 30u ? count : 1u);", r"dst\[31\] \(2 of 256"),
    ("dst[i] = float(subgroupAnd(me != 5u || count > 7u));", r"64 of 256 .* \(count\)"),
    ("if (tile[me] > 0.0) dst[i] = 1.0;", "decides a branch"),
    ("dst[i] = src[uint(tile[me]) & 7u];", "decides an address"),
    ("float v = 1.0; if (tile[me] > 0.0) v = src[i]; dst[i] = v;", r"reaches dst\[0\] \(256 of 256 .* \(tile\)"),
    ("float own[2] = {1, 2}; if (tile[me] > 0.0) own[me & 1u] = src[i]; dst[i] = own[0];", "128 of 256"),
    ("uint n = 0u; while (n < count) n += flags[n] + 1u; dst[i] = n;", "decides a branch"),
    ("if (count > 0u) barrier();", "decides a branch"),
    ("dst[i] = tile[me] + float(count);", r"it comes from .* \(tile\)"),
    ("dst[i] = tile[me] + float(count);", r"it comes from .* \(count\)"),
    ("if (me == 0u) atomicCompSwap(count, 0u, 1u);", "decides a compare-and-swap"),
    ("dst[i] = ldexp(src[i], 122);", "192 of 256 .* ldexp"),
    ("dst[i] = normalize(vec2(src[i])).x;", "1 of 256 .* normalize"),
    ("if (me % 2u == 0u) dst[i] = subgroupShuffleXor(src[i], 1u);", "128 of 256 .* lane that is inactive"),
    ("dst[i] = subgroupShuffle(src[i], 32u + me);", "outside the subgroup"),
    ("dst[i] = subgroupBroadcast(src[i], me & 1u);", "index varies by lane"),
    ("if (me != 5u) tile[me] = 1.0; barrier(); dst[i] = subgroupAdd(tile[me]);", "64 of 256"),
    ("dst[i] = float(1u << (me / 4u + 1u));", r"dst\[124\] \(8 of 256 .* a shift by the width"),
    ("dst[i] = float(7u / i);", "1 of 256 .* division by zero"),
    ("dst[i] = float((int(i) - 2) % 5);", "2 of 256 .* negative operand"),
    ("dst[i] = float(uint(src[i] - 3.0));", "3 of 256 .* outside its range"),
    ("dst[i] = clamp(1.0, src[i], 254.0);", "1 of 256 .* lower bound is above"),
    ("dst[i] = float(bitfieldExtract(i, int(me), 2));", r"dst\[31\].* bit field"),
]
ENDLESS = [("while (src[i] == 200.0) dst[i] += 1.0;", r"invocation \(72, 0, 0\) of workgroup \(1, 0, 0\)")]
FAULTS = {"out_of_bounds": BOUNDS, "barrier": BARRIERS, "race": RACES, "undefined": UNDEFINED, "endless": ENDLESS}


@pytest.mark.parametrize(("kind", "body", "message"), [(kind, *fault) for kind in FAULTS for fault in FAULTS[kind]])
def test_a_fault_names_the_place_and_the_invocation(check, kind, body, message):
    errors = [
        fault.message
        for fault in check(body, steps=5000)[1].findings
        if (fault.kind, fault.severity) == (kind, "error")
    ]
    assert any(re.search(message, error) for error in errors), errors


@pytest.mark.parametrize(
    "body",
    [
        "count = 3u; dst[i] = count;",
        "for (uint n = 0u; n < 4u; ++n) tile[n] = src[n]; dst[i] = tile[me & 3u];",
        "if (me == 0u) { memoryBarrierBuffer(); if (atomicAdd(flags[0], 1u) == 1u) flags[0] = 0u; }",
        "uint old = flags[0], seen; do { seen = old; old = atomicCompSwap(flags[0], seen, seen + 1u); } while (old != seen);",
    ],
)
def test_races_that_the_field_lives_with_are_warnings(check, body):
    assert {(fault.kind, fault.severity) for fault in check(body)[1].findings} == {("race", "warning")}


def test_dividing_by_zero_is_a_warning_even_if_the_result_is_dropped(check, run):
    (finding,) = check("uint q = 7u / i; dst[i] = i > 0u ? float(q) : 0.0;")[1].findings
    assert (finding.severity, finding.cause) == ("warning", "division_by_zero")
    np.testing.assert_array_equal(run("dst[i] = i > 0u ? float(1u / i) : 0.0;"), SOURCE == 1)


def test_any_number_of_findings_leaves_room_for_the_last(check):
    reads = "".join(f"sum += src[i + {256 + n}u];" for n in range(450))
    findings = check(f"float sum = 0.0; {reads} dst[i + 1u] = sum;")[1].findings
    assert (len(findings), findings[-1].cause) == (451, "writes")


def test_robust_buffer_access_2_gives_zeros_but_covers_no_sized_array(run, check):
    robust = Robust(reads=True, writes=True)
    np.testing.assert_array_equal(run("dst[i + 1u] = src[i + 255u];", robust=robust), 255 * (SOURCE == 1))
    sized = "layout(binding = 0) readonly buffer Sized { float four[4]; };"
    (finding,) = check("dst[i] = four[me];", sized, robust=robust)[1].findings
    assert "[4], which has 4 elements" in finding.message


def test_every_fault_is_found_in_one_run(check):
    report = check("tile[me] = src[i + 1u]; dst[i] = tile[me ^ 1u] + float(7u / i); if (me < 9u) barrier();")[1]
    assert {fault.kind for fault in report.findings} == {"out_of_bounds", "race", "undefined", "barrier"}


def test_robust_access_excuses_only_stray_reads_of_buffers(check):
    report = check(
        "dst[i + 1u] = src[i + 9u]; tile[me] = 1.0; barrier(); flags[i] = uint(tile[me + 1u]);",
        robust=Robust(reads=True),
    )[1]
    assert sorted((fault.severity, fault.kind, fault.names) for fault in report.findings) == [
        ("error", "out_of_bounds", ("dst",)),
        ("error", "out_of_bounds", ("tile",)),
        ("warning", "portability", ("src", "dst")),  # it counts on the stray reads to give zero
    ]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("dst[i] = i < 255u ? src[i + 1u] : 0.0;", np.roll(SOURCE, -1)),
        ("tile[me] = src[i]; dst[i] = tile[me];", SOURCE),
        ("tile[me] = src[i]; subgroupBarrier(); dst[i] = tile[me ^ 1u];", np.arange(256) ^ 1),
        (
            "tile[me] = src[i]; subgroupBarrier(); float v = tile[me ^ 1u]; subgroupBarrier();"
            "tile[me] += v; barrier(); dst[i] = tile[me ^ 64u];",
            (np.arange(256) ^ 64) + (np.arange(256) ^ 65),
        ),
        ("float v = tile[me]; dst[i] = i < 999u + uint(src[0]) ? 2.0 : v;", 2),
        ("uint bits = count & 0xff00u | me; dst[i] = float(bits & 0xffu);", SOURCE % 128),
        ("atomicMin(count, me); barrier(); dst[i] = count + 1u;", 1),
        ("atomicMax(count, ~me); barrier(); dst[i] = count >> 30;", 3),
        ("dst[i] = subgroupAnd(count | 0xffu) & 0xffu;", 255),
        ("dst[i] = subgroupAnd(me % 32u == 9u ? 0u : count);", 0),
        ("dst[i] = subgroupOr(count << 8 | me) & 31u;", 31),
        ("dst[i] = subgroupInclusiveXor(count << 8 | 1u) & 0xffu;", 1 - SOURCE % 2),
        ("dst[i] = float(subgroupOr(me % 32u == 9u || count > 7u));", 1),
        ("uint r = 1u << me; dst[i] = mix(1.0, float(r), me < 2u);", 1 + (SOURCE % 128 == 1)),
        ("float v = 1.0; if (tile[me] > 0.0) v = src[i]; dst[i] = src[0] == 0.0 ? 2.0 : v;", 2),
        ("float own[2] = {1, 2}; if (tile[me] > 0.0) own[me & 1u] = src[i]; dst[i] = own[~me & 1u];", 2 - SOURCE % 2),
        (
            "if (me < 4u) { uint seen = atomicOr(count, 0u), old; do { old = seen;"
            "seen = atomicCompSwap(count, old, bitfieldInsert(old, 1u, 8 * int(me), 8)); } while (seen != old); }"
            "barrier(); dst[i] = count == 0x01010101u ? 5.0 : 0.0;",
            5,
        ),
        ("vec2 v; v.x = src[i]; dst[i] = (v * 2.0).x;", SOURCE * 2),
        ("flags[i] = i; memoryBarrierBuffer(); barrier(); dst[i] = flags[i ^ 64u];", np.arange(256) ^ 64),
        (
            f"if (i == 0u) {{ flags[1] = 7u; atomicStore(flags[0], 1u, {DEVICE_BUFFER}, gl_SemanticsRelease); }}"
            f"if (i == 128u && atomicLoad(flags[0], {DEVICE_BUFFER}, gl_SemanticsAcquire) == 1u) dst[0] = flags[1];",
            7 * (SOURCE == 0),
        ),
        (
            "flags[i + 1u] = i; memoryBarrierBuffer(); barrier(); if (me == 0u) count = atomicAdd(flags[0], 1u);"
            "barrier(); if (count == 1u) { memoryBarrierBuffer(); dst[me] = flags[me + 1u] + flags[me + 129u]; }",
            (2 * SOURCE + 128) * (SOURCE < 128),
        ),
        ("if (gl_WorkGroupID.x == 0u) return; tile[me] = 1.0; barrier(); dst[i] = tile[me ^ 64u];", SOURCE >= 128),
        (
            "for (uint n = 0u; n <= gl_WorkGroupID.x; ++n) { tile[me] = n; barrier(); dst[i] = tile[0]; barrier(); }",
            SOURCE >= 128,
        ),
    ],
)
def test_correct_code_raises_no_alarm(run, body, expected):
    np.testing.assert_array_equal(run(body), expected)


@pytest.mark.parametrize(
    ("update", "is_settled"),
    [("Min(n, -2147483647 - 1)", True), ("Max(n, 2147483647)", True), ("Min(n, 0)", False), ("Max(n, -1)", False)],
)
def test_only_the_end_of_its_range_settles_an_unwritten_signed_integer(check, update, is_settled):
    report = check(f"atomic{update}; barrier(); dst[i] = n;", "shared int n;")[1]
    assert [fault.kind for fault in report.findings] == ([] if is_settled else ["undefined"])


@pytest.mark.parametrize("robust", [False, True])
def test_an_atomic_outside_its_image_changes_no_texel(robust):
    built = compiled("""#version 450
        layout(local_size_x = 8) in;
        layout(binding = 0, r32ui) uniform uimage2D bins;
        void main() { imageAtomicAdd(bins, ivec2(gl_LocalInvocationIndex, 0), 1u); }""")
    bins = np.zeros(3, np.uint32)
    image = Resource("bins", Storage(bins.view(np.uint8)), format=IMAGE_FORMATS["r32ui"], extent=(3, 1))
    dispatch = EmulatedDispatch(built.spirv, (1, 1, 1), {(0, 0): [image]})
    report = emulate(dispatch, EmulatorOptions(8, robust=Robust(images=robust)))
    assert bins.tolist() == [1, 1, 1]
    assert [fault.kind for fault in report.findings] == ([] if robust else ["out_of_bounds"])


def test_a_butterfly_that_assumes_32_lanes_is_wrong_at_64(run):
    body = "float v = src[i]; for (uint d = 16u; d > 0u; d /= 2u) v += subgroupShuffleXor(v, d); dst[i] = subgroupAdd(src[i]) - v;"
    assert not run(body, width=32).any()
    assert run(body, width=64).all()


@pytest.mark.parametrize("width", [4, 8, 16, 32, 64, 128])
def test_an_early_return_leaves_the_reduction_and_a_second_one_runs_in_subgroup_zero(run, width):
    got = run("if (i >= 100u) return; dst[i] = subgroupAdd(1.0);", width=width)
    np.testing.assert_array_equal(got[:100], np.minimum(width, 100 - np.arange(100) // width * width))
    body = """float v = subgroupAdd(src[i]);
        if (subgroupElect()) tile[gl_SubgroupID] = v;
        barrier();
        if (gl_SubgroupID == 0u) {
            v = 0.0;
            for (uint n = gl_SubgroupInvocationID; n < gl_NumSubgroups; n += gl_SubgroupSize) v += tile[n];
            v = subgroupAdd(v);
            if (subgroupElect()) dst[gl_WorkGroupID.x] = v;
        }"""
    np.testing.assert_array_equal(run(body, width=width, threads=100)[:2], [SOURCE[:100].sum(), SOURCE[100:200].sum()])


def test_a_function_that_never_returns_is_an_endless_loop_only_where_it_is_called(check, run):
    body = "if (i == {}u) spin(); else dst[i] = 1.0; dst[i] += 1.0;".format
    spin = "layout(binding = 2) buffer Own { uint own; }; void spin() { uint n = 0u; while (true) own = ++n; }"
    assert (run(body(999), spin) == 2).all()
    assert [finding.kind for finding in check(body(5), spin, steps=5000)[1].findings] == ["endless"]


def test_too_much_honest_work_is_not_called_endless(run):
    with pytest.raises(OverBudget, match="5,000 workgroups"):
        run(
            "float v = 0.0; for (uint n = 0u; n < 50u; ++n) v += src[n]; if (i == 0u) dst[0] = v;",
            groups=5000,
            steps=5000,
        )


def test_what_is_not_implemented_is_named(run):
    with pytest.raises(Unsupported, match="cube images"):
        run("dst[i] = imageLoad(sky, ivec3(i)).x;", "layout(set = 1, binding = 0, r32f) uniform imageCube sky;")


def test_fma_rounds_once_unless_inexact(run):
    # The product lies just short of half way between two floats, which rounding through double would lose.
    a, b, c = source = np.array([2**-12 * (1 + 2**-23), 2**-12 * (1 - 2**-23), 1 + 2**-23], np.float32)
    assert Fraction(float(a)) * Fraction(float(b)) < Fraction(1, 2**24)
    body = "if (i == 0u) dst[0] = fma(src[0], src[1], src[2]);"
    assert run(body, source=source)[0] == c
    assert run(body, source=source, deviations=frozenset([Deviation.FMA]))[0] == a * b + c != c


def test_inexact_division_multiplies_by_a_reciprocal(run):
    source = np.random.default_rng(0).uniform(1, 2, 256).astype(np.float32)
    body = "dst[i] = src[i] / src[i ^ 1u];"
    divisors = source[np.arange(256) ^ 1]
    np.testing.assert_array_equal(run(body, source=source), source / divisors)
    np.testing.assert_array_equal(
        run(body, source=source, deviations=frozenset([Deviation.DIVISION])), source * (1 / divisors)
    )
    assert (source / divisors != source * (1 / divisors)).any()


VULKAN_MODEL = "#pragma use_vulkan_memory_model\n"
RELEASE = f"{DEVICE_BUFFER}, gl_SemanticsAcquireRelease"


def hand_over(qualifiers, counter="flags[0]", semantics=RELEASE):
    """Each workgroup writes a part, and the last to count itself reads them all."""
    return f"""#version 450\n#extension GL_KHR_memory_scope_semantics : require\n{qualifiers[0]}
        layout(binding = 0) {qualifiers[1]} buffer Parts {{ coherent uint own; {qualifiers[2]} uint parts[]; }};
        layout(binding = 1) coherent buffer Flags {{ uint flags[]; }};
        void main() {{
            parts[gl_WorkGroupID.x] = 1u;
            if (atomicAdd({counter}, 1u, {semantics}) == 1u) {{ flags[1] = parts[0] + parts[1]; {counter} = 0u; }}
        }}"""


@pytest.mark.parametrize(
    ("text", "is_race"),
    [
        (hand_over(["", "", "coherent"]), False),
        (hand_over(["", "", ""], "own"), True),
        (hand_over([VULKAN_MODEL, "", "workgroupcoherent"]), True),
        (hand_over([VULKAN_MODEL, "", "devicecoherent"]), False),
        (
            hand_over(
                [VULKAN_MODEL, "", "workgroupcoherent"],
                semantics=f"{RELEASE} | gl_SemanticsMakeAvailable | gl_SemanticsMakeVisible",
            ),
            False,
        ),
    ],
    ids=range(5),
)
def test_a_handover_needs_its_own_member_coherent_across_the_device(text, is_race):
    arrays, report = checked(Dispatch(compiled(text), [np.zeros(3, "u4"), np.zeros(2, "u4")], (2, 1, 1)))
    assert arrays[1].tolist() == [0, 2]
    assert ["only if it is `coherent`" in fault.message for fault in report.findings] == [True] * is_race


def test_an_atomic_whose_result_is_ignored_acquires_nothing(check):
    body = f"flags[i + 1u] = 1u; atomicAdd(flags[0], 1u, {RELEASE}); if (i == 1u) dst[0] = flags[1];"
    (fault,) = check(body, threads=1)[1].findings
    assert "atomics do so only with a release and an acquire" in fault.message


def test_under_the_vulkan_memory_model_a_barrier_orders_only_coherent_buffers(check, run):
    body = "{0}[i] = i; memoryBarrierBuffer(); barrier(); if (me == 0u) flags[256u + i] = uint({0}[i + 1u]);".format
    assert "orders only what is `coherent`" in check(body("dst"), VULKAN_MODEL)[1].findings[0].message
    run(body("flags"), VULKAN_MODEL)


@pytest.mark.parametrize(
    "body",
    [
        "dst[i] = (mat2(1, 0, 0, tile[me]) * vec2(src[i], 1)).x;",
        "uvec2 carry; dst[i] = uaddCarry(uvec2(i, floatBitsToUint(tile[me])), uvec2(0), carry).x + carry.x;",
        "vec2 whole; vec2 part = modf(vec2(src[i], tile[me]), whole); dst[i] = whole.x + part.x;",
        "if (me < 99u) tile[me] = 1.0; uint n = subgroupBallotExclusiveBitCount(subgroupBallot(tile[me] > 0.0));"
        "dst[i] = me < 99u ? n + i / 32u * 32u : i;",
        "if (me == 0u) count = floatBitsToUint(tile[0]) << 16; barrier(); atomicAdd(count, 1u); barrier();"
        "dst[i] = (count & 255u) - 128u + i;",
    ],
)
def test_padding_that_is_discarded_taints_no_neighbour(run, body):
    np.testing.assert_array_equal(run(body), SOURCE)


@pytest.mark.parametrize(
    ("sizes", "element"), [("[4][6]", "[r][d]"), ("[6][4]", "[d][r]"), ("[24]", "[r * 6u + d]"), ("[24]", "[d * 4u + r]")]
)  # fmt: skip
@pytest.mark.parametrize("is_taken", [False, True])
def test_a_loop_under_an_undefined_branch_spoils_only_the_row_that_it_would_write(check, sizes, element, is_taken):
    def findings(row, column):
        each_row, each_column = "for (uint r = 0u; r < 4u; ++r)", "for (uint d = 0u; d < 6u; ++d)"
        body = f"""float rows{sizes}; {each_row} {each_column} rows{element} = src[i];
            if (me < 4u && me != 2u) tile[me] = 1.0; barrier();
            {each_row} if ((tile[r] > 0.5) != {str(is_taken).lower()}) {each_column} rows{element} *= 2.0;
            uint r = {row}u, d = {column}u; dst[i] = rows{element};"""
        return [finding.kind for finding in check(body)[1].findings]

    assert findings(1, 5) == findings(3, 0) == []
    assert findings(2, 0) == findings(2, 5) == ["undefined"]


def test_an_undefined_constant_expression_is_named(check):
    declarations = "layout(constant_id = 0) const uint BITS = 32u; const uint MASK = (1u << BITS) - 1u;"
    (fault,) = check("float unused = sqrt(-src[i]); dst[i] = i < 999u ? float(i & MASK) : unused;", declarations)[
        1
    ].findings
    assert "a shift by the width" in fault.message


def test_an_integer_is_rounded_once_on_its_way_to_f16(run):
    numbers = np.resize(np.array([3, 2049, 2051, -4099, 65519, 65520, 2**24 + 1, 1 - 2**31], np.int32), 256)
    extension = "#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require"
    found = run("dst[i] = float(float16_t(floatBitsToInt(src[i])));", extension, source=numbers.view(np.float32))
    assert found[:8].tolist() == [3, 2048, 2052, -4100, 65504, np.inf, np.inf, -np.inf]
