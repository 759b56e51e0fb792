"""Compiles the variants of some kernels: each distinct text once, and none that the cache holds."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from shadergen.base.errors import BuildError, ManyErrors, ShadergenError, ToolchainError, counted
from shadergen.base.files import sha256
from shadergen.base.limits import COMPILE_SECONDS
from shadergen.base.workers import Pool, WorkerLost
from shadergen.generate import _worker
from shadergen.generate._cache import Cache
from shadergen.generate._compiler import Compiler
from shadergen.generate._describe import check_constants_exist, check_same_arguments, describe, module_path
from shadergen.generate._job import Diagnostic, Outcome, Source
from shadergen.generate._output import Output
from shadergen.generate._problems import Problems, missing_extension
from shadergen.generate._render import Renderer, RenderingLimit
from shadergen.generate._snapshot import Snapshot
from shadergen.manifest import Manifest, Skipped, Variant
from shadergen.spec import Planned
from shadergen.spirv import Reflection
from shadergen.targets import request_of
from shadergen.toolchain import SLANG_HINT, damaged_compiler

Tools = Callable[[bool], tuple[Compiler, Cache]]  # given whether Slang compiles the source


@dataclass
class Unit:
    """One compilation and the variants that share it."""

    variants: list[Planned] = field(default_factory=list)
    outcome: Outcome = field(default_factory=lambda: Outcome(None, [], [], {}))
    reflection: Reflection | None = None
    digest: str = ""
    compiled: bool = False


class Compilation:
    def __init__(
        self,
        planned: Mapping[str, Sequence[Planned]],
        snapshot: Snapshot,
        output: Output,
        tables: Manifest,
    ) -> None:
        """`tables` gains the interfaces, needs and rules of what is compiled."""
        self._tables, self._entries = tables, dict[str, Variant | BuildError]()
        self._planned, self._snapshot, self._output = planned, snapshot, output
        self._problems = Problems(planned, snapshot)
        self._done = 0
        self.units: dict[tuple[object, ...], Unit] = {}
        self.inputs: dict[str, dict[str, str | None]] = defaultdict(dict)
        self.bytes_cached = 0
        self.failure: ShadergenError | None = None
        self.failed_kernels: set[str] = set()
        self.warnings: list[ShadergenError] = []

    def run(self, tools: Tools, pool: Pool, progress: Callable[[int, int], None]) -> None:
        total = sum(map(len, self._planned.values()))
        for job, outcome in pool.map(_worker.run, self._jobs(tools), COMPILE_SECONDS):
            unit = self.units[_identity(job.key, job.source)]
            unit.compiled = True
            self._finish(unit, _lost(outcome, job, pool) if isinstance(outcome, WorkerLost) else outcome)
            progress(self._done, total)

    def _jobs(self, tools: Tools) -> Iterator[_worker.Job]:
        build = os.urandom(8).hex()
        for name, variants in self._planned.items():
            renderers: dict[Path, Renderer] = {}  # by shader
            sharing = defaultdict(list)
            for variant in variants:
                sharing[variant.kernel.shader, repr(variant.variables), variant.options].append(variant)
            for group in sharing.values():
                if (kernel := group[0].kernel).shader not in renderers:
                    renderers[kernel.shader] = Renderer(kernel, self._snapshot)
                try:
                    source = renderers[kernel.shader].source(group[0])
                except BuildError as error:
                    self._problems.add(error, group)
                    if isinstance(error, RenderingLimit):  # each further variant would take as long to fail
                        break
                    continue
                compiler, cache = tools(source.by_slang)
                key = cache.source_key(source)
                unit = self.units.setdefault(_identity(key, source), Unit())
                unit.variants += group
                self._done += len(group)
                if len(unit.variants) == len(group):
                    if cached := cache.lookup(key, source, self._snapshot):
                        self._finish(unit, cached)
                    else:
                        yield _worker.Job(compiler, cache, key, source, build)
            for renderer in renderers.values():
                self.inputs[name].update(renderer.inputs)

    def _finish(self, unit: Unit, outcome: Outcome) -> None:
        """Put the module on disk at once, so that memory does not grow with the project."""
        unit.outcome = outcome._replace(built=None)
        if built := outcome.built:
            unit.reflection, unit.digest = built.reflection, sha256(built.spirv)
            self._output.stage(module_path(unit.digest), built.spirv, unit.variants[0].name, unit.digest)
            self._describe(unit)  # now, while the workers are busy
            self.bytes_cached += unit.compiled * (len(built.spirv) + 4096)

    def _describe(self, unit: Unit) -> None:
        for variant in unit.variants:
            if unit.reflection and variant.name not in self._entries:
                try:
                    self._entries[variant.name] = describe(variant, unit.reflection, unit.digest, self._tables)
                except BuildError as error:
                    self._entries[variant.name] = error

    def collect(self, keep_going: bool) -> tuple[dict[str, list[Variant]], list[Skipped]]:
        """Each kernel's entries in declared order. Raises every error, or with `keep_going` keeps it in `failure`."""
        entries: dict[str, Variant] = {}
        manifest, skipped = self._tables, []
        for unit in self.units.values():
            self._describe(unit)
            by_shader = defaultdict(list)
            lacking = None if unit.reflection else missing_extension(unit.outcome.diagnostics)
            for variant in unit.variants:
                self._note_inputs(variant.kernel.name, unit.outcome.inputs)
                if lacking and variant.optional:
                    skipped.append(_skipped(variant, f"the compiler lacks {lacking}"))
                    self._problems.add_hidden_error(unit.outcome.diagnostics, unit.outcome.files, variant)
                    continue
                by_shader[variant.kernel.name, variant.kernel.shader].append(variant)
                if isinstance(entry := self._entries.get(variant.name), BuildError):
                    self._problems.add(entry, [variant])
                elif entry:
                    entries[variant.name] = entry
            for variants in by_shader.values():
                outcome = unit.outcome
                self._problems.add_diagnostics(outcome.diagnostics, outcome.files, variants, not unit.reflection)
        for name, planned in self._planned.items():
            manifest.kernels[name] = planned[0].kernel.rules
            described = [entries[v.name] for v in planned if v.name in entries]
            try:
                check_constants_exist(planned, described, manifest)
                check_same_arguments(planned[0].kernel, described, manifest)
            except BuildError as error:
                self._problems.add(error, [])
                entries = {key: entry for key, entry in entries.items() if entry.kernel != name}
        if errors := self._problems.to_report("error"):
            if not keep_going:
                raise errors[0] if len(errors) == 1 else ManyErrors.of(errors)
            done = {*entries, *(entry.name for entry in skipped)}
            failed = [v for variants in self._planned.values() for v in variants if v.name not in done]
            skipped += [_skipped(variant, "it did not compile") for variant in failed]
            self.failed_kernels = {variant.kernel.name for variant in failed}
            names = ", ".join(variant.name for variant in failed)
            summary = f"{counted(len(failed), 'variant')} did not compile, and the others were written: {names}"
            self.failure = ManyErrors.of([*errors, BuildError(summary)])
        self.warnings = self._problems.to_report("warning")
        built = {name: [entries[v.name] for v in vs if v.name in entries] for name, vs in self._planned.items()}
        return built, skipped

    def _note_inputs(self, kernel: str, inputs: Mapping[str, str | None]) -> None:
        known = self.inputs[kernel]
        for path, digest in inputs.items():
            if known.setdefault(path, digest) != digest:
                known[path] = "edited during the build"


def _skipped(variant: Planned, reason: str) -> Skipped:
    return Skipped(variant.name, variant.kernel.name, reason, request_of(variant.kernel.rules, variant))


def _identity(key: str, source: Source) -> tuple[object, ...]:
    """The same text is another compilation where its includes could be other files."""
    return key, os.path.dirname(source.path), source.include_dirs


def _lost(lost: WorkerLost, job: _worker.Job, pool: Pool) -> Outcome:
    if lost.doing == _worker.LOADING:
        raise damaged_compiler(f"it {lost}")
    if lost.doing == _worker.LOADING_SLANG:
        raise ToolchainError(f"cannot load Slang: it {lost}", hint=SLANG_HINT)
    if lost.doing != _worker.OPTIMIZING:
        return Outcome(None, [Diagnostic("error", f"the compiler {lost}")], [], {})
    # The optimiser's input is not validated, to save time, and an invalid one can crash it.
    plain = job.source._replace(optimize="none")
    with contextlib.suppress(WorkerLost):
        outcome = pool.call(_worker.run, job._replace(source=plain, key=job.cache.source_key(plain)), COMPILE_SECONDS)
        if not outcome.built:
            return outcome
    return Outcome(None, [Diagnostic("error", f"the optimiser {lost}", hint=_worker.OPTIMIZER_HINT)], [], {})
