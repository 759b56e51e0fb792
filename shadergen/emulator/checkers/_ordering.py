"""Which accesses Vulkan's memory model orders before which, through barriers and through atomics."""

import numpy as np

from shadergen.emulator._events import INVOCATION, SUBGROUP, WORKGROUP, Atomic
from shadergen.emulator._lanes import Batch, Mask
from shadergen.emulator._values import Array
from shadergen.emulator.checkers._handovers import Handovers
from shadergen.emulator.checkers._stamps import INVOCATION_BITS, TIME_SHIFT, times_of

# Of SPIR-V's memory semantics.
STORAGE_BITS = {"buffer": 0x40, "shared": 0x100, "image": 0x800}
_ACQUIRES, _RELEASES = 0x2 | 0x8 | 0x10, 0x4 | 0x8 | 0x10
_NEVER = np.int32(0)
_WHOLE_DEVICE = 0  # stands for every scope that is wider than a workgroup


def _updated(times: Array, mask: Mask, new: Array) -> Array:
    return new if mask.count == mask.batch.everyone.count else np.where(mask.bits, new, times)


class Ordering:
    """The order of accesses to one kind of storage. With no `storage_bit`, the order of execution alone.

    Each array of times has an entry for each lane of the batch, and broadcasts as values do.
    """

    def __init__(self, storage_bit: int = 0) -> None:
        self._bit = storage_bit
        self._across = Handovers()  # between workgroups, whereas `_within` is for those inside one

    def start_batch(self, batch: Batch, now: int) -> None:
        self._batch, self._within = batch, Handovers()
        self.horizon = now  # within a workgroup, every access before this is ordered before all that follow
        # By scope: the lane's last release fence that reached so far.
        self._fenced: dict[int, Array] = dict.fromkeys((_WHOLE_DEVICE, WORKGROUP, SUBGROUP), _NEVER)
        self._passed = dict(self._fenced)  # the same, as of the last barrier that could pass it on
        self._last_barrier = _NEVER  # when each lane last met the rest of its subgroup

    def _applies(self, semantics: int, order: int) -> bool:
        """Whether the semantics name this storage, and one of the bits of `order`."""
        return not self._bit or bool(semantics & self._bit and semantics & order)

    def _chains(self, scope: int) -> list[tuple[Handovers, int]]:
        """Those that an operation of this scope takes part in, each with its key in `_fenced`."""
        if not self._bit or scope == INVOCATION:
            return []
        if scope in (WORKGROUP, SUBGROUP):
            return [(self._within, WORKGROUP)]
        return [(self._within, WORKGROUP), (self._across, _WHOLE_DEVICE)]

    def fence(self, mask: Mask, scope: int, semantics: int, now: int) -> None:
        if self._applies(semantics, _RELEASES) and (scope != INVOCATION or not self._bit):
            reach = {WORKGROUP: (WORKGROUP, SUBGROUP), SUBGROUP: (SUBGROUP,)}.get(scope, self._fenced)
            for key in reach if self._bit else self._fenced:
                self._fenced[key] = _updated(self._fenced[key], mask, np.int32(now))
        if self._applies(semantics, _ACQUIRES):
            for chain, _ in self._chains(scope):
                chain.later(lambda chain=chain: chain.acquire(mask))  # type: ignore[misc]

    def barrier(self, mask: Mask, scope: int, memory_scope: int, semantics: int, now: int) -> None:
        self.fence(mask, memory_scope, semantics, now)
        self._last_barrier = _updated(self._last_barrier, mask, np.int32(now))
        for key in (SUBGROUP,) if scope == SUBGROUP else self._fenced:
            self._passed[key] = _updated(self._passed[key], mask, self._fenced[key])
        if scope != SUBGROUP:
            if not self._passed[WORKGROUP].ndim:
                self.horizon = max(self.horizon, int(self._passed[WORKGROUP]))
            for chain, _ in self._chains(_WHOLE_DEVICE):
                chain.later(lambda chain=chain: chain.barrier(mask))  # type: ignore[misc]

    def atomic(self, atomic: Atomic, now: int) -> None:
        acquires, releases = (self._applies(atomic.semantics, order) for order in (_ACQUIRES, _RELEASES))
        for chain, key in self._chains(atomic.scope):
            times = np.int32(now) if releases else self._fenced[key], self._passed[key], self._passed[WORKGROUP]
            chain.any_release |= atomic.writes and bool(times[0].any() or times[1].any())
            chain.later(lambda chain=chain, times=times: chain.atomic(atomic, acquires, *times))  # type: ignore[misc]

    def by_barriers(self, stamps: Array, invocations: Array) -> Array:
        """Whether each stamped access is ordered before what the invocation does now, atomics aside."""
        batch, earlier, times = self._batch, stamps & INVOCATION_BITS, stamps >> TIME_SHIFT
        distance = earlier ^ invocations
        passed = times < np.maximum(times_of(self._passed[WORKGROUP], batch, earlier), self.horizon)
        ordered = (distance == 0) | (passed & (distance >> batch.local_bits == 0))
        if self._passed[SUBGROUP] is not self._passed[WORKGROUP]:
            met = np.minimum(
                times_of(self._passed[SUBGROUP], batch, earlier), times_of(self._last_barrier, batch, invocations)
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
