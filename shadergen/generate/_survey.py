"""Compares the last build with the sources, to find the stale kernels and what to emit."""

import os
from collections.abc import Callable, Mapping

import msgspec

from shadergen import spec
from shadergen.base.files import file_sha256, relative_path, sha256
from shadergen.generate._compiler import Compilers
from shadergen.generate._options import BuildOptions, BuildResult
from shadergen.generate._output import Output, Totals
from shadergen.generate._snapshot import Snapshot
from shadergen.generate._stale import FAILED, SLANG, LastBuild, generator_identity
from shadergen.manifest import TUNING_FILE, Manifest


class Survey:
    """`stale` has the kernels to build, each with why. `lost` has those whose outputs cannot be kept."""

    def __init__(
        self, project: spec.ProjectLayout, options: BuildOptions, output: Output, compilers: Compilers
    ) -> None:
        self.project, self.options, self.output, self.compilers = project, options, output, compilers
        self.files = project.kernel_files()
        folders = [relative_path(path, project.source) for path in (project.root, *project.include_dirs)]
        self.settings = {
            "compiler": compilers.glsl.identity,
            "version of shadergen": generator_identity(),
            "project file": _hash([project.defaults, folders if project.file else None]),
            "project's emitted files": _hash(
                [name if is_language(name) else relative_path(name, project.source) for name in project.emit]
            ),
            "profile": _hash(options.profiles),
        }
        self.snapshot = Snapshot(self.options.looked_at)
        self.last = LastBuild(self.output, self.project.source, self.settings, self.snapshot, compilers)
        # A lost kernel is built even if no glob names it, or the manifest would lose it.
        self.lost = {name for name in self.output.state.inputs if name in self.files and not self.last.is_whole(name)}
        wanted = sorted(
            {*(spec.candidates(self.files, self.options.globs) if self.options.globs else self.files), *self.lost}
        )
        self.stale = {name: why for name in wanted if (why := self.last.changes(name, self.files[name]))}
        # A new choice of languages replaces the old; with none, emitted files whose templates remain are kept current.
        state, asked = self.output.state, self.options.emit
        kept = {
            key: count for key, count in state.emit.items() if is_language(key) or os.path.isfile(self.last.path(key))
        }
        self.emit = {self.emit_key(name): count for name, count in asked.items()} or kept
        self.prefix = self.options.prefix or ("" if asked else state.prefix)
        self.tuning_file = project.out / TUNING_FILE
        has_selection = any(map(is_language, (*project.emit, *self.emit)))
        self.tuning = file_sha256(self.tuning_file) if has_selection else None
        # What lies behind a wrapper script cannot be known for sure.
        if compilers.glsl.glslc and not self.options.cache:
            self.stale = {name: self.stale.get(name) or {None: "--no-cache was given"} for name in wanted}

    def emit_key(self, name: str) -> str:
        return self.last.relative(name) if os.path.isabs(name) else name

    @property
    def is_up_to_date(self) -> bool:
        state = self.output.state
        return (
            not self.stale
            and (self.emit, self.prefix, self.compilers.choice) == (state.emit, state.prefix, state.compiler)
            and self.tuning == state.tuning
            and all(self.snapshot.hash(self.last.path(path)) == digest for path, digest in state.emitted_from.items())
            and self.last.inputs.keys() <= self.files.keys()
            and self.last.has_every_file
        )

    def result(
        self, read_manifest: Callable[[], Manifest], totals: Totals, inputs: Mapping[str, Mapping[str, str | None]]
    ) -> BuildResult:
        read = {
            path: bool(digest)
            for paths in inputs.values()
            for path, digest in paths.items()
            if path not in (FAILED, SLANG)
        }
        read |= {self.last.relative(self.tuning_file): True} if self.tuning else {}
        return BuildResult(
            read_manifest, self.options.globs, totals, {self.last.path(path): there for path, there in read.items()}
        )


def is_language(emitted: str) -> bool:
    """What is emitted is named by a language, such as "c", or by a template's path, which ends in .j2."""
    return "." not in emitted


def _hash(value: object) -> str:
    return sha256(msgspec.json.encode(value, order="deterministic"))
