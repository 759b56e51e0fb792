"""Splits a build log into lines, and a line into simple commands."""

import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

_QUOTED = r"""'[^']*'|"(?:\\.|[^"\\])*"|\\."""
# Logs often drop the quotes round a value such as -DX=float(1), so balanced parentheses stay in a word.
_PARENTHESES = r"\((?:[^\s()]|\([^\s()]*\))*\)"
_SUBSTITUTION = r"\$\((?:[^()]|\([^()]*\))*\)"
_PLAIN = rf"{_QUOTED}|{_SUBSTITUTION}|[^\s;&|<>()]"
_WORD = rf"(?:{_PLAIN})(?:{_PARENTHESES}|{_PLAIN})*"
_TOKEN = re.compile(
    rf"(?P<comment>\#(?!\d).*)|(?P<redirection>(?:\d|&)?[<>]>?&?)\s*(?P<file>{_WORD})|(?P<word>{_WORD})|(?P<operator>\S)"
)
_ESCAPE_SEQUENCE = re.compile(r"\x1b\[[0-9;]*[mK]")
_STAMPS = re.compile(
    r"""\s* (?: (?:[^\t]+\t[^\t]+\t)? \ufeff? \[? (?:\d{4}-\d\d-\d\d[T ])? \d\d:\d\d:\d\d [\d.,:+Z-]* \]? (?:\s|$) )*
        \s* (?: (?P<step>\#\d+) (?:\ \d+\.\d+)? (?:\s|$)            # Docker's step, and its seconds
              | (?P<project>\d+)(?::\d+)?> (?=\s|[A-Za-z"]|$) )?    # MSBuild's project""",
    re.VERBOSE,
)
_WINDOWS = re.compile(
    r"""\\[\w.-]+\.exe\b | \.exe\b.*\w\\\w             # a program, with a backslash in a path
      | (?<!\w)[A-Za-z]:\\ | (?:^|[\s"]|-I)\.\.?\\\w   # a path from a drive, or from here
      | \w\\\w[\w.-]*\.(?:comp|glsl|hlsl|slang|spv|vert|frag)\b   # a shader in a folder
      | ^@?(?:cd|chdir|pushd|(?:set|push)-location)\s[^&;]*\w\\\w""",
    re.IGNORECASE | re.VERBOSE,
)
_SHELL_VARIABLE = re.compile(r"""\$[\w{(]|`|\$$|(?:^|[\s=/"]|^-[A-Za-z])%(?:[A-Za-z_]\w*%|~\w)""")
_ENDS_IN_FOLDER = re.compile(r"(?:\\[\w.-]+|[A-Za-z]:)\\$")
_PROMPT = re.compile(r"(?:PS )?([A-Za-z]:\\[^<>|\"]*)>\s*|PS (/[^<>|]*)>\s*|(?:\(\S+\) )?\S+@\S+:([~/][^$#]*)[$#]\s+")
_BACKSLASH = re.compile(r"""(\\"[^\s"]*\\")|\\(?!"\S)""")
_REMARK = re.compile(r"@?(rem(\s|$)|::)", re.IGNORECASE)


class Simple(NamedTuple):
    """`words` are as typed, quotes and all. `end` is the operator after them, and there may be none before it."""

    words: list[str]
    end: str
    stdout: str | None = None


class Line(NamedTuple):
    number: int
    text: str
    stream: str = ""  # which of the jobs that share the log wrote it
    prompt: str = ""  # the folder that the shell's prompt showed


def read_lines(text: str) -> Iterator[Line]:
    """The lines that are not blank, without their timestamps and prompts, and with continued ones joined."""
    is_windows = bool(_WINDOWS.search(text) or "glslc.exe" in text.lower())
    pending, start = "", 0
    for number, part in enumerate([*_ESCAPE_SEQUENCE.sub("", text).split("\n"), ""], 1):
        stamps = _STAMPS.match(part)
        assert stamps
        start, part = start if pending else number, part[stamps.end() if stamps[0].strip() else 0 :].rstrip()
        # A Windows path may end in a backslash, and a Windows command continues with a caret.
        is_folder = _ENDS_IN_FOLDER.search(part) or (is_windows and re.search(r"\w\\$", part))
        if (part.endswith("\\") and not is_folder) or part.endswith((" ^", " `")):
            pending += part[:-1]
            continue
        line, pending, shown = (pending + part).strip(), "", ""
        if prompt := _PROMPT.match(line):
            line, shown = line[prompt.end() :], "".join(prompt.groups("")).replace("\\", "/")
        if _WINDOWS.search(line):
            line = _BACKSLASH.sub(lambda found: found[1] or "/", line)
        if line and not _REMARK.match(line):
            yield Line(start, line, stamps["step"] or stamps["project"] or "", shown)


def unquoted(word: str) -> str:
    """Raises ValueError if a quote is left open."""
    return " ".join(shlex.split(word))


def expands(word: str) -> bool:
    """Whether the shell would have put something else in this word's place."""
    return bool(_SHELL_VARIABLE.search(re.sub(r"'[^']*'|\\.", "", word)))


def simple_commands(text: str) -> Iterator[Simple]:
    words: list[str] = []
    stdout = None
    for token in _TOKEN.finditer(text + "\n;"):
        if token["word"]:
            words.append(token["word"])
        elif token["redirection"] in (">", "1>"):
            stdout = token["file"]
        elif token["operator"]:
            yield Simple(words, token["operator"], stdout)
            words, stdout = [], None
