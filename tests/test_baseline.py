"""A baseline lets known findings pass, and no others."""

import sys

import pytest
import tomli
from projects import ROOT, glslc

SHADER = """#version 450
layout(local_size_x = 4) in;
layout(constant_id = 0) const uint PAST = 4;
layout(binding = 0) buffer Out { uint values[]; };
layout(push_constant) uniform Push { uint amount; };
void main() {
    uint i = gl_LocalInvocationIndex, sum = 0u;
    sum += values[i + PAST];
    i = i % 4u;
    values[i] = sum + values[i] * amount;
}
"""
CASES = 'yield Case("a", 4, {"values": np.ones(4, "u4"), "amount": 2}, expected={"values": np.full(4, 2, "u4")})'
KNOWN = "    sum += values[i + PAST];\n"


@pytest.fixture
def verify(project):
    project.kernel("constants.PAST = [4, 8]", SHADER, CASES, suffix="comp")

    def run(*flags, status=0):
        return project.run("verify", "--emulate", "--baseline", "known.toml", *flags, status=status).out

    run("--update-baseline")
    return run


def test_the_file_reviews_well_and_stays_as_it_is(project, verify):
    (entry,) = tomli.loads(text := (project / "known.toml").read_text())["finding"]
    assert (entry["kind"], entry["places"]) == (
        "out_of_bounds",
        [{"file": "templates/k.comp", "source": KNOWN.strip()}],
    )
    assert "2 passed" in (out := verify("--widths", "8")) and "; 1 known;" in out
    verify("--update-baseline", "--seed", "5")
    assert (project / "known.toml").read_text() == text and "format = 1\n" in text


@pytest.mark.slow
def test_an_entry_survives_moved_lines_other_constants_and_other_edits(project, verify):
    project.edit(
        "templates/k.comp", KNOWN, "    // A comment.\n\n    sum *= 2u;\n        sum += values[i+PAST];  // known\n"
    )
    project.write({"templates/k.toml": "constants.PAST = [100]"})
    project.write({"known.toml": (project / "known.toml").read_text().replace("\n", "\r\n").encode("utf-8-sig")})
    assert "did not occur" not in verify()


@pytest.mark.parametrize("fault", ["    sum += values[i + 9u];\n", KNOWN, "    values[i + PAST] = 1u;\n"])
@pytest.mark.slow
def test_it_never_covers_another_fault_in_the_same_shader(project, verify, fault):
    project.edit("templates/k.comp", "    i = i % 4u;\n", "    i = i % 4u;\n" + fault)
    assert "; 1 error, 1 known;" in verify(status=1)


@pytest.mark.slow
def test_of_two_lines_that_read_alike_it_knows_only_the_one_that_was_at_fault(project, verify):
    def write(first, second):
        twins = f"    i = {first};\n    sum += values[i] / 2u;\n    i = {second};\n    sum += values[i] / 2u;\n    i = gl_LocalInvocationIndex;\n"
        project.write(
            {"templates/k.comp": SHADER.replace(KNOWN, twins).replace("sum = 0u;", "sum = PAST / 100u, j = i;")}
        )

    write("j + PAST", "j")
    verify("--update-baseline")
    write("j", "j + 9u")
    assert "1 of the baseline's entries did not occur" in verify(status=1)


def test_it_never_excuses_a_wrong_result(project, verify):
    project.edit("templates/k.comp", "* amount;", "* amount + 1u;")
    assert "0 passed, 2 failed" in verify("--update-baseline", status=1)
    assert "wrong_result" not in (project / "known.toml").read_text()


@pytest.mark.slow
def test_entries_that_are_gone_are_mentioned_and_dropped_but_a_partial_run_keeps_the_others(project, verify):
    project.kernel(glsl=SHADER, cases=CASES, name="other", suffix="comp")
    verify("--update-baseline")
    project.edit("templates/k.comp", "+= values[i + PAST]", "+= PAST / 100u")
    assert f"  out_of_bounds in templates/k.comp at `{KNOWN.strip()}`\n" in verify()
    assert "did not occur" not in verify("other") + verify("--case", "a", "--update-baseline")
    verify("k", "--update-baseline")
    assert [entry["kernel"] for entry in tomli.loads((project / "known.toml").read_text())["finding"]] == ["other"]


@pytest.mark.slow
def test_a_known_finding_hides_no_disagreement_in_the_cases_that_lack_it(project, verify):
    project.kernel(glsl=SHADER, cases=(faulty := CASES.replace("expected=", "outputs=")), suffix="comp")
    project.edit("templates/k.comp", "450\n", "450\n#extension GL_KHR_shader_subgroup_basic : require\n")
    project.edit("templates/k.comp", "* amount;", "* amount + gl_SubgroupSize / 64u;")
    verify("--widths", "16,32,64")
    project.edit("templates/k.py", faulty, faulty + "\n    " + faulty.replace('"a"', '"b"').replace("(4,", "(8,"))
    assert "case 'b': the emulator at width 64 is the odd one out" in verify("--widths", "16,32,64", status=1)


@pytest.mark.slow
def test_a_known_finding_hides_no_fault_of_a_folded_grid(project, verify):
    cases = CASES.replace('"a", 4', '"a", 16').replace("(4,", "(16,")
    glsl = SHADER.replace("gl_LocalInvocationIndex", "gl_GlobalInvocationID.x").replace("i % 4u", "i")
    project.kernel('constants.PAST = [100]\ndispatch.fold = "x"', glsl, cases, suffix="comp")
    assert "when the grid is folded" in verify(status=1)


def test_a_known_finding_hides_no_undefined_value_that_the_optimiser_drops(project, verify):
    project.edit(
        "templates/k.comp", "* amount;\n", "* amount;\n    uint forgotten;\n    if (i == 3u) values[i] = forgotten;\n"
    )
    assert "[undefined]" in verify(status=1)


def test_a_case_that_runs_out_of_budget_after_a_known_finding_is_unfinished(project, verify):
    project.kernel("", SHADER, CASES.replace('"a", 4', '"a", 4_000_000'), suffix="comp")
    project.edit("templates/k.comp", "    i = i % 4u;\n", "    if (gl_WorkGroupID.x > 0u) return;\n")
    assert "0 passed, 0 failed, 1 unfinished" in verify("--max-steps", "200", "--strict", status=1)


@pytest.mark.slow
def test_a_kernel_whose_cases_stop_at_an_error_keeps_its_entries(project, verify):
    text = (project / "known.toml").read_text()
    project.edit("templates/k.py", "np.ones", "np.once")
    assert "did not occur" not in verify(status=1)
    verify("--update-baseline", status=1)
    assert (project / "known.toml").read_text() == text


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (None, "add --update-baseline"),
        ("format = 2", "upgrade shadergen"),
        ("<<<<<<< HEAD", "known.toml:1: error: not a baseline"),
        ("[axes]", "not a baseline"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_and_never_replaced(project, text, words):
    project.kernel("", SHADER, CASES, suffix="comp")
    project.write({"known.toml": text} if text else {})
    assert words in project.run("verify", "--baseline", "known.toml", *["--update-baseline"] * bool(text), status=1).err
    assert not text or (project / "known.toml").read_text() == text


@pytest.mark.slow
def test_with_no_project_a_stripped_modules_entry_survives_another_gpu_and_added_float_controls(project):
    def run(glsl, profile, *flags, patch=b"", status=0):
        project.write({"k.comp": glsl})
        spirv = glslc("-O", "--target-env=vulkan1.1", "k.comp")
        project.write({"k.spv": spirv[:20] + patch + spirv[20:]})
        host = sys.executable, ROOT / "tests/vulkan_host.py", "k.spv", "add"
        return project.run("run", "--as", profile, "--baseline", "known.toml", *flags, "--", *host, status=status).out

    run(SHADER, "nvidia", "--update-baseline")
    capability = (2 << 16 | 17).to_bytes(4, "little") + (1).to_bytes(4, "little")
    assert run(SHADER, "amd-gcn", patch=capability).endswith("; 1 known\n")
    assert "1 error" in run(SHADER.replace("i + PAST", "i + 2u * PAST"), "nvidia", status=1)
