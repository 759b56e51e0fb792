"""Compiles and runs programs in C and Rust against emitted code."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from projects import COMMAND, ROOT

from shadergen import toolchain

WARNINGS = ["-Wall", "-Wextra", "-pedantic", "-Wshadow", "-Wconversion", "-Wcast-qual", "-Werror"]
COMPILERS = ["cc -std=c99", "cc -std=c11", "c++ -x c++ -std=c++11"]
CRATES = ROOT / ".venv/crates"  # where .ci/run unpacks ash; without it, Cargo fetches the crate


def needs(*programs):
    """In CI, which installs them all, a missing one fails the test."""
    is_missing = "CI" not in os.environ and not all(map(shutil.which, programs))
    return pytest.mark.skipif(is_missing, reason=f"needs {' and '.join(programs)}")


needs_vulkan = pytest.mark.skipif(
    not (shutil.which("cc") and Path("/usr/include/vulkan/vulkan.h").exists()),
    reason="needs a C compiler, and Vulkan's headers and loader",
)


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, **options)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()
    return done.stdout


def with_shadergen():
    return os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}


def on_lavapipe(env=()):
    return dict(env) | {"VK_DRIVER_FILES": str(toolchain.cpu_driver(fetch=True).icd)}


def emulated(profile, *command, flags=()):
    """The result of running the command as that GPU, with what it printed. Any finding fails, even a warning."""
    words = [*COMMAND, "run", "--as", profile, "--json", *flags, "--", *command]
    done = subprocess.run(words, capture_output=True, text=True)
    result = json.loads(done.stdout)
    assert not result["findings"], result["findings"]
    return result | {"status": done.returncode, "printed": done.stderr}


def cmake(*flags, source="."):
    folder = output(*COMMAND, "--cmake-dir", text=True).strip()
    output("cmake", "-S", source, "-B", "out", f"-DShadergen_DIR={folder}", *flags, env=with_shadergen())
    output("cmake", "--build", "out")


def cargo(folder, run_folder, verb="build", *flags):
    """Gives the folder of the programs. All tests share it, so that ash is compiled once."""
    vendored = ["source.crates-io.replace-with='unpacked'", f"source.unpacked.directory='{CRATES}'"]
    config = [word for setting in vendored for word in ("--config", setting)] if CRATES.is_dir() else []
    env = with_shadergen() | {"CARGO_TARGET_DIR": str(run_folder / "cargo"), "CARGO_PROFILE_DEV_DEBUG": "false"}
    done = subprocess.run(["cargo", verb, *config, *flags], cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0 and "warning" not in done.stderr, done.stderr
    return run_folder / "cargo/debug"


def crate(folder, name, main):
    """A crate like the example, without its build script."""
    folder.mkdir(exist_ok=True)
    toml = (ROOT / "examples/rust_host/Cargo.toml").read_text()
    (folder / "Cargo.toml").write_text(toml.replace('"normalize"', f'"{name}"').replace("src/main.rs", "main.rs"))
    (folder / "main.rs").write_text(main)
    return folder
