"""Prepares for branches on undefined values. Arms that only compute do no harm, but make their results undefined."""

from collections import defaultdict
from typing import NamedTuple

from shadergen.emulator.translate._folding import FOLDERS
from shadergen.emulator.translate._graph import Block, Graph, Op

_DEEPEST_INDEX = 8  # instructions that are computed again, to tell which element an arm would have stored to
_LONGEST_ARMS = 400  # in blocks


def find_rejoins(graph: Graph) -> None:
    tainted: dict[Block, set[int]] = defaultdict(set)
    for block in graph.blocks:
        if block.condition is None or not (found := _arms(graph, block)):
            continue
        arms, block.rejoin = found
        if block.rejoin == len(graph.blocks):
            continue
        meeting, choices = graph.blocks[block.rejoin], defaultdict[int, set[int]](set)
        for edge in meeting.incoming:
            for phi, source in edge.moves if edge.source is block or edge.source in arms else ():
                choices[phi].add(source)
        start = block.number
        tainted[meeting] |= {phi for phi, own in choices.items() if len(own) > 1 or graph.homes[min(own)] > start}
        for op in (op for arm in arms for op in arm.ops if op.name == "store_local"):
            _Stores(graph, block, meeting).taint(op)
    for meeting, phis in tainted.items():
        if phis:
            meeting.taints.append(Op("taint", (), tuple(sorted(phis)), (), meeting.site))


def _arms(graph: Graph, branch: Block) -> tuple[list[Block], int] | None:
    """The blocks up to where the two arms meet, and that block's number. None if more than computing hangs on it."""
    arms, frontier, block, end = list[Block](), set[int](), branch, len(graph.blocks)
    while len(arms) < _LONGEST_ARMS:
        for edge in block.edges:
            number = edge.target.number if edge.target else end
            if number <= branch.number:  # a loop's end hangs on it
                return None
            if number > block.number:
                frontier.add(number)
        if len(frontier) <= 1:
            return (arms, frontier.pop()) if frontier else None
        frontier.remove((block := graph.blocks[min(frontier)]).number)
        if block.has_effects:
            return None
        arms.append(block)
    return None


class _Indices(NamedTuple):
    """The values that an index may have: that of `first`, and whole steps beyond it."""

    first: int  # a register
    ranges: list[tuple[int, int]]  # each is a step, and how many values it gives


class _Stores:
    """Tells, where the arms of a branch meet, which elements of a local array they may have stored to."""

    def __init__(self, graph: Graph, branch: Block, meeting: Block) -> None:
        self._graph, self._branch, self._meeting = graph, branch, meeting

    def taint(self, store: Op) -> None:
        _, count, _, levels, *sizes = store.literals
        firsts, ranges, reach = list[int](), list[int](), count
        for index, stride, length in zip(store.operands[:levels], sizes[::2], sizes[1::2], strict=True):
            found = self._indices(index) or _Indices(self._graph.constant(0), [(1, length)])
            firsts.append(found.first)
            ranges += [n for step, own in found.ranges for n in (min(step, length) * stride, min(own, length))]
            reach += stride * (length - 1)
        self._meeting.taints.append(Op("taint_local", (), tuple(firsts), (*store.literals, *ranges, reach), store.site))

    def _indices(self, register: int, depth: int = 0) -> _Indices | None:
        graph = self._graph
        if graph.homes[register] <= self._branch.number:
            return _Indices(register, [])
        if not (op := graph.makers.get(register)):
            return _counted(graph, register)
        if op.is_kept or len(op.results) > 1 or depth > _DEEPEST_INDEX or not op.operands:
            return None
        parts = [part for operand in op.operands if (part := self._indices(operand, depth + 1))]
        ranges, by = [own for part in parts for own in part.ranges], graph.constants.get(op.operands[-1])
        if ranges and op.name in ("mul", "shl") and by is not None:
            ranges = [(FOLDERS[op.name](step, by), count) for step, count in ranges]
        elif ranges and op.name != "add":
            return None
        if len(parts) < len(op.operands) or any(step >= 2**31 for step, _ in ranges):
            return None
        again = Op(op.name, (graph.register(self._meeting),), tuple(part.first for part in parts), op.literals, op.site)
        self._meeting.taints.append(again)
        return _Indices(again.results[0], ranges)


def _counted(graph: Graph, phi: int) -> _Indices | None:
    """The values of a loop's counter, if it goes up from one constant to another."""
    header = graph.blocks[graph.homes[phi]]
    sources = [source for edge in header.incoming for target, source in edge.moves if target == phi]
    if len(sources) != 2 or header.condition is None or not header.loop:
        return None
    body, test, increment = header.edges[0].target, graph.makers.get(header.condition), graph.makers.get(sources[1])
    if not (body and body.number < header.loop.end and test and increment):
        return None
    if test.name not in ("ult", "slt") or increment.name != "add" or {test.operands[0], increment.operands[0]} != {phi}:
        return None
    start, end, step = map(graph.constants.get, (sources[0], test.operands[1], increment.operands[1]))
    if start is None or not end or not step or start >= end:
        return None
    return _Indices(sources[0], [(step, len(range(start, end, step)))])
