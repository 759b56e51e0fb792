"""A shader's blocks as the structs and arrays that C and Rust can declare, with every byte in its place."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from shadergen.manifest import Member

_SCALAR_BYTES = {"bool": 4, "bf16": 2, "f8e4m3": 1, "f8e5m2": 1}
_NO_LIMIT = 2**64


class Number(NamedTuple):
    type: str  # as the manifest names it
    size: int

    @property
    def alignment(self) -> int:
        return self.size


class Array(NamedTuple):
    element: "Layout"
    length: int

    @property
    def size(self) -> int:
        return self.element.size * self.length

    @property
    def alignment(self) -> int:
        return self.element.alignment


class Field(NamedTuple):
    name: str
    offset: int
    layout: "Layout"
    note: str = ""


class Struct(NamedTuple):
    fields: tuple[Field, ...]  # by offset
    size: int

    @property
    def alignment(self) -> int:
        return max((field.layout.alignment for field in self.fields), default=1)

    def gaps(self) -> list[tuple[int, int]]:
        """The start and end of the padding before each field, and after the last."""
        ends = [0, *(field.offset + field.layout.size for field in self.fields)]
        return list(zip(ends, [*(field.offset for field in self.fields), self.size], strict=True))


Layout = Number | Array | Struct
_BYTE = Number("u8", 1)


class Tail(NamedTuple):
    """The array of unknown length at the end of a block."""

    name: str
    offset: int
    element: Layout


class Block(NamedTuple):
    head: Struct
    tail: Tail | None


def number(type: str) -> Number:
    """A type that we do not know counts as a byte."""
    if type in _SCALAR_BYTES:
        return Number(type, _SCALAR_BYTES[type])
    return Number(type, int(type[1:]) // 8) if re.fullmatch("[iuf](8|16|32|64)", type) else _BYTE


def block(members: Sequence[Member]) -> Block:
    head = _struct(members, _NO_LIMIT)
    if not (last := next((member for member in members if member.shape[:1] == (0,)), None)):
        return Block(head, None)
    stride = last.strides[0]
    element = _layout(last, _dimensions(last.shape[1:], last.strides[1:]), stride)
    return Block(head, Tail(last.name, last.offset, _padded(element, stride)))


def _dimensions(shape: Sequence[int], strides: Sequence[int]) -> list[tuple[int, int]]:
    """The length and stride of each, in the order of memory: a row-major matrix has its rows first."""
    return sorted(zip(shape, strides, strict=True), key=lambda dimension: -dimension[1])


def _struct(members: Sequence[Member], room: int) -> Struct:
    """It is rounded up to its alignment, so it may still take more than `room`."""
    fields = tuple(_fields(members, "", 0, room))
    loose = Struct(fields, max((field.offset + field.layout.size for field in fields), default=0))
    return Struct(fields, loose.size + -loose.size % loose.alignment)


def _fields(members: Sequence[Member], stem: str, start: int, end: int) -> Iterator[Field]:
    ordered = sorted((member for member in members if all(member.shape)), key=lambda member: member.offset)
    for member, limit in zip(ordered, [*(start + m.offset for m in ordered[1:]), end], strict=False):
        dimensions = _dimensions(member.shape, member.strides)
        yield from _fitted(member, stem + member.name, start + member.offset, dimensions, limit)


def _fitted(member: Member, name: str, at: int, dimensions: list[tuple[int, int]], limit: int) -> Iterator[Field]:
    """The scalar layout and HLSL let the next member start in this one's last padding, which C cannot express.

    Then an array's last element becomes a field of its own, and so does each member of a struct.
    """
    layout = _layout(member, dimensions, _NO_LIMIT)
    if at + layout.size <= limit and at % layout.alignment == 0:
        is_transposed = len(dimensions) > 1 and member.strides[-1] > member.strides[-2]
        yield Field(name, at, layout, "the shader's [i][j] is [j][i] here" if is_transposed else "")
    elif dimensions and at % layout.alignment == 0:
        (length, stride), *inner = dimensions
        if length > 1:
            yield Field(name, at, _layout(member, [(length - 1, stride), *inner], _NO_LIMIT))
        yield from _fitted(member, f"{name}_last", at + (length - 1) * stride, inner, limit)
    elif member.members and not dimensions:
        yield from _fields(member.members, f"{name}_", at, limit)
    elif limit > at:
        yield Field(name, at, Array(_BYTE, min(layout.size, limit - at)), f"{member.type}, not aligned")


def _layout(member: Member, dimensions: list[tuple[int, int]], room: int) -> Layout:
    if dimensions:
        (length, stride), *inner = dimensions
        element = _layout(member, inner, stride or _NO_LIMIT)
        return Array(_padded(element, stride or element.size), length)
    if member.type != "struct":
        return number(member.type)
    struct = _struct(member.members, room)
    return struct if struct.fields else _BYTE


def _padded(element: Layout, stride: int) -> Layout:
    """An array's element, grown to its stride. A vec3 becomes four numbers, and a number a struct with a `value`."""
    if element.size == stride:
        return element
    if element.size > stride or stride % element.alignment:
        return Array(_BYTE, max(stride, 1))
    if isinstance(element, Array) and isinstance(element.element, Number):
        return Array(element.element, stride // element.element.size)
    return Struct(element.fields if isinstance(element, Struct) else (Field("value", 0, element),), stride)
