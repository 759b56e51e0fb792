"""Calls, barriers, clocks and printing. Branches are translated with their blocks."""

from shadergen.emulator._interface import ACQUIRE, INVOCATION, RELEASE, STARTS_WITH_BARRIER, SUBGROUP, WORKGROUP
from shadergen.emulator.translate._flow import Call
from shadergen.emulator.translate._graph import Words
from shadergen.emulator.translate._program import PrintNote
from shadergen.emulator.translate._source import PRINTF
from shadergen.emulator.translate._synchronization import SCOPES, semantics_of
from shadergen.emulator.translate._translator import Translator, translates
from shadergen.spirv import Instruction, string


@translates("OpFunctionCall")
def _call(t: Translator, i: Instruction) -> Words:
    type = t.types[i.type]
    call = Call(t, t.source.functions[i.args[0]], [t.values[id] for id in i.args[1:]])
    return call.result(0 if type.kind == "OpTypeVoid" else t.layout(type).registers)


@translates("OpControlBarrier", "OpMemoryBarrier")
def _barrier(t: Translator, i: Instruction) -> None:
    graph, scope, semantics = t.graph, SCOPES[t.constant(i.args[-2])], semantics_of(t.constant(i.args[-1]))
    execution = min(SCOPES[t.constant(i.args[0])], WORKGROUP) if i.op == "OpControlBarrier" else INVOCATION
    if semantics and not semantics & (ACQUIRE | RELEASE) and not t.source.has_vulkan_model:
        semantics |= ACQUIRE | RELEASE  # older compilers named only the storage
    t.synchronization.has_subgroup_barriers |= execution == SUBGROUP
    t.synchronization.note(scope, semantics, is_fence=execution != WORKGROUP or scope > WORKGROUP)
    if execution == WORKGROUP:
        graph.connect(graph.leave(), graph.start_block())
        graph.block.flags |= STARTS_WITH_BARRIER
    graph.effect("barrier", 0, (), (execution, scope, semantics))


@translates("OpReadClockKHR")
def _clock(t: Translator, i: Instruction) -> Words:
    """The clock counts steps."""
    return *t.graph.check("clock", 1, ()).results, t.graph.constant(0)


@translates(PRINTF)
def _printf(t: Translator, i: Instruction) -> None:
    arguments = [(t.type(id).scalar, len(t.words(id))) for id in i.args[1:]]
    words = tuple([word for id in i.args[1:] for word in t.words(id)])
    t.graph.effect("print", 0, words, (), PrintNote(string(t.module.declared[i.args[0]].args), arguments))
    t.program.needs_order = True
