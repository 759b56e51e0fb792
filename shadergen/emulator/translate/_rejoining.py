"""Prepares for branches on undefined values. Arms that only compute do no harm, but make their results undefined."""

from collections import defaultdict

from shadergen.emulator.translate._graph import Block, Graph, Op, Words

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
            _taint_local(graph, op, block, meeting)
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


def _taint_local(graph: Graph, store: Op, branch: Block, meeting: Block) -> None:
    def again(register: int, depth: int = 0) -> int | None:
        if graph.homes[register] <= branch.number:
            return register
        op = graph.makers.get(register)
        if not op or op.is_kept or len(op.results) > 1 or depth > _DEEPEST_INDEX or not op.operands:
            return None
        if (operands := all_again(op.operands, depth + 1)) is None:
            return None
        meeting.taints.append(Op(op.name, (graph.register(meeting),), operands, op.literals, op.site))
        return meeting.taints[-1].results[0]

    def all_again(registers: Words, depth: int = 0) -> Words | None:
        found = tuple([own for register in registers if (own := again(register, depth)) is not None])
        return found if len(found) == len(registers) else None

    first, count, name, levels, *strides_and_lengths = store.literals
    if (indices := all_again(store.operands[:levels])) is not None:
        meeting.taints.append(Op("taint_local", (), indices, store.literals, store.site))
        return
    pairs = zip(strides_and_lengths[::2], strides_and_lengths[1::2], strict=True)
    reach = count + sum(stride * (length - 1) for stride, length in pairs)
    meeting.taints.append(Op("taint_local", (), (), (first, reach, name, 0), store.site))
