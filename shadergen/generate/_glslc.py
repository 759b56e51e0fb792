"""The back end for a glslc executable of the user's own: a process for each step."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from shadergen.base.errors import ToolchainError
from shadergen.base.files import sha256
from shadergen.base.limits import COMPILE_SECONDS
from shadergen.generate._compiler import Compiler
from shadergen.generate._includes import Includes
from shadergen.generate._job import MAIN, Rejected, Source
from shadergen.generate._shaderc import BLOCK_LAYOUTS, environment_name, too_deep
from shadergen.generate._snapshot import for_compiler
from shadergen.spirv import Outline
from shadergen.toolchain import find_library

_INCLUDE = re.compile(rb'#[ \t]*include[ \t]*(?:"([^"\n]+)"|<([^>\n]+)>)')
_GUARD = re.compile(rb"#[ \t]*(if|pragma[ \t]+once)|/\*|//[^\n]*#")
_VOLATILE = ("PWD", "OLDPWD", "SHLVL", "_")


def glslc_compiler(path: Path) -> Compiler:
    try:
        version = subprocess.run([path, "--version"], capture_output=True, check=True, timeout=30).stdout
    except (OSError, subprocess.SubprocessError) as error:
        raise ToolchainError(f"cannot run {path}: {error}") from None
    identity = sha256(b"".join([version, *_behind(path, set())]))
    name = "glslc: " + version.decode(errors="replace").partition("\n")[0].strip()
    return Compiler(name, identity, glslc=path, is_script=_is_script(path.resolve()))


def _is_script(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"#!" or path.suffix.lower() in (".bat", ".cmd")


def _behind(path: Path, seen: set[Path]) -> Iterator[bytes]:
    """The contents of a program and of its libraries. For a script, also of what it names."""
    if (real := path.resolve()) in seen:
        return
    seen.add(real)
    yield (data := real.read_bytes())
    if not _is_script(real):
        stems = ("shaderc", "shaderc_shared", "glslang", "SPIRV-Tools", "SPIRV-Tools-opt")
        beside = (_validator_beside(real), *(find_library(real.parents[1], stem) for stem in stems if real.parents[1:]))
        yield from (file.read_bytes() for file in beside if file and "glslc" in real.name.lower())
        return
    text = re.sub(r"(?m)^\s*#.*|>+\s*\S+", "", os.fsdecode(data))  # what it writes to is no input
    values = [
        os.environ.get(name, "") for name in re.findall(r"(?:\$\{?|%)([A-Za-z_]\w*)", text) if name not in _VOLATILE
    ]
    yield os.fsencode("\0".join(values))
    words = re.findall(r"""[^\s"'=;()${}]+""", os.path.expandvars(text)) + re.findall(r'"([^"]+)"', text) + values
    for word in dict.fromkeys(words):
        places = (real.parent / word.lstrip("/-"), Path(word.lstrip("-")), Path(shutil.which(word) or ""))
        for place in filter(os.path.isfile, places):
            if os.access(place, os.X_OK) or place.suffix in (".sh", ".env", ".py"):
                yield from _behind(place, seen)


def _validator_beside(glslc: Path) -> Path | None:
    found = shutil.which("spirv-val", path=glslc.resolve().parent)
    return Path(found) if found else None


class Glslc:
    def __init__(self, path: Path) -> None:
        self._path, self._validator = path, _validator_beside(path)
        self._includes: list[str] = []  # of the source being compiled

    def compile(self, source: Source, includes: Includes) -> tuple[bytes | None, str]:
        if cycle := _scan(source.text, MAIN, includes, [source.path]):
            return None, too_deep(cycle)
        self._includes = includes.paths
        return self._run(source)

    def preprocess(self, source: Source, includes: Includes) -> bytes:
        return self._run(source, "-E")[0] or b""

    def optimize(self, source: Source, spirv: bytes) -> bytes:
        if source.precompiled:
            raise Rejected("glslc cannot optimise a ready module")
        optimized, log = self._run(source, "-Os" if source.optimize == "size" else "-O")
        if optimized is None:
            raise Rejected(" ".join(log.split()))
        return optimized

    def validate(self, source: Source, spirv: bytes, unoptimized: bytes) -> tuple[str, ...]:
        """With no spirv-val beside glslc, a shader that enables scalar layouts is taken to use them."""
        if self._validator:
            command = [
                str(self._validator),
                "--target-env",
                environment_name(source.target, spirv),
                "--allow-localsizeid",
            ]
            for needs, options in BLOCK_LAYOUTS.items():
                flags = [re.sub("[A-Z]", lambda letter: f"-{letter[0].lower()}", f"-{option}") for option in options]
                if not (done := subprocess.run([*command, *flags, "-"], input=spirv, capture_output=True)).returncode:
                    return needs
            raise Rejected(" ".join(os.fsdecode(done.stderr).removeprefix("error: ").split()))
        scalar = "GL_EXT_scalar_block_layout" in Outline(unoptimized).source_extensions
        return ("scalarBlockLayout",) if scalar else ()

    def _run(self, source: Source, *extra: str) -> tuple[bytes | None, str]:
        flags = [f"--target-env={source.target}", *extra, *source.flags, *(f"-D{n}={v}" for n, v in source.defines)]
        flags += [f"-fshader-stage={source.stage}"] * source.stage.isalpha()
        flags += ["-x", "hlsl", f"-fentry-point={source.entry_point or 'main'}"] * (source.language == "hlsl")
        flags += [f"--target-spv=spv{source.spirv}"] * bool(source.spirv)
        flags += ["-g"] * source.debug + ["-Werror"] * source.warnings_as_errors
        with tempfile.TemporaryDirectory() as scratch:
            name, folders, cwd = source.compiler_paths[0], source.compiler_paths[1:], _working_folder(source)
            if source.rendered or cwd is None or Path(source.path).read_bytes() != source.text:
                name, cwd = os.path.basename(source.path).removesuffix(".j2"), scratch
                folders = (os.path.dirname(source.path), *source.include_dirs)
                Path(scratch, name).write_bytes(source.text)
            if copies := _plain_copies(self._includes, Path(scratch, "copies")):
                name = str(copies(source.path.removesuffix(".j2")))
                folders, cwd = tuple(str(copies(folder)) for folder in source.include_dirs), scratch
                Path(name).parent.mkdir(parents=True, exist_ok=True)
                Path(name).write_bytes(source.text)
            output = Path(scratch, "output.spv")
            command = [str(self._path), *flags, *(f"-I{folder}" for folder in folders), name, "-o", str(output)]
            try:
                done = subprocess.run(command, cwd=cwd, capture_output=True, timeout=COMPILE_SECONDS - 1)
            except subprocess.TimeoutExpired:
                return None, f"glslc did not finish in {COMPILE_SECONDS - 1} s"
            log = re.sub(f"(?m)^{re.escape(name)}:", lambda _: f"{source.compiler_paths[0]}:", os.fsdecode(done.stderr))
            log = log.replace(os.path.join(scratch, "copies"), "")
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


def _plain_copies(includes: list[str], folder: Path) -> Callable[[str], Path] | None:
    """glslc cannot read an include that has a byte order mark or is UTF-16. If there is one, this copies them all into
    `folder` as plain UTF-8, and returns the function that gives a path's copy."""

    def copy_of(path: str) -> Path:
        return folder.joinpath(*Path(os.path.normpath(path)).parts[1:])

    texts = {path: Path(path).read_bytes() for path in includes}
    if all(for_compiler(text) == text for text in texts.values()):
        return None
    for path, text in texts.items():
        copy_of(path).parent.mkdir(parents=True, exist_ok=True)
        copy_of(path).write_bytes(for_compiler(text))
    return copy_of


def _scan(text: bytes, parent: int, includes: Includes, chain: list[str]) -> list[str] | None:
    """Records the includes, and returns a cycle of them that nothing could stop, if there is one.

    An include in a comment or a false #if counts too, which can only cause a needless rebuild.
    """
    chain = [] if _GUARD.search(text) else chain  # the files so far that are sure to include the next
    for quoted, angled in _INCLUDE.findall(text):
        known, name = set(map(os.path.realpath, includes.paths)), os.fsdecode(quoted or angled)
        if found := includes.resolve(name, bool(quoted), parent):
            index = includes.index(found[0])
            if index is None or index == MAIN:
                continue
            path = os.path.realpath(includes.paths[index])
            if path in chain:
                return [*chain, path]
            if path not in known and (cycle := _scan(found[1], index, includes, [*chain, path])):
                return cycle
    return None
