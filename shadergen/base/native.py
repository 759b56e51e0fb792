"""Compiles our two C libraries. The wheel's build hook loads this file by itself, so it imports nothing of ours."""

import hashlib
import os
import platform
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

FLAGS = (
    "-std=gnu11", "-shared", "-fPIC", "-fvisibility=hidden", "-fno-strict-aliasing",
    "-ffp-contract=off", "-fno-math-errno",  # the same floats on every CPU, and square roots in vector instructions
    "-Wall", "-Wextra", "-Werror", "-Wno-unused-parameter", "-Wno-psabi", "-Wno-missing-field-initializers",
)  # fmt: skip
_PACKAGE = Path(__file__).parents[1]
_PROCESSOR = {"amd64": "x86_64", "arm64": "aarch64"}.get(platform.machine().lower(), platform.machine())
_SYSTEM, _SUFFIX = {"darwin": ("macos", "dylib"), "win32": ("windows-gnu", "dll")}.get(
    sys.platform, ("linux-gnu.2.28" if platform.libc_ver()[0] == "glibc" else "linux-musl", "so")
)


class NativeLibrary:
    """The C files of one folder, compiled once for each of `cpus` into the folder `built` there."""

    def __init__(self, folder: Path, cpus: tuple[str, ...] = ("baseline",), flags: tuple[str, ...] = ()) -> None:
        self.folder, self._cpus, self._flags = folder, cpus, (*FLAGS, *flags)

    def paths(self) -> list[Path]:
        """They change with the sources, so that an edit never finds a stale library."""
        contents = b"".join(path.read_bytes() for path in sorted(self.folder.glob("*.[ch]")))
        digest = hashlib.sha256(contents + " ".join(self._flags).encode()).hexdigest()[:12]
        return [self.folder / "built" / f"{cpu}-{digest}.{_SUFFIX}" for cpu in self._cpus]

    def compile(self, output: Path, cpu: str, target: str = f"{_PROCESSOR}-{_SYSTEM}") -> None:
        """Raises CalledProcessError, with the compiler's messages."""
        command = [sys.executable, "-m", "ziglang", "cc", "-target", target, f"-mcpu={cpu}", "-O2", "-g0", *self._flags]
        with tempfile.TemporaryDirectory(dir=output.parent) as folder:  # for Windows, other files come with it
            made, sources = Path(folder, output.name), sorted(self.folder.glob("*.c"))
            subprocess.run([*command, "-o", made, *sources], check=True, capture_output=True, text=True)
            os.replace(made, output)

    def compile_missing(self) -> list[Path]:
        """Those of earlier sources go."""
        (self.folder / "built").mkdir(exist_ok=True)
        paths = self.paths()
        missing = {path: cpu for path, cpu in zip(paths, self._cpus, strict=True) if not path.exists()}
        with ThreadPoolExecutor() as pool:
            list(pool.map(self.compile, missing, missing.values()))
        for stale in set(self.folder.glob(f"built/*.{_SUFFIX}")).difference(paths):
            stale.unlink()
        return paths

    def ready(self) -> list[Path]:
        """An installed package has them. In a checkout, an edit compiles them again."""
        if all(path.exists() for path in self.paths()):
            return self.paths()
        from shadergen.base.errors import ShadergenError
        from shadergen.base.files import file_lock

        try:
            (self.folder / "built").mkdir(exist_ok=True)
            with file_lock(self.folder / "built/lock"):
                return self.compile_missing()
        except (subprocess.CalledProcessError, OSError) as error:
            why = getattr(error, "stderr", None) or error
            raise ShadergenError(f"cannot compile {self.folder}; install shadergen again\n{why}") from None


# Its first build runs on any CPU of this kind, and tells whether the second can.
INTERPRETER = NativeLibrary(
    _PACKAGE / "emulator/native", ("baseline", "x86_64_v3") if _PROCESSOR == "x86_64" else ("baseline",)
)
# Vulkan's loader unloads a driver with its last instance, but the stub's connection must outlast that.
STUB = NativeLibrary(_PACKAGE / "driver/hosting/stub", flags=("-Wl,-z,nodelete",))
LIBRARIES = [INTERPRETER, STUB] if sys.platform == "linux" else [INTERPRETER]
