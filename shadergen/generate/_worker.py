"""What a compile worker does with one source: compile, optimise, validate, reflect and cache."""

import gc
import os
import re
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from shadergen.base.workers import announce, discard_native_output
from shadergen.generate._cache import Cache
from shadergen.generate._compiler import Compiler
from shadergen.generate._glslc import Glslc
from shadergen.generate._includes import Includes
from shadergen.generate._job import MAIN, Built, Diagnostic, Outcome, Rejected, Source, Trace, diagnostic_at
from shadergen.generate._shaderc import Shaderc
from shadergen.generate._slang import Slang
from shadergen.generate._snapshot import Snapshot
from shadergen.spirv import Outline, SpirvError, reflect

LOADING, LOADING_SLANG, OPTIMIZING = "loading", "loading Slang", "optimising"
OPTIMIZER_HINT = 'switch the optimiser off with optimize = false, or for some variants with no_optimize = "..."'

_LOG_LINE = re.compile(r"(.*?)(?::(-?\d+))?: (error|warning): (.*)")
_LOG_NOISE = re.compile(r"'' : compilation terminated|\d+ (error|warning)s?( and \d+ errors?)? generated")
_HALF_FROM_INTEGER = re.compile(rb"\b(?:float16_t|f16vec[234])\s*\(\s*-?\s*(\d+|0[xX][0-9a-fA-F]+)[uU]?\s*\)")
_CONVERTED = re.compile(rb"\x73\0\x04\0(?=.{8}(.{4}))", re.DOTALL)  # the operand of an OpFConvert
_HALF_ARITHMETIC = {
    "GL_EXT_shader_explicit_arithmetic_types",
    "GL_EXT_shader_explicit_arithmetic_types_float16",
    "GL_AMD_gpu_shader_half_float",
}


class Job(NamedTuple):
    compiler: Compiler
    cache: Cache
    key: str
    source: Source
    build: str = ""  # the same for all jobs of one build, which then read each include once


def backend(compiler: Compiler) -> Shaderc | Glslc:
    return _load(compiler.glslc, compiler.libraries)


@cache
def _load(glslc: Path | None, libraries: tuple[Path, ...]) -> Shaderc | Glslc:
    discard_native_output()  # without a #version, glslang prints thousands of lines of its own built-ins
    announce(LOADING)
    tools = Glslc(glslc) if glslc else Shaderc(libraries)
    announce("")
    gc.freeze()  # what is loaded by now lasts, so the collector need not look at it again
    return tools


@cache
def _load_slang(library: Path) -> Slang:
    announce(LOADING_SLANG)
    slang = Slang(library)
    announce("")
    return slang


def warm_up(compiler: Compiler) -> None:
    """glslang builds its tables of built-ins on first use, which takes longer than a compilation."""
    text = b"#version 450\nvoid main() {}"
    source = Source(text, "", True, "comp", "vulkan1.1", None, "none", False, False, (), (), ("warm-up",))
    if not compiler.glslc:
        backend(compiler).compile(source, Includes(source, Snapshot()))


@lru_cache(maxsize=1)
def _snapshot(build: str) -> Snapshot:
    return Snapshot()


def run(job: Job) -> Outcome:
    tools, source = backend(job.compiler), job.source
    includes = Includes(source, _snapshot(job.build) if job.build else Snapshot())
    if job.compiler.slang:
        unoptimized, diagnostics = _load_slang(job.compiler.slang).compile(source, includes)
    else:
        unoptimized, log = _ready(source) if source.precompiled else tools.compile(source, includes)
        diagnostics = _parse_log(log, includes, failed=unoptimized is None)
    built, fresh = None, False
    if unoptimized is not None:
        module = Outline(unoptimized)
        if source.language == "glsl" and not source.precompiled:
            diagnostics += _half_miscompile(tools, source, includes, module)
        key = job.cache.built_key(source, unoptimized)
        try:
            if not (built := job.cache.built(key)):
                built, fresh = _finish(tools, source, module), source.optimize != "none"
                job.cache.write(key, built)
            job.cache.add_trace(job.key, Trace(includes.trace, diagnostics, key))
        except _Failed as failure:
            diagnostics.append(failure.args[0])
        except OSError as error:
            hint = "free some space, move the cache with SHADERGEN_CACHE, or pass --no-cache"
            message = f"cannot write to the cache in {job.cache.folder}: {error.strerror}"
            built, diagnostics = None, [Diagnostic("error", message, hint=hint)]
    return Outcome(built, diagnostics, includes.paths, includes.inputs, fresh)


def _ready(source: Source) -> tuple[bytes | None, str]:
    try:
        Outline(source.text)
    except SpirvError as error:
        return None, error.message
    return source.text, ""


class _Failed(Exception):
    """Its argument is the Diagnostic."""


def _finish(tools: Shaderc | Glslc, source: Source, module: Outline) -> Built:
    spirv = unoptimized = module.data
    try:
        if source.optimize != "none":
            announce(OPTIMIZING)
            spirv = tools.optimize(source, unoptimized)
        return Built(spirv, reflect(module, spirv, tools.validate(source, spirv, unoptimized)))
    except (Rejected, SpirvError) as error:
        try:
            tools.validate(source, unoptimized, unoptimized)
            if source.optimize != "none":
                raise _Failed(Diagnostic("error", f"the optimiser failed: {error}", hint=OPTIMIZER_HINT))
        except (Rejected, SpirvError) as earlier:
            error = earlier
        raise _Failed(Diagnostic("error", f"the module is not valid SPIR-V for Vulkan: {error}")) from None


def _parse_log(log: str, includes: Includes, *, failed: bool) -> list[Diagnostic]:
    diagnostics = []
    log = os.fsencode(log).decode(errors="replace")
    for line in log.splitlines():
        if (found := _LOG_LINE.match(line)) and not _LOG_NOISE.search(line):
            name, number, severity, message = found.groups()
            message, file = " ".join(message.split()), includes.index(name)
            if file is None:  # the shader's own #line named it
                diagnostics.append(Diagnostic(severity, f"{name}:{number}: {message}" if number else message))
            else:
                diagnostics.append(diagnostic_at(severity, message, file, int(number or 0)))
    if failed and not any(diagnostic.severity == "error" for diagnostic in diagnostics):
        unstaged = 'cannot tell the stage: use an extension such as .comp, or set stage = "comp"'
        diagnostics.append(Diagnostic("error", " ".join(log.split()) or unstaged))
    return diagnostics


def _half_miscompile(tools: Shaderc | Glslc, source: Source, includes: Includes, module: Outline) -> list[Diagnostic]:
    """glslang turns `float16_t(3)` into uninitialised memory when only 16-bit storage is enabled."""
    extensions = module.source_extensions
    if "GL_EXT_shader_16bit_storage" not in extensions or not _HALF_ARITHMETIC.isdisjoint(extensions):
        return []
    if not (converted := _converted_constants(module)):  # what glslang makes of it; none if the code is dead
        return []
    warnings, file, number = [], MAIN, 0
    text = tools.preprocess(source, includes)  # the type often hides behind a macro
    for line in text.split(b"\n") if _HALF_FROM_INTEGER.search(text) else ():
        number += 1
        if marker := re.match(rb'#line (\d+) "(.*)"', line):
            index = includes.index(os.fsdecode(marker[2]))
            file, number = MAIN if index is None else index, int(marker[1]) - 1
        elif (found := _HALF_FROM_INTEGER.search(line)) and _is_wrong(found[1], converted):
            message = f"glslang miscompiles {found[0].decode()} when only GL_EXT_shader_16bit_storage is enabled"
            hint = f"write the constant as a float: {int(found[1], 16 if b'x' in found[1].lower() else 10)}.0"
            warnings.append(Diagnostic("warning", message, file, number, hint))
    return warnings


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


def _is_wrong(literal: bytes, converted: set[tuple[int, ...]]) -> bool:
    """The uninitialised memory is most often zero, and a zero then comes out right."""
    return bool(literal.strip(b"0xX")) or (0,) not in converted
