"""Where one variant's cases come from: its cases file, and the dispatches that `shadergen run` saved."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from shadergen.arguments import ConstantKey, Specialization, specialize
from shadergen.manifest import Manifest, Variant
from shadergen.spirv import reflect_alone
from shadergen.verify.cases._case import Case
from shadergen.verify.cases._file import drawn_case, read_cases, read_searches
from shadergen.verify.cases._plan import Plan
from shadergen.verify.cases._planning import plan_case
from shadergen.verify.cases._replay import plan_replay
from shadergen.verify.cases._search import Point, Search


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

    def is_wanted(self, name: str) -> bool:
        return not self.only or name == self.only or fnmatchcase(name, self.only)

    def replays(self) -> list[Path]:
        return [path for path in self.saved if self.is_wanted(path.stem)]

    def cases(self, *functions: str) -> Iterator[Case]:
        """From the first of `functions` that the cases file defines. With saved dispatches, there need be no file."""
        if self.path.is_file() or not self.saved:
            cases = read_cases(self.path, self.variant, self.seed, *functions)
            yield from (case for case in cases if self.is_wanted(str(case.name)))

    def searches(self) -> list[Search]:
        return read_searches(self.path) if self.path.is_file() else []

    def drawn(self, search: Search, point: Point) -> Case | None:
        return drawn_case(self.path, self.variant, self.seed, search, point)

    def as_used_by(self, stand_in: bytes | None) -> "CaseSource":
        """For running another module in place of the shipped one. It may use more of the bindings."""
        if not stand_in:
            return self
        ((key, interface),) = self.manifest.interfaces.items()
        used = {(b.set, b.binding) for b in reflect_alone(stand_in).interface.bindings if b.used}
        bindings = tuple(replace(b, used=(b.set, b.binding) in used) for b in interface.bindings)
        return self._replace(manifest=replace(self.manifest, interfaces={key: replace(interface, bindings=bindings)}))

    def specialized(self, case: Case, spirv: bytes) -> Specialization:
        return specialize(self.manifest, self.variant, case.constants, lambda: spirv, self.constants)

    def plan(self, case: Case | Path, spirv: bytes) -> Plan:
        if isinstance(case, Path):
            return plan_replay(case, self.manifest, spirv)
        return plan_case(self.specialized(case, spirv), case, spirv)
