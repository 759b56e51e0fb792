"""What `verify --json` prints, `Project.verify` returns, and reports read."""

from collections import Counter
from typing import Literal, NamedTuple, get_args

from msgspec import Struct

from shadergen.findings import Finding
from shadergen.manifest import Allow

FORMAT = 2
Status = Literal["passed", "checked", "failed", "unfinished", "advisory", "skipped", "not_run"]
STATUSES: tuple[Status, ...] = get_args(Status)
Mode = Literal["native", "emulated"]
Why = Literal[
    "finding",
    "wrong_result",  # beside the case's reference
    "disagreement",  # with another run or variant
    "changed",  # from the build that --against names
    "bad_write",  # it changed an input, wrote past the end of a buffer, or never touches an output
    "error",  # in a case or a file; or a crash or a hang
]
WRONG_NUMBERS = ("wrong_result", "disagreement")


class Run(Struct):
    """One variant's cases, on the device or emulated at one width."""

    status: Status
    mode: Mode
    width: int = 0
    reason: str = ""
    cases: int = 0
    cases_skipped: int = 0
    error: float | None = None
    why: Why | None = None  # it failed, or is advisory
    case: str | None = None  # the one that `reason` tells of
    picture: list[str] | None = None
    place: str | None = None  # the file and line of an error in a cases file
    replay: str | None = None
    seconds: float = 0.0
    cases_cached: int = 0  # of `cases`, those whose emulated verdict came from the cache
    unfinished: str = ""  # why it did not reach its last case, even if it had failed before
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
    not_compared: bool = False  # with that build
    is_compute: bool = True  # no other stage can run, so even --strict asks nothing of it

    def objection(self, *, strict: bool) -> str | None:
        """Why this variant fails the command, if it does."""
        strict &= self.is_compute
        left_a_case = self.status == "unfinished" and self.cases_not_run
        if self.status == "failed" or left_a_case or (strict and self.status not in ("passed", "checked")):
            return f"{self.status.replace('_', ' ')}: {self.reason}"
        if strict and self.cases_not_run:
            return f"{self.cases_not_run} of its cases ran nowhere"
        if strict and self.not_compared:
            return "none of its outputs could be compared with the other build"
        return None

    def failures(self) -> list[list[Run]]:
        """The runs that fail for a reason other than a finding, grouped where the reason is the same.

        A wrong number beside an error finding is left out, as it follows from that.
        """
        has_errors, by_reason = any(run.why == "finding" for run in self.runs), dict[object, list[Run]]()
        is_told = any(finding.kind == "wrong_result" for finding in self.findings)
        for run in (run for run in self.runs if not (is_told and run.why == "wrong_result")):
            is_numeric = bool(run.picture) and run.why != "error"
            if run.why and run.why != "finding" and not (has_errors and is_numeric):
                by_reason.setdefault((run.status, run.case if is_numeric else run.reason), []).append(run)
        return list(by_reason.values())

    @property
    def was_emulated(self) -> bool:
        return any(run.mode == "emulated" and run.cases for run in self.runs)


class Branch(NamedTuple):
    line: int
    number: int  # among those of its line
    arm: int
    taken: int


class FileCoverage(Struct):
    """`lines` has those with code, and how many invocations reached each. Unless that was asked for, it is 0 or 1."""

    file: str  # as in a finding
    path: str  # the absolute one
    lines: dict[int, int] = {}
    branches: list[Branch] = []

    @property
    def unreached(self) -> list[int]:
        return [line for line, count in self.lines.items() if not count]


class Verification(Struct):
    device: str
    seed: int
    variants: list[VariantResult]
    driver: str = ""
    format: int = FORMAT
    gained: list[str] = []  # variants that the build of --against lacks
    lost: list[str] = []  # and those that only it has
    problems: list[str] = []  # what fails the command, and belongs to no variant
    unused_allows: list[Allow] = []
    strict: bool = False
    passed: bool = False  # the answer of `passes`, for readers of the JSON
    known: int = 0  # findings that the baseline has
    gone_from_baseline: list[str] = []  # its entries that no longer occur
    folder: str = "."  # where the findings' paths start, within the Git repository
    coverage: list[FileCoverage] = []
    sources: dict[str, str] = {}  # the text of the files that have a finding or a line that nothing reached
    trace: list[str] = []  # the lines that --trace prints

    def __post_init__(self) -> None:
        self.passed = self.passes()

    def counts(self) -> Counter[Status]:
        return Counter(variant.status for variant in self.variants)

    def ran(self) -> bool:
        return any(run.cases for variant in self.variants for run in variant.runs)

    def passes(self, *, strict: bool = False) -> bool:
        """Whether the command exits with 0. Every report shows the same two things that decide it."""
        return not self.problems and not any(v.objection(strict=strict or self.strict) for v in self.variants)


class ProgramRun(Verification, kw_only=True):
    """`variants` has the pipelines that the program used, and the project's variants that it never ran."""

    command: list[str]
    exit_status: int  # negative for a signal
    dispatches: int
    emulator_seconds: float  # of CPU time
    driver_seconds: float  # the same for all Vulkan commands, the emulator included
    refusals: list[str]  # requests that got an error code
    hidden: list[str]  # what the profile has, and the emulated device lacks
    findings: list[Finding] = []  # each once
    never_ran: list[str] = []


NOTHING_RAN = "nothing ran, so nothing was verified"


def ran_nothing(variants: list[VariantResult]) -> bool:
    """Where a variant failed, that says more."""
    return not any(run.cases or run.status == "failed" for variant in variants for run in variant.runs)
