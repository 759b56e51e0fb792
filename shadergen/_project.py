"""The commands `build` and `verify`, for Python programs. The command line calls this too."""

import contextlib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shadergen.base.errors import ArgumentError, ShadergenError, formatted
from shadergen.generate import BuildOptions, BuildResult, build
from shadergen.manifest import Manifest, Variant
from shadergen.spec import ProjectLayout, builtin_layout, find_layout, glslc_path

if TYPE_CHECKING:  # building loads neither NumPy nor the process pool
    from shadergen.base.workers import Pool
    from shadergen.verify import Build, Verification, VerifyOptions

StrPath = str | os.PathLike[str]
Progress = Callable[[int, int], None]


class Project:
    """The project that holds the folder `root`. Keywords, here and in the methods, mirror the commands' flags.

    Relative paths are taken from `root`. Files are read afresh on every call.
    """

    def __init__(
        self,
        root: StrPath = ".",
        *,
        source: StrPath | None = None,
        out: StrPath | None = None,
        builtin: bool = False,
        jobs: int | None = None,
        no_cache: bool = False,
        glslc: StrPath | None = None,
        toolchain: StrPath | None = None,
        device: str | int | None = None,
    ) -> None:
        self._root = Path(os.path.abspath(root))
        if not self._root.is_dir():
            raise ArgumentError(f"there is no folder {root}")
        if jobs is not None and jobs < 1:
            raise ArgumentError("jobs must be at least 1")
        self._source, self._out, self._toolchain = self._path(source), self._path(out), self._path(toolchain)
        self._glslc = glslc_path(os.fspath(glslc), self._root) if glslc else None
        self._builtin, self._jobs, self._cache, self._device = builtin, jobs, not no_cache, _text(device)
        given = {"source": source, "out": out, "toolchain": toolchain, "glslc": self._glslc}
        self._flags = ["--builtin"] * builtin
        self._flags += [word for flag, path in given.items() if path for word in (f"--{flag}", os.fspath(path))]

    def build(
        self,
        *globs: str,
        profile: Iterable[StrPath] | StrPath = (),
        require_profile: Iterable[StrPath] | StrPath = (),
        emit: Iterable[StrPath] | StrPath = (),
        c_files: int = 0,
        prefix: str = "",
        depfile: StrPath | None = None,
        keep_going: bool = False,
        check: bool = False,
    ) -> Manifest:
        """Bring the output folder up to date, for all kernels or those that `globs` match."""
        flags = {"profile": profile, "require_profile": require_profile, "emit": emit, "c_files": c_files}
        return self._build(globs, depfile=depfile, prefix=prefix, keep_going=keep_going, check=check, **flags).manifest  # type: ignore[arg-type]

    def verify(
        self,
        *globs: str,
        device: str | int | None = None,
        emulate: bool | None = None,
        widths: Sequence[int] = (),
        inexact: bool = False,
        max_steps: int | None = None,
        seed: int = 0,
        case: str | None = None,
        timeout: float = 60,
        fail_on_warnings: bool = False,
        against: StrPath | None = None,
        shard: tuple[int, int] = (1, 1),
        html: StrPath | None = None,
        junit: StrPath | None = None,
        strict: bool = False,
        sarif: StrPath | None = None,
        baseline: StrPath | None = None,
        update_baseline: bool = False,
        draws: int | None = None,
        coverage: StrPath | None = None,
        trace: str | None = None,
        save_arrays: StrPath | None = None,
    ) -> "Verification":
        """Build, then run the cases. A variant that fails raises nothing: see `passes()` and `variants`."""
        from shadergen.base.workers import Pool
        from shadergen.targets import shard_of
        from shadergen.verify import VerifyOptions, unclaimed_dispatches

        with self._reporting(*map(self._path, (html, junit, sarif, coverage))) as results:
            if not set(widths) <= {4, 8, 16, 32, 64, 128}:
                raise ArgumentError("each width must be a power of two from 4 to 128")
            if not 0 < timeout <= 1e6 or not 1 <= shard[0] <= shard[1]:
                raise ArgumentError("timeout must be from 0 to a million seconds, and shard (I, N) with I from 1 to N")
            if seed < 0 or (draws or 0) < 0:
                raise ArgumentError("seed and draws must be at least 0")
            if emulate is False and (coverage or trace):
                raise ArgumentError("coverage and trace need the emulator")
            if save_arrays and not case:
                raise ArgumentError("the arrays to save are those of one case", hint="name it with --case")
            if update_baseline and not baseline:
                raise ArgumentError("update_baseline needs a baseline")
            options = VerifyOptions(
                device=_text(device) or self._device,
                emulate=emulate,
                widths=widths,
                inexact=inexact,
                max_steps=max_steps or VerifyOptions.max_steps,
                seed=seed,
                case=case,
                timeout=timeout,
                fail_on_warnings=fail_on_warnings,
                against=self._path(against),
                strict=strict,
                baseline=self._path(baseline),
                update_baseline=update_baseline,
                draws=draws,
                trace=trace,
                save_arrays=self._path(save_arrays),
                coverage="counts" if coverage else None if case else "lines",
            )
            built, variants = self._built(globs, options.against)
            variants = shard_of(built.manifest, variants, *shard)
            unclaimed = [] if case else unclaimed_dispatches(built, {variant.kernel for variant in variants})
            with Pool(self._jobs) as pool:
                results.append(outcome := self._verify(built, variants, options, pool, unclaimed))
        return outcome

    def _reporting(self, *paths: Path | None) -> contextlib.AbstractContextManager[list[Any]]:
        if not any(paths):
            return contextlib.nullcontext([])
        from shadergen.reports import ReportFiles, reporting

        return reporting(ReportFiles(*paths))

    def _path(self, path: StrPath | None) -> Path | None:
        return Path(os.path.abspath(self._root / path)) if path else None

    def _layout(self) -> ProjectLayout:
        return builtin_layout(self._out) if self._builtin else find_layout(self._source, self._out, self._root)

    def _build_options(self, globs: Sequence[str] = (), **more: Any) -> BuildOptions:
        return BuildOptions(globs, self._jobs, self._cache, self._glslc, self._toolchain, **more)

    def _build(
        self,
        globs: Sequence[str],
        *,
        profile: Iterable[StrPath] | StrPath = (),
        require_profile: Iterable[StrPath] | StrPath = (),
        emit: Iterable[StrPath] | StrPath = (),
        c_files: int = 0,
        depfile: StrPath | None = None,
        **more: Any,
    ) -> BuildResult:
        """An empty `depfile` stands for the default one."""
        from shadergen.generate import LANGUAGES

        emitted = _several(emit)
        if unknown := [name for name in emitted if name not in LANGUAGES and not name.endswith(".j2")]:
            raise ArgumentError(
                f"cannot emit {unknown[0]!r}", hint="name c, rust, or a template of your own that ends in .j2"
            )
        if not re.fullmatch(r"([A-Za-z_]\w*)?", more.get("prefix", ""), re.ASCII):
            raise ArgumentError(f"the prefix {more['prefix']!r} is not a C identifier")
        if more.get("check") and (globs or depfile is not None or more.get("keep_going")):
            raise ArgumentError("check compares a whole build, so it takes no names, depfile or keep_going")
        if c_files < 0:
            raise ArgumentError("c_files must be at least 0")
        layout = self._layout()
        languages = {
            name if name in LANGUAGES else str(self._path(name)): c_files if name == "c" else 0 for name in emitted
        }
        more |= {"profiles": self._profiles(profile), "required": self._profiles(require_profile), "emit": languages}
        with self._progress("compiling") as report:
            result = build(layout, self._build_options(globs, progress=report, **more))
        for warning in result.warnings:
            self._warn(warning)
        if depfile is not None:
            from shadergen.generate import write_depfile

            write_depfile(self._path(depfile) or layout.out / "manifest.d", layout, result.inputs)
        return result

    def _profiles(self, references: Iterable[StrPath] | StrPath) -> list[Any]:
        if not (names := _several(references)):
            return []
        from shadergen.targets import read_profile

        inside = {name: self._root / name for name in names if (self._root / name.partition("#")[0]).is_file()}
        return [read_profile(str(inside.get(name, name))) for name in names]

    def _built(self, globs: Sequence[str], against: Path | None = None) -> tuple["Build", list[Variant]]:
        """An up-to-date build, and those of its variants that `globs` match."""
        if against:
            self._refuse_own_folder(against)
        result = self._build(globs)
        return self._as_build(result.manifest, globs), result.variants

    def _refuse_own_folder(self, against: Path) -> None:
        if (against.parent if against.suffix == ".json" else against).resolve() == self._layout().out.resolve():
            hint = "copy it before you change the shaders, or build elsewhere with --out"
            raise ArgumentError("--against names the folder that this command rebuilds", hint=hint)

    def _as_build(self, manifest: Manifest, globs: Sequence[str]) -> "Build":
        from shadergen.verify import Build

        layout = self._layout()
        return Build(layout, self._build_options(globs), manifest, layout.out)

    def _verify(
        self,
        built: "Build",
        variants: Sequence[Variant],
        options: "VerifyOptions",
        pool: "Pool",
        problems: Sequence[str] = (),
    ) -> "Verification":
        import dataclasses

        from shadergen.verify import verify_variants

        with self._progress("verifying") as report:
            options = dataclasses.replace(options, progress=report, project_flags=self._flags)
            return verify_variants(built, variants, options, pool, problems)

    @contextlib.contextmanager
    def _progress(self, doing: str) -> Iterator[Progress]:
        yield lambda done, total: None

    def _warn(self, warning: ShadergenError) -> None:
        import logging

        logging.getLogger("shadergen").warning("%s", formatted(warning, "warning"))


def _text(device: str | int | None) -> str | None:
    return None if device is None else str(device)


def _several(values: Iterable[StrPath] | StrPath) -> list[str]:
    return [os.fspath(values)] if isinstance(values, str | os.PathLike) else [os.fspath(value) for value in values]
