"""Decides how each variant is run, has workers run it, and compares what they give."""

import contextlib
import tempfile
import traceback
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from shadergen import manifest as manifests
from shadergen.arguments import unrunnable
from shadergen.base.errors import ShadergenError, shown
from shadergen.base.files import shared_folder
from shadergen.base.workers import Pool
from shadergen.emulator import Deviation, EmulatorOptions
from shadergen.generate import Cache, DebugBuild, debug_builds
from shadergen.manifest import Variant
from shadergen.spec import matches
from shadergen.targets import foreign_constants, request_of, unmet_requirements, uses_subgroups
from shadergen.verify._covering import cover
from shadergen.verify._explaining import Explainer, run_to_inspect
from shadergen.verify._options import VerifyOptions
from shadergen.verify._replays import add_replays
from shadergen.verify._unchecked import empty_searches, uncompared_kernels
from shadergen.verify._unoptimized import run_unoptimized, trace_findings
from shadergen.verify.cases import Build
from shadergen.verify.comparing import (
    Disagreement,
    Sample,
    between_runs,
    between_variants,
    changed_outputs,
    described_changes,
    runs_alike,
    uncompared,
)
from shadergen.verify.executing import ON_DEVICE, Entry, Stopped, Task, execute
from shadergen.verify.results import (
    NOTHING_RAN,
    Baseline,
    Evidence,
    Failure,
    FileCoverage,
    RunEvidence,
    VariantResult,
    Verification,
    Why,
    count_known,
    place_in_repository,
    ran_nothing,
    sources_of,
    unused_allows,
    variant_result,
)
from shadergen.verify.searching import default_draws

DEFAULT_WIDTH, USUAL_WIDTHS = 32, (8, 16, 32, 64, 128)
_ONLY_UNDER_RUN = ("limit", "interface", "invalid")  # kinds of finding


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, with all that was found before it."""

    def __init__(self, outcome: Verification) -> None:
        self.outcome = outcome


def verify_variants(
    build: Build, variants: Sequence[Variant], options: VerifyOptions, pool: Pool, problems: Sequence[str] = ()
) -> Verification:
    """Once cases have begun to run, whatever stops it is one more of the result's `problems`."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        verifier = _Verifier(build, variants, options, pool, Path(scratch))
        try:
            verifier.gather()
        except KeyboardInterrupt:
            pool.__exit__()
            with contextlib.suppress(KeyboardInterrupt), Pool(pool.size) as fresh:  # a second one leaves the lines out
                verifier.trace_what_was_found(fresh)
            raise Interrupted(verifier.result([*problems, "it was interrupted, so this is only a part"])) from None
        except (ShadergenError, OSError) as error:
            return verifier.result([*problems, str(error)])
        except Exception:
            bug = "shadergen crashed. This is a bug in it, not in your files. Please report it."
            return verifier.result([*problems, f"{bug}\n{traceback.format_exc().rstrip()}"])
        return verifier.result(problems)


class _Verifier:
    def __init__(
        self, build: Build, variants: Sequence[Variant], options: VerifyOptions, pool: Pool, scratch: Path
    ) -> None:
        self._build, self._options, self._pool, self._scratch = build, options, pool, scratch
        self._variants = {variant.name: variant for variant in variants}
        self._all_shards = [v for v in build.manifest.variants if matches(build.options.globs, v.kernel, v.name)]
        self._counts = Counter(variant.kernel for variant in self._all_shards)
        self._baseline = options.baseline and Baseline(options.baseline, "verify", updates=options.update_baseline)
        self._old: Build | None = None
        if (against := options.against) is not None:
            path = against / "manifest.json" if against.is_dir() else against
            self._old = Build(build.project, build.options, manifests.read(path), path.parent.absolute())
        self._before = {variant.name: variant for variant in self._old.manifest.variants} if self._old else {}
        self._device = build.device(options)
        self._target = None if options.emulate else self._device.describe(pool)
        self._cache = Cache(shared_folder()) if build.options.cache else None
        self.evidence: dict[str, Evidence] = {}
        self._coverage: list[FileCoverage] = []
        self._trace: list[str] = []

    def gather(self) -> None:
        build, variants, before = self._build, self._variants, self._before
        changed = [name for name in variants if name in before and not runs_alike(variants[name], before[name])]
        emulations = self._execute(build, variants.values(), self.evidence, keep_all=set(changed))
        pool, timeout, counts_all = self._pool, self._options.timeout, self._options.coverage == "counts"
        # Coverage leaves out what the emulator cannot run, as nothing is known of it.
        covered = [n for n, seen in self.evidence.items() if seen.was_emulated or (counts_all and seen.has_no_cases)]
        debug = self._debug_builds(covered, pool)
        run_unoptimized(build, self.evidence, emulations, debug, pool, timeout, has_baseline=bool(self._baseline))
        if self._options.coverage:
            coverage = cover(build, self.evidence, emulations, debug, pool, timeout, counts_all=counts_all)
            self._coverage = coverage.files(build.project.root, with_counts=counts_all)
        self._trace_and_excuse(debug)  # before runs are compared, as variants that fail are left out of that
        (explainer := Explainer(build, emulations, debug, pool, timeout)).explain_wrong_results(self.evidence)
        self._add("disagreement", between_runs(self._sound_samples()))
        self._try_siblings()
        requests = {name: (v.kernel, request_of(build.manifest.kernels[v.kernel], v)) for name, v in variants.items()}
        self._add("disagreement", between_variants(self._sound_samples(), requests.__getitem__))
        if self._old:
            self._compare_builds(self._old, changed)
        self._trace = explainer.inspect(self.evidence, self._options.trace, self._options.save_arrays)

    def trace_what_was_found(self, pool: Pool) -> None:
        """For when `gather` was interrupted."""
        self._trace_and_excuse(self._debug_builds([n for n, seen in self.evidence.items() if seen.not_allowed()], pool))

    def _debug_builds(self, names: Sequence[str], pool: Pool) -> dict[str, DebugBuild]:
        """Those that have something to explain are also compiled as they ship."""
        explained = {name for name in names if self.evidence[name].not_allowed() or self.evidence[name].wrong_results()}
        if self._options.trace and (inspected := run_to_inspect(self.evidence)):
            explained.add(inspected[0])
        build, variants = self._build, [self._variants[name] for name in names]
        return debug_builds(build.project, build.options, variants, pool, as_shipped=explained) if names else {}

    def _trace_and_excuse(self, debug: Mapping[str, DebugBuild]) -> None:
        """A baseline knows a finding by its source, so it is told only of those that have been traced."""
        trace_findings(self._build, self.evidence, debug)
        if self._baseline:
            self._baseline.excuse(self.evidence.values())

    def result(self, problems: Sequence[str]) -> Verification:
        options, manifest, globs = self._options, self._build.manifest, self._build.options.globs
        device, driver = (self._target.name, self._target.driver) if self._target else ("emulator", "")
        evidence = [seen for seen in self.evidence.values() if seen.runs]
        tried = set() if problems else self._tried_kernels()
        gone = self._baseline.finish(lambda entry: entry.kernel in tried or None in tried) if self._baseline else []
        results = [variant_result(seen, fail_on_warnings=options.fail_on_warnings) for seen in evidence]
        for result in results:
            add_replays(result, options)
        present = {variant.name for variant in manifest.variants}
        unused = [] if options.case or problems else unused_allows(manifest, evidence)
        return Verification(
            device,
            options.seed,
            results,
            driver,
            gained=[name for name in self._variants if self._old and name not in self._before],
            lost=[v.name for v in self._before.values() if v.name not in present and matches(globs, v.kernel, v.name)],
            problems=list(problems or self._unchecked(results)),
            unused_allows=[allow for allow in unused if allow.kind not in _ONLY_UNDER_RUN],
            strict=options.strict,
            known=count_known(evidence),
            gone_from_baseline=gone,
            folder=place_in_repository(self._build.project.root),
            coverage=self._coverage,
            sources=sources_of(results, self._coverage, self._build.project.root),
            trace=self._trace,
        )

    def _unchecked(self, results: list[VariantResult]) -> Iterator[str]:
        yield from empty_searches(self._build, self.evidence)
        yield from uncompared_kernels(results, self._old.manifest.kernels if self._old else ())
        if ran_nothing(results) and not self._cases_are_in_other_shards():
            yield NOTHING_RAN

    def _cases_are_in_other_shards(self) -> bool:
        others = {variant.kernel for variant in self._all_shards if variant.name not in self._variants}
        has_none = not self._options.case and all(seen.has_no_cases for seen in self.evidence.values())
        return has_none and any(self._build.cases_path(kernel).is_file() for kernel in others)

    def _tried_kernels(self) -> set[str | None]:
        """Those that had every chance to show a finding. None stands for all, and for kernels that are gone."""
        options, manifest, globs = self._options, self._build.manifest, self._build.options.globs
        if options.case or options.widths or options.draws is not None or options.emulate is False:
            return set()
        untried = {variant.kernel for variant in manifest.variants if variant.name not in self._variants}
        untried |= {seen.kernel for seen in self.evidence.values() if seen.was_cut_short}
        whole = {kernel for kernel in manifest.kernels if kernel not in untried and matches(globs, kernel, kernel)}
        return {*whole} if untried or globs else {None}

    def _execute(
        self, build: Build, variants: Iterable[Variant], evidence: dict[str, Evidence], keep_all: Collection[str] = ()
    ) -> dict[str, Task]:
        """Fills `evidence` as it goes. Returns the emulator's task for each variant that has one."""
        tasks: list[Task] = []
        for variant in variants:
            seen = Evidence.of(build.manifest, variant)
            arrays, draws = bool(self._options.save_arrays) and evidence is self.evidence, self._draws(build, variant)
            for task in self._tasks(build, variant, seen):
                tasks.append(task._replace(keep_all=arrays or seen.name in keep_all, arrays=arrays, draws=draws))
            evidence[seen.name] = seen

        def collect(task: Task, entries: list[Entry]) -> None:
            (seen := evidence[task.source.variant.name]).add_log(task, entries)
            self._explain_device(build, task.source.variant, seen)

        used = execute(tasks, self._pool, self._options.timeout, collect, self._options.progress)
        for kernel, files in used.files.items():
            self._options.files_read.setdefault(kernel, {}).update(files)
        if self._cache and used.bytes_cached:
            with contextlib.suppress(OSError):
                self._cache.note_written(used.bytes_cached)
        return {task.source.variant.name: task for task in tasks if not task.device}

    def _draws(self, build: Build, variant: Variant) -> int | tuple[str, ...]:
        """A replay names one variant, which then gets more draws. Those begin with the same ones."""
        if build is self._old:  # its own would be aimed at other sizes, and so could not be compared
            return self.evidence[variant.name].draws(on_device_too=True)
        given = self._options.draws
        return default_draws(self._counts[variant.kernel] or 1) if given is None else given

    def _explain_device(self, build: Build, variant: Variant, evidence: Evidence) -> None:
        """Gives the device's run its width, or where the emulator lacks something too, adds what the device lacks."""
        if not self._target:
            return
        if native := evidence.runs.get(ON_DEVICE):
            native.width = native.width or variant.wave or self._target.subgroups.size
        for run in evidence.runs.values():
            if run.stopped and run.stopped.kind == "unsupported":
                unmet = unmet_requirements(build.manifest, variant, self._target)
                run.stopped = run.stopped._replace(reason="; and ".join([*unmet[:1], run.stopped.reason]))

    def _tasks(self, build: Build, variant: Variant, evidence: Evidence) -> Iterator[Task]:
        """Where there is nothing to run, the reason goes into `evidence`."""
        options, source = self._options, build.source(variant, self._options)
        reason, stopped = unrunnable(build.manifest, variant), None
        unmet = unmet_requirements(build.manifest, variant, self._target) if self._target else []
        if reason and not unmet:  # the emulator may still replay its saved dispatches
            unmet = [reason]
        if reason and not source.saved:
            stopped = Stopped("unsupported", reason)
        elif not source.path.is_file() and not source.saved:
            stopped = Stopped("no_cases", f"there is no {shown(source.path)}")
        elif unmet and options.emulate is False:
            stopped = Stopped("unsupported", "; ".join(unmet))
        if stopped:
            evidence.runs[ON_DEVICE] = RunEvidence("emulated" if options.emulate else "native", stopped=stopped)
            return
        if options.emulate is not False:
            deviations = frozenset({Deviation.DIVISION, Deviation.FMA} if options.inexact else ())
            emulator, widths = EmulatorOptions(0, options.max_steps, deviations), self._widths(build, variant)
            yield Task(source, self._scratch, None, emulator, widths, bool(options.widths), self._cache)
        if self._target and not unmet:
            yield Task(source, self._scratch, self._device)

    def _widths(self, build: Build, variant: Variant) -> tuple[int, ...]:
        if variant.wave:
            return (variant.wave,)
        if self._options.widths:
            return tuple(self._options.widths)
        if uses_subgroups(build.manifest.needs[variant.needs]):
            return variant.widths or USUAL_WIDTHS
        return variant.widths[:1] or (DEFAULT_WIDTH,)

    def _add(self, why: Why, disagreements: Iterable[Disagreement]) -> None:
        for odd, reason, comparison in list(disagreements):
            failure = Failure(why, reason, odd.case, comparison.error, comparison.picture)
            self.evidence[odd.variant].runs[odd.width].failures.append(failure)

    def _sound_samples(self) -> Iterator[Sample]:
        """Those of the runs in which nothing is known to be wrong. An error that a baseline knows spoils its cases."""
        for seen in self.evidence.values():
            if seen.samples and variant_result(seen).status != "failed":
                sound = (sample for sample in seen.samples if sample.case not in seen.cases_with_errors)
                yield from (sample for sample in sound if not seen.runs[sample.width].failures)

    def _try_siblings(self) -> None:
        """Where a variant with another vendor's constants fails on the device, sees whether this vendor's passes."""
        failed = (name for name, seen in self.evidence.items() if (run := seen.runs.get(ON_DEVICE)) and run.failures)
        siblings = {name: sibling for name in failed if (sibling := self._sibling(self._variants[name]))}
        known = dict(self.evidence)
        self._execute(self._build, {s.name: s for s in siblings.values() if s.name not in known}.values(), known)
        for name, sibling in siblings.items():
            if (run := known[sibling.name].runs.get(ON_DEVICE)) and run.cases and not (run.failures or run.stopped):
                self.evidence[name].passing_sibling = sibling.name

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

    def _compare_builds(self, old: Build, changed: list[str]) -> None:
        manifest, globs, earlier = self._build.manifest, self._build.options.globs, dict[str, Evidence]()
        chosen = (
            [v for v in build.manifest.variants if matches(globs, v.kernel, v.name)] for build in (self._build, old)
        )
        for name in uncompared(*chosen) & self.evidence.keys():
            self.evidence[name].not_compared = True
        comparable = [
            self._before[name] for name in changed if self._before[name].kernel == self._variants[name].kernel
        ]
        self._execute(old, comparable, earlier, keep_all=set(changed))
        for name in changed:
            seen, before = self.evidence[name], earlier.get(name) or Evidence(name, "")
            found = changed_outputs(seen.samples, before.samples, shown(old.folder))
            described = described_changes(manifest, self._variants[name], old.manifest, self._before[name])
            seen.changes, seen.not_compared = [*described, *found.notes], not found.compared
            refusals = [failure.reason for run in before.runs.values() for failure in run.failures]
            if refusals and not before.samples and seen.samples and variant_result(seen).status != "failed":
                reason = f"the build in {shown(old.folder)} could not run the cases: {refusals[0]}"
                seen.runs[seen.samples[0].width].failures.append(Failure("changed", reason))
            self._add("changed", found.failures)
