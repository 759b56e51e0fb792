"""Turns the emulator's faults into findings: applies `allow`, and traces each to its source."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from shadergen.base.files import relative_path
from shadergen.base.workers import Pool
from shadergen.findings import UNWRITTEN_LOCAL, Finding, Place
from shadergen.generate import DebugBuild, SourceLine, debug_builds, own_place
from shadergen.manifest import Manifest, Variant, is_allowed, read_module
from shadergen.verify import _worker
from shadergen.verify._results import Run
from shadergen.verify._setup import Build, VerifyOptions
from shadergen.verify._state import VariantState
from shadergen.verify._worker import Sighting, Task, Work

_PROBED_CASES, _PROBE_STEPS = 4, 100_000


def add_findings(build: Build, states: dict[str, VariantState], options: VerifyOptions, pool: Pool) -> None:
    """Gives each variant its findings, and fails the runs that have an error."""
    sighted, reruns = {}, {}
    for name, state in states.items():
        sightings = [sighting for work in state.works for sighting in work.sightings.values()]
        sighted[name], state.silenced = _split_allowed(build.manifest, state.variant, sightings)
        if task := _unoptimized_task(state, sightings, sighted[name]):
            reruns[name] = task
    variants = [state.variant for name, state in states.items() if sighted[name] or name in reruns]
    if not variants:
        return
    debug = debug_builds(build.project, build.options, variants, pool, as_shipped={n for n in sighted if sighted[n]})
    retraced = _run_unoptimized(reruns, debug, pool, options.timeout)
    for variant in variants:
        state, twin, shipped = states[variant.name], debug.get(variant.name), read_module(build.folder, variant)
        traced = [(sighting, shipped) for sighting in sighted[variant.name]]
        if twin and twin.unoptimized and (exact := retraced.get(variant.name)):
            widths = {sighting.width for sighting in exact}
            exact, silenced = _split_allowed(build.manifest, variant, exact)
            traced = [(s, spirv) for s, spirv in traced if s.fault.kind != "undefined" or s.width not in widths]
            traced, state.silenced = traced + [(s, twin.unoptimized) for s in exact], state.silenced + silenced
        findings = [
            locate(sighting, spirv, twin.place if twin else own_place, build.project.root) for sighting, spirv in traced
        ]
        for finding in sorted(findings, key=lambda finding: finding.severity):
            if finding.severity == "error" or options.fail_on_warnings:
                _fail_for(state.runs[finding.widths[0]], finding)
        state.findings = merged(findings)


def _unoptimized_task(state: VariantState, sightings: list[Sighting], kept: list[Sighting]) -> Task | None:
    """The optimiser drops variables, and may fold an undefined value away. So the unoptimised module is run too.

    It runs in full to trace an undefined value that was found, and otherwise only on the first few small cases.
    """
    if not (task := state.emulation):
        return None
    if widths := tuple(dict.fromkeys(s.width for s in kept if s.fault.kind == "undefined")):
        return task._replace(widths=widths, widths_are_given=True)
    ran = [run.width for run in state.runs.values() if run.mode == "emulated" and run.cases]
    if not ran or any(s.fault.kind == "undefined" or s.fault.severity == "error" for s in sightings):
        return None
    quick = dataclasses.replace(task.emulator, steps=min(task.emulator.steps, _PROBE_STEPS))
    return task._replace(widths=(max(ran),), widths_are_given=True, emulator=quick, max_cases=_PROBED_CASES)


def _run_unoptimized(
    tasks: dict[str, Task], debug: dict[str, DebugBuild], pool: Pool, timeout: float
) -> dict[str, list[Sighting]]:
    def counts(task: Task, fault: Finding) -> bool:
        """Unoptimised code branches where optimised code selects, and what a selection discards is no fault."""
        is_certain = fault.reached == "stored" or fault.cause == UNWRITTEN_LOCAL
        return fault.kind == "undefined" and (is_certain or not task.max_cases)

    ready = [t._replace(stand_in=spirv) for n, t in tasks.items() if n in debug and (spirv := debug[n].unoptimized)]
    return {
        task.source.variant.name: [s for s in work.sightings.values() if counts(task, s.fault)]
        for task, work in pool.map(_worker.run, ready, timeout)
        if isinstance(work, Work)
    }


def _fail_for(run: Run, finding: Finding) -> None:
    """A finding says more than a wrong number that follows from it."""
    if not run.has_findings:
        place = f"{finding.file}:{finding.line}: " if finding.line else ""
        also = f"; and in {run.reason}" if run.status == "failed" and not run.picture else ""
        run.status, run.case, run.reason = (
            "failed",
            finding.case,
            f"case {finding.case!r}: {place}{finding.message}{also}",
        )
        run.has_findings, run.mismatch = True, False


def _split_allowed(manifest: Manifest, variant: Variant, sightings: Sequence[Sighting]) -> tuple[list[Sighting], int]:
    """What no `allow` matches, and how many distinct faults one does."""
    allows, interface = manifest.kernels[variant.kernel].allow, manifest.interfaces[variant.interface]
    kept, silenced = [], []
    for sighting in sightings:
        if is_allowed((fault := sighting.fault).kind, fault.names, allows, interface):
            silenced.append(fault)
        else:
            kept.append(sighting)
    return kept, count_distinct(silenced)


def count_distinct(faults: Iterable[Finding]) -> int:
    """A fault of one module counts once, however many cases, widths and buffers show it."""
    return len({(fault.kind, fault.site, fault.other and fault.other.site, fault.cause) for fault in faults})


def locate(
    sighting: Sighting, spirv: bytes, place_of: Callable[[bytes, int], SourceLine | None], root: Path
) -> Finding:
    """`spirv` is the module that was run."""

    def place(site: int) -> tuple[str | None, int | None, str | None]:
        if not (found := site >= 0 and place_of(spirv, site)):
            return None, None, None
        return relative_path(found[0], root), found[1], found[2] and found[2].rstrip()[:200]

    f = sighting.fault
    other = f.other and Place(f.other.role, f.other.site, *place(f.other.site))
    file, line, source = place(f.site)
    return replace(f, file=file, line=line, source=source, other=other, case=sighting.case, widths=[sighting.width])


def merged(findings: Sequence[Finding]) -> list[Finding]:
    """Each once, with all its widths. Errors come first."""
    first: dict[object, Finding] = {}
    for finding in findings:
        kept = first.get(finding.source_key, finding)
        first[finding.source_key] = replace(kept, widths=sorted({*kept.widths, *finding.widths}))
    return sorted(first.values(), key=lambda finding: finding.severity)
