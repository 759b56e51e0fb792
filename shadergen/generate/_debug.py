"""Traces an instruction of a shipped module to its source line.

Shipped modules carry no lines. So the variant is compiled again with -g, which gives the same instructions.
"""

import difflib
import os
import tempfile
from collections.abc import Collection
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from shadergen.base.errors import BuildError
from shadergen.base.files import read_text
from shadergen.base.limits import COMPILE_SECONDS
from shadergen.base.workers import Pool, WorkerLost
from shadergen.generate import _worker
from shadergen.generate._cache import Cache
from shadergen.generate._compiler import Compilers
from shadergen.generate._line_map import LineMap
from shadergen.generate._options import BuildOptions
from shadergen.generate._render import Renderer
from shadergen.generate._snapshot import Snapshot
from shadergen.manifest import Variant
from shadergen.spec import Planned, ProjectLayout, expand_kernels
from shadergen.spirv import Module, embedded_text, instruction_text


class SourceLine(NamedTuple):
    path: str
    number: int
    lines: tuple[str, ...]  # all the file's, if it is at hand

    @property
    def text(self) -> str | None:
        return self.lines[self.number - 1] if 0 < self.number <= len(self.lines) else None


def own_place(spirv: bytes, site: int) -> SourceLine | None:
    """For a module that has no source in the project. It knows its lines if it was compiled with -g."""
    if not (line := _line_near(module := _decoded(spirv), site)):
        return None
    path = module.text_of(line[0])
    return SourceLine(path, line[1], _embedded_lines(module, line[0]) or _lines_if_there(path))


def own_instruction(spirv: bytes, site: int) -> str:
    return instruction_text(_decoded(spirv), site)


@lru_cache(maxsize=8)
def _decoded(spirv: bytes) -> Module:
    """A module with one finding often has many."""
    return Module(spirv)


@lru_cache(maxsize=8)
def _embedded_lines(module: Module, file: int) -> tuple[str, ...]:
    return tuple(text.split("\n")) if (text := embedded_text(module, file)) else ()


def _lines_if_there(path: str) -> tuple[str, ...]:
    return tuple(read_text(Path(path), BuildError, "replace").split("\n")) if os.path.isfile(path) else ()


def _line_near(module: Module, site: int) -> tuple[int, ...] | None:
    """The id of a file's name, and a line. What the optimiser makes up has none, so it takes the next instruction's."""
    return next((i.line for i in (*module.body[site:], *reversed(module.body[:site])) if i.line), None)


class DebugBuild:
    """One variant with line information, both as it ships and unoptimised."""

    def __init__(self, variant: Planned, snapshot: Snapshot) -> None:
        self._variant, self._snapshot = variant, snapshot
        self.modules: dict[str, bytes] = {}  # by the level of optimisation
        self._files: dict[str, tuple[str, tuple[str, ...]]] = {}
        self._aligned: dict[bytes, tuple[Module, dict[int, int]]] = {}

    @property
    def unoptimized(self) -> bytes | None:
        return self.modules.get("none")

    @cached_property
    def _line_map(self) -> LineMap:
        return LineMap(self._variant, self._snapshot)

    def place(self, spirv: bytes, site: int) -> SourceLine | None:
        """The path, line and text behind an instruction of the shipped module, or of `unoptimized`."""
        twin = spirv if spirv == self.unoptimized else self.modules.get(self._variant.options.optimize)
        if twin is None:
            return None
        if spirv not in self._aligned:
            self._aligned[spirv] = (module := Module(twin)), _same_instructions(Module(spirv), module)
        module, sites = self._aligned[spirv]
        at = next((sites[near] for near in range(site, -1, -1) if near in sites), 0)
        if not (line := _line_near(module, at)):
            return None
        found = self.source_line(module.text_of(line[0]), line[1])
        if found and self._variant.kernel.precompiled:
            return found._replace(lines=_embedded_lines(module, line[0]) or found.lines)
        return found

    def source_line(self, path: str, number: int) -> SourceLine | None:
        """For a line as a module names it."""
        shader = str(self._variant.kernel.shader)
        if self._variant.kernel.precompiled:  # its compiler named the files
            return self._line(os.path.join(os.path.dirname(shader), path), number)
        if not (os.path.isabs(path) and os.path.isfile(path)):
            path = shader  # a glslc executable compiles a copy of a template's text
        if path == shader and self._variant.kernel.templated:
            if not (origin := self._line_map.origin(number, "")):
                return None
            path, number = origin
        return self._line(path, number)

    def _line(self, path: str, number: int) -> SourceLine:
        if path not in self._files:
            self._files[path] = os.path.normpath(path), _lines_if_there(path)
        return SourceLine(self._files[path][0], number, self._files[path][1])


def _same_instructions(shipped: Module, twin: Module) -> dict[int, int]:
    """Maps sites of the shipped module to those of its twin with lines, where they match."""
    ours, theirs = ([i.op for i in module.body] for module in (shipped, twin))
    if ours == theirs:
        return {site: site for site in range(len(ours))}
    # With its neighbours, an opcode is rare enough for the search to be quick.
    runs = [[tuple(ops[max(site - 2, 0) : site + 1]) for site in range(len(ops))] for ops in (ours, theirs)]
    blocks = difflib.SequenceMatcher(None, runs[0], runs[1], autojunk=False).get_matching_blocks()
    return {a + n: b + n for a, b, size in blocks for n in range(size)}


def debug_builds(
    project: ProjectLayout,
    options: BuildOptions,
    variants: Collection[Variant],
    pool: Pool,
    as_shipped: Collection[str],
) -> dict[str, DebugBuild]:
    """Each variant is compiled unoptimised, and those named in `as_shipped` also as they ship."""
    files, names, snapshot = project.kernel_files(), {variant.name for variant in variants}, Snapshot()
    planned = expand_kernels(project, (files[kernel] for kernel in sorted({variant.kernel for variant in variants})))
    compilers, builds = Compilers(project, options), {}
    with tempfile.TemporaryDirectory() as scratch:
        waiting: dict[_worker.Job, list[DebugBuild]] = {}
        for variant in (variant for group in planned.values() for variant in group if variant.name in names):
            build = builds[variant.name] = DebugBuild(variant, snapshot)
            source = Renderer(variant.kernel, snapshot).source(variant)
            if source.precompiled:
                build.modules = {variant.options.optimize: source.text}
                continue
            compiler = compilers.pick(by_slang=source.by_slang)
            cache = Cache.of(compiler, Path(scratch), shared=options.cache)
            source = source._replace(debug=True, compiler_paths=(source.path, *source.include_dirs))
            unoptimized = source._replace(optimize="none")
            for twin in {unoptimized, source} if variant.name in as_shipped else {unoptimized}:
                if (cached := cache.lookup(key := cache.source_key(twin), twin, snapshot)) and cached.built:
                    build.modules[twin.optimize] = cached.built.spirv
                else:
                    waiting.setdefault(_worker.Job(compiler, cache, key, twin), []).append(build)
        for job, outcome in pool.map(_worker.run, waiting, COMPILE_SECONDS):
            if not isinstance(outcome, WorkerLost) and outcome.built:
                for build in waiting[job]:
                    build.modules[job.source.optimize] = outcome.built.spirv
    return builds
