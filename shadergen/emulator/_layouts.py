"""Where each scalar of a type lies in memory."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from shadergen.emulator._values import DType, dtype_of
from shadergen.spirv import Module, Type

# Buffers follow their decorations. Plain shared variables have none, so their scalars are packed.
# An invocation's own variables count in scalars, not bytes.
Rule = Literal["decorated", "packed", "scalars"]


@dataclass(frozen=True, eq=False)
class Layout:
    """A scalar (`dtype`), a struct (`members`, with offsets) or anything indexed (`element`)."""

    extent: int
    dtype: DType | None = None
    members: tuple[tuple[int, "Layout"], ...] = ()
    element: "Layout | None" = None
    length: int = 0  # 0 in a runtime array
    stride: int = 0

    @cached_property
    def scalars(self) -> tuple[tuple[int, DType], ...]:
        """The offset and type of each scalar, in the order that a value holds them."""
        if self.dtype is not None:
            return ((0, self.dtype),)
        parts = [(n * self.stride, self.element) for n in range(self.length)] if self.element else self.members
        return tuple((start + at, dtype) for start, part in parts for at, dtype in part.scalars)

    @cached_property
    def smallest(self) -> int:
        """The size of its smallest scalar."""
        return min(dtype.itemsize for _, dtype in self.scalars)

    @cached_property
    def is_dense(self) -> bool:
        return sum(dtype.itemsize for _, dtype in self.scalars) == self.extent

    @cached_property
    def alignment(self) -> int:
        if self.dtype is not None:
            return self.dtype.itemsize
        return self.element.alignment if self.element else max((m.alignment for _, m in self.members), default=1)


def repeated(element: Layout, count: int, stride: int) -> Layout:
    return Layout((count - 1) * stride + element.extent if count else 0, None, (), element, count, stride)


def scalar_layout(dtype: DType) -> Layout:
    return Layout(dtype.itemsize, dtype)


class Layouts:
    """The layouts of one module's types. `length` says how many elements an array or cooperative matrix has."""

    def __init__(self, module: Module, length: Callable[[Type], int]) -> None:
        self._module, self._length = module, length
        self._known: dict[tuple[int, Rule], Layout] = {}

    def of(self, type: Type, rule: Rule) -> Layout:
        if (type.id, rule) not in self._known:
            layout = self._decorated(type, {}) if rule == "decorated" else self._undecorated(type, rule)
            self._known[type.id, rule] = layout
        return self._known[type.id, rule]

    def _decorated(self, type: Type, member: Mapping[str, tuple[int, ...]]) -> Layout:
        """`member` has the decorations of the struct member that `type` is in."""
        size = type.bits // 8
        if type.kind == "struct":
            decorations = [self._module.member_decorations[type.id, n] for n in range(len(type.parts))]
            members = [(d["Offset"][0], self._decorated(t, d)) for t, d in zip(type.parts, decorations, strict=True)]
            return Layout(max((at + layout.extent for at, layout in members), default=0), members=tuple(members))
        if type.kind == "matrix":
            stride = member.get("MatrixStride", (size * type.element.count,))[0]
            down, across = (stride, size) if "RowMajor" in member else (size, stride)
            return repeated(repeated(scalar_layout(dtype_of(type)), type.element.count, down), type.count, across)
        if type.parts:
            count = 0 if type.kind == "runtime_array" else self._length(type)
            return repeated(self._decorated(type.element, member), count, type.stride or size)
        return scalar_layout(dtype_of(type))

    def _undecorated(self, type: Type, rule: Rule) -> Layout:
        def aligned(offset: int, layout: Layout) -> int:
            return offset if rule == "scalars" else -(-offset // layout.alignment) * layout.alignment

        if type.kind == "struct":
            members, end = [], 0
            for layout in (self.of(part, rule) for part in type.parts):
                members.append((aligned(end, layout), layout))
                end = members[-1][0] + layout.extent
            return Layout(end, members=tuple(members))
        if type.parts:
            element = self.of(type.element, rule)
            return repeated(element, self._length(type), aligned(element.extent, element))
        return Layout(1, dtype_of(type)) if rule == "scalars" else scalar_layout(dtype_of(type))
