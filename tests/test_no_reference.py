"""Verifying a project whose host sets the constants, with cases that only name their outputs."""

import subprocess
import sys

import numpy as np
import pytest

from shadergen import ArgumentError, SelectionError
from shadergen.runtime import load

GLSL = """#version 450
#extension GL_KHR_shader_subgroup_basic : require
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint ROWS = 1u;
layout(binding = 0) readonly buffer Source { float src[]; };
layout(binding = 1) writeonly buffer Destination { float dst[]; };
layout(push_constant) uniform Push { uint never_read; float factor; };
shared float tile[ROWS * gl_WorkGroupSize.x];
void main() {
    uint i = gl_GlobalInvocationID.x, me = gl_LocalInvocationIndex;
    tile[me * ROWS] = src[i];
    barrier();
    dst[i] = tile[(gl_WorkGroupSize.x - 1u - me) * ROWS] * factor EXTRA;
}
"""
CASES = """
    args = {"src": rng.random(128, np.float32), "factor": 2.0}
    yield Case("a", groups=2, args=args, outputs={"dst": (128, "f4")}, constants={0: 64, "ROWS": 2})
"""


def kernel(project, extra="", toml="", cases=CASES, **options):
    project.kernel(toml, GLSL.replace("EXTRA", extra), cases, **options)


def variants(project, *flags, status=0):
    return {v["name"]: v for v in project.json("verify", *flags, status=status)["variants"]}


def test_what_the_host_sets_is_never_shown_as_a_fact(project):
    kernel(project)
    assert "set by the host, with id 0 (by default 1 x 1 x 1)" in project.run("show", "k").out
    assert project.manifest().variants[0].depends_on_host == {
        "local_size": (0,),
        "tile": (0,),
        "shared_bytes": (0, 1),
        "arrays": (0, 1),
    }
    out = project.run("list-variants", "--profile", "minimum").out
    assert "depends: the host's constants set the local size and shared memory" in out
    assert "0 run on Vulkan 1.1's minimum, and 1 may" in out


def test_a_caller_sets_constants_by_name_or_id_and_fit_is_checked_with_them(project, device):
    kernel(project)
    project.run("build")
    x, y = np.arange(64, dtype="f4"), np.zeros(64, "f4")
    with load("build", device) as lib:
        reverse = lib.kernel("k", ROWS=3, constants={0: 32})
        assert (reverse.variant.local_size, reverse.variant.shared_bytes) == ((32, 1, 1), 384)
        reverse(64, src=x, dst=y, factor=1.0)
        np.testing.assert_array_equal(y, x.reshape(2, 32)[:, ::-1].flat)
        reverse.dispatch(1, src=x, dst=y, factor=1.0, constants={0: 64})
        np.testing.assert_array_equal(y, x[::-1])
        with pytest.raises(SelectionError, match=r"maxComputeSharedMemorySize is .*needs 25600000"):
            lib.kernel("k", ROWS=100_000, constants={0: 64})
        with pytest.raises(ArgumentError, match="gives an array no elements"):
            lib.kernel("k", ROWS=0)
        with pytest.raises(ArgumentError, match="no constant 9"):
            lib.kernel("k", constants={9: 1})


def test_a_case_with_no_reference_is_checked_and_never_passed(project):
    kernel(project)
    assert variants(project, "--strict")["k"]["status"] == "checked"
    kernel(project, "+ tile[1]")
    assert [finding["kind"] for finding in variants(project, status=1)["k"]["findings"]] == ["undefined"]


@pytest.mark.slow
def test_a_disagreement_names_the_odd_one_out(project):
    kernel(project, "+ float(gl_SubgroupSize == 64u)")
    assert "the emulator at width 64 is the odd one out" in variants(project, status=1)["k"]["reason"]
    kernel(project, "+ {{ mode + (unroll == 2) }}", 'tunable = ["unroll"]\n[axes]\nmode = [0, 5]\nunroll = [1, 2, 4]')
    results = variants(project, status=1)
    assert [name for name, v in results.items() if v["status"] != "checked"] == ["k_mode0_unroll2", "k_mode5_unroll2"]
    assert (
        "k_mode0_unroll2 is the odd one out against k_mode0_unroll1, k_mode0_unroll4"
        in results["k_mode0_unroll2"]["reason"]
    )


@pytest.mark.slow
def test_against_says_what_changed_and_runs_only_that_twice(project):
    kernel(project, "+ {{ n }}", "[axes]\nn = [0, 1, 2, 3]")
    project.run("build", "--out", "before")
    (project / "before" / project.manifest("before").variants[0].spirv).unlink()  # running it would fail
    kernel(project, "+ {{ [0, '1.0000002', 'float(double(factor) * 4.0lf)', 0, 4][n] }}", "[axes]\nn = [0, 1, 2, 4]")
    outcome = project.json("verify", "--against", "before", status=1)
    same, close, different, new = outcome["variants"]
    assert (outcome["gained"], outcome["lost"], same["changes"], new["status"]) == (["k_n4"], ["k_n3"], [], "checked")
    assert (close["status"], close["changes"][0][:36]) == ("checked", "outputs: changed within their bounds")
    assert "differs from before: dst[" in different["reason"]
    assert "requirements: now needs shaderFloat64" in different["changes"]
    project.edit("templates/k.comp.j2", "uint never_read;", "uvec2 never_read;")
    assert (
        "interface: push member factor is f32 at 8, was f32 at 4"
        in project.run("verify", "k_n1", "--against", "before").out
    )


def test_against_never_passes_without_comparing(project):
    kernel(project)
    project.run("build", "--out", "before")
    assert "the folder that this command rebuilds" in project.run("verify", "--against", "build", status=1).err
    project.edit("templates/k.comp.j2", "src[", "renamed[")
    project.edit("templates/k.comp.j2", "* factor", "+ factor")
    project.edit("templates/k.py", '"src"', '"renamed"')
    assert "before could not run the cases" in project.run("verify", "--against", "before", status=1).out


def test_against_fails_a_kernel_of_which_nothing_is_compared_and_nothing_has_a_reference(project):
    kernel(project, toml="axes.n = [1]")
    project.run("build", "--out", "before")
    kernel(project, "+ 2.0", name="new")
    project.run("verify", "--emulate", "--against", "before")
    kernel(project, "+ 1.0", "axes.n = [2]")
    assert "no output of k could be compared" in project.run("verify", "--emulate", "--against", "before", status=1).err


@pytest.mark.slow
def test_rivals_must_agree_in_shards_in_pytest_and_in_tuning_too(project):
    kernel(project, "+ {{ n }}", 'tunable = ["n"]\naxes.n = [0, 1]')
    assert "disagrees with" in project.run("verify", "--emulate", "--shard", "1/2", status=1).out
    assert variants(project, "--emulate", "--shard", "2/2") == {}
    command = [sys.executable, "-m", "pytest", "--shadergen-args=--emulate"]
    assert "disagrees with" in subprocess.run(command, capture_output=True, text=True).stdout
    tuned = project.json("tune", status=1)
    assert tuned["choices"] == [] and "disagrees with" in tuned["rejected"]["k_n0"]


def test_a_first_cases_file_suits_buffers_updated_in_place_and_addresses(project):
    head = "#version 450\n#extension GL_EXT_buffer_reference : require\n"
    buffers = "layout(binding = 0) buffer A { float a[]; }; layout(binding = 1) buffer B { float b[]; };"
    address = "layout(buffer_reference) buffer F { float at[]; }; layout(push_constant) uniform P { F p; };"
    project.kernel(glsl=f"{head}{buffers}{address} void main() {{ a[0] += 1.0; b[0] += a[1]; p.at[0] *= 2.0; }}")
    project.run("cases", "k")
    assert variants(project)["k"]["status"] == "checked"


def test_kernels_share_a_cases_file_that_sees_their_defines(project):
    for name in ("2", "3"):
        kernel(
            project,
            "* TIMES",
            f'cases = "../all.py"\ndefines = {{ TIMES = {name} }}',
            None,
            name=f"k{name}",
            suffix="comp",
        )
    expected = 'expected={"dst": args["src"].reshape(2, 64)[:, ::-1] * 2 * int(variant.defines["TIMES"])}'
    head = "import numpy as np\nfrom shadergen.verify import Case\ndef cases(variant, rng):"
    project.write({"all.py": head + CASES.replace('outputs={"dst": (128, "f4")}', expected)})
    assert [v["status"] for v in variants(project).values()] == ["passed", "passed"]


def test_constants_stand_on_entries_and_in_the_project_file_and_share_an_output(project):
    toml = """
        output = "{{ entry }}.spv"
        [constants]
        ONLY_IN_B = 5
        [[variants]]
        name = "a"
        constants = { ROWS = [1, 2] }
        [[variants]]
        name = "b"
        defines = { B = 1 }
        constants = { THREADS = 32 }
    """
    glsl = GLSL.replace("EXTRA", "").replace(
        "shared ", "#ifdef B\nlayout(constant_id = 4) const int ONLY_IN_B = 0;\n#endif\nshared "
    )
    project.kernel(toml, glsl, suffix="comp")
    project.write({"shadergen.toml": "[constants]\nTHREADS = { id = 0, value = 16 }\nNOWHERE = 1"})
    project.run("build")
    assert [(v.name, v.output, v.local_size[0], v.shared_bytes) for v in project.manifest().variants] == [
        ("a_rows1", "a.spv", 16, 64),
        ("a_rows2", "a.spv", 16, 128),
        ("b", "b.spv", 32, 128),
    ]
    assert "a_rows2" in project.run("list-variants").out
    project.edit("templates/k.toml", "ONLY_IN_B", "ONLY_IN_C")
    assert "the shader has no constant named ONLY_IN_C" in project.run("build", status=1).err


def test_a_first_cases_file_runs_once_it_has_the_hosts_values(project):
    kernel(project, cases=None)
    project.run("cases", "k")
    project.edit("templates/k.py", "0: 1,", "0: 128,")
    project.edit("templates/k.py", "N = 1024", "N = 128")
    assert variants(project)["k"]["status"] == "checked"
    assert "would replace" in project.run("cases", "k", status=1).err


def test_a_first_cases_file_also_serves_a_variant_that_is_added_later(scale):
    (scale / "templates/scale.py").unlink()
    scale.run("cases", "scale")
    scale.edit("templates/scale.toml", "[128, 64]", "[128, 64, 32]")
    assert "6 checked" in scale.run("verify", "--strict", "--emulate").out
