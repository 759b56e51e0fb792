"""Gives a finding's sites their files and lines."""

from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from shadergen.base.files import relative_path
from shadergen.findings import NO_SITE, Finding, Place
from shadergen.generate import DebugBuild, own_place

_Placed = TypeVar("_Placed", Finding, Place)
_LONGEST_LINE = 200


def traced(finding: Finding, spirv: bytes, debug: DebugBuild | None, root: Path) -> Finding:
    """`spirv` is the module that was run. With no `debug` build of it, only its own lines are known."""

    def placed(place: _Placed) -> _Placed:
        found = place.site != NO_SITE and (debug.place if debug else own_place)(spirv, place.site)
        if not found:
            return place
        path, line, text = found
        return replace(place, file=relative_path(path, root), line=line, source=text and text.rstrip()[:_LONGEST_LINE])

    return replace(placed(finding), other=finding.other and placed(finding.other))
