"""Measures an earlier build beside today's, for `analyze --against` and `bench --against`."""

import dataclasses
import math
import statistics
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from shadergen.base.errors import ShadergenError, shown
from shadergen.manifest import Variant, read_module
from shadergen.tuning._bench import Bench
from shadergen.tuning._comparison import ANY_MEASURE, TIME, Change, Compared, Comparison, Thresholds
from shadergen.tuning._pairs import EarlierBuild, Pair, Pairing, paired
from shadergen.tuning._results import Compiled, Timing

# A measure is the sum of those statistics that the driver has. They are RADV's, NVIDIA's and Intel's names.
_STATISTICS = {
    "registers": ("VGPRs", "Register Count"),
    "spills": ("Spilled VGPRs", "Spilled SGPRs", "Spill Count"),
    "occupancy": ("Subgroups per SIMD",),
}
_FEWEST_ROUNDS, _MOST_ROUNDS = 5, 20
_SURE = 2.6  # standard deviations. Five rounds just reach it, if every new time is above every old one.


def compare_statistics(
    pairing: Pairing,
    folder: Path,
    earlier: EarlierBuild,
    now: Mapping[str, Compiled],
    before: Mapping[str, Compiled],
    thresholds: Thresholds,
) -> Comparison:
    variants, offered = [], set[str]()
    for new, old, _ in pairing.pairs:
        is_now, was = now[new.name], before[old.name]
        ours, theirs = _measures(folder, new, is_now), _measures(earlier.folder, old, was)
        common = [name for name in ours if name in theirs]
        changes = [Change(name, theirs[name], ours[name]) for name in common if theirs[name] != ours[name]]
        variants.append(compared := Compared(new.name, old.name, changes))
        offered.update(ours)
        if was.status == "compiled" and is_now.status == "skipped":
            compared.gap = f"no longer runs on this device: {is_now.reason}"
        elif was.status != "compiled" and is_now.status == "compiled":
            compared.note = f"did not run on this device before: {was.reason}"
    comparison = _comparison(pairing, earlier, thresholds, variants)
    comparison.problems += [
        f"there is a threshold for {name}, which this driver does not report"
        for name in thresholds
        if variants and name not in {ANY_MEASURE, *offered}
    ]
    return comparison


def _measures(folder: Path, variant: Variant, compiled: Compiled) -> dict[str, float]:
    found: dict[str, float] = {"size": len(read_module(folder, variant)), "shared": variant.shared_bytes}
    for measure, names in _STATISTICS.items():
        if values := [compiled.statistics[name] for name in names if name in compiled.statistics]:
            found[measure] = sum(values)
    return found


def compare_times(
    bench: Bench,
    variants: Sequence[Variant],
    earlier: EarlierBuild,
    thresholds: Thresholds,
    progress: Callable[[int, int], None],
) -> Comparison:
    """Both builds run today's cases. A variant that has not changed is not timed, so noise cannot fail it."""
    pairing = paired(bench.manifest, variants, earlier, bench.target)
    build = dataclasses.replace(bench.build, manifest=earlier.manifest, folder=earlier.folder)
    before, compared = Bench(build, bench.options, bench.pool), []
    for done, pair in enumerate(pairing.pairs, 1):
        unchanged = Compared(pair.new.name, pair.old.name)
        compared.append(unchanged if pair.is_unchanged else _timed(pair, bench, before, thresholds))
        progress(done, len(pairing.pairs))
    return _comparison(pairing, earlier, thresholds, compared)


def _timed(pair: Pair, now: Bench, before: Bench, thresholds: Thresholds) -> Compared:
    """The builds take turns, so that other work on the machine slows both. They go on while a slowdown is in doubt."""
    compared = Compared(pair.new.name, pair.old.name)
    if pair.old.kernel not in now.build.kernel_files:
        compared.gap = f"not compared: there is no longer a kernel {pair.old.kernel}"
        return compared
    if reason := before.why_not(pair.old):
        compared.note = f"not compared: {reason}"
        if not now.why_not(pair.new):
            compared.note = f"did not run on this device before: {reason}"
        return compared
    if reason := now.why_not(pair.new):
        compared.gap = f"no longer runs on this device: {reason}"
        return compared
    new: list[Timing] = []
    old: list[Timing] = []
    for rounds in range(1, _MOST_ROUNDS + 1):
        try:
            old += (timing for timing in before.time(pair.old) if pair.serves(timing.shape_class))
        except ShadergenError as error:  # today's cases may read an axis that it lacks
            compared.gap = f"not compared: the earlier build cannot run today's cases: {error.message}"
            return compared
        new += (timing for timing in now.time(pair.new) if pair.serves(timing.shape_class))
        ours, theirs = _times(new), _times(old)
        compared.changes = [time_change(theirs[s], ours[s], s, thresholds) for s in ours if s in theirs]
        if not compared.changes or (rounds >= _FEWEST_ROUNDS and not any(c.is_noise for c in compared.changes)):
            break
    compared.gap = _gap(new, old, ours, theirs)
    return compared


def time_change(before: Sequence[float], after: Sequence[float], shape: str, thresholds: Thresholds) -> Change:
    """From median to median. A Mann-Whitney test says whether the times are surely past the threshold."""
    change = Change(TIME, statistics.median(before), statistics.median(after), shape)
    if (limit := change.limit_passed(thresholds)) is None:
        return change
    pairs = len(before) * len(after)
    slower = sum(new > old * (1 + limit / 100) for old in before for new in after)
    deviation = math.sqrt(pairs * (len(before) + len(after) + 1) / 12)
    return replace(change, is_noise=slower - pairs / 2 < _SURE * deviation)


def _times(timings: Sequence[Timing]) -> dict[str, list[float]]:
    by_shape: dict[str, list[float]] = {}
    for timing in timings:
        if timing.microseconds:
            by_shape.setdefault(timing.shape, []).append(timing.microseconds)
    return by_shape


def _gap(new: Sequence[Timing], old: Sequence[Timing], ours: Collection[str], theirs: Collection[str]) -> str:
    if failed := next((timing for timing in old if timing.failed), None):
        return f"not compared on {failed.shape}: the earlier build cannot run today's case: {failed.reason}"
    if dropped := next((timing for timing in new if timing.shape in theirs and timing.shape not in ours), None):
        return f"no longer runs {dropped.shape}: {dropped.reason}"
    return "not compared: the two builds ran no shape in common" if theirs and set(ours).isdisjoint(theirs) else ""


def _comparison(
    pairing: Pairing, earlier: EarlierBuild, thresholds: Thresholds, variants: list[Compared]
) -> Comparison:
    against = shown(earlier.folder)
    problems = [] if variants else [f"nothing was compared: {against} has none of these variants, under any name"]
    return Comparison(against, dict(thresholds), variants, pairing.gained, pairing.lost, problems)
