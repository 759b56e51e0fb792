"""Subgroup operations. Lanes are viewed as rows of one subgroup each."""

import operator
from collections.abc import Callable
from functools import reduce

import numpy as np

from shadergen.emulator._lanes import ballot
from shadergen.emulator._lowering import Lowering, lowers
from shadergen.emulator._machine import Machine, Step
from shadergen.emulator._values import (
    ALL_BITS,
    Array,
    DType,
    Partial,
    Value,
    bits_of,
    data_of,
    parts,
    signed,
    stacked,
    unsigned,
    whole_lanes,
)
from shadergen.emulator.instructions._operations import each, tainted, with_bits, with_float_rules
from shadergen.spirv import Instruction

_OP = "OpGroupNonUniform"
_REDUCE, _INCLUSIVE, _EXCLUSIVE, _CLUSTERED = range(4)
_WIDE_CLUSTER = "an operation on clusters that are wider than the subgroup"

_ARITHMETIC: dict[str, np.ufunc] = {
    "IAdd": np.add, "FAdd": np.add, "IMul": np.multiply, "FMul": np.multiply,
    "SMin": np.minimum, "UMin": np.minimum, "FMin": np.fmin,
    "SMax": np.maximum, "UMax": np.maximum, "FMax": np.fmax,
    "BitwiseAnd": np.bitwise_and, "BitwiseOr": np.bitwise_or, "BitwiseXor": np.bitwise_xor,
    "LogicalAnd": np.logical_and, "LogicalOr": np.logical_or, "LogicalXor": np.logical_xor,
}  # fmt: skip

# The lane to read from, given one's own, the instruction's operand, and the size of a cluster.
_SOURCES: dict[str, Callable[[Array, Array, int], Array]] = {
    "Broadcast": lambda lane, id, span: id,
    "Shuffle": lambda lane, id, span: id,
    "ShuffleXor": lambda lane, mask, span: lane ^ mask,
    "ShuffleUp": lambda lane, delta, span: lane - delta,
    "ShuffleDown": lambda lane, delta, span: lane + delta,
    "QuadBroadcast": lambda lane, index, span: np.where(index < 4, lane & ~3 | index, -1),
    "QuadSwap": lambda lane, direction, span: lane ^ direction + 1,
    "RotateKHR": lambda lane, delta, span: lane & -span | lane + delta & span - 1,
}
# Where the operand must be the same in all lanes: in how many, with 0 for the subgroup.
_UNIFORM_IN = {"Broadcast": 0, "RotateKHR": 0, "QuadBroadcast": 4}


def rows(m: Machine, array: Array, span: int = 0) -> Array:
    """The array with its last axis split into subgroups, or into clusters of `span` lanes."""
    if array.shape[-1:] != (m.batch.group_lanes,):
        array = np.broadcast_to(array, (*array.shape[:-1], m.batch.group_lanes))
    return array.reshape(*array.shape[:-1], -1, span or m.batch.width)


def _to_all(each_row: Array, span: int) -> Array:
    return each_row.repeat(span, axis=-1)


def _anywhere(m: Machine, condition: Array, span: int = 0) -> Array:
    return _to_all(rows(m, condition & m.mask.bits, span).any(axis=-1), span or m.batch.width)


def _first_active(m: Machine, span: int = 0) -> Array:
    """The first active lane of each lane's subgroup or cluster."""
    span = span or m.batch.width
    return _to_all(rows(m, m.mask.bits, span).argmax(axis=-1), span) + m.batch.lane // span * span


def _from_lanes(m: Machine, array: Array, source: Array) -> Array:
    """`source` is a lane of each lane's own subgroup."""
    if array.shape[-1:] != (m.batch.group_lanes,):
        return array
    local = m.batch.subgroup_starts + source
    if local.ndim == 1:
        return array.take(local, axis=-1)
    return array.take(local) if array.ndim == 1 else np.take_along_axis(array, local, axis=-1)


def varies(m: Machine, array: Array, span: int = 0) -> Array:
    """The lanes in whose subgroup or cluster the active lanes hold different values."""
    if array.shape[-1:] != (m.batch.group_lanes,):
        return np.False_
    if span > m.batch.width:  # a whole workgroup
        return array != array[..., :1]
    return _anywhere(m, array != _from_lanes(m, array, _first_active(m, span)), span)


def _read_lanes(m: Machine, site: int, value: Value, source: Array) -> Value:
    outside = (source < 0) | (source >= m.batch.width)
    source = source & m.batch.width - 1
    inactive = np.False_ if m.mask.full else ~_from_lanes(m, m.mask.bits, source)

    def read(scalar: Value) -> Value:
        if type(scalar := m.read_at(scalar, site)) is Partial:
            scalar = m.partial(*(_from_lanes(m, plane, source) for plane in (scalar.data, scalar.bits, scalar.origin)))
        else:
            scalar = _from_lanes(m, scalar, source)
        scalar = m.undefine(scalar, outside, site, "a read from a lane outside the subgroup")
        return m.undefine(scalar, inactive, site, "a read from a lane that is inactive")

    return each(read, value)


def _active_origins(m: Machine, scalar: Partial) -> Array:
    """The origin in each lane that is active and undefined, and 0 in the others."""
    return scalar.origin * ((scalar.bits != 0) & m.mask.bits)


def _across(m: Machine, site: int, result: Value, operand: Value, spread: Callable[[Array], Array]) -> Value:
    """`result`, undefined wherever `spread` takes the origin of an undefined lane of `operand`."""
    for scalar in parts(operand):
        if type(scalar := m.read_at(scalar, site)) is Partial:
            origin = spread(_active_origins(m, scalar))
            result = tainted(m, site, result, [Partial(origin, whole_lanes(origin != 0, 2), origin)])
    return result


def _highest(m: Machine) -> Callable[[Array], Array]:
    return lambda origin: _to_all(rows(m, origin).max(axis=-1), m.batch.width)


@lowers(*(_OP + name for name in _SOURCES))
def _shuffle(low: Lowering, i: Instruction) -> Step:
    name, site = i.op.removeprefix(_OP), i.site
    span = low.constant(i.args[3]) if i.args[3:] else low.width

    def step(v: list[Value], m: Machine) -> Value:
        operand = unsigned(data_of(v[i.args[2]]))
        source = _SOURCES[name](m.batch.lane.astype(np.intp), operand.astype(np.intp), span)
        result = _read_lanes(m, site, v[i.args[1]], source)
        if span > low.width:
            result = each(lambda x: m.undefine(x, np.True_, site, _WIDE_CLUSTER), result)
        if name in _UNIFORM_IN:
            lanes, what = varies(m, operand, _UNIFORM_IN[name]), "a broadcast or rotation whose index varies by lane"
            result = each(lambda x: m.undefine(x, lanes, site, what), result)
        return tainted(m, site, result, [v[i.args[2]]])

    return step


@lowers(_OP + "BroadcastFirst")
def _broadcast_first(low: Lowering, i: Instruction) -> Step:
    return lambda v, m: _read_lanes(m, i.site, v[i.args[1]], _first_active(m))


@lowers(_OP + "Elect")
def _elect(low: Lowering, i: Instruction) -> Step:
    return lambda v, m: m.batch.lane == _first_active(m)


@lowers(_OP + "Any", _OP + "All")
def _vote(low: Lowering, i: Instruction) -> Step:
    """One defined lane can settle a vote, whatever the undefined ones hold."""
    is_all = np.bool_(i.op.endswith("All"))

    def step(v: list[Value], m: Machine) -> Value:
        value = v[i.args[1]]
        settles = data_of(value) ^ is_all
        result = _anywhere(m, settles) ^ is_all
        if type(value) is not Partial:
            return result
        unsettled = ~_anywhere(m, settles & (value.bits == 0))
        return _across(m, i.site, result, value, lambda origin: _highest(m)(origin) * unsettled)

    return step


@lowers(_OP + "AllEqual")
def _all_equal(low: Lowering, i: Instruction) -> Step:
    def step(v: list[Value], m: Machine) -> Value:
        value = v[i.args[1]]
        unequal = [varies(m, data) | _anywhere(m, data != data) for data in map(data_of, parts(value))]
        return _across(m, i.site, ~reduce(operator.or_, unequal), value, _highest(m))

    return step


@lowers(_OP + "Ballot")
def _ballot(low: Lowering, i: Instruction) -> Step:
    def words(m: Machine, condition: Array) -> list[Array]:
        return [_to_all(word, low.width) for word in ballot(rows(m, condition & m.mask.bits))]

    def step(v: list[Value], m: Machine) -> Value:
        value = v[i.args[1]]
        data = words(m, data_of(value))
        if type(value := m.read_at(value, i.site)) is not Partial:
            return tuple(data)
        origin = _highest(m)(_active_origins(m, value))
        return tuple(m.partial(word, bits, origin) for word, bits in zip(data, words(m, value.bits != 0), strict=True))

    return step


def _lane_bits(m: Machine, value: Value) -> Array:
    """For each lane, along a new last axis, the bits of a ballot that stand for lanes."""
    words = stacked([*map(data_of, value), m.batch.lane])[..., :4].copy().view(np.uint8)
    return np.unpackbits(words, axis=-1, count=m.batch.width, bitorder="little").view(bool)


@lowers(_OP + "InverseBallot", _OP + "BallotBitExtract")
def _ballot_bit(low: Lowering, i: Instruction) -> Step:
    def step(v: list[Value], m: Machine) -> Value:
        given = v[i.args[2]] if i.args[2:] else m.batch.lane
        index = unsigned(data_of(given))
        result = (_lane_bits(m, v[i.args[1]]) & (np.arange(low.width) == index[..., None])).any(axis=-1)
        result = m.undefine(result, index >= low.width, i.site, "a bit of a ballot that stands for no lane")
        return tainted(m, i.site, result, [*v[i.args[1]], given])

    return step


@lowers(_OP + "BallotBitCount")
def _ballot_count(low: Lowering, i: Instruction) -> Step:
    dtype = low.dtype(i.result)

    def step(v: list[Value], m: Machine) -> Value:
        end = {_INCLUSIVE: m.batch.lane + 1, _EXCLUSIVE: m.batch.lane}.get(i.args[1], np.array([low.width]))
        words, wanted = v[i.args[2]], np.arange(low.width) < end[:, None]
        result = (_lane_bits(m, words) & wanted).sum(axis=-1, dtype=dtype)
        if Partial not in map(type, words):
            return result
        unknown = (_lane_bits(m, tuple(map(bits_of, words))) & wanted).any(axis=-1)
        return with_bits(m, i.site, result, whole_lanes(unknown, dtype.itemsize), words)

    return step


@lowers(_OP + "BallotFindLSB", _OP + "BallotFindMSB")
def _ballot_find(low: Lowering, i: Instruction) -> Step:
    dtype = low.dtype(i.result)

    def step(v: list[Value], m: Machine) -> Value:
        bits = _lane_bits(m, v[i.args[1]])
        found = bits.argmax(axis=-1) if i.op.endswith("LSB") else low.width - 1 - bits[..., ::-1].argmax(axis=-1)
        result = m.undefine(found.astype(dtype), ~bits.any(axis=-1), i.site, "a search of an empty ballot")
        return tainted(m, i.site, result, v[i.args[1]])

    return step


def _identity(name: str, dtype: DType) -> Array:
    if name.endswith(("Min", "Max")):
        low, high = (-np.inf, np.inf) if name[0] == "F" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        return np.array(high if name.endswith("Min") else low, dtype)
    return np.array(_ARITHMETIC[name].identity).astype(dtype)


def _scan(m: Machine, array: Array, combine: np.ufunc, identity: Array, kind: int, span: int) -> Array:
    table = rows(m, array if m.mask.full else np.where(m.mask.bits, array, identity), span)
    if kind in (_REDUCE, _CLUSTERED):
        while (half := table.shape[-1] // 2) > 0:
            table = combine(table[..., :half], table[..., half:])
        return _to_all(table[..., 0], span)
    if kind == _EXCLUSIVE:
        table = np.concatenate([np.full((*table.shape[:-1], 1), identity), table[..., :-1]], axis=-1)
    return combine.accumulate(table, axis=-1, dtype=array.dtype).reshape(*table.shape[:-2], -1)


def _bitwise_shadow(m: Machine, name: str, value: Partial, kind: int, span: int) -> Array:
    """A bit stays apart from its neighbours. One defined 0 settles it in an And, and one defined 1 in an Or."""
    data, ones = unsigned(value.data), ALL_BITS[value.data.itemsize]
    bits = _scan(m, value.bits, np.bitwise_or, ~ones, kind, span)
    if name.endswith(("And", "Or")):
        unsettled = (data if name.endswith("And") else ~data) | value.bits
        bits = bits & _scan(m, unsettled, np.bitwise_and, ones, kind, span)
    return whole_lanes(bits & 1 != 0, 1) if name.startswith("Logical") else bits


@lowers(*(_OP + name for name in _ARITHMETIC))
def _arithmetic(low: Lowering, i: Instruction) -> Step:
    name, kind, site, dtype = i.op.removeprefix(_OP), i.args[1], i.site, low.dtype(i.result)
    asked = low.constant(i.args[3]) if kind == _CLUSTERED else low.width
    span, view = min(asked, low.width), {"S": signed, "U": unsigned}.get(name[0], lambda array: array)
    identity = _identity(name, view(dtype.type(0)).dtype)
    compute = with_float_rules(
        low, i, lambda m, x: _scan(m, view(x), _ARITHMETIC[name], identity, kind, span).view(dtype)
    )

    def component(m: Machine, value: Value) -> Value:
        def spread(origin: Array) -> Array:
            return _scan(m, origin, np.maximum, np.uint16(0), kind, span)

        result = compute(m, data_of(value))
        if asked > span:
            result = m.undefine(result, np.True_, site, _WIDE_CLUSTER)
        if not name.startswith(("Bitwise", "Logical")):
            return _across(m, site, result, value, spread)
        if type(value := m.read_at(value, site)) is not Partial:
            return result
        bits = _bitwise_shadow(m, name, value, kind, span)
        return with_bits(m, site, result, bits, [Partial(bits, bits, spread(_active_origins(m, value)))])

    return lambda v, m: each(lambda value: component(m, value), v[i.args[2]])
