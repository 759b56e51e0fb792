"""Finds the shader compilers' commands in a build log or a compile_commands.json."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from shadergen.base.errors import BuildError, shown
from shadergen.base.files import read_text
from shadergen.importer._command import Command, Origin, Refused
from shadergen.importer._flags import glslang_command, glslc_commands, optimized
from shadergen.importer._folders import Folders, Place, walk
from shadergen.importer._shell import Simple, expands, read_lines, unquoted
from shadergen.importer._slangc import slangc_command
from shadergen.spec import STAGES, absolute

_TOOLS = "glslc|glslang(?:Validator)?|slangc|dxc|spirv-(?:opt|remap|link)"
_MENTION = re.compile(r"glsl|slangc|dxc|spirv[-_]?(?:opt|remap|link)", re.IGNORECASE)
# In capitals and without `.exe`, the word is a build's label for a step: `[1/2] GLSLC a.comp`.
_PROGRAM = re.compile(rf"""(?:^|[/\\'"@])({_TOOLS}|(?i:(?:{_TOOLS})(?=\.exe)))(?i:\.exe)?['"]?$""")
_VARIABLE = re.compile(
    r"""^['"@]*(?:\$[{(]?|%)\w*?(glslc|glslang|slangc|dxc|spirv_?opt)\w*(?::?-[^}]*)?[})%]?['"]?$""", re.IGNORECASE
)
_SHELL = re.compile(r"(^|[/\\])((ba|da|z)?sh -\w*c|cmd(\.exe)? /c)$", re.IGNORECASE)
_GLSLANG_COMPILES = ("-V", "-H", "-G", "--target-env", "--client")  # without one of these, it only checks the shader
_WHERE = "make each change of folder plain: give `cd` a line of its own, or put it in parentheses with its command"


class _Entry(msgspec.Struct):
    directory: str
    command: str = ""
    arguments: list[str] = []


@dataclass
class Log:
    commands: list[Command] = field(default_factory=list)
    other_lines: int = 0
    left_out: list[BuildError] = field(default_factory=list)  # commands that make SPIR-V, but not from ours


@dataclass
class _Step:
    """One run of a tool."""

    tool: str
    arguments: list[str]
    place: Place
    stdout: str | None


def read_commands(path: Path, folder: Path) -> Log:
    """The commands ran in `folder`, unless the log says otherwise."""
    text = read_text(path, BuildError, "replace")
    if "\0" in text:
        number = text.count("\n", 0, text.index("\0")) + 1
        raise BuildError("the log holds a NUL character", path=path, line=number, hint="save it as UTF-8 text")
    log, written = Log(), dict[Path, Command]()
    for origin, places in _database(text, path, folder) or _lines(text, path, folder):
        try:
            readings = [list(_steps(origin.text, place, path)) for place in places if _MENTION.search(origin.text)]
            for steps in zip(*readings, strict=True):
                _take(steps, origin, log, written)
        except Refused as refusal:
            raise origin.error(*refusal.args) from None
        log.other_lines += not any(readings)
    return log


def _lines(text: str, path: Path, folder: Path) -> Iterator[tuple[Origin, list[Place]]]:
    lines = list(read_lines(text))
    folders = Folders(folder, path, lines)
    return ((Origin(path, line.text, line=line.number), folders.places(line)) for line in lines)


def _database(text: str, path: Path, folder: Path) -> list[tuple[Origin, list[Place]]] | None:
    """None if the file is a log."""
    try:
        entries = msgspec.json.decode(text, type=list[_Entry])
    except (msgspec.DecodeError, RecursionError) as error:
        if path.suffix.lower() == ".json":
            raise BuildError(f"not a compilation database: {error}", path=path) from None
        return None
    found = []
    for number, entry in enumerate(entries, 1):
        words = [word.replace("\\", "/") for word in entry.arguments] if "\\" in entry.directory else entry.arguments
        place = Place(folder).moved(entry.directory.replace("\\", "/"))
        for line in read_lines(shlex.join(words) or entry.command):
            found.append((Origin(path, line.text, entry=number), [place]))
    return found


def _steps(text: str, place: Place, log: Path) -> Iterator[_Step]:
    try:
        for simple, here in walk(text, place, log):
            yield from _step(simple, here, log)
    except ValueError as error:  # prose may hold a lone quote
        if re.search(rf"({_TOOLS})(\.exe)?['\"]?\s+-", text):
            raise Refused(f"cannot read this command: {error}") from None


def _step(simple: Simple, place: Place, log: Path) -> Iterator[_Step]:
    """Anything may stand before the program: progress, a label, a launcher."""
    words = simple.words
    for at, word in enumerate(words):
        rest = words[at + 1 :]
        if word.lstrip("@").lower() in ("echo", "printf"):
            return
        if rest and (word in ("chdir", "--chdir") or (word == "-C" and words[at - 1].endswith("env"))):
            place = _moved(place, rest[0])  # cmake -E chdir, and env
        elif word.startswith("--chdir="):
            place = _moved(place, word.partition("=")[2])
        elif at and rest and _SHELL.search(f"{words[at - 1]} {word}"):
            yield from _steps(unquoted(rest[0]), place, log)
        elif (
            (program := _PROGRAM.search(word) or _VARIABLE.match(word))
            and "=" not in word
            and _has_input(words[:at], rest)
        ):
            if variable := next(filter(expands, rest), None):
                raise Refused(f"{variable} holds a shell variable; use a log in which it is expanded")
            if damaged := next((word for word in rest if "\ufffd" in word), None):
                raise Refused(f"{damaged} holds a byte that is not UTF-8", "save the log as UTF-8")
            tool = re.sub(r"[-_]|validator", "", program[1].lower())
            stdout = unquoted(simple.stdout) if simple.stdout else "-" if simple.end == "|" else None
            yield _Step(tool, [*map(unquoted, rest)], place, stdout)
            return


def _moved(place: Place, word: str) -> Place:
    if expands(word):
        return place._replace(doubt=f"{word} is a folder that the log does not name")
    return place.moved(unquoted(word))


def _has_input(before: list[str], after: list[str]) -> bool:
    """Prose, and commands that install or find a tool, give it no file."""
    has_flags = any(word.startswith("-") for word in after)
    if after and not has_flags and before and re.fullmatch(r"\[.*\]|.*%\]", before[-1]):
        return False  # a build's label for a step
    suffixes = {word.strip("'\"").rpartition(".")[2] for word in after}
    if suffixes & {*STAGES, "glsl", "hlsl", "slang"} or (has_flags and "spv" in suffixes):
        return True
    return any(word.startswith(("-o", "-fshader-stage")) for word in after) and "install" not in before


def _take(steps: Sequence[_Step], origin: Origin, log: Log, written: dict[Path, Command]) -> None:
    """`steps` are one run of a tool, in each place where it may have been. `written` has the commands by output."""
    tool, arguments = steps[0].tool, steps[0].arguments
    if tool.startswith("spirv"):
        inputs = (absolute(step.place.folder / word) for step in steps for word in _inputs(arguments))
        if not (source := next((written[path] for path in inputs if path in written), None)):
            log.left_out.append(origin.error(f"spirv-{tool[5:]} is left out: no command above writes its input"))
            return
        if tool != "spirvopt":
            raise Refused(f"spirv-{tool[5:]} changes {source.output}, and cannot be honoured")
        place = next((step.place for step in steps if step.place.folder == source.folder), steps[0].place)
        log.commands[:] = [command for command in log.commands if command is not source]
        commands = [optimized(source, arguments, place.folder, steps[0].stdout)]
    elif tool == "dxc":
        log.left_out += [origin.error("dxc is left out; its module can be a ready .spv")] * ("-spirv" in arguments)
        return
    else:
        commands = _where_it_ran([(step.place, _compiled(step, origin)) for step in steps])
    log.commands += commands
    written |= {command.output_path: command for command in commands}


def _inputs(arguments: list[str]) -> list[str]:
    """Of a tool of SPIRV-Tools. With none, it reads standard input, which is `-`."""
    words = (word for before, word in zip(["", *arguments], arguments, strict=False) if before != "-o")
    return [word for word in words if not word.startswith("-")] or ["-"]


def _compiled(step: _Step, origin: Origin) -> list[Command]:
    command = Command(origin, step.place.folder)
    if step.tool == "glslc":
        return list(glslc_commands(step.arguments, command, step.stdout))
    if step.tool == "slangc":
        return list(slangc_command(step.arguments, command))
    compiles = any(flag.startswith(_GLSLANG_COMPILES) for flag in step.arguments)
    return [glslang_command(step.arguments, command)] if compiles else []


def _where_it_ran(readings: Sequence[tuple[Place, list[Command]]]) -> list[Command]:
    """The one reading whose shaders exist. A command with only absolute paths reads the same files in all."""
    by_files: dict[object, list[Command]] = {}
    for place, commands in readings:
        if place.doubt and any(command.has_relative_paths for command in commands):
            raise Refused(f"its folder is in doubt: {place.doubt}", "write the folder into the log, or absolute paths")
        if all(command.shader.is_file() for command in commands):
            by_files.setdefault(tuple((c.shader, *filter(Path.is_dir, c.include_paths)) for c in commands), commands)
    if len(by_files) > 1:
        folders = " or in ".join(shown(commands[0].folder) for commands in by_files.values())
        raise Refused(f"its folder is in doubt: it may have run in {folders}, and would read other files", _WHERE)
    return next(iter(by_files.values()), readings[0][1])
