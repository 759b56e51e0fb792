"""Derives every status from the evidence. Nothing else sets one."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from shadergen.findings import Finding
from shadergen.manifest import Allow, Manifest
from shadergen.verify.executing import ON_DEVICE
from shadergen.verify.results._evidence import Evidence, Failure, RunEvidence
from shadergen.verify.results._types import WRONG_NUMBERS, Run, Status, VariantResult

_WORST_FIRST = ("failed", "unfinished", "advisory", "passed", "checked", "skipped", "not_run")


def variant_result(evidence: Evidence, *, fail_on_warnings: bool = False) -> VariantResult:
    findings = _merged(evidence.not_allowed())
    failing = [finding for finding in findings if finding.severity == "error" or fail_on_warnings]
    failures = {width: _failures(evidence, run) for width, run in evidence.runs.items()}
    is_advisory = _is_advisory(evidence, failures) and not failing
    runs = []
    for width, run in sorted(evidence.runs.items()):
        finding = next((finding for finding in failing if width in finding.widths), None)
        runs.append(_run_result(run, failures[width], finding, is_advisory=is_advisory))
        if runs[-1].status == "advisory":
            runs[-1].reason += f"; this device's vendor gets {evidence.passing_sibling}, which passes"
    if not is_advisory and not any(finding.severity == "error" for finding in findings):  # or they follow from that
        findings = [*_merged(list(_wrong_results(evidence))), *findings]
    worst = min(runs, key=lambda run: (_WORST_FIRST.index(run.status), run.why != "finding"))
    is_one_width = worst.mode == "emulated" and any(r.mode == "emulated" and r.status != worst.status for r in runs)
    allowed = [finding for finding in evidence.findings if evidence.allows_of(finding)]
    return VariantResult(
        evidence.name,
        evidence.kernel,
        worst.status,
        worst.mode,
        f"at width {worst.width}, {worst.reason}" if is_one_width and worst.reason else worst.reason,
        runs,
        findings,
        # A fault of one module counts once, however many cases, widths and buffers show it.
        silenced=len({(f.kind, f.site, f.other and f.other.site, f.cause) for f in allowed}),
        cases_not_run=len(evidence.cases_drawn - evidence.cases_run),
        changes=evidence.changes,
        not_compared=evidence.not_compared,
        is_compute=evidence.interface.stage == "comp",
    )


def _wrong_results(evidence: Evidence) -> Iterator[Finding]:
    """One for each run that has any. Those of the emulator come first, as their replays need no device."""
    for width, case, mismatch in sorted(evidence.wrong_results(), key=lambda wrong: (not wrong[0], wrong[0])):
        failure = next(failure for failure in evidence.runs[width].failures if failure.mismatch)
        found = evidence.explanations.get((case, mismatch)) or Finding("wrong_result", "")
        message = "; ".join(filter(None, [failure.reason.removeprefix(f"case {case!r}: "), found.message]))
        where = {"on_device": True} if width == ON_DEVICE else {"widths": [width]}
        yield replace(found, message=message, names=(mismatch.output,), picture=failure.picture, case=case, **where)


def _merged(findings: Sequence[Finding]) -> list[Finding]:
    """Each once, with all its widths. Errors come first."""
    first: dict[object, Finding] = {}
    for finding in findings:
        kept = first.get(finding.source_key, finding)
        first[finding.source_key] = replace(
            kept,
            widths=sorted({*kept.widths, *finding.widths}),
            on_device=kept.on_device or finding.on_device,
            devices=list(dict.fromkeys(kept.devices + finding.devices)),
        )
    return sorted(first.values(), key=lambda finding: finding.severity)


def _failures(evidence: Evidence, run: RunEvidence) -> list[Failure]:
    """A timeout may be a hang. But that the emulator is slow is no fault of a shader that the device has run."""
    if not run.stopped or run.stopped.kind != "timeout":
        return run.failures
    device = evidence.runs.get(ON_DEVICE)
    if run.mode == "emulated" and device and device.cases and not device.stopped:
        return run.failures
    return [*run.failures, Failure("error", run.stopped.reason, run.stopped.case)]


def _is_advisory(evidence: Evidence, failures: dict[int, list[Failure]]) -> bool:
    """Only the device gets wrong numbers, from a variant that is meant for another vendor, and its own is right."""
    return bool(evidence.passing_sibling) and all(
        width == ON_DEVICE and failure.why in WRONG_NUMBERS for width, own in failures.items() for failure in own
    )


def _run_result(seen: RunEvidence, failures: list[Failure], finding: Finding | None, *, is_advisory: bool) -> Run:
    status, reason = _without_failures(seen)
    run = Run(status, seen.mode, seen.width, reason, seen.cases, seen.cases_skipped, seen.error, printed=seen.printed)
    run.seconds, run.cases_cached = round(seen.seconds, 3), seen.cases_cached
    run.unfinished = reason if status == "unfinished" else ""
    # Wrong numbers most often follow from a finding or a bad write, so those come first. An error follows from none.
    told = min(failures, key=lambda failure: (failure.why != "error", failure.why != "bad_write"), default=None)
    if told:
        run.status, run.why, run.reason = "advisory" if is_advisory else "failed", told.why, told.reason
        run.case, run.error, run.picture = told.case, told.error, told.picture
        run.place = told.place
        if told is not failures[0]:
            run.reason = f"{failures[0].reason}\nand {told.reason}"
        if seen.stopped and seen.stopped.reason == told.reason:
            run.unfinished = ""
    if finding and run.why != "error":
        place = f"{finding.file}:{finding.line}: " if finding.line else ""
        also = f"; and in {told.reason}" if told and told.why == "bad_write" else ""
        run.status, run.why, run.case = "failed", "finding", finding.case
        run.reason = f"case {finding.case!r}: {place}{finding.message}{also}"
    return run


def _without_failures(run: RunEvidence) -> tuple[Status, str]:
    if stopped := run.stopped:
        if stopped.kind == "timeout":
            return "unfinished", f"{stopped.reason}; --timeout raises the limit"
        statuses: dict[str, Status] = {"unsupported": "skipped", "no_cases": "not_run", "interrupted": "unfinished"}
        return statuses[stopped.kind], stopped.reason
    total = run.cases + run.cases_skipped
    reason = f"{run.cases_skipped} of {total} cases skipped {run.declined}" if run.cases_skipped else ""
    if run.is_over_budget:
        return "unfinished", reason
    return "skipped" if not run.cases else "passed" if run.has_reference else "checked", reason


def unused_allows(manifest: Manifest, evidence: Iterable[Evidence]) -> list[Allow]:
    """Those that matched nothing, though the emulator finished every variant that they apply to."""
    by_name, used, untried = {seen.name: seen for seen in evidence}, set[Allow](), set[Allow]()
    for variant in manifest.variants:
        seen = by_name.get(variant.name)
        emulated = [run for run in seen.runs.values() if run.mode == "emulated"] if seen else []
        if not emulated or any(run.stopped or run.cases_skipped or not run.cases for run in emulated):
            untried.update(manifest.kernels[variant.kernel].allow)
        used.update(allow for finding in (seen.findings if seen else ()) if seen for allow in seen.allows_of(finding))
    allows = (allow for variant in manifest.variants for allow in manifest.kernels[variant.kernel].allow)
    return [allow for allow in dict.fromkeys(allows) if allow not in used | untried]
