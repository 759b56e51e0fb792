"""What `verify --json` and `bench --json` print, and reports read."""

from collections import Counter
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from shadergen._errors import ShadergenError
from shadergen._files import read_text

Status = Literal["passed", "failed", "advisory", "skipped", "not_run"]
STATUSES: tuple[Status, ...] = ("passed", "failed", "advisory", "skipped", "not_run")


class Run(Struct):
    """One variant's cases, on the device or emulated at one width."""

    status: Status
    mode: Literal["native", "emulated"]
    width: int = 0
    reason: str = ""
    cases: int = 0
    cases_skipped: int = 0
    error: float | None = None
    case: str | None = None  # the one that failed
    mismatch: bool = False  # it ran to the end, and only the numbers are wrong
    picture: list[str] | None = None
    replay: str | None = None
    seconds: float = 0.0


class VariantResult(Struct):
    """`status`, `mode` and `reason` are those of the worst of the runs."""

    name: str
    kernel: str
    status: Status
    mode: Literal["native", "emulated"]
    reason: str
    runs: list[Run]

    @property
    def complete(self) -> bool:
        return all(run.status == "passed" and not run.cases_skipped for run in self.runs)


class Verification(Struct):
    device: str
    seed: int
    variants: list[VariantResult]
    driver: str = ""
    format: int = 1

    def counts(self) -> Counter[Status]:
        return Counter(variant.status for variant in self.variants)

    def ran(self) -> bool:
        return any(run.cases for variant in self.variants for run in variant.runs)


class Timing(Struct):
    variant: str
    kernel: str
    shape: str
    shape_class: str | None = None
    microseconds: float | None = None  # the median; None if it did not run
    spread: float | None = None  # from the fastest sample to the slowest, as a share of the median
    gb_per_s: float | None = None
    tflop_per_s: float | None = None
    share_of_copy: float | None = None
    reason: str = ""
    failed: bool = False  # rather than being more than this device can run


class Benchmark(Struct):
    device: str
    driver: str
    copy_gb_per_s: float
    timings: list[Timing]
    format: int = 1

    def by_shape(self) -> dict[tuple[str, str], list[Timing]]:
        """For each kernel and shape, the variants that ran, fastest first."""
        groups: dict[tuple[str, str], list[Timing]] = {}
        for timing in self.timings:
            if timing.microseconds:
                groups.setdefault((timing.kernel, timing.shape), []).append(timing)
        return {key: sorted(group, key=lambda t: t.microseconds or 0) for key, group in groups.items()}


def read_result(path: Path) -> Verification | Benchmark:
    try:
        document = msgspec.json.decode(read_text(path, ShadergenError), type=dict)
        if "timings" in document:
            return msgspec.convert(document, Benchmark)
        return msgspec.convert(document, Verification)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ShadergenError(f"not the output of verify --json or bench --json: {error}", path=path) from None
