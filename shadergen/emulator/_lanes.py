"""A batch of workgroups laid out as lanes, and masks over them."""

import math
from functools import cached_property

import numpy as np

from shadergen.emulator._errors import unsupported
from shadergen.emulator._values import Array, Value, unstacked

Triple = tuple[int, int, int]
_LANE_MASKS = {"Eq": np.equal, "Ge": np.greater_equal, "Gt": np.greater, "Le": np.less_equal, "Lt": np.less}
BUILTINS = {
    "NumWorkgroups", "WorkgroupId", "LocalInvocationId", "GlobalInvocationId", "LocalInvocationIndex", "SubgroupSize",
    "NumSubgroups", "SubgroupId", "SubgroupLocalInvocationId", *(f"Subgroup{name}Mask" for name in _LANE_MASKS),
}  # fmt: skip


class Mask:
    """The lanes that are executing. `bits` broadcasts to the batch's shape, as values do."""

    def __init__(self, batch: "Batch", bits: Array, count: int | None = None) -> None:
        self.batch, self.bits = batch, bits
        self.count = int(np.count_nonzero(bits)) * (batch.size // bits.size) if count is None else count
        self.full = self.count == batch.size

    @cached_property
    def lanes(self) -> Array:
        """The active lanes, numbered through the whole batch."""
        return self.batch.numbers if self.full else self.batch.flat(self.bits).nonzero()[0]

    def pick(self, array: Array) -> Array:
        """The array's element for each active lane."""
        flat = self.batch.flat(array)
        return flat if self.full else flat.take(self.lanes)

    def spread(self, picked: Array) -> Array:
        """The inverse of `pick`."""
        if not self.full:
            picked, active = np.zeros(self.batch.size, picked.dtype), picked
            picked[self.lanes] = active
        return picked.reshape(self.batch.shape)

    def any(self, condition: Array) -> bool:
        """Whether it holds in an active lane."""
        return bool(np.count_nonzero(condition) and (self.full or np.count_nonzero(condition & self.bits)))

    def first(self, condition: Array) -> int:
        """The first active lane in which it holds."""
        return int(self.batch.flat(condition & self.bits).argmax())

    def split(self, condition: Array) -> tuple["Mask | None", "Mask | None"]:
        """The lanes for which the condition holds, and the others."""
        if not condition.ndim:
            return (self, None) if condition else (None, self)
        taken = Mask(self.batch, condition if self.full else self.bits & condition)
        if taken.count in (0, self.count):
            return (self, None) if taken.count else (None, self)
        return taken, Mask(self.batch, self.bits ^ taken.bits, self.count - taken.count)

    def __or__(self, other: "Mask") -> "Mask":
        """The union of two masks that share no lane."""
        count, everyone = self.count + other.count, self.batch.everyone
        return everyone if count == everyone.count else Mask(self.batch, self.bits | other.bits, count)


def ballot(bits: Array) -> Value:
    """Up to 128 booleans along the last axis, as a uvec4."""
    padded = np.zeros((*bits.shape[:-1], 128), bool)
    padded[..., : bits.shape[-1]] = bits
    return unstacked(np.packbits(padded, axis=-1, bitorder="little").view("<u4"))


class Batch:
    """Each workgroup takes a whole number of subgroups, filled in order of gl_LocalInvocationIndex."""

    def __init__(self, groups: range, grid: Triple, local_size: Triple, width: int) -> None:
        self.groups, self.grid, self.local_size, self.width = groups, grid, local_size, width
        self.invocations = math.prod(local_size)
        self.group_lanes = -(-self.invocations // width) * width
        self.size = len(groups) * self.group_lanes
        self.shape = (len(groups), self.group_lanes) if len(groups) > 1 else (self.group_lanes,)
        self._local = np.arange(self.group_lanes, dtype=np.uint32)
        self.lane = self._local & np.uint32(width - 1)  # gl_SubgroupInvocationID
        self.subgroup_starts = (self._local - self.lane).astype(np.intp)
        self.everyone = Mask(self, self._local < self.invocations)
        # An invocation's number in the whole dispatch has its workgroup above this many bits.
        self.local_bits = (self.group_lanes - 1).bit_length()

    @cached_property
    def numbers(self) -> Array:
        return np.arange(self.size)

    @cached_property
    def invocation_numbers(self) -> Array:
        """For each lane of the batch, its invocation's number in the dispatch."""
        return ((np.arange(self.groups.start, self.groups.stop)[:, None] << self.local_bits) + self._local).reshape(-1)

    def flat(self, array: Array) -> Array:
        """One element for each lane of the batch."""
        if array.shape != self.shape:
            array, narrow = np.empty(self.shape, array.dtype), array
            array[...] = narrow
        return array.reshape(-1)

    def at(self, array: Array, lane: int) -> Array:
        return np.broadcast_to(array, self.shape).flat[lane]

    def _workgroup_id(self) -> Value:
        ids = np.unravel_index(np.arange(self.groups.start, self.groups.stop), self.grid[::-1])[::-1]
        return tuple(np.uint32(id[0]) if (id == id[0]).all() else id.astype(np.uint32)[:, None] for id in ids)

    def _local_id(self) -> Value:
        x, y, z = self.local_size
        ids = self._local % x, self._local // x % y, self._local // (x * y)
        return tuple(id if size > 1 else id[0] for id, size in zip(ids, (x, y, z), strict=True))

    def builtin(self, name: str) -> Value:
        match name:
            case "NumWorkgroups":
                return tuple(map(np.uint32, self.grid))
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
                return np.uint32(self.width)
            case "NumSubgroups":
                return np.uint32(self.group_lanes // self.width)
            case "SubgroupId":
                return self._local // np.uint32(self.width)
            case "SubgroupLocalInvocationId":
                return self.lane
        if compare := _LANE_MASKS.get(name.removeprefix("Subgroup").removesuffix("Mask")):
            return ballot(compare(np.arange(self.width), self.lane[:, None]))
        raise unsupported(f"the built-in {name}")

    def invocation(self, number: int) -> str:
        """`number` counts through the whole dispatch, as in `invocation_numbers`."""
        local = number & (1 << self.local_bits) - 1
        return "invocation ({}, {}, {})".format(*np.unravel_index(local, self.local_size[::-1])[::-1])

    def workgroup(self, number: int) -> str:
        return "workgroup ({}, {}, {})".format(*np.unravel_index(number >> self.local_bits, self.grid[::-1])[::-1])

    def who(self, lane: int) -> str:
        number = int(self.invocation_numbers[lane])
        return f"{self.invocation(number)} of {self.workgroup(number)}"
