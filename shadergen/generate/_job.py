"""What passes between a build and its compile workers."""

import os
from collections.abc import Callable
from typing import NamedTuple

import msgspec

from shadergen.base.files import relative_path
from shadergen.spirv import Reflection

PREAMBLE_LINE = 1_000_000  # a preamble's lines are numbered from here, so that the shader's own keep theirs
MAIN = -1  # stands for the shader itself where an include's index is expected


class Source(NamedTuple):
    """One compilation: a text and the flags that glslc would get."""

    text: bytes
    path: str
    rendered: bool  # the text is not what the file at `path` holds
    stage: str
    target: str
    spirv: str | None
    optimize: str
    debug: bool
    warnings_as_errors: bool
    defines: tuple[tuple[str, str], ...]
    include_dirs: tuple[str, ...]
    compiler_paths: tuple[str, ...]  # `path` and `include_dirs` as the compiler is told them; -g embeds these
    flags: tuple[str, ...] = ()  # glslc's or slangc's, for the rarer options
    precompiled: bool = False  # `text` is SPIR-V
    language: str = "glsl"
    by_slang: bool = False
    entry_point: str | None = None

    @property
    def relative_include_dirs(self) -> tuple[str, ...]:
        return tuple(relative_path(folder, os.path.dirname(self.path)) for folder in self.include_dirs)


class Include(msgspec.Struct, frozen=True, array_like=True):
    """An #include as it was written, so that another checkout can resolve it again.

    For Slang it is a path that the compiler tried, from the shader's folder. The hash is empty if no file was there.
    """

    name: str
    quoted: bool
    parent: int
    sha256: str


class Diagnostic(msgspec.Struct, frozen=True):
    severity: str
    message: str
    file: int = MAIN
    line: int | None = None
    hint: str | None = None


def diagnostic_at(severity: str, message: str, file: int, line: int) -> Diagnostic:
    """`line` is as the compiler gave it: below 1 if it has none, and past `PREAMBLE_LINE` in the preamble."""
    if file == MAIN and line > PREAMBLE_LINE:
        return Diagnostic(severity, f"line {line - PREAMBLE_LINE} of the preamble: {message}")
    return Diagnostic(severity, message, file, line if line > 0 else None)


class Built(msgspec.Struct, frozen=True):
    """A finished module."""

    spirv: bytes
    reflection: Reflection

    def __reduce__(self) -> tuple[Callable[[bytes], "Built"], tuple[bytes]]:
        """Between processes, this is several times quicker than pickling each part."""
        return _decode_built, (msgspec.msgpack.encode(self),)


def _decode_built(data: bytes) -> Built:
    return msgspec.msgpack.decode(data, type=Built)


class Trace(msgspec.Struct, frozen=True):
    """What compiling one text read and gave."""

    includes: list[Include]
    diagnostics: list[Diagnostic]
    built_key: str


class Outcome(NamedTuple):
    built: Built | None
    diagnostics: list[Diagnostic]
    files: list[str]  # the path of each include
    inputs: dict[str, str | None]  # every path looked at, with its hash; None if nothing was there
    optimized: bool = False


class Rejected(Exception):
    """The optimiser or the validator refused a module."""
