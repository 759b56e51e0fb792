"""Reads glslc command lines out of a build log."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from shadergen._errors import BuildError
from shadergen._files import read_text
from shadergen.importer._shell import Simple, expands, read_lines, simple_commands, unquoted
from shadergen.spec import MACRO, SPIRV_VERSIONS, STAGES, TARGETS, absolute

_GLSLC = re.compile(r"""(^|[/\\'"@])glslc(\.exe)?['"]?$""", re.IGNORECASE)
_SHELL = re.compile(r"(^|[/\\])((ba|da|z)?sh -\w*c|cmd(\.exe)? /c)$", re.IGNORECASE)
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
    others = 0
    for line in read_lines(read_text(path, BuildError), folder):
        try:
            found = (
                list(_commands(line.text, line.number, line.folder or folder)) if "glslc" in line.text.lower() else []
            )
            if found and line.folder is None:
                raise _Refused("a parallel make is in several folders at once here; use the output of make -nB")
        except _Refused as refusal:
            raise BuildError(refusal.args[0], path=path, line=line.number, source=line.text) from None
        commands += found
        others += not found
    return commands, others


def _commands(text: str, number: int, folder: Path) -> Iterator[Command]:
    try:
        for simple in simple_commands(text, folder):
            yield from _command(simple, number)
    except ValueError as error:  # prose may hold a lone quote
        if re.search(r"glslc(\.exe)?['\"]?\s+-", text):
            raise _Refused(f"cannot read this command: {error}") from None


def _command(simple: Simple, number: int) -> Iterator[Command]:
    """Anything may stand before the program: progress, a timestamp, a launcher."""
    words, folder, stdout = simple
    for at, word in enumerate(words):
        rest = words[at + 1 :]
        if word == "chdir" and rest:  # cmake -E chdir
            folder = folder / unquoted(rest[0])
        elif at and rest and _SHELL.search(f"{words[at - 1]} {word}"):
            yield from _commands(unquoted(rest[0]), number, folder)
        elif _GLSLC.search(word) and "=" not in word and _compiles(words[:at], rest):
            if variable := next(filter(expands, rest), None):
                raise _Refused(f"{variable} holds a shell variable; use a log in which it is expanded")
            arguments = [*map(unquoted, rest)]
            yield from _parse(arguments, Command(number, folder), stdout and unquoted(stdout))
            return


def _compiles(before: list[str], after: list[str]) -> bool:
    """Prose, and commands that install or find glslc, give it no shader."""
    has_shader = any(word.strip("'\"").rpartition(".")[2] in (*STAGES, "glsl", "hlsl") for word in after)
    return has_shader or (any(word.startswith(("-o", "-fshader-stage")) for word in after) and "install" not in before)


def _parse(arguments: list[str], command: Command, stdout: str | None) -> Iterator[Command]:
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
            command.warnings_as_errors = "-w" not in arguments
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
        if name.endswith(".hlsl"):
            raise _Refused(f"{name} is HLSL, and only GLSL can be built")
        default = (name.removesuffix(".glsl") + ".spv") if "-c" in arguments else "a.spv"
        output = (stdout if command.output == "-" else command.output) or default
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
