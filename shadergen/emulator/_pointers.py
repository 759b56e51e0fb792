"""Pointers: an allocation, and an offset into it for each lane."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shadergen.emulator._errors import unsupported
from shadergen.emulator._layouts import Layout
from shadergen.emulator._memory import Memory
from shadergen.emulator._private import PrivateMemory
from shadergen.emulator._resources import Resource
from shadergen.emulator._values import Array, Partial, Value, merge, unsigned
from shadergen.manifest import Member


@dataclass(eq=False)
class Allocation:
    """One variable or resource: the part of `memory` from `start` to `end`."""

    name: str
    kind: str  # buffer, image, shared, push or private
    memory: Memory | PrivateMemory
    start: int
    end: int
    layout: Layout | None = None  # None for an image, or a buffer that is reached by its address
    resource: Resource | None = None
    members: Sequence[Member] = ()
    coherent: bool = False
    plain_members: frozenset[int] = frozenset()  # in a block of which only some members are coherent, the others
    is_block: bool = False

    def merged(self, where: Array, old: "Allocation") -> "Allocation":
        raise unsupported("a choice between two images")

    def describe(self, offset: int) -> str:
        """Names the scalar at an offset from the allocation's start, such as `tile[3][1]`."""
        if self.resource and self.resource.format:
            texel = offset // (self.resource.format.channels * self.resource.format.dtype.itemsize)
            position = np.unravel_index(texel, self.resource.extent[::-1])[::-1]
            return f"{self.name} at texel ({', '.join(map(str, position))})"
        steps: list[tuple[bool, int]] = []
        layout = self.layout
        while layout and layout.dtype is None:
            if layout.element:
                steps.append((False, offset // layout.stride))
                offset, layout = offset % layout.stride, layout.element
            else:
                starts = [at for at, _ in layout.members]
                number = starts.index(max((at for at in starts if at <= offset), default=starts[0]))
                steps.append((True, number))
                offset, layout = offset - layout.members[number][0], layout.members[number][1]
        return self.spell(steps) if self.layout else f"byte {offset} of {self.name}"

    def spell(self, steps: Sequence[tuple[bool, int]]) -> str:
        """`steps` has, for each level, whether it picks a member, and the number of the member or element."""
        text, members = self.name, self.members
        for depth, (is_member, number) in enumerate(steps):
            if not is_member:
                text += f"[{number}]"
                continue
            member = members[number] if number < len(members) else None
            name, members = (member.name, member.members) if member else (f"member{number}", ())
            if depth == 0 and self.kind == "push":
                text = name
            elif not (depth == 0 and self.is_block and self.layout and len(self.layout.members) == 1):
                text += f".{name}"  # a block with one member goes by that member's name
        return text


class Level(NamedTuple):
    """One index of an access chain, as lowering knows it."""

    is_member: bool
    number: int | None  # None if it is known only at run time
    length: int = 0  # 0 for a runtime array
    stride: int = 0


# For each access chain that led to a pointer: its levels, and the values of those known only at run time.
Trail = tuple[tuple[tuple[Level, ...], list[Value]], ...]


class Pointer:
    """It points at `base + varying`, and `varying` is at most `reach`.

    Merely forming a stray pointer is harmless, so that only makes it `suspect`. Using it reports the fault.
    """

    __slots__ = ("allocation", "base", "reach", "suspect", "trail", "varying")

    def __init__(
        self,
        allocation: Allocation,
        base: int,
        varying: Array | None = None,
        reach: int = 0,
        trail: Trail = (),
        suspect: bool = False,
    ) -> None:
        self.allocation, self.base, self.varying, self.reach = allocation, base, varying, reach
        self.trail, self.suspect = trail, suspect

    @property
    def offsets(self) -> Array:
        return np.intp(self.base) if self.varying is None else self.varying + self.base

    def indices(self) -> list[tuple[Level, Value]]:
        """Each level that led here, with its index."""
        found = []
        for levels, values in self.trail:
            given = iter(values)
            found += [(level, next(given) if level.number is None else np.int64(level.number)) for level in levels]
        return found

    def is_coherent(self) -> bool:
        if not self.allocation.plain_members or not self.trail:
            return self.allocation.coherent
        levels, _ = self.trail[0]  # the first of them picks the block's member
        return not levels or levels[0].number not in self.allocation.plain_members

    def stray_indices(self) -> Array:
        """The lanes in which an index lies outside its array, though the pointer may stay inside the allocation."""
        lanes = np.False_
        for level, index in self.indices():
            could_wrap = level.number is None and index.itemsize == 8  # so wide an index could wrap the offset round
            if level.length or could_wrap:
                lanes = lanes | (unsigned(index) >= (level.length or 2**40))
        return lanes

    def merged(self, where: Array, old: "Pointer | Partial") -> "Pointer":
        if isinstance(old, Partial):
            return self
        if old.allocation is not self.allocation:
            raise unsupported("a pointer that leads to different variables in different invocations")
        trail: Trail = ()
        if [levels for levels, _ in self.trail] == [levels for levels, _ in old.trail]:
            pairs = zip(self.trail, old.trail, strict=True)
            trail = tuple((new[0], list(merge(where, tuple(new[1]), tuple(earlier[1])))) for new, earlier in pairs)
        reach = max(self.base + self.reach, old.base + old.reach)
        offsets = np.where(where, self.offsets, old.offsets)
        return Pointer(self.allocation, 0, offsets, reach, trail, self.suspect or old.suspect)
