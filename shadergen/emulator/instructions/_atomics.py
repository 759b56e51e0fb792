"""Atomics. Lanes that meet at one address take effect in lane order, or in reverse under `Deviation.ORDER`."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from shadergen.emulator._errors import unsupported
from shadergen.emulator._events import Atomic
from shadergen.emulator._floats import Deviation
from shadergen.emulator._lowering import Lowering, lowers
from shadergen.emulator._machine import Machine, Step
from shadergen.emulator._memory import Memory
from shadergen.emulator._pointers import Pointer
from shadergen.emulator._values import (
    ALL_BITS,
    UNSIGNED,
    Array,
    Partial,
    Value,
    bits_of,
    data_of,
    merge,
    origin_of,
    signed,
    unsigned,
    whole_lanes,
)
from shadergen.emulator.instructions._access import Place
from shadergen.emulator.instructions._arithmetic import and_shadow, or_shadow, sum_shadow
from shadergen.emulator.instructions._operations import Function, Shadow
from shadergen.spirv import Instruction

_COST = 20  # in ordinary instructions
# Scalars, one for each active lane: their data, then their undefined bits and origins if any may be undefined.
Planes = list[Array]


class _Update(NamedTuple):
    """`combine` is associative, so that a run of lanes can be combined in a logarithmic number of steps."""

    combine: Function
    shadow: Shadow = lambda data, bits: whole_lanes(bits[0] | bits[1] != 0, bits[0].itemsize)
    order_shows: bool = False  # in memory, and not only in the results


def _min_or_max(function: Function, view: Callable[[Array], Array]) -> _Update:
    """An operand that wins, whatever the undefined bits hold, leaves the result as defined as it is itself."""

    def shadow(data: Sequence[Array], bits: Sequence[Array]) -> Array:
        ones = ALL_BITS[data[0].itemsize]
        # With these bits flipped, the winner is always the smaller unsigned number.
        flip = (~(ones >> 1) if view is signed else 0) ^ (ones if function is np.maximum else 0)
        a, b = data[0] ^ flip, data[1] ^ flip
        a_wins, b_wins = (a | bits[0]) <= (b & ~bits[1]), (b | bits[1]) <= (a & ~bits[0])
        return np.where(a_wins, bits[0], np.where(b_wins, bits[1], ones))

    return _Update(lambda a, b: function(view(a), view(b)).view(a.dtype), shadow)


_REPLACE = _Update(lambda old, new: new, lambda data, bits: bits[1], order_shows=True)
_UPDATES = {
    **dict.fromkeys(("IAdd", "ISub", "IIncrement", "IDecrement"), _Update(np.add, sum_shadow)),
    "FAddEXT": _Update(np.add, order_shows=True),
    "UMin": _min_or_max(np.minimum, unsigned),
    "UMax": _min_or_max(np.maximum, unsigned),
    "SMin": _min_or_max(np.minimum, signed),
    "SMax": _min_or_max(np.maximum, signed),
    "FMinEXT": _Update(np.fmin),
    "FMaxEXT": _Update(np.fmax),
    "And": _Update(np.bitwise_and, and_shadow),
    "Or": _Update(np.bitwise_or, or_shadow),
    "Xor": _Update(np.bitwise_xor, lambda data, bits: bits[0] | bits[1]),
    "Exchange": _REPLACE,
    "Store": _REPLACE,
}


def _combined(update: _Update, old: Planes, new: Planes) -> Planes:
    data = update.combine(old[0], new[0])
    if len(old) == 1:
        return [data]
    bits = update.shadow([unsigned(old[0]), unsigned(new[0])], [old[1], new[1]])
    return [data, bits, np.where(new[1] != 0, new[2], old[2])]


def _take(planes: Planes, index: Array) -> Planes:
    return [plane[index] for plane in planes]


def _put(planes: Planes, index: Array, values: Planes) -> None:
    for plane, value in zip(planes, values, strict=True):
        plane[index] = value


def _apply(update: _Update, offsets: Array, held: Planes, operands: Planes) -> tuple[Planes, Planes]:
    """What each lane finds, and what it leaves. The lanes are sorted by offset."""
    reach = 1
    while (same := np.flatnonzero(offsets[reach:] == offsets[:-reach])).size:
        _put(operands, same + reach, _combined(update, _take(operands, same), _take(operands, same + reach)))
        reach *= 2
    after, follows = _combined(update, held, operands), np.flatnonzero(offsets[1:] == offsets[:-1])
    _put(held, follows + 1, _take(after, follows))
    return held, after


def _compare_exchange(offsets: Array, held: Planes, new: Planes, expected: Array) -> tuple[Planes, Planes]:
    after, waiting = [plane.copy() for plane in held], np.arange(offsets.size)
    while (matching := waiting[held[0][waiting] == expected[waiting]]).size:
        # At each address, the first lane that matches wins, and those after it see its value.
        addresses, first = np.unique(offsets[matching], return_index=True)
        at = np.minimum(np.searchsorted(addresses, offsets[waiting]), addresses.size - 1)
        winner = matching[first][at]
        reached = (addresses[at] == offsets[waiting]) & (waiting >= winner)
        _put(after, waiting[reached], _take(new, winner[reached]))
        later = reached & (waiting > winner)
        waiting = waiting[later]
        _put(held, waiting, _take(new, winner[later]))
    return held, after


@lowers("OpAtomicLoad", "OpAtomicCompareExchange", *(f"OpAtomic{name}" for name in _UPDATES))
def _atomic(low: Lowering, i: Instruction) -> Step:
    name, place = i.op.removeprefix("OpAtomic"), Place.of(low, i, i.args[0])
    (_, dtype), *others = place.layout.scalars
    if others:
        raise unsupported("atomics on vectors")
    scope, semantics = map(low.constant, i.args[1:3])
    update, compares, writes = _UPDATES.get(name), name == "CompareExchange", name != "Load"
    is_read = i.result in low.program.used  # a result that nothing looks at cannot tell which releases came before
    order_matters = is_read or not update or update.order_shows
    direction = -1 if Deviation.ORDER in low.deviations else 1

    def operand(v: list[Value], m: Machine) -> Value:
        value = v[i.args[4 if compares else 3]] if i.args[3:] else dtype.type(1)
        value = m.read_at(value, i.site)
        if name in ("ISub", "IDecrement"):
            return Partial(-value.data, value.bits, value.origin) if type(value) is Partial else -value
        return value

    def perform(v: list[Value], m: Machine, p: Pointer) -> Value:
        base, varying, mask = place.locate(m, p, "updates" if writes else "reads")
        if mask is None:
            return dtype.type(0)
        given = operand(v, m)
        access = place.access(p, base, varying, mask, (given,))
        m.announce.atomic(Atomic(access, scope, semantics, is_read, writes, compares))
        memory: Memory = access.memory
        found = place.as_read(m, p, memory.load(base, varying, place.layout)[0])
        if not writes:
            return found
        order = np.arange(mask.count)[::direction][np.argsort(access.offsets[::direction], kind="stable")]
        kinds = (data_of, bits_of, origin_of) if Partial in (type(found), type(given)) else (data_of,)
        held, new = ([mask.pick(kind(value))[order] for kind in kinds] for value in (found, given))
        offsets = access.offsets[order]
        if update:
            seen, after = _apply(update, offsets, held, new)
        else:
            expected = m.deciding(v[i.args[5]], i.site, "a compare-and-swap")
            m.deciding(found, i.site, "a compare-and-swap")
            seen, after = _compare_exchange(offsets, held, new, mask.pick(expected)[order])
        memory.view(dtype)[offsets // dtype.itemsize] = after[0]  # of repeated offsets, the last stays
        if len(after) > 1:
            memory.mark(offsets, after[1].astype(UNSIGNED[dtype.itemsize]), after[2])
        result = [np.empty_like(plane) for plane in seen]
        _put(result, order, seen)
        return m.partial(*map(mask.spread, result)) if len(result) > 1 else mask.spread(result[0])

    def step(v: list[Value], m: Machine) -> Value:
        m.surcharge += _COST
        if order_matters:
            m.record.sensitive.setdefault(Deviation.ORDER, i.site)
        caller, result = m.mask, dtype.type(0)
        for p in place.targets(m, v[i.args[0]], "updates"):
            result = perform(v, m, p) if m.mask is caller else merge(m.mask.bits, perform(v, m, p), result)
        return result

    return step
