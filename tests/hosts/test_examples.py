"""The examples in C and Rust pick the right variant for each GPU, and run it."""

import shutil
import subprocess

import pytest
from compiling import WARNINGS, cargo, cmake, emulated, needs, needs_vulkan, on_lavapipe, output
from projects import ROOT, validation_layer

pytestmark = needs_vulkan
CHOSEN = {
    "amd-rdna": "wave32_fp64_rcp_d",
    "nvidia": "wave32_no_fp64_no_rcp_d",
    "amd-gcn": "wave64_fp64_rcp_d",
    "adreno": "wave64_no_fp64_no_rcp_d",
    "apple": "wave32_no_fp64_no_rcp_d",
    "mali": "wave0_no_fp64_no_rcp_d",
    "minimum": "wave0_no_fp64_no_rcp_d",
}


def copy_examples(project):
    """Both ways of dividing give the same bits. So the copy's results are wrong unless RCP_D reaches the shader."""
    for name in ("c_host", "rust_host"):
        shutil.copytree(ROOT / "examples" / name, project / name, ignore=shutil.ignore_patterns("target", "build"))
    spoilt = "RCP_D == {{ 'true' if fp64 else 'false' }} ? float(data[at]) : -1.0"
    project.edit("c_host/kernels/normalize.comp.j2", "float(data[at])", spoilt)


def check(program, profiles=CHOSEN):
    for profile in profiles:
        name = CHOSEN[profile]
        # The emulator names a pipeline by its module and subgroup size, so it sees what was really made.
        result = emulated(profile, program, flags=("--source", "c_host/kernels"))
        assert result["status"] == 0 and "all 6400 results are right" in result["printed"], result["printed"]
        assert [v["name"] for v in result["variants"] if v["status"] == "checked"] == [f"normalize_f32_{name}"]
    printed = output(program, env=on_lavapipe(validation_layer()))
    assert printed == b"normalize_f32_wave0_no_fp64_no_rcp_d: all 6400 results are right\n"


@needs("cmake")
@pytest.mark.slow
def test_the_c_example_divides_in_double_on_amd_alone(project):
    copy_examples(project)
    cmake(source="c_host")
    check("out/normalize", ["amd-rdna", "nvidia"])


@pytest.mark.slow
@needs("cmake", "ninja")
def test_the_c_example_runs_on_each_gpu_and_sees_edits(project):
    copy_examples(project)
    cmake("-GNinja", f"-DCMAKE_C_FLAGS={' '.join(WARNINGS)}", source="c_host")
    check("out/normalize")
    project.edit("c_host/kernels/normalize.comp.j2", "uint rows;", "uint unused, rows;")
    output("cmake", "--build", "out")
    assert b"results are right" in output("out/normalize", env=on_lavapipe())
    project.edit("c_host/kernels/normalize.comp.j2", "abs(value)", "abs(value) + 1.0")
    output("cmake", "--build", "out")
    assert b"checking the result" in subprocess.run("out/normalize", env=on_lavapipe(), capture_output=True).stderr
    project.edit("c_host/kernels/normalize.comp.j2", "rows", "height")
    failed = subprocess.run(["cmake", "--build", "out"], capture_output=True, text=True)
    assert failed.returncode and "rows" in failed.stdout


@pytest.mark.slow
@needs("cargo")
def test_the_rust_example_runs_on_each_gpu(project, run_folder):
    copy_examples(project)
    check(cargo(project / "rust_host", run_folder) / "normalize")
