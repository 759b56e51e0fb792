"""Expands a whole project, or the part of it that name globs pick."""

from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Protocol

from shadergen.base import limits
from shadergen.base.errors import BuildError, SelectionError, shown, suggest
from shadergen.spec._expand import Excluded, Planned, combinations, expand
from shadergen.spec._kernel import load_kernel
from shadergen.spec._layout import ProjectLayout


class Named(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def output(self) -> str | None: ...
    @property
    def axes(self) -> Mapping[str, object]: ...
    @property
    def listed(self) -> str | None: ...


def matches(globs: Sequence[str], kernel: str, variant: str) -> bool:
    return not globs or any(fnmatchcase(kernel, glob) or fnmatchcase(variant, glob) for glob in globs)


def candidates(files: Mapping[str, Path], globs: Sequence[str]) -> list[str]:
    """The kernels that `globs` could match. Only plain kernel names rule any out unread."""
    return [name for name in files if name in globs] if globs and set(globs) <= set(files) else list(files)


def check_globs(globs: Sequence[str], names: Mapping[str, Sequence[Named]]) -> None:
    for glob in globs:
        if not any(fnmatchcase(k, glob) or any(fnmatchcase(v.name, glob) for v in names[k]) for k in names):
            known = [*names, *(variant.name for variants in names.values() for variant in variants)]
            raise SelectionError(f"no kernel or variant matches {glob!r}", hint=suggest(glob, known))


def check_unique(files: Mapping[str, Path], variants: Mapping[str, Sequence[Named]]) -> None:
    """Names become file names, and some file systems ignore case. Variants that differ only in their
    constants share a module, and so may share an output."""
    if (count := sum(map(len, variants.values()))) > limits.VARIANTS:
        raise _too_many(count, None)
    seen: dict[tuple[str, str], tuple[str, str]] = {}
    for kernel, named in variants.items():
        modules = set()
        for variant in named:
            module = (variant.output, variant.listed, repr(variant.axes)) if variant.output else None
            for what, text in (("name", variant.name), ("output", None if module in modules else variant.output)):
                if text is None:
                    continue
                if other := seen.get((what, text.lower())):
                    clash = repr(text) if other[1] == text else f"{text!r} and {other[1]!r}, alike but for case"
                    elsewhere = f" (one is in {shown(files[other[0]])})" if other[0] != kernel else ""
                    raise BuildError(
                        f"two variants have the {what} {clash}{elsewhere}",
                        path=files[kernel],
                        hint=f"make the {what} depend on everything in which they differ",
                    )
                seen[what, text.lower()] = kernel, text
            modules.add(module)


def _too_many(count: int, path: Path | None) -> BuildError:
    message = f"{count:,} variants pass the limit of {limits.VARIANTS:,} for a project"
    return BuildError(message, path=path, hint="thin the axes with `where`")


def expand_kernels(
    project: ProjectLayout, paths: Iterable[Path], excluded: list[Excluded] | None = None
) -> dict[str, list[Planned]]:
    planned: dict[str, list[Planned]] = {}
    count = 0
    for path in paths:
        kernel = load_kernel(project, path)
        if not kernel.spec.where and count + combinations(kernel) > limits.VARIANTS:
            raise _too_many(count + combinations(kernel), path)
        planned[kernel.name] = []
        for variant in expand(kernel, excluded):
            planned[kernel.name].append(variant)
            if (count := count + 1) > limits.VARIANTS:
                raise _too_many(count, path)
    return planned


def plan(project: ProjectLayout, globs: Sequence[str] = (), excluded: list[Excluded] | None = None) -> list[Planned]:
    files = project.kernel_files()
    planned = expand_kernels(project, (files[name] for name in candidates(files, globs)), excluded)
    check_unique(files, planned)
    check_globs(globs, planned)
    return [v for kernel, variants in planned.items() for v in variants if matches(globs, kernel, v.name)]
