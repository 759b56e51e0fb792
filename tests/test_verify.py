import os
import shlex
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from projects import python, shader

from shadergen.verify import Expect
from shadergen.verify.comparing._compare import compare

BUFFERS = """#version 450
#extension GL_KHR_shader_subgroup_shuffle : require
layout(local_size_x = 64) in;
layout(constant_id = 0) const bool EXACT = false;
layout(binding = 0) buffer Source { float src[]; };
layout(binding = 1) buffer Destination { float dst[]; };
void main() { uint i = gl_GlobalInvocationID.x; BODY }
"""
COPY = 'x = rng.random(64, np.float32)\nyield Case("copy", 64, {"src": x}, {"dst": x})\n'
BUTTERFLY = "float v = src[i]; for (uint d = 16u; d > 0u; d /= 2u) v += subgroupShuffleXor(v, d); dst[i] = v;"


def kernel(project, body, toml="", cases=COPY, name="k"):
    project.kernel(toml, BUFFERS.replace("BODY", body), cases, name)


def outcomes(project, *flags, status=0):
    return {v["name"]: (v["status"], v["mode"]) for v in project.json("verify", *flags, status=status)["variants"]}


FAULTS = {
    "wrong": ("dst[i] = src[i] + (i == 9u ? 0.5 : 0.0);", "dst[9] is "),
    "unwritten": ("if (i != 63u) dst[i] = src[i];", "dst[63] is n"),
    "infinite": ("dst[i] = src[i] / (i == 2u ? src[i] - src[2] : 1.0);", "dst[2] is inf"),
    "overrun": ("dst[i] = src[i]; if (i == 0u) dst[64] = 1.0;", "dst[64]"),
    "overrun_in_place": ("dst[i] = src[i]; if (i == 0u) src[65] *= 2.0;", "src[65]"),
    "changed_input": ("dst[i] = src[i]; if (i == 5u) src[i] = 7.0;", "the input src was changed at index 5"),
}


@pytest.mark.parametrize("flags", [[], ["--emulate"], ["--no-emulate"]])
def test_each_kind_of_fault_fails_its_variant_with_the_place(project, flags):
    for name, (body, _) in FAULTS.items():
        kernel(project, body, name=name)
    kernel(project, "dst[i] = src[i] + float(src.length() - 64);", name="right")
    results = {v["name"]: v for v in project.json("verify", *flags, status=1)["variants"]}
    assert results.pop("right")["status"] == "passed"
    for name, result in results.items():
        assert result["status"] == "failed"
        assert "case 'copy'" in result["reason"]
        assert FAULTS[name][1] in result["reason"]


def test_the_replay_command_gives_the_same_failure(project):
    kernel(
        project,
        "dst[i] = -src[i];",
        cases='yield Case("fine", 64, {"src": np.zeros(64, "f4")}, {"dst": np.zeros(64)})\n'
        + COPY.replace("copy", "[a] $b"),
    )
    out = project.run("verify", "--seed", "5", status=1).out
    assert "0 passed, 1 failed, 0 skipped, 0 not run on llvmpipe" in out
    assert out.endswith("seed 5\n")
    command = shlex.split(out.split("replay: ")[1].splitlines()[0])
    replayed = project.run(*command[1:], status=1).out
    assert replayed.splitlines()[0] == out.splitlines()[0]
    assert "1 case run" in replayed  # in the emulator, which shows it too


def test_a_width_that_the_device_lacks_is_emulated_and_a_wrong_assumption_fails(project):
    cases = """
        x = rng.integers(0, 99, 64).astype("f4")
        wave = variant.axes["wave"] or 32
        yield Case("sum", 64, {"src": x}, {"dst": x.reshape(-1, wave).sum(axis=1).repeat(wave)})
    """
    kernel(project, BUTTERFLY, "[axes]\nwave = [32, 64, 0]", cases)
    assert outcomes(project, "k_wave[36]*", status=1) == {
        "k_wave32": ("passed", "emulated"),
        "k_wave64": ("failed", "emulated"),
    }
    assert "nothing ran" in project.run("verify", "k_wave32", "--no-emulate", status=1).err
    (result,) = project.json("verify", "k_wave0", "--emulate", "--widths", "16,32,64", status=1)["variants"]
    assert [(run["width"], run["status"]) for run in result["runs"]] == [(16, "failed"), (32, "passed"), (64, "passed")]


@pytest.mark.slow
def test_emulating_needs_no_vulkan(scale):
    scale.write({"blocked/vulkan.py": "raise SystemExit('imported')"})
    env = os.environ | {"PYTHONPATH": str(scale / "blocked")}
    assert "4 passed (4 emulated)" in scale.spawn("verify", "--emulate", env=env).communicate()[0]


@pytest.mark.slow
def test_another_vendors_constant_is_advisory_only_if_its_sibling_and_its_emulation_pass(project):
    toml = "[constants.EXACT]\nid = 0\ndefault = false\nvendors = { amd = true }"
    # Lavapipe flushes denormals, as Vulkan lets it.
    kernel(
        project,
        "precise float tiny = src[i] * 1e-39; dst[i] = EXACT ? float(double(tiny) * 1e39lf) : src[i];",
        toml,
        COPY.replace("x})\n", "x}, atol=1e-4)\n"),
    )
    assert outcomes(project) == {"k_no_exact": ("passed", "native"), "k_exact": ("advisory", "native")}
    assert outcomes(project, "k_exact", "--strict", status=1) == {"k_exact": ("advisory", "native")}
    for body in ("dst[i] = 0.0;", "dst[i] = EXACT ? 0.0 : src[i];", "dst[i] = src[i]; if (EXACT) dst[64] = 0.0;"):
        kernel(project, body, toml)
        assert outcomes(project, status=1)["k_exact"][0] == "failed"


def test_what_cannot_run_is_counted_and_strict_fails_on_it(project):
    kernel(project, "dst[i] = src[i];")
    kernel(project, "dst[i] = src[i];", cases=None, name="bare")
    project.kernel(
        glsl=shader("imageStore(p, ivec3(0), vec4(1));", "layout(binding = 1, r32f) uniform imageCube p;"),
        cases=COPY,
        name="image",
    )
    assert {name: status for name, (status, _) in outcomes(project).items()} == {
        "bare": "not_run",
        "image": "skipped",
        "k": "passed",
    }
    assert "p is a cube image" in project.run("verify", "--strict", status=1).out
    assert "nothing ran" in project.run("verify", "bare", status=1).err


def test_strict_asks_nothing_of_a_graphics_shader(project):
    kernel(project, "dst[i] = src[i];")
    project.kernel('template = "picture.frag"', "#version 450\nvoid main() {}", name="picture", suffix="frag")
    assert "1 skipped" in project.run("verify", "--emulate", "--strict").out


def test_a_case_too_large_to_emulate_is_counted(project):
    large = 'x = np.ones(640_000, "f4")\nyield Case("large", x.size, {"src": x}, {"dst": x})'
    kernel(project, "dst[i] = src[i];", cases=COPY + large)
    out, err = project.run("verify", "--emulate", "--max-steps", "200", status=1)
    assert "a case of k ran nowhere" in err
    assert "1 of 2 cases skipped as too large" in out
    assert "1 case run, 1 skipped" in out
    assert "0 passed, 0 failed, 1 unfinished" in project.run("verify", "--max-steps", "200").out
    for where in (["--emulate"], []):  # that the device ran it does not make up for the checks
        project.run("verify", *where, "--max-steps", "200", "--strict", status=1)


@pytest.mark.slow
def test_a_crash_or_an_endless_loop_fails_one_variant_and_the_rest_run(project):
    nested = "".join(f"for (uint n{d} = 0u; n{d} < 60000u + uint(src[0]); ++n{d}) " for d in range(3))
    kernel(project, nested + "dst[i] += src[n1 & 63u];", name="endless")
    # lavapipe guards its buffers, so the crash is raised beside it, in the same process.
    kernel(project, "dst[i] = src[i];", cases="import ctypes\nprint('noise')\nctypes.string_at(0)\nyield", name="crash")
    kernel(project, "dst[i] = src[i];", name="right")
    results = {v["name"]: v["reason"] for v in project.json("verify", "-j1", "--timeout", "6", status=1)["variants"]}
    assert "crashed (Segmentation fault)" in results["crash"]
    assert results["endless"] == "case 'copy': the driver did not finish in 6 s"
    assert results["right"] == ""


@pytest.mark.parametrize(
    ("got", "expect", "passes"),
    [
        ([1.0, 2.0], Expect([1.0, 2.1], atol=0.11), True),
        ([1.0, 2.0], Expect([1.0, 2.1], rtol=0.04), False),
        ([1.0, np.nan], Expect([1.0, np.nan], atol=0), True),
        ([1.0, np.nan], Expect([1.0, 2.0], mask=[True, False]), True),
        ([1.0, np.nan], Expect([1.0, 2.0], rel_l2=9e9), False),
        ([1.0, 9e9], Expect([1.0, np.inf], rtol=0.5), False),
        ([1.0, -np.inf], Expect([1.0, np.inf], rtol=0.5), False),
        ([0.1, 100.0], Expect([0.0, 100.0], rel_l2=2e-3), True),
        ([0.1, 100.0], Expect([0.0, 100.0], rel_l2=5e-4), False),
        ([0.1, 0.0], Expect([0.0, 0.0], rel_l2=0.5), False),
        ([2**60], Expect([2**60 + 1]), False),
    ],
)
def test_bounds(got, expect, passes):
    assert (compare("x", np.array(got), expect).problem is None) == passes


def test_shards_merge_into_reports_in_which_names_stay_text(project):
    name = "<script>alert(1)</script> & \\x07"
    kernel(
        project, "dst[i] = src[i] + (i % 8u == 0u ? {{ n }} : 0);", "[axes]\nn = [0, 1, 2]", COPY.replace("copy", name)
    )
    project.write({f"{i}.json": project.run("verify", "--shard", f"{i}/2", "--json", status=1).out for i in (1, 2)})
    project.run("report", "1.json", "2.json", "--html", "r/page.html", "--junit", "r/junit.xml")
    page, junit = (project / "r/page.html").read_text(), ElementTree.parse(project / "r/junit.xml")
    assert page.count("<script") == 1  # its own filter
    assert "&lt;script&gt;" in page
    assert page.count("<svg") == 1  # for both variants that are wrong
    assert sorted(test.get("name") for test in junit.iter("testcase")) == ["k_n0", "k_n1", "k_n2"]
    assert ["<script>alert(1)</script> &" in failure.get("message") for failure in junit.iter("failure")] == [
        True,
        True,
    ]
    assert (
        "not the --json output of verify" in project.run("report", "build/manifest.json", "--html", "x", status=1).err
    )


def test_the_pytest_plugin_gives_a_test_for_each_variant(project):
    kernel(project, "dst[i] = src[i] + {{ n }};", "[axes]\nn = [0, 1]")
    kernel(project, "", cases=None, name="bare")
    command = [sys.executable, "-m", "pytest", "--shadergen", "--shadergen-args=--emulate", "-v"]
    out = subprocess.run(command, capture_output=True, text=True).stdout
    assert "1 failed, 1 passed, 1 skipped" in out
    assert "shadergen::k_n1 FAILED" in out
    assert "replay: shadergen verify k_n1" in out
    for flags, message in (("--emulate --case typo", "nothing ran"), ("--junit x.xml", "--junit is only for")):
        ran = subprocess.run([*command, f"--shadergen-args={flags}"], capture_output=True, text=True)
        assert ran.returncode and message in ran.stdout


def test_an_undefined_value_that_the_optimiser_drops_is_found_in_a_late_case(project):
    cases = 'for n in range(6): yield Case(f"c{n}", 64, {"src": np.full(64, n, "f4")}, {"dst": np.full(64, n, "f4")})'
    kernel(project, "float forgotten; dst[i] = src[i]; if (src[i] == 5.0) dst[i] = forgotten;", cases=cases)
    (finding,) = project.json("verify", "--emulate", status=1)["variants"][0]["findings"]
    assert (finding["kind"], finding["case"], "forgotten" in finding["names"]) == ("undefined", "c5", True)


def test_exit_codes_tell_usage_from_our_bugs(scale):
    assert "did you mean 'verify'" in scale.run("verfy", status=2).err
    scale.run("verify", "--widths", "5", status=2)
    assert "error" in scale.json("verify", "--device", "voodoo", status=1)
    ran = python("from shadergen.cli import _build, _main; _build.build_once = None; exit(_main.main(['build']))")
    assert (ran.returncode, "Traceback" in ran.stderr) == (70, True)


def test_an_unwritten_value_that_a_maximum_would_drop_still_fails(project):
    body = "if (i < 50u) tile[i] = src[i]; barrier(); float m = -9.0; for (uint n = 0u; n < 64u; ++n) if (tile[n] > m) m = tile[n]; dst[i] = m;"
    cases = 'x = -rng.random(64, np.float32)\nyield Case("max", 64, {"src": x}, {"dst": np.full(64, x[:50].max())})'
    project.kernel("", BUFFERS.replace("BODY", body).replace("void main", "shared float tile[64];\nvoid main"), cases)
    assert (
        "shared memory that was read before it was written (tile)" in project.run("verify", "--emulate", status=1).out
    )


@pytest.mark.parametrize(
    "mistake",
    [
        "{'src': x}, x",
        "[x], {'dst': x}",
        "{'src': x}, {'dst': None}",
        "{}, {'dst': x}, atol=x",
        "{}, {'dst': x}, atol=np.nan",
        "scratch={'t': (8, 8)}",
    ],
)
def test_a_mistaken_case_is_reported_at_its_line(project, mistake):
    kernel(project, "dst[i] = src[i];", cases=f"from helper import x\nyield Case('a', 64, {mistake})")
    project.write({"templates/helper.py": "import numpy as np\nx = np.ones(64, np.float32)"})
    assert "templates/k.py:5: error: " in project.run("verify", "--emulate", status=1).out


def test_structs_and_complex_numbers_are_compared_by_field():
    got = np.array([(1.0, 5000)], [("value", "f4"), ("index", "u4")])
    assert compare("x", got, Expect(np.array([(1.0001, 5000)], got.dtype), rtol=1e-3)).problem is None
    assert "x.index[0]" in compare("x", got, Expect(np.array([(1.0, 5001)], got.dtype), rtol=1e-3)).problem
    assert "x.imag[0]" in compare("x", np.array([1 + 0j]), Expect([1 + 9j], rtol=1e-3)).problem
