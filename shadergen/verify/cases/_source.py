"""Where one variant's cases come from: its cases file, and the dispatches that `shadergen run` saved."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from shadergen.arguments import ConstantKey, Specialization, specialize
from shadergen.manifest import Manifest, Variant
from shadergen.verify.cases._case import Case
from shadergen.verify.cases._file import read_cases
from shadergen.verify.cases._plan import Plan
from shadergen.verify.cases._planning import plan_case
from shadergen.verify.cases._replay import plan_replay


class CaseSource(NamedTuple):
    manifest: Manifest  # cut down to the one variant
    folder: Path
    path: Path
    seed: int
    only: str | None = None  # a case's name, or a glob
    constants: frozenset[ConstantKey] = frozenset()  # those that any variant of the kernel has
    saved: tuple[Path, ...] = ()

    @property
    def variant(self) -> Variant:
        return self.manifest.variants[0]

    def _is_wanted(self, name: str) -> bool:
        return not self.only or name == self.only or fnmatchcase(name, self.only)

    def replays(self) -> list[Path]:
        return [path for path in self.saved if self._is_wanted(path.stem)]

    def cases(self, *functions: str) -> Iterator[Case]:
        """From the first of `functions` that the cases file defines. With saved dispatches, there need be no file."""
        if self.path.is_file() or not self.saved:
            cases = read_cases(self.path, self.variant, self.seed, *functions)
            yield from (case for case in cases if self._is_wanted(str(case.name)))

    def specialized(self, case: Case, spirv: bytes) -> Specialization:
        return specialize(self.manifest, self.variant, case.constants, lambda: spirv, self.constants)

    def plan(self, case: Case | Path, spirv: bytes) -> Plan:
        if isinstance(case, Path):
            return plan_replay(case, self.manifest, spirv)
        return plan_case(self.specialized(case, spirv), case, spirv)
