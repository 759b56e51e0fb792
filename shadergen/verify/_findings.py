"""Turns the emulator's faults into findings: applies `allow`, and traces each to its source."""

from collections.abc import Sequence
from pathlib import Path

from shadergen._files import relative_path
from shadergen.generate import DebugBuild
from shadergen.manifest import Manifest, Variant
from shadergen.verify._judge import is_allowed
from shadergen.verify._results import Finding, Place
from shadergen.verify._worker import Sighting


def split_allowed(manifest: Manifest, variant: Variant, sightings: Sequence[Sighting]) -> tuple[list[Sighting], int]:
    """What no `allow` matches, and how many distinct faults one does."""
    allows, interface = manifest.kernels[variant.kernel].allow, manifest.interfaces[variant.interface]
    kept, silenced = [], set()
    for sighting in sightings:
        if is_allowed((fault := sighting.fault).kind, fault.names, allows, interface):
            silenced.add((fault.kind, fault.site, fault.other_site, fault.cause))
        else:
            kept.append(sighting)
    return kept, len(silenced)


def locate(sighting: Sighting, spirv: bytes, debug: DebugBuild | None, root: Path) -> Finding:
    """`spirv` is the module that was run."""

    def place(site: int) -> tuple[str | None, int | None, str | None]:
        if not (found := debug and debug.place(spirv, site)):
            return None, None, None
        return relative_path(found[0], root), found[1], found[2] and found[2].rstrip()[:200]

    f = sighting.fault
    other = None if f.other_site is None else Place(f.other_role, *place(f.other_site))
    return Finding(
        f.kind, f.severity, f.message, *place(f.site), other, f.names, f.cause, sighting.case, [sighting.width]
    )


def merged(findings: Sequence[Finding]) -> list[Finding]:
    """Each once, with all its widths. Errors come first."""
    first: dict[object, Finding] = {}
    for finding in findings:
        kept = first.setdefault(finding.identity, finding)
        kept.widths = sorted({*kept.widths, *finding.widths})
    return sorted(first.values(), key=lambda finding: finding.severity)
