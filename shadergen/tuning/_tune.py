"""Finds the fastest correct variant for each request and shape class, and records it for the runtime."""

import contextlib
import statistics
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path

import msgspec

from shadergen.base.errors import ShadergenError
from shadergen.base.files import file_lock, file_sha256, write_atomically
from shadergen.manifest import Variant
from shadergen.targets import (
    TUNING_FILE,
    Winner,
    fingerprint,
    foreign_constants,
    ranked,
    read_winners,
    requests,
    write_winners,
)
from shadergen.tuning._bench import Bench
from shadergen.tuning._results import Timing
from shadergen.verify import NOTHING_RAN, VariantResult, verify_variants


class Trial(msgspec.Struct):
    """One variant's outcome. `rejected` says why it does not count, if it does not."""

    timings: list[Timing] = []
    rejected: str | None = None
    failed: bool = False
    files: dict[str, str | None] = {}  # the hash of each file that the cases read


class Choice(msgspec.Struct):
    winner: Winner
    default: str  # what the runtime would pick untuned
    default_slowdown: float | None


class Tuning(msgspec.Struct):
    device: str
    choices: list[Choice] = []
    rejected: dict[str, str] = {}
    failed: int = 0
    timed: int = 0
    resumed: int = 0


class _Journal:
    """The trials of a run that has not finished, so that the next one need not repeat them."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.trials: dict[str, Trial] = {}
        with contextlib.suppress(OSError, ValueError, msgspec.DecodeError):
            self.trials = msgspec.json.decode(path.read_bytes(), type=dict[str, Trial])

    def add(self, key: str, trial: Trial) -> None:
        self.trials[key] = trial
        write_atomically(self._path, msgspec.json.encode(self.trials))

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)


def tune(bench: Bench, variants: Sequence[Variant], progress: Callable[[int, int], None]) -> Tuning:
    private, path = bench.build.folder / ".shadergen", bench.build.folder / TUNING_FILE
    with file_lock(private / "tune.lock"):
        winners = read_winners(path)
        journal, tuning = _Journal(private / "tune.json"), Tuning(bench.target.name)
        # A variant is tried with all its rivals, or it would win by default.
        rivals = requests(bench.manifest, bench.manifest.variants)
        groups = {key: _candidates(bench, rivals[key]) for key in requests(bench.manifest, variants)}
        for (kernel, request), candidates in groups.items():
            timings, verified = {}, cache(partial(_verified, bench, candidates))
            for variant in candidates:
                trial = _trial(bench, variant, verified, journal, tuning)
                if trial.rejected:
                    tuning.rejected[variant.name] = trial.rejected
                    tuning.failed += trial.failed
                else:
                    timings[variant.name] = trial.timings
                progress(tuning.timed + tuning.resumed, sum(map(len, groups.values())))
            if choices := list(_choices(bench, request, candidates, timings)):
                tuning.choices += choices
                key = bench.target.name, bench.target.driver, kernel, request
                winners = [w for w in winners if (w.device, w.driver, w.kernel, w.request) != key]
                winners += [choice.winner for choice in choices]
                write_winners(path, winners)
        journal.remove()
    return tuning


def _candidates(bench: Bench, group: Sequence[Variant]) -> list[Variant]:
    """Those that the runtime could pick: it never trades the vendor's constants for speed."""
    rules = bench.manifest.kernels[group[0].kernel]
    foreign = {v.name: len(foreign_constants(rules, v, bench.target.vendor)) for v in group if not bench.why_not(v)}
    fewest = min(foreign.values(), default=0)
    return [variant for variant in group if foreign.get(variant.name) == fewest]


def _verified(bench: Bench, candidates: Sequence[Variant]) -> dict[str, VariantResult]:
    """All at once, as those whose cases have no reference must agree."""
    outcome = verify_variants(bench.build, candidates, bench.options, bench.pool)
    if problems := [problem for problem in outcome.problems if problem != NOTHING_RAN]:
        raise ShadergenError(problems[0])
    return {result.name: result for result in outcome.variants}


def _trial(
    bench: Bench, variant: Variant, verified: Callable[[], dict[str, VariantResult]], journal: _Journal, tuning: Tuning
) -> Trial:
    cases = file_sha256(bench.build.source(variant, bench.options).path)
    key = repr((bench.target.name, bench.target.driver, variant.name, fingerprint(variant), cases, bench.options.seed))
    if key in journal.trials and all(file_sha256(path) == digest for path, digest in journal.trials[key].files.items()):
        tuning.resumed += 1
        return journal.trials[key]
    result = verified()[variant.name]
    trial = Trial(rejected=f"{result.status}: {result.reason}", failed=result.status == "failed")
    if result.status in ("passed", "checked"):
        timings = bench.time(variant)
        failure = next((timing.reason for timing in timings if timing.failed), None)
        trial = Trial(timings, failure, bool(failure))
    trial.files = dict(bench.options.files_read.get(variant.kernel, {}))
    journal.add(key, trial)
    tuning.timed += 1
    return trial


def _choices(
    bench: Bench, request: str, candidates: Sequence[Variant], timings: dict[str, list[Timing]]
) -> Iterator[Choice]:
    """Variants are compared by geometric mean, on the shapes that all of them ran."""
    times = {
        name: {(t.shape_class, t.shape): t.microseconds for t in own if t.microseconds} for name, own in timings.items()
    }
    times = {name: own for name, own in times.items() if own}
    shapes = [shape for shape in next(iter(times.values()), {}) if all(shape in own for own in times.values())]
    target = bench.target
    for shape_class in dict.fromkeys([*(label for label, _ in shapes), None] if shapes else []):
        counted = [shape for shape in shapes if shape_class in (None, shape[0])]
        means = {name: statistics.geometric_mean(own[shape] for shape in counted) for name, own in times.items()}
        ordered = ranked(bench.manifest, candidates, target, shape_class)
        best = min((variant for variant in ordered if variant.name in means), key=lambda variant: means[variant.name])
        time, default = means[best.name], ordered[0].name
        winner = Winner(
            target.name, target.driver, best.kernel, request, shape_class, best.name, fingerprint(best), round(time, 3)
        )
        yield Choice(winner, default, means[default] / time if default in means else None)
