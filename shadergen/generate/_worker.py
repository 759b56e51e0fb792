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
from shadergen.generate._halves import miscompiled_halves
from shadergen.generate._includes import Includes
from shadergen.generate._job import Built, Diagnostic, Outcome, Rejected, Source, Trace, diagnostic_at
from shadergen.generate._shaderc import Shaderc
from shadergen.generate._slang import Slang
from shadergen.generate._snapshot import Snapshot
from shadergen.spirv import Outline, SpirvError, reflect

LOADING, LOADING_SLANG, OPTIMIZING = "loading", "loading Slang", "optimising"
OPTIMIZER_HINT = 'switch the optimiser off with optimize = false, or for some variants with no_optimize = "..."'

_LOG_LINE = re.compile(r"(.*?)(?::(-?\d+))?: (error|warning): (.*)")
_LOG_NOISE = re.compile(r"'' : compilation terminated|\d+ (error|warning)s?( and \d+ errors?)? generated")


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
        if errors := miscompiled_halves(tools, source, includes, module):
            return Outcome(None, diagnostics + errors, includes.paths, includes.inputs, False)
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
