"""Constants, and building and taking apart vectors, matrices, arrays and structs."""

from collections.abc import Sequence

import numpy as np

from shadergen.arguments import scalar_dtype
from shadergen.emulator.translate._graph import Words
from shadergen.emulator.translate._layouts import check_size
from shadergen.emulator.translate._numbers import Int, boolean
from shadergen.emulator.translate._pointers import Value
from shadergen.emulator.translate._translator import Translator, joined, translates
from shadergen.spirv import Instruction, Type

_STRAY_COMPONENT = "a component outside its vector"


@translates(*(f"Op{spec}Constant{end}" for spec in ("", "Spec") for end in ("", "True", "False")))
def _scalar_constant(t: Translator, i: Instruction) -> Words:
    type, spec = t.types[i.type], t.module.decorations.get(i.result, {}).get("SpecId")
    given = t.given.get(spec[0]) if spec else None
    if type.scalar == "bool":
        return boolean(t.graph, i.op.endswith("True") if given is None else bool(given)).words
    if given is None:
        return t.integer(i.args[0] | i.args[-1] << 32, type.bits).words
    if type.scalar[0] in "iu":
        return t.integer(int(given), type.bits).words
    with np.errstate(all="ignore"):
        data = np.array(given).astype(scalar_dtype(type.scalar)).tobytes()
    return t.integer(int.from_bytes(data, "little"), type.bits).words


@translates("OpUndef", "OpConstantNull")
def _filled(t: Translator, i: Instruction) -> Words:
    check_size(count := t.layout(t.types[i.type]).registers)
    return (t.unwritten if i.op == "OpUndef" else t.graph.constant(0),) * count


@translates("OpCopyObject", "OpCopyLogical", "OpExpectKHR")
def _copy(t: Translator, i: Instruction) -> Value:
    return t.values[i.args[0]]


@translates(
    "OpCompositeConstruct", "OpConstantComposite", "OpSpecConstantComposite", "OpCompositeConstructReplicateEXT",
    "OpConstantCompositeReplicateEXT", "OpSpecConstantCompositeReplicateEXT",
)  # fmt: skip
def _construct(t: Translator, i: Instruction) -> Words:
    type = t.types[i.type]
    check_size(count := t.layout(type).registers)
    words = tuple([word for id in i.args for word in t.words(id)])
    if type.kind == "cooperative_matrix" or "Replicate" in i.op:
        words *= count // len(words)
    if len(words) != count:
        raise ValueError("a composite has the wrong number of parts")
    return words


def _span(t: Translator, type: Type, path: Sequence[int]) -> tuple[int, int]:
    """Where the part that `path` picks starts and ends among the composite's registers."""
    layout, start = t.layout(type), 0
    for index in path:
        at, layout = (index * layout.stride, layout.element) if layout.element else (layout.fields or ())[index][:2]
        start += at // 4
    return start, start + layout.registers


def _stray(t: Translator, words: Words) -> Words:
    """A lane may hold fewer elements of a cooperative matrix than the module counts on."""
    return t.undefined_if(Int(t.graph, 32, words), boolean(t.graph, True), _STRAY_COMPONENT).words


@translates("OpCompositeExtract")
def _extract(t: Translator, i: Instruction) -> Words:
    whole, (start, end) = t.words(i.args[0]), _span(t, t.type(i.args[0]), i.args[1:])
    return whole[start:end] if end <= len(whole) else _stray(t, whole[: end - start])


@translates("OpCompositeInsert")
def _insert(t: Translator, i: Instruction) -> Words:
    whole, (start, end) = t.words(i.args[1]), _span(t, t.types[i.type], i.args[2:])
    return whole[:start] + t.words(i.args[0]) + whole[end:] if end <= len(whole) else _stray(t, whole)


@translates("OpVectorShuffle")
def _shuffle(t: Translator, i: Instruction) -> Words:
    both, size = t.words(i.args[0]) + t.words(i.args[1]), 2 if t.types[i.type].bits == 64 else 1
    return tuple([t.unwritten if n == 0xFFFFFFFF else both[n * size + k] for n in i.args[2:] for k in range(size)])


@translates("OpVectorExtractDynamic", "OpVectorInsertDynamic")
def _dynamic(t: Translator, i: Instruction) -> Words:
    vector, index = t.numbers(i.args[0]), t.ints(i.args[-1])[0]
    if i.op == "OpVectorInsertDynamic":
        results = [t.numbers(i.args[1])[0].where(index.test("eq", n), old) for n, old in enumerate(vector)]
    else:
        results = vector[:1]
        for n in range(1, len(vector)):
            results = [vector[n].where(index.test("eq", n), results[0])]
    return joined(t.undefined_if(x, ~index.test("ult", len(vector)), _STRAY_COMPONENT) for x in results)


@translates("OpSelect")
def _select(t: Translator, i: Instruction) -> Words:
    conditions, a, b = map(t.words, i.args)
    each = len(a) // len(conditions)
    return tuple([t.graph.select(conditions[n // each], x, y) for n, (x, y) in enumerate(zip(a, b, strict=True))])
