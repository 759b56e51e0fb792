"""Keeps the accesses that a later command could still race with, and holds each new one against them."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shadergen.driver.hazards._ordering import Aftermath, Dependency, Interval, Line, Range, Step
from shadergen.driver.hazards._scopes import Use

Runs = NDArray[np.int64]
_FIRST_ROOM = 16


@dataclass(eq=False)
class Access:
    """The bytes of one buffer or image that a command touches in one way."""

    command: Any  # the caller's
    use: Use
    memory: object
    base: int  # where the buffer or image starts in its memory
    runs: Runs  # counted from there, as in the emulator's `Footprint`
    name_at: Callable[[int], str]
    is_atomic: bool = False
    start: int = field(init=False)  # in the memory
    end: int = field(init=False)

    def __post_init__(self) -> None:
        runs = self.runs
        start, end = runs[0, :2].tolist() if len(runs) == 1 else (int(runs[:, 0].min()), int(runs[:, 1].max()))
        self.start, self.end = self.base + start, self.base + end

    def _starts_and_ends(self) -> Runs:
        """Two rows, each sorted by itself. There is a gap wherever a start lies beyond the end before it."""
        return np.sort(self.runs[:, :2].T, kind="stable")

    def intervals(self) -> Runs:
        """In the memory. None touches the next."""
        starts, ends = self._starts_and_ends() + self.base
        gaps = np.flatnonzero(starts[1:] > ends[:-1])
        return np.stack([starts[np.append(0, gaps + 1)], ends[np.append(gaps, -1)]], 1)

    @cached_property
    def has_gaps(self) -> bool:
        if len(self.runs) == 1:
            return False
        starts, ends = self._starts_and_ends()
        return bool(np.count_nonzero(starts[1:] > ends[:-1]))

    def site_at(self, byte: int) -> int:
        holds = (self.runs[:, 0] <= byte - self.base) & (byte - self.base < self.runs[:, 1])
        return int(self.runs[holds.argmax(), 2])


class Hazard(NamedTuple):
    earlier: Access
    later: Access
    bytes: Interval  # the first stretch of those concerned, in the memory
    byte_count: int  # of them all
    why: Literal["other_queue", "unordered", "not_available", "not_visible"]


class _Kept(NamedTuple):
    access: Access
    queue: Line
    number: int  # among the device's commands
    aftermath: Aftermath


class _Ledger:
    """The accesses to one memory, each with the stretch of it that still counts. Thousands may wait for one fence."""

    def __init__(self) -> None:
        self.kept: list[_Kept] = []
        self._starts, self._ends = np.zeros((2, _FIRST_ROOM), np.int64)  # a stretch from 0 to 0 meets nothing

    def add(self, kept: _Kept) -> None:
        if len(self.kept) == len(self._starts):
            self.keep_only(lambda kept: True)
        self._starts[len(self.kept)], self._ends[len(self.kept)] = kept.access.start, kept.access.end
        self.kept.append(kept)

    def keep_only(self, is_wanted: Callable[[_Kept], bool]) -> None:
        """It also drops those of which nothing is left, and makes room for more."""
        wanted = [n for n in (self._starts < self._ends).nonzero()[0].tolist() if is_wanted(self.kept[n])]
        bounds = np.zeros((2, 2 * len(wanted) + _FIRST_ROOM), np.int64)
        bounds[:, : len(wanted)] = self._starts[wanted], self._ends[wanted]
        self.kept, (self._starts, self._ends) = [self.kept[n] for n in wanted], bounds

    def meeting(self, access: Access) -> list[int]:
        """The places of those whose stretch meets the access's."""
        return ((self._starts < access.end) & (self._ends > access.start)).nonzero()[0].tolist()

    def stretch(self, place: int) -> Interval:
        return self._starts.item(place), self._ends.item(place)

    def forget_within(self, places: list[int], write: Access) -> None:
        """Whatever races with an access that a write follows, races with that write too."""
        for n in places:
            start, end = self.stretch(n)
            if write.start <= start and end <= write.end:
                self._starts[n] = self._ends[n] = 0
            elif write.start <= start < write.end:
                self._starts[n] = write.end
            elif write.start < end <= write.end:
                self._ends[n] = write.start


def _common(a: Runs, b: Runs) -> Runs:
    """Of two lists of intervals that are in order, and do not overlap."""
    first, last = np.searchsorted(b[:, 1], a[:, 0], "right"), np.searchsorted(b[:, 0], a[:, 1], "left")
    counts = np.maximum(last - first, 0)
    own = np.repeat(np.arange(len(a)), counts)
    other = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts - first, counts)
    return np.stack([np.maximum(a[own, 0], b[other, 0]), np.minimum(a[own, 1], b[other, 1])], 1)


def _hazard(kept: _Kept, later: Access, queue: Line, start: int, end: int) -> Hazard | None:
    earlier, aftermath = kept.access, kept.aftermath
    if earlier.is_atomic and later.is_atomic:
        return None
    rest = aftermath.uncovered(queue, later.use, max(start, later.start), min(end, later.end))
    if not rest or not len(both := _common(_common(earlier.intervals(), later.intervals()), np.array(rest))):
        return None
    start, end = both[0].tolist()
    found = earlier, later, (start, end), int((both[:, 1] - both[:, 0]).sum())
    if not aftermath.is_ordered_before(queue, later.use):
        return Hazard(*found, "unordered" if queue == kept.queue else "other_queue")
    return Hazard(*found, "not_visible" if aftermath.is_available(start) and not later.use.writes else "not_available")


class Hazards:
    """Of one device. Its calls come in the order in which the commands run."""

    def __init__(self) -> None:
        self._step, self.commands = Step(), 0
        self._reads: dict[object, _Ledger] = defaultdict(_Ledger)  # by their memory
        self._writes: dict[object, _Ledger] = defaultdict(_Ledger)

    def synchronize(self, dependencies: Sequence[Dependency]) -> None:
        self._step.next = step = Step(dependencies)
        self._step = step

    def check(self, queue: Line, accesses: Sequence[Access]) -> list[Hazard]:
        """Takes all the accesses of one command."""
        meetings = [
            (later, ledger, places)
            for later in accesses
            for ledgers in ((self._writes, self._reads) if later.use.writes else (self._writes,))
            if (ledger := ledgers.get(later.memory)) and (places := ledger.meeting(later))
        ]
        hazards = [
            hazard
            for later, ledger, places in meetings
            for n in places
            if (hazard := _hazard(ledger.kept[n], later, queue, *ledger.stretch(n)))
        ]
        for later, ledger, places in meetings:
            if later.use.writes and not later.is_atomic and not later.has_gaps:
                ledger.forget_within(places, later)
        self.commands += 1
        for access in accesses:
            aftermath = Aftermath(queue, access.use, Range(access.memory, access.start, access.end), self._step)
            kept = self._writes if access.use.writes else self._reads
            kept[access.memory].add(_Kept(access, queue, self.commands, aftermath))
        return hazards

    def forget_finished(self, counts: dict[Line, int]) -> None:
        """For each queue, the host has seen the device's commands up to a number end, and nothing waits to run."""
        for ledgers in (self._writes, self._reads):
            for memory, ledger in list(ledgers.items()):
                if all(kept.number <= counts.get(kept.queue, 0) for kept in ledger.kept):
                    del ledgers[memory]
                else:
                    ledger.keep_only(lambda kept: kept.number > counts.get(kept.queue, 0))
