"""What `verify --json` prints, `Project.verify` returns, and reports read."""

from collections import Counter
from typing import Literal

from msgspec import Struct

from shadergen.findings import Finding

Status = Literal["passed", "checked", "failed", "advisory", "skipped", "not_run"]
STATUSES: tuple[Status, ...] = ("passed", "checked", "failed", "advisory", "skipped", "not_run")
Mode = Literal["native", "emulated"]


class Run(Struct):
    """One variant's cases, on the device or emulated at one width."""

    status: Status
    mode: Mode
    width: int = 0
    reason: str = ""
    cases: int = 0
    cases_skipped: int = 0
    error: float | None = None
    case: str | None = None  # the first that failed
    mismatch: bool = False  # it ran to the end, and only the numbers are wrong
    picture: list[str] | None = None
    replay: str | None = None
    seconds: float = 0.0
    cases_cached: int = 0  # of `cases`, those whose emulated verdict came from the cache
    has_findings: bool = False  # `reason` repeats an error finding
    is_compared: bool = False  # it failed by disagreeing with another run
    printed: list[str] = []  # by debugPrintfEXT


class VariantResult(Struct):
    """`status`, `mode` and `reason` are those of the worst of the runs."""

    name: str
    kernel: str
    status: Status
    mode: Mode
    reason: str
    runs: list[Run]
    findings: list[Finding] = []
    silenced: int = 0  # findings that an `allow` matched
    cases_not_run: int = 0  # that neither the device nor the emulator could take
    changes: list[str] = []  # from the build that --against names

    @property
    def complete(self) -> bool:
        return self.status in ("passed", "checked") and not self.cases_not_run

    def failures(self) -> list[list[Run]]:
        """The runs that fail for a reason other than a finding, grouped where the reason is the same.

        A wrong number beside an error finding is left out, as it follows from that.
        """
        has_errors, by_reason = any(run.has_findings for run in self.runs), dict[object, list[Run]]()
        for run in self.runs:
            if run.status in ("failed", "advisory") and not run.has_findings and not (has_errors and run.mismatch):
                by_reason.setdefault((run.status, run.case if run.mismatch else run.reason), []).append(run)
        return list(by_reason.values())

    @property
    def was_emulated(self) -> bool:
        return any(run.mode == "emulated" and run.cases for run in self.runs)


class Shared(Struct):
    """One finding, with the variants and widths in which it showed."""

    finding: Finding
    variants: list[str]
    widths: list[int]


class Verification(Struct):
    device: str
    seed: int
    variants: list[VariantResult]
    driver: str = ""
    format: int = 1
    gained: list[str] = []  # variants that the build of --against lacks
    lost: list[str] = []  # and those that only it has

    def counts(self) -> Counter[Status]:
        return Counter(variant.status for variant in self.variants)

    def ran(self) -> bool:
        return any(run.cases for variant in self.variants for run in variant.runs)

    def passes(self, *, strict: bool = False) -> bool:
        """Whether `shadergen verify` would exit with 0."""
        return (
            self.ran() and not self.counts()["failed"] and not (strict and not all(v.complete for v in self.variants))
        )


def shared_findings(variants: list[VariantResult]) -> list[Shared]:
    """Each finding once. Errors come first."""
    found: dict[object, Shared] = {}
    for variant in variants:
        for finding in variant.findings:
            key = finding.source_key if finding.line else (finding.source_key, variant.kernel)
            shared = found.setdefault(key, Shared(finding, [], []))
            shared.variants += [variant.name] * (variant.name not in shared.variants)
            shared.widths = sorted({*shared.widths, *finding.widths})
    return sorted(found.values(), key=lambda s: (s.finding.severity, s.finding.file or "", s.finding.line or 0))
