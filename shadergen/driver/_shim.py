"""Builds shim.c, and gives a program the environment in which Vulkan's loader finds it and nothing else."""

import json
import os
import platform
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from shadergen.base.errors import ToolchainError
from shadergen.base.files import sha256, user_cache

_SOURCE = Path(__file__).with_name("shim.c")
_VERSION = "{}.{}".format(*sys.version_info)
_NO_COMPILER = "needs a C compiler, once: install gcc or clang, or name one in CC"
_NO_LIBPYTHON = (
    f"needs Python's shared library, unless the program is Python: install libpython{_VERSION}, "
    "or use a Python built with --enable-shared"
)
# Each would give the program a device other than ours.
_UNSET = ("VK_ADD_DRIVER_FILES", "VK_LOADER_DRIVERS_SELECT", "VK_LOADER_DRIVERS_DISABLE", "SHADERGEN_DEVICE")
# It runs in the program's Python, which may be another installation of the same version.
_START = """
import sys
if sys.version_info[:2] != {version!r}:
    raise ImportError("shadergen is installed for Python {text}; install it for the program's Python too, and run that")
sys.path += [path for path in {paths!r} if path not in sys.path]
from shadergen.driver._hosted import start
start({folder!r}, slot)
"""


def _compiler() -> list[str]:
    named = shlex.split(os.environ.get("CC", ""))
    return next((words for words in ([named] if named else [["cc"], ["gcc"], ["clang"]]) if shutil.which(words[0])), [])


def _libpython() -> Path | None:
    name = f"libpython{sysconfig.get_config_var('LDVERSION')}.so"
    lib = Path(sys.base_prefix, "lib")
    folders = (
        lib,
        lib / (sysconfig.get_config_var("MULTIARCH") or ""),
        Path(sysconfig.get_config_var("LIBDIR") or lib),
    )
    return next(
        (path for folder in folders for path in (folder / f"{name}.1.0", folder / name) if path.is_file()), None
    )


def _built_path() -> Path:
    return user_cache() / "driver" / f"{platform.machine()}-{sha256(_SOURCE.read_bytes())[:16]}.so"


def missing_parts() -> list[str]:
    """What `shadergen run` lacks on this machine."""
    if sys.platform != "linux":
        return ["works only on Linux"]
    missing = [] if _built_path().is_file() or _compiler() else [_NO_COMPILER]
    return missing if _libpython() else [*missing, _NO_LIBPYTHON]


def _library() -> Path:
    if lacking := [part for part in missing_parts() if part != _NO_LIBPYTHON]:
        raise ToolchainError(f"shadergen run {lacking[0]}")
    if not (path := _built_path()).is_file():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            # Python cannot be unloaded, so neither may this be.
            flags = ["-shared", "-fPIC", "-Wl,-z,nodelete", "-o", f"{scratch}/shim.so", "-ldl", "-lm", "-pthread"]
            done = subprocess.run([*_compiler(), _SOURCE, *flags], capture_output=True, text=True, errors="replace")
            if done.returncode:
                hint = f"{done.stderr.strip()}\nit needs the C library's headers: libc6-dev or glibc-devel"
                raise ToolchainError("the emulated device's shim did not compile", hint=hint)
            os.replace(f"{scratch}/shim.so", path)
    return path


def environment(folder: Path) -> dict[str, str]:
    """`folder` holds the journal."""
    manifest = {"file_format_version": "1.0.0", "ICD": {"library_path": str(_library()), "api_version": "1.3.275"}}
    (icd := folder / "icd.json").write_text(json.dumps(manifest, ensure_ascii=False), encoding="utf-8")
    paths = [
        *(path for path in sys.path if os.path.isabs(path) and path != os.getcwd()),
        str(Path(__file__).parents[2]),
    ]
    start = _START.format(version=sys.version_info[:2], text=_VERSION, paths=paths, folder=str(folder))
    return {name: value for name, value in os.environ.items() if name not in _UNSET} | {
        "VK_DRIVER_FILES": str(icd),
        "VK_ICD_FILENAMES": str(icd),
        "SHADERGEN_RUN_PATIENCE": os.environ.get("SHADERGEN_RUN_PATIENCE", "60"),
        "SHADERGEN_RUN_START": ascii(start),
        "SHADERGEN_RUN_HOME": f"{sys.base_prefix}:{sys.base_exec_prefix}",
        "SHADERGEN_RUN_LIBPYTHON": str(_libpython() or f"libpython{_VERSION}.so.1.0"),
        "SHADERGEN_RUN_NO_LIBPYTHON": _NO_LIBPYTHON,
    }
