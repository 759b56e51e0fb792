"""Compiles the stale kernels, and replaces the last build's manifest and emitted files."""

import contextlib
import os
from collections.abc import Collection, Mapping, Sequence
from functools import cache

from shadergen import manifest as manifests, spec, targets
from shadergen.base.errors import BuildError
from shadergen.base.files import sha256, shared_folder
from shadergen.base.limits import COMPILE_SECONDS
from shadergen.base.workers import Pool
from shadergen.generate import _worker
from shadergen.generate._cache import Cache
from shadergen.generate._check import require_up_to_date
from shadergen.generate._compile import Compilation
from shadergen.generate._compiler import Compiler, Compilers
from shadergen.generate._earlier import remember_modules
from shadergen.generate._emit import Emitter, formatted_module
from shadergen.generate._options import BuildOptions, BuildResult, totals_of
from shadergen.generate._output import MANIFEST, State
from shadergen.generate._stale import FAILED, SLANG
from shadergen.generate._survey import Survey, is_language
from shadergen.manifest import Manifest, Variant, encode_manifest


def warm_up(pool: Pool, project: spec.ProjectLayout, options: BuildOptions) -> None:
    """Start every worker and have it load the compiler, ahead of the first edit."""
    list(pool.map(_worker.warm_up, [Compilers(project, options).glsl] * pool.size, COMPILE_SECONDS))


class Rebuild:
    def __init__(self, survey: Survey) -> None:
        self.survey, self.project, self.options, self.output = survey, survey.project, survey.options, survey.output
        self.files, self.snapshot, self.compilers = survey.files, survey.snapshot, survey.compilers

    def run(self) -> BuildResult:
        last, globs = self.survey.last, self.options.globs
        # Hashed before they are parsed, so that an edit in between makes the next build run.
        own = {name: {str(self.files[name]): self.snapshot.hash(str(self.files[name]))} for name in self.survey.stale}
        try:
            expanded = spec.expand_kernels(self.project, (self.files[name] for name in self.survey.stale))
        except spec.MissingShader as error:
            self.options.looked_at.update(map(str, error.places))
            raise
        planned = {
            k: vs
            for k, vs in expanded.items()
            if k in self.survey.lost or any(spec.matches(globs, k, v.name) for v in vs)
        }
        kept = {k: last.variants[k] for k in self.files if k not in planned and last.is_whole(k)}
        named: dict[str, Sequence[spec.Named]] = {**kept, **planned}
        spec.check_unique(self.files, named)
        spec.check_globs(globs, {**kept, **expanded})

        # Compiling adds its kernels, interfaces and needs to these, and `_assemble` keeps those still in use.
        tables = last.manifest or Manifest(manifests.FORMAT, self._toolchain({}), {}, {}, {}, [])
        compilation = self._compile(planned, tables)
        built, skipped = compilation.collect(self.options.keep_going)
        inputs = {name: last.inputs[name] for name in kept}
        for name, variants in planned.items():
            inputs[name] = self._inputs_of(variants, own[name] | compilation.inputs[name])
            inputs[name] |= {FAILED: None} if name in compilation.failed_kernels else {}
        skipped += [entry for entry in tables.skipped if entry.kernel in kept]
        manifest = self._assemble(tables, self._toolchain(inputs), kept | built, skipped)
        for target in self.options.required:
            targets.require_coverage(manifest, target)

        files = {variant.spirv: variant.sha256 for variant in manifest.variants} | self._stage_outputs(manifest, built)
        emitter = Emitter(manifest, self.output.read, self.survey.prefix, self.snapshot, self.survey.tuning_file)
        for key, count in ({self.survey.emit_key(name): 0 for name in self.project.emit} | self.survey.emit).items():
            for name, data in emitter.files(key if is_language(key) else last.path(key), count):
                if name in files or name in (MANIFEST, targets.TUNING_FILE):
                    raise BuildError(f"{name} would be written twice", hint="rename the template that emits it")
                files[name] = self.output.stage(name, data)
        files[MANIFEST] = self.output.stage(MANIFEST, encode_manifest(manifest))
        templates = {last.relative(path): digest for path, digest in emitter.inputs.items()}
        totals = totals_of(manifest.variants, manifest)
        if self.options.check:
            require_up_to_date(self.output, files)
        else:
            self._remember_replaced(files)
            survey, inputs = self.survey, dict(sorted(inputs.items()))
            choice, tuning = survey.compilers.choice, survey.tuning
            self.output.commit(
                State(survey.settings, inputs, files, survey.emit, survey.prefix, templates, totals, choice, tuning)
            )
        if compilation.failure:
            raise compilation.failure
        return self._account(self.survey.result(lambda: manifest, totals, {**inputs, "": templates}), compilation)

    def _remember_replaced(self, files: Mapping[str, str]) -> None:
        """Notes the last build's modules that are not among `files`, before they are removed."""
        obsolete = self.output.state.files.keys() - files.keys()
        if self.options.cache and obsolete and (before := self.output.manifest()):
            remember_modules(self.output.folder, (variant for variant in before.variants if variant.spirv in obsolete))

    def _inputs_of(self, variants: Sequence[spec.Planned], read: dict[str, str | None]) -> dict[str, str | None]:
        """One kernel's entry in the state, given the files that building it read."""
        kernel = variants[0].kernel
        places = [] if kernel.spec.template else spec.shader_candidates(kernel.file.path)
        for shader in {variant.kernel.shader for variant in variants}.intersection(places):
            # A new NAME.comp.j2 would replace NAME.comp.
            read |= {str(path): self.snapshot.hash(str(path)) for path in places[: places.index(shader)]}
        inputs = {self.survey.last.relative(path): digest for path, digest in read.items()}
        if any(variant.options.by_slang for variant in variants):
            inputs[SLANG] = self.compilers.slang.identity
        return dict(sorted(inputs.items()))

    def _toolchain(self, inputs: Mapping[str, Mapping[str, str | None]]) -> manifests.Toolchain:
        glsl = self.compilers.glsl
        if not any(SLANG in own for own in inputs.values()):
            return manifests.Toolchain(glsl.name, glsl.identity)
        slang = self.compilers.slang
        return manifests.Toolchain(f"{glsl.name}, {slang.name}", sha256((glsl.identity + slang.identity).encode()))

    def _stage_outputs(self, manifest: Manifest, built: Collection[str]) -> dict[str, str]:
        """The copies of modules that kernel files name, with their hashes."""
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

    def _compile(self, planned: Mapping[str, Sequence[spec.Planned]], tables: Manifest) -> Compilation:
        options = self.options

        @cache
        def tools(by_slang: bool) -> tuple[Compiler, Cache]:
            compiler = self.compilers.pick(by_slang=by_slang)
            return compiler, Cache.of(compiler, self.output.scratch / "cache", shared=options.cache)

        compilation = Compilation(planned, self.snapshot, self.output, tables)
        with contextlib.nullcontext(options.pool) if options.pool else Pool(options.jobs) as pool:
            compilation.run(tools, pool, options.progress)
        options.looked_at.update(path for unit in compilation.units.values() for path in unit.outcome.inputs)
        if options.cache and compilation.bytes_cached:
            Cache(shared_folder()).note_written(compilation.bytes_cached)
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

    def _account(self, result: BuildResult, compilation: Compilation) -> BuildResult:
        """Adds what was compiled, and why, to the result."""
        units = [unit for unit in compilation.units.values() if unit.compiled and unit.digest]
        for unit in {unit.digest: unit for unit in reversed(units)}.values():
            variant = unit.variants[0]
            changes = self.survey.stale[variant.kernel.name]
            # Of the includes that changed, name only those that this module read.
            read = set(map(os.path.normpath, unit.outcome.inputs))
            why = [text for path, text in changes.items() if path in read] or changes.values()
            result.reasons[variant.name] = "; ".join(why)
        result.compiled = len(result.reasons)
        result.optimized = len({unit.digest for unit in units if unit.outcome.optimized})
        result.warnings = compilation.warnings
        return result
