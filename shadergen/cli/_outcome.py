"""Prints the outcome of verifying: each finding and failure once, then a summary."""

import itertools
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator

from shadergen.base.errors import counted, listed
from shadergen.verify import STATUSES, FileCoverage, Run, VariantResult, Verification, shared_failures, shared_findings

_ALWAYS_COUNTED = ("passed", "failed", "skipped", "not_run")
_MOST_ENTRIES = 10
_CHECKS = "undefined values, races, bounds, barriers, alignment, portability and other subgroup widths"


def print_outcome(outcome: Verification) -> None:
    for section in (
        printed_lines,
        _findings,
        _failures,
        _changes,
        _notes,
        unused_allow_lines,
        baseline_lines,
        _trace,
        coverage_lines,
        _summary,
    ):
        for line in section(outcome):
            print(line, flush=section is _summary)
    print_objections(outcome)


def print_objections(outcome: Verification) -> None:
    """What fails the command, beside the variants that failed."""
    for problem in outcome.problems:
        print("error: " + problem.replace("\n", "\n  "), file=sys.stderr)
    objecting = [v for v in outcome.variants if v.status != "failed" and v.objection(strict=outcome.strict)]
    if not outcome.strict:
        if objecting and not outcome.problems:
            hint = "make it smaller, or raise --max-steps or --timeout"
            print(f"error: a case of {listed((v.name for v in objecting), 5)} ran nowhere\n  {hint}", file=sys.stderr)
        return
    for what, variants in (
        ("not every case passed in", [v for v in objecting if not v.not_compared]),
        ("no output could be compared with the other build in", [v for v in objecting if v.not_compared]),
    ):
        if variants:
            print(f"error: --strict was given, and {what} {listed((v.name for v in variants), 5)}", file=sys.stderr)


def unused_allow_lines(outcome: Verification) -> Iterator[str]:
    for allow in outcome.unused_allows:
        what = f"{allow.kind} on {allow.name}" if allow.name else allow.kind
        yield f"note: the [[allow]] for {what} matched nothing in this run; its reason: {allow.reason}"


def baseline_lines(outcome: Verification) -> Iterator[str]:
    if gone := outcome.gone_from_baseline:
        yield f"note: {len(gone):,} of the baseline's entries did not occur; --update-baseline drops them"
        yield from (f"  {entry}" for entry in list(dict.fromkeys(gone))[:_MOST_ENTRIES])


def printed_lines(outcome: Verification) -> Iterator[str]:
    for variant in outcome.variants:
        widths = defaultdict(list)
        for run in (run for run in variant.runs if run.printed):
            widths[tuple(run.printed)].append(run.width)
        for lines, at in widths.items():
            yield f"{variant.name} printed, at width {listed(at)}:"
            yield from (f"  {line}" for line in lines)


def _findings(outcome: Verification) -> Iterator[str]:
    for shared in shared_findings(outcome.variants):
        yield str(finding := shared.finding)
        yield f"  in {_variants(shared.variants)}, {shared.where}; first in case {finding.case!r}"
        yield f"  replay: {finding.replay}"


def _failures(outcome: Verification) -> Iterator[str]:
    for names, runs in shared_failures(outcome.variants):
        yield f"{runs[0].status.upper()} {_variants(names)}" + f" ({_places(runs)})" * (len(names) == 1)
        yield "  " + runs[0].reason.replace("\n", "\n  ") + f"\n  replay: {runs[0].replay}"


def _variants(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"{len(names)} variants ({listed(names, 3)})"


def _trace(outcome: Verification) -> Iterator[str]:
    yield from outcome.trace


def coverage_lines(outcome: Verification) -> Iterator[str]:
    total, missed = sum(len(file.lines) for file in outcome.coverage), [f for f in outcome.coverage if f.unreached]
    if count := sum(len(file.unreached) for file in missed):
        yield f"{counted(count, 'source line')} not reached, of {total:,}:"
    elif total and outcome.passes():
        yield f"every source line was reached, of {total:,}"
    yield from (f"  {file.file}:{listed(_spans(file), _MOST_ENTRIES)}" for file in missed[:_MOST_ENTRIES])
    if more := len(missed[_MOST_ENTRIES:]):
        yield f"  and more in {counted(more, 'file')}; --html shows them all"


def _spans(file: FileCoverage) -> Iterator[str]:
    """Lines with no code between them run together."""
    for is_reached, (first, *rest) in itertools.groupby(file.lines, lambda line: bool(file.lines[line])):
        if not is_reached:
            yield f"{first}-{rest[-1]}" if rest else str(first)


def _places(runs: list[Run]) -> str:
    widths = {mode: [run.width for run in runs if run.mode == mode] for mode in ("native", "emulated")}
    return "; ".join(f"{mode}, width {listed(at)}" for mode, at in widths.items() if at)


def _changes(outcome: Verification) -> Iterator[str]:
    variants = defaultdict(list)
    for variant in outcome.variants:
        for change in variant.changes:
            variants[change].append(variant.name)
    yield from (f"changed: {listed(names, 3)}: {change}" for change, names in variants.items())
    yield from (
        f"{word}: {listed(names, 40)}" for word, names in (("gained", outcome.gained), ("lost", outcome.lost)) if names
    )


def _notes(outcome: Verification) -> Iterator[str]:
    notes: Counter[tuple[str, str, str]] = Counter()
    for variant in outcome.variants:
        passing = [run for run in variant.runs if run.reason and not run.why and not run.unfinished]
        notes.update({(_note(variant, run), variant.kernel, run.reason) for run in passing})
        notes.update({("unfinished", variant.kernel, run.unfinished) for run in variant.runs if run.unfinished})
    for (status, kernel, reason), count in sorted(notes.items(), key=lambda note: note[0][1]):
        yield f"{status}: {counted(count, 'variant')} of {kernel}: {reason}"


def _note(variant: VariantResult, run: Run) -> str:
    if variant.status in ("skipped", "not_run"):
        return variant.status.replace("_", " ")
    return "not emulated" if run.mode == "emulated" else "not on the device"


def found_in_words(outcome: Verification) -> str:
    severities = Counter(shared.finding.severity for shared in shared_findings(outcome.variants))
    found = [counted(severities[severity], severity) for severity in ("error", "warning") if severities[severity]]
    silenced = sum(variant.silenced for variant in outcome.variants)
    return ", ".join(
        found + [f"{silenced:,} silenced"] * bool(silenced) + [f"{outcome.known:,} known"] * bool(outcome.known)
    )


def _summary(outcome: Verification) -> Iterator[str]:
    variants, counts = outcome.variants, outcome.counts()
    if unchecked := sum(v.status in ("passed", "checked") and not v.was_emulated for v in variants):
        yield f"{counted(unchecked, 'variant')} ran only on the device, so these were not checked: {_CHECKS}"
    parts = [f"{counts[s]} {s.replace('_', ' ')}" for s in STATUSES if counts[s] or s in _ALWAYS_COUNTED]
    if emulated := sum(variant.mode == "emulated" and variant.status == "passed" for variant in variants):
        parts[0] += f" ({emulated} emulated)"
    runs = [run for variant in variants for run in variant.runs]
    cases = counted(sum(run.cases for run in runs), "case") + " run"
    cases += f" ({cached:,} from the cache)" if (cached := sum(run.cases_cached for run in runs)) else ""
    cases += f", {skipped} skipped" if (skipped := sum(run.cases_skipped for run in runs)) else ""
    yield "; ".join(
        filter(
            None, [f"{', '.join(parts)} on {outcome.device}", found_in_words(outcome), cases, f"seed {outcome.seed}"]
        )
    )
