"""Times variants, one at a time so that they do not disturb one another."""

from collections.abc import Sequence

from shadergen.arguments import unrunnable
from shadergen.base.errors import DeviceError, shown
from shadergen.base.workers import Pool, WorkerLost
from shadergen.manifest import Variant
from shadergen.targets import unmet_requirements
from shadergen.tuning import _worker
from shadergen.tuning._results import Benchmark, Timing
from shadergen.verify import Build, VerifyOptions


class Bench:
    def __init__(self, build: Build, options: VerifyOptions, pool: Pool) -> None:
        self.build, self.manifest, self.options, self.pool = build, build.manifest, options, pool
        self._device = build.device(options)
        self.target = self._device.describe(pool)
        if self.target.is_emulated:
            message = f"times on {self.target.name} would be the emulator's, and say nothing of that GPU"
            raise DeviceError(message, hint="name a real device with --device")

    def why_not(self, variant: Variant) -> str | None:
        cases = self.build.source(variant, self.options).path
        return (
            unrunnable(self.manifest, variant)
            or "; ".join(unmet_requirements(self.manifest, variant, self.target))
            or (None if cases.is_file() else f"there is no {shown(cases)}")
        )

    def time(self, variant: Variant) -> list[Timing]:
        if reason := self.why_not(variant):
            return [Timing(variant.name, variant.kernel, "", reason=reason)]
        try:
            return self.pool.call(
                _worker.run, (self.build.source(variant, self.options), self._device), self.options.timeout
            )
        except WorkerLost as lost:
            return [Timing(variant.name, variant.kernel, lost.doing, reason=f"the driver {lost}", failed=True)]

    def run(self, variants: Sequence[Variant]) -> Benchmark:
        copy = self.pool.call(_worker.copy_rate, self._device, self.options.timeout)
        timings = []
        for done, variant in enumerate(variants, 1):
            timings += self.time(variant)
            self.options.progress(done, len(variants))
        for timing in timings:
            timing.share_of_copy = timing.gb_per_s and timing.gb_per_s / copy
        return Benchmark(self.target.name, self.target.driver, copy, timings)
