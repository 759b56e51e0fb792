"""Setting up: the toolchain, the wheel, and what we promise to keep."""

import json
import os
import pickle
import shutil
import subprocess
import sys
import zipfile

import generate_tables
import pytest
from projects import ROOT, python

import shadergen
from shadergen import manifest, ops, runtime, toolchain, verify
from shadergen.base.native import STUB


@pytest.mark.slow
def test_two_installs_at_once_both_succeed(project, tmp_path):
    # Only our cache moves: rattler keeps its downloads, so this needs no second fetch.
    rattler = os.environ.get("RATTLER_CACHE_DIR") or str(toolchain.user_cache().parent / "rattler/cache")
    env = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "home"), "RATTLER_CACHE_DIR": rattler}
    assert "shadergen toolchain install" in project.spawn("doctor", env=env).communicate()[0]
    installs = [project.spawn("toolchain", "install", env=env) for _ in range(2)]
    logs = "".join(process.communicate()[1] for process in installs)
    assert [process.returncode for process in installs] == [0, 0], logs
    assert logs.count("fetching the compiler") == logs.count("fetching the cpu-driver") == 1
    report = json.loads(project.spawn("doctor", "--json", env=env).communicate()[0])
    assert "shaderc 2026.3" in report["compiler"]
    assert "Mesa 26.2.3" in report["devices"][-1]["driver"]


def test_a_toolchain_of_the_users_own_fetches_nothing(scale, tmp_path):
    env = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "home")}
    assert "4 compiled" in scale.spawn("build", "--toolchain", toolchain.COMPILER.prefix, env=env).communicate()[0]
    assert "no shared library libSPIRV-Tools" in scale.spawn("build", "--toolchain", ".", env=env).communicate()[1]
    assert (
        "CPU driver is not installed"
        in scale.spawn("verify", "--toolchain", toolchain.COMPILER.prefix, env=env).communicate()[1]
    )
    assert not (tmp_path / "home/shadergen").exists()


@pytest.mark.slow
def test_the_wheel_works_outside_the_checkout(project, tmp_path, run_folder, bundled_build, monkeypatch):
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT], check=True, capture_output=True
    )
    (wheel,) = tmp_path.glob("*.whl")
    data = {"shadergen/py.typed", "shadergen/cmake/ShadergenConfig.cmake"}
    assert data | {path.relative_to(ROOT).as_posix() for path in STUB.ready()} <= set(zipfile.ZipFile(wheel).namelist())
    assert "-py3-none-linux_" in wheel.name
    ubuntus = toolchain.Packages("python", ("python==3.12.3",)).install()  # that of 24.04, whose scoping has a bug
    subprocess.run([ubuntus / "bin/python3", "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    interpreter = tmp_path / "env/bin/python"
    subprocess.run(
        [sys.executable, "-m", "pip", "--python", interpreter, "install", "-q", "--no-compile", f"{wheel}[slang]"],
        check=True,
    )
    for command in ("init", "build", "verify"):
        subprocess.run([tmp_path / "env/bin/shadergen", command], check=True)
    race = """
        {# Two invocations write one element. #}
        RWStructuredBuffer<uint> dst;
        [shader("compute")] [numthreads({{ 2 }}, 1, 1)]
        void main(uint i: SV_GroupIndex) { dst[0] = i; }
    """
    project.kernel("", race, 'yield Case("a", 2, outputs={"dst": (1, "u4")})', suffix="slang.j2")
    found = subprocess.run([tmp_path / "env/bin/shadergen", "verify", "k"], capture_output=True, text=True)
    assert found.returncode == 1 and "templates/k.slang.j2:4: error: race on dst[0]" in found.stdout
    bundled_build()
    monkeypatch.setenv("SHADERGEN_CACHE", str(run_folder / "cache"))
    use = """
import numpy as np, shadergen, shutil
from shadergen import ops
lib = ops.library()
print(shadergen.__file__, ops.pool1d(lib, np.arange(4, dtype="f4"), "max", kernel=2, stride=2, padding=0))
shutil.rmtree(lib._folder)
"""
    out = subprocess.run([interpreter, "-c", use], capture_output=True, text=True).stdout
    assert out.startswith(str(tmp_path / "env"))
    assert out.endswith("[1. 3.]\n")


def test_a_shipped_build_loads_with_no_compiler(scale, tmp_path):
    scale.run("build")
    shutil.copytree(scale / "build", tmp_path / "site/theirs/shaders", ignore=shutil.ignore_patterns(".*"))
    code = """
        from importlib.resources import files
        from shadergen.runtime import load
        print(load(files("theirs").joinpath("shaders")).kernel("scale", dtype="f32").variant.name)
    """
    (tmp_path / "site/theirs/__init__.py").touch()
    env = os.environ | {"PYTHONPATH": str(tmp_path / "site"), "SHADERGEN_TOOLCHAIN": str(tmp_path / "site")}
    assert python(code, env=env).stdout == "scale_f32_block128\n"


def test_generated_files_are_fresh():
    stale = [path.name for path, data in generate_tables.tables().items() if path.read_bytes() != data]
    assert not stale, "run: python tools/generate_tables.py"


@pytest.mark.parametrize(
    ("module", "names"),
    [
        (
            shadergen,
            "ArgumentError BuildError DeviceError ManifestError Project SelectionError ShadergenError ToolchainError",
        ),
        (runtime, "Buffer Device Image Kernel Library Sequence load"),
        (verify, "Case Expect edge_values search"),
        (manifest, "FORMAT Manifest Variant read schema"),
        (ops, "conv2d conv_transpose2d library matmul_q pool1d pool2d quantize row_minmax row_scales"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_the_public_names_change_only_on_purpose(module, names):
    assert sorted(module.__all__) == names.split()


def test_errors_survive_pickling():
    error = shadergen.BuildError("what", path="a.toml", line=3, source="text", hint="next")
    assert str(pickle.loads(pickle.dumps(error))) == "a.toml:3: error: what\n    3 | text\n  next"
