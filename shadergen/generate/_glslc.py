"""The back end for a glslc executable of the user's own: a process for each step."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

from shadergen._errors import ToolchainError
from shadergen._files import sha256
from shadergen._limits import COMPILE_SECONDS
from shadergen.generate._includes import Includes
from shadergen.generate._job import MAIN, Compiler, Rejected, Source
from shadergen.spirv import Module
from shadergen.toolchain import find_library

_INCLUDE = re.compile(rb'#[ \t]*include[ \t]*(?:"([^"\n]+)"|<([^>\n]+)>)')


def glslc_compiler(path: Path) -> Compiler:
    try:
        version = subprocess.run([path, "--version"], capture_output=True, check=True, timeout=30).stdout
    except (OSError, subprocess.SubprocessError) as error:
        raise ToolchainError(f"cannot run {path}: {error}") from None
    stems = ("shaderc", "shaderc_shared", "glslang", "SPIRV-Tools", "SPIRV-Tools-opt")
    files = [path, *filter(None, (find_library(path.resolve().parents[1], stem) for stem in stems))]
    identity = sha256(b"".join([version, *(file.read_bytes() for file in files)]))
    return Compiler("glslc: " + version.decode(errors="replace").partition("\n")[0].strip(), identity, glslc=path)


class Glslc:
    def __init__(self, path: Path) -> None:
        self._path = path

    def compile(self, source: Source, includes: Includes) -> tuple[bytes | None, str]:
        _scan(source.text, MAIN, includes)
        return self._run(source)

    def preprocess(self, source: Source, includes: Includes) -> bytes:
        return self._run(source, "-E")[0] or b""

    def optimize(self, source: Source, spirv: bytes) -> bytes:
        optimized, log = self._run(source, "-Os" if source.optimize == "size" else "-O")
        if optimized is None:
            raise Rejected(" ".join(log.split()))
        return optimized

    def validate(self, source: Source, spirv: bytes, unoptimized: bytes) -> tuple[str, ...]:
        """There is no validator to ask, so a shader that enables scalar layouts is taken to use them."""
        scalar = "GL_EXT_scalar_block_layout" in Module(unoptimized).source_extensions
        return ("scalarBlockLayout",) if scalar else ()

    def _run(self, source: Source, *extra: str) -> tuple[bytes | None, str]:
        flags = [f"--target-env={source.target}", *extra, *(f"-D{n}={v}" for n, v in source.defines)]
        flags += [f"-fshader-stage={source.stage}"] * source.stage.isalpha()
        flags += [f"--target-spv=spv{source.spirv}"] * bool(source.spirv)
        flags += ["-g"] * source.debug + ["-Werror"] * source.warnings_as_errors
        with tempfile.TemporaryDirectory() as scratch:
            name, folders, cwd = source.compiler_paths[0], source.compiler_paths[1:], _working_folder(source)
            if source.rendered or cwd is None or Path(source.path).read_bytes() != source.text:
                name, cwd = os.path.basename(source.path).removesuffix(".j2"), scratch
                folders = (os.path.dirname(source.path), *source.include_dirs)
                Path(scratch, name).write_bytes(source.text)
            output = Path(scratch, "output.spv")
            command = [str(self._path), *flags, *(f"-I{folder}" for folder in folders), name, "-o", str(output)]
            try:
                done = subprocess.run(command, cwd=cwd, capture_output=True, timeout=COMPILE_SECONDS - 1)
            except subprocess.TimeoutExpired:
                return None, f"glslc did not finish in {COMPILE_SECONDS - 1} s"
            log = re.sub(f"(?m)^{re.escape(name)}:", lambda _: f"{source.compiler_paths[0]}:", os.fsdecode(done.stderr))
            if done.returncode or not output.exists():
                return None, log or f"glslc ended with status {done.returncode} and no module"
            return output.read_bytes(), log


def _working_folder(source: Source) -> str | None:
    """A folder from which the compiler's path leads to the shader."""
    for folder in Path(source.path).parents:
        if (
            os.path.normpath(folder / source.compiler_paths[0]) == source.path
            and (folder / source.compiler_paths[0]).exists()
        ):
            return str(folder)
    return None


def _scan(text: bytes, parent: int, includes: Includes) -> None:
    """Record the includes. One in a comment or a false #if counts too, which can only cause a needless rebuild."""
    for quoted, angled in _INCLUDE.findall(text):
        known = {os.path.normpath(path) for path in includes.paths}
        found = includes.resolve(os.fsdecode(quoted or angled), bool(quoted), parent)
        if found and os.path.normpath(includes.paths[-1]) not in known:
            _scan(found[1], len(includes.paths) - 1, includes)
