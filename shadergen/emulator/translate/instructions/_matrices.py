"""KHR cooperative matrices.

Each lane holds an equal share of the elements, so that componentwise instructions treat a matrix as a vector.
Which lane holds which element is the driver's choice. Here it is a shuffle, so that code which counts on any
particular layout gets a wrong result.
"""

import random
from collections.abc import Callable
from functools import lru_cache

from shadergen.emulator._errors import Unsupported, unsupported
from shadergen.emulator._interface import CHUNK, IS_MATRIX, READ, WRITE
from shadergen.emulator.translate._flow import Call
from shadergen.emulator.translate._graph import Words
from shadergen.emulator.translate._layouts import Layout
from shadergen.emulator.translate._numbers import Float, Number
from shadergen.emulator.translate._program import AccessNote, Region
from shadergen.emulator.translate._translator import Translator, joined, translates
from shadergen.emulator.translate.instructions._access import MemoryOperands, access, pointer
from shadergen.emulator.translate.instructions._integers import saturating_sum
from shadergen.emulator.translate.instructions._memory import index_register
from shadergen.spirv import Instruction, Type

_ROW_MAJOR, _COLUMN_MAJOR = 0, 1
_SATURATING = 0x10  # of CooperativeMatrixOperands; the four flags below it say that A, B, C and the result are signed
_LONGEST_SIDE = 1024
_COST = 20  # of a product, in ordinary instructions


@lru_cache(maxsize=32)
def _shuffled(rows: int, columns: int, use: int) -> list[int]:
    return random.Random(f"{rows} {columns} {use}").sample(range(rows * columns), rows * columns)


class _Sharing:
    """How the lanes of a subgroup, or a workgroup, share one type of matrix."""

    def __init__(self, t: Translator, type: Type) -> None:
        self.rows, self.columns, use = map(t.constant, type.shape[1:])
        if not (0 < self.rows <= _LONGEST_SIDE and 0 < self.columns <= _LONGEST_SIDE):
            raise Unsupported(f"no GPU has cooperative matrices of {self.rows}x{self.columns}")
        self._t, self._order = t, _shuffled(self.rows, self.columns, use)
        self.span, self.count = t.sharers(type), t.length(type)

    def element(self, register: int, lane: int) -> int:
        """Its number, counted along the rows."""
        return self._order[(register * self.span + lane % self.span) % len(self._order)]

    def table(self, key: object, entry: Callable[[int], int] = int) -> int:
        """A table of the interpreter's, with an entry for the element that each register of each lane holds."""
        t, key = self._t, (id(self._order), self.span, key)
        if key not in t.matrix_tables:
            lanes = range(t.program.lanes)
            t.matrix_tables[key] = t.table([entry(self.element(n, lane)) for n in range(self.count) for lane in lanes])
        return t.matrix_tables[key]


@translates("OpCooperativeMatrixLengthKHR")
def _length(t: Translator, i: Instruction) -> Words:
    return t.integer(t.length(t.types[i.args[0]])).words


@translates("OpCooperativeMatrixPerElementOpNV")
def _per_element(t: Translator, i: Instruction) -> Words:
    """Calls a function with each element's row, column and value. Further matrices give their element too."""
    sharing, (matrix, function, *others) = _Sharing(t, t.types[i.type]), i.args

    def component(n: int) -> Words:
        row = t.for_each_lane(lambda lane: sharing.element(n, lane) // sharing.columns)
        column = t.for_each_lane(lambda lane: sharing.element(n, lane) % sharing.columns)
        values = [
            t.numbers(id)[n].words if t.type(id).kind == "cooperative_matrix" else t.values[id]
            for id in (matrix, *others)
        ]
        return Call(t, t.source.functions[function], [row.words, column.words, *values]).result(1)

    return tuple([word for n in range(sharing.count) for word in component(n)])


@translates("OpCooperativeMatrixLoadKHR", "OpCooperativeMatrixStoreKHR")
def _load_or_store(t: Translator, i: Instruction) -> Words:
    is_store, p = i.op.endswith("StoreKHR"), pointer(t, i.args[0])
    matrix, (layout_id, *rest) = t.type(i.args[1] if is_store else i.result), i.args[1 + is_store :]
    sharing, size, layout = _Sharing(t, matrix), matrix.bits // 8, t.constant(layout_id)
    if layout not in (_ROW_MAJOR, _COLUMN_MAJOR) or not size or not isinstance(p.target, Region):
        raise unsupported(f"the cooperative matrix layout {layout} for {matrix.scalar}")
    lines, along = (sharing.rows, sharing.columns)[:: 1 if layout == _ROW_MAJOR else -1]

    def place(element: int) -> int:
        line, at = divmod(element, sharing.columns)[:: 1 if layout == _ROW_MAJOR else -1]
        return line << 16 | at * size

    stride = t.in_register(index_register(t, rest[0])) * p.layout.extent if rest else t.integer(along * size)
    kind, verb, what = (WRITE, "writes", "store") if is_store else (READ, "reads", "load")
    stated = MemoryOperands.of(t, tuple(rest[1:]))._replace(alignment=1)
    address, literals, note = access(t, p._replace(layout=Layout(size)), kind, stated, verb, IS_MATRIX)
    head = [
        sharing.span,
        sharing.table((layout, size), place),
        sharing.count,
        lines,
        along * size,
        min(16, along * size),
    ]
    count, values = t.layout(matrix).registers, t.words(i.args[1]) if is_store else ()
    if is_store and len(values) != count:
        raise ValueError("a stored value is not a cooperative matrix")
    t.graph.block.steps += sharing.count
    operands, note = (*address, stride.word, *values), note._replace(what=f"a cooperative matrix {what}")
    return t.graph.effect(f"matrix_{what}", 0 if is_store else count, operands, head + literals, note).results


@translates("OpCooperativeMatrixMulAddKHR")
def _multiply_add(t: Translator, i: Instruction) -> Words:
    ids, flags, type = i.args[:3], i.args[3] if i.args[3:] else 0, t.types[i.type]
    sharings = a, b, c = [_Sharing(t, t.type(id)) for id in ids]
    if any(t.type(id).bits == 64 for id in (*ids, i.result)):
        raise unsupported("products of cooperative matrices of 64-bit types")

    def widened(x: Number, which: int) -> Number:
        return x.widened() if isinstance(x, Float) else x.as_int().resized(32, signed=bool(flags >> which & 1))

    operands = [[widened(x, which) for x in t.numbers(id)] for which, id in enumerate(ids)]
    counts, like = [sharing.count for sharing in sharings], t.number(type)
    fits = (a.rows, a.columns, b.columns, a.span, b.span) == (c.rows, b.rows, c.columns, c.span, c.span)
    if not fits or counts != list(map(len, operands)):
        raise ValueError("the matrices of a product do not fit one another")
    if flags & _SATURATING:
        operands[2] = [t.integer(0)] * c.count
    t.graph.block.steps += _COST
    room = (c.rows + c.columns) * (a.columns + 1) + 2 * c.rows * c.columns + CHUNK
    t.program.matrix_words = max(t.program.matrix_words, room)
    literals = [c.span, c.rows, c.columns, a.columns, isinstance(like, Float), *counts]
    literals += [sharing.table("product") for sharing in sharings]
    note = AccessNote("", what="a cooperative matrix product")
    sums = t.graph.effect("matrix_product", c.count, joined(x for own in operands for x in own), literals, note).results
    if isinstance(like, Float):
        return joined(like.rounded(Float(t.graph, 32, (word,))) for word in sums)
    results = [t.in_register(word).resized(type.bits) for word in sums]
    if flags & _SATURATING:
        addends = [x.resized(type.bits, signed=bool(flags & 4)) for x in t.ints(ids[2])]
        results = [saturating_sum(x, y, bool(flags & 8)) for x, y in zip(results, addends, strict=True)]
    return joined(results)
