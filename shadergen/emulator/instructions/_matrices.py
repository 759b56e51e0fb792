"""KHR cooperative matrices.

Each lane holds an equal share of the elements, so that componentwise instructions treat a matrix as a vector.
Which lane holds which element is the driver's choice. Here it is a shuffle, so that code which counts on any
particular layout gets a wrong result.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shadergen.emulator._errors import unsupported
from shadergen.emulator._layouts import scalar_layout
from shadergen.emulator._lowering import Lowering, lowers
from shadergen.emulator._machine import Machine, Step
from shadergen.emulator._pointers import Pointer
from shadergen.emulator._values import (
    Array,
    Partial,
    Value,
    bits_of,
    data_of,
    dtype_of,
    largest,
    origin_of,
    signed,
    unsigned,
    whole_lanes,
)
from shadergen.emulator.instructions._access import Place
from shadergen.emulator.instructions._arithmetic import saturating_add
from shadergen.emulator.instructions._operations import with_float_rules
from shadergen.emulator.instructions._subgroups import rows, varies
from shadergen.spirv import Instruction, Type

_ROW_MAJOR, _COLUMN_MAJOR = 0, 1
_SATURATING = 0x10  # of CooperativeMatrixOperands; the four flags below it say that A, B, C and the result are signed
_COST = 20  # of a product, in ordinary instructions


class _Sharing:
    """How the lanes of a subgroup, or a workgroup, share one type of matrix."""

    def __init__(self, low: Lowering, type: Type) -> None:
        self.rows, self.columns, use = map(low.constant, type.shape[1:])
        count, self.span = self.rows * self.columns, low.sharers(type)
        order = np.random.default_rng([self.rows, self.columns, use]).permutation(count)
        # For each of a lane's components, and each lane: the element's number, counted along the rows.
        self.elements = np.resize(order, (low.length(type), self.span))
        self._holders = np.argsort(order)

    def lanes(self, m: Machine) -> Array:
        """Each lane's number among those that share a matrix."""
        return np.arange(m.batch.group_lanes) % self.span

    def assemble(self, m: Machine, components: Sequence[Array]) -> Array:
        """Shaped (..., subgroups, rows, columns)."""
        held = np.concatenate([rows(m, part, self.span) for part in np.broadcast_arrays(*components)], axis=-1)
        return held.take(self._holders, axis=-1).reshape(*held.shape[:-1], self.rows, self.columns)

    def share(self, matrices: Array) -> tuple[Array, ...]:
        flat = matrices.reshape(*matrices.shape[:-2], -1)
        return tuple([flat.take(elements, axis=-1).reshape(*flat.shape[:-2], -1) for elements in self.elements])


@lowers("OpCooperativeMatrixLengthKHR")
def _length(low: Lowering, i: Instruction) -> Step:
    length = low.dtype(i.result).type(low.length(low.types[i.args[0]]))
    return lambda v, m: length


@lowers("OpCooperativeMatrixPerElementOpNV")
def _per_element(low: Lowering, i: Instruction) -> Step:
    """Calls a function with each element's row, column and value. Further matrices give their element too."""
    sharing, (matrix, function, *others) = _Sharing(low, low.types[i.type]), i.args
    rows, columns = np.divmod(sharing.elements.astype(np.uint32), np.uint32(sharing.columns))
    operands = [(id, low.type(id).kind == "cooperative_matrix") for id in (matrix, *others)]

    def component(v: list[Value], m: Machine, n: int) -> Value:
        values = [v[id][n] if is_matrix else v[id] for id, is_matrix in operands]
        return m.call(low.routines[function], [rows[n][sharing.lanes(m)], columns[n][sharing.lanes(m)], *values])

    return lambda v, m: tuple([component(v, m, n) for n in range(len(rows))])


@lowers("OpCooperativeMatrixLoadKHR", "OpCooperativeMatrixStoreKHR")
def _load_or_store(low: Lowering, i: Instruction) -> Step:
    is_store, site, pointer = i.op.endswith("StoreKHR"), i.site, i.args[0]
    matrix, (layout_id, stride_id, *operands) = low.type(i.args[1] if is_store else i.result), i.args[1 + is_store :]
    sharing, size, layout = _Sharing(low, matrix), dtype_of(matrix).itemsize, low.constant(layout_id)
    if layout not in (_ROW_MAJOR, _COLUMN_MAJOR):
        raise unsupported(f"the cooperative matrix layout {layout}")
    place = Place.of(low, i, pointer, tuple(operands))
    unit, place = place.layout.extent, replace(place, layout=scalar_layout(dtype_of(matrix)), alignment=0)
    major, minor = np.divmod(sharing.elements, sharing.columns)[:: 1 if layout == _ROW_MAJOR else -1]
    alignment = min(16, size * (sharing.columns if layout == _ROW_MAJOR else sharing.rows))
    what = "a cooperative matrix " + ("store" if is_store else "load")

    def pointers(v: list[Value], m: Machine) -> list[Value]:
        p, stride = v[pointer], unsigned(m.deciding(v[stride_id], site, "an address")).astype(np.intp) * unit
        if type(p) is Pointer:
            start, name = p.offsets - p.allocation.start, p.allocation.name
        else:
            start, name = signed(m.deciding(p, site, "an address")), ""
        m.announce.whole_subgroups(site, m.mask, what, varies(m, start, sharing.span) | varies(m, stride, sharing.span))
        m.announce.alignment(site, m.mask, f"the offset of {what}", name, start, alignment)
        m.announce.alignment(site, m.mask, f"the stride of {what}", name, stride, alignment)
        lanes = sharing.lanes(m)
        offsets = [
            start + line * stride + along * size for line, along in zip(major[:, lanes], minor[:, lanes], strict=True)
        ]
        if type(p) is not Pointer:
            return [unsigned(address) for address in offsets]
        return [Pointer(p.allocation, p.allocation.start, at, largest(at), suspect=p.suspect) for at in offsets]

    def store(v: list[Value], m: Machine) -> None:
        m.surcharge += len(major)
        for p, component in zip(pointers(v, m), v[i.args[1]], strict=True):
            place.store(m, p, (component,))

    def load(v: list[Value], m: Machine) -> Value:
        m.surcharge += len(major)
        return tuple([place.load(m, p)[0] for p in pointers(v, m)])

    return store if is_store else load


@lowers("OpCooperativeMatrixMulAddKHR")
def _multiply_add(low: Lowering, i: Instruction) -> Step:
    ids, flags, dtype = i.args[:3], i.args[3] if i.args[3:] else 0, low.dtype(i.result)
    sharings = [_Sharing(low, low.type(id)) for id in ids]

    def product(m: Machine, *operands: Value) -> Value:
        a, b, c = (sharing.assemble(m, value) for sharing, value in zip(sharings, operands, strict=True))
        if dtype.kind not in "iu":
            wide: type = np.float64 if a.itemsize == 8 else np.float32
            return sharings[2].share((a.astype(wide) @ b.astype(wide) + c.astype(wide)).astype(dtype))
        a, b, c = (signed(x) if flags >> n & 1 else unsigned(x) for n, x in enumerate((a, b, c)))
        wide = np.float64 if a.itemsize + b.itemsize <= 4 else np.int64  # f64 holds such sums, and is much faster
        result = (signed if flags & 8 else unsigned)(dtype.type(0)).dtype
        total, c = (a.astype(wide) @ b.astype(wide)).astype(np.int64).astype(result), c.astype(result)
        return sharings[2].share((saturating_add(total, c) if flags & _SATURATING else total + c).view(dtype))

    compute = with_float_rules(low, i, product)

    def origins(m: Machine, sharing: _Sharing, value: Value) -> Array:
        value = [m.read_at(part, i.site) for part in value]
        return sharing.assemble(m, [origin_of(part) * (bits_of(part) != 0) for part in value])

    def step(v: list[Value], m: Machine) -> Value:
        m.surcharge += _COST
        m.announce.whole_subgroups(i.site, m.mask, "a cooperative matrix product", np.False_)
        result = compute(m, *[tuple(map(data_of, v[id])) for id in ids])
        if not any(Partial in map(type, v[id]) for id in ids):
            return result
        # An undefined element of A spoils its row, and one of B its column.
        a, b, c = (origins(m, sharing, v[id]) for sharing, id in zip(sharings, ids, strict=True))
        spoiled = np.maximum(np.maximum(a.max(axis=-1, keepdims=True), b.max(axis=-2, keepdims=True)), c)
        pairs = zip(result, sharings[2].share(spoiled), strict=True)
        return tuple(m.partial(data, whole_lanes(origin != 0, dtype.itemsize), origin) for data, origin in pairs)

    return step
