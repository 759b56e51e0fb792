import os

import pytest
from projects import Folder

from shadergen.generate._build import BuildOptions, build
from shadergen.runtime import Device, load
from shadergen.spec._layout import builtin_layout

# Two lavapipe widths that share Mesa's shader cache give wrong subgroup results.
os.environ["MESA_SHADER_CACHE_DISABLE"] = "true"
os.environ.setdefault("SHADERGEN_DEVICE", "cpu")


@pytest.fixture(scope="session")
def run_folder(tmp_path_factory):
    """One folder for the whole run, shared by its parallel workers."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


@pytest.fixture(scope="session", autouse=True)
def run_cache(run_folder):
    os.environ.setdefault("SHADERGEN_CACHE", str(run_folder / "cache"))


@pytest.fixture(autouse=True)
def one_worker(request, monkeypatch):
    """Tests already run side by side, and starting a worker is most of a small one's time. `-j` still gives more."""
    if not request.node.get_closest_marker("slow"):
        monkeypatch.setattr("shadergen.base.workers.cpu_count", lambda: 1)


@pytest.fixture(scope="session")
def device():
    with Device() as device:
        yield device


@pytest.fixture(scope="session")
def bundled_build(run_folder):
    """`bundled_build("pool1d")` builds those bundled kernels, or all, and gives the output folder."""

    def built(*kernels):
        project = builtin_layout(run_folder / "bundled")
        build(project, BuildOptions(globs=kernels))
        return project.out

    return built


@pytest.fixture(scope="session")
def bundled(bundled_build, device):
    """`bundled("pool1d")` gives a library that holds those kernels."""
    return lambda *kernels: load(bundled_build(*kernels), device)


@pytest.fixture
def project(tmp_path, monkeypatch, capfd):
    """An empty working folder, with a compile cache of its own."""
    folder = tmp_path / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("SHADERGEN_CACHE", str(tmp_path / "cache"))
    return Folder(folder, capfd)


@pytest.fixture
def scale(project):
    """The project that `shadergen init` makes, with only its three fixed cases."""
    project.run("init")
    project.edit("templates/scale.py", "@search(n=(1, 5000))", "")
    return project
