"""Translates control flow. Every call is inlined, and branches on constants leave only the arm that they take."""

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

from shadergen.emulator._errors import Unsupported, unsupported
from shadergen.emulator._options import Way
from shadergen.emulator.translate._graph import Block, Edge, Loop, Words
from shadergen.emulator.translate._noting import note_assignment, note_non_finite, note_start
from shadergen.emulator.translate._numbers import boolean
from shadergen.emulator.translate._pointers import Local, Value
from shadergen.emulator.translate._program import Condition
from shadergen.emulator.translate._source import Function, SourceBlock
from shadergen.emulator.translate._translator import HANDLERS, Translator
from shadergen.emulator.translate._variable_uses import CALLS, variable_uses
from shadergen.findings import Finding
from shadergen.spirv import Instruction

_DEEPEST_CALLS = 100
_MOST_REGISTERS = 2_000_000  # with every call inlined
_MOST_BLOCKS = 200_000
_UNREACHABLE = Condition(finding=Finding("undefined", "reaches code that is marked unreachable", cause="unreachable"))


class _Arrival(NamedTuple):
    edge: Edge
    locals: dict[Local, Words]
    values: list[Words]  # for the target's phis, or the one that a function returns


class _OpenLoop(NamedTuple):
    loop: Loop
    header: SourceBlock
    block: Block
    phis: list[Words]
    locals: dict[Local, Words]  # the phis of the variables that it writes


class Call:
    """One inlined call of a function."""

    def __init__(self, t: Translator, function: Function, arguments: Sequence[Value]) -> None:
        self._t, self._graph, self._function = t, t.graph, function
        self._waiting: dict[int, list[_Arrival]] = defaultdict(list)  # by label
        self._loops: list[_OpenLoop] = []
        self._returns: list[_Arrival] = []
        t.values.update(zip(function.parameters, arguments, strict=True))

    def translate(self) -> None:
        """Leaves the function's returns leading nowhere, which ends an invocation."""
        t, graph = self._t, self._graph
        if len(t.calls) >= _DEEPEST_CALLS:
            raise Unsupported(f"calls are nested more than {_DEEPEST_CALLS} deep, which is the emulator's limit")
        t.calls.append(self._function)
        for block in self._function.blocks:
            left = self._close_loop(block)
            if block is not self._function.blocks[0]:
                if not (arrivals := self._waiting.pop(block.label, None)):
                    continue
                graph.site = block.body[0].site
                t.values.update(zip([phi.result for phi in block.phis], self._join(arrivals), strict=True))
                if left:
                    left.exit = graph.block
            if block.merge and block.merge.op == "OpLoopMerge":
                self._open_loop(block)
            self._translate_block(block)
        if self._waiting or self._loops:
            raise ValueError("its control flow is not structured")
        t.calls.pop()

    def result(self, registers: int) -> Words:
        """Translates the function, and goes on where it returns."""
        outside = dict(self._t.locals)
        self.translate()
        if not self._returns:  # nothing reaches the code after the call
            self._graph.start_block()
            self._t.locals = outside
            return (self._t.unwritten,) * registers
        arrivals = [way._replace(locals={local: way.locals[local] for local in outside}) for way in self._returns]
        return self._join(arrivals)[0]

    def _translate_block(self, block: SourceBlock) -> None:
        t, graph = self._t, self._graph
        if len(graph.homes) > _MOST_REGISTERS or len(graph.blocks) > _MOST_BLOCKS:
            raise Unsupported("with its calls inlined, the module is larger than the emulator's limit")
        values, body, noting = t.values, block.body, t.settings.noting
        graph.block.steps += len(body)
        self._add_way(block.site, 0)
        if noting == "assignments":
            note_start(t, block)
        for i in body[:-1]:
            graph.site = i.site
            if (handler := HANDLERS.get(i.op)) is None:
                raise unsupported(i.op)
            if (value := handler(t, i)) is not None:
                values[i.result] = value
            if noting:
                graph.site = i.site  # a call has moved it
                (note_assignment if noting == "assignments" else note_non_finite)(t, i)
        graph.site = graph.block.branch_site = body[-1].site
        if noting == "assignments":
            note_assignment(t, body[-1])
        self._terminate(block, body[-1])

    def _add_way(self, site: int, label: int) -> None:
        """It stands for the last block's next edge, or for both if that block does not branch."""
        block = self._graph.block
        first, count = (0, 2) if block.condition is None else (len(block.edges), 1)
        self._t.program.ways.append(Way(site, label, slice(start := 2 * block.number + first, start + count)))

    def _terminate(self, block: SourceBlock, i: Instruction) -> None:
        t = self._t
        if i.op == "OpBranch":
            self._jump(block, i.args[0])
        elif i.op == "OpBranchConditional":
            self._branch(block, [(t.words(i.args[0])[0], i.args[1])], i.args[2])
        elif i.op == "OpSwitch":
            selector, cases = t.ints(i.args[0])[0], defaultdict[int, list[int]](list)
            for value, label in t.module.switch_cases(i):
                cases[label].append(value)
            tests = [(reduce(or_, [selector.test("eq", n) for n in own]).word, label) for label, own in cases.items()]
            self._branch(block, tests, i.args[1])
        elif i.op == "OpUnreachable":
            t.report_if(boolean(self._graph, True), _UNREACHABLE)
            self._graph.leave()
        elif i.op in ("OpReturn", "OpReturnValue"):
            result = t.words(i.args[0]) if i.args else ()
            self._returns.append(_Arrival(self._graph.leave(), t.locals, [result]))
        else:
            raise unsupported(i.op)

    def _branch(self, block: SourceBlock, tests: list[tuple[int, int]], otherwise: int) -> None:
        """Goes to the label of the first condition that holds."""
        graph = self._graph
        for condition, label in tests:
            if graph.constants.get(condition):
                otherwise = label
                break
            if condition in graph.constants:
                continue
            if graph.block.edges:
                graph.connect(graph.leave(), graph.start_block())
            graph.block.condition, graph.block.branch_site = condition, graph.site
            self._add_way(graph.site, label)
            self._jump(block, label)
        self._add_way(graph.site, otherwise)
        self._jump(block, otherwise)

    def _jump(self, source: SourceBlock, label: int) -> None:
        t = self._t
        values = [t.words(id) for id in t.source.blocks[label].incoming.get(source.label, ())]
        edge = self._graph.leave()
        for loop in self._loops:
            if loop.header.label == label:
                self._graph.connect(edge, loop.block)
                carried = [*values, *map(t.locals.__getitem__, loop.locals)]
                for phis, words in zip([*loop.phis, *loop.locals.values()], carried, strict=True):
                    edge.moves += zip(phis, words, strict=True)
                return
        self._waiting[label].append(_Arrival(edge, t.locals, values))

    def _join(self, arrivals: list[_Arrival]) -> list[Words]:
        """Starts the block that these lead to, or goes on in the last one. Gives the values of its phis."""
        t, graph, (first, *others) = self._t, self._graph, arrivals
        loop = graph.loops[-1] if graph.loops else None
        if not others and graph.block.edges == [first.edge] and graph.block.loop is loop:
            graph.block.edges.clear()
            t.locals = first.locals
            return first.values
        block = graph.start_block()
        for arrival in arrivals:
            graph.connect(arrival.edge, block)
        # Lanes that stay in a loop overwrite its registers, so those that leave it take their values along.
        left = min(_start_of_loop_left(arrival.edge, loop) for arrival in arrivals)

        def merged(choices: list[Words]) -> Words:
            if left >= block.number and choices.count(choices[0]) == len(choices):
                return choices[0]
            return tuple([
                own[0] if own.count(own[0]) == len(own) and graph.homes[own[0]] < left else self._phi(block, own)
                for own in zip(*choices, strict=True)
            ])  # fmt: skip

        if left >= block.number and all(arrival.locals == first.locals for arrival in others):
            t.locals = dict(first.locals)
        else:
            t.locals = {local: merged([arrival.locals[local] for arrival in arrivals]) for local in first.locals}
        return [merged(list(choices)) for choices in zip(*[arrival.values for arrival in arrivals], strict=True)]

    def _phi(self, block: Block, choices: Words) -> int:
        phi = self._graph.register(block)
        for edge, choice in zip(block.incoming, choices, strict=True):
            edge.moves.append((phi, choice))
        if not self._t.maybe_unwritten.isdisjoint(choices):
            self._t.maybe_unwritten.add(phi)
        return phi

    def _open_loop(self, header: SourceBlock) -> None:
        t, graph = self._t, self._graph
        roots = variable_uses(t.source).written_in_loop(self._function, header)
        written = {getattr(t.values.get(root), "target", None) for root in roots}
        changing = [local for local in t.locals if local in written or (CALLS in roots and local.is_private)]
        loop, edge = Loop(graph.block.loop, graph.block, len(graph.blocks)), graph.leave()
        graph.loops.append(loop)
        graph.connect(edge, block := graph.start_block())

        def phis(words: Words) -> Words:
            return tuple([self._phi(block, (word,)) for word in words])

        own = {phi.result: phis(t.words(phi.result)) for phi in header.phis}
        locals = {local: phis(t.locals[local]) for local in changing}
        t.values.update(own)
        t.locals.update(locals)
        self._loops.append(_OpenLoop(loop, header, block, list(own.values()), locals))

    def _close_loop(self, block: SourceBlock) -> Loop | None:
        merge = self._loops[-1].header.merge if self._loops else None
        if not merge or merge.args[0] != block.label:
            return None
        self._loops.pop()
        loop = self._graph.loops.pop()
        loop.end = len(self._graph.blocks)
        return loop


def _start_of_loop_left(edge: Edge, target: Loop | None) -> float:
    """The first block of the outermost loop that the edge leaves."""
    start, loop = float("inf"), edge.source.loop
    while loop and (not target or loop.start > target.start):
        start, loop = loop.start, loop.parent
    return start
