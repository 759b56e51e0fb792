"""Compiles the interpreter. The wheel's build hook loads this file by itself, so it imports nothing of ours."""

import hashlib
import os
import platform
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

SOURCES = Path(__file__).with_name("native")
LIBRARIES = SOURCES / "built"
FLAGS = (
    "-std=gnu11", "-shared", "-fPIC", "-fvisibility=hidden", "-fno-strict-aliasing",
    "-ffp-contract=off", "-fno-math-errno",  # the same floats on every CPU, and square roots in vector instructions
    "-Wall", "-Wextra", "-Werror", "-Wno-unused-parameter", "-Wno-psabi", "-Wno-missing-field-initializers",
)  # fmt: skip
_PROCESSOR = {"amd64": "x86_64", "arm64": "aarch64"}.get(platform.machine().lower(), platform.machine())
_SYSTEM, _SUFFIX = {"darwin": ("macos", "dylib"), "win32": ("windows-gnu", "dll")}.get(
    sys.platform, ("linux-gnu.2.28" if platform.libc_ver()[0] == "glibc" else "linux-musl", "so")
)
# The first runs on any CPU of this kind, and tells whether the second can.
CPUS = ("baseline", "x86_64_v3") if _PROCESSOR == "x86_64" else ("baseline",)


@cache
def _source_hash() -> str:
    contents = b"".join(path.read_bytes() for path in sorted(SOURCES.glob("*.[ch]")))
    return hashlib.sha256(contents + " ".join(FLAGS).encode()).hexdigest()[:12]


def library_path(cpu: str) -> Path:
    """It changes with the sources, so that an edit never finds a stale library."""
    return LIBRARIES / f"{cpu}-{_source_hash()}.{_SUFFIX}"


def compile_library(output: Path, cpu: str, target: str = f"{_PROCESSOR}-{_SYSTEM}") -> None:
    """Raises CalledProcessError, with the compiler's messages."""
    command = [sys.executable, "-m", "ziglang", "cc", "-target", target, f"-mcpu={cpu}", "-O2", "-g0", *FLAGS]
    with tempfile.TemporaryDirectory(dir=output.parent) as folder:  # for Windows, other files come with it
        made = Path(folder, output.name)
        subprocess.run([*command, "-o", made, *sorted(SOURCES.glob("*.c"))], check=True, capture_output=True, text=True)
        os.replace(made, output)


def compile_missing() -> list[Path]:
    """Gives the libraries for this machine. Those of earlier sources go."""
    LIBRARIES.mkdir(exist_ok=True)
    paths = [library_path(cpu) for cpu in CPUS]
    missing = {path: cpu for path, cpu in zip(paths, CPUS, strict=True) if not path.exists()}
    with ThreadPoolExecutor() as pool:
        list(pool.map(compile_library, missing, missing.values()))
    for stale in set(LIBRARIES.glob(f"*.{_SUFFIX}")).difference(paths):
        stale.unlink()
    return paths
