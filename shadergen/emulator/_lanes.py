"""A batch of workgroups laid out as lanes, and masks over them."""

import math
from functools import cached_property

import numpy as np

from shadergen.emulator._faults import Unsupported
from shadergen.emulator._values import Array, Value, columns

Triple = tuple[int, int, int]
_LANE_MASKS = {"Eq": np.equal, "Ge": np.greater_equal, "Gt": np.greater, "Le": np.less_equal, "Lt": np.less}


class Mask:
    """The lanes that are executing."""

    def __init__(self, bits: Array, count: int | None = None) -> None:
        self.bits = bits
        self.count = int(np.count_nonzero(bits)) if count is None else count
        self.full = self.count == bits.size

    @cached_property
    def lanes(self) -> Array:
        return np.flatnonzero(self.bits)

    def pick(self, array: Array) -> Array:
        """The active lanes' elements; the one element if all lanes agree."""
        return array if self.full or array.size == 1 else array.take(self.lanes)

    def spread(self, picked: Array) -> Array:
        """The inverse of `pick`."""
        if self.full or picked.size == 1:
            return picked
        array = np.zeros(self.bits.size, picked.dtype)
        array[self.lanes] = picked
        return array

    def split(self, condition: Array) -> tuple["Mask | None", "Mask | None"]:
        """The lanes for which the condition holds, and the others."""
        if condition.size == 1:
            return (self, None) if condition[0] else (None, self)
        taken = Mask(condition if self.full else self.bits & condition)
        if taken.count in (0, self.count):
            return (self, None) if taken.count else (None, self)
        return taken, Mask(self.bits ^ taken.bits, self.count - taken.count)


def ballot(bits: Array) -> Value:
    """Rows of up to 128 booleans as a uvec4."""
    padded = np.zeros((len(bits), 128), bool)
    padded[:, : bits.shape[1]] = bits
    return columns(np.packbits(padded, axis=1, bitorder="little").view("<u4"))


class Batch:
    """Each workgroup takes a whole number of subgroups, filled in order of gl_LocalInvocationIndex."""

    def __init__(self, groups: range, grid: Triple, local_size: Triple, width: int) -> None:
        self.groups, self.grid, self.local_size, self.width = groups, grid, local_size, width
        self.invocations = math.prod(local_size)
        self.group_lanes = -(-self.invocations // width) * width
        self.size = len(groups) * self.group_lanes
        self.group = np.repeat(np.arange(len(groups)), self.group_lanes)
        self._local = np.tile(np.arange(self.group_lanes, dtype=np.uint32), len(groups))
        self.everyone = Mask(self._local < self.invocations)

    @cached_property
    def lane(self) -> Array:
        """gl_SubgroupInvocationID."""
        return self._local & np.uint32(self.width - 1)

    def _workgroup_id(self) -> Value:
        ids = np.unravel_index(np.arange(self.groups.start, self.groups.stop), self.grid[::-1])[::-1]
        # An id that the whole batch shares stays one element, and so does all that is computed from it.
        return tuple((id[:1] if (id == id[0]).all() else id.repeat(self.group_lanes)).astype(np.uint32) for id in ids)

    def _local_id(self) -> Value:
        x, y, z = self.local_size
        ids = self._local % x, self._local // x % y, self._local // (x * y)
        return tuple(id if size > 1 else id[:1] for id, size in zip(ids, (x, y, z), strict=True))

    def builtin(self, name: str) -> Value:
        match name:
            case "NumWorkgroups":
                return columns(np.array([self.grid], np.uint32))
            case "WorkgroupId":
                return self._workgroup_id()
            case "LocalInvocationId":
                return self._local_id()
            case "GlobalInvocationId":
                axes = zip(self._workgroup_id(), self.local_size, self._local_id(), strict=True)
                return tuple(group * np.uint32(size) + local for group, size, local in axes)
            case "LocalInvocationIndex":
                return self._local
            case "SubgroupSize":
                return np.array([self.width], np.uint32)
            case "NumSubgroups":
                return np.array([self.group_lanes // self.width], np.uint32)
            case "SubgroupId":
                return self._local // np.uint32(self.width)
            case "SubgroupLocalInvocationId":
                return self.lane
        if compare := _LANE_MASKS.get(name.removeprefix("Subgroup").removesuffix("Mask")):
            return ballot(compare(np.arange(self.width), self.lane[:, None]))
        raise Unsupported(f"the emulator does not implement the built-in {name}")

    def invocation(self, lane: int) -> str:
        return "invocation ({}, {}, {})".format(*np.unravel_index(self._local[lane], self.local_size[::-1])[::-1])

    def workgroup(self, lane: int) -> str:
        return "workgroup ({}, {}, {})".format(*np.unravel_index(self.groups[self.group[lane]], self.grid[::-1])[::-1])

    def who(self, lane: int) -> str:
        return f"{self.invocation(lane)} of {self.workgroup(lane)}"
