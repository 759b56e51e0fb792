"""Which compilers a build uses."""

import contextlib
import os
import re
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from shadergen import toolchain
from shadergen.base.errors import ToolchainError, shown
from shadergen.base.files import relative_path, sha256
from shadergen.generate._options import BuildOptions
from shadergen.generate._output import MANIFEST, CompilerChoice, State, read_state
from shadergen.generate._stamps import Stamps
from shadergen.spec import ProjectLayout, absolute

PINNED = "pinned"  # in place of a glslc's path
_WAY_BACK = "name a compiler with --glslc PATH or --toolchain DIR, or go back to ours with --glslc pinned"


class Compiler(NamedTuple):
    """Which compiler to use: libraries in load order, or one executable."""

    name: str
    identity: str
    libraries: tuple[Path, ...] = ()
    glslc: Path | None = None
    is_script: bool = False  # what lies behind it can change unseen, so its modules stay out of the shared cache
    slang: Path | None = None  # with it, the libraries only optimise and validate


def find_compiler(glslc: Path | None, prefix: Path | None = None, stamps: Stamps | None = None) -> Compiler:
    if glslc:
        from shadergen.generate._glslc import glslc_compiler

        return glslc_compiler(glslc)
    libraries = toolchain.compiler(prefix)
    # By content: swapping one library changes results and no version string.
    digests = [(stamps or Stamps()).file_sha256(str(path)) for path in libraries.paths]
    return Compiler(libraries.name, sha256(str(digests).encode()), libraries.paths)


class Compilers:
    """Those that the flags name, or else the project file, or else the last build into the output folder."""

    def __init__(
        self, project: ProjectLayout, options: BuildOptions, last: State | None = None, stamps: Stamps | None = None
    ) -> None:
        self._project, self._stamps = project, stamps
        remembered = (last or read_state(project.out)).compiler
        named = options.glslc or project.glslc
        if named or options.toolchain:
            remembered = CompilerChoice()
        elif remembered is None:
            _refuse_unknown_glslc(project.out / MANIFEST)
            remembered = CompilerChoice()
        self._glslc = Path(named) if named and named != PINNED else self._recalled(remembered.glslc)
        self._prefix = options.toolchain or self._recalled(remembered.toolchain)
        self.choice = CompilerChoice(self._stored(self._glslc), self._stored(self._prefix))

    @cached_property
    def glsl(self) -> Compiler:
        return find_compiler(self._glslc, self._prefix, self._stamps)

    @cached_property
    def slang(self) -> Compiler:
        tools, found = find_compiler(None, self._prefix, self._stamps), toolchain.slang()
        digests = [(self._stamps or Stamps()).file_sha256(str(path)) for path in found.paths]
        identity = sha256(str([tools.identity, *digests]).encode())
        return Compiler(found.name, identity, tools.libraries, slang=found.library)

    def pick(self, *, by_slang: bool) -> Compiler:
        return self.slang if by_slang else self.glsl

    def _recalled(self, stored: str) -> Path | None:
        if not stored:
            return None
        if not (path := absolute(self._project.source / stored)).exists():
            raise ToolchainError(
                f"{shown(self._project.out)} was built with {shown(path)}, which is gone", hint=_WAY_BACK
            )
        return path

    def _stored(self, path: Path | None) -> str:
        if path and path.is_relative_to(self._project.root):
            return relative_path(path, self._project.source)
        return os.fspath(path or "")


def _refuse_unknown_glslc(manifest: Path) -> None:
    """A folder that was copied or checked in without its state still says which kind of compiler made it."""
    with contextlib.suppress(OSError):
        if manifest.is_file() and (found := re.search(rb'"name":\s*"(glslc: [^"]*)"', manifest.read_bytes()[:500])):
            message = f"this was built with {os.fsdecode(found[1])}, and where that lies is not recorded"
            raise ToolchainError(message, path=manifest, hint=_WAY_BACK)
