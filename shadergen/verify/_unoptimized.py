"""Traces findings to their source, which takes a debug build of the variant, and also runs that build unoptimised.

The optimiser drops variables, and may fold an undefined value away. So the unoptimised module runs in full to show
where an undefined value that was found was born, and otherwise on the first few small cases, to find one. If those
leave lines unreached, the search goes on as `_covering` runs the rest.
"""

import dataclasses
from collections.abc import Mapping

from shadergen.base.workers import Pool
from shadergen.findings import UNWRITTEN_LOCAL, Finding
from shadergen.generate import DebugBuild
from shadergen.manifest import read_module
from shadergen.verify.cases import Build
from shadergen.verify.executing import Entry, Task, execute
from shadergen.verify.results import Evidence, Traceable, traced

_PROBED_CASES, _PROBE_STEPS = 4, 100_000
LONGER = 5  # how many times the steps and the time of the shipped module the unoptimised one may take


def trace_findings(build: Build, evidence: Mapping[str, Evidence], debug: Mapping[str, DebugBuild]) -> None:
    names = {name for name, seen in evidence.items() if any(not f.line for f in seen.not_allowed())}
    for variant in (variant for variant in build.manifest.variants if variant.name in names):
        seen, spirv = evidence[variant.name], read_module(build.folder, variant)
        seen.findings = [
            finding if finding.line else traced(finding, Traceable(spirv, debug.get(variant.name)), build.project.root)
            for finding in seen.findings
        ]


def run_unoptimized(
    build: Build,
    evidence: Mapping[str, Evidence],
    emulations: Mapping[str, Task],
    debug: Mapping[str, DebugBuild],
    pool: Pool,
    timeout: float,
    *,
    has_baseline: bool,
) -> None:
    """A variant that already has an error is spared the search for more, unless a baseline may know that error."""
    wanted = {name: rerun for name, task in emulations.items() if (rerun := _rerun(task, evidence[name], has_baseline))}

    def collect(task: Task, entries: list[Entry]) -> None:
        name = task.source.variant.name
        (rerun := Evidence(name, "")).add_log(task, entries)
        evidence[name].was_probed = bool(task.max_cases)
        add_undefined(evidence[name], rerun, task, debug[name], build)
        evidence[name].probed += rerun.probed

    ready = [t._replace(stand_in=spirv) for n, t in wanted.items() if n in debug and (spirv := debug[n].unoptimized)]
    execute(ready, pool, timeout, collect)


def _rerun(task: Task, evidence: Evidence, has_baseline: bool) -> Task | None:
    findings = evidence.not_allowed()
    task = task._replace(widths_are_given=True, keep_all=False, arrays=False, draws=evidence.draws())
    if widths := tuple(dict.fromkeys(f.widths[0] for f in findings if f.kind == "undefined")):
        return task._replace(widths=widths)
    ran = [run.width for run in evidence.runs.values() if run.mode == "emulated" and run.cases]
    if not ran or (not has_baseline and any(finding.severity == "error" for finding in findings)):
        return None
    quick = dataclasses.replace(task.emulator, steps=min(task.emulator.steps, _PROBE_STEPS))
    width = max((width for width in ran if width in task.widths), default=ran[0])
    return task._replace(widths=(width,), emulator=quick, max_cases=_PROBED_CASES)


def add_undefined(evidence: Evidence, rerun: Evidence, task: Task, debug: DebugBuild, build: Build) -> None:
    """The unoptimised module's undefined values replace the shipped one's, which they tell more exactly."""

    def counts(finding: Finding) -> bool:
        """Unoptimised code branches where optimised code selects, and what a selection discards is no fault."""
        is_certain = finding.reached == "stored" or finding.cause == UNWRITTEN_LOCAL
        return finding.kind == "undefined" and (is_certain or not evidence.was_probed)

    assert task.stand_in
    module = Traceable(task.stand_in, debug)
    exact = [traced(finding, module, build.project.root) for finding in rerun.findings if counts(finding)]
    is_cut_short = task.first_case or any(
        run.stopped or run.cases_skipped or any(failure.why == "error" for failure in run.failures)
        for run in rerun.runs.values()
    )
    replaced = set() if is_cut_short else {(f.widths[0], bool(evidence.allows_of(f))) for f in exact}
    # What only the unoptimised module can name may be allowed under that name.
    replaced |= {(width, False) for width, _ in replaced}
    kept = [
        f
        for f in evidence.findings
        if f.kind != "undefined" or (f.widths[0], bool(evidence.allows_of(f))) not in replaced
    ]
    evidence.findings = kept + exact
