"""Measures coverage, by running variants' unoptimised modules on their cases.

Counts take every variant. But to learn which lines nothing reaches, only those run that have such a line left.
These runs also look for undefined values, so a line that is only partly reached gets one variant too.
"""

import dataclasses
from collections.abc import Callable, Iterable, Mapping

from shadergen.base.workers import Pool
from shadergen.generate import DebugBuild
from shadergen.verify._unoptimized import LONGER, add_undefined
from shadergen.verify.cases import Build
from shadergen.verify.executing import Entry, Task, execute
from shadergen.verify.results import Coverage, Evidence, Line


def cover(
    build: Build,
    evidence: Mapping[str, Evidence],
    emulations: Mapping[str, Task],
    debug: Mapping[str, DebugBuild],
    pool: Pool,
    timeout: float,
    *,
    counts_all: bool,
) -> Coverage:
    coverage = Coverage()
    for name, compiled in debug.items():
        coverage.add(name, compiled, {} if counts_all else evidence[name].probed)
    waiting = {name: _counting(task, evidence[name], debug[name]) for name, task in emulations.items() if name in debug}

    def collect(task: Task, entries: list[Entry]) -> None:
        (counted := Evidence(name := task.source.variant.name, "")).add_log(task, entries)
        coverage.add(name, debug[name], counted.probed)
        if task.emulator.checks:
            add_undefined(evidence[name], counted, task, debug[name], build)

    def run(names: list[str]) -> None:
        execute([task for name in names if (task := waiting.pop(name)).stand_in], pool, timeout * LONGER, collect)

    least = pool.size
    while chosen := list(waiting) if counts_all else _most_promising(waiting, coverage.unreached_in, least):
        run(chosen)
        least *= 2
    tried = {line for name in emulations.keys() - waiting for line in coverage.not_wholly_reached_in(name)}
    probed = [name for name in waiting if evidence[name].was_probed and not evidence[name].was_cut_short]
    run(_most_promising(probed, lambda name: coverage.not_wholly_reached_in(name) - tried, 0))
    return coverage


def _counting(task: Task, evidence: Evidence, debug: DebugBuild) -> Task:
    emulator = dataclasses.replace(task.emulator, steps=task.emulator.steps * LONGER, checks=evidence.was_probed)
    return task._replace(
        stand_in=debug.unoptimized, emulator=emulator, draws=evidence.draws(), keep_all=False, arrays=False
    )


def _most_promising(waiting: Iterable[str], unreached_in: Callable[[str], set[Line]], least: int) -> list[str]:
    """Enough variants to have every unreached line among them, and at least `least` that have any."""
    unreached = {name: lines for name in waiting if (lines := unreached_in(name))}
    chosen, offered = list[str](), set[Line]()
    for name in sorted(unreached, key=lambda name: -len(unreached[name])):
        if not unreached[name] <= offered:
            chosen.append(name)
            offered |= unreached[name]
    if len(chosen) >= least:
        return chosen
    rest = [name for name in unreached if name not in chosen]
    return chosen + rest[:: max(len(rest) // least, 1)][: least - len(chosen)]
