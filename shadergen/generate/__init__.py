"""Renders, compiles, caches and emits. Other packages may use the names below."""

from typing import TYPE_CHECKING

from shadergen.base.lazy import on_first_use

if TYPE_CHECKING:
    from shadergen.generate._build import BuildOptions, BuildResult, build, warm_up
    from shadergen.generate._cache import Cache, parse_size, size_cap
    from shadergen.generate._debug import DebugBuild, SourceLine, debug_builds, own_place
    from shadergen.generate._depfile import write_depfile
    from shadergen.generate._inspect import check_compiler, disassemble, rendered_source
    from shadergen.generate._output import LANGUAGES
else:
    __getattr__ = on_first_use(__name__)

__all__ = [
    "LANGUAGES",
    "BuildOptions",
    "BuildResult",
    "Cache",
    "DebugBuild",
    "SourceLine",
    "build",
    "check_compiler",
    "debug_builds",
    "disassemble",
    "own_place",
    "parse_size",
    "rendered_source",
    "size_cap",
    "warm_up",
    "write_depfile",
]
