"""build --check"""

import shutil
import subprocess

import pytest
from projects import shader


@pytest.fixture
def checkout(project):
    """Outputs as a fresh clone has them: with no state."""
    project.kernel('output = "k.spv"')
    project.run("build", "--emit", "rust")
    shutil.rmtree("build/.shadergen")
    return project


def check(project, *flags, status):
    def everything():
        return {path: path.stat().st_mtime_ns for path in project.path.rglob("*") if ".git" not in path.parts}

    before = everything()
    ran = project.run("build", "--check", *flags, status=status)
    assert everything() == before
    return ran.out + ran.err


def test_an_edit_to_a_source_or_an_output_fails(checkout):
    assert "up to date" in check(checkout, "--emit", "rust", status=0)
    checkout.write({"build/k.spv": "by hand"})
    assert "1 output out of date\n  build/k.spv differs" in check(checkout, "--emit", "rust", status=1)
    checkout.kernel('output = "k.spv"', shader("dst[0] = 2u;"))
    said = check(checkout, "--emit", "rust", status=1)
    assert "build/shaders.rs differs" in said and ".spv is missing" in said and ".spv would not be written" in said


def test_an_emitted_file_is_not_passed_over_when_its_flag_is_forgotten(checkout):
    assert "build/shaders.rs would not be written" in check(checkout, status=1)


def test_only_outputs_that_git_ignores_may_be_missing(checkout):
    shutil.rmtree("build/modules")
    assert "is missing" in check(checkout, "--emit", "rust", status=1)
    subprocess.run(["git", "init", "-q"], check=True)
    checkout.write({".gitignore": "modules/"})
    check(checkout, "--emit", "rust", status=0)
    checkout.write({".gitignore": "build/"})
    shutil.rmtree("build")
    assert "build/manifest.json is missing" in check(checkout, status=1)
