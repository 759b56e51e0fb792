"""The variables of which each invocation has its own."""

from collections.abc import Sequence

import numpy as np

from shadergen.emulator._lanes import Batch, Mask
from shadergen.emulator._layouts import Layout
from shadergen.emulator._values import UNSIGNED, Array, Partial, Value, bits_of, data_of, origin_of, unsigned


class PrivateMemory:
    """A row for each scalar of the variable.

    While all lanes use the same index, a row is simply the value that was stored, and nothing is copied. The first
    index that varies gathers the rows into tables of data, undefined bits and origins. From then on a row lives
    in whichever form last wrote it.
    """

    def __init__(self, batch: Batch, layout: Layout, initial: Sequence[Value]) -> None:
        self._batch, self._layout = batch, layout
        self._rows: list[Value | None] = list(initial)  # None where only the tables hold the row
        self._tables: list[Array] = []
        self._changed: set[int] = set()  # the rows that are newer than the tables
        self._whole: Sequence[Value] | None = initial  # the value that the variable holds, if it was stored whole

    def read(self, first: int, count: int) -> list[Value]:
        rows = self._rows[first : first + count]
        for n in range(count) if self._tables else ():
            if rows[n] is None:
                held = [table[first + n].reshape(self._batch.shape).copy() for table in self._tables]
                rows[n] = self._rows[first + n] = self._value(held, self._layout.scalars[first + n][1])
        return rows

    def write(self, first: int, values: Sequence[Value]) -> None:
        if values is not self._whole:  # glslang stores a constant table again before each lookup
            self._rows[first : first + len(values)] = values
            self._whole = values if len(values) == len(self._rows) else None
            if self._tables:
                self._changed.update(range(first, first + len(values)))

    def holds(self, values: Sequence[Value]) -> bool:
        return values is self._whole

    def gather(self, rows: Array, layout: Layout) -> list[Value]:
        self._update_tables(per_lane=False)
        columns = self._tables[0].shape[1]
        index = rows if columns == 1 else rows * columns + self._batch.numbers.reshape(self._batch.shape)
        return [
            self._value([table[at:].reshape(-1).take(index) for table in self._tables], dtype)
            for at, dtype in layout.scalars
        ]

    def scatter(self, mask: Mask, rows: Array, values: Sequence[Value]) -> None:
        self._update_tables(per_lane=True, with_undefined=Partial in map(type, values))
        index = mask.pick(rows) * self._batch.size + mask.lanes
        for at, value in enumerate(values):
            for table, part in zip(self._tables, _planes(value), strict=False):
                table[at:].reshape(-1)[index] = mask.pick(part)
        self._rows, self._whole = [None] * len(self._rows), None

    @staticmethod
    def _value(planes: list[Array], dtype: np.dtype[np.generic]) -> Value:
        narrow = UNSIGNED[dtype.itemsize]
        data = planes[0].astype(narrow, copy=False).view(dtype)
        if len(planes) > 1 and np.count_nonzero(planes[1]):
            return Partial(data, planes[1].astype(narrow, copy=False), planes[2])
        return data

    def _update_tables(self, *, per_lane: bool, with_undefined: bool = False) -> None:
        """A table of constants needs only one column."""
        count = len(self._rows)
        if not self._tables:
            self._tables, self._changed = [np.zeros((count, 1), UNSIGNED[self._layout.alignment])], set(range(count))
        changed = {row: _planes(self._rows[row]) for row in self._changed}
        if len(self._tables) == 1 and (with_undefined or any(type(self._rows[row]) is Partial for row in changed)):
            self._tables += [np.zeros_like(self._tables[0]), np.zeros(self._tables[0].shape, np.uint16)]
        per_lane = per_lane or any(plane.ndim for planes in changed.values() for plane in planes)
        if per_lane and self._tables[0].shape[1] != self._batch.size:
            self._tables = [table.repeat(self._batch.size, axis=1) for table in self._tables]
        for row, planes in changed.items():
            for table, plane in zip(self._tables, planes, strict=False):
                table[row] = self._batch.flat(plane) if plane.ndim else plane
        self._changed.clear()


def _planes(scalar: Value) -> tuple[Array, Array, Array]:
    return unsigned(data_of(scalar)), bits_of(scalar), origin_of(scalar)
