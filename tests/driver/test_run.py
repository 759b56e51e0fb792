"""`shadergen run`: other programs on the emulated device, through the real loader."""

import ctypes.util
import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from projects import ROOT, glslc, tool, validation_layer

from shadergen import toolchain

pytestmark = pytest.mark.skipif(not ctypes.util.find_library("vulkan"), reason="needs a Vulkan loader")

ADD = """#version 450
layout(local_size_x = 4) in;
layout(binding = 0) buffer Values { uint values[]; };
layout(push_constant) uniform Push { uint amount; };
void main() {
    uint i = gl_GlobalInvocationID.x;
    values[i] += amount;
}
"""
OVER_READ = ADD.replace("+= amount", "+= amount + values[i + 4u] * (amount - 1u)")
TEXTURES = """#version 450
layout(binding = 0) uniform texture2DArray layers;
layout(binding = 1) uniform sampler samplers[2];
layout(binding = 2) uniform samplerBuffer texels;
layout(binding = 3) buffer Values { float values[]; } both[2];
#define SAMPLE(n, u, layer) textureLod(sampler2DArray(layers, samplers[n]), vec3(u, 0.5, layer), 0.0)
void main() {
    both[1].values[0] = SAMPLE(0, 1.2, 0).r;
    both[1].values[1] = SAMPLE(0, 0.0, 0).g;
    both[1].values[2] = SAMPLE(1, 0.125, 1).r;
    both[1].values[3] = SAMPLE(0, 0.5, 2).r;
    both[1].values[4] = texelFetch(texels, 1).g;
    both[1].values[5] = both[0].values.length();
}
"""


def host(project, *scenes, glsl=ADD, flags=("-O",)):
    """The command for tests/vulkan_host.py, with a module that another compiler built."""
    project.write({"add.comp": glsl})
    (project / "add.spv").write_bytes(glslc(*flags, "--target-env=vulkan1.1", "add.comp", cwd=project.path))
    return [sys.executable, str(ROOT / "tests/vulkan_host.py"), "add.spv", *scenes]


def run_beside_lavapipe(run, command, *printed):
    """Both must print these lines, and the validation layer nothing."""
    lavapipe = validation_layer() | {"VK_DRIVER_FILES": str(toolchain.cpu_driver(fetch=True).icd)}
    assert subprocess.run(command, env=lavapipe, capture_output=True, text=True).stdout.splitlines() == [
        *printed,
        "done",
    ]
    report = run(command, env=validation_layer())
    assert (report["output"].splitlines()[1:], report["findings"]) == ([*printed, "done"], [])
    return report


def test_every_kind_of_command_works_as_on_lavapipe_and_is_clean_under_the_validation_layer(project, run):
    report = run_beside_lavapipe(run, host(project, "sound"))
    assert (report["dispatches"], report["device"]) == (4, "a typical AMD RDNA GPU (emulated)")


def test_array_images_swizzles_samplers_texel_buffers_and_arrays_of_descriptors(project, run):
    run_beside_lavapipe(run, host(project, "textures", glsl=TEXTURES), "7.0 1.0 9.5 99.0 67.0 1.0")


def test_an_entry_point_is_chosen_by_name_and_a_dispatch_starts_from_its_base(project, run):
    host(project, glsl=ADD.replace("+= amount", "+= 2u * amount"))
    twice = (project / "add.spv").read_bytes().replace(b"main\0\0\0\0", b"twice\0\0\0")
    project.write({"twice.spv": twice})
    command, link = host(project, "base"), tool("spirv-link")
    subprocess.run([link, "add.spv", "twice.spv", "-o", "add.spv"], check=True)
    run_beside_lavapipe(run, command)


@pytest.mark.slow
def test_our_runtime_is_clean_on_it_under_the_validation_layer(project, run):
    tests = [sys.executable, "-m", "pytest", "-qs", ROOT / "tests/test_resources.py", "-k", "not validation"]
    script = (
        f"import os, sys; os.environ['SHADERGEN_DEVICE'] = '0'; os.execv(sys.executable, {list(map(str, tests))!r})"
    )
    report = run([sys.executable, "-c", script], env=validation_layer())
    assert (" passed" in report["output"], "Validation" in report["output"]) == (True, False)
    # One of those tests stores the result of a stray read, and counts on its being zero.
    assert [(f["severity"], f["cause"]) for f in report["findings"]] == [("warning", "robust_read")]


@pytest.mark.slow
def test_a_finding_is_told_once_though_the_program_crashes_and_robust_access_excuses_it(project, run):
    command = host(project, "add", "add", "crash", glsl=OVER_READ, flags=["-g"])
    report = run(command, "--junit", "junit.xml", "--html", "page.html", status=1)
    (finding,) = report["findings"]
    assert [finding[key] for key in ("kind", "file", "line", "dispatch", "groups")] == [
        "out_of_bounds",
        "add.comp",
        7,
        1,
        [1, 1, 1],
    ]
    assert (report["dispatches"], report["exit_status"], report["problems"]) == (
        2,
        -9,
        ["the program was killed: Killed"],
    )
    assert len(list(ElementTree.parse(project / "junit.xml").iter("failure"))) == 2
    assert (project / "page.html").read_text().count("reads values[4], which has 4 elements") == 1
    assert run(host(project, "robust", "add", glsl=OVER_READ))["findings"] == []


@pytest.mark.parametrize(("scenes", "ending"), [([], -15), (["ignore sigterm"], -9)])
@pytest.mark.slow
def test_a_job_that_is_cancelled_ends_the_program_and_reports_what_was_found(project, run, scenes, ending):
    report = run(host(project, "add", *scenes, "cancel", glsl=OVER_READ), status=1)
    assert ([finding["kind"] for finding in report["findings"]], report["exit_status"]) == (["out_of_bounds"], ending)
    assert report["problems"] == ["it was interrupted, so this is only a part"]


def test_a_finding_is_reported_even_if_it_can_be_neither_traced_nor_saved(project, run):
    project.kernel(glsl=OVER_READ, name="add", suffix="comp")
    project.write({"templates/add.saved": "a file, where the folder should be"})
    edits_meanwhile = ["sh", "-c", '"$@"; echo "[[" > templates/add.toml', "sh", *host(project, "add", glsl=OVER_READ)]
    report = run(edits_meanwhile, "--save", status=1)
    assert [(finding["kind"], finding["saved"]) for finding in report["findings"]] == [("out_of_bounds", None)]
    untraced, unsaved = report["problems"]
    assert "could not be traced" in untraced and "add.toml" in untraced and "could not be saved" in unsaved


@pytest.mark.slow
def test_in_a_project_findings_have_names_and_lines_and_can_be_allowed_saved_and_replayed(project, run):
    project.kernel(glsl=OVER_READ, name="add", suffix="comp")
    project.kernel(name="unused")
    command = host(project, "add", glsl=OVER_READ)
    out = project.run("run", "--as", "intel", "--width", "16", "--save", "--", *command, status=1).out
    assert (
        "templates/add.comp:7: error: out of bounds: invocation (0, 0, 0) of workgroup (0, 0, 0) reads values[4]" in out
    )
    assert "  pipeline add, dispatch 1 (1x1x1 workgroups)\n" in out and "  saved as templates/add.saved/add-" in out
    assert "  at width 16\nthe program never ran 1 variant; --list-never-ran names them\n" in out
    assert "templates/add.comp:7: error: out of bounds" in project.run("verify", "add", status=1).out
    project.write({"templates/add.toml": '[[allow]]\nkind = "out_of_bounds"\nname = "values"\nreason = "times zero"'})
    assert "; 1 silenced" in project.run("run", "--as", "intel", "--", *command).out
    project.kernel(glsl=ADD.replace("values", "renamed"), name="add", suffix="comp")
    assert project.json("verify", "add")["variants"][0]["status"] == "checked"
    next((project / "templates/add.saved").iterdir()).write_bytes(b"PK")
    assert "not a saved dispatch" in project.run("verify", "add", status=1).out


def test_a_module_to_which_the_host_adds_float_controls_still_matches(project, run):
    project.kernel(glsl=ADD, name="add", suffix="comp")
    command, spirv = host(project, "add"), (project / "add.spv").read_bytes()
    capability = (2 << 16 | 17).to_bytes(4, "little") + (1).to_bytes(4, "little")  # OpCapability Shader, once more
    (project / "add.spv").write_bytes(spirv[:20] + capability + spirv[20:])
    assert [(v["name"], v["status"]) for v in run(command)["variants"]] == [("add", "checked")]


@pytest.mark.slow
def test_a_pipeline_or_a_dispatch_beyond_the_profile_is_a_finding(project, run):
    shared = ADD.replace("void main() {", "shared uint big[20000];\nvoid main() { big[amount] = 0u; barrier();")
    (finding,) = run(
        host(project, "add", glsl=shared.replace("big[amount]", "big[gl_LocalInvocationIndex]"), flags=()),
        status=1,
    )["findings"]
    assert (finding["kind"], finding["dispatch"]) == ("limit", 0)
    assert finding["message"].endswith("maxComputeSharedMemorySize is 65536; needs 80000")
    (finding,) = run(host(project, "many"), status=1)["findings"]
    assert finding["message"] == "maxComputeWorkGroupCount[0] is 65535; the dispatch has 70000"
    (finding,) = run(host(project, "wide push", "add"), status=1)["findings"]
    assert finding["message"].endswith("maxPushConstantsSize is 256; its layout needs 1024")
    doubles = ADD.replace("+= amount", "+= uint(sqrt(double(amount)))")
    flags = "--fail-on-warnings", "--junit", "junit.xml"
    (finding,) = run(host(project, "add", glsl=doubles), *flags, status=1)["findings"]
    assert "<failure" in (project / "junit.xml").read_text()
    assert (finding["severity"], finding["cause"]) == ("warning", "shaderFloat64")


def test_a_python_program_may_keep_its_lock_while_it_waits_for_a_thread_that_calls_vulkan(project, run):
    assert "done" in run(host(project, "add", "hold"))["output"]


@pytest.mark.parametrize(
    ("scenes", "flags", "problem"),
    [
        (["add", "draw"], [], "does not implement vkCmdDraw"),
        (["many"], ["--max-steps", "100"], "--max-steps raises it"),
        (["add", "blocked"], [], "work that never ran"),
        ([], [], "nothing was dispatched"),
        (["add", "no such scene"], [], "exited with status 1"),
    ],
)
def test_a_run_that_checked_too_little_fails_and_says_why(project, run, scenes, flags, problem):
    (found,) = run(host(project, *scenes), *flags, status=1)["problems"]
    assert problem in found


def test_what_is_missing_is_named(project):
    assert (
        "has no subgroup size 16\n  it has 32, 64"
        in project.run("run", "--as", "amd-rdna", "--width", "16", "--", "true", status=1).err
    )
    assert (
        "there is no program 'absent'" in project.run("run", "--as", "nvidia", "--", "absent", "--json", status=1).err
    )


def test_it_needs_no_c_compiler(project, run):
    assert run(host(project, "add"), env=os.environ | {"PATH": "/absent", "CC": "absent"})["dispatches"] == 1


@pytest.mark.skipif(
    not (shutil.which("cmake") and Path("/usr/include/vulkan/vulkan.h").exists()),
    reason="needs CMake and the Vulkan headers",
)
@pytest.mark.slow
def test_the_c_example_runs_whatever_python_its_environment_names(project, run):
    shutil.copytree(ROOT / "examples/c_host", project.path, dirs_exist_ok=True)
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for words in (["-B", "out", "-DShadergen_DIR=" + project.run("--cmake-dir").out.strip()], ["--build", "out"]):
        subprocess.run(["cmake", *words], env=env, check=True, capture_output=True)
    report = run(["env", "PYTHONHOME=/absent", "out/normalize"], "--source", "kernels", profile="nvidia")
    assert "all 6400 results are right" in report["output"]
    assert [v["name"] for v in report["variants"] if v["status"] == "checked"] == [
        "normalize_f32_wave32_no_fp64_no_rcp_d"
    ]


@pytest.mark.parametrize("profile", ["amd-gcn", "apple"])
@pytest.mark.slow
def test_a_network_of_ncnns_gives_its_cpus_result(project, run, profile):
    report = run([sys.executable, str(ROOT / "tests/ncnn_network.py")], profile=profile)
    assert "the results agree" in report["output"]
    assert report["dispatches"] >= 6


@pytest.mark.parametrize("profile", ["amd-rdna", "intel", "nvidia"])
@pytest.mark.slow
def test_wgpu_runs_as_it_is(project, run, profile):
    report = run([sys.executable, str(ROOT / "tests/wgpu_passes.py")], profile=profile)
    assert ("the results agree" in report["output"], report["findings"]) == (True, [])
