"""Gathers what the runs of one variant found, and turns it into a result."""

from dataclasses import dataclass, field

from shadergen.findings import Finding
from shadergen.manifest import Variant
from shadergen.verify import _agreement
from shadergen.verify._results import Run, VariantResult
from shadergen.verify._worker import Task, Work

ON_DEVICE, NOWHERE = 0, -1  # keys of `VariantState.runs`, beside the emulator's widths
_WORST_FIRST = ("failed", "advisory", "passed", "checked", "skipped", "not_run")


@dataclass
class VariantState:
    """What is known so far about one variant."""

    variant: Variant
    runs: dict[int, Run] = field(default_factory=dict)  # by width, ON_DEVICE or NOWHERE
    works: list[Work] = field(default_factory=list)
    emulation: Task | None = None
    findings: list[Finding] = field(default_factory=list)
    silenced: int = 0
    changes: list[str] = field(default_factory=list)

    def samples(self, *, sound: bool) -> list[_agreement.Sample]:
        """The outputs kept for comparing. With `sound`, none if any run failed."""
        samples = [sample for work in self.works for sample in work.samples]
        return [] if sound and any(run.status == "failed" for run in self.runs.values()) else samples


def result_of(state: VariantState) -> VariantResult:
    runs = [state.runs[width] for width in sorted(state.runs)]
    worst = min(runs, key=lambda run: (_WORST_FIRST.index(run.status), not run.has_findings))
    is_one_width = worst.mode == "emulated" and any(r.mode == "emulated" and r.status != worst.status for r in runs)
    reason = f"at width {worst.width}, {worst.reason}" if is_one_width and worst.reason else worst.reason
    drawn, ran = max((work.drawn for work in state.works), default=0), set().union(*(work.ran for work in state.works))
    variant, not_run = state.variant, drawn - len(ran)
    return VariantResult(
        variant.name,
        variant.kernel,
        worst.status,
        worst.mode,
        reason,
        runs,
        state.findings,
        state.silenced,
        not_run,
        state.changes,
    )
