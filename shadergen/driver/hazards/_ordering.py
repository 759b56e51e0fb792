"""Follows an access through later dependencies, as the specification's chapter on synchronisation defines them.

Every kind of synchronisation is a `Dependency` from one line of work to another. A line is a queue, the host, or a
token, which stands for one signal of a semaphore, a fence or an event. A barrier leads from a queue to itself.

Dependencies are only logged as they come. An access goes through the log when a later one meets its bytes, and only
until that one is covered, which the next barrier most often does.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from shadergen.driver.hazards._scopes import Scope, Use

Line = Hashable
HOST: Line = "the host"
Interval = tuple[int, int]


class Token:
    """`finished` has, for each queue, the number of the last command that is sure to be over before this signal."""

    def __init__(self, finished: dict[Line, int]) -> None:
        self.finished = finished


class Range(NamedTuple):
    memory: object
    start: int
    end: int


class Dependency(NamedTuple):
    source: Line
    first: Scope
    target: Line
    second: Scope
    only: Range | None = None  # the bytes that its access scopes are limited to


class Step:
    """The dependencies of one command, which do not chain with one another, in a log that leads only onward."""

    def __init__(self, dependencies: Sequence[Dependency] = ()) -> None:
        self.dependencies = dependencies
        self.next: Step | None = None


def _extend(ordered: dict[Line, int], d: Dependency) -> None:
    ordered[d.target] = ordered.get(d.target, 0) | d.second.ordered


def _has_same_stages(a: Dependency, b: Dependency) -> bool:
    return (a.target, a.first.stages, a.second.stages) == (b.target, b.first.stages, b.second.stages)


def _without(intervals: list[Interval], start: int, end: int) -> list[Interval]:
    return [(a, b) for low, high in intervals for a, b in ((low, min(high, start)), (max(low, end), high)) if a < b]


class Aftermath:
    """What is known to follow an access. A `dict[Line, int]` has each line's stages that follow something."""

    def __init__(self, queue: Line, use: Use, bytes: Range, step: Step) -> None:
        self._queue, self._use, self._bytes, self._step = queue, use, bytes, step
        self._ordered: dict[Line, int] = {}  # after the access
        self._available: dict[Interval, dict[Line, int]] = {}  # after some of a write was made available
        self._visible: set[tuple[Line, Scope, Interval]] = set()

    def uncovered(self, queue: Line, use: Use, start: int, end: int) -> list[Interval]:
        """Those of these bytes at which a later access would race with this one."""
        for d in self._step.next.dependencies if self._step.next else ():
            if self._is_enough(d, queue, use):
                return []
        while (rest := self._uncovered(queue, use, [(start, end)])) and self._step.next:
            self._step = self._step.next
            self._apply(self._step.dependencies)
        return rest

    def is_ordered_before(self, queue: Line, use: Use) -> bool:
        return bool(self._ordered.get(queue, 0) & use.stage)

    def is_available(self, byte: int) -> bool:
        return any(start <= byte < end for start, end in self._available)

    def _is_enough(self, d: Dependency, queue: Line, use: Use) -> bool:
        """Whether it covers both accesses by itself, as most barriers do. Then no chain need be followed."""
        if d.only or d.source != self._queue or d.target != queue:
            return False
        is_ordered = d.first.ordered & self._use.stage and d.second.ordered & use.stage
        return bool(is_ordered) and d.first.covers(self._use) and d.second.covers(use)

    def _uncovered(self, queue: Line, use: Use, rest: list[Interval]) -> list[Interval]:
        """A read needs only to be over. A write must be available to a later write, and visible to a later read."""
        if not (is_ordered := self.is_ordered_before(queue, use)) or not self._use.writes:
            return [] if is_ordered else rest
        if use.writes:
            covered = [own for own, ordered in self._available.items() if ordered.get(queue, 0) & use.stage]
        else:
            covered = [own for line, scope, own in self._visible if line == queue and scope.covers(use)]
        for start, end in covered:
            rest = _without(rest, start, end)
        return rest

    def _apply(self, dependencies: Sequence[Dependency]) -> None:
        following = [d for d in dependencies if self._leads_to(d)]
        chained = [
            (bytes, d)
            for bytes, ordered in self._available.items()
            for d in dependencies
            if ordered.get(d.source, 0) & d.first.ordered
        ]
        for d in following:
            _extend(self._ordered, d)
            if self._use.writes and d.first.covers(self._use) and (bytes := self._within(d, self._bytes[1:])):
                # The barriers of a command of the first generation share their stages, and are one dependency.
                chained += [(bytes, same) for same in following if _has_same_stages(same, d)]
        for bytes, d in chained:
            _extend(self._available.setdefault(bytes, {}), d)
            if d.second.accesses and (visible := self._within(d, bytes)):
                self._visible.add((d.target, d.second, visible))

    def _leads_to(self, d: Dependency) -> bool:
        """Whether the access, or something that follows it, is in the dependency's first scope."""
        own_stage = self._use.stage if d.source == self._queue else 0
        return bool((self._ordered.get(d.source, 0) | own_stage) & d.first.ordered)

    def _within(self, d: Dependency, bytes: Interval) -> Interval | None:
        if not d.only:
            return bytes
        start, end = max(bytes[0], d.only.start), min(bytes[1], d.only.end)
        return (start, end) if d.only.memory is self._bytes.memory and start < end else None
