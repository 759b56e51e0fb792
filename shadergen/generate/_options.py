"""What a build is asked for, and what it gives back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from shadergen.base.errors import ShadergenError
from shadergen.generate._output import Totals
from shadergen.manifest import Manifest, Variant
from shadergen.spec import matches

if TYPE_CHECKING:  # a build with nothing to do loads neither
    from shadergen.base.workers import Pool
    from shadergen.targets import Target


@dataclass(frozen=True)
class BuildOptions:
    globs: Sequence[str] = ()
    jobs: int | None = None
    cache: bool = True
    glslc: str | None = None  # a path, or "pinned"; by default what the project file or the last build named
    toolchain: Path | None = None
    profiles: Sequence["Target"] = ()  # if any, keep only what one of them can run
    required: Sequence["Target"] = ()  # fail unless each can run every kernel
    # A language or a template's path, and how many files to make of it; 0 for "by size".
    emit: Mapping[str, int] = field(default_factory=dict)
    prefix: str = ""  # of emitted symbols
    keep_going: bool = False
    check: bool = False  # write nothing, and fail if the output folder is out of date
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
        return [v for v in self.manifest.variants if matches(self.globs, v.kernel, v.name)]

    @property
    def totals(self) -> Totals:
        return totals_of(self.variants, self.manifest) if self.globs else self.whole


def totals_of(variants: Sequence[Variant], manifest: Manifest) -> Totals:
    return Totals(len(variants), len({variant.sha256 for variant in variants}), len(manifest.skipped))
