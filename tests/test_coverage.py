"""Coverage, at the lines of templates and includes."""

import re
import shutil
import subprocess
import sys

import pytest

TEMPLATE = """#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 4) in;
layout(constant_id = 0) const bool TWICE = false;
layout(binding = 0) buffer B { uint dst[]; };
#include "half.glsl"
void main() {
    uint i = gl_LocalInvocationIndex, x = dst[i];
    {% if adds %}
    x += 0u;
    {% endif %}
    if (TWICE)
        x *= 1u;
    uint y = x < 50u
        ? halved(x)
        : halved(x) + 1u;
    switch (i) {
    case 9:
        break;
    default:
        dst[i] = y;
    }
}
"""
INCLUDE = "uint halved(uint x) {\n    if (x == 7u)\n        return 3u;\n    return x / 2u;\n}\n"
TOML = "axes.adds = [false, true]\nconstants.TWICE = { id = 0, values = [false, true] }"
CASES = """
for n in (0, 2, 4, 6, 8, 7):  # the last is beyond those that always run unoptimised
    yield Case(f"n={n}", 4, {"dst": np.full(4, n, np.uint32)}, {"dst": np.full(4, n // 2, np.uint32)})
"""


@pytest.fixture
def kernel(project):
    project.kernel(TOML, TEMPLATE, CASES)
    project.write({"templates/half.glsl": INCLUDE})
    return project


def records(path):
    """By file name: each line's count, and each branch's."""
    found = {}
    for record in path.read_text().split("end_of_record")[:-1]:
        lines = {int(line): int(count) for line, count in re.findall(r"(?m)^DA:(\d+),(\d+)", record)}
        found[re.search(r"SF:.*/(.*)", record)[1]] = lines, re.findall(r"BRDA:(.*)", record)
    return found


@pytest.mark.slow
def test_a_plain_verify_names_the_lines_that_no_variant_reached(kernel):
    assert "2 source lines not reached, of 13:\n  templates/k.comp.j2:16, 19\n" in kernel.run("verify").out
    assert "not reached" not in kernel.run("verify", "--case", "n=0").out


def test_lcov_sums_lines_and_branches_over_variants(kernel):
    kernel.run("verify", "--emulate", "--coverage", "all.info")
    found = records(kernel / "all.info")
    assert found["half.glsl"] == ({2: 96, 3: 16, 4: 80}, ["2,0,0,16", "2,0,1,80"])
    assert found["k.comp.j2"][0] == {8: 96, 10: 48, 12: 96, 13: 48, 14: 96, 15: 96, 16: 0, 17: 96, 19: 0, 21: 96}
    assert found["k.comp.j2"][1] == ["12,0,0,48", "12,0,1,48", "14,0,0,96", "14,0,1,0", "17,0,0,0", "17,0,1,96"]


@pytest.mark.skipif(not shutil.which("genhtml"), reason="needs lcov")
def test_genhtml_reads_it(kernel):
    kernel.run("verify", "--emulate", "--coverage", "all.info")
    ran = subprocess.run(["genhtml", "--branch-coverage", "all.info", "-o", "pages"], capture_output=True, text=True)
    assert (ran.returncode, "11 of 13 lines" in ran.stdout, "6 of 8 branches" in ran.stdout) == (0, True, True)


def test_run_shows_what_a_programs_own_tests_miss(kernel):
    program = """
        import numpy as np
        from shadergen.runtime import load
        x = np.full(4, 60, np.uint32)
        load("build").kernel("k", adds=False, TWICE=True)(4, dst=x)
        assert (x == 31).all()  # the second module has changed nothing
    """
    kernel.write({"program.py": program})
    out = kernel.run("run", "--as", "nvidia", "--coverage", "all.info", "--", sys.executable, "program.py").out
    assert "templates/half.glsl:3\n  templates/k.comp.j2:10, 15, 19\n" in out
    assert records(kernel / "all.info")["half.glsl"][0] == {2: 4, 3: 0, 4: 4}


def test_run_needs_kernels_for_it(project):
    assert "there are none here" in project.run("run", "--as", "nvidia", "--coverage", "a", "--", "true", status=1).err
