"""Subgroup operations, built from the few that the interpreter has."""

import math
from collections.abc import Callable
from functools import reduce
from operator import add, and_, or_
from typing import TypeVar

from shadergen.emulator._errors import unsupported
from shadergen.emulator._interface import Combiner
from shadergen.emulator.translate._graph import Words
from shadergen.emulator.translate._numbers import Float, Int, Number, boolean
from shadergen.emulator.translate._program import AccessNote
from shadergen.emulator.translate._translator import Translator, joined, translates
from shadergen.emulator.translate.instructions._integers import highest_bit, lowest_bit
from shadergen.emulator.translate.instructions._variables import lane_mask
from shadergen.spirv import Instruction

N = TypeVar("N", bound=Number)
_OP = "OpGroupNonUniform"
_REDUCE, _INCLUSIVE, _EXCLUSIVE, _CLUSTERED = range(4)
_WIDE_CLUSTER = "an operation on clusters that are wider than the subgroup"
_VARYING_INDEX = "a broadcast or rotation whose index varies by lane"

_COMBINERS = {
    "IAdd": Combiner.ADD,
    "IMul": Combiner.MUL,
    **{name: Combiner[name.upper()] for name in ("FAdd", "FMul", "FMin", "FMax", "SMin", "SMax", "UMin", "UMax")},
    **{kind + name: Combiner[name.upper()] for kind in ("Bitwise", "Logical") for name in ("And", "Or", "Xor")},
}
_FLOAT_IDENTITIES = {Combiner.FADD: 0, Combiner.FMUL: 1, Combiner.FMIN: math.inf, Combiner.FMAX: -math.inf}

# The lane to read from, given one's own, the instruction's operand, and the size of a cluster.
_SOURCES: dict[str, Callable[[Int, Int, int], Int]] = {
    "Broadcast": lambda lane, id, span: id,
    "Shuffle": lambda lane, id, span: id,
    "ShuffleXor": lambda lane, mask, span: lane ^ mask,
    "ShuffleUp": lambda lane, delta, span: lane - delta.apply("umin", 256),
    "ShuffleDown": lambda lane, delta, span: lane + delta.apply("umin", 256),
    "QuadBroadcast": lambda lane, index, span: (lane & ~3 | index).where(index.test("ult", 4), lane.of(-1)),
    "QuadSwap": lambda lane, direction, span: lane ^ direction + 1,
    "RotateKHR": lambda lane, delta, span: lane & -span | lane + delta & span - 1,
}
# Where the operand must be the same in all lanes: in how many at most.
_UNIFORM_IN = {"Broadcast": 128, "RotateKHR": 128, "QuadBroadcast": 4}


def _across(t: Translator, name: str, count: int, operands: Words, literals: Words = ()) -> Words:
    """Its result depends on which lanes are active, so it stays where it is."""
    t.graph.block.has_effects = True
    return t.graph.add(t.graph.block, name, count, operands, literals).results


def _from_lane(t: Translator, value: N, source: Int) -> N:
    return value.like(tuple([_across(t, "shuffle", 1, (word, source.word))[0] for word in value.words]))


def _first_active(t: Translator, span: int) -> Int:
    return t.in_register(_across(t, "first_active", 1, (), (span,))[0])


def _scan(t: Translator, combiner: Combiner, value: N, span: int, kind: int = _REDUCE) -> N:
    """Narrow values are combined in 32 bits."""
    bits, is_signed = value.bits, combiner in (Combiner.SMIN, Combiner.SMAX)
    if isinstance(value, Float):
        wide: Number = value.widened()
        identity: Number = Float.constant(t.graph, _FLOAT_IDENTITIES[combiner], wide.bits)
    else:
        wide, half = value.as_int().resized(max(bits, 32), signed=is_signed), 1 << bits - 1
        ends = {Combiner.MUL: 1, Combiner.UMIN: -1, Combiner.AND: -1, Combiner.SMIN: half - 1, Combiner.SMAX: -half}
        identity = t.integer(ends.get(combiner, 0), wide.bits)
    literals = (combiner, kind, span, *map(t.known, identity.words), 0)
    result = wide.like(_across(t, "scan", len(wide.words), wide.words, literals))
    if isinstance(value, Float) and isinstance(result, Float):
        return value.like(value.rounded(result).words)
    return value.like(result.as_int().resized(bits).words)


def _cluster(t: Translator, id: int) -> int:
    if (size := t.constant(id)).bit_count() != 1:
        raise ValueError("a cluster's size is not a power of two")
    return size


@translates(*(_OP + name for name in _SOURCES))
def _shuffle(t: Translator, i: Instruction) -> Words:
    name, operand = i.op.removeprefix(_OP), t.ints(i.args[2])[0].resized(32)
    span = _cluster(t, i.args[3]) if i.args[3:] else t.width
    source = t.undefined_if(_SOURCES[name](t.lane, operand, span), boolean(t.graph, span > t.width), _WIDE_CLUSTER)
    if name in _UNIFORM_IN and operand.word not in t.graph.constants:
        among = min(_UNIFORM_IN[name], t.width)
        differs = operand.test("ne", _from_lane(t, operand, _first_active(t, among)))
        source = t.undefined_if(source, _scan(t, Combiner.OR, differs, among), _VARYING_INDEX)
    return joined(_from_lane(t, x, source) for x in t.numbers(i.args[1]))


@translates(_OP + "BroadcastFirst")
def _broadcast_first(t: Translator, i: Instruction) -> Words:
    first = _first_active(t, t.width)
    return joined(_from_lane(t, x, first) for x in t.numbers(i.args[1]))


@translates(_OP + "Elect")
def _elect(t: Translator, i: Instruction) -> Words:
    return t.lane.test("eq", _first_active(t, t.width)).words


@translates(_OP + "Any", _OP + "All", _OP + "QuadAnyKHR", _OP + "QuadAllKHR")
def _vote(t: Translator, i: Instruction) -> Words:
    span = min(4, t.width) if "Quad" in i.op else t.width
    return _scan(t, Combiner.AND if "All" in i.op else Combiner.OR, t.ints(i.args[-1])[0], span).words


@translates(_OP + "AllEqual")
def _all_equal(t: Translator, i: Instruction) -> Words:
    first = _first_active(t, t.width)

    def is_as_first(x: Number) -> Int:
        if isinstance(x, Float):
            return x.test("feq", _from_lane(t, x, first))
        return x.as_int().test("eq", _from_lane(t, x.as_int(), first))

    return _scan(t, Combiner.AND, reduce(and_, map(is_as_first, t.numbers(i.args[1]))), t.width).words


@translates(*(_OP + name for name in _COMBINERS))
def _arithmetic(t: Translator, i: Instruction) -> Words:
    combiner, kind = _COMBINERS[i.op.removeprefix(_OP)], i.args[1]
    if kind > _CLUSTERED:
        raise unsupported("partitioned subgroup operations")
    span = _cluster(t, i.args[3]) if kind == _CLUSTERED else t.width
    results = [_scan(t, combiner, x, min(span, t.width), kind % _CLUSTERED) for x in t.numbers(i.args[2])]
    return joined(t.undefined_if(x, boolean(t.graph, span > t.width), _WIDE_CLUSTER) for x in results)


@translates(_OP + "Ballot")
def _ballot(t: Translator, i: Instruction) -> Words:
    count = -(-t.width // 32)
    return _across(t, "ballot", count, t.words(i.args[1])) + (t.graph.constant(0),) * (4 - count)


def _lane_bits(t: Translator, id: int) -> list[Int]:
    """The words of a ballot, with only the bits that stand for lanes."""
    return [word & (1 << t.width) - 1 for word in t.ints(id)[: -(-t.width // 32)]]


@translates(_OP + "InverseBallot", _OP + "BallotBitExtract")
def _ballot_bit(t: Translator, i: Instruction) -> Words:
    index, (word, *others) = t.ints(i.args[2])[0].resized(32) if i.args[2:] else t.lane, _lane_bits(t, i.args[1])
    if not i.args[2:]:
        t.graph.effect("require_uniform", 0, joined([word, *others]), (), AccessNote("", what="subgroupInverseBallot"))
    for n, other in enumerate(others, 1):
        word = other.where((index >> 5).test("eq", n), word)
    result = (word >> (index & 31) & 1).test("ne", 0)
    return t.undefined_if(result, ~index.test("ult", t.width), "a bit of a ballot that stands for no lane").words


@translates(_OP + "BallotBitCount")
def _ballot_count(t: Translator, i: Instruction) -> Words:
    words = _lane_bits(t, i.args[2])
    if i.args[1] != _REDUCE:
        words = list(map(and_, words, lane_mask(t, "Le" if i.args[1] == _INCLUSIVE else "Lt")))
    return reduce(add, [word.apply("count_bits") for word in words]).resized(t.types[i.type].bits).words


@translates(_OP + "BallotFindLSB", _OP + "BallotFindMSB")
def _ballot_find(t: Translator, i: Instruction) -> Words:
    words, is_lowest, found = _lane_bits(t, i.args[1]), i.op.endswith("LSB"), t.integer(0)
    for n, word in sorted(enumerate(words), key=lambda pair: pair[0], reverse=is_lowest):
        found = found.where(word.test("eq", 0), (lowest_bit if is_lowest else highest_bit)(word) + 32 * n)
    found = t.undefined_if(found, reduce(or_, words).test("eq", 0), "a search of an empty ballot")
    return found.resized(t.types[i.type].bits).words
