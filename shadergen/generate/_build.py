"""Rebuilds the kernels whose inputs changed. Identical sources compile once."""

import contextlib
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from shadergen import manifest as manifests, toolchain
from shadergen._built import encode_manifest
from shadergen._errors import BuildError, ShadergenError
from shadergen._files import relative_path, sha256
from shadergen.generate._includes import Snapshot
from shadergen.generate._job import Compiler
from shadergen.generate._output import MANIFEST, Output, State
from shadergen.generate._stale import FAILED, LastBuild, generator_identity
from shadergen.manifest import Manifest, Variant
from shadergen.spec import (
    MissingShader,
    Named,
    Planned,
    ProjectLayout,
    candidates,
    check_globs,
    check_unique,
    expand_kernels,
    matches,
    shader_candidates,
)
from shadergen.targets import TUNING_FILE, Target, request_of, require_coverage, unmet_requirements

if TYPE_CHECKING:  # a build with nothing to do loads neither Jinja nor the process pool
    from shadergen._workers import Pool
    from shadergen.generate._compile import Compilation


@dataclass(frozen=True)
class BuildOptions:
    globs: Sequence[str] = ()
    jobs: int | None = None
    cache: bool = True
    glslc: Path | None = None
    toolchain: Path | None = None
    profiles: Sequence[Target] = ()  # if any, keep only what one of them can run
    required: Sequence[Target] = ()  # fail unless each can run every kernel
    emit: Mapping[str, int] = field(
        default_factory=dict
    )  # a language or a template's path, and how many files; 0 for "by size"
    prefix: str = ""  # of emitted symbols
    keep_going: bool = False
    progress: Callable[[int, int], None] = lambda done, total: None
    pool: "Pool | None" = None
    looked_at: set[str] = field(default_factory=set)  # gains every path tried, even if the build fails


@dataclass
class BuildResult:
    manifest: Manifest
    variants: list[Variant]  # those that the globs match
    inputs: dict[str, bool]  # every path that was looked at, and whether a file was there
    compiled: int = 0
    optimized: int = 0
    reasons: dict[str, str] = field(default_factory=dict)  # by the first variant of each compiled module
    warnings: list[ShadergenError] = field(default_factory=list)


def find_compiler(glslc: Path | None, prefix: Path | None = None) -> Compiler:
    if glslc:
        from shadergen.generate._glslc import glslc_compiler

        return glslc_compiler(glslc)
    libraries = toolchain.compiler(prefix)
    return Compiler(libraries.name, libraries.identity(), libraries.paths)


def warm_up(pool: "Pool", options: BuildOptions) -> None:
    """Start every worker and have it load the compiler, ahead of the first edit."""
    from shadergen._limits import COMPILE_SECONDS
    from shadergen.generate import _compile, _worker  # noqa: F401 (Jinja and the rest load now too)

    list(pool.map(_worker.warm_up, [find_compiler(options.glslc, options.toolchain)] * pool.size, COMPILE_SECONDS))


def build(project: ProjectLayout, options: BuildOptions) -> BuildResult:
    return _Build(project, options).run()


class _Build:
    def __init__(self, project: ProjectLayout, options: BuildOptions) -> None:
        self.project, self.options = project, options
        self.files = project.kernel_files()
        self.compiler = find_compiler(options.glslc, options.toolchain)
        self.output = Output(project.out)
        folders = [relative_path(path, project.source) for path in (project.root, *project.include_dirs)]
        self.fingerprint = {
            "compiler": self.compiler.identity,
            "version of shadergen": generator_identity(),
            "project file": _hash([project.defaults, folders if project.file else None]),
            "project's emitted files": _hash(
                [name if "." not in name else relative_path(name, project.source) for name in project.emit]
            ),
            "profile": _hash(options.profiles),
        }

    def run(self) -> BuildResult:
        self._survey()
        if self.last.manifest and not self.stale and self._nothing_else_to_do():
            check_globs(self.options.globs, self.last.variants)
            self._require_profiles(self.last.manifest)
            return self._result(self.last.manifest, {**self.last.inputs, "": self.output.state.emitted_from})
        with self.output.locked():
            self._survey()
            return self._rebuild()

    def _survey(self) -> None:
        self.snapshot = Snapshot(self.options.looked_at)
        self.last = LastBuild(self.output, self.project.source, self.fingerprint, self.snapshot)
        # A glob must not cost the build a kernel, so those that cannot be kept are built too.
        self.lost = {name for name in self.output.state.inputs if name in self.files and not self.last.is_whole(name)}
        wanted = sorted({*candidates(self.files, self.options.globs), *self.lost})
        self.stale = {name: why for name in wanted if (why := self.last.changes(name, self.files[name]))}
        # A new choice of languages replaces the old; with none, emitted files whose templates remain are kept current.
        state, asked = self.output.state, self.options.emit
        kept = {
            key: count for key, count in state.emit.items() if "." not in key or os.path.isfile(self.last.path(key))
        }
        self.emit = {self._emit_key(name): count for name, count in asked.items()} or kept
        self.prefix = self.options.prefix or ("" if asked else state.prefix)
        if self.options.glslc and not self.options.cache:  # what lies behind a wrapper script cannot be known for sure
            self.stale = {name: self.stale.get(name) or {None: "--no-cache was given"} for name in wanted}

    def _emit_key(self, name: str) -> str:
        return self.last.relative(name) if os.path.isabs(name) else name

    def _require_profiles(self, manifest: Manifest) -> None:
        for target in self.options.required:
            require_coverage(manifest, target)

    def _nothing_else_to_do(self) -> bool:
        state = self.output.state
        return (
            (self.emit, self.prefix) == (state.emit, state.prefix)
            and all(self.snapshot.hash(self.last.path(path)) == digest for path, digest in state.emitted_from.items())
            and self.last.inputs.keys() <= self.files.keys()
            and all(self.output.holds(name, digest) for name, digest in state.files.items())
        )

    def _rebuild(self) -> BuildResult:
        from shadergen.generate._emit import Emitter

        last, globs = self.last, self.options.globs
        # Hashed before they are parsed, so that an edit in between makes the next build run.
        own = {name: {str(self.files[name]): self.snapshot.hash(str(self.files[name]))} for name in self.stale}
        try:
            expanded = expand_kernels(self.project, (self.files[name] for name in self.stale))
        except MissingShader as error:
            self.options.looked_at.update(map(str, error.places))
            raise
        planned = {k: vs for k, vs in expanded.items() if k in self.lost or any(matches(globs, k, v.name) for v in vs)}
        kept = {k: last.variants[k] for k in self.files if k not in planned and last.is_whole(k)}
        named: dict[str, Sequence[Named]] = {**kept, **planned}
        check_unique(self.files, named)
        check_globs(globs, {**kept, **expanded})

        identity = manifests.Toolchain(self.compiler.name, self.compiler.identity)
        tables = last.manifest or Manifest(manifests.FORMAT, identity, {}, {}, {}, [])
        compilation = self._compile(planned)
        built, skipped = compilation.collect(tables, self.options.keep_going)
        inputs = {name: last.inputs[name] for name in kept}
        for name, variants in planned.items():
            if not variants[0].kernel.spec.template:  # a new NAME.comp.j2 would replace NAME.comp
                places = shader_candidates(self.files[name])
                own[name] |= {
                    str(p): self.snapshot.hash(str(p)) for p in places[: places.index(variants[0].kernel.shader)]
                }
            read = {last.relative(path): digest for path, digest in (own[name] | compilation.inputs[name]).items()}
            inputs[name] = dict(sorted(read.items())) | ({FAILED: None} if name in compilation.failed_kernels else {})
        skipped += [entry for entry in tables.skipped if entry.kernel in kept]
        manifest = self._assemble(tables, identity, kept | built, skipped)
        self._require_profiles(manifest)

        files = {variant.spirv: variant.sha256 for variant in manifest.variants} | self._stage_outputs(manifest, built)
        emitter = Emitter(manifest, self.output.read, self.prefix, self.snapshot)
        for key, count in ({self._emit_key(name): 0 for name in self.project.emit} | self.emit).items():
            for name, data in emitter.files(self.last.path(key) if "." in key else key, count):
                if name in files or name in (MANIFEST, TUNING_FILE):
                    raise BuildError(f"{name} would be written twice", hint="rename the template that emits it")
                files[name] = self.output.stage(name, data)
        files[MANIFEST] = self.output.stage(MANIFEST, encode_manifest(manifest))
        templates = {last.relative(path): digest for path, digest in emitter.inputs.items()}
        self.output.commit(
            State(self.fingerprint, dict(sorted(inputs.items())), files, self.emit, self.prefix, templates)
        )
        if compilation.failure:
            raise compilation.failure
        return self._account(self._result(manifest, {**inputs, "": templates}), compilation)

    def _stage_outputs(self, manifest: Manifest, built: Collection[str]) -> dict[str, str]:
        """The copies of modules that kernel files name, with their hashes."""
        from shadergen.generate._emit import formatted_module

        files, owners = {}, dict[str, Variant]()
        for v in manifest.variants:
            if v.output and (owner := owners.setdefault(v.output, v)).sha256 != v.sha256:
                message = f"{owner.name} and {v.name} have the output {v.output!r}, but different modules"
                raise BuildError(message, path=self.files[v.kernel])
            if v.output and v.kernel in built:
                files[v.output] = self.output.stage(
                    v.output, formatted_module(self.output.read(v.spirv), v.output_format), v.name
                )
            elif v.output:
                files[v.output] = self.output.state.files[v.output]
        return files

    def _compile(self, planned: Mapping[str, Sequence[Planned]]) -> "Compilation":
        from shadergen._workers import Pool
        from shadergen.generate._cache import Cache, shared_folder
        from shadergen.generate._compile import Compilation

        options, is_shared = self.options, self.options.cache and not self.compiler.is_script
        # Without the shared cache, one that lasts for this build still spares repeated optimising.
        folder = shared_folder() if is_shared else self.output.scratch / "cache"
        cache = Cache(folder, self.compiler.identity + generator_identity())
        compilation = Compilation(planned, self.snapshot, self.output, cache)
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
            reasons = [(target.name, unmet_requirements(tables, variant, target)) for target in self.options.profiles]
            if reasons and all(why for _, why in reasons):
                reason, request = (
                    f"{reasons[0][0]}: {reasons[0][1][0]}",
                    request_of(tables.kernels[variant.kernel], variant),
                )
                skipped.append(manifests.Skipped(variant.name, variant.kernel, reason, request))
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

    def _result(self, manifest: Manifest, inputs: Mapping[str, Mapping[str, str | None]]) -> BuildResult:
        chosen = [v for v in manifest.variants if matches(self.options.globs, v.kernel, v.name)]
        read = {path: bool(digest) for paths in inputs.values() for path, digest in paths.items() if path != FAILED}
        return BuildResult(manifest, chosen, {self.last.path(path): there for path, there in read.items()})

    def _account(self, result: BuildResult, compilation: "Compilation") -> BuildResult:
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


def _hash(value: object) -> str:
    return sha256(msgspec.json.encode(value, order="deterministic"))
