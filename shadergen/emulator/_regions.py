"""What pointers point into: each invocation's own variables, and memory that they share."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from shadergen.emulator._faults import Fault
from shadergen.emulator._layouts import Layout, Leaf, cell_layout
from shadergen.emulator._races import Races
from shadergen.emulator._values import Array, Value, dtype_of, gather, lift, merge, replaced, signed
from shadergen.spirv._types import Type

if TYPE_CHECKING:
    from shadergen.emulator._machine import Machine


def _stray(m: "Machine", verb: str, name: str, indices: Sequence[Array], outside: Array, why: str) -> Fault:
    """`outside` marks the offenders among the active lanes."""
    lane = m.mask.lanes[np.argmax(outside)]
    path = "".join(f"[{signed(index)[lane if index.size > 1 else 0]}]" for index in indices)
    return Fault(f"out-of-bounds {verb} of {name}{path} by {m.batch.who(lane)}: {why}")


class Variable:
    """A function, private or input variable: one value for each lane."""

    def __init__(self, name: str, value: Value) -> None:
        self.name, self.value = name, value

    def _path(self, m: "Machine", verb: str, indices: Sequence[Array]) -> list[int | Array]:
        """The indices, checked; as plain numbers where the active lanes agree."""
        path: list[int | Array] = []
        sample = self.value
        for depth, index in enumerate(indices):
            active = m.mask.pick(index)
            highest = int(active[0] if active.size == 1 else active.max())
            if highest >= len(sample):
                why = f"it has {len(sample)} elements"
                raise _stray(m, verb, self.name, indices[: depth + 1], active >= len(sample), why)
            path.append(highest if active.size == 1 or active.min() == highest else index)
            m.surcharge += 0 if isinstance(path[-1], int) else 2 * len(sample)
            sample = sample[highest]
        return path

    def load(self, m: "Machine", indices: Sequence[Array]) -> Value:
        def part(value: Value, path: list[int | Array]) -> Value:
            if not path:
                return value
            if isinstance(path[0], int):
                return part(value[path[0]], path[1:])
            return gather([part(element, path[1:]) for element in value], path[0])

        return part(self.value, self._path(m, "read", indices)) if indices else self.value

    def store(self, m: "Machine", indices: Sequence[Array], new: Value) -> None:
        def updated(value: Value, path: list[int | Array], lanes: Array | None) -> Value:
            if not path:
                return m.written(new, value) if lanes is None else merge(lanes, new, value)
            if isinstance(path[0], int):
                return replaced(value, path[0], updated(value[path[0]], path[1:], lanes))
            elements, lanes = list(value), m.mask.bits if lanes is None else lanes
            for index in np.unique(path[0][lanes]).tolist():
                elements[index] = updated(value[index], path[1:], lanes & (path[0] == index))
            return tuple(elements)

        self.value = updated(self.value, self._path(m, "write", indices), None)


class Memory:
    """A buffer or the push constants."""

    def __init__(self, name: str, layout: Layout, data: Array) -> None:
        self.name, self.layout, self.size = name, layout, data.size
        self._data = data
        self._views: dict[Leaf, Array] = {}

    def view(self, scalar: Leaf) -> Array:
        """The memory from the scalar's offset on, as its type."""
        if scalar not in self._views:
            rest = self._data[scalar.offset :]
            self._views[scalar] = rest[: rest.size - rest.size % scalar.dtype.itemsize].view(scalar.dtype)
        return self._views[scalar]

    def locate(self, m: "Machine", verb: str, indices: Sequence[Array]) -> tuple[Array, Layout]:
        """The byte offsets for the active lanes, checked, and what lies there."""
        layout, fixed, furthest, varying = self.layout, 0, 0, None
        for depth, index in enumerate(indices):
            if layout.element is None:
                at, layout = layout.members[int(index[0])]
                fixed += at
                continue
            active = m.mask.pick(index)
            count = layout.length or max(-(-(self.size - fixed) // layout.stride), 0)
            highest = int(active[0] if active.size == 1 else active.max())
            if highest >= count:
                raise _stray(
                    m, verb, self.name, self._shown(indices[: depth + 1]), active >= count, f"it has {count} elements"
                )
            if active.size == 1:
                fixed += highest * layout.stride
            else:
                step = np.multiply(active, layout.stride, dtype=np.intp, casting="unsafe")
                varying, furthest = step if varying is None else varying + step, furthest + highest * layout.stride
            layout = layout.element
        offsets = np.array([fixed]) if varying is None else varying + fixed if fixed else varying
        if fixed + furthest + layout.extent > self.size and (outside := offsets + layout.extent > self.size).any():
            raise _stray(m, verb, self.name, self._shown(indices), outside, f"it has {self.size} bytes")
        return offsets, layout

    def _shown(self, indices: Sequence[Array]) -> Sequence[Array]:
        """A block with one member goes by that member's name."""
        return indices[1:] if len(self.layout.members) == 1 else indices

    def load(self, m: "Machine", indices: Sequence[Array]) -> Value:
        offsets, layout = self.locate(m, "read", indices)
        elements = _Elements(offsets)
        return lift(lambda s: m.mask.spread(self.read(m, s, elements[s.dtype.itemsize])), layout.scalars())

    def store(self, m: "Machine", indices: Sequence[Array], value: Value) -> None:
        offsets, layout = self.locate(m, "write", indices)
        elements = _Elements(offsets)
        lift(lambda s, new: self.write(m, s, elements[s.dtype.itemsize], m.mask.pick(new)), layout.scalars(), value)

    def read(self, m: "Machine", scalar: Leaf, elements: Array) -> Array:
        return self.view(scalar).take(elements)

    def write(self, m: "Machine", scalar: Leaf, elements: Array, new: Array) -> None:
        self.view(scalar)[elements] = new[-1:] if elements.size == 1 else new

    def note_atomic(self, m: "Machine", scalar: Leaf, elements: Array, *, writes: bool) -> None:
        """Races are tracked in shared memory alone."""


class _Elements(dict[int, Array]):
    """Byte offsets as element indices, by element size."""

    def __init__(self, offsets: Array) -> None:
        self._offsets = offsets

    def __missing__(self, size: int) -> Array:
        return self.setdefault(size, self._offsets >> size.bit_length() - 1)


class Shared(Memory):
    """A shared variable, once for each workgroup of the batch."""

    def __init__(self, m: "Machine", name: str, type: Type, *, zeroed: bool) -> None:
        self._cell = 8 if type.scalar == "struct" else dtype_of(type).itemsize
        layout = cell_layout(m, type, self._cell)
        size = layout.extent * len(m.batch.groups)
        super().__init__(
            name, layout, np.frombuffer(bytearray(size) if zeroed else bytearray(m.poison) * size, np.uint8, size)
        )
        self.size, self._base = layout.extent, m.batch.group * layout.extent
        self._unwritten = None if zeroed else np.ones(size // self._cell, bool)
        self.races = Races(m.batch, layout.extent // self._cell, self._describe)

    def _describe(self, cell: int) -> str:
        layout, offset, path = self.layout, cell * self._cell % self.size, self.name
        while layout.dtype is None:
            if layout.element:
                index, offset, layout = offset // layout.stride, offset % layout.stride, layout.element
            else:
                index = max(n for n, (at, _) in enumerate(layout.members) if at <= offset)
                offset, layout = offset - layout.members[index][0], layout.members[index][1]
            path += f"[{index}]"
        return path

    def _shown(self, indices: Sequence[Array]) -> Sequence[Array]:
        return indices

    def locate(self, m: "Machine", verb: str, indices: Sequence[Array]) -> tuple[Array, Layout]:
        offsets, layout = super().locate(m, verb, indices)
        return offsets + m.mask.pick(self._base), layout

    def _cells(self, scalar: Leaf, elements: Array) -> Array:
        cells = elements if scalar.dtype.itemsize == self._cell else elements // (self._cell // scalar.dtype.itemsize)
        return cells + scalar.offset // self._cell if scalar.offset else cells

    def read(self, m: "Machine", scalar: Leaf, elements: Array) -> Array:
        self.races.read(m.mask.lanes, self._cells(scalar, elements))
        value = super().read(m, scalar, elements)
        if self._unwritten is not None and not m.met_poison:
            m.met_poison = bool(self._unwritten.take(self._cells(scalar, elements)).any())
        return value.view(np.uint8) != 0 if value.dtype.kind == "b" else value

    def write(self, m: "Machine", scalar: Leaf, elements: Array, new: Array) -> None:
        bits = self.view(scalar).view(f"u{new.itemsize}")
        before = bits.take(elements)
        super().write(m, scalar, elements, new)
        new = new.view(bits.dtype)
        if self._unwritten is not None:
            self._unwritten[self._cells(scalar, elements)] = False
        self.races.write(m.mask.lanes, self._cells(scalar, elements), before != new, bits.take(elements) != new)

    def note_atomic(self, m: "Machine", scalar: Leaf, elements: Array, *, writes: bool) -> None:
        (self.races.atomic if writes else self.races.atomic_read)(m.mask.lanes, self._cells(scalar, elements))
