"""Gathers what a result's variants have in common, so that each finding, failure and source file is told once."""

from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from shadergen.base.errors import BuildError, listed
from shadergen.base.files import read_text
from shadergen.findings import Finding
from shadergen.verify.results._evidence import Evidence
from shadergen.verify.results._types import FileCoverage, Run, VariantResult


class SharedFinding(Struct):
    """One finding, with the variants and widths in which it showed."""

    finding: Finding
    variants: list[str]
    widths: list[int]

    @property
    def where(self) -> str:
        places = [f"at width {listed(self.widths)}"] * bool(self.widths) + ["on the device"] * self.finding.on_device
        return " and ".join(places)


def _identity(finding: Finding, kernel: str) -> object:
    return finding.source_key, "" if finding.line else kernel


def count_known(evidence: Iterable[Evidence]) -> int:
    return len({_identity(finding, seen.kernel) for seen in evidence for finding in seen.known})


def place_in_repository(root: Path) -> str:
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
    return root.relative_to(top).as_posix()


def shared_findings(variants: list[VariantResult]) -> list[SharedFinding]:
    """Each finding once. Errors come first."""
    found: dict[object, SharedFinding] = {}
    for variant in variants:
        for finding in variant.findings:
            shared = found.setdefault(_identity(finding, variant.kernel), SharedFinding(finding, [], []))
            if new := [device for device in finding.devices if device not in shared.finding.devices]:
                shared.finding = replace(shared.finding, devices=shared.finding.devices + new)
            if finding.on_device:
                shared.finding = replace(shared.finding, on_device=True)
            shared.variants += [variant.name] * (variant.name not in shared.variants)
            shared.widths = sorted({*shared.widths, *finding.widths})
    return sorted(found.values(), key=lambda s: (s.finding.severity, s.finding.file or "", s.finding.line or 0))


def shared_failures(variants: list[VariantResult]) -> list[tuple[list[str], list[Run]]]:
    """Each failure with the names of its variants, and the runs of the first. An error in a file counts once."""
    found: dict[object, tuple[list[str], list[Run]]] = {}
    for variant in variants:
        for runs in variant.failures():
            key = runs[0].place or runs[0].reason if runs[0].why == "error" else id(runs[0])
            names, _ = found.setdefault(key, ([], runs))
            names += [variant.name] * (variant.name not in names)
    return list(found.values())


def sources_of(variants: list[VariantResult], coverage: list[FileCoverage], root: Path) -> dict[str, str]:
    places = [place for variant in variants for finding in variant.findings for place in finding.places]
    files = {place.file for place in places if place.file and place.source} | {f.file for f in coverage if f.unreached}
    return {file: read_text(root / file, BuildError, "replace") for file in sorted(files) if (root / file).is_file()}
