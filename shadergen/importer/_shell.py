"""Splits a build log into simple commands, each with the folder in which it ran."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_QUOTED = r"""'[^']*'|"(?:\\.|[^"\\])*"|\\."""
# Logs often drop the quotes round a value such as -DX=float(1), so balanced parentheses stay in a word.
_PARENTHESES = r"\((?:[^\s()]|\([^\s()]*\))*\)"
_WORD = rf"(?:{_QUOTED}|[^\s;&|<>()])(?:{_QUOTED}|{_PARENTHESES}|[^\s;&|<>()])*"
_TOKEN = re.compile(
    rf"(?P<comment>\#(?!\d).*)|(?P<redirection>(?:\d|&)?[<>]>?&?)\s*(?P<file>{_WORD})|(?P<word>{_WORD})|(?P<operator>\S)"
)
_MAKE_FOLDER = re.compile(r"(\S*make(?:\[\d+\])?|ninja): (Entering|Leaving) directory [`'\"](.*)['\"]$")
_TRACED_CD = re.compile(r"\+ cd ")
_PROJECT_NUMBER = re.compile(r"^\s*\d+(:\d+)?>(?=\s|[A-Za-z\"]|$)")  # MSBuild's
_WINDOWS = re.compile(
    r"""\\[\w.-]+\.exe\b | \.exe\b.*\w\\\w             # a program, with a backslash in a path
      | (?<!\w)[A-Za-z]:\\ | (?:^|[\s"]|-I)\.\.?\\\w   # a path from a drive, or from here
      | \w\\\w[\w.-]*\.(?:comp|glsl|spv|vert|frag)\b   # a shader in a folder""",
    re.IGNORECASE | re.VERBOSE,
)
_SHELL_VARIABLE = re.compile(r"""\$[\w{(]|`|\$$|(?:^|[\s=/"]|^-[A-Za-z])%(?:[A-Za-z_]\w*%|~\w)""")
_ENDS_IN_FOLDER = re.compile(r"(?:\\[\w.-]+|[A-Za-z]:)\\$")
_PROMPT = re.compile(r"^(?:PS )?[A-Za-z]:\\[^<>|\"]*>\s*")
_BACKSLASH = re.compile(r"""(\\"[^\s"]*\\")|\\(?!"\S)""")
_REMARK = re.compile(r"@?(rem(\s|$)|::)", re.IGNORECASE)
_BATCH_CD = re.compile(r"(?:cd(?:\s+/d)?|pushd)\s+([^&]+)$", re.IGNORECASE)


class Simple(NamedTuple):
    """`words` are as typed, quotes and all."""

    words: list[str]
    folder: Path
    stdout: str | None = None


class Line(NamedTuple):
    number: int
    text: str
    folder: Path | None  # None while a parallel Make is in several at once


def read_lines(text: str, folder: Path) -> Iterator[Line]:
    """The lines that are not blank, with continued ones joined."""
    is_windows, pushed = bool(_WINDOWS.search(text) or "glslc.exe" in text.lower()), list[Path]()
    pending, start, entered = "", 0, list[tuple[str, str]]()
    for number, part in enumerate([*re.sub(r"\x1b\[[0-9;]*[mK]", "", text).split("\n"), ""], 1):
        start, part = start if pending else number, part.rstrip()
        part = _PROJECT_NUMBER.sub("", part)
        # A Windows path may end in a backslash, and a Windows command continues with a caret.
        is_folder = _ENDS_IN_FOLDER.search(part) or (is_windows and re.search(r"\w\\$", part))
        if (part.endswith("\\") and not is_folder) or part.endswith(" ^"):
            pending += part[:-1]
            continue
        line, pending = _PROMPT.sub("", (pending + part).strip()), ""
        if _WINDOWS.search(line):
            line = _BACKSLASH.sub(lambda found: found[1] or "/", line)
        if not line or _REMARK.match(line):
            continue
        if moved := _MAKE_FOLDER.match(line):
            if moved[2] == "Entering":
                entered.append((moved[1], moved[3]))
            elif entered:
                entered.remove((moved[1], moved[3]) if (moved[1], moved[3]) in entered else entered[-1])
        elif (changed := _BATCH_CD.match(line)) and (is_windows or "/d" in line.lower().split()):
            pushed += [folder] * line.lower().startswith("pushd")
            folder = folder / changed[1].strip('"')
        elif line.lower() == "popd" and pushed:
            folder = pushed.pop()
        elif _TRACED_CD.match(line):
            folder = folder / line[5:].strip("'\"")
        levels = [level for level, _ in set(entered) if "[" in level]
        here = folder / entered[-1][1] if entered else folder
        yield Line(start, line, here if len(set(levels)) == len(levels) else None)


def unquoted(word: str) -> str:
    """Raises ValueError if a quote is left open."""
    return " ".join(shlex.split(word))


def expands(word: str) -> bool:
    """Whether the shell would have put something else in this word's place."""
    return bool(_SHELL_VARIABLE.search(re.sub(r"'[^']*'|\\.", "", word)))


def simple_commands(text: str, folder: Path) -> Iterator[Simple]:
    words: list[str] = []
    stdout, outer = None, []
    for token in _TOKEN.finditer(text + "\n;"):
        if token["word"]:
            words.append(token["word"])
        elif token["redirection"] in (">", "1>"):
            stdout = token["file"]
        elif token["operator"]:
            if "cd" in words[-2:-1] or [word.lower() for word in words[-3:-1]] == ["cd", "/d"]:
                folder = folder / unquoted(words[-1])
            elif words:
                yield Simple(words, folder, stdout)
            words, stdout = [], None
            if token["operator"] == "(":
                outer.append(folder)
            elif token["operator"] == ")" and outer:
                folder = outer.pop()
