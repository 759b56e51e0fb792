"""Finds undefined values that pick an address or a branch, or that stay in an output."""

from collections.abc import Sequence

import numpy as np

from shadergen.emulator._events import STORED, Access, Atomic, Fault, Listener, Origin
from shadergen.emulator._lanes import Mask
from shadergen.emulator._machine import Record
from shadergen.emulator._memory import Memory
from shadergen.emulator._pointers import Allocation
from shadergen.emulator._values import Array, Partial


class Undefined(Listener):
    """A finding stands where the value was born. Its other site is where the value does harm."""

    def __init__(self, record: Record, allocations: Sequence[Allocation]) -> None:
        self._record, self._allocations = record, allocations
        self._stores: dict[tuple[Memory, int], int] = {}  # by origin, 0 for defined values: a site that stored one
        self._seen: set[tuple[int, int]] = set()

    def _origin(self, number: int) -> Origin:
        return list(self._record.origins)[number - 1]

    def _report(self, origin: Origin, harm: str, site: int | None, role: str, name: str = "") -> None:
        source = f"{origin.what} ({origin.name})" if origin.name else origin.what
        names = tuple(dict.fromkeys(filter(None, (origin.name, name))))
        message = f"an undefined value {harm}; it comes from {source}"
        self._record.faults.add(Fault("undefined", message, origin.site, "error", names, site, role, origin.what))

    def decides(self, site: int, mask: Mask, what: str, value: Partial) -> None:
        lane = mask.first(value.bits != 0)
        if (site, number := int(mask.batch.at(value.origin, lane))) not in self._seen:
            self._seen.add((site, number))
            self._report(self._origin(number), f"decides {what} in {mask.batch.who(lane)}", site, f"it decides {what}")

    def store(self, access: Access) -> None:
        if access.allocation.resource:
            self._stores.setdefault((access.memory, 0), access.site)
            for value in access.values:
                if type(value) is Partial:
                    origins = access.mask.pick(value.origin * (value.bits != 0))
                    self._stores.update(
                        ((access.memory, int(number)), access.site) for number in np.unique(origins) if number
                    )

    def atomic(self, atomic: Atomic) -> None:
        if atomic.writes:
            self.store(atomic.access)

    def end_dispatch(self) -> None:
        for resource, allocation in {a.resource: a for a in self._allocations}.items():
            memory = allocation.memory
            if resource and resource.output is not False and isinstance(memory, Memory):
                undefined, span = memory.storage.undefined, slice(allocation.start, allocation.end)
                origins = memory.origins[span] if memory.origins is not None else np.uint16(0)
                counted = origins != 0 if resource.may_stay_unwritten else resource.output
                if undefined is not None and np.any(counted) and undefined[span].any():
                    bad = (undefined[span] != 0) & counted
                    self._check_output(allocation, memory, bad, origins, resource.itemsize)
                    if resource.may_stay_unwritten:  # so that a later dispatch does not report it again
                        undefined[span][bad] = 0

    def _check_output(self, allocation: Allocation, memory: Memory, bad: Array, origins: Array, size: int) -> None:
        for number in map(int, np.unique(origins[bad]) if origins.ndim else [0] * bool(bad.any())):
            found = bad & (origins == number)
            count = np.count_nonzero(found.reshape(-1, size).any(axis=1))
            where = allocation.describe(int(found.argmax()))
            share = f"{count} of {found.size // size} elements"
            if number:
                site = self._stores.get((memory, number))
                self._report(self._origin(number), f"reaches {where} ({share})", site, STORED, allocation.name)
            else:
                site, message = self._stores.get((memory, 0), 0), f"{where} is never written ({share})"
                self._record.faults.add(Fault("undefined", message, site, names=(allocation.name,), cause="unwritten"))
