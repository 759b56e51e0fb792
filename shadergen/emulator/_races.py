"""Finds accesses to one shared variable that no barrier orders.

Lanes run in lockstep here, which would hide a missing barrier as well as any GPU does. So each
cell remembers who has touched it since the last barrier.
"""

from collections.abc import Callable

import numpy as np

from shadergen.emulator._faults import Fault
from shadergen.emulator._lanes import Batch
from shadergen.emulator._values import Array

_NOBODY = np.iinfo(np.intp).max
_DEFERRED_LANES = 1 << 22


class _Accesses:
    """For each cell, the lowest and highest lane that made one kind of access."""

    def __init__(self, verb: str, cells: int, width: int) -> None:
        self.verb, self._shift = verb, width.bit_length() - 1
        self.low, self.high = np.full(cells, _NOBODY), np.full(cells, -1)
        self.any = False
        # Where one subgroup made them all, and has since passed a subgroup barrier.
        self._released: Array | None = None

    def add(self, lanes: Array, cells: Array) -> None:
        if self._released is not None:
            superseded = cells[self._ordered(lanes, cells)]
            self.low[superseded], self.high[superseded] = _NOBODY, -1
            self._released[cells] = False
        np.minimum.at(self.low, cells, lanes)
        np.maximum.at(self.high, cells, lanes)
        self.any = True

    def _ordered(self, lanes: Array, cells: Array) -> Array:
        assert self._released is not None
        ordered: Array = self._released[cells] & (self.high[cells] >> self._shift == lanes >> self._shift)
        return ordered

    def by_others(self, lanes: Array, cells: Array, *, unless_among: bool = False) -> Array:
        """Which lanes are not ordered after these accesses. Lanes within their span may be let off."""
        low, high = self.low.take(cells), self.high.take(cells)
        unordered: Array = (
            (high >= 0) & ((lanes < low) | (lanes > high)) if unless_among else (low < lanes) | (high > lanes)
        )
        return unordered if self._released is None else unordered & ~self._ordered(lanes, cells)

    def clear(self, groups: Array) -> None:
        if self.any:
            self.low.reshape(groups.size, -1)[groups], self.high.reshape(groups.size, -1)[groups] = _NOBODY, -1
            self.any = not groups.all()
            if self._released is not None:
                self._released.reshape(groups.size, -1)[groups] = False

    def release(self, subgroups: Array) -> None:
        if self.any:
            owner = self.high >> self._shift
            released = (self.low >> self._shift == owner) & subgroups[owner]
            self._released = released if self._released is None else self._released | released


class Races:
    def __init__(self, batch: Batch, cells_a_group: int, describe: Callable[[int], str]) -> None:
        self._batch, self._describe = batch, describe
        self._all = [
            _Accesses(verb, cells_a_group * len(batch.groups), batch.width)
            for verb in ("read", "wrote", "atomically updated")
        ]
        self._reads, self._writes, self._atomics = self._all
        # Reads matter only if a write follows before the next barrier, so they are recorded late.
        self._deferred: list[tuple[Array, Array]] = []

    def read(self, lanes: Array, cells: Array) -> None:
        # Several writers are all allowed to have written the same value, and each may read it back.
        self._check("reads", lanes, cells, self._writes, unless_among=True)
        self._check("reads", lanes, cells, self._atomics)
        self._deferred.append((lanes, cells))
        if len(self._deferred) * max(self._batch.size, 1024) > _DEFERRED_LANES:
            self._record_reads()

    def write(self, lanes: Array, cells: Array, changes: Array, overwritten: Array) -> None:
        """`changes` marks lanes that write a new value; `overwritten`, those whose value another replaced."""
        self._record_reads()
        self._check("writes", lanes, cells, self._reads, changes)
        self._check("writes", lanes, cells, self._atomics)
        self._check("writes", lanes, cells, self._writes, changes)
        self._writes.add(lanes, cells)
        if overwritten.any():
            self._check("writes", lanes, cells, self._writes, overwritten)

    def atomic(self, lanes: Array, cells: Array) -> None:
        self._record_reads()
        self._check("atomically updates", lanes, cells, self._reads)
        self._check("atomically updates", lanes, cells, self._writes)
        self._atomics.add(lanes, cells)

    def atomic_read(self, lanes: Array, cells: Array) -> None:
        self._check("atomically reads", lanes, cells, self._writes, unless_among=True)

    def barrier(self, groups: Array) -> None:
        """`groups` marks the workgroups that pass it."""
        if groups.all():
            self._deferred.clear()
        self._record_reads()
        for accesses in self._all:
            accesses.clear(groups)

    def subgroup_barrier(self, subgroups: Array) -> None:
        self._record_reads()
        for accesses in self._all:
            accesses.release(subgroups)

    def _record_reads(self) -> None:
        for lanes, cells in self._deferred:
            self._reads.add(lanes, cells)
        self._deferred.clear()

    def _check(
        self,
        verb: str,
        lanes: Array,
        cells: Array,
        earlier: _Accesses,
        only: Array | None = None,
        *,
        unless_among: bool = False,
    ) -> None:
        if not earlier.any:
            return
        racing = earlier.by_others(lanes, cells, unless_among=unless_among)
        if (racing := racing if only is None else racing & only).any():
            lane, cell = lanes[np.argmax(racing)], cells[np.argmax(racing)]
            other = earlier.low[cell] if earlier.low[cell] != lane else earlier.high[cell]
            raise Fault(
                f"race on shared {self._describe(cell)}: {self._batch.who(lane)} {verb} it, "
                f"and {self._batch.invocation(other)} {earlier.verb} it with no barrier between"
            )
