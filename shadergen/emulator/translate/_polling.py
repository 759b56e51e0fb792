"""Finds the loops that may wait for another invocation, and those that retry a compare-and-swap."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from shadergen.emulator._interface import (
    COMPARES,
    IS_GUESS,
    IS_POLLED,
    MAY_WAIT,
    SHARED,
    Combiner,
)
from shadergen.emulator._options import Deviation
from shadergen.emulator.translate._graph import Block, Graph, Op
from shadergen.emulator.translate._passes import phi_sources
from shadergen.emulator.translate._program import Program

_FORM, _COMBINER, _IS_USED, _IS_RETRIED, _ACCESS = 0, 1, 4, 5, 7  # among an atomic's literals
_STORAGE, _FLAGS = 1, 3  # among those of an Access


def _closure(start: Iterable[int], behind: Callable[[int], Iterable[int]]) -> set[int]:
    found, pending = set(), list(start)
    while pending:
        if (register := pending.pop()) not in found:
            found.add(register)
            pending += behind(register)
    return found


def _set_literal(op: Op, at: int, value: int) -> None:
    op.literals = [*op.literals[:at], value, *op.literals[at + 1 :]]


def settle_atomics(graph: Graph, program: Program, used: set[int]) -> None:
    polls = []
    for block in graph.blocks:
        for op in block.ops[:]:
            if op.name == "load" and op.literals[_FLAGS] & IS_POLLED:
                polls.append((block, op))
            if op.name != "atomic":
                continue
            _set_literal(op, _IS_USED, is_used := not used.isdisjoint(op.results))
            program.needs_order |= op.literals[_ACCESS + _STORAGE] != SHARED
            if is_used or op.literals[_COMBINER] in (Combiner.FADD, Combiner.REPLACE):
                program.sensitive.setdefault(Deviation.ORDER, op.site)
            if op.literals[_FORM] == COMPARES:
                _settle_swap(graph, block, op)
            if is_used and block.loop:
                polls.append((block, op))
    deciding = _deciding(graph) if polls else set()
    for block, op in polls:
        loop = None if deciding.isdisjoint(op.results) else block.loop
        while loop:
            graph.blocks[loop.start].flags |= MAY_WAIT
            program.needs_order, loop = True, loop.parent


def _deciding(graph: Graph) -> set[int]:
    """The registers that the branches in loops depend on, also by way of local and shared variables."""
    sources, stored = phi_sources(graph), defaultdict[int, list[int]](list)
    for block in graph.blocks:
        for op in block.ops:
            if op.name == "store_local" or (op.name == "store" and op.literals[_STORAGE] == SHARED):
                stored[op.note.variable] += op.operands

    def behind(register: int) -> Iterable[int]:
        if not (op := graph.makers.get(register)):
            return sources.get(register, ())
        return [*op.operands, *(stored.pop(op.note.variable, ()) if op.note and "load" in op.name else ())]

    return _closure((block.condition for block in graph.blocks if block.loop and block.condition is not None), behind)


def _settle_swap(graph: Graph, block: Block, swap: Op) -> None:
    """A swap that expects what it last read is sound, whatever undefined bits that holds. So is its test."""
    count, sources = len(swap.results), phi_sources(graph)
    values, expected = swap.operands[-2 * count : -count], swap.operands[-count:]

    def behind(register: int) -> Iterable[int]:
        op = graph.makers.get(register)
        return sources.get(register, ()) if not op else op.operands if op.name == "claim" else ()

    family = _closure(expected, behind)
    reads = [op for op in map(graph.makers.get, family) if op and op.name in ("load", "atomic")]
    for op in reads:
        if op.name == "load":
            _set_literal(op, _FLAGS, op.literals[_FLAGS] | IS_GUESS)
    if values != expected and not (reads and block.loop):
        return
    _set_literal(swap, _IS_RETRIED, True)
    family.update(swap.results)
    copies = [*sources, *(op.results[0] for b in graph.blocks for op in b.ops if op.name == "claim")]
    while more := {register for register in copies if not family.isdisjoint(behind(register))} - family:
        family |= more
    for other in graph.blocks:
        for test in [
            op for op in other.ops if op.name in ("eq", "ne", "eq64", "ne64") and family.issuperset(op.operands)
        ]:
            if graph.constants.keys().isdisjoint(test.operands):
                _trust_operands(graph, other, test)


def _trust_operands(graph: Graph, block: Block, op: Op) -> None:
    at = block.ops.index(op)
    after, block.ops = block.ops[at:], block.ops[:at]
    op.operands = tuple([graph.add(block, "trust", 1, (register,)).results[0] for register in op.operands])
    block.ops += after
