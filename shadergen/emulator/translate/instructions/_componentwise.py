"""Applies a function of scalars to each component of an instruction's operands."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from shadergen.emulator._options import Deviation
from shadergen.emulator.translate._graph import Words
from shadergen.emulator.translate._numbers import Float, Number
from shadergen.emulator.translate._translator import HANDLERS, Translator, joined
from shadergen.spirv import Instruction

Function = Callable[..., Number]  # of the translator, then a scalar of each operand


def _is_relaxed(t: Translator, i: Instruction) -> bool:
    return "RelaxedPrecision" in t.module.decorations.get(i.result, ())


def _as_mediump(t: Translator, x: Number) -> Number:
    if not isinstance(x, Float) or x.bits != 32:
        return x
    return t.deviating(Deviation.MEDIUMP, x, lambda: Float(t.graph, 16, ()).rounded(x).widened())


def on_vectors(function: Callable[..., Any], t: Translator, i: Instruction) -> Words:
    """`function` takes the translator and a list of scalars for each operand. It gives a scalar or a list."""
    operands, is_relaxed = [t.numbers(id) for id in i.args], _is_relaxed(t, i)
    if is_relaxed:
        operands = [[_as_mediump(t, x) for x in operand] for operand in operands]
    results = function(t, *operands)
    results = [results] if isinstance(results, Number) else results
    return joined([_as_mediump(t, x) for x in results] if is_relaxed else results)


def componentwise(function: Function, t: Translator, i: Instruction) -> Words:
    """A scalar operand serves all components."""

    def on_each(t: Translator, *operands: list[Number]) -> list[Number]:
        count = max(map(len, operands))
        return [function(t, *xs) for xs in zip(*[x * count if len(x) == 1 else x for x in operands], strict=True)]

    return on_vectors(on_each, t, i)


def register(functions: Mapping[str, Function], prefix: str = "") -> None:
    HANDLERS.update({prefix + op: partial(componentwise, function) for op, function in functions.items()})


def shortcut(names: Mapping[str, str]) -> None:
    """On 32-bit operands, each of these is one instruction of the interpreter. They are the commonest."""

    def direct(name: str, general: Callable[..., Any], t: Translator, i: Instruction) -> Any:
        if t.type(i.args[0]).bits != 32 or i.result in t.module.decorations or t.rounds_toward_zero:
            return general(t, i)
        a, b = t.words(i.args[0]), t.words(i.args[1])
        return tuple([t.graph.compute(name, x, y) for x, y in zip(a, b, strict=True)])

    HANDLERS.update({op: partial(direct, name, HANDLERS[op]) for op, name in names.items()})
