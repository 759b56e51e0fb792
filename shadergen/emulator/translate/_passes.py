"""Tidies a finished graph, and makes it safe to run on lanes that leave a loop at different times."""

from collections import defaultdict
from itertools import chain

from shadergen.emulator.translate._graph import Block, Graph


def phi_sources(graph: Graph) -> dict[int, list[int]]:
    sources = defaultdict(list)
    for block in graph.blocks:
        for edge in block.edges:
            for phi, source in edge.moves:
                sources[phi].append(source)
    return sources


def drop_unused(graph: Graph) -> set[int]:
    """Gives the registers that something reads."""
    sources, makers, used = phi_sources(graph), graph.makers, set[int]()
    pending = [block.condition for block in graph.blocks if block.condition is not None]
    pending += chain.from_iterable(op.operands for block in graph.blocks for op in block.ops if op.is_kept)
    while pending:
        if (register := pending.pop()) not in used:
            used.add(register)
            pending += makers[register].operands if register in makers else sources.get(register, ())
    for block in graph.blocks:
        block.ops = [op for op in block.ops if op.is_kept or not used.isdisjoint(op.results)]
        for edge in block.edges:
            edge.moves = [(phi, source) for phi, source in edge.moves if phi in used and phi != source]
    return used


def read_in(block: Block) -> set[int]:
    found = set(chain.from_iterable([op.operands for op in block.ops]))
    found.update(source for edge in block.edges for _, source in edge.moves)
    return found if block.condition is None else found | {block.condition}


def carry_out_of_loops(graph: Graph) -> None:
    """Instructions write inactive lanes too. So a value that is used after its loop needs a phi at the loop's exit."""
    blocks, homes, phis = graph.blocks, graph.homes, dict[int, int]()

    def carried(register: int, user: Block) -> int:
        while (loop := blocks[homes[register]].loop) and loop.end <= user.number and loop.exit:
            if register not in phis:
                phis[register] = graph.register(loop.exit)
                for edge in loop.exit.incoming:
                    edge.moves.append((phis[register], carried(register, edge.source)))
            register = phis[register]
        return register

    first_end = min((block.loop.end for block in blocks if block.loop), default=len(blocks))
    for block in blocks[first_end:]:
        if any(carried(register, block) != register for register in read_in(block) if blocks[homes[register]].loop):
            for op in block.ops:
                op.operands = tuple([carried(register, block) for register in op.operands])
            for edge in block.edges:
                edge.moves = [(phi, carried(source, block)) for phi, source in edge.moves]
            if block.condition is not None:
                block.condition = carried(block.condition, block)


def untangle_moves(graph: Graph) -> None:
    """Moves run one after another. One that reads a phi which an earlier one has set reads a copy instead."""
    for block in graph.blocks:
        for edge in block.edges:
            overwritten = set()
            for n, (phi, source) in enumerate(edge.moves):
                if source in overwritten:
                    edge.moves[n] = phi, graph.add(block, "copy", 1, (source,)).results[0]
                overwritten.add(phi)
