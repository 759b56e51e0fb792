"""Finds or fetches the pinned compiler and the pinned CPU driver, and finds Slang."""

import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from shadergen.base.errors import ShadergenError, ToolchainError
from shadergen.base.files import file_lock, sha256, user_cache

__all__: list[str] = []

# A prefix of the user's own. While it is set, nothing is fetched.
OWN_PREFIX = "SHADERGEN_TOOLCHAIN"
MIRROR = "SHADERGEN_CONDA_MIRROR"  # the URL or folder of a copy of the conda-forge channel
SLANG_HINT = "install shadergen with its extra: pip install 'shadergen[slang]'"
_FETCH_SECONDS = 3600


@dataclass(frozen=True)
class Packages:
    """Pinned conda-forge packages that share a prefix in the user's cache."""

    name: str
    specs: tuple[str, ...]

    @property
    def prefix(self) -> Path:
        return user_cache() / "toolchain" / f"{self.name}-{sha256(str(self).encode())[:8]}"

    @property
    def installed(self) -> bool:
        return (self.prefix / ".complete").exists()

    def __str__(self) -> str:
        return ", ".join(spec.replace("==", " ") for spec in self.specs)

    def install(self, *, again: bool = False, mirror: str | None = None) -> Path:
        """The prefix, fetched first if need be. Safe in several processes at once."""
        if self.installed and not again:
            return self.prefix
        self.prefix.parent.mkdir(parents=True, exist_ok=True)
        with file_lock(Path(f"{self.prefix}.lock")):
            if again or not self.installed:
                # Packages hold their prefix's path, so they cannot be installed aside and moved in.
                shutil.rmtree(self.prefix, ignore_errors=True)
                self._fetch(mirror or os.environ.get(MIRROR) or "conda-forge", again)
                (self.prefix / ".complete").touch()
        return self.prefix

    def _fetch(self, channel: str, again: bool) -> None:
        import tempfile

        from shadergen.base.workers import Pool

        print(f"shadergen: fetching the {self.name} ({self}) from {channel}", file=sys.stderr)
        try:
            # Installed files are hard links into rattler's cache, so a repair must not use that cache.
            with Pool(1) as pool, tempfile.TemporaryDirectory(dir=self.prefix.parent) as fresh:
                pool.call(_download, (self, channel, Path(fresh) if again else None), _FETCH_SECONDS)
        except ShadergenError as error:
            raise ToolchainError(
                f"cannot fetch the {self.name}: {error}",
                hint="check the network and run: shadergen toolchain install\n"
                f"or name a mirror of conda-forge in {MIRROR}, or use a prefix of your own: --toolchain DIR",
            ) from None


def _download(task: tuple[Packages, str, Path | None]) -> None:
    """Runs in a worker, as rattler's threads can crash an interpreter as it exits."""
    import asyncio

    import rattler

    packages, channel, cache = task
    channel = Path(channel).absolute().as_uri() if channel != "conda-forge" and os.path.isdir(channel) else channel

    async def download() -> None:
        system = rattler.VirtualPackage.detect()
        records = await rattler.solve([channel], packages.specs, virtual_packages=system)
        await rattler.install(records, packages.prefix, cache_dir=cache, show_progress=sys.stderr.isatty())

    try:
        asyncio.run(download())
    except Exception as error:  # rattler's errors share no base class
        raise ToolchainError(str(error)) from None


COMPILER = Packages("compiler", ("shaderc==2026.3", "glslang==16.6.0", "spirv-tools==2026.4"))
CPU_DRIVER = Packages("cpu-driver", ("mesa-lavapipe==26.2.3", "libvulkan-loader==1.4.357.0"))


@dataclass(frozen=True)
class CompilerLibraries:
    name: str
    spirv_tools: Path
    optimizer: Path
    glslang: Path | None  # on Windows it is linked into shaderc
    shaderc: Path

    @property
    def paths(self) -> tuple[Path, ...]:
        """Each comes after those that it links to."""
        return tuple(filter(None, (self.spirv_tools, self.optimizer, self.glslang, self.shaderc)))


@dataclass(frozen=True)
class CpuDriver:
    loader: Path | None
    icd: Path


def own_prefix(given: Path | None = None) -> Path | None:
    return Path(value).absolute() if (value := given or os.environ.get(OWN_PREFIX)) else None


def find_library(prefix: Path, *stems: str) -> Path | None:
    for folder in ("lib", "lib64", "lib/*-linux-*", "bin", "Library/bin", "."):
        for stem in stems:
            for name in (f"lib{stem}.so", f"lib{stem}.so.*", f"lib{stem}.dylib", f"{stem}.dll"):
                if found := sorted(prefix.glob(f"{folder}/{name}")):
                    return found[0]
    return None


def compiler(given: Path | None = None) -> CompilerLibraries:
    own = own_prefix(given)
    prefix = own or COMPILER.install()

    def need(*stems: str) -> Path:
        if found := find_library(prefix, *stems):
            return found
        raise ToolchainError(
            f"no shared library lib{stems[0]} under {prefix}",
            hint="--toolchain takes a prefix whose lib/ holds shaderc, glslang and SPIRV-Tools;\n"
            "for a glslc executable, use --glslc PATH"
            if own
            else "run: shadergen toolchain install --force",
        )

    return CompilerLibraries(
        "a toolchain of the user's own" if own else str(COMPILER),
        need("SPIRV-Tools", "SPIRV-Tools-shared"),
        need("SPIRV-Tools-opt", "SPIRV-Tools-shared"),
        find_library(prefix, "glslang"),
        need("shaderc", "shaderc_shared"),
    )


def validator(given: Path | None = None) -> Path:
    """spirv-val, which lies beside the compiler's libraries."""
    prefix = own_prefix(given) or COMPILER.install()
    if not (found := shutil.which("spirv-val", path=prefix / "bin")):
        raise ToolchainError(f"there is no bin/spirv-val under {prefix}")
    return Path(found)


@dataclass(frozen=True)
class SlangLibraries:
    name: str
    library: Path
    paths: tuple[Path, ...]  # with those that it loads later


def slang() -> SlangLibraries:
    """The compiler in the `slangpy` package, which is not imported: that would load a graphics library."""
    import importlib.util

    package = importlib.util.find_spec("slangpy")
    for folder in map(Path, (package and package.submodule_search_locations) or ()):
        if found := sorted(folder.glob("*slang-compiler*")):
            version = next((path.name.rpartition("-")[2] for path in folder.glob("slang-standard-module-*")), "")
            return SlangLibraries(
                f"Slang {version}".strip(), found[0], (found[0], *sorted(folder.glob("*slang-glsl-module*")))
            )
    raise ToolchainError("Slang and HLSL need the Slang compiler, which is not installed", hint=SLANG_HINT)


def damaged_compiler(why: str) -> ToolchainError:
    hint = "run: shadergen toolchain install --force\nor, for a --toolchain of your own, use a newer one"
    return ToolchainError(f"cannot load the compiler: {why}", hint=hint)


def cpu_driver(given: Path | None = None, *, fetch: bool) -> CpuDriver | None:
    """Lavapipe from the user's own prefix, else the pinned one."""
    own = own_prefix(given)
    prefixes = [own] if own else []
    if CPU_DRIVER.installed or (fetch and not own):
        prefixes.append(CPU_DRIVER.install())
    for prefix in prefixes:
        if icds := sorted(prefix.glob("**/lvp_icd*.json" if os.name == "nt" else "share/vulkan/*/lvp_icd*")):
            return CpuDriver(find_library(prefix, "vulkan", "vulkan-1"), icds[0])
    return None
