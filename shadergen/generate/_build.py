"""Rebuilds the kernels whose inputs changed. Identical sources compile once."""

import contextlib
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from shadergen import manifest as manifests, spec, targets
from shadergen.base.errors import BuildError, ShadergenError
from shadergen.base.files import relative_path, sha256, shared_folder
from shadergen.generate._compiler import find_compiler
from shadergen.generate._output import MANIFEST, Output, State, Totals
from shadergen.generate._snapshot import Snapshot
from shadergen.generate._stale import FAILED, LastBuild, generator_identity
from shadergen.generate._stamps import Stamps
from shadergen.manifest import Manifest, Variant, encode_manifest
from shadergen.spec import ProjectLayout

if TYPE_CHECKING:  # a build with nothing to do loads little, and reaches the rest through `spec.` and `targets.`
    from shadergen.base.workers import Pool
    from shadergen.generate._compile import Compilation
    from shadergen.spec import Planned
    from shadergen.targets import Target


@dataclass(frozen=True)
class BuildOptions:
    globs: Sequence[str] = ()
    jobs: int | None = None
    cache: bool = True
    glslc: Path | None = None
    toolchain: Path | None = None
    profiles: Sequence["Target"] = ()  # if any, keep only what one of them can run
    required: Sequence["Target"] = ()  # fail unless each can run every kernel
    # A language or a template's path, and how many files to make of it; 0 for "by size".
    emit: Mapping[str, int] = field(default_factory=dict)
    prefix: str = ""  # of emitted symbols
    keep_going: bool = False
    progress: Callable[[int, int], None] = lambda done, total: None
    pool: "Pool | None" = None
    looked_at: set[str] = field(default_factory=set)  # gains every path tried, even if the build fails


@dataclass
class BuildResult:
    """A build with nothing to do reads its manifest only if that is asked for."""

    read_manifest: Callable[[], Manifest]
    globs: Sequence[str]
    whole: Totals  # of the whole build, whatever the globs
    inputs: dict[str, bool]  # every path that was looked at, and whether a file was there
    compiled: int = 0
    optimized: int = 0
    reasons: dict[str, str] = field(default_factory=dict)  # by the first variant of each compiled module
    warnings: list[ShadergenError] = field(default_factory=list)

    @cached_property
    def manifest(self) -> Manifest:
        return self.read_manifest()

    @cached_property
    def variants(self) -> list[Variant]:
        """Those that the globs match."""
        return [v for v in self.manifest.variants if spec.matches(self.globs, v.kernel, v.name)]

    @property
    def totals(self) -> Totals:
        return _totals(self.variants, self.manifest) if self.globs else self.whole


def _totals(variants: Sequence[Variant], manifest: Manifest) -> Totals:
    return Totals(len(variants), len({variant.sha256 for variant in variants}), len(manifest.skipped))


def warm_up(pool: "Pool", options: BuildOptions) -> None:
    """Start every worker and have it load the compiler, ahead of the first edit."""
    from shadergen.base.limits import COMPILE_SECONDS
    from shadergen.generate import _compile, _worker  # noqa: F401 (Jinja and the rest load now too)

    list(pool.map(_worker.warm_up, [find_compiler(options.glslc, options.toolchain)] * pool.size, COMPILE_SECONDS))


def build(project: ProjectLayout, options: BuildOptions) -> BuildResult:
    return _Build(project, options).run()


class _Build:
    def __init__(self, project: ProjectLayout, options: BuildOptions) -> None:
        self.project, self.options = project, options
        self.files = project.kernel_files()
        stamps = Stamps(project.out if options.cache else None)
        self.compiler = find_compiler(options.glslc, options.toolchain, stamps)
        self.output = Output(project.out, stamps)
        folders = [relative_path(path, project.source) for path in (project.root, *project.include_dirs)]
        self.fingerprint = {
            "compiler": self.compiler.identity,
            "version of shadergen": generator_identity(),
            "project file": _hash([project.defaults, folders if project.file else None]),
            "project's emitted files": _hash(
                [name if _is_language(name) else relative_path(name, project.source) for name in project.emit]
            ),
            "profile": _hash(options.profiles),
        }

    def run(self) -> BuildResult:
        self._survey()
        if not self.stale and self._nothing_else_to_do():
            state, read = self.output.state, partial(manifests.read, self.project.out / MANIFEST)
            result = self._result(read, state.totals, {**self.last.inputs, "": state.emitted_from})
            if self.options.globs:
                spec.check_globs(self.options.globs, self.last.variants)
            for target in self.options.required:
                targets.require_coverage(result.manifest, target)
            return result
        with self.output.locked():
            self._survey()
            return self._rebuild()

    def _survey(self) -> None:
        """Compares the last build with the sources, to find the stale kernels and what to emit."""
        self.snapshot = Snapshot(self.options.looked_at)
        self.last = LastBuild(self.output, self.project.source, self.fingerprint, self.snapshot)
        # A kernel whose outputs cannot be kept is built even if no glob names it, or the manifest would lose it.
        self.lost = {name for name in self.output.state.inputs if name in self.files and not self.last.is_whole(name)}
        wanted = sorted(
            {*(spec.candidates(self.files, self.options.globs) if self.options.globs else self.files), *self.lost}
        )
        self.stale = {name: why for name in wanted if (why := self.last.changes(name, self.files[name]))}
        # A new choice of languages replaces the old; with none, emitted files whose templates remain are kept current.
        state, asked = self.output.state, self.options.emit
        kept = {
            key: count for key, count in state.emit.items() if _is_language(key) or os.path.isfile(self.last.path(key))
        }
        self.emit = {self._emit_key(name): count for name, count in asked.items()} or kept
        self.prefix = self.options.prefix or ("" if asked else state.prefix)
        if self.options.glslc and not self.options.cache:  # what lies behind a wrapper script cannot be known for sure
            self.stale = {name: self.stale.get(name) or {None: "--no-cache was given"} for name in wanted}

    def _emit_key(self, name: str) -> str:
        return self.last.relative(name) if os.path.isabs(name) else name

    def _nothing_else_to_do(self) -> bool:
        state = self.output.state
        return (
            (self.emit, self.prefix) == (state.emit, state.prefix)
            and all(self.snapshot.hash(self.last.path(path)) == digest for path, digest in state.emitted_from.items())
            and self.last.inputs.keys() <= self.files.keys()
            and self.last.has_every_file
        )

    def _rebuild(self) -> BuildResult:
        from shadergen.generate._emit import Emitter

        last, globs = self.last, self.options.globs
        # Hashed before they are parsed, so that an edit in between makes the next build run.
        own = {name: {str(self.files[name]): self.snapshot.hash(str(self.files[name]))} for name in self.stale}
        try:
            expanded = spec.expand_kernels(self.project, (self.files[name] for name in self.stale))
        except spec.MissingShader as error:
            self.options.looked_at.update(map(str, error.places))
            raise
        planned = {
            k: vs for k, vs in expanded.items() if k in self.lost or any(spec.matches(globs, k, v.name) for v in vs)
        }
        kept = {k: last.variants[k] for k in self.files if k not in planned and last.is_whole(k)}
        named: dict[str, Sequence[spec.Named]] = {**kept, **planned}
        spec.check_unique(self.files, named)
        spec.check_globs(globs, {**kept, **expanded})

        identity = manifests.Toolchain(self.compiler.name, self.compiler.identity)
        # Compiling adds its kernels, interfaces and needs to these, and `_assemble` keeps those still in use.
        tables = last.manifest or Manifest(manifests.FORMAT, identity, {}, {}, {}, [])
        compilation = self._compile(planned, tables)
        built, skipped = compilation.collect(self.options.keep_going)
        inputs = {name: last.inputs[name] for name in kept}
        for name, variants in planned.items():
            if not variants[0].kernel.spec.template:  # a new NAME.comp.j2 would replace NAME.comp
                places = spec.shader_candidates(self.files[name])
                own[name] |= {
                    str(p): self.snapshot.hash(str(p)) for p in places[: places.index(variants[0].kernel.shader)]
                }
            read = {last.relative(path): digest for path, digest in (own[name] | compilation.inputs[name]).items()}
            inputs[name] = dict(sorted(read.items())) | ({FAILED: None} if name in compilation.failed_kernels else {})
        skipped += [entry for entry in tables.skipped if entry.kernel in kept]
        manifest = self._assemble(tables, identity, kept | built, skipped)
        for target in self.options.required:
            targets.require_coverage(manifest, target)

        files = {variant.spirv: variant.sha256 for variant in manifest.variants} | self._stage_outputs(manifest, built)
        emitter = Emitter(manifest, self.output.read, self.prefix, self.snapshot)
        for key, count in ({self._emit_key(name): 0 for name in self.project.emit} | self.emit).items():
            for name, data in emitter.files(key if _is_language(key) else last.path(key), count):
                if name in files or name in (MANIFEST, targets.TUNING_FILE):
                    raise BuildError(f"{name} would be written twice", hint="rename the template that emits it")
                files[name] = self.output.stage(name, data)
        files[MANIFEST] = self.output.stage(MANIFEST, encode_manifest(manifest))
        templates = {last.relative(path): digest for path, digest in emitter.inputs.items()}
        totals = _totals(manifest.variants, manifest)
        self.output.commit(
            State(self.fingerprint, dict(sorted(inputs.items())), files, self.emit, self.prefix, templates, totals)
        )
        if compilation.failure:
            raise compilation.failure
        return self._account(self._result(lambda: manifest, totals, {**inputs, "": templates}), compilation)

    def _stage_outputs(self, manifest: Manifest, built: Collection[str]) -> dict[str, str]:
        """The copies of modules that kernel files name, with their hashes."""
        from shadergen.generate._emit import formatted_module

        files, owners = {}, dict[str, Variant]()
        for v in manifest.variants:
            if v.output and (owner := owners.setdefault(v.output, v)).sha256 != v.sha256:
                message = f"{owner.name} and {v.name} have the output {v.output!r}, but different modules"
                raise BuildError(message, path=self.files[v.kernel])
            if v.output and v.kernel in built:
                data = formatted_module(self.output.read(v.spirv), v.output_format)
                digest = v.sha256 if v.output_format == "bin" else sha256(data)
                files[v.output] = self.output.stage(v.output, data, v.name, digest)
            elif v.output:
                files[v.output] = self.output.state.files[v.output]
        return files

    def _compile(self, planned: Mapping[str, Sequence["Planned"]], tables: Manifest) -> "Compilation":
        from shadergen.base.workers import Pool
        from shadergen.generate._cache import Cache
        from shadergen.generate._compile import Compilation

        options, is_shared = self.options, self.options.cache and not self.compiler.is_script
        # Without the shared cache, one that lasts for this build still spares repeated optimising.
        folder = shared_folder() if is_shared else self.output.scratch / "cache"
        cache = Cache(folder, self.compiler.identity + generator_identity())
        compilation = Compilation(planned, self.snapshot, self.output, cache, tables)
        with contextlib.nullcontext(options.pool) if options.pool else Pool(options.jobs) as pool:
            compilation.run(self.compiler, pool, options.progress)
        options.looked_at.update(path for unit in compilation.units.values() for path in unit.outcome.inputs)
        if is_shared and compilation.bytes_cached:
            cache.note_written(compilation.bytes_cached)
        return compilation

    def _assemble(
        self,
        tables: Manifest,
        identity: manifests.Toolchain,
        by_kernel: Mapping[str, list[Variant]],
        skipped: list[manifests.Skipped],
    ) -> Manifest:
        variants = []
        for variant in (variant for name in sorted(by_kernel) for variant in by_kernel[name]):
            reasons = [
                (target.name, targets.unmet_requirements(tables, variant, target)) for target in self.options.profiles
            ]
            if reasons and all(why for _, why in reasons):
                profile, unmet = reasons[0]
                request = targets.request_of(tables.kernels[variant.kernel], variant)
                skipped.append(manifests.Skipped(variant.name, variant.kernel, f"{profile}: {unmet[0]}", request))
            else:
                variants.append(variant)
        return Manifest(
            manifests.FORMAT,
            identity,
            {name: tables.kernels[name] for name in sorted(by_kernel)},
            {variant.interface: tables.interfaces[variant.interface] for variant in variants},
            {variant.needs: tables.needs[variant.needs] for variant in variants},
            variants,
            sorted(skipped, key=lambda entry: entry.name),
        )

    def _result(
        self, read_manifest: Callable[[], Manifest], totals: Totals, inputs: Mapping[str, Mapping[str, str | None]]
    ) -> BuildResult:
        read = {path: bool(digest) for paths in inputs.values() for path, digest in paths.items() if path != FAILED}
        return BuildResult(
            read_manifest, self.options.globs, totals, {self.last.path(path): there for path, there in read.items()}
        )

    def _account(self, result: BuildResult, compilation: "Compilation") -> BuildResult:
        """Adds what was compiled, and why, to the result."""
        units = [unit for unit in compilation.units.values() if unit.compiled and unit.digest]
        for unit in {unit.digest: unit for unit in reversed(units)}.values():
            variant = unit.variants[0]
            changes = self.stale[variant.kernel.name]
            # Of the includes that changed, name only those that this module read.
            read = set(map(os.path.normpath, unit.outcome.inputs))
            why = [text for path, text in changes.items() if path in read] or changes.values()
            result.reasons[variant.name] = "; ".join(why)
        result.compiled = len(result.reasons)
        result.optimized = len({unit.digest for unit in units if unit.outcome.optimized})
        result.warnings = compilation.warnings
        return result


def _is_language(emitted: str) -> bool:
    """What is emitted is named by a language, such as "c", or by a template's path, which ends in .j2."""
    return "." not in emitted


def _hash(value: object) -> str:
    return sha256(msgspec.json.encode(value, order="deterministic"))
