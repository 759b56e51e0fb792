"""Results as one page that needs no other file."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import jinja2

from shadergen.reports._by_file import by_file
from shadergen.tuning import Analysis, Benchmark
from shadergen.verify import STATUSES, ProgramRun, Run, Verification, shared_failures

Column = tuple[str, int]  # a device or the emulator, and a subgroup width
_EMULATOR = "Emulator"
_MOST_UNFOLDED = 100  # variants


def _outline(picture: Sequence[str]) -> str:
    """An SVG path that covers the mismatches."""
    runs = ((y, found) for y, row in enumerate(picture) for found in re.finditer("#+", row))
    return "".join(f"M{found.start()} {y}h{len(found[0])}v1h-{len(found[0])}z" for y, found in runs)


def _column(device: str, run: Run) -> Column:
    return _EMULATOR if run.mode == "emulated" else device, run.width


def _objections(result: Verification | Analysis | Benchmark) -> Iterator[str]:
    """What fails the command, beside the variants that failed verification."""
    if not isinstance(result, Verification):
        yield from result.problems()
        yield from (f"{v.variant} on {result.device}: {failure}" for v in result.verdicts() for failure in v.failures)
        return
    yield from result.problems
    if result.problems and isinstance(result, ProgramRun):
        yield from (f"refused: {refusal}" for refusal in result.refusals)
    for variant in result.variants:
        if variant.status != "failed" and (objection := variant.objection(strict=result.strict)):
            yield "--strict was given: " * result.strict + f"{variant.name}: {objection}"


def html_page(verifications: Sequence[Verification], measured: Sequence[Analysis | Benchmark]) -> bytes:
    # By kernel, variant and column. A cell holds several runs if results overlap; none is hidden.
    matrix: dict[str, dict[str, dict[Column, list[Run]]]] = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    counts: Counter[str] = Counter()
    statuses: dict[str, Counter[str]] = defaultdict(Counter)  # of each kernel's variants
    problems = []
    drivers = {(verification.device, verification.driver) for verification in verifications}
    twins = Counter(device for device, _ in drivers)
    for verification in verifications:
        device = verification.device + (f", {verification.driver}" if twins[verification.device] > 1 else "")
        for variant in verification.variants:
            for run in variant.runs:
                matrix[variant.kernel][variant.name][_column(device, run)].append(run)
                counts[run.status] += 1
            statuses[variant.kernel][variant.status] += 1
        failures = shared_failures(verification.variants)
        problems += [(names, [_column(device, run) for run in runs], runs[0]) for names, runs in failures]
    columns = {kernel: {column for cells in rows.values() for column in cells} for kernel, rows in matrix.items()}
    variants = [variant for verification in verifications for variant in verification.variants]
    results: list[Verification | Analysis | Benchmark] = [*verifications, *measured]
    jinja = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    jinja.loader = jinja2.FileSystemLoader(Path(__file__).parent)
    jinja.filters["outline"] = _outline
    page = jinja.get_template("report.html.j2").render(
        passes=all(result.passes() for result in results),
        objections=[text for result in results for text in _objections(result)],
        matrix=matrix,
        columns_of={k: sorted(own, key=lambda column: (column[0] == _EMULATOR, column)) for k, own in columns.items()},
        statuses=statuses,
        is_short=len(variants) <= _MOST_UNFOLDED,
        counts={status: counts[status] for status in STATUSES},
        problems=sorted(problems, key=lambda problem: problem[2].status != "failed"),
        files=by_file(verifications),
        kinds=sorted({finding.kind for variant in variants for finding in variant.findings}),
        silenced=sum(variant.silenced for variant in variants),
        known=sum(verification.known for verification in verifications),
        changed=[variant for variant in variants if variant.changes],
        seeds=sorted({verification.seed for verification in verifications}),
        comparisons=[(result.device, result.comparison) for result in measured if result.comparison],
        analyses=[result for result in measured if isinstance(result, Analysis)],
        benchmarks=[result for result in measured if isinstance(result, Benchmark)],
    )
    return page.encode(errors="replace")
