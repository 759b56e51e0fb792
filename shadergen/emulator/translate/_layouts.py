"""Where each scalar of a type lies in memory, or among an invocation's registers."""

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from shadergen.emulator._errors import Unsupported
from shadergen.spirv import Module, Type

# Blocks follow their decorations. Plain shared variables have none, so their scalars are packed.
# Among registers, each counts as four bytes, and a narrower scalar takes a whole one.
Rule = Literal["decorated", "packed", "registers"]
MOST_REGISTERS = 1 << 18  # of one value or one invocation's variables: a mebibyte


class Field(NamedTuple):
    offset: int
    layout: "Layout"
    is_coherent: bool = False


@dataclass(frozen=True, eq=False)
class Layout:
    """A struct (`fields`), anything indexed (`element`), or else a scalar."""

    extent: int
    fields: tuple[Field, ...] | None = None
    element: "Layout | None" = None
    length: int = 0  # 0 in a runtime array
    stride: int = 0

    @cached_property
    def registers(self) -> int:
        """How many it takes as a value."""
        if self.element:
            return self.length * self.element.registers
        return -(-self.extent // 4) if self.fields is None else sum(field.layout.registers for field in self.fields)

    @cached_property
    def parts(self) -> tuple[tuple[int, int], ...]:
        """The offset and the size of what each of those holds."""
        check_size(self.registers)
        if self.element:
            return tuple((n * self.stride + at, size) for n in range(self.length) for at, size in self.element.parts)
        if self.fields is not None:
            return tuple((field.offset + at, size) for field in self.fields for at, size in field.layout.parts)
        return ((0, 4), (4, 4)) if self.extent == 8 else ((0, self.extent),)

    @cached_property
    def alignment(self) -> int:
        if self.element:
            return self.element.alignment
        return self.extent if self.fields is None else max((f.layout.alignment for f in self.fields), default=1)


def check_size(registers: int) -> None:
    if registers > MOST_REGISTERS:
        raise Unsupported(f"an invocation's own variables take {4 * registers:,} bytes; the emulator's limit is 1 MiB")


def repeated(element: Layout, count: int, stride: int) -> Layout:
    return Layout((count - 1) * stride + element.extent if count else 0, None, element, count, stride)


def is_coherent(decorations: Container[str]) -> bool:
    return "Coherent" in decorations or "Volatile" in decorations


def _scalar(type: Type) -> Layout:
    if type.bits not in (4, 8, 16, 32, 64):
        raise ValueError(f"a scalar of {type.bits} bits")
    return Layout(-(-type.bits // 8))


class Layouts:
    """The layouts of one module's types. `length` says how many elements an array or cooperative matrix has."""

    def __init__(self, module: Module, length: Callable[[Type], int]) -> None:
        self._module, self._length = module, length
        self._known: dict[tuple[object, ...], Layout] = {}

    def of(self, type: Type, rule: Rule) -> Layout:
        if (layout := self._known.get((type.id, rule))) is None:
            layout = self._decorated(type, {}) if rule == "decorated" else self._undecorated(type, rule)
            self._known[type.id, rule] = layout
        return layout

    def _decorated(self, type: Type, member: Mapping[str, tuple[int, ...]]) -> Layout:
        """`member` has the decorations of the struct member that `type` is in."""
        size = type.bits // 8
        if type.kind == "struct":
            if member:
                return self.of(type, "decorated")
            decorations = [self._module.member_decorations[type.id, n] for n in range(len(type.parts))]
            fields = tuple(
                Field(found["Offset"][0], self._decorated(part, found), is_coherent(found))
                for part, found in zip(type.parts, decorations, strict=True)
            )
            return Layout(max((field.offset + field.layout.extent for field in fields), default=0), fields)
        if type.kind == "matrix":
            stride = member.get("MatrixStride", (size * type.element.count,))[0]
            down, across = (stride, size) if "RowMajor" in member else (size, stride)
            return repeated(repeated(_scalar(type), type.element.count, down), type.count, across)
        if type.parts:
            count = 0 if type.kind == "runtime_array" else self._length(type)
            element = self._decorated(type.element, member)
            return repeated(element, count, type.stride or element.extent)
        return _scalar(type)

    def _undecorated(self, type: Type, rule: Rule) -> Layout:
        def aligned(offset: int, layout: Layout) -> int:
            return offset if rule == "registers" else -(-offset // layout.alignment) * layout.alignment

        if type.kind == "struct":
            fields, end = [], 0
            for layout in (self.of(part, rule) for part in type.parts):
                fields.append(Field(aligned(end, layout), layout))
                end = fields[-1].offset + layout.extent
            return Layout(end, tuple(fields))
        if type.kind in ("image", "sampled_image", "OpTypeSampler"):  # the regions of an image and of a sampler
            return Layout(8 if type.kind == "sampled_image" else 4)
        if type.parts:
            element, count = self.of(type.element, rule), 0 if type.kind == "runtime_array" else self._length(type)
            return repeated(element, count, aligned(element.extent, element))
        return Layout(8 if type.bits == 64 else 4) if rule == "registers" else _scalar(type)
