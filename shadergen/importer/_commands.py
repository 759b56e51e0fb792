"""Finds the shader compiler's commands in a build log or a compile_commands.json."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path

import msgspec

from shadergen.base.errors import BuildError
from shadergen.base.files import read_text
from shadergen.importer._flags import Command, Refused, glslang_command, glslc_commands
from shadergen.importer._shell import Line, Simple, expands, read_lines, simple_commands, unquoted
from shadergen.spec import STAGES

# In capitals and without `.exe`, the word is a build's label for a step: `[1/2] GLSLC a.comp`.
_PROGRAM = re.compile(
    r"""(?:^|[/\\'"@])(glslc|glslang(?:Validator)?|(?i:(?:glslc|glslang(?:validator)?)\.exe))['"]?$"""
)
_VARIABLE = re.compile(r"""^['"@]*(?:\$[{(]?|%)\w*(glslc|glslang)\w*(?::?-[^}]*)?[})%]?['"]?$""", re.IGNORECASE)
_SHELL = re.compile(r"(^|[/\\])((ba|da|z)?sh -\w*c|cmd(\.exe)? /c)$", re.IGNORECASE)
_GLSLANG_COMPILES = ("-V", "-H", "-G", "--target-env", "--client")  # without one of these, it only checks the shader


class _Entry(msgspec.Struct):
    directory: str
    command: str = ""
    arguments: list[str] = []


def read_commands(path: Path, folder: Path) -> tuple[list[Command], int]:
    """The commands, which ran in `folder` unless the log says otherwise, and how many lines hold none."""
    commands: list[Command] = []
    others, text = 0, read_text(path, BuildError)
    if "\0" in text:
        number = text.count("\n", 0, text.index("\0")) + 1
        raise BuildError("the log holds a NUL character", path=path, line=number, hint="save it as UTF-8 text")
    for line in (
        _database(text, path, folder) if re.match(r'\s*\[\s*(\{\s*"|\]\s*$)', text) else read_lines(text, folder)
    ):
        try:
            found = (
                list(_commands(line.text, line.number, line.folder or folder)) if "glsl" in line.text.lower() else []
            )
            if found and line.folder is None:
                raise Refused("a parallel make is in several folders at once here; use the output of make -nB")
        except Refused as refusal:
            raise BuildError(refusal.args[0], path=path, line=line.number, source=line.text) from None
        commands += found
        others += not found
    return commands, others


def _database(text: str, path: Path, folder: Path) -> Iterator[Line]:
    try:
        entries = msgspec.json.decode(text, type=list[_Entry])
    except (msgspec.DecodeError, RecursionError) as error:
        raise BuildError(f"not a compilation database: {error}", path=path) from None
    number, at = 1, 0
    for entry, key in zip(entries, re.finditer(r'"directory"\s*:', text), strict=False):
        number, at = number + text.count("\n", at, key.start()), key.start()
        words = [word.replace("\\", "/") for word in entry.arguments] if "\\" in entry.directory else entry.arguments
        for line in read_lines(shlex.join(words) or entry.command, folder / entry.directory.replace("\\", "/")):
            yield line._replace(number=number)


def _commands(text: str, number: int, folder: Path) -> Iterator[Command]:
    try:
        for simple in simple_commands(text, folder):
            yield from _command(simple, number)
    except ValueError as error:  # prose may hold a lone quote
        if re.search(r"(glslc|glslang\w*)(\.exe)?['\"]?\s+-", text):
            raise Refused(f"cannot read this command: {error}") from None


def _command(simple: Simple, number: int) -> Iterator[Command]:
    """Anything may stand before the program: progress, a timestamp, a launcher."""
    words, folder, stdout = simple
    for at, word in enumerate(words):
        rest = words[at + 1 :]
        if word.lstrip("@").lower() in ("echo", "printf"):
            return
        if word == "chdir" and rest:  # cmake -E chdir
            folder = folder / unquoted(rest[0])
        elif at and rest and _SHELL.search(f"{words[at - 1]} {word}"):
            yield from _commands(unquoted(rest[0]), number, folder)
        elif (
            (program := _PROGRAM.search(word) or _VARIABLE.match(word))
            and "=" not in word
            and _compiles(words[:at], rest)
        ):
            if variable := next(filter(expands, rest), None):
                raise Refused(f"{variable} holds a shell variable; use a log in which it is expanded")
            arguments, command = [*map(unquoted, rest)], Command(number, folder)
            if "glslc" in program[1].lower():
                yield from glslc_commands(arguments, command, stdout and unquoted(stdout))
            elif any(flag.startswith(_GLSLANG_COMPILES) for flag in arguments):
                yield glslang_command(arguments, command)
            return


def _compiles(before: list[str], after: list[str]) -> bool:
    """Prose, and commands that install or find glslc, give it no shader."""
    if (
        after
        and not any(word.startswith("-") for word in after)
        and before
        and re.fullmatch(r"\[.*\]|.*%\]", before[-1])
    ):
        return False  # a build's label for a step
    has_shader = any(word.strip("'\"").rpartition(".")[2] in (*STAGES, "glsl", "hlsl") for word in after)
    return has_shader or (any(word.startswith(("-o", "-fshader-stage")) for word in after) and "install" not in before)
