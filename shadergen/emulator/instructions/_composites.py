"""Building and taking apart vectors, matrices, arrays and structs."""

from collections.abc import Sequence

from shadergen.emulator._lowering import Lowering, lowers
from shadergen.emulator._machine import Machine, Step
from shadergen.emulator._values import Value, data_of, dtype_of, merge, parts, undefined, unsigned
from shadergen.emulator.instructions._operations import each, tainted
from shadergen.spirv import Instruction, Type

_STRAY_COMPONENT = "a component outside its vector"


@lowers("OpUndef", "OpConstantNull")
def _filled(low: Lowering, i: Instruction) -> Step:
    type = low.types[i.type]
    scalars = [undefined(dtype) if i.op == "OpUndef" else dtype.type(0) for _, dtype in low.value_layout(type).scalars]
    value = tuple(scalars) if type.parts else scalars[0]
    return lambda v, m: value


@lowers("OpCopyObject", "OpCopyLogical", "OpExpectKHR", "OpImage")
def _copy(low: Lowering, i: Instruction) -> Step:
    source = i.args[0]
    return lambda v, m: v[source]


@lowers(
    "OpCompositeConstruct", "OpConstantComposite", "OpSpecConstantComposite", "OpCompositeConstructReplicateEXT",
    "OpConstantCompositeReplicateEXT", "OpSpecConstantCompositeReplicateEXT",
)  # fmt: skip
def _construct(low: Lowering, i: Instruction) -> Step:
    type, ids = low.types[i.type], i.args
    if type.kind == "cooperative_matrix" or "Replicate" in i.op:
        ids *= len(type.parts) if type.kind == "struct" else low.length(type)
    return lambda v, m: tuple([part for id in ids for part in parts(v[id])])


def _span(low: Lowering, type: Type, path: Sequence[int]) -> tuple[int, int]:
    """Where the part that `path` picks starts and ends in the composite's tuple."""
    layout, start = low.value_layout(type), 0
    for index in path:
        at, layout = (index * layout.stride, layout.element) if layout.element else layout.members[index]
        start += at
    return start, start + layout.extent


@lowers("OpCompositeExtract")
def _extract(low: Lowering, i: Instruction) -> Step:
    source, type = i.args[0], low.types[i.type]
    start, end = _span(low, low.type(source), i.args[1:])
    if start >= low.value_layout(low.type(source)).extent:  # a lane holds fewer elements of a cooperative matrix
        return lambda v, m: undefined(dtype_of(type)).born_at(m.origin(i.site, _STRAY_COMPONENT))
    which = slice(start, end) if type.parts else start
    return lambda v, m: v[source][which]


@lowers("OpCompositeInsert")
def _insert(low: Lowering, i: Instruction) -> Step:
    (part, whole), (start, end) = i.args[:2], _span(low, low.types[i.type], i.args[2:])
    if start >= low.value_layout(low.types[i.type]).extent:
        return lambda v, m: each(lambda x: m.undefine(x, m.mask.bits, i.site, _STRAY_COMPONENT), v[whole])
    return lambda v, m: v[whole][:start] + parts(v[part]) + v[whole][end:]


@lowers("OpVectorShuffle")
def _shuffle(low: Lowering, i: Instruction) -> Step:
    (a, b), missing = i.args[:2], (undefined(low.dtype(i.result)),)
    picks = [-1 if n == 0xFFFFFFFF else n for n in i.args[2:]]

    def step(v: list[Value], m: Machine) -> Value:
        both = v[a] + v[b] + missing
        return tuple([both[n] for n in picks])

    return step


@lowers("OpVectorExtractDynamic", "OpVectorInsertDynamic")
def _dynamic(low: Lowering, i: Instruction) -> Step:
    def step(v: list[Value], m: Machine) -> Value:
        vector, index = v[i.args[0]], unsigned(data_of(v[i.args[-1]]))
        if i.op == "OpVectorInsertDynamic":
            result = tuple(merge(index == n, v[i.args[1]], old) for n, old in enumerate(vector))
        elif index.ndim:
            result = vector[0]
            for n in range(1, len(vector)):
                result = merge(index == n, vector[n], result)
        else:
            result = vector[int(index) % len(vector)]
        result = each(lambda x: m.undefine(x, index >= len(vector), i.site, _STRAY_COMPONENT), result)
        return tainted(m, i.site, result, [v[i.args[-1]]])

    return step
