"""All that was seen of one variant. It holds no status: `_status` derives those."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from shadergen.findings import Finding, matching_allows
from shadergen.manifest import Allow, Interface, Manifest, Variant
from shadergen.verify.comparing import Mismatch, Sample
from shadergen.verify.executing import ON_DEVICE, AllRejected, Entry, Outcome, Started, Stopped, Task
from shadergen.verify.results._types import Mode, Why


class Failure(NamedTuple):
    """Something wrong that is not a finding."""

    why: Why
    reason: str
    case: str | None = None
    error: float | None = None
    picture: list[str] | None = None
    mismatch: Mismatch | None = None
    place: str | None = None  # as in `Stopped`


def _failure(outcome: Outcome) -> Failure:
    verdict, case = outcome.verdict, outcome.started.case
    why: Why = "wrong_result" if verdict.picture else "bad_write"
    return Failure(why, f"case {case!r}: {verdict.problem}", case, verdict.error, verdict.picture, verdict.mismatch)


class Tried(NamedTuple):
    """One case at one width."""

    case: str
    width: int
    is_faulty: bool
    is_drawn: bool  # by a search
    arrays: Path | None


@dataclass
class RunEvidence:
    """A variant's cases, on the device or emulated at one width."""

    mode: Mode
    width: int = 0
    cases: int = 0
    cases_skipped: int = 0
    cases_cached: int = 0
    seconds: float = 0.0
    error: float | None = None  # the largest among the cases that passed
    has_reference: bool = False
    printed: list[str] = field(default_factory=list)
    declined: str = ""  # why the first of the skipped cases was
    is_over_budget: bool = False  # on one of them
    failures: list[Failure] = field(default_factory=list)
    stopped: Stopped | None = None

    def add(self, outcome: Outcome) -> None:
        verdict, case = outcome.verdict, outcome.started.case
        self.seconds += outcome.seconds
        if verdict.declined:
            self.cases_skipped += 1
            self.declined = self.declined or verdict.declined
            self.is_over_budget |= verdict.is_over_budget
            return
        self.cases, self.cases_cached = self.cases + 1, self.cases_cached + outcome.is_cached
        self.width, self.has_reference = outcome.subgroup_size, self.has_reference or outcome.has_reference
        self.printed += [f"case {case!r}, {line}" for line in verdict.printed]
        if verdict.problem:
            self.failures.append(_failure(outcome))
        elif verdict.error is not None:
            self.error = max(self.error or 0.0, verdict.error)


@dataclass
class Evidence:
    name: str
    kernel: str
    allows: Sequence[Allow] = ()
    interface: Interface = Interface("comp", "main")  # noqa: RUF009 (it is immutable)
    runs: dict[int, RunEvidence] = field(default_factory=dict)  # by the emulator's width, or ON_DEVICE
    findings: list[Finding] = field(default_factory=list)  # once for each width, and with those that are allowed
    known: list[Finding] = field(default_factory=list)  # those that a baseline took from `findings`
    samples: list[Sample] = field(default_factory=list)
    cases_drawn: set[int] = field(default_factory=set)  # by their numbers
    cases_run: set[int] = field(default_factory=set)
    cases_with_errors: set[str] = field(default_factory=set)  # that no `allow` matches, at any width
    empty_searches: set[str] = field(default_factory=set)  # that rejected every draw
    tried: list[Tried] = field(default_factory=list)  # the shrunk draws come first
    explanations: dict[tuple[str, Mismatch], Finding] = field(default_factory=dict)  # of wrong results, by case
    was_probed: bool = False  # its unoptimised module was searched for undefined values
    probed: Counter[tuple[int, int]] = field(default_factory=Counter)  # ways through the unoptimised module
    passing_sibling: str = ""  # the variant with this vendor's constants, if that passes on the device
    changes: list[str] = field(default_factory=list)  # from the build that --against names
    not_compared: bool = False  # with that build

    @classmethod
    def of(cls, manifest: Manifest, variant: Variant) -> "Evidence":
        allows, interface = manifest.kernels[variant.kernel].allow, manifest.interfaces[variant.interface]
        return cls(variant.name, variant.kernel, allows, interface)

    def run_at(self, width: int) -> RunEvidence:
        return self.runs.setdefault(width, RunEvidence("native" if width == ON_DEVICE else "emulated", width))

    def allows_of(self, finding: Finding) -> list[Allow]:
        return matching_allows(finding.kind, finding.names, self.allows, self.interface)

    def not_allowed(self) -> list[Finding]:
        return [finding for finding in self.findings if not self.allows_of(finding)]

    def draws(self, *, on_device_too: bool = False) -> tuple[str, ...]:
        """The names of those that the emulator ran."""
        wanted = (tried for tried in self.tried if tried.is_drawn and (on_device_too or tried.width != ON_DEVICE))
        return tuple(dict.fromkeys(tried.case for tried in wanted))

    def add_log(self, task: Task, entries: Iterable[Entry]) -> None:
        known, widths = {(f.module_key, *f.widths) for f in self.findings}, dict[int, None]()
        for entry in entries:
            if isinstance(entry, Started):
                self.cases_drawn.add(entry.number)
            elif isinstance(entry, AllRejected):
                self.empty_searches.add(entry.search)
            elif isinstance(entry, Outcome) and entry.is_shrunk:
                self._add_shrunk(entry)
            elif isinstance(entry, Outcome):
                number, case, width = entry.started
                self._note_tried(entry)
                widths[width] = None
                self.run_at(width).add(entry)
                self.cases_run.update([] if entry.verdict.declined else [number])
                self.samples += [entry.sample] if entry.sample else []
                for finding in entry.verdict.findings:
                    if (finding.module_key, width) not in known:
                        known.add((finding.module_key, width))
                        self.findings.append(replace(finding, case=case, widths=[width]))
            else:
                for width in (widths or task.widths[:1]) if entry.width is None else [entry.width]:
                    self._stop(self.run_at(width), entry)
        if not any((width == ON_DEVICE) == bool(task.device) for width in self.runs):
            self.run_at(task.widths[0]).stopped = Stopped("no_cases", self._why_none_ran(task.source.only))

    def _note_tried(self, outcome: Outcome) -> None:
        (_, case, width), verdict = outcome.started, outcome.verdict
        severities = {finding.severity for finding in verdict.findings if not self.allows_of(finding)}
        if "error" in severities:
            self.cases_with_errors.add(case)
        if severities or not verdict.declined:
            is_faulty = bool(verdict.problem or severities)
            self.tried.append(Tried(case, width, is_faulty, outcome.is_drawn, outcome.arrays))
        for site, label, count in verdict.visits:
            self.probed[site, label] += count

    def _add_shrunk(self, outcome: Outcome) -> None:
        """The first example of a fault is the one that is told."""
        _, case, width = outcome.started
        self.tried.insert(0, Tried(case, width, is_faulty=True, is_drawn=True, arrays=outcome.arrays))
        for finding in outcome.verdict.findings:
            rest = [f for f in self.findings if (f.module_key, f.widths) != (finding.module_key, [width])]
            at = next((n for n, f in enumerate(self.findings) if f.module_key == finding.module_key), len(rest))
            self.findings = [*rest[:at], replace(finding, case=case, widths=[width]), *rest[at:]]
        if outcome.verdict.problem:
            self.run_at(width).failures.insert(0, _failure(outcome))

    @property
    def was_emulated(self) -> bool:
        return any(tried.width != ON_DEVICE for tried in self.tried)

    @property
    def has_no_cases(self) -> bool:
        return all(run.stopped and run.stopped.kind == "no_cases" for run in self.runs.values())

    @property
    def was_cut_short(self) -> bool:
        """By an error in a case, a crash, a timeout, an endless loop or the emulator's budget."""
        return any(finding.kind == "endless" for finding in self.not_allowed()) or any(
            run.is_over_budget
            or (run.stopped and run.stopped.kind in ("timeout", "interrupted"))
            or any(failure.why == "error" for failure in run.failures)
            for run in self.runs.values()
        )

    def wrong_results(self) -> list[tuple[int, str, Mismatch]]:
        """The first of each run, with its width and its case."""
        firsts = ((width, next((f for f in run.failures if f.mismatch), None)) for width, run in self.runs.items())
        return [(width, str(first.case), first.mismatch) for width, first in firsts if first and first.mismatch]

    def _stop(self, run: RunEvidence, stopped: Stopped) -> None:
        if stopped.kind == "error":
            run.failures.append(Failure("error", stopped.reason, stopped.case, place=stopped.place))
        else:
            run.stopped = run.stopped or stopped

    def _why_none_ran(self, only: str | None) -> str:
        if self.cases_drawn:
            return "no case is meant for this width"
        return f"no case matches {only!r}" if only else "the cases file gives none"
