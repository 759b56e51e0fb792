"""What a verification is given: its options, and the build to verify."""

import glob
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from shadergen.driver import saved_folder
from shadergen.emulator import DEFAULT_STEPS
from shadergen.generate import BuildOptions
from shadergen.manifest import Manifest, Variant, only_variant
from shadergen.runtime import DeviceChoice, constant_keys
from shadergen.spec import ProjectLayout, cases_file
from shadergen.verify._worker import CaseSource


@dataclass(frozen=True)
class VerifyOptions:
    device: str | None = None
    emulate: bool | None = None  # None uses both the device and the emulator
    widths: Sequence[int] = ()
    inexact: bool = False
    max_steps: int = DEFAULT_STEPS
    seed: int = 0
    case: str | None = None
    timeout: float = 60  # for one case
    fail_on_warnings: bool = False
    against: Path | None = None
    progress: Callable[[int, int], None] = lambda done, total: None
    files_read: dict[str, dict[str, str | None]] = field(default_factory=dict)  # gains, by kernel, what cases read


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
    def _cases_by_kernel(self) -> dict[str, tuple[Path, frozenset[str | int]]]:
        """Each kernel's cases file, and the names and ids of its constants. `source` fills it as it goes."""
        return {}

    def source(self, variant: Variant, options: VerifyOptions) -> CaseSource:
        if (kernel := variant.kernel) not in self._cases_by_kernel:
            constants = constant_keys(self.manifest, (v for v in self.manifest.variants if v.kernel == kernel))
            self._cases_by_kernel[kernel] = cases_file(self.kernel_files[kernel]), constants
        path, constants = self._cases_by_kernel[kernel]
        folder, pattern = saved_folder(self.kernel_files[kernel]), f"{glob.escape(variant.name)}-????????.npz"
        only, saved = only_variant(self.manifest, variant), tuple(sorted(folder.glob(pattern)))
        return CaseSource(only, self.folder, path, options.seed, options.case, constants, saved)

    def device(self, options: VerifyOptions) -> DeviceChoice:
        return DeviceChoice(options.device, self.options.toolchain, any(v.robust for v in self.manifest.variants))
