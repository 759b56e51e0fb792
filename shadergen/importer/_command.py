"""One compilation, as a log's command describes it."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from shadergen.base.errors import BuildError
from shadergen.spec import MACRO, absolute


class Refused(Exception):
    """A command that cannot be imported faithfully. The arguments are the reason and, perhaps, a hint."""


class Origin(NamedTuple):
    """A line of a log, or an entry of a compilation database."""

    path: Path
    text: str
    line: int | None = None
    entry: int | None = None

    def __str__(self) -> str:
        return f"line {self.line}" if self.line else f"entry {self.entry}"

    def error(self, message: str, hint: str | None = None) -> BuildError:
        if self.line:
            return BuildError(message, path=self.path, line=self.line, source=self.text, hint=hint)
        return BuildError(f"{self}: {message}", path=self.path, hint=hint)


@dataclass
class Command:
    origin: Origin = field(compare=False)
    folder: Path
    source: str = ""
    output: str = ""
    defines: dict[str, str] = field(default_factory=dict)
    include_dirs: list[str] = field(default_factory=list)
    target: str = "vulkan1.0"  # glslc's default, unlike ours
    spirv: str | None = None
    stage: str | None = None
    optimize: bool | str = False
    debug: bool = False
    warnings_as_errors: bool = False
    std: str | None = None
    preamble: str | None = None
    switches: set[str] = field(default_factory=set)  # the keys that are true, such as nan_clamp
    output_format: str = "bin"
    language: str | None = None  # None where the shader's extension says it
    entry_point: str | None = None
    hlsl_compiler: str = "slang"
    slang_flags: list[str] = field(default_factory=list)
    unlike: tuple[str, ...] = ()  # the tools that it ran, whose bytes we do not reproduce
    writes_output: bool = True  # false if its output is in a form that we do not write

    @property
    def shader(self) -> Path:
        return absolute(self.folder / self.source)

    @property
    def output_path(self) -> Path:
        return absolute(self.folder / self.output)

    @property
    def include_paths(self) -> list[Path]:
        return [absolute(self.folder / folder) for folder in self.include_dirs]

    @property
    def has_relative_paths(self) -> bool:
        return not all(map(os.path.isabs, (self.source, *self.include_dirs)))

    def take(self, flag: str, value: str) -> None:
        """Takes -o, -I or -D, which all compilers share."""
        if not value:
            raise Refused(f"the flag {flag} without a value cannot be honoured")
        if flag == "-o":
            self.output = value
        elif flag == "-I":
            self.include_dirs.append(value)
        elif flag == "-D":
            name, _, text = value.partition("=")
            if not MACRO.match(name):
                raise Refused(f"-D{value} does not name a macro")
            self.defines[name] = text
