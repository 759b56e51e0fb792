"""Decides how each variant is run, runs them in workers, and puts the outcomes together."""

import contextlib
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from shadergen import manifest as manifests
from shadergen._built import only_variant, read_module
from shadergen._errors import shown
from shadergen._workers import Pool, WorkerLost
from shadergen.emulator import DEFAULT_STEPS, Deviation, EmulatorOptions
from shadergen.generate import BuildOptions, Cache, debug_builds, shared_folder
from shadergen.manifest import Manifest, Variant
from shadergen.runtime import DeviceChoice, constant_keys, unrunnable, uses_subgroups
from shadergen.spec import ProjectLayout, cases_file, matches
from shadergen.spirv import reflect
from shadergen.targets import foreign_constants, request_of, unmet_requirements
from shadergen.verify import _against, _agreement, _worker
from shadergen.verify._findings import locate, merged, split_allowed
from shadergen.verify._results import Finding, Mode, Run, VariantResult, Verification
from shadergen.verify._worker import CaseSource, Sighting, Task, Work

DEFAULT_WIDTH, USUAL_WIDTHS = 32, (8, 16, 32, 64)
_WORST_FIRST = ("failed", "advisory", "passed", "checked", "skipped", "not_run")


@dataclass(frozen=True)
class VerifyOptions:
    device: str | None = None
    emulate: bool | None = None  # None uses both the device and the emulator
    widths: Sequence[int] = ()
    inexact: bool = False
    max_steps: int = DEFAULT_STEPS
    seed: int = 0
    case: str | None = None
    timeout: float = 60  # for one case
    fail_on_warnings: bool = False
    against: Path | None = None
    progress: Callable[[int, int], None] = lambda done, total: None
    files_read: dict[str, dict[str, str | None]] = field(default_factory=dict)  # gains, by kernel, what cases read


@dataclass(frozen=True)
class Build:
    """A finished build, and what it was made from."""

    project: ProjectLayout
    options: BuildOptions
    manifest: Manifest
    folder: Path

    @cached_property
    def _kernel_files(self) -> dict[str, Path]:
        return self.project.kernel_files()

    @cached_property
    def _known(self) -> dict[str, tuple[Path, frozenset[str | int]]]:
        return {}

    def source(self, variant: Variant, options: VerifyOptions) -> CaseSource:
        if (kernel := variant.kernel) not in self._known:
            constants = constant_keys(self.manifest, (v for v in self.manifest.variants if v.kernel == kernel))
            self._known[kernel] = cases_file(self._kernel_files[kernel]), constants
        path, constants = self._known[kernel]
        return CaseSource(
            only_variant(self.manifest, variant), self.folder, path, options.seed, options.case, constants
        )

    def device(self, options: VerifyOptions) -> DeviceChoice:
        return DeviceChoice(options.device, self.options.toolchain, any(v.robust for v in self.manifest.variants))


@dataclass
class _State:
    """What is known so far about one variant."""

    variant: Variant
    runs: dict[int, Run] = field(default_factory=dict)  # by width; the device's is 0
    works: list[Work] = field(default_factory=list)
    emulation: Task | None = None
    findings: list[Finding] = field(default_factory=list)
    silenced: int = 0
    changes: list[str] = field(default_factory=list)

    def samples(self, *, sound: bool) -> list[_agreement.Sample]:
        samples = [sample for work in self.works for sample in work.samples]
        return [] if sound and any(run.status == "failed" for run in self.runs.values()) else samples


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
        self._add_findings(states)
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
        outcome.variants = [_result(state) for state in states.values()]
        return outcome

    def _execute(self, build: Build, variants: Sequence[Variant], keep_all: Iterable[str] = ()) -> dict[str, _State]:
        states, kept = {variant.name: _State(variant) for variant in variants}, set(keep_all)
        tasks = [t._replace(keep_all=name in kept) for name, state in states.items() for t in self._tasks(build, state)]
        late, bytes_cached = [], 0
        for done, (task, work) in enumerate(self._pool.map(_worker.run, tasks, self._options.timeout), 1):
            state = states[task.source.variant.name]
            if isinstance(work, WorkerLost):
                run = _lost_run(task, work)
                late += [(state, run)] * (work.timed_out and not task.device)
                work = Work({run.width: run})
            state.works.append(work)
            state.runs |= work.runs
            bytes_cached += work.bytes_cached
            self._options.files_read.setdefault(state.variant.kernel, {}).update(work.files)
            self._options.progress(done, len(tasks))
        for state, run in late:  # the emulator is slow, which is no fault of a shader that the device ran
            if 0 in state.runs and state.runs[0].status in ("passed", "checked"):
                run.status, run.reason = "skipped", f"{run.reason}; --timeout raises the limit"
        for state in states.values() if self._target else ():
            self._explain_device(build, state)
        if self._cache and bytes_cached:
            with contextlib.suppress(OSError):
                self._cache.note_written(bytes_cached)
        return states

    def _explain_device(self, build: Build, state: _State) -> None:
        assert self._target
        if native := state.runs.get(0):
            native.width = native.width or state.variant.wave or self._target.subgroups.size
        elif all(run.status == "skipped" for run in state.runs.values()):
            for run in state.runs.values():
                run.reason = "; and ".join(
                    [*unmet_requirements(build.manifest, state.variant, self._target)[:1], run.reason]
                )

    def _tasks(self, build: Build, state: _State) -> Iterator[Task]:
        """Where there is nothing to run, the reason goes into `state`."""
        variant, options, source = state.variant, self._options, build.source(state.variant, self._options)
        unmet = unmet_requirements(build.manifest, variant, self._target) if self._target else ["--emulate"]
        mode: Mode = "emulated" if options.emulate else "native"
        if reason := unrunnable(build.manifest, variant):
            state.runs[-1] = Run("skipped", mode, reason=reason)
        elif not source.path.is_file():
            state.runs[-1] = Run("not_run", mode, reason=f"there is no {shown(source.path)}")
        elif unmet and options.emulate is False:
            state.runs[-1] = Run("skipped", "native", reason="; ".join(unmet))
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

    def _add_findings(self, states: dict[str, _State]) -> None:
        build, sighted = self._build, {}
        for state in states.values():
            sightings = [sighting for work in state.works for sighting in work.sightings.values()]
            kept, state.silenced = split_allowed(build.manifest, state.variant, sightings)
            if kept:
                sighted[state.variant.name] = kept
        if not sighted:
            return
        debug = debug_builds(build.project, build.options, [states[name].variant for name in sighted], self._pool)
        retraced = self._retrace(states, sighted, {name: twin.unoptimized for name, twin in debug.items()})
        for name, sightings in sighted.items():
            state, twin = states[name], debug.get(name)
            shipped = read_module(build.folder, state.variant)
            traced = [(sighting, shipped) for sighting in sightings]
            if twin and twin.unoptimized and (exact := retraced.get(name)):
                widths = {sighting.width for sighting in exact}
                exact, silenced = split_allowed(build.manifest, state.variant, exact)
                traced = [(s, spirv) for s, spirv in traced if s.fault.kind != "undefined" or s.width not in widths]
                traced, state.silenced = traced + [(s, twin.unoptimized) for s in exact], state.silenced + silenced
            findings = [locate(sighting, spirv, twin, build.project.root) for sighting, spirv in traced]
            for finding in sorted(findings, key=lambda finding: finding.severity):
                if finding.severity == "error" or self._options.fail_on_warnings:
                    _fail_for(state.runs[finding.widths[0]], finding)
            state.findings = merged(findings)

    def _retrace(
        self, states: dict[str, _State], sighted: dict[str, list[Sighting]], unoptimized: dict[str, bytes | None]
    ) -> dict[str, list[Sighting]]:
        """The optimiser drops variables and stores of undefined values, so the unoptimised module is run too."""
        tasks = []
        for name, sightings in sighted.items():
            widths = tuple(dict.fromkeys(s.width for s in sightings if s.fault.kind == "undefined"))
            if widths and (task := states[name].emulation) and (spirv := unoptimized.get(name)):
                source = task.source._replace(manifest=_as_used_by(task.source.manifest, spirv))
                tasks.append(task._replace(source=source, widths=widths, widths_are_given=True, stand_in=spirv))
        return {
            task.source.variant.name: [s for s in work.sightings.values() if s.fault.kind == "undefined"]
            for task, work in self._pool.map(_worker.run, tasks, self._options.timeout)
            if isinstance(work, Work)
        }

    def _fail(self, states: dict[str, _State], disagreements: Iterable[_agreement.Disagreement]) -> None:
        for odd, reason, comparison in list(disagreements):
            if (run := states[odd.variant].runs[odd.width]).status != "failed":
                run.status, run.reason, run.case, run.is_compared = "failed", reason, odd.case, True
                run.error, run.picture, run.mismatch = comparison.error, comparison.picture, True

    def _sound_samples(self, states: dict[str, _State]) -> Iterator[_agreement.Sample]:
        for state in states.values():
            yield from (s for s in state.samples(sound=True) if state.runs[s.width].status != "advisory")

    def _request(self, states: dict[str, _State]) -> Callable[[str], object]:
        variants, kernels = {name: state.variant for name, state in states.items()}, self._build.manifest.kernels
        return lambda name: (variants[name].kernel, request_of(kernels[variants[name].kernel], variants[name]))

    def _excuse_foreign(self, states: dict[str, _State]) -> None:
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
            if (native := known[sibling.name].runs.get(0)) and native.status in ("passed", "checked"):
                run = states[name].runs[0]
                run.status, run.reason = (
                    "advisory",
                    f"{run.reason}; this device's vendor gets {sibling.name}, which passes",
                )

    def _sibling(self, variant: Variant) -> Variant | None:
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

    def _compare_builds(self, old: Build, states: dict[str, _State], changed: list[Variant]) -> None:
        by_kernel = defaultdict(list)
        for variant in changed:
            state = states[variant.name]
            state.changes += _against.described_changes(self._build.manifest, state.variant, old.manifest, variant)
            by_kernel[variant.kernel == state.variant.kernel].append(variant)
        for name, before in self._execute(old, by_kernel[True], keep_all=states).items():
            state = states[name]
            failures, notes = _against.changed_outputs(
                state.samples(sound=False), before.samples(sound=False), shown(old.folder)
            )
            state.changes += notes
            self._fail(states, failures)


def _as_used_by(manifest: Manifest, spirv: bytes) -> Manifest:
    """A manifest of one variant, whose bindings count as used if this module uses them."""
    ((key, interface),) = manifest.interfaces.items()
    used = {(b.set, b.binding) for b in reflect(spirv, spirv).interface.bindings if b.used}
    bindings = tuple(replace(b, used=(b.set, b.binding) in used) for b in interface.bindings)
    return replace(manifest, interfaces={key: replace(interface, bindings=bindings)})


def _lost_run(task: Task, lost: WorkerLost) -> Run:
    width, _, case = lost.doing.partition(" ")
    what = f"case {case!r}: the {'driver' if task.device else 'emulator'}" if lost.doing else "the run"
    number = 0 if task.device else int(width or 0) or task.widths[0]
    return Run("failed", "native" if task.device else "emulated", number, f"{what} {lost}", case=case or None)


def _fail_for(run: Run, finding: Finding) -> None:
    """A finding says more than a wrong number that follows from it."""
    if not run.has_findings:
        place = f"{finding.file}:{finding.line}: " if finding.line else ""
        also = f"; and in {run.reason}" if run.status == "failed" and not run.picture else ""
        run.status, run.case, run.reason = (
            "failed",
            finding.case,
            f"case {finding.case!r}: {place}{finding.message}{also}",
        )
        run.has_findings, run.mismatch = True, False


def _result(state: _State) -> VariantResult:
    runs = [state.runs[width] for width in sorted(state.runs)]
    worst = min(runs, key=lambda run: (_WORST_FIRST.index(run.status), not run.has_findings))
    is_one_width = worst.mode == "emulated" and any(r.mode == "emulated" and r.status != worst.status for r in runs)
    reason = f"at width {worst.width}, {worst.reason}" if is_one_width and worst.reason else worst.reason
    drawn, ran = max((work.drawn for work in state.works), default=0), set().union(*(work.ran for work in state.works))
    variant, not_run = state.variant, drawn - len(ran)
    return VariantResult(
        variant.name,
        variant.kernel,
        worst.status,
        worst.mode,
        reason,
        runs,
        state.findings,
        state.silenced,
        not_run,
        state.changes,
    )
