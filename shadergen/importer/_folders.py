"""Follows a log's changes of folder.

A log does not always say enough. After `cd sub && glslc ...`, the next line runs in `sub` if this is a script, and
does not if make gave each line a shell of its own. So a line has a list of places where it may have run.
"""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from shadergen.importer._shell import Line, Simple, expands, simple_commands, unquoted
from shadergen.spec import absolute

_MAKE = re.compile(r"(?P<tool>\w*(?:make|ninja)(?:\.exe)?(?:\[\d+\])?)\W?: (?P<said>.*)")
_QUOTED_FOLDER = re.compile(r"[`'\"„“”«「]\s?(?P<name>.+?)\s?['\"“”»」](?P<after>[^'\"“”»」]*)$")
# What tells the two messages apart, in each language that GNU Make speaks.
_ENTERING = re.compile(
    "Entering dir|влизане в|Vstupuje se|Går till? kat|wird betreten|se entra en|Siirrytään|on entre dans|dul isteach"
    "|Ulazi se|Memasuki|ingresso nella|に入ります|들어감|binnengegaan|Wejście do|a entrar na|Entrando no|вход в"
    "|Улазим|входимо до|Vào thư|进入目录|進入目錄"
)
_LEAVING = re.compile(
    "Leaving dir|излизане от|Opouští se|Forlader kat|wird verlassen|se sale del|Poistutaan|on quitte le|dul amach"
    "|Izlazi se|Meninggalkan|uscita dalla|から出ます|나감|wordt verlaten|Opuszczenie|a sair da|Saindo do|выход из"
    "|Напуштам|Lämnar kat|Залишаю|Rời (khỏi )?thư|离开目录|離開目錄"
)
_ABSOLUTE_FOLDER = re.compile(r"(?:^|[^\w./])(?:[A-Za-z]:)?/(?:[^\s/]+/)*[^\s/.]+(?:\s|$)")
_ABOUT_A_TARGET = re.compile(r"\*\*\*|Nothing to be done|is up to date|[Ww]arning|No such file|not found|denied")
_SCRIPT = re.compile(r"#!|set -[a-z]|@echo off", re.IGNORECASE)
_SCRIPT_SUFFIXES = (".sh", ".bash", ".bat", ".cmd", ".ps1")
_PROGRESS = re.compile(r"\[ *\d+(?:%|/\d+)\] ")
_TYPED = re.compile(r"(?:\++|\$|\[command\]) ")  # a shell's trace, or a CI job's echo
_NEW_SHELL = re.compile(r"##\[group\]Run |(?:Step \d+/\d+ ?:|STEP \d+/\d+:|\[[^\]]*\d+/\d+\]) (?=RUN |WORKDIR )")
_OWN_FOLDER = re.compile(r"""\$\(dirname (?:-- )?"?\$\{?(?:0|BASH_SOURCE(?:\[0\])?)\}?"?\)|%~dp0|\$PSScriptRoot""")
_CD, _PUSH = ("cd", "chdir", "set-location", "workdir"), ("pushd", "push-location")
_POP = ("popd", "pop-location")
_BEFORE_A_COMMAND = ("then", "do", "else", "if", "run", "builtin", "command", "call")
_MAY_MOVE = re.compile(r"cd|chdir|location|workdir|pushd|popd|make|ninja|(set|end)local|^[()]|\)$", re.IGNORECASE)
_QUIET = ("exit", "return", "true", "echo", "die", "fi", "}", "pwd")  # these may follow a cd, and need no folder
_BUILDS = re.compile(r"(?:\w*make|ninja|msbuild|(?:ba)?sh|python3?|.*\.(?:sh|py|bat))(?:\.exe)?$", re.IGNORECASE)


class Place(NamedTuple):
    """Where a shell is."""

    folder: Path
    doubt: str = ""  # why `folder` may be wrong
    previous: "Place | None" = None  # for `cd -`
    pushed: tuple["Place", ...] = ()
    outer: "Place | None" = None  # where it will be when this subshell ends

    def moved(self, name: str) -> "Place":
        """`name` is a path, with no quotes."""
        doubt = "" if os.path.isabs(name) else self.doubt
        return self._replace(folder=absolute(self.folder / name), doubt=doubt, previous=Place(self.folder, self.doubt))

    def back_to(self, earlier: "Place") -> "Place":
        return self._replace(folder=earlier.folder, doubt=earlier.doubt, previous=Place(self.folder, self.doubt))


def walk(text: str, place: Place, log: Path) -> Iterator[tuple[Simple, Place]]:
    """Each simple command of a line, and the place after it. One that only changes the folder comes with no words."""
    for simple in simple_commands(text):
        if moved := _after(simple.words, place, log):
            simple, place = simple._replace(words=[]), moved
        yield simple, place
        if simple.end == "(" and not simple.words:
            place = place._replace(outer=place)
        elif simple.end == ")" and place.outer:
            place = place.outer


def _after(words: Sequence[str], place: Place, log: Path) -> Place | None:
    """None unless the words change the folder. Anything may stand before the verb, as before a compiler."""
    verbs = [word.lstrip("@").lower() for word in words]
    if verbs[:1] in (["setlocal"], ["endlocal"]):
        return place._replace(outer=place) if verbs[0] == "setlocal" else place.outer or place
    if verbs[-1:] in (["cd.."], ["cd../.."]):
        return place.moved(verbs[-1][2:])
    at = next((at for at, verb in enumerate(verbs) if verb in (*_CD, *_PUSH, *_POP)), None)
    if at is None or "echo" in verbs[:at] or (at and verbs[at - 1] == "-e"):  # cmake -E chdir runs a command
        return None
    verb, typed = verbs[at], " ".join(words[at:])
    named = " ".join(word for word in words[at + 1 :] if word.lower() not in ("/d", "-p", "-l", "--", "-path"))
    named = _OWN_FOLDER.sub(lambda found: absolute(log).parent.as_posix() + "/" * ("%" in found[0]), named)
    lost = place._replace(doubt=f"`{typed}` leads to a folder that the log does not name")
    if at and verbs[at - 1].isalpha() and verbs[at - 1] not in _BEFORE_A_COMMAND:  # it may be prose
        is_folder = named and os.path.isdir(place.folder / named)
        return place._replace(doubt=f"`{' '.join(words)}` may be a change of folder") if is_folder else None
    if verb in _POP:
        return place.back_to(place.pushed[-1])._replace(pushed=place.pushed[:-1]) if place.pushed else lost
    pushed = (*place.pushed, Place(place.folder, place.doubt)) if verb in _PUSH else place.pushed
    if named == "-" and place.previous:
        return place.back_to(place.previous)._replace(pushed=pushed)
    if named in ("", "-") or named.startswith("~") or expands(named):
        return lost._replace(pushed=pushed, previous=Place(place.folder, place.doubt))
    return place.moved(unquoted(named) if _is_balanced(named) else named)._replace(pushed=pushed)


def _is_balanced(word: str) -> bool:
    return not re.search(r"""['"]|\\$""", re.sub(r"""'[^']*'|"[^"]*"|\\.""", "", word))


@dataclass
class _Job:
    """The state of one of the jobs that share a log, such as a step of a container's build."""

    shell: Place
    as_script: Place | None = None  # where it is instead, if every cd lasts
    tool: Place | None = None  # where the build tool that was started last runs its commands
    entered: list[tuple[str, Place]] = field(default_factory=list)  # by make, whose name says its level
    first_prompt: tuple[str, Place] | None = None


class Folders:
    def __init__(self, start: Path, log: Path, lines: Sequence[Line]) -> None:
        self._start, self._log, self._jobs = Place(start), log, dict[str, _Job]()
        self._is_script = log.suffix.lower() in _SCRIPT_SUFFIXES or any(_SCRIPT.match(line.text) for line in lines[:9])
        self._is_by_make = any(_PROGRESS.match(line.text) or _make_message(line.text) for line in lines)

    def places(self, line: Line) -> list[Place]:
        """Where this line may have started, likeliest first. Give it every line, in order."""
        text = line.text
        if new_shell := _NEW_SHELL.match(text):
            self._jobs.pop(line.stream, None)
            if text[new_shell.end() :].startswith("WORKDIR"):
                self._start = _after(text[new_shell.end() :].split(), self._start, self._log) or self._start
                return [self._start]
        job = self._jobs.setdefault(line.stream, _Job(self._start))
        is_typed = bool(line.prompt or _TYPED.match(text))
        if is_typed:  # so any ninja has ended, which it does not announce
            job.entered, job.tool = [entry for entry in job.entered if "ninja" not in entry[0]], None
        if line.prompt:
            _follow_prompt(job, line.prompt)
        if message := _make_message(text):
            _follow_make(job, *message, line.number)
        here = job.entered[-1][1] if job.entered else job.shell
        levels = [tool for tool, _ in set(job.entered) if "[" in tool]
        if len(set(levels)) < len(levels):
            here = here._replace(doubt="a parallel make is in several folders at once; use the output of make -nB")
        places = [here, *filter(None, (job.tool, None if job.entered else job.as_script))]
        if not message and _MAY_MOVE.search(text):
            self._follow_shell(job, text, here, lasts=is_typed or bool(new_shell) or self._is_script)
        return places

    def _follow_shell(self, job: _Job, text: str, here: Place, *, lasts: bool) -> None:
        steps = list(walk(text, here, self._log))
        end = steps[-1][1]
        moved = [(simple.words, place) for simple, place in steps if simple.words and place.folder != here.folder]
        for simple, place in steps:
            if (folder := _tools_folder(simple.words, place)) and folder[:2] != here[:2]:
                absent = f"it may have run in {folder.folder}, which is not here"
                job.tool = folder if folder.doubt or os.path.isdir(folder.folder) else folder._replace(doubt=absent)
        is_for_this_line = not lasts and any(words[0] not in _QUIET for words, _ in moved)
        if job.as_script or (is_for_this_line and not self._is_by_make):
            *_, (_, other) = walk(text, job.as_script or here, self._log)
            job.as_script = other if other.doubt or os.path.isdir(other.folder) else None
        if is_for_this_line or end == here:
            return
        if job.entered:
            job.entered[-1] = job.entered[-1][0], end
        else:
            job.shell = end


def _tools_folder(words: Sequence[str], place: Place) -> Place | None:
    """Where the build tool or script that these words start would work, if they start one."""
    at = next((at for at, word in enumerate(words) if _BUILDS.match(word.rpartition("/")[2])), None)
    if at is None or "-E" in words or "-c" in words:
        return None
    named = re.search(r"(?:^|\s)(?:-C ?|--directory[ =]|--build )(\S+)", " ".join(words[at + 1 :]))
    if named and expands(named[1]):
        return place._replace(doubt=f"`{' '.join(words[at:])}` works in a folder that the log does not name")
    return place.moved(named[1].strip("'\"")) if named else place


def _make_message(text: str) -> tuple[str, str] | None:
    """The tool, with its level, and what it said."""
    found = _MAKE.search(text) if "make" in text or "ninja" in text else None
    return (found["tool"], found["said"]) if found else None


def _follow_make(job: _Job, tool: str, said: str, number: int) -> None:
    quoted = _QUOTED_FOLDER.search(said)
    words = said[: quoted.start()] + quoted["after"] if quoted else said
    if _LEAVING.search(words):
        place = job.shell.moved(quoted["name"]) if quoted else None
        own = [at for at, entry in enumerate(job.entered) if entry[0] == tool]
        same = [at for at in own if place and job.entered[at][1].folder == place.folder]
        if own:
            del job.entered[(same or own)[-1]]
    elif _ENTERING.search(words) and quoted:
        job.entered = [entry for entry in job.entered if "ninja" not in entry[0] or "ninja" not in tool]
        job.entered.append((tool, job.shell.moved(quoted["name"])))
        job.tool = None
    elif _ENTERING.search(words) or (_ABSOLUTE_FOLDER.search(said) and not _ABOUT_A_TARGET.search(said)):
        doubt = f"make's message on line {number} may be a change of folder; run make with LC_ALL=C"
        job.entered.append((tool, job.shell._replace(doubt=doubt)))


def _follow_prompt(job: _Job, prompt: str) -> None:
    """The first prompt shows the folder where the log starts, under the name that it had on that machine."""
    first, place = job.first_prompt = job.first_prompt or (prompt, job.shell)
    job.shell = job.shell.back_to(place.moved(os.path.relpath(f"/{prompt}", f"/{first}")))
