"""Remembers, for each cell of one memory, who accessed it last and how."""

import numpy as np

from shadergen.emulator._events import Access
from shadergen.emulator._memory import Memory
from shadergen.emulator._values import Array
from shadergen.emulator.checkers._ordering import Ordering
from shadergen.emulator.checkers._stamps import INVOCATION_BITS, TIME_SHIFT

_MOST_DEFERRED_LANES = 4 << 20
_ACCESS_OVERHEAD = 256  # keeping an access takes as much memory as this many lanes' offsets


class Track:
    """The accesses of one kind. Each cell keeps the last stamp, and of the others the one most likely to race."""

    def __init__(self) -> None:
        self.stamps: list[Array] = []  # the last, then the other once a cell has two
        self.latest = -1  # the time of the last access
        self.deferred: list[tuple[int, Access]] = []
        self.deferred_lanes = 0


class History:
    """A cell is the largest unit that no access has split so far.

    Most reads are followed by a barrier before any write, so an access is entered only when something asks for it.
    """

    def __init__(self, memory: Memory, ordering: Ordering) -> None:
        self.memory, self._ordering = memory, ordering
        self.tracks = {kind: Track() for kind in ("write", "read", "atomic write", "atomic read")}
        self.shift = 4  # a cell has 1 << shift bytes

    def cells(self, access: Access) -> tuple[Array, Array]:
        """Every cell that the access touches, and the invocation that touches it. Each lane's cells are adjacent."""
        offsets, layout = access.offsets, access.layout
        spans = [(0, layout.extent)] if layout.is_dense else [(at, dtype.itemsize) for at, dtype in layout.scalars]
        if 1 << self.shift > layout.smallest:
            sizes = int(np.bitwise_or.reduce(offsets)) | int(np.bitwise_or.reduce(spans, axis=None))
            self._split(max(sizes & -sizes, layout.smallest).bit_length() - 1)
        steps = [cell for at, size in spans for cell in range(at >> self.shift, at + size >> self.shift)]
        if steps == [0]:
            return offsets >> self.shift, access.invocations
        return np.add.outer(offsets >> self.shift, steps).reshape(-1), access.invocations.repeat(len(steps))

    def _split(self, shift: int) -> None:
        if shift < self.shift:
            for track in self.tracks.values():
                track.stamps = [stamps.repeat(1 << self.shift - shift) for stamps in track.stamps]
            self.shift = shift

    def defer(self, track: Track, now: int, access: Access, horizon: int) -> None:
        """Keeps the access for `catch_up`. Those from before `horizon` can no longer race, and are dropped."""
        if track.latest < horizon:
            track.deferred, track.deferred_lanes = [], 0
        track.deferred.append((now, access))
        offsets = 0 if access.varying is None else access.varying.size
        track.deferred_lanes += _ACCESS_OVERHEAD + access.mask.bits.size // 8 + offsets
        track.latest = now
        if track.deferred_lanes > _MOST_DEFERRED_LANES:
            self.catch_up(track)

    def catch_up(self, track: Track) -> None:
        while track.deferred:
            time, access = track.deferred.pop(0)
            self.enter(track, time, *self.cells(access))
        track.deferred_lanes = 0

    def enter(self, track: Track, time: int, cells: Array, invocations: Array) -> Array | None:
        """If lanes meet in a cell, returns for each entry of `cells` the last invocation there."""
        if not track.stamps:
            track.stamps = [np.zeros(-(-self.memory.storage.data.size >> self.shift) + 1, np.int64)]
        last, stamps = track.stamps[0], invocations | time << TIME_SHIFT
        before = last.take(cells)
        last[cells] = stamps
        final = last.take(cells)
        track.latest = max(track.latest, time)
        meet = bool(np.count_nonzero(final != stamps))
        rivals = [before] if self._has_rivals(before, final) else []
        if meet:
            last[cells[::-1]] = stamps[::-1]
            rivals.append(last.take(cells))
            last[cells] = final
        if rivals:
            self._keep_farthest(track, cells, final & INVOCATION_BITS, rivals)
        return final & INVOCATION_BITS if meet else None

    def _has_rivals(self, before: Array, final: Array) -> bool:
        return bool(np.count_nonzero(before) and np.count_nonzero(self._distance(before, final & INVOCATION_BITS)))

    def _distance(self, stamps: Array, invocations: Array) -> Array:
        """Larger for another workgroup than for another subgroup, and 0 for what is ordered or absent."""
        apart = (stamps != 0) & ~self._ordering.by_barriers(stamps, invocations)
        return (stamps & INVOCATION_BITS ^ invocations) * apart

    def _keep_farthest(self, track: Track, cells: Array, invocations: Array, rivals: list[Array]) -> None:
        if len(track.stamps) == 1:
            track.stamps.append(np.zeros_like(track.stamps[0]))
        best = track.stamps[1].take(cells)
        farthest = self._distance(best, invocations)
        for rival in rivals:
            distance = self._distance(rival, invocations)
            best = np.where((distance >= farthest) & (distance != 0), rival, best)
            farthest = np.maximum(distance, farthest)
        track.stamps[1][cells] = best
