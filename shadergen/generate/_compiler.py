"""Which compiler a build uses."""

from pathlib import Path
from typing import NamedTuple

from shadergen import toolchain
from shadergen.base.files import sha256
from shadergen.generate._stamps import Stamps


class Compiler(NamedTuple):
    """Which compiler to use: libraries in load order, or one executable."""

    name: str
    identity: str
    libraries: tuple[Path, ...] = ()
    glslc: Path | None = None
    is_script: bool = False  # what lies behind it can change unseen, so its modules stay out of the shared cache


def find_compiler(glslc: Path | None, prefix: Path | None = None, stamps: Stamps | None = None) -> Compiler:
    if glslc:
        from shadergen.generate._glslc import glslc_compiler

        return glslc_compiler(glslc)
    libraries = toolchain.compiler(prefix)
    # By content: swapping one library changes results and no version string.
    digests = [(stamps or Stamps()).file_sha256(str(path)) for path in libraries.paths]
    return Compiler(libraries.name, sha256(str(digests).encode()), libraries.paths)
