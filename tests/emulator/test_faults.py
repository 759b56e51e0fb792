"""What a GPU hides and the emulator reports, and the correct code next to it that it must let pass."""

from fractions import Fraction

import numpy as np
import pytest
from single import Dispatch, compiled, emulated

from shadergen.emulator._faults import Fault, OverBudget, Unsupported

SOURCE = np.arange(256, dtype=np.float32)


@pytest.fixture(params=[False, True], ids=["unoptimised", "optimised"])
def run(request):
    def run(body, declarations="", width=32, threads=128, groups=2, source=SOURCE, **settings):
        text = f"""#version 450
        #extension GL_KHR_shader_subgroup_arithmetic : require
        #extension GL_KHR_shader_subgroup_shuffle : require
        {declarations}
        layout(local_size_x = {threads}) in;
        layout(binding = 0) readonly buffer Source {{ float src[]; }};
        layout(binding = 1) buffer Destination {{ float dst[]; }};
        shared float tile[128];
        shared uint count;
        void main() {{ uint i = gl_GlobalInvocationID.x, me = gl_LocalInvocationIndex; {body} }}"""
        dispatch = Dispatch(compiled(text, request.param), [source, np.zeros(256, np.float32)], (groups, 1, 1))
        return emulated(dispatch, width, **settings)[1]

    return run


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("dst[i] = src[i + 1u];", r"read of src\[256\] by invocation \(127, 0, 0\) of workgroup \(1, 0, 0\).*256 el"),
        ("dst[i] = src[i - 1u];", r"read of src\[-1\] by invocation \(0, 0, 0\) of workgroup \(0, 0, 0\)"),
        ("dst[i * 2u] = 1.0;", r"write of dst\[256\] by invocation \(0, 0, 0\) of workgroup \(1, 0, 0\)"),
        ("tile[me + 1u] = 1.0; barrier(); dst[i] = tile[1];", r"write of tile\[128\] by invocation \(127, 0, 0\)"),
        ("float own[4] = {1, 2, 3, src[i]}; dst[i] = own[me % 5u];", r"read of own\[4\] by invocation \(4, 0, 0\)"),
        (
            "if (i == 200u) return; barrier(); dst[i] = 1.0;",
            r"127 of the 128 .* \(1, 0, 0\) .* invocation \(72, 0, 0\)",
        ),
        ("for (uint n = 0u; n < me / 64u + 1u; ++n) barrier();", "only 64 of the 128 invocations"),
        ("tile[me] = src[i]; dst[i] = tile[me ^ 1u];", r"race on shared tile\[1\]: invocation \(0, 0, 0\) .* reads"),
        ("tile[me] = 1.0; barrier(); dst[i] = tile[me ^ 1u]; tile[me] = src[i] + 2.0;", "writes it, and .* read it"),
        ("tile[me / 2u] = src[i]; barrier(); dst[i] = tile[0];", r"tile\[0\].*writes it, and .* wrote it"),
        ("tile[me] = src[i]; subgroupBarrier(); dst[i] = tile[me ^ 32u];", r"race on shared tile\[32\]"),
        ("tile[me] = src[i]; memoryBarrierShared(); dst[i] = tile[me ^ 1u];", "race on shared tile"),
        ("count = 0u; atomicAdd(count, 1u);", "race on shared count.*atomically updates"),
        ("if (me == 0u) count = 0u; atomicAdd(count, 1u);", "race on shared count.*atomically updates"),
        ("if (me == 0u) count = 0u; barrier(); atomicAdd(count, 1u); dst[i] = count;", "atomically updated"),
        ("while (src[i] == 200.0) dst[i] += 1.0;", r"endless loop: invocation \(72, 0, 0\) of workgroup \(1, 0, 0\)"),
    ],
)
def test_a_fault_names_the_place_and_the_invocation(run, body, message):
    with pytest.raises(Fault, match=message):
        run(body, steps=5000)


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
        ("count = 3u; dst[i] = count;", 3),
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
    "body",
    [
        "dst[i] = tile[me];",
        "float own[2]; own[me & 1u] = 1.0; dst[i] = own[~me & 1u];",
        "dst[i] = max(tile[me], 1.0);",
        "if (me % 2u == 0u) dst[i] = dst[i + 1u] = subgroupShuffleXor(src[i], 1u);",
        "dst[i] = subgroupShuffle(src[i], 32u + me);",
    ],
)
def test_undefined_values_are_poison(run, body):
    assert np.isnan(run(body)).all()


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


def test_too_much_honest_work_is_not_called_endless(run):
    with pytest.raises(OverBudget, match="5,000 workgroups"):
        run("float v = 0.0; for (uint n = 0u; n < 50u; ++n) v += src[n]; dst[me] = v;", groups=5000, steps=5000)


def test_an_unknown_instruction_is_named(run):
    with pytest.raises(Unsupported, match="OpImageRead"):
        run("dst[i] = imageLoad(picture, ivec2(i)).x;", "layout(binding = 2, r32f) uniform image2D picture;")


def test_fma_rounds_once_unless_inexact(run):
    # The product lies just short of half way between two floats, which rounding through double would lose.
    a, b, c = source = np.array([2**-12 * (1 + 2**-23), 2**-12 * (1 - 2**-23), 1 + 2**-23], np.float32)
    assert Fraction(float(a)) * Fraction(float(b)) < Fraction(1, 2**24)
    body = "dst[0] = fma(src[0], src[1], src[2]);"
    assert run(body, source=source)[0] == c
    assert run(body, source=source, inexact=True)[0] == a * b + c != c


def test_inexact_division_multiplies_by_a_reciprocal(run):
    source = np.random.default_rng(0).uniform(1, 2, 256).astype(np.float32)
    body = "dst[i] = src[i] / src[i ^ 1u];"
    divisors = source[np.arange(256) ^ 1]
    np.testing.assert_array_equal(run(body, source=source), source / divisors)
    np.testing.assert_array_equal(run(body, source=source, inexact=True), source * (1 / divisors))
    assert (source / divisors != source * (1 / divisors)).any()
