"""Subgroup operations. Lanes are viewed as rows of one subgroup each."""

from collections.abc import Callable
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from shadergen.emulator._faults import Fault
from shadergen.emulator._lanes import ballot
from shadergen.emulator._registry import instruction
from shadergen.emulator._values import Array, Value, lift, parts, poison, signed, stacked
from shadergen.spirv._module import Instruction

if TYPE_CHECKING:
    from shadergen.emulator._machine import Machine

_OP = "OpGroupNonUniform"
_REDUCE, _INCLUSIVE, _EXCLUSIVE, _CLUSTERED = range(4)

_ARITHMETIC: dict[str, np.ufunc] = {
    "IAdd": np.add, "FAdd": np.add, "IMul": np.multiply, "FMul": np.multiply,
    "SMin": np.minimum, "UMin": np.minimum, "FMin": np.fmin,
    "SMax": np.maximum, "UMax": np.maximum, "FMax": np.fmax,
    "BitwiseAnd": np.bitwise_and, "BitwiseOr": np.bitwise_or, "BitwiseXor": np.bitwise_xor,
    "LogicalAnd": np.logical_and, "LogicalOr": np.logical_or, "LogicalXor": np.logical_xor,
}  # fmt: skip

# The lane to read from, given one's own and the instruction's last operand.
_SOURCES: dict[str, Callable[[Array, Array], Array]] = {
    "Broadcast": lambda lane, id: id,
    "Shuffle": lambda lane, id: id,
    "ShuffleXor": np.bitwise_xor,
    "ShuffleUp": np.subtract,
    "ShuffleDown": np.add,
    "QuadBroadcast": lambda lane, index: np.where(index < 4, lane & ~3 | index, -1),
    "QuadSwap": lambda lane, direction: lane ^ direction + 1,
}


def _rows(m: "Machine", array: Array, span: int = 0) -> Array:
    return np.broadcast_to(array, m.batch.size).reshape(-1, span or m.batch.width)


def _to_all(m: "Machine", each_subgroup: Array) -> Array:
    return each_subgroup.repeat(m.batch.width)


def _first_active(m: "Machine") -> Array:
    return _to_all(m, _rows(m, m.mask.bits).argmax(axis=1))


def _read_lanes(m: "Machine", value: Value, source: Array) -> Value:
    """Reading a lane that is inactive, or not in the subgroup, gives poison."""
    inside = (source >= 0) & (source < m.batch.width)
    lanes = np.arange(m.batch.size) - m.batch.lane + np.where(inside, source, 0)
    valid = inside & m.mask.bits.take(lanes)
    m.met_poison |= bool((m.mask.bits & ~valid).any())
    return lift(lambda a: np.where(valid, a if a.size == 1 else a.take(lanes), poison(a.dtype, m.poison)), value)


@instruction(*(_OP + name for name in _SOURCES))
def _shuffle(m: "Machine", i: Instruction) -> Value:
    source = _SOURCES[i.op.removeprefix(_OP)](m.batch.lane.astype(np.intp), m.values[i.args[2]].astype(np.intp))
    return _read_lanes(m, m.values[i.args[1]], source)


@instruction(_OP + "BroadcastFirst")
def _broadcast_first(m: "Machine", i: Instruction) -> Value:
    return _read_lanes(m, m.values[i.args[1]], _first_active(m))


@instruction(_OP + "Elect")
def _elect(m: "Machine", i: Instruction) -> Value:
    return m.batch.lane == _first_active(m)


def _anywhere(m: "Machine", condition: Array) -> Array:
    return _to_all(m, np.logical_or.reduce(_rows(m, condition & m.mask.bits), axis=1))


@instruction(_OP + "Any")
def _any(m: "Machine", i: Instruction) -> Value:
    return _anywhere(m, m.values[i.args[1]])


@instruction(_OP + "All")
def _all(m: "Machine", i: Instruction) -> Value:
    return ~_anywhere(m, ~m.values[i.args[1]])


@instruction(_OP + "AllEqual")
def _all_equal(m: "Machine", i: Instruction) -> Value:
    differs = lift(np.not_equal, m.values[i.args[1]], _broadcast_first(m, i))
    return ~_anywhere(m, reduce(np.logical_or, parts(differs)))


@instruction(_OP + "Ballot")
def _ballot(m: "Machine", i: Instruction) -> Value:
    return lift(lambda word: _to_all(m, word), ballot(_rows(m, m.values[i.args[1]] & m.mask.bits)))


def _bits(m: "Machine", id: int) -> Array:
    """For each lane, the bits of a ballot that stand for lanes."""
    words = np.broadcast_to(stacked(m.values[id]).view(np.uint8), (m.batch.size, 16))
    return np.unpackbits(words, axis=1, count=m.batch.width, bitorder="little").view(bool)


@instruction(_OP + "InverseBallot", _OP + "BallotBitExtract")
def _ballot_bit(m: "Machine", i: Instruction) -> Value:
    index = m.values[i.args[2]] if len(i.args) > 2 else m.batch.lane
    return _bits(m, i.args[1])[np.arange(m.batch.size), index % m.batch.width]


@instruction(_OP + "BallotBitCount")
def _ballot_count(m: "Machine", i: Instruction) -> Value:
    end = {_INCLUSIVE: m.batch.lane + 1, _EXCLUSIVE: m.batch.lane}.get(i.args[1], np.array([m.batch.width]))
    return (_bits(m, i.args[2]) & (np.arange(m.batch.width) < end[:, None])).sum(axis=1, dtype=np.uint32)


@instruction(_OP + "BallotFindLSB", _OP + "BallotFindMSB")
def _ballot_find(m: "Machine", i: Instruction) -> Value:
    bits = _bits(m, i.args[1])
    found = bits.argmax(axis=1) if i.op.endswith("LSB") else m.batch.width - 1 - bits[:, ::-1].argmax(axis=1)
    return np.where(bits.any(axis=1), found.astype(np.uint32), poison(np.dtype(np.uint32)))


def _identity(name: str, dtype: np.dtype[Any]) -> Array:
    if name.endswith(("Min", "Max")):
        low, high = (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        return np.array(high if name.endswith("Min") else low, dtype)
    return np.array(_ARITHMETIC[name].identity).astype(dtype)


@instruction(*(_OP + name for name in _ARITHMETIC))
def _arithmetic(m: "Machine", i: Instruction) -> Value:
    name, kind = i.op.removeprefix(_OP), i.args[1]
    combine, span = _ARITHMETIC[name], int(m.values[i.args[3]][0]) if kind == _CLUSTERED else m.batch.width
    if span > m.batch.width:
        raise Fault(f"{m.batch.who(m.mask.lanes[0])} reduces clusters of {span} in a subgroup of {m.batch.width}")

    def component(value: Array) -> Array:
        operand = signed(value) if name[0] == "S" else value
        identity = _identity(name, operand.dtype)
        rows = _rows(m, operand if m.mask.full else np.where(m.mask.bits, operand, identity), span)
        if kind in (_REDUCE, _CLUSTERED):
            while rows.shape[1] > 1:
                rows = combine(*np.split(rows, 2, axis=1))
            return rows.repeat(span).view(value.dtype)
        if kind == _EXCLUSIVE:
            rows = np.concatenate([np.full((len(rows), 1), identity), rows[:, :-1]], axis=1)
        scanned: Array = combine.accumulate(rows, axis=1, dtype=operand.dtype)
        return scanned.reshape(-1).view(value.dtype)

    return lift(component, m.values[i.args[2]])
