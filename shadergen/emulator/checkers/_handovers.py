"""Follows releases and acquires, by which atomics order one invocation's accesses before another's."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from shadergen.emulator._events import Atomic
from shadergen.emulator._lanes import Batch, Mask
from shadergen.emulator._values import Array
from shadergen.emulator.checkers._stamps import INVOCATION_BITS, TIME_SHIFT, times_of

_MOST_PENDING = 4096

Knowledge = Mapping[Hashable, int]  # for each atomic variable, how many of its releases have been seen


class _Release(NamedTuple):
    """What one atomic write publishes: its invocation's accesses before `time`, and some of its workgroup's."""

    invocation: int
    time: int
    batch: Batch
    published: Array  # for each lane: its accesses before this were released by itself, and then it passed a barrier
    passed: Array  # for each lane: its accesses before this are ordered before the rest of its workgroup's
    knowledge: Knowledge

    def covers(self, invocations: Array, times: Array) -> Array:
        published, passed = (times_of(array, self.batch, invocations) for array in (self.published, self.passed))
        own = (invocations == self.invocation) & (times <= self.time)
        return own | (times < published) | ((times < passed) & (passed <= self.time))


def _joined(a: Knowledge, b: Knowledge) -> Knowledge:
    return {**a, **{key: count for key, count in b.items() if count > a.get(key, 0)}} if a and b else a or b


class Handovers:
    """Release and acquire chains. Following them is slow, so events wait until a race seems to have been found."""

    def __init__(self) -> None:
        self.any_release = False
        self._pending: list[Callable[[], None]] = []
        self._releases: dict[Hashable, list[_Release]] = defaultdict(list)
        # By invocation, or by ~workgroup for all of a workgroup's: what was read, and what has been acquired.
        self._read: dict[int, Knowledge] = {}
        self._acquired: dict[int, Knowledge] = {}
        self._expanded: tuple[Knowledge, dict[int, list[_Release]]] = {}, {}

    def later(self, event: Callable[[], None]) -> None:
        if self.any_release:
            self._pending.append(event)
            if len(self._pending) > _MOST_PENDING:
                self._catch_up()

    def _catch_up(self) -> None:
        for event in self._pending:
            event()
        self._pending.clear()

    def _known(self, invocation: int, local_bits: int) -> Knowledge:
        return _joined(self._acquired.get(invocation, {}), self._acquired.get(~(invocation >> local_bits), {}))

    def atomic(self, atomic: Atomic, acquires: bool, released: Array, published: Array, passed: Array) -> None:
        access, batch = atomic.access, atomic.access.mask.batch
        lanes = zip(
            access.invocations.tolist(), access.offsets.tolist(), access.mask.pick(released).tolist(), strict=True
        )
        for invocation, offset, time in lanes:
            releases = self._releases[variable := (access.memory, offset)]
            if atomic.reads and releases:
                into = self._acquired if acquires else self._read
                into[invocation] = {**into.get(invocation, {}), variable: len(releases)}
            if atomic.writes and (time or published.any()):
                knowledge = self._known(invocation, batch.local_bits) if time else {}
                releases.append(_Release(invocation, time, batch, published, passed, knowledge))

    def _among(self, table: dict[int, Knowledge], mask: Mask) -> Iterator[tuple[int, int]]:
        """The table's keys that stand for active lanes, each with its workgroup's key."""
        batch = mask.batch
        active = batch.invocation_numbers[mask.lanes]
        for key in table.keys() & {*active.tolist(), *(~(active >> batch.local_bits)).tolist()} if table else ():
            yield key, key if key < 0 else ~(key >> batch.local_bits)

    def acquire(self, mask: Mask) -> None:
        for key, _ in list(self._among(self._read, mask)):
            self._acquired[key] = _joined(self._acquired.get(key, {}), self._read.pop(key))

    def barrier(self, mask: Mask) -> None:
        for table in (self._read, self._acquired):
            for key, group in list(self._among(table, mask)):
                table[group] = _joined(table.pop(key), table.get(group, {}))

    def _by_workgroup(self, knowledge: Knowledge, local_bits: int) -> dict[int, list[_Release]]:
        """Every release that the knowledge leads to, directly or through other releases."""
        if knowledge != self._expanded[0]:
            found, done, pending = defaultdict(list), dict[Hashable, int](), list(knowledge.items())
            while pending:
                variable, count = pending.pop()
                for release in self._releases[variable][done.get(variable, 0) : count]:
                    found[release.invocation >> local_bits].append(release)
                    pending += release.knowledge.items()
                done[variable] = max(count, done.get(variable, 0))
            self._expanded = knowledge, found
        return self._expanded[1]

    def orders(self, stamps: Array, invocations: Array, local_bits: int) -> Array:
        """Whether a chain orders each stamped access before what the invocation does now."""
        self._catch_up()
        ordered, earlier, times = np.zeros(stamps.size, bool), stamps & INVOCATION_BITS, stamps >> TIME_SHIFT
        # Invocations that have acquired nothing themselves know only what their workgroup does, and go together.
        pairs = defaultdict(list)
        for n, (group, later) in enumerate(zip((earlier >> local_bits).tolist(), invocations.tolist(), strict=True)):
            pairs[later if later in self._acquired else ~(later >> local_bits), group].append(n)
        for (key, group), found in sorted(pairs.items()):
            knowledge = self._acquired.get(key, {}) if key < 0 else self._known(key, local_bits)
            rest = np.array(found)
            for release in reversed(self._by_workgroup(knowledge, local_bits).get(group, ())):
                covered = release.covers(earlier[rest], times[rest])
                ordered[rest[covered]] = True
                if not (rest := rest[~covered]).size:
                    break
        return ordered
