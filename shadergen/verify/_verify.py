"""Decides how each variant is run, runs them in workers, and puts the outcomes together."""

import contextlib
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from shadergen import manifest as manifests
from shadergen.base.errors import shown
from shadergen.base.files import shared_folder
from shadergen.base.workers import Pool, WorkerLost
from shadergen.emulator import Deviation, EmulatorOptions
from shadergen.generate import Cache
from shadergen.manifest import Variant
from shadergen.runtime import unrunnable
from shadergen.spec import matches
from shadergen.targets import foreign_constants, request_of, unmet_requirements, uses_subgroups
from shadergen.verify import _against, _agreement, _worker
from shadergen.verify._findings import add_findings
from shadergen.verify._results import Mode, Run, Verification
from shadergen.verify._setup import Build, VerifyOptions
from shadergen.verify._state import NOWHERE, ON_DEVICE, VariantState, result_of
from shadergen.verify._worker import Task, Work

DEFAULT_WIDTH, USUAL_WIDTHS = 32, (8, 16, 32, 64)


def verify_variants(build: Build, variants: Sequence[Variant], options: VerifyOptions, pool: Pool) -> Verification:
    with tempfile.TemporaryDirectory() as scratch:
        return _Verifier(build, options, pool, Path(scratch)).run(variants)


class _Verifier:
    def __init__(self, build: Build, options: VerifyOptions, pool: Pool, scratch: Path) -> None:
        self._build, self._options, self._pool, self._scratch = build, options, pool, scratch
        self._old: Build | None = None
        if (against := options.against) is not None:
            path = against / "manifest.json" if against.is_dir() else against
            self._old = Build(build.project, build.options, manifests.read(path), path.parent.absolute())
        self._device = build.device(options)
        self._target = None if options.emulate else self._device.describe(pool)
        self._cache = Cache(shared_folder()) if build.options.cache else None

    def run(self, variants: Sequence[Variant]) -> Verification:
        old = {variant.name: variant for variant in self._old.manifest.variants} if self._old else {}
        changed = {v.name for v in variants if v.name in old and not _against.runs_alike(v, old[v.name])}
        states = self._execute(self._build, variants, keep_all=changed)
        add_findings(self._build, states, self._options, self._pool)
        self._fail(states, _agreement.between_runs(s for state in states.values() for s in state.samples(sound=True)))
        self._excuse_foreign(states)
        self._fail(states, _agreement.between_variants(self._sound_samples(states), self._request(states)))
        name, driver = (self._target.name, self._target.driver) if self._target else ("emulator", "")
        outcome = Verification(name, self._options.seed, [], driver)
        if self._old:
            self._compare_builds(self._old, states, [old[name] for name in states if name in changed])
            present, globs = {variant.name for variant in self._build.manifest.variants}, self._build.options.globs
            outcome.gained = [name for name in states if name not in old]
            outcome.lost = [v.name for v in old.values() if v.name not in present and matches(globs, v.kernel, v.name)]
        outcome.variants = [result_of(state) for state in states.values()]
        return outcome

    def _execute(
        self, build: Build, variants: Sequence[Variant], keep_all: Iterable[str] = ()
    ) -> dict[str, VariantState]:
        states, kept = {variant.name: VariantState(variant) for variant in variants}, set(keep_all)
        tasks = [t._replace(keep_all=name in kept) for name, state in states.items() for t in self._tasks(build, state)]
        late, bytes_cached = [], 0
        for done, (task, work) in enumerate(self._pool.map(_worker.run, tasks, self._options.timeout), 1):
            state = states[task.source.variant.name]
            if isinstance(work, WorkerLost):
                run = _lost_run(task, work)
                if work.timed_out and not task.device:
                    late.append((state, run))
                work = Work({run.width: run})
            state.works.append(work)
            state.runs |= work.runs
            bytes_cached += work.bytes_cached
            self._options.files_read.setdefault(state.variant.kernel, {}).update(work.files)
            self._options.progress(done, len(tasks))
        for state, run in late:  # the emulator is slow, which is no fault of a shader that the device ran
            if ON_DEVICE in state.runs and state.runs[ON_DEVICE].status in ("passed", "checked"):
                run.status, run.reason = "skipped", f"{run.reason}; --timeout raises the limit"
        for state in states.values() if self._target else ():
            self._explain_device(build, state)
        if self._cache and bytes_cached:
            with contextlib.suppress(OSError):
                self._cache.note_written(bytes_cached)
        return states

    def _explain_device(self, build: Build, state: VariantState) -> None:
        """Gives the device's run its width, or where nothing ran, adds why the device could not."""
        assert self._target
        if native := state.runs.get(ON_DEVICE):
            native.width = native.width or state.variant.wave or self._target.subgroups.size
        elif all(run.status == "skipped" for run in state.runs.values()):
            for run in state.runs.values():
                run.reason = "; and ".join(
                    [*unmet_requirements(build.manifest, state.variant, self._target)[:1], run.reason]
                )

    def _tasks(self, build: Build, state: VariantState) -> Iterator[Task]:
        """Where there is nothing to run, the reason goes into `state`."""
        variant, options, source = state.variant, self._options, build.source(state.variant, self._options)
        unmet = unmet_requirements(build.manifest, variant, self._target) if self._target else ["--emulate"]
        mode: Mode = "emulated" if options.emulate else "native"
        if reason := unrunnable(build.manifest, variant):
            state.runs[NOWHERE] = Run("skipped", mode, reason=reason)
        elif not source.path.is_file() and not source.saved:
            state.runs[NOWHERE] = Run("not_run", mode, reason=f"there is no {shown(source.path)}")
        elif unmet and options.emulate is False:
            state.runs[NOWHERE] = Run("skipped", "native", reason="; ".join(unmet))
        else:
            if options.emulate is not False:
                deviations = frozenset({Deviation.DIVISION, Deviation.FMA} if options.inexact else ())
                emulator, widths = EmulatorOptions(0, options.max_steps, deviations), self._widths(build, variant)
                state.emulation = Task(source, self._scratch, None, emulator, widths, bool(options.widths), self._cache)
                yield state.emulation
            if not unmet:
                yield Task(source, self._scratch, self._device)

    def _widths(self, build: Build, variant: Variant) -> tuple[int, ...]:
        if variant.wave:
            return (variant.wave,)
        if self._options.widths:
            return tuple(self._options.widths)
        if uses_subgroups(build.manifest.needs[variant.needs]):
            return variant.widths or USUAL_WIDTHS
        return variant.widths[:1] or (DEFAULT_WIDTH,)

    def _fail(self, states: dict[str, VariantState], disagreements: Iterable[_agreement.Disagreement]) -> None:
        for odd, reason, comparison in list(disagreements):
            if (run := states[odd.variant].runs[odd.width]).status != "failed":
                run.status, run.reason, run.case, run.is_compared = "failed", reason, odd.case, True
                run.error, run.picture, run.mismatch = comparison.error, comparison.picture, True

    def _sound_samples(self, states: dict[str, VariantState]) -> Iterator[_agreement.Sample]:
        for state in states.values():
            yield from (s for s in state.samples(sound=True) if state.runs[s.width].status != "advisory")

    def _request(self, states: dict[str, VariantState]) -> Callable[[str], object]:
        variants, kernels = {name: state.variant for name, state in states.items()}, self._build.manifest.kernels
        return lambda name: (variants[name].kernel, request_of(kernels[variants[name].kernel], variants[name]))

    def _excuse_foreign(self, states: dict[str, VariantState]) -> None:
        """Wrong numbers from another vendor's constant, on the device alone, are advisory if its own is right."""
        siblings = {}
        for name, state in states.items():
            failed = [run for run in state.runs.values() if run.status == "failed"]
            if (
                failed
                and all(run.mismatch and run.mode == "native" for run in failed)
                and (sibling := self._sibling(state.variant))
            ):
                siblings[name] = sibling
        unrun = {sibling.name: sibling for sibling in siblings.values() if sibling.name not in states}
        known = states | self._execute(self._build, list(unrun.values()))
        for name, sibling in siblings.items():
            if (native := known[sibling.name].runs.get(ON_DEVICE)) and native.status in ("passed", "checked"):
                run = states[name].runs[ON_DEVICE]
                run.status, run.reason = (
                    "advisory",
                    f"{run.reason}; this device's vendor gets {sibling.name}, which passes",
                )

    def _sibling(self, variant: Variant) -> Variant | None:
        """The variant that differs only in having the constants of this device's vendor."""
        assert self._target
        manifest, vendor = self._build.manifest, self._target.vendor
        rules = manifest.kernels[variant.kernel]
        foreign = foreign_constants(rules, variant, vendor)
        free = [name for name in variant.constants if name in rules.values and name not in foreign]
        for other in manifest.variants if foreign else ():
            if (
                (other.kernel, other.axes, other.listed) == (variant.kernel, variant.axes, variant.listed)
                and all(other.constants[name] == variant.constants[name] for name in free)
                and not foreign_constants(rules, other, vendor)
            ):
                return other
        return None

    def _compare_builds(self, old: Build, states: dict[str, VariantState], changed: list[Variant]) -> None:
        for variant in changed:
            state = states[variant.name]
            state.changes += _against.described_changes(self._build.manifest, state.variant, old.manifest, variant)
        comparable = [variant for variant in changed if variant.kernel == states[variant.name].variant.kernel]
        for name, before in self._execute(old, comparable, keep_all=states).items():
            state = states[name]
            failures, notes = _against.changed_outputs(
                state.samples(sound=False), before.samples(sound=False), shown(old.folder)
            )
            state.changes += notes
            refused = next((run for run in before.runs.values() if run.status == "failed"), None)
            if refused and not before.samples(sound=False) and state.samples(sound=True):
                run = next(run for run in state.runs.values() if run.cases)
                run.status, run.is_compared = "failed", True
                run.reason = f"the build in {shown(old.folder)} could not run the cases: {refused.reason}"
            self._fail(states, failures)


def _lost_run(task: Task, lost: WorkerLost) -> Run:
    width, _, case = lost.doing.partition(" ")
    what = f"case {case!r}: the {'driver' if task.device else 'emulator'}" if lost.doing else "the run"
    number = 0 if task.device else int(width or 0) or task.widths[0]
    return Run("failed", "native" if task.device else "emulated", number, f"{what} {lost}", case=case or None)
