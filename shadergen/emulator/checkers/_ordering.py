"""Which accesses Vulkan's memory model orders before which, through barriers and through atomics.

Time counts the events of a dispatch. A stamp holds an access's time above its invocation's number.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from shadergen.emulator._events import INVOCATION, SUBGROUP, WORKGROUP, Atomic
from shadergen.emulator._lanes import Batch, Mask
from shadergen.emulator._values import Array

TIME_SHIFT, INVOCATION_BITS = 32, 2**32 - 1
# Of SPIR-V's memory semantics.
STORAGE_BITS = {"buffer": 0x40, "shared": 0x100, "image": 0x800}
_ACQUIRES, _RELEASES = 0x2 | 0x8 | 0x10, 0x4 | 0x8 | 0x10
_NEVER = np.int32(0)
_MOST_PENDING = 4096

Knowledge = Mapping[Hashable, int]  # for each atomic variable, how many of its releases have been seen


def _set(times: Array, mask: Mask, new: Array) -> Array:
    return new if mask.count == mask.batch.everyone.count else np.where(mask.bits, new, times)


def _of_lanes(times: Array, batch: Batch, invocations: Array) -> Array:
    """The invocations may lie outside the batch; their times then mean nothing."""
    if not times.ndim:
        return times
    groups = np.clip((invocations >> batch.local_bits) - batch.groups.start, 0, len(batch.groups) - 1)
    local = np.minimum(invocations & (1 << batch.local_bits) - 1, batch.group_lanes - 1)
    return batch.flat(times)[groups * batch.group_lanes + local]


class _Release(NamedTuple):
    """What one atomic write publishes: its invocation's accesses before `time`, and some of its workgroup's."""

    invocation: int
    time: int
    batch: Batch
    published: Array  # for each lane: its accesses before this were released by itself, and then it passed a barrier
    passed: Array  # for each lane: its accesses before this are ordered before the rest of its workgroup's
    knowledge: Knowledge

    def covers(self, invocations: Array, times: Array) -> Array:
        published, passed = (_of_lanes(array, self.batch, invocations) for array in (self.published, self.passed))
        own = (invocations == self.invocation) & (times <= self.time)
        return own | (times < published) | ((times < passed) & (passed <= self.time))


def _joined(a: Knowledge, b: Knowledge) -> Knowledge:
    return {**a, **{key: count for key, count in b.items() if count > a.get(key, 0)}} if a and b else a or b


class _Handovers:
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
        self._catch_up()
        ordered, pairs = np.zeros(stamps.size, bool), defaultdict(list)
        earlier, times = stamps & INVOCATION_BITS, stamps >> TIME_SHIFT
        for n, (group, later) in enumerate(zip((earlier >> local_bits).tolist(), invocations.tolist(), strict=True)):
            pairs[later if later in self._acquired else later >> local_bits << local_bits | 1 << 31, group].append(n)
        for (later, group), found in sorted(pairs.items()):
            knowledge = (
                self._acquired.get(~((later ^ 1 << 31) >> local_bits), {})
                if later >> 31
                else self._known(later, local_bits)
            )
            rest = np.array(found)
            for release in reversed(self._by_workgroup(knowledge, local_bits).get(group, ())):
                covered = release.covers(earlier[rest], times[rest])
                ordered[rest[covered]] = True
                if not (rest := rest[~covered]).size:
                    break
        return ordered


class Ordering:
    """The order of accesses to one kind of storage. With no `storage_bit`, the order of execution alone.

    Each array of times has an entry for each lane of the batch, and broadcasts as values do.
    """

    def __init__(self, storage_bit: int = 0) -> None:
        self._bit = storage_bit
        self._across = _Handovers()

    def start_batch(self, batch: Batch, now: int) -> None:
        self._batch, self._within = batch, _Handovers()
        self.horizon = now  # within a workgroup, every access before this is ordered before all that follow
        # By scope, with 0 for the device: the lane's last release fence that reached so far.
        self._fenced: dict[int, Array] = dict.fromkeys((0, WORKGROUP, SUBGROUP), _NEVER)
        self._passed = dict(self._fenced)  # the same, as of the last barrier that could pass it on
        self._met = _NEVER  # the lane's last subgroup barrier

    def _names(self, semantics: int, order: int) -> bool:
        return not self._bit or bool(semantics & self._bit and semantics & order)

    def _chains(self, scope: int) -> list[tuple[_Handovers, int]]:
        """Those that an operation of this scope takes part in, each with its key in `_fenced`."""
        chains = [(self._within, WORKGROUP)] * (scope != INVOCATION) + [(self._across, 0)] * (
            scope not in (WORKGROUP, SUBGROUP, INVOCATION)
        )
        return chains if self._bit else []

    def fence(self, mask: Mask, scope: int, semantics: int, now: int) -> None:
        if self._names(semantics, _RELEASES) and (scope != INVOCATION or not self._bit):
            reach = {WORKGROUP: (WORKGROUP, SUBGROUP), SUBGROUP: (SUBGROUP,)}.get(scope, self._fenced)
            for key in reach if self._bit else self._fenced:
                self._fenced[key] = _set(self._fenced[key], mask, np.int32(now))
        if self._names(semantics, _ACQUIRES):
            for chain, _ in self._chains(scope):
                chain.later(lambda chain=chain: chain.acquire(mask))  # type: ignore[misc]

    def barrier(self, mask: Mask, scope: int, memory_scope: int, semantics: int, now: int) -> None:
        self.fence(mask, memory_scope, semantics, now)
        self._met = _set(self._met, mask, np.int32(now))
        for key in (SUBGROUP,) if scope == SUBGROUP else self._fenced:
            self._passed[key] = _set(self._passed[key], mask, self._fenced[key])
        if scope != SUBGROUP:
            if not self._passed[WORKGROUP].ndim:
                self.horizon = max(self.horizon, int(self._passed[WORKGROUP]))
            for chain, _ in self._chains(0):
                chain.later(lambda chain=chain: chain.barrier(mask))  # type: ignore[misc]

    def atomic(self, atomic: Atomic, now: int) -> None:
        acquires, releases = (self._names(atomic.semantics, order) for order in (_ACQUIRES, _RELEASES))
        for chain, key in self._chains(atomic.scope):
            times = np.int32(now) if releases else self._fenced[key], self._passed[key], self._passed[WORKGROUP]
            chain.any_release |= atomic.writes and bool(times[0].any() or times[1].any())
            chain.later(lambda chain=chain, times=times: chain.atomic(atomic, acquires, *times))  # type: ignore[misc]

    def by_barriers(self, stamps: Array, invocations: Array) -> Array:
        """Whether each stamped access is ordered before what the invocation does now, atomics aside."""
        batch, earlier, times = self._batch, stamps & INVOCATION_BITS, stamps >> TIME_SHIFT
        distance = earlier ^ invocations
        passed = times < np.maximum(_of_lanes(self._passed[WORKGROUP], batch, earlier), self.horizon)
        ordered = (distance == 0) | (passed & (distance >> batch.local_bits == 0))
        if self._passed[SUBGROUP] is not self._passed[WORKGROUP]:
            met = np.minimum(
                _of_lanes(self._passed[SUBGROUP], batch, earlier), _of_lanes(self._met, batch, invocations)
            )
            ordered |= (distance < batch.width) & (times < met)
        return ordered

    def by_atomics(self, stamps: Array, invocations: Array) -> Array:
        local_bits, ordered = self._batch.local_bits, np.zeros(stamps.size, bool)
        apart = (stamps & INVOCATION_BITS ^ invocations) >> local_bits != 0
        for chain, which in ((self._within, ~apart), (self._across, apart)):
            if chain.any_release and which.any():
                ordered[which] = chain.orders(stamps[which], invocations[which], local_bits)
        return ordered
