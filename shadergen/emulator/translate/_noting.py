"""Adds the instructions that explain a result: they note assignments, or the operations that overflow or give NaN."""

from functools import reduce
from operator import or_
from typing import Any

from shadergen.emulator.translate._graph import Words
from shadergen.emulator.translate._numbers import Float, Int, boolean
from shadergen.emulator.translate._program import Note
from shadergen.emulator.translate._source import SourceBlock
from shadergen.emulator.translate._translator import Translator
from shadergen.spirv import Instruction

_MOST_WORDS = 32  # of one value
_OWN_STORAGE = ("Function", "Private", "Input", "UniformConstant")
_CHAINS = ("OpAccessChain", "OpInBoundsAccessChain")
_SYMBOLS = {"OpFAdd": "+", "OpFSub": "-", "OpFMul": "*", "OpFDiv": "/", "OpVectorTimesScalar": "*"}
_ACROSS_LANES = ("OpGroupNonUniformFAdd", "OpGroupNonUniformFMul", "OpCooperativeMatrixMulAddKHR")
_COMPUTING = (
    *("GLSL.", "OpF", "OpConvert", "OpBitcast", "OpDot", "OpQuantize"),
    *("OpVectorTimes", "OpMatrixTimes", "OpOuterProduct", *_ACROSS_LANES),
)
Parts = list[str | int]  # words, and the ids of the values that stand among them


def _add(t: Translator, name: str, parts: Parts, *last: int, role: Any = "") -> None:
    pieces: list[str | tuple[str, int]] = []
    operands: Words = ()
    for part in parts:
        if isinstance(part, str):
            pieces.append(part)
        elif t.type(part).scalar in ("struct", "") or t.type(part).kind == "pointer":
            pieces.append("{...}")
        else:
            words = t.words(part)
            pieces += [(t.type(part).scalar, len(words[:_MOST_WORDS])), *["..."] * (len(words) > _MOST_WORDS)]
            operands += words[:_MOST_WORDS]
    t.graph.check(name, 0, operands + last, (), Note(t.graph.site, pieces, len(t.graph.loops), role))


def _spelled(t: Translator, pointer: int) -> Parts:
    """Empty for a variable that the compiler made up."""
    i, module = t.source.definition(pointer), t.module
    if i.op == "OpLoad":  # an address
        return _spelled(t, i.args[0])
    if i.op not in _CHAINS:
        name = module.names.get(
            t.source.parameters.get(pointer, 0) if module.names.get(pointer) == "param" else pointer
        )
        return [name] if name else [] if t.type(pointer).storage in _OWN_STORAGE else [""]
    if not (parts := _spelled(t, i.args[0])):
        return []
    type = t.types[t.type(i.args[0]).pointee]
    for index in i.args[1:]:
        known = t.graph.constants.get(t.words(index)[0])
        if type.kind == "struct":
            member = module.member_names.get((type.id, known or 0), f"member{known}")
            parts, type = [member] if parts == [""] else [*parts, f".{member}"], type.parts[known or 0]
        elif type.kind == "vector" and known is not None and known < 4:
            parts, type = [*parts, f".{'xyzw'[known]}"], type.element
        else:
            parts, type = [*parts, "[", index, "]"], type.element
    return parts


def _assignment(t: Translator, i: Instruction) -> Parts:
    """What the instruction shows in a trace, if anything."""
    if i.op == "OpStore":
        return (target := _spelled(t, i.args[0])) and [*target, " = ", i.args[1]]
    if i.op == "OpLoad" and t.type(i.args[0]).storage not in _OWN_STORAGE:
        return ["reads ", *_spelled(t, i.args[0]), " = ", i.result]
    if i.op.startswith("OpAtomic"):
        return ["updates ", *_spelled(t, i.args[0]), *[", which was ", i.result] * bool(i.result)]  # type: ignore[list-item]
    if i.op in ("OpImageWrite", "OpImageRead", "OpImageFetch"):
        verb, texel = ("", i.args[2]) if i.op == "OpImageWrite" else ("reads ", i.result)
        return [verb, *_spelled(t, i.args[0]), " at ", i.args[1], " = ", texel]
    if i.op == "OpCooperativeMatrixStoreKHR":
        return ["stores a matrix at ", *_spelled(t, i.args[0])]
    if i.op == "OpReturnValue":
        return ["returns ", i.args[0]]
    if i.op == "OpBranchConditional":
        return [i.args[0]]
    if i.op == "OpSwitch":
        return ["case ", i.args[0]]
    is_named_value = i.result in t.module.names and t.types[i.type].kind not in ("pointer", "OpTypeVoid")
    return [t.module.names[i.result], " = ", i.result] if is_named_value else []


def note_start(t: Translator, block: SourceBlock) -> None:
    if block.merge and block.merge.op == "OpLoopMerge":
        t.graph.site = block.merge.site
        _add(t, "note", [], role="round")
    for phi in block.phis:
        t.graph.site = phi.site
        note_assignment(t, phi)


def note_assignment(t: Translator, i: Instruction) -> None:
    if parts := _assignment(t, i):
        _add(t, "note", parts)


def _operation(t: Translator, i: Instruction) -> Parts:
    name = i.op.removeprefix("GLSL.").removeprefix("Op")
    if i.op in _SYMBOLS:
        return [i.args[0], f" {_SYMBOLS[i.op]} ", i.args[1]]
    if "Convert" in name or name == "Bitcast":
        verb = "taking the bits of " if name == "Bitcast" else "converting "
        return [verb, i.args[0], f" {'as' if name == 'Bitcast' else 'to'} {t.types[i.type].scalar}"]
    if i.op in _ACROSS_LANES:
        return ["a product of matrices" if "Matrix" in name else "a sum or a product over the subgroup"]
    name = name[1:] if name[1].isupper() else name  # FMod, NMin
    return [f"{name[0].lower()}{name[1:]}(", *[part for id in i.args for part in (", ", id)][1:], ")"]


def _is_float(t: Translator, id: int) -> bool:
    return t.type(id).scalar.startswith(("f", "bf"))


def note_non_finite(t: Translator, i: Instruction) -> None:
    """An operation makes a NaN, or an infinity, if none of its operands is one."""
    if not i.op.startswith(_COMPUTING) or i.op == "OpFunctionCall" or not _is_float(t, i.result):
        return
    ids = i.args[2:3] if i.op.startswith("OpGroup") else i.args[:3]
    operands = [t.floats(id) for id in ids if _is_float(t, id)]
    results, none = t.floats(i.result), boolean(t.graph, False)

    def among(numbers: list[Float]) -> tuple[Int, Int]:
        nan = reduce(or_, [x.is_nan() for x in numbers], none)
        return nan, reduce(or_, [x.is_infinite() for x in numbers], nan)

    marked, makes_any = list[int](), none
    for n, x in enumerate(results):
        (is_nan, is_special), own = among([x]), [xs[n : n + 1] if len(xs) == len(results) else xs for xs in operands]
        had_nan, had_special = among([operand for part in own for operand in part])
        makes = is_nan & ~had_nan | is_special & ~had_special
        marked += [
            t.graph.check("mark_non_finite", 1, (word, is_special.word, makes.word)).results[0] for word in x.words
        ]
        makes_any |= makes
    role = "across_lanes" if i.op in _ACROSS_LANES else ""
    _add(t, "note_first", [*_operation(t, i), " gives ", i.result], makes_any.word, role=role)
    t.values[i.result] = tuple(marked)
