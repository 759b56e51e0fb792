"""Searches find the sizes at which a kernel goes wrong, shrink them, and name them so that they can be replayed."""

import shlex

import pytest
from projects import shader

SHADER = """#version 450
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer A { uint src[]; };
layout(binding = 1) writeonly buffer B { uint dst[]; };
layout(push_constant) uniform P { uint batches, n, twice; };
void main() {
    uint i = gl_GlobalInvocationID.x, at = gl_WorkGroupID.y * n + i;
    if (i >= n) return;
    dst[at] = (src[at] << twice) + uint(FAULT);
}
"""
CASES = """
import numpy as np
from shadergen.verify import Case, search

@search(batches=(1, 4), n=(1, 5000), mode=["once", "twice"])
def copy(variant, rng, batches, n, mode):
    x, twice = rng.integers(0, 1000, (batches, n), np.uint32), int(mode == "twice")
    return Case("any", (n, batches), {"src": x, "batches": batches, "n": n, "twice": twice}, {"dst": x << twice})
"""


def kernel(project, fault="false", cases=CASES, toml=""):
    project.kernel(toml, SHADER.replace("FAULT", fault))
    project.write({"templates/k.py": cases})


def findings(project, *flags):
    return project.json("verify", *flags, status=1)["variants"][0]["findings"]


@pytest.mark.parametrize(
    ("fault", "smallest"),
    [
        ("n % 2 == 1 && n > 1 && gl_WorkGroupID.y == 1", "batches=2, n=3, mode='once'"),
        ("n % 64 == 0 && twice == 1", "batches=1, n=64, mode='twice'"),
        ("n % 64 == 1 && n > 65", "batches=1, n=129, mode='once'"),
        ("n % 96 == 0 && batches > 2", "batches=3, n=96, mode='once'"),
        ("n > 4321", "batches=1, n=4322, mode='once'"),
    ],
)
def test_a_fault_at_some_sizes_is_found_and_shrunk(project, fault, smallest):
    kernel(project, fault)
    (found,) = findings(project, "--emulate")
    assert (found["kind"], found["line"], found["case"]) == ("wrong_result", 9, f"copy({smallest})")
    replayed = project.json(*shlex.split(found["replay"])[1:], "--no-cache", status=1)["variants"][0]
    assert (replayed["findings"][0]["message"], replayed["runs"][0]["cases"]) == (found["message"], 1)


def test_two_sizes_that_are_both_whole_blocks_are_among_the_first_draws(project):
    kernel(project, "n % 128 == 0 && batches % 128 == 0", CASES.replace("(1, 4)", "(1, 3000)"))
    project.edit("templates/k.comp.j2", "= 64", "= 128")
    (found,) = findings(project, "--emulate", "--draws", "20")
    assert found["case"] == "copy(batches=128, n=128, mode='once')"


@pytest.mark.slow
def test_a_right_kernel_passes_its_draws_and_they_are_cached(project):
    kernel(project)
    assert [run["cases"] for run in project.json("verify")["variants"][0]["runs"]] == [100, 100]
    (run,) = project.json("verify", "--emulate", "--draws", "30")["variants"][0]["runs"]
    assert (run["cases"], run["cases_cached"]) == (30, 30)
    (run,) = project.json("verify", "--emulate", "--draws", "30", "--seed", "1")["variants"][0]["runs"]
    assert run["cases_cached"] == 0


@pytest.mark.slow
def test_each_fault_is_shrunk_though_another_is_known(project):
    kernel(project, "src[at + uint(n % 2 == 1)] > 5000")
    project.run("verify", "--emulate", "--baseline", "known.toml", "--update-baseline")
    project.edit("templates/k.comp.j2", "return;", "return;\n    if (n % 64 == 0) dst[0] = i;")
    found = findings(project, "--emulate", "--baseline", "known.toml")
    assert {(f["kind"], f["case"]) for f in found} == {("race", "copy(batches=1, n=64, mode='once')")}


def test_the_device_alone_searches_too(project):
    kernel(project, "n % 64 == 63")
    (found,) = findings(project, "--no-emulate")
    assert (found["case"], found["on_device"], found["line"]) == ("copy(batches=1, n=63, mode='once')", True, None)


def test_draws_with_no_reference_must_agree_between_variants(project):
    cases = CASES.replace('{"dst": x << twice}', 'outputs={"dst": (x.shape, x.dtype)}')
    kernel(project, "{{ unroll }} == 4 && n % 64 == 0", cases, 'tunable = ["unroll"]\naxes.unroll = [1, 2, 4]')
    statuses = [(v["status"], v["runs"][0]["why"]) for v in project.json("verify", "--emulate", status=1)["variants"]]
    assert statuses == [("checked", None), ("checked", None), ("failed", "disagreement")]


def test_a_shift_by_a_negative_constant_is_no_size_to_aim_at(project):
    kernel(project, "SHIFT >= 0 && n >> SHIFT == 0", toml="constants.SHIFT = [-1]")
    project.edit("templates/k.comp.j2", "void", "layout(constant_id = 0) const int SHIFT = 0;\nvoid")
    assert "3 cases run" in project.run("verify", "--emulate", "--draws", "3").out


def test_another_build_runs_the_same_draws(project):
    kernel(project, cases=CASES.replace('{"dst": x << twice}', 'outputs={"dst": (x.shape, x.dtype)}'))
    project.run("build", "--out", "before")
    project.edit("templates/k.comp.j2", "false", "n % 1000 == 0 && n < 5000")
    (found,) = project.json("verify", "--emulate", "--against", "before", status=1)["variants"]
    assert found["runs"][0]["why"] == "changed"


def test_rejected_draws_do_not_count_and_choices_may_be_anything(project):
    cases = CASES.replace(
        'mode=["once", "twice"]', "mode=[np.uint32, (1, 2)], scale=(0.0, 1.0), step=range(32, 999, 32)"
    )
    cases = cases.replace("mode):", "mode, scale, step):\n    if n % 2:\n        return None")
    kernel(project, "n > 10", cases)
    (found,) = findings(project, "--emulate")
    assert found["case"] == "copy(batches=1, n=12, mode=uint32, scale=0.0, step=32)"
    name = "copy(batches=1, n=4, mode=(1, 2), scale=0.5, step=64)"
    assert "1 case run" in project.run("verify", "--emulate", "--case", name).out


@pytest.mark.parametrize("name", ['copy(n=7,batches=2,mode="twice")', " copy(batches = 2, n = 7, mode=twice)"])
def test_a_case_may_be_named_as_people_type_it(project, name):
    kernel(project, "true")
    assert findings(project, "--emulate", "--case", name)[0]["case"] == "copy(batches=2, n=7, mode='twice')"


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("copy(n=7)", "it needs the values of batches, n, mode"),
        ("copy(batches=9, n=7, mode='once')", "batches goes from 1 to 4, and is not 9"),
        ("copy(batches=1, n=7, mode='thrice')", "mode is one of 'once', 'twice'"),
    ],
)
def test_a_name_that_is_no_case_says_why(project, name, words):
    kernel(project)
    assert words in project.run("verify", "--emulate", "--case", name, status=1).out


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("(1, 4)", "(4, 1)", "k.py:4: error: ValueError: the range of batches goes from its least value"),
        ("(1, 4)", "(0, 2**64 - 1)", "k.py:4: error: ValueError: the range of batches has too many values"),
        ("(1, 4)", "(1, 2, 4)", "batches takes a range, such as (1, 200), or a list of choices"),
        ("batches, n, mode):", "batches, n):", "a search must take variant, rng, batches, n, mode"),
        ("    return Case", "    yield Case", "copy() must return a Case or None, not generator"),
        ("    return", "    assert n < 9, variant.name\n    return", "in the case copy("),
    ],
)
def test_an_error_in_a_search_is_told_once(project, old, new, words):
    kernel(project, cases=CASES.replace(old, new), toml="axes.copy = [1, 2, 3]")
    out = project.run("verify", status=1).out
    assert (out.count(words), out.count("FAILED"), "FAILED 3 variants" in out) == (1, 1, True)


def test_cases_writes_a_search_over_a_kernels_counts(project):
    project.kernel(
        glsl=SHADER.replace("FAULT", "false").replace(", twice", "").replace("twice", "1").replace("i >=", "i >")
    )
    project.run("cases", "k")
    assert "@search(n=(1, 256))" in (project / "templates/k.py").read_text()
    assert "101 cases run" in project.run("verify", "--emulate").out


def test_a_first_search_has_several_workgroups_if_the_shader_has_a_global_index(project):
    body = "if (gl_GlobalInvocationID.x < n) dst[gl_LocalInvocationID.x] = gl_GlobalInvocationID.x;"
    project.kernel(glsl=shader(body, "layout(push_constant) uniform P { uint n; };", local_size="256"))
    project.run("cases", "k")
    assert [(f["kind"], f["case"]) for f in findings(project, "--emulate")] == [("race", "first(n=257)")]


def test_a_search_that_gives_no_case_in_any_variant_fails_the_command(project):
    unreturned = CASES + CASES.replace("def copy", "def forgetful").replace("return Case", "Case")
    kernel(project, cases=unreturned, toml="axes.n = [1, 2]")
    assert "the search forgetful returned None" in project.run("verify", "--emulate", "--draws", "2", status=1).err
    project.edit("templates/k.py", "    Case(", '    if variant.axes["n"] == 2: return Case(')
    for globs in ([], ["k_n1"]):
        project.run("verify", *globs, "--emulate", "--draws", "2")
