"""Where each scalar of a type lies in memory."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from shadergen.emulator._values import Value, dtype_of
from shadergen.spirv._types import Type

if TYPE_CHECKING:
    from shadergen.emulator._machine import Machine


class Layout(NamedTuple):
    """A scalar (`dtype`), a struct (`members`, with offsets) or anything indexed (`element`)."""

    extent: int
    dtype: np.dtype[Any] | None = None
    members: tuple[tuple[int, "Layout"], ...] = ()
    element: "Layout | None" = None
    length: int = 0  # 0 in a runtime array
    stride: int = 0

    def scalars(self, offset: int = 0) -> Value:
        """A `Leaf` for each one within, in the shape of the value."""
        if self.element:
            return tuple(self.element.scalars(offset + n * self.stride) for n in range(self.length))
        if self.dtype is None:
            return tuple(member.scalars(offset + at) for at, member in self.members)
        return Leaf(offset, self.dtype)


class Leaf(NamedTuple):
    offset: int
    dtype: np.dtype[Any]


def _repeated(element: Layout, count: int, stride: int) -> Layout:
    return Layout((count - 1) * stride + element.extent if count else 0, None, (), element, count, stride)


def declared_layout(m: "Machine", type: Type, member: dict[str, tuple[int, ...]]) -> Layout:
    """The layout that decorations give. `member` has those of the struct member that `type` is in."""
    size = type.bits // 8
    if type.kind == "struct":
        decorated = [m.program.module.member_decorations[type.id, n] for n in range(len(type.parts))]
        members = [(d["Offset"][0], declared_layout(m, part, d)) for part, d in zip(type.parts, decorated, strict=True)]
        return Layout(max(at + layout.extent for at, layout in members), members=tuple(members))
    if type.kind == "matrix":
        down, across = (member["MatrixStride"][0], size)[:: 1 if "RowMajor" in member else -1]
        return _repeated(_repeated(Layout(size, dtype_of(type)), type.element.count, down), type.count, across)
    if type.parts:
        count = 0 if type.kind == "runtime_array" else m.length(type)
        return _repeated(declared_layout(m, type.element, member), count, type.stride or size)
    return Layout(size, dtype_of(type))


def cell_layout(m: "Machine", type: Type, cell: int) -> Layout:
    """Shared memory has no declared layout, so each scalar takes a cell, by which races are tracked."""
    if type.kind == "struct":
        members, end = [], 0
        for part in type.parts:
            members.append((end, cell_layout(m, part, cell)))
            end += members[-1][1].extent
        return Layout(end, members=tuple(members))
    if type.parts:
        element = cell_layout(m, type.element, cell)
        return _repeated(element, m.length(type), element.extent)
    return Layout(cell, dtype_of(type))
