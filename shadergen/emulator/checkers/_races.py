"""Finds two accesses to one place, at least one of them a write, that nothing orders."""

from array import array
from typing import Literal, NamedTuple

import numpy as np

from shadergen.emulator._events import SUBGROUP, WORKGROUP, Access, Atomic, Fault, Faults, Listener, Reach
from shadergen.emulator._lanes import Batch, Mask
from shadergen.emulator._memory import Memory
from shadergen.emulator._values import Array, Partial, bits_of, data_of, largest, unsigned
from shadergen.emulator.checkers._history import History
from shadergen.emulator.checkers._ordering import STORAGE_BITS, Ordering
from shadergen.emulator.checkers._stamps import INVOCATION_BITS, TIME_SHIFT

_CONFLICTS = {
    "read": ("write", "atomic write"),
    "write": ("write", "read", "atomic write", "atomic read"),
    "atomic read": ("write",),
    "atomic write": ("write", "read"),
}
_VERBS = {"read": "reads", "write": "writes", "atomic read": "atomically reads", "atomic write": "atomically updates"}
_FENCES = {"buffer": "memoryBarrierBuffer()", "image": "memoryBarrierImage()", "shared": "memoryBarrierShared()"}
_HANDOVER = ", and atomics do so only with a release and an acquire at device scope"
_MOST_CO_WRITERS = 256
_SAME_VALUE = "the value is the same either way, so GPUs get it right, though Vulkan does not promise it"


class _Site(NamedTuple):
    """What is the same for every access that an instruction makes."""

    reach: Reach
    scope: int = 0  # of an atomic


class _Conflict(NamedTuple):
    """The current access, and the unordered earlier ones of one kind: an entry for each cell that they share."""

    access: Access
    kind: str
    earlier_kind: str
    positions: Array  # among the access's cells
    cells: Array
    invocations: Array
    stamps: Array

    def only(self, which: Array) -> "_Conflict":
        return _Conflict(*self[:3], *(part[which] for part in self[3:]))


class Races(Listener):
    def __init__(self, faults: Faults, first_guesses: set[int], vulkan_model: bool) -> None:
        self._vulkan_model = vulkan_model
        self._faults, self._first_guesses = faults, first_guesses
        self._orderings = {kind: Ordering(bit) for kind, bit in STORAGE_BITS.items()}
        self._execution = Ordering()
        self._histories: dict[Memory, History] = {}
        self._shared: list[Memory] = []
        self._sites_by_time = array("i", [0])
        self._sites: dict[int, _Site] = {}
        self._has_atomics = self._narrow_atomics = False
        self._co_writers: dict[int, Access] = {}  # by time: the latest stores in which lanes met
        self._reported: set[tuple[int, int, str, str]] = set()

    def _tick(self, site: int = 0) -> int:
        self._sites_by_time.append(site)
        return len(self._sites_by_time) - 1

    def start_batch(self, batch: Batch) -> None:
        self._batch, now = batch, self._tick()
        while self._shared:
            del self._histories[self._shared.pop()]
        for ordering in (*self._orderings.values(), self._execution):
            ordering.start_batch(batch, now)

    def fence(self, mask: Mask, scope: int, semantics: int) -> None:
        now = self._tick()
        for ordering in self._orderings.values():
            ordering.fence(mask, scope, semantics, now)

    def barrier(self, site: int, mask: Mask, scope: int, memory_scope: int, semantics: int) -> None:
        now = self._tick()
        for ordering in (*self._orderings.values(), self._execution):
            ordering.barrier(mask, scope, memory_scope, semantics, now)

    def load(self, access: Access) -> None:
        self._access(access, "read", _CONFLICTS["read"])

    def store(self, access: Access) -> None:
        self._access(access, "write", _CONFLICTS["write"])

    def atomic(self, atomic: Atomic) -> None:
        access, kind = atomic.access, "atomic write" if atomic.writes else "atomic read"
        self._sites[access.site], self._has_atomics = _Site(Reach.DEVICE, atomic.scope), True
        is_shared = access.allocation.kind == "shared"
        self._narrow_atomics |= atomic.scope == SUBGROUP or (atomic.scope == WORKGROUP and not is_shared)
        others: tuple[str, ...] = ()
        if self._narrow_atomics:  # two atomics race if their scope leaves one of them out
            others = ("atomic write", "atomic read") if atomic.writes else ("atomic write",)
        now = self._access(access, kind, (*_CONFLICTS[kind], *others))
        for ordering in self._orderings.values():
            ordering.atomic(atomic, now)

    def _access(self, access: Access, kind: str, conflicts: tuple[str, ...]) -> int:
        storage, now = access.allocation.kind, self._tick(access.site)
        ordering, history = self._orderings[storage], self._histories.get(access.memory)
        if history is None:
            history = self._histories[access.memory] = History(access.memory, ordering)
            if storage == "shared":
                self._shared.append(access.memory)
        if access.site not in self._sites:
            self._sites[access.site] = _Site(access.reach)
        horizon = ordering.horizon if storage == "shared" else 0
        live = [name for name in conflicts if history.tracks[name].latest >= horizon]
        eager = kind == "write" or (kind == "atomic write" and kind in conflicts)
        if live or eager:
            for name in (*live, kind) if eager else live:
                history.catch_up(history.tracks[name])
            cells, invocations = history.cells(access)
            for name in live:
                # A read need not look at a write that the last one replaced: those two were checked already.
                for stamps in history.tracks[name].stamps[: 1 if name == "write" and kind != "write" else 2]:
                    self._check(access, kind, name, cells, invocations, stamps.take(cells), horizon)
        if not eager:
            history.defer(history.tracks[kind], now, access, horizon)
        elif (winners := history.enter(history.tracks[kind], now, cells, invocations)) is not None:
            positions = np.flatnonzero(winners != invocations)
            stamps = winners[positions] | now << TIME_SHIFT
            self._judge(_Conflict(access, kind, kind, positions, cells[positions], invocations[positions], stamps))
            self._co_writers[now] = access
            if len(self._co_writers) > _MOST_CO_WRITERS:
                del self._co_writers[next(iter(self._co_writers))]
        return now

    def _check(
        self,
        access: Access,
        kind: str,
        earlier_kind: str,
        cells: Array,
        invocations: Array,
        stamps: Array,
        horizon: int,
    ) -> None:
        if largest(stamps) >> TIME_SHIFT < max(horizon, 1):
            return
        positions = np.flatnonzero(
            (stamps & INVOCATION_BITS != invocations) & (stamps >= max(horizon, 1) << TIME_SHIFT)
        )
        if positions.size:
            conflict = _Conflict(
                access, kind, earlier_kind, positions, *(a[positions] for a in (cells, invocations, stamps))
            )
            unordered = ~self._orderings[access.allocation.kind].by_barriers(conflict.stamps, conflict.invocations)
            unordered |= self._is_private(access) and "read" not in earlier_kind
            if unordered.any():
                self._judge(conflict.only(unordered))

    def _is_private(self, access: Access) -> bool:
        """Under the Vulkan memory model, no barrier orders an access that lacks NonPrivatePointer."""
        return self._vulkan_model and access.allocation.kind != "shared" and not self._sites[access.site].reach

    def _judge(self, conflict: _Conflict) -> None:
        """Takes the earlier accesses site by site."""
        sites = np.frombuffer(self._sites_by_time, np.int32)[conflict.stamps >> TIME_SHIFT]
        for site in map(int, np.unique(sites)):
            if (conflict.access.site, site, conflict.access.allocation.name, "error") not in self._reported:
                self._judge_pair(conflict.only(sites == site), site)

    def _judge_pair(self, c: _Conflict, earlier_site: int) -> None:
        site, storage = c.access.site, c.access.allocation.kind
        here, there = self._sites[site], self._sites[earlier_site]
        distance = c.stamps & INVOCATION_BITS ^ c.invocations
        apart = distance >> self._batch.local_bits != 0
        if here.scope and there.scope:
            scopes = here.scope, there.scope
            outside = distance >= self._batch.width if SUBGROUP in scopes else apart & (WORKGROUP in scopes)
            c, apart = c.only(outside), apart[outside]
        handed_over = self._orderings[storage].by_atomics(c.stamps, c.invocations)
        if "read" not in c.earlier_kind and min(here.reach, there.reach) < Reach.DEVICE:
            hidden = "atomics order the two, but what one workgroup writes reaches another only if it is `coherent`"
            self._report(c.only(handed_over & apart), earlier_site, "error", hidden)
        c = c.only(~handed_over)
        if here.scope and there.scope:
            return self._report(c, earlier_site, "error", "the scope of the atomics does not include both")
        if {site, earlier_site} & self._first_guesses and (here.scope or there.scope):
            why = "the compare-and-swap that follows corrects a stale value, but Vulkan asks for an atomic load"
            return self._report(c, earlier_site, "warning", why)
        if (c.kind, c.earlier_kind) == ("write", "atomic write"):
            last = self._histories[c.access.memory].tracks["atomic write"].stamps[0].take(c.cells)
            resets = self._orderings[storage].by_barriers(last, c.invocations)
            why = "the last to update it also resets it, which GPUs get right, but Vulkan asks for an atomic store"
            self._report(c.only(resets), earlier_site, "warning", why)
            c = c.only(~resets)
        if not c.cells.size:
            return None
        harmless = self._same_value(c, earlier_site)
        self._report(c.only(harmless), earlier_site, "warning", _SAME_VALUE)
        c = c.only(~harmless)
        if self._is_private(c.access) and "read" not in c.earlier_kind:
            passed = self._orderings[storage].by_barriers(c.stamps, c.invocations)
            why = "under the Vulkan memory model a barrier orders only what is `coherent` or `workgroupcoherent`"
            self._report(c.only(passed), earlier_site, "error", why)
            c = c.only(~passed)
        in_order = self._execution.by_barriers(c.stamps, c.invocations)
        unnamed = f"a barrier lies between them, but it does not name this storage: put {_FENCES[storage]} before it"
        self._report(c.only(in_order), earlier_site, "warning" if "read" in c.earlier_kind else "error", unnamed)
        return self._report(c.only(~in_order), earlier_site, "error", "")

    def _same_value(self, c: _Conflict, earlier_site: int) -> Array:
        """Where the order of the two accesses cannot change what either sees or leaves."""
        access = c.access
        if c.kind == "read" and c.earlier_kind == "write":  # the reader itself may have written that value too
            wrote, times = np.zeros(c.cells.size, bool), c.stamps >> TIME_SHIFT
            for time in self._co_writers.keys() & set(np.unique(times).tolist()):
                cells, invocations = self._histories[access.memory].cells(self._co_writers[time])
                then = np.isin(c.cells << TIME_SHIFT | c.invocations, cells << TIME_SHIFT | invocations)
                wrote |= then & (times == time)
            return wrote
        if c.kind != "write" or c.earlier_kind == "atomic write":
            return np.zeros(c.cells.size, bool)
        cells = self._histories[access.memory].cells(access)[0]
        lanes = c.positions // (cells.size // access.mask.count)
        rivals = np.searchsorted(access.invocations, c.stamps & INVOCATION_BITS)
        is_simultaneous = c.stamps[0] >> TIME_SHIFT == len(self._sites_by_time) - 1
        same, held = np.ones(lanes.size, bool), access.memory.load(access.base, access.varying, access.layout)
        for new, old in zip(access.values, held, strict=True):
            given = access.mask.pick(unsigned(data_of(new)))
            if is_simultaneous:
                same &= (given[lanes] == given[rivals]) & (access.offsets[lanes] == access.offsets[rivals])
            else:
                same &= given[lanes] == access.mask.pick(unsigned(data_of(old)))[lanes]
                same &= type(old) is not Partial or access.mask.pick(bits_of(old) == bits_of(new))[lanes]
        return same

    def _report(self, c: _Conflict, earlier_site: int, severity: Literal["error", "warning"], why: str) -> None:
        allocation, batch = c.access.allocation, self._batch
        if not c.cells.size or (key := (c.access.site, earlier_site, allocation.name, severity)) in self._reported:
            return
        self._reported.add(key)
        later, earlier = int(c.invocations[0]), int(c.stamps[0] & INVOCATION_BITS)
        offset = (int(c.cells[0]) << self._histories[c.access.memory].shift) % c.access.memory.size
        if (later ^ earlier) >> batch.local_bits:
            other = f"{batch.invocation(earlier)} of {batch.workgroup(earlier)}"
            why = why or "no barrier orders workgroups" + (_HANDOVER if self._has_atomics else "")
        else:
            other, why = batch.invocation(earlier), why or "no barrier lies between them"
        message = (
            f"race on {allocation.describe(max(offset - allocation.start, 0))}: {batch.invocation(later)} of "
            f"{batch.workgroup(later)} {_VERBS[c.kind]} it, and {other} {_VERBS[c.earlier_kind]} it; {why}"
        )
        role = f"the other invocation {_VERBS[c.earlier_kind]} it"
        self._faults.add(Fault("race", message, c.access.site, severity, (allocation.name,), earlier_site, role))
