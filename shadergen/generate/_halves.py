"""Catches a bug of glslang: with only 16-bit storage enabled, `float16_t(3)` compiles to uninitialised memory."""

import os
import re

from shadergen.generate._glslc import Glslc
from shadergen.generate._includes import Includes
from shadergen.generate._job import MAIN, Diagnostic, Source
from shadergen.generate._shaderc import Shaderc
from shadergen.spirv import Outline

_FROM_INTEGER = re.compile(rb"\b((?:float16_t|f16vec[234])\s*\(\s*-?\s*)(\d+|0[xX][0-9a-fA-F]+)[uU]?\s*\)")
_CONVERTED = re.compile(rb"\x73\0\x04\0(?=.{8}(.{4}))", re.DOTALL)  # the operand of an OpFConvert
_ARITHMETIC = {
    "GL_EXT_shader_explicit_arithmetic_types",
    "GL_EXT_shader_explicit_arithmetic_types_float16",
    "GL_AMD_gpu_shader_half_float",
}


def miscompiled_halves(tools: Shaderc | Glslc, source: Source, includes: Includes, module: Outline) -> list[Diagnostic]:
    """An error for each such constant that is wrong in the module."""
    if source.language != "glsl" or source.precompiled:
        return []
    extensions = module.source_extensions
    if "GL_EXT_shader_16bit_storage" not in extensions or not _ARITHMETIC.isdisjoint(extensions):
        return []
    if not (converted := _converted_constants(module)):  # what glslang makes of it
        return []
    text = tools.preprocess(source, includes)  # the type often hides behind a macro

    def compiled(text: bytes) -> bytes | None:
        return tools.compile(source._replace(text=text, rendered=True, debug=False, defines=()), includes)[0]

    errors = []
    for found in _FROM_INTEGER.finditer(text):
        value = int(found[2], 16 if b"x" in found[2].lower() else 10)
        if value == 0 and (0,) in converted:  # the memory is most often zero, and a zero then comes out right
            continue
        # Two values give the same module if the constant is in a function that nothing calls.
        one, other = (compiled(text[: found.end(1)] + b"%d.0)" % n + text[found.end() :]) for n in (1, 2))
        if one is None or one != other:
            message = f"glslang miscompiles {found[0].decode()} when only GL_EXT_shader_16bit_storage is enabled"
            hint = f"write the constant as a float: {value}.0"
            errors.append(Diagnostic("error", message, *_place(text[: found.start()], includes), hint))
    return errors


def _place(before: bytes, includes: Includes) -> tuple[int, int]:
    """The file and the line at which some preprocessed text ends."""
    file, number = MAIN, 0
    for line in before.split(b"\n"):
        number += 1
        if marker := re.match(rb'#line (\d+) "(.*)"', line):
            index = includes.index(os.fsdecode(marker[2]))
            file, number = MAIN if index is None else index, int(marker[1]) - 1
    return file, number


def _converted_constants(module: Outline) -> set[tuple[int, ...]]:
    """The bits of each constant that the module converts to another float type."""
    # A search of the bytes is much quicker than a walk. What is no instruction can only add a candidate.
    pending, found = [int.from_bytes(id, "little") for id in set(_CONVERTED.findall(module.data))], set()
    while pending:
        if (id := pending.pop()) not in module.declared:
            continue
        if (i := module.declared[id]).op == "OpConstantComposite":
            pending += i.args
        elif i.op == "OpConstant":
            found.add(i.args)
    return found
