"""Renders, compiles, caches and emits. Other packages may use the names below."""

import importlib
from typing import TYPE_CHECKING

from shadergen.generate._build import build
from shadergen.generate._depfile import write_depfile
from shadergen.generate._options import BuildOptions, BuildResult
from shadergen.generate._output import LANGUAGES

if TYPE_CHECKING:
    from shadergen.generate._cache import Cache, parse_size, size_cap
    from shadergen.generate._debug import DebugBuild, SourceLine, debug_builds, own_instruction, own_place
    from shadergen.generate._earlier import remember_modules
    from shadergen.generate._inspect import check_compiler, disassemble, rendered_source
    from shadergen.generate._rebuild import warm_up
else:

    def __getattr__(name):
        """These modules load Jinja and SPIR-V's grammar, which would double the time of a build with nothing to do."""
        for module in ("_cache", "_inspect", "_rebuild", "_debug", "_earlier") if name in __all__ else ():
            if name in (names := vars(importlib.import_module(f"{__name__}.{module}"))):
                return names[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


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
    "own_instruction",
    "own_place",
    "parse_size",
    "remember_modules",
    "rendered_source",
    "size_cap",
    "warm_up",
    "write_depfile",
]
