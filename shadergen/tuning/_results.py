"""What `analyze --json` and `bench --json` print, and reports read. The exit status comes from here too."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from msgspec import Struct

from shadergen.tuning._comparison import Comparison


class Verdict(NamedTuple):
    variant: str
    kernel: str
    failures: list[str]
    skipped: str | None  # why it was not measured


class _Result(Struct, kw_only=True):
    comparison: Comparison | None = None
    format: int = 1

    def _own_verdicts(self) -> Iterable[Verdict]:
        raise NotImplementedError

    def _nothing_measured(self) -> str:
        raise NotImplementedError

    def verdicts(self) -> list[Verdict]:
        verdicts = {verdict.variant: verdict for verdict in self._own_verdicts()}
        if comparison := self.comparison:
            for compared in comparison.variants:
                was = "" if compared.was == compared.name else f"beside {compared.was}: "
                verdict = verdicts.setdefault(compared.name, Verdict(compared.name, "", [], None))
                verdict.failures.extend(was + failure for failure in comparison.failures(compared))
        return list(verdicts.values())

    def problems(self) -> list[str]:
        """What fails the command, beside its variants."""
        is_empty = all(verdict.skipped is not None for verdict in self._own_verdicts())
        return [self._nothing_measured()] * is_empty + (self.comparison.problems if self.comparison else [])

    def passes(self) -> bool:
        return not self.problems() and not any(verdict.failures for verdict in self.verdicts())


class Compiled(Struct):
    name: str
    status: Literal["compiled", "failed", "skipped"]
    reason: str = ""
    statistics: dict[str, float] = {}
    isa: str | None = None
    kernel: str = ""


# Of RADV's many statistics, those that tables show.
_RADV_COLUMNS = {
    "VGPRs": "VGPRs",
    "SGPRs": "SGPRs",
    "Spilled VGPRs": "VGPR spills",
    "Spilled SGPRs": "SGPR spills",
    "LDS size": "LDS bytes",
    "Scratch size": "scratch",
    "Subgroups per SIMD": "occupancy (waves/SIMD)",
    "Instructions": "instructions",
}


class Analysis(_Result):
    device: str
    driver: str
    variants: list[Compiled]

    def columns(self) -> dict[str, str]:
        """The statistics to show in a table, each with its heading."""
        names = {name: name for variant in self.variants for name in variant.statistics}
        return _RADV_COLUMNS if "VGPRs" in names else names

    def _own_verdicts(self) -> Iterable[Verdict]:
        for v in self.variants:
            yield Verdict(
                v.name, v.kernel, [v.reason] * (v.status == "failed"), v.reason if v.status == "skipped" else None
            )

    def _nothing_measured(self) -> str:
        return f"no variant fits {self.device}"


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


class Benchmark(_Result):
    device: str
    driver: str
    copy_gb_per_s: float
    timings: list[Timing]

    def by_shape(self) -> dict[tuple[str, str], list[Timing]]:
        """For each kernel and shape, the variants that ran, fastest first."""
        groups: dict[tuple[str, str], list[Timing]] = {}
        for timing in self.timings:
            if timing.microseconds:
                groups.setdefault((timing.kernel, timing.shape), []).append(timing)
        return {key: sorted(group, key=lambda t: t.microseconds or 0) for key, group in groups.items()}

    def _own_verdicts(self) -> Iterable[Verdict]:
        by_variant: dict[str, list[Timing]] = {}
        for timing in self.timings:
            by_variant.setdefault(timing.variant, []).append(timing)
        for name, own in by_variant.items():
            failures = [f"{timing.shape}: {timing.reason}" for timing in own if timing.failed]
            has_run = any(timing.microseconds or timing.failed for timing in own)
            yield Verdict(name, own[0].kernel, failures, None if has_run else own[0].reason)

    def _nothing_measured(self) -> str:
        return "nothing ran, so nothing was timed"
