"""What `bench --json` prints, and reports read."""

from msgspec import Struct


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
