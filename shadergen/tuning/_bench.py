"""Times variants, one at a time so that they do not disturb one another."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from shadergen._errors import shown
from shadergen._workers import Pool, WorkerLost
from shadergen.manifest import Manifest, Variant
from shadergen.runtime._arguments import unrunnable
from shadergen.targets._fit import misfits
from shadergen.tuning import _worker
from shadergen.verify._results import Benchmark, Timing
from shadergen.verify._verify import Options, find_target
from shadergen.verify._worker import Task, alone


class Bench:
    def __init__(
        self, manifest: Manifest, folder: Path, kernel_files: Mapping[str, Path], options: Options, pool: Pool
    ) -> None:
        self.manifest, self.folder, self.files, self.options, self.pool = manifest, folder, kernel_files, options, pool
        self.target = find_target(pool, options.device)

    def why_not(self, variant: Variant) -> str | None:
        cases = self.files[variant.kernel].with_suffix(".py")
        return (
            unrunnable(self.manifest, variant)
            or "; ".join(misfits(self.manifest, variant, self.target))
            or (None if cases.is_file() else f"there is no {shown(cases)}")
        )

    def time(self, variant: Variant) -> list[Timing]:
        options, cases = self.options, self.files[variant.kernel].with_suffix(".py")
        if reason := self.why_not(variant):
            return [Timing(variant.name, variant.kernel, "", reason=reason)]
        task = Task(alone(self.manifest, variant), self.folder, cases, options.seed, options.device, only=options.case)
        try:
            return self.pool.call(_worker.run, task, options.timeout)
        except WorkerLost as lost:
            return [Timing(variant.name, variant.kernel, lost.doing, reason=f"the driver {lost}", failed=True)]

    def run(self, variants: Sequence[Variant]) -> Benchmark:
        copy = self.pool.call(_worker.copy_rate, self.options.device, self.options.timeout)
        timings = []
        for done, variant in enumerate(variants, 1):
            timings += self.time(variant)
            self.options.progress(done, len(variants))
        for timing in timings:
            timing.share_of_copy = timing.gb_per_s and timing.gb_per_s / copy
        return Benchmark(self.target.name, self.target.driver, copy, timings)
