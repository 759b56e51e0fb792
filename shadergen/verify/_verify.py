"""Decides how each variant is run, runs them in workers, and judges the outcomes."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from shadergen._errors import DeviceError, shown
from shadergen._workers import Pool, WorkerLost
from shadergen.emulator._dispatch import DEFAULT_STEPS, Settings
from shadergen.manifest import Manifest, Variant
from shadergen.runtime._arguments import unrunnable
from shadergen.targets._fit import misfits
from shadergen.targets._select import foreign_constants
from shadergen.targets._target import Target
from shadergen.verify import _worker
from shadergen.verify._results import Run, VariantResult, Verification
from shadergen.verify._worker import Task

DEFAULT_WIDTH = 32
_WORST_FIRST = ("failed", "advisory", "passed", "skipped", "not_run")
_DEVICE_SECONDS = 600  # opening it may have to fetch the CPU driver


@dataclass(frozen=True)
class Options:
    device: str | None = None
    emulate: bool | None = None  # None: only what the device cannot run
    widths: Sequence[int] = ()
    inexact: bool = False
    max_steps: int = DEFAULT_STEPS
    seed: int = 0
    case: str | None = None
    timeout: float = 60  # for one case
    progress: Callable[[int, int], None] = lambda done, total: None


def find_target(pool: Pool, device: str | None) -> Target:
    try:
        return pool.call(_worker.describe_device, device, _DEVICE_SECONDS)
    except WorkerLost as lost:
        raise DeviceError(f"the Vulkan driver {lost} while opening the device", hint="run: shadergen doctor") from None


def verify(
    manifest: Manifest,
    folder: Path,
    variants: Sequence[Variant],
    kernel_files: Mapping[str, Path],
    options: Options,
    pool: Pool,
) -> Verification:
    return _Verifier(manifest, folder, kernel_files, options, pool).run(variants)


class _Verifier:
    def __init__(
        self, manifest: Manifest, folder: Path, kernel_files: Mapping[str, Path], options: Options, pool: Pool
    ) -> None:
        self.manifest, self.folder, self.files, self.options, self.pool = manifest, folder, kernel_files, options, pool
        self.target = None if options.emulate else find_target(pool, options.device)

    def run(self, variants: Sequence[Variant]) -> Verification:
        runs = self._execute(variants)
        self._excuse_foreign(variants, runs)
        results = []
        for variant in variants:
            own = sorted(runs[variant.name], key=lambda run: (run.mode != "native", run.width))
            worst = min(own, key=lambda run: _WORST_FIRST.index(run.status))
            reason = f"at width {worst.width}, {worst.reason}" if len(own) > 1 and worst.reason else worst.reason
            results.append(VariantResult(variant.name, variant.kernel, worst.status, worst.mode, reason, own))
        name, driver = (self.target.name, self.target.driver) if self.target else ("emulator", "")
        return Verification(name, self.options.seed, results, driver)

    def _execute(self, variants: Sequence[Variant]) -> dict[str, list[Run]]:
        runs: dict[str, list[Run]] = defaultdict(list)
        tasks: list[Task] = []
        for variant in variants:
            for planned in self._plan(variant):
                if isinstance(planned, Task):
                    tasks.append(planned)
                else:
                    runs[variant.name].append(planned)
        for done, (task, run) in enumerate(self.pool.map(_worker.run, tasks, self.options.timeout), 1):
            if isinstance(run, WorkerLost):
                what = f"case {run.doing!r}: the {'emulator' if task.width else 'driver'}" if run.doing else "the run"
                run = Run(
                    "failed",
                    "emulated" if task.width else "native",
                    task.width,
                    f"{what} {run}",
                    case=run.doing or None,
                )
            if self.target and not task.width:
                run.width = task.variant.wave or self.target.subgroups.size
            elif self.target and run.status == "skipped" and (why := misfits(self.manifest, task.variant, self.target)):
                run.reason = f"{why[0]}; and {run.reason}"
            runs[task.variant.name].append(run)
            self.options.progress(done, len(tasks))
        return runs

    def _plan(self, variant: Variant) -> Iterator[Task | Run]:
        options, cases = self.options, self.files[variant.kernel].with_suffix(".py")
        why_not = misfits(self.manifest, variant, self.target) if self.target else ["--emulate"]
        if reason := unrunnable(self.manifest, variant):
            yield Run("skipped", "emulated" if options.emulate else "native", reason=reason)
        elif not cases.is_file():
            yield Run("not_run", "emulated" if options.emulate else "native", reason=f"there is no {shown(cases)}")
        elif why_not and options.emulate is False:
            yield Run("skipped", "native", reason="; ".join(why_not))
        else:
            widths = [] if variant.wave else list(options.widths)
            widths = (widths or [variant.wave or DEFAULT_WIDTH]) if why_not else [0, *widths]
            own = _worker.alone(self.manifest, variant)
            for width in widths:
                emulator = Settings(width, options.inexact, options.max_steps) if width else None
                yield Task(own, self.folder, cases, options.seed, options.device, emulator, options.case)

    def _excuse_foreign(self, variants: Sequence[Variant], runs: dict[str, list[Run]]) -> None:
        """Wrong numbers from another vendor's constant are advisory, if this vendor's gives right ones."""
        siblings = {}
        for variant in variants:
            failed = [run for run in runs[variant.name] if run.status == "failed"]
            on_device = failed and all(run.mismatch and run.mode == "native" for run in failed)
            if on_device and (sibling := self._sibling(variant)):
                siblings[variant.name] = sibling
        unrun = {sibling.name: sibling for sibling in siblings.values() if sibling.name not in runs}
        known = runs | self._execute(list(unrun.values()))
        for name, sibling in siblings.items():
            if any(run.status == "passed" and run.mode == "native" for run in known[sibling.name]):
                for run in runs[name]:
                    if run.status == "failed":
                        run.status = "advisory"
                        run.reason += f"; this device's vendor gets {sibling.name}, which passes"

    def _sibling(self, variant: Variant) -> Variant | None:
        assert self.target
        rules, vendor = self.manifest.kernels[variant.kernel], self.target.vendor
        foreign = foreign_constants(rules, variant, vendor)
        free = [name for name in variant.constants if name in rules.values and name not in foreign]
        for other in self.manifest.variants if foreign else ():
            if (
                (other.kernel, other.axes, other.listed) == (variant.kernel, variant.axes, variant.listed)
                and all(other.constants[name] == variant.constants[name] for name in free)
                and not foreign_constants(rules, other, vendor)
            ):
                return other
        return None
