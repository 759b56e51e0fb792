"""Translates SPIR-V to the interpreter's bytecode.

`_source` decodes a module. `_flow` walks its blocks, and the files of `instructions/` add each instruction to a graph
(`_graph`). After a few passes over that, `_assembling` lays it out as a `Program`.
"""

import shadergen.emulator.translate.instructions  # noqa: F401
from shadergen.emulator.translate._listing import listing
from shadergen.emulator.translate._program import AccessNote, Note, Noting, PrintNote, Program, Region
from shadergen.emulator.translate._source import Source, decoded
from shadergen.emulator.translate._translate import require_support, translated
from shadergen.emulator.translate._translator import Settings

__all__ = [
    "AccessNote",
    "Note",
    "Noting",
    "PrintNote",
    "Program",
    "Region",
    "Settings",
    "Source",
    "decoded",
    "listing",
    "require_support",
    "translated",
]
