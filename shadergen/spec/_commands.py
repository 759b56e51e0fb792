"""Reads glslc command lines out of a build log."""

import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from shadergen._errors import BuildError
from shadergen._files import read_text
from shadergen.spec._kernel import STAGES
from shadergen.spec._options import MACRO, SPIRV_VERSIONS, TARGETS
from shadergen.spec._project import absolute

_GLSLC = re.compile(r"(^|[/\\])glslc(\.exe)?$", re.IGNORECASE)
_MAKE_FOLDER = re.compile(r"(?:\S*make(?:\[\d+\])?|ninja): (Entering|Leaving) directory [`'\"](.*)['\"]\s*$")
# What may stand before the program: ninja's progress, a shell trace, a timestamp, a launcher.
_PREFIX = re.compile(r"\[.*|.*\]|\++|\$|@|\w+=.*|[\dT:.Z-]+|.*\b(env|ccache|sccache|time|nice|exec|cmake)|-E")
_STAGE_NAMES = {
    "vertex": "vert", "fragment": "frag", "compute": "comp", "geometry": "geom",
    "tesscontrol": "tesc", "tesseval": "tese", **{stage: stage for stage in STAGES},
}  # fmt: skip
_OPTIMIZE: dict[str, bool | str] = {"-O": True, "-Os": "size", "-O0": False}
_WITH_VALUE = ("-o", "-I", "-D", "-MF", "-MT", "-x")
_NO_EFFECT = ("-c", "-MD", "-w", "-mfmt=bin", "-fentry-point=main")  # on the module's bytes


@dataclass
class Command:
    line: int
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

    @property
    def shader(self) -> Path:
        return absolute(self.folder / self.source)


class _Refused(Exception):
    pass


def read_commands(path: Path, folder: Path) -> tuple[list[Command], int]:
    """The commands, which ran in `folder` unless the log says otherwise, and how many lines hold none."""
    commands: list[Command] = []
    folders, others = [folder], 0
    for number, line in _logical_lines(read_text(path, BuildError)):
        if moved := _MAKE_FOLDER.match(line):
            folders = [*folders, folders[-1] / moved[2]] if moved[1] == "Entering" else folders[:-1] or folders
        try:
            found = list(_commands(line, number, folders[-1])) if "glslc" in line.lower() else []
        except _Refused as refusal:
            raise BuildError(refusal.args[0], path=path, line=number, source=line) from None
        commands += found
        others += not found
    return commands, others


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    pending, start = "", 0
    for number, line in enumerate([*re.sub(r"\x1b\[[0-9;]*[mK]", "", text).split("\n"), ""], 1):
        start, line = start if pending else number, line.rstrip()
        pending += line.removesuffix("\\")
        if not line.endswith("\\"):
            if pending.strip():
                yield start, pending.strip()
            pending = ""


def _commands(line: str, number: int, folder: Path) -> Iterator[Command]:
    for words in _simple_commands(line):
        program = next((n for n, word in enumerate(words) if not _PREFIX.fullmatch(word)), 0)
        arguments = words[program + 1 :]
        # Prose that happens to start with the program's name has neither flags nor a shader.
        compiles = any(a.startswith("-") or a.rpartition(".")[2] in STAGES for a in arguments)
        if words[program] == "cd" and arguments:
            folder = folder / arguments[-1]
        elif _GLSLC.search(words[program]) and compiles and {"--version", "--help", "-h"}.isdisjoint(arguments):
            yield from _parse(arguments, Command(number, folder))


def _simple_commands(line: str) -> Iterator[list[str]]:
    """The line's commands, split at the shell's operators and without their redirections."""
    quoted = r"""'[^']*'|"(?:\\.|[^"\\])*"|\\."""
    # Only operators outside quotes are marked, since shlex cannot tell them apart afterwards.
    marked = re.sub(
        rf"({quoted})|(\d?>>?&?\s*(?:{quoted}|[^\s;&|)])+|\s#.*)|(&&|\|\||[;|]|^\(|\)$|(?<=\s)\()",
        lambda found: found[1] or (" " if found[2] else "\0"),
        line,
    )
    for part in marked.split("\0"):
        try:
            words = shlex.split(part)
        except ValueError as error:
            if re.search(r"glslc(\.exe)?['\"]?\s+-", part):
                raise _Refused(f"cannot read this command: {error}") from None
            continue
        if words:
            yield words


def _parse(arguments: list[str], command: Command) -> Iterator[Command]:
    sources, words = [], iter(arguments)
    for word in words:
        flag, _, value = word.partition("=")
        if short := next((short for short in _WITH_VALUE if word.startswith(short)), None):
            _set(command, short, word[len(short) :] or next(words, ""))
        elif word in _OPTIMIZE:
            command.optimize = _OPTIMIZE[word]
        elif word == "-g":
            command.debug = True
        elif word == "-Werror":
            command.warnings_as_errors = True
        elif flag == "--target-env" and value in (*TARGETS, "vulkan"):
            command.target = "vulkan1.0" if value == "vulkan" else value
        elif flag == "--target-spv" and value.removeprefix("spv") in SPIRV_VERSIONS:
            command.spirv = value.removeprefix("spv")
        elif flag == "-fshader-stage" and value in _STAGE_NAMES:
            command.stage = _STAGE_NAMES[value]
        elif not word.startswith(("-", "@")):
            sources.append((word, command.stage))  # -fshader-stage applies to the files after it
        elif word not in _NO_EFFECT:
            raise _Refused(f"the flag {word} cannot be honoured, so the result would differ")
    if not sources or (command.output and len(sources) > 1):
        raise _Refused("a command needs one shader for each output")
    for source, stage in sources:
        name = os.path.basename(source)
        default = (name.removesuffix(".glsl") + ".spv") if "-c" in arguments else "a.spv"
        output = default if command.output in ("", "-") else command.output
        yield replace(command, source=source, stage=stage, output=output)


def _set(command: Command, flag: str, value: str) -> None:
    if not value or (flag == "-x" and value != "glsl"):
        raise _Refused(f"the flag {flag} {value or 'without a value'} cannot be honoured")
    if flag == "-o":
        command.output = value
    elif flag == "-I":
        command.include_dirs.append(value)
    elif flag == "-D":
        name, _, text = value.partition("=")
        if not MACRO.match(name):
            raise _Refused(f"-D{value} does not name a macro")
        command.defines[name] = text
