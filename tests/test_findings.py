"""What a plain `verify` finds, where it says that it is, and how a project silences it."""

import re
import shlex
from xml.etree import ElementTree

import numpy as np
import pytest
from projects import glslc, shader

from shadergen import ArgumentError, Project
from shadergen.verify import edge_values

GLSL = """#version 450
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_debug_printf : require
#extension GL_EXT_spirv_intrinsics : require
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer Source { float src[]; };
layout(binding = 1) buffer Destination { float dst[]; };
shared float tile[64];
shared uint next;
void main() { uint i = gl_GlobalInvocationID.x; float x = src[i];
BODY
}
"""
LINE = 12  # of the body's first line


def kernel(project, body, expected="x", toml="", name="k", x="rng.random(64, np.float32) + 1", bounds="", top=""):
    cases = f'x = np.asarray({x}, "f4")\nyield Case("a", 64, {{"src": x}}, {{"dst": {expected}}}{bounds})'
    project.kernel(toml, GLSL.replace("BODY", body).replace("layout(local", f"{top}layout(local"), cases, name)


def variants(project, *flags, status=0):
    return {v["name"]: v for v in project.json("verify", *flags, status=status)["variants"]}


@pytest.mark.slow
def test_a_finding_gives_both_places_in_the_files_that_were_written_and_is_told_once(project):
    project.write(
        {
            "templates/part.j2": "{% macro publish() %}\n\ntile[i] = x;\n{% endmacro %}",
            "templates/read.glsl": "//\n//\ndst[i] = tile[i ^ 1u] + 0.0 * subgroupAdd(x);\n",
        }
    )
    body = '{% import "part.j2" as part %}\n{% for _ in range(n) %}\n// filler\n{% endfor %}\n{{ part.publish() }}\n#include "read.glsl"'
    kernel(project, body, "x[np.arange(64) ^ 1]", "[axes]\nn = [1, 5]")
    out = project.run("verify", "--html", "page.html", "--junit", "junit.xml", status=1).out
    assert out.count("race on tile") == (project / "page.html").read_text().count("race on tile") == 1
    assert "templates/read.glsl:3: error: race on tile[1]" in out
    assert "templates/part.j2:3: note: here the other invocation writes it\n    3 | tile[i] = x;" in out
    assert "in 2 variants (k_n1, k_n5), at width 8, 16, 32, 64, 128;" in out
    assert [
        failure.text.count("race on tile") for failure in ElementTree.parse(project / "junit.xml").iter("failure")
    ] == [1, 1]
    (finding,) = variants(project, status=1)["k_n5"]["findings"]
    assert [finding[key] for key in ("kind", "severity", "file", "line")] == ["race", "error", "templates/read.glsl", 3]
    assert "race on tile" in project.run(*shlex.split(out.split("replay: ")[1].splitlines()[0])[1:], status=1).out
    assert "these were not checked: undefined values, races" in project.run("verify", "--no-emulate").out


@pytest.mark.slow
def test_an_undefined_value_is_traced_to_its_birth_though_the_optimiser_drops_the_store(project):
    kernel(project, "float forgotten;\nfloat copy = forgotten;\n\ndst[i] = copy;")
    (finding,) = variants(project, status=1)["k"]["findings"]
    assert (finding["line"], finding["other"]["line"]) == (LINE + 1, LINE + 3)
    assert "a local variable that was never written (forgotten)" in finding["message"]
    kernel(project, "dst[i] = uintBitsToFloat(0x7fc00000u | i);")
    assert "never" not in project.run("verify", status=1).out


def test_an_undefined_value_that_the_optimiser_folds_away_is_found(project):
    kernel(project, "float forgotten;\ndst[i] = x;\nif (i == 3u) dst[i] = forgotten;")
    (finding,) = variants(project, status=1)["k"]["findings"]
    assert (finding["kind"], finding["line"]) == ("undefined", LINE + 2)
    kernel(
        project,
        "float best = x; if (i < 9u) tile[i] = x; float t = tile[i]; if (t > x) best = t; dst[i] = i < 9u ? best : x;",
    )
    assert variants(project)["k"]["findings"] == []


def test_a_finding_in_a_module_with_no_source_has_no_line(project):
    project.write({"k.comp": GLSL.replace("BODY", "dst[i] = src[i + 1u];")})
    project.write({"templates/k.toml": "", "templates/k.spv": glslc("-O", "k.comp", cwd=project.path)})
    project.run("cases", "k")
    project.edit("templates/k.py", "N = 1024", "N = 64")
    assert "which has 64 elements" in project.run("verify", status=1).out


@pytest.mark.parametrize(
    "call", [lambda: Project(jobs=0), lambda: Project().verify(seed=-1), lambda: Project().build(c_files=-1)]
)
def test_project_refuses_numbers_that_the_commands_would(project, call):
    with pytest.raises(ArgumentError, match="must be at least"):
        call()


RISKS = {
    "division": ("dst[i] = floor(x / src[0]);", "x / 41", "np.arange(1, 65) * 41", ""),
    "fma": ("precise float p = x * x; dst[i] = fma(x, x, -p);", "x.astype('f8') ** 2 - x * x", None, ", rtol=1e-3"),
    "denormals": ("precise float p = x * 1e-20; p *= 1e-20; p *= 1e20; dst[i] = p * 1e20;", "x", None, ", rtol=1e-3"),
    "half_rounding": ("dst[i] = unpackHalf2x16(packHalf2x16(vec2(x))).x;", "x.astype('f2').astype('f4')", None, ""),
    "mediump": ("mediump float h = x; dst[i] = h * h;", "x * x", None, ""),
    "round": ("dst[i] = round(x);", "np.rint(x)", "np.arange(64) + 0.5", ""),
    "tanh": ("dst[i] = tanh(x);", "np.tanh(x)", "np.arange(64)", ""),
    "regrouping": ("float big = src[0] * 5e7; dst[i] = (x + big) - big;", "np.rint(x)", "np.arange(64) + 0.25", ""),
    "sin_cos": ("dst[i] = sin(x);", "np.sin(x.astype('f8'))", "np.arange(64) * 1e4", ""),
    "order": ("if (i == 0u) next = 0u; barrier(); dst[atomicAdd(next, 1u)] = x;", "x", None, ""),
}


def test_what_another_gpu_may_legally_do_is_a_warning_that_names_its_cause(project):
    for name, (body, expected, x, bounds) in RISKS.items():
        kernel(project, body, expected, name=name, bounds=bounds, **{"x": x} if x else {})
    for name, result in variants(project, "--emulate").items():
        (finding,) = result["findings"]
        assert (result["status"], finding["kind"], finding["severity"]) == ("passed", "portability", "warning")
        assert (finding["cause"], finding["line"]) == (name, LINE)
    assert f"{len(RISKS)} warnings" in project.run("verify", "--emulate", "--strict").out
    assert {v["status"] for v in variants(project, "--emulate", "--fail-on-warnings", status=1).values()} == {"failed"}


def test_float_controls_and_a_wide_enough_bound_leave_no_warning(project):
    def control(capability, mode, bits):
        return f'spirv_execution_mode(extensions = ["SPV_KHR_float_controls"], capabilities = [{capability}], {mode}, {bits});\n'

    kernel(project, *RISKS["denormals"][:2], name="kept", bounds=", rtol=1e-3", top=control(4464, 4459, 32))
    kernel(
        project, "dst[i] = float(float16_t(x));", RISKS["half_rounding"][1], name="even", top=control(4467, 4462, 16)
    )
    kernel(project, "dst[i] = x / src[0];", "x / x[0]", name="loose")
    assert [(v["status"], v["findings"]) for v in variants(project, "--emulate").values()] == [("passed", [])] * 3


def test_allow_silences_only_what_it_matches_and_is_counted(project):
    body = "tile[i] = x; float a = tile[i ^ 1u], b = src[i + 1u]; dst[i] = x > 9.0 ? a + b : x;"
    allow = '[[allow]]\nkind = "{}"\nname = "{}"\nreason = "it is discarded"\n'.format
    toml = "optimize = false\n" + allow("race", "tile")
    kernel(project, body, toml=toml + allow("out_of_bounds", "dst"))
    assert [f["kind"] for f in variants(project, status=1)["k"]["findings"]] == ["out_of_bounds"]
    kernel(project, body, toml=toml + allow("out_of_bounds", "Source"))
    assert "; 2 silenced; " in project.run("verify").out
    kernel(project, body, toml="robust = true\n" + toml)
    assert "; 1 silenced; " in project.run("verify").out
    assert project.manifest().variants[0].robust
    kernel(project, body, toml=toml + '[[allow]]\nkind = "race"')
    assert "k.toml:6: error: [[allow]] needs a reason" in project.run("verify", status=1).err
    kernel(project, body, toml=allow("races", "tile"))
    assert "did you mean 'race'" in project.run("verify", status=1).err


def test_widths_say_where_a_variant_is_meant_to_run(project):
    body, expected = "dst[i] = subgroupAdd(x) / float(gl_SubgroupSize) + float(gl_SubgroupSize < 32u);", "x"
    kernel(project, body, expected, x="np.ones(64)")
    runs = variants(project, status=1)["k"]["runs"]
    assert [(r["width"], r["status"]) for r in runs if r["mode"] == "emulated"] == [
        (8, "failed"),
        (16, "failed"),
        (32, "passed"),
        (64, "passed"),
        (128, "failed"),  # 64 invocations fill half a subgroup
    ]
    kernel(project, body, expected, "widths = [64, 32]", x="np.ones(64)")
    assert [(r["mode"], r["width"]) for r in variants(project, "--strict")["k"]["runs"]] == [
        ("emulated", 32),
        ("emulated", 64),
    ]


def test_printf_prints_when_emulating(project):
    kernel(project, 'if (i == 3u) debugPrintfEXT("%u of %v2f, 100%%", i, vec2(x, 0.5)); dst[i] = x;', x="np.arange(64)")
    assert "invocation (3, 0, 0) of workgroup (0, 0, 0): 3 of 3.000000, 0.500000, 100%" in project.run("verify").out


@pytest.mark.slow
def test_a_second_run_emulates_nothing_until_the_module_or_the_case_changes(project):
    def cached(*flags, status=0):
        return [run["cases_cached"] for run in variants(project, "--emulate", *flags, status=status)["k"]["runs"]]

    kernel(project, "dst[i] = x;")
    assert [cached(), cached(), cached("--seed", "1"), cached("--no-cache")] == [[0], [1], [0], [0]]
    kernel(project, "dst[i] = x;", "x + 1")
    assert [cached(status=1), cached(status=1)] == [[0], [1]]
    kernel(project, "dst[i] = x + 1.0;", "x + 1")
    assert cached() == [0]


def test_a_case_beyond_the_device_is_emulated(project):
    glsl = "#version 450\nlayout(binding = 0) buffer B { uint dst[]; };\nvoid main() { dst[gl_WorkGroupID.y] = 7u; }"
    project.kernel("", glsl, 'for n in (5, 70_000): yield Case(str(n), groups=(1, n), expected={"dst": np.full(n, 7)})')
    result = variants(project, "--strict")["k"]
    assert [(run["mode"], run["cases"], run["cases_skipped"]) for run in result["runs"]] == [
        ("native", 1, 1),
        ("emulated", 2, 0),
    ]


def test_a_program_builds_and_verifies_through_project(project, monkeypatch, tmp_path):
    kernel(project, "dst[i] = src[i + {{ n }}u] * 0.0 + x;", toml="optimize = false\n[axes]\nn = [0, 1]")
    monkeypatch.chdir(tmp_path)
    shaders = Project(project.path, out="elsewhere", jobs=1)
    assert [variant.name for variant in shaders.build(emit="c").variants] == ["k_n0", "k_n1"]
    assert (project / "elsewhere/shaders.h").exists()
    result = shaders.verify("k*", emulate=True)
    assert [(v.name, v.status, [(f.kind, f.file) for f in v.findings]) for v in result.variants] == [
        ("k_n0", "passed", []),
        ("k_n1", "failed", [("out_of_bounds", "templates/k.comp.j2")]),
    ]
    assert (result.passes(), shaders.verify("k_n0").passes()) == (False, True)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_edge_values_hold_every_edge_that_is_asked_for(dtype):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    values = edge_values(rng, (4, 8), dtype)
    assert (values.shape, values.dtype) == ((4, 8), dtype)
    assert {0, np.inf, -np.inf, info.max, info.min, info.smallest_subnormal} <= set(values.flat)
    assert np.abs(edge_values(rng, 99, dtype, infinities=False, large=False)).max() < 9
    assert {-128, 127, 0, -1} <= set(edge_values(rng, 9, "i1"))


def test_each_finding_has_a_command_that_shows_it_again(project):
    body = "if (n == 1u) dst[9] = 1u;\nif (n == 2u) dst[8] = 1u;"
    cases = 'for n in (1, 2): yield Case(f"n{n}", 1, {"n": n}, outputs={"dst": np.zeros(1, "u4")})'
    project.kernel("", shader(body, "layout(push_constant) uniform P { uint n; };"), cases)
    commands = re.findall(r"replay: shadergen (.*)", project.run("verify", "--emulate", status=1).out)
    shown = [re.findall(r"writes dst\[(\d)\]", project.run(*command.split(), status=1).out) for command in commands]
    assert shown == [["9"], ["8"]]


def test_strict_says_what_it_missed(scale):
    scale.kernel(name="bare")
    assert "not every case passed in bare" in scale.run("verify", "--emulate", "--strict", status=1).err
