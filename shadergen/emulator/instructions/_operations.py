"""Lowers instructions that are plain functions of their operands.

A table entry gives the function, where it is undefined, and what else Vulkan would let it compute. This module
adds the rest: signedness, float controls, and the passing on of undefined bits.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import repeat
from typing import Literal

import numpy as np

from shadergen.arguments import is_float
from shadergen.emulator._floats import Deviation, as_half, can_flush, differs, flushed, has_tiny, toward_zero
from shadergen.emulator._lowering import LOWERERS, Lowering
from shadergen.emulator._machine import Machine, Step
from shadergen.emulator._values import (
    ALL_BITS,
    Array,
    DType,
    Partial,
    Value,
    bits_of,
    data_of,
    origin_of,
    parts,
    undefined_lanes,
    unsigned,
    whole_lanes,
)
from shadergen.spirv import Instruction

Function = Callable[..., Value]  # of arrays
Compute = Callable[..., Value]  # of the machine, then the operands
# Gives a result's undefined bits, from the operands' data and their undefined bits.
Shadow = Callable[[Sequence[Array], Sequence[Array]], Array]


@dataclass(frozen=True)
class Operation:
    function: Function
    reads: Literal["i", "u", ""] = ""  # integers as signed or unsigned; by default either will do
    undefined: Sequence[tuple[Function, str]] = ()  # tests of the operands, each with what it finds
    alternatives: Sequence[tuple[Deviation, Function]] = ()
    shadow: Shadow | None = None  # by default, one undefined bit makes the whole result undefined
    moves: int = 0  # the result only rearranges the bits of this many leading operands
    exact: Function | None = None  # gives the result in f64, for rounding toward zero


def each(function: Function, value: Value) -> Value:
    return tuple(map(function, value)) if type(value) is tuple else function(value)


def operand_ids(i: Instruction) -> tuple[int, ...]:
    return i.args if i.op.startswith("GLSL.") else i.ids


def tainted(m: Machine, site: int, result: Value, operands: Iterable[Value]) -> Value:
    """`result`, undefined in each lane where one of the scalars `operands` is."""
    lanes, origin = undefined_lanes([m.read_at(x, site) for x in operands if type(x) is Partial])
    if not np.count_nonzero(lanes):
        return result

    def taint(scalar: Value) -> Partial:
        data = data_of(scalar)
        bits = bits_of(scalar) | whole_lanes(lanes, data.itemsize)
        return Partial(data, bits, np.where(lanes, origin, origin_of(scalar)))

    return each(taint, result)


def with_bits(m: Machine, site: int, result: Value, bits: Array, operands: Iterable[Value]) -> Value:
    """`result` with these undefined bits, which it has from the scalars `operands`."""
    origin = undefined_lanes([m.read_at(x, site) for x in operands if type(x) is Partial])[1]
    if type(result) is Partial:
        bits, origin = bits | result.bits, np.where(bits != 0, origin, result.origin)
    return m.partial(data_of(result), bits, origin)


def deviating(
    low: Lowering, site: int, function: Function, alternatives: Sequence[tuple[Deviation, Function]]
) -> Compute:
    """Computes the alternative that was asked for. Without one, notes the first time that each would matter."""
    for deviation, other in alternatives:
        if deviation in low.deviations:
            function = other
    if low.deviations or not alternatives:
        return lambda m, *xs: function(*xs)

    def probe(m: Machine, *xs: Array) -> Value:
        result = function(*xs)
        for deviation, other in alternatives:
            if deviation not in m.record.sensitive and m.mask.any(differs(result, other(*xs))):
                m.record.sensitive[deviation] = site
        return result

    return probe


def flushes(low: Lowering, dtype: DType) -> bool:
    if not can_flush(dtype) or low.asks_for("DenormPreserve", dtype):
        return False
    return Deviation.DENORMALS in low.deviations or low.asks_for("DenormFlushToZero", dtype)


def note_tiny(m: Machine, site: int, value: Array) -> None:
    if Deviation.DENORMALS not in m.record.sensitive and has_tiny(value):
        m.record.sensitive[Deviation.DENORMALS] = site


def with_float_rules(low: Lowering, i: Instruction, compute: Compute) -> Compute:
    """Adds flushing to zero and relaxed precision, where they are asked for."""
    types = [low.type(id) for id in (i.result, *operand_ids(i))]
    dtypes = {dtype for type in types for _, dtype in low.value_layout(type).scalars if is_float(dtype)}
    flushing = {dtype for dtype in dtypes if flushes(low, dtype)}
    relaxed = "RelaxedPrecision" in low.module.decorations[i.result] and np.dtype(np.float32) in dtypes
    halves = relaxed and Deviation.MEDIUMP in low.deviations
    gives_half = types[0].scalar == "f16"

    def narrowed(array: Array) -> Array:
        array = as_half(array) if halves else array
        return flushed(array) if array.dtype in flushing else array

    def narrow(m: Machine, *xs: Value) -> Value:
        return each(narrowed, compute(m, *[each(narrowed, x) for x in xs]))

    def probe(m: Machine, *xs: Value) -> Value:
        result = compute(m, *xs)
        if relaxed:
            m.record.sensitive.setdefault(Deviation.MEDIUMP, i.site)
        for part in parts(result) if gives_half else ():
            note_tiny(m, i.site, part)
        return result

    if flushing or halves:
        return narrow
    return probe if (relaxed or gives_half) and not low.deviations else compute


def _with_signedness(function: Function, given: Sequence[DType], kind: str, result: DType | None) -> Function:
    """Views integer operands as `kind`, and the result as `result`."""
    wanted = [np.dtype(f"{kind}{dtype.itemsize}") if dtype.kind in "iu" else dtype for dtype in given]
    if wanted == list(given) and (result is None or result.kind not in "iu" or result.kind == kind):
        return function

    def viewed(*xs: Array) -> Array:
        value = function(*[x.view(dtype) for x, dtype in zip(xs, wanted, strict=True)])
        return value if result is None else value.view(result)

    return viewed


def scalar_compute(low: Lowering, i: Instruction, operation: Operation) -> Compute:
    """The operation on one component of each operand. They may be undefined."""
    site, dtype, given = i.site, low.dtype(i.result), [low.dtype(id) for id in operand_ids(i)]
    kind: str = operation.reads or next((str(d.kind) for d in (dtype, *given) if d.kind in "iu"), "u")
    function, alternatives = _with_signedness(operation.function, given, kind, dtype), operation.alternatives
    if (exact := operation.exact) and low.asks_for("RoundingModeRTZ", dtype):
        function = lambda *xs: toward_zero(exact(*[x.astype(np.float64) for x in xs]), dtype)  # noqa: E731
    tests = [(_with_signedness(test, given, kind, None), what) for test, what in operation.undefined]
    plain = deviating(low, site, function, alternatives)
    compute = with_float_rules(low, i, plain)

    def checked(m: Machine, *xs: Array) -> Value:
        result = compute(m, *xs)
        for test, what in tests:
            result = m.undefine(result, test(*xs), site, what)
        return result

    def with_undefined(m: Machine, xs: Sequence[Value]) -> Value:
        data, moved = [data_of(x) for x in xs], operation.moves
        result = checked(m, *data)
        if operation.shadow:
            return with_bits(m, site, result, operation.shadow([*map(unsigned, data)], [*map(bits_of, xs)]), xs)
        if moved:
            bits = function(*[bits_of(x).view(d) for x, d in zip(xs[:moved], given, strict=False)], *data[moved:])
            result = with_bits(m, site, result, unsigned(bits) & ALL_BITS[dtype.itemsize], xs[:moved])
        return tainted(m, site, result, xs[moved:])

    if compute is plain and not tests and not alternatives:
        return lambda m, *xs: with_undefined(m, xs) if Partial in map(type, xs) else function(*xs)
    return lambda m, *xs: with_undefined(m, xs) if Partial in map(type, xs) else checked(m, *xs)


def componentwise(low: Lowering, ids: Sequence[int], compute: Compute) -> Step:
    """Applies `compute` to each component. A scalar operand serves all of them."""
    composite = [bool(low.type(id).parts) for id in ids]
    if any(composite):
        operands = list(zip(ids, composite, strict=True))
        return lambda v, m: tuple(map(compute, repeat(m), *[v[id] if many else repeat(v[id]) for id, many in operands]))
    if len(ids) == 2:
        a, b = ids
        return lambda v, m: compute(m, v[a], v[b])
    return lambda v, m: compute(m, *[v[id] for id in ids])


def lower_operation(operation: Operation, low: Lowering, i: Instruction) -> Step:
    return componentwise(low, operand_ids(i), scalar_compute(low, i, operation))


def register(operations: Mapping[str, Operation | Function]) -> None:
    for op, operation in operations.items():
        LOWERERS[op] = partial(lower_operation, operation if isinstance(operation, Operation) else Operation(operation))


def lower_on_values(function: Function, low: Lowering, i: Instruction, sources: Function | None = None) -> Step:
    """For a function of whole vectors. Any undefined component makes all of its result undefined.

    `sources` narrows that: from the operands, it gives the scalars that each component of the result depends on.
    """
    ids, site = operand_ids(i), i.site
    compute = with_float_rules(low, i, lambda m, *xs: function(*xs))

    def step(v: list[Value], m: Machine) -> Value:
        scalars = [part for id in ids for part in parts(v[id])]
        if Partial in map(type, scalars):
            result = compute(m, *[each(data_of, v[id]) for id in ids])
            if sources:
                return tuple(map(partial(tainted, m, site), result, sources(*[v[id] for id in ids])))
            return tainted(m, site, result, scalars)
        return compute(m, *[v[id] for id in ids])

    return step


def on_values(*ops: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        LOWERERS.update(dict.fromkeys(ops, partial(lower_on_values, function)))
        return function

    return register
