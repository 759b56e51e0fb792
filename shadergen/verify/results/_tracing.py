"""Gives a finding's sites their files and lines, and their anchors."""

import re
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from shadergen.base.files import relative_path
from shadergen.findings import NO_SITE, Anchor, Finding, Place
from shadergen.generate import DebugBuild, SourceLine, own_instruction, own_place
from shadergen.spirv import body_hash

_Placed = TypeVar("_Placed", Finding, Place)
_LONGEST_LINE = 200
_MODULE_DIGITS = 16


class Traceable(NamedTuple):
    """A module that was run. With no `debug` build of it, only its own lines are known."""

    spirv: bytes
    debug: DebugBuild | None = None
    is_in_project: bool = True


def traced(finding: Finding, module: Traceable, root: Path, others_module: Traceable | None = None) -> Finding:
    other = None
    for place in reversed(finding.others):
        other = replace(placed(place, others_module or module, root), other=other)
    return replace(placed(finding, module, root), other=other)


def placed(place: _Placed, module: Traceable, root: Path) -> _Placed:
    spirv, debug, is_in_project = module
    if place.site == NO_SITE:
        return place if is_in_project or not spirv else replace(place, anchor=_in_module(spirv, NO_SITE))
    if not (found := (debug.place if debug else own_place)(spirv, place.site)):
        return replace(place, instruction=own_instruction(spirv, place.site), anchor=_in_module(spirv, place.site))
    file, text = relative_path(found.path, root), found.text
    anchor = _in_file(file, found) if text else _in_module(spirv, place.site)
    shown = text.rstrip()[:_LONGEST_LINE] if text else None
    instruction = None if text else own_instruction(spirv, place.site)
    return replace(place, file=file, line=found.number, source=shown, instruction=instruction, anchor=anchor)


def _in_module(spirv: bytes, site: int) -> Anchor:
    return Anchor(module=body_hash(spirv)[:_MODULE_DIGITS], site=site)


def _in_file(file: str, found: SourceLine) -> Anchor:
    """A file outside the project lies elsewhere on another machine, so it goes by its name alone."""
    lines = _code_of(found.lines)
    own, before = lines[found.number - 1], filter(None, reversed(lines[: found.number - 1]))
    name = PurePosixPath(file).name if file.startswith("..") else file
    return Anchor(name, own, next((line for line in before if line.strip("{}")), ""), lines.count(own) > 1)


@lru_cache(maxsize=16)
def _code_of(lines: tuple[str, ...]) -> list[str]:
    """Without comments, and with runs of spaces as one."""
    return [" ".join(re.sub(r"//.*|/\*.*?\*/", "", line).split()) for line in lines]
