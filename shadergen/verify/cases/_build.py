"""The build that is verified, and where the cases of each of its variants lie."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Protocol

from shadergen.arguments import ConstantKey, constant_keys
from shadergen.base.errors import listed, shown
from shadergen.generate import BuildOptions
from shadergen.manifest import Manifest, Variant, only_variant
from shadergen.runtime import DeviceChoice
from shadergen.saved import SAVED_SUFFIX, saved_folder, variant_of
from shadergen.spec import ProjectLayout, cases_file, expand_kernels
from shadergen.verify.cases._source import CaseSource


class _Choices(Protocol):
    """The part of `VerifyOptions` that chooses the cases and the device."""

    @property
    def seed(self) -> int: ...
    @property
    def case(self) -> str | None: ...
    @property
    def device(self) -> str | None: ...


@dataclass(frozen=True)
class Build:
    """A finished build, and what it was made from."""

    project: ProjectLayout
    options: BuildOptions
    manifest: Manifest
    folder: Path

    @cached_property
    def kernel_files(self) -> dict[str, Path]:
        return self.project.kernel_files()

    @cached_property
    def _by_kernel(self) -> dict[str, tuple[frozenset[ConstantKey], list[Path]]]:
        """Each kernel's constants and saved dispatches. `source` fills it as it goes."""
        return {}

    @cached_property
    def _cases_paths(self) -> dict[str, Path]:
        return {}

    def source(self, variant: Variant, options: _Choices) -> CaseSource:
        if (kernel := variant.kernel) not in self._by_kernel:
            constants = constant_keys(self.manifest, (v for v in self.manifest.variants if v.kernel == kernel))
            self._by_kernel[kernel] = constants, _dispatches_in(saved_folder(self.kernel_files[kernel]))
        path, (constants, saved) = self.cases_path(kernel), self._by_kernel[kernel]
        only, own = only_variant(self.manifest, variant), tuple(p for p in saved if variant_of(p) == variant.name)
        return CaseSource(only, self.folder, path, options.seed, options.case, constants, own)

    def cases_path(self, kernel: str) -> Path:
        if kernel not in self._cases_paths:
            self._cases_paths[kernel] = cases_file(self.kernel_files[kernel])
        return self._cases_paths[kernel]

    def device(self, options: _Choices) -> DeviceChoice:
        return DeviceChoice(options.device, self.options.toolchain, any(v.robust for v in self.manifest.variants))


def _dispatches_in(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.npz"))


def unclaimed_dispatches(build: Build, kernels: set[str]) -> list[str]:
    """A problem for each saved dispatch that no variant replays, as its variant or its kernel was renamed."""
    folders, problems = {saved_folder(file): kernel for kernel, file in build.kernel_files.items()}, []
    for folder, kernel in folders.items():
        if kernel in kernels and (saved := _dispatches_in(folder)):
            # The build may hold only some of the kernel's variants.
            names = [variant.name for variant in expand_kernels(build.project, [build.kernel_files[kernel]])[kernel]]
            problems += [
                f"{shown(path)}: this saved dispatch was not replayed, as {kernel} has no variant {variant_of(path)}\n"
                f"put one of these before the last '-' of its name, or delete it: {listed(names, 5)}"
                for path in saved
                if variant_of(path) not in names
            ]
    if not build.options.globs:
        problems += [
            f"{shown(folder)}: these saved dispatches were not replayed, as there is no kernel {folder.stem}\n"
            "give the folder and its files the new names of the kernel and its variants, or delete it"
            for folder in sorted(build.project.source.rglob(f"*{SAVED_SUFFIX}"))
            if folder not in folders and _dispatches_in(folder)
        ]
    return problems
