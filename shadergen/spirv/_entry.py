"""Cuts a module with several entry points down to one, so that reflection sees only what that one uses."""

from collections.abc import Iterator

from shadergen.spirv._binary import HEADER_WORDS, Instruction, SpirvError, string
from shadergen.spirv._grammar import OPCODES, enum_name
from shadergen.spirv._outline import Outline


def only_entry(spirv: bytes, name: str) -> bytes:
    """The result is for reflection alone: the names and decorations of what is left out stay in it."""
    module = Outline(spirv)
    entries = module.by_op["OpEntryPoint"]
    chosen = [
        i for i in entries if string(i.args[2:]) == name and enum_name("ExecutionModel", i.args[0]) == "GLCompute"
    ]
    if not chosen:
        raise SpirvError(f"the module has no compute entry point named {name!r}")
    if len(entries) == 1:
        return spirv
    entry, bodies = chosen[0].args[1], _functions(module)
    reached, waiting = set(), [entry]
    while waiting:
        reached.add(function := waiting.pop())
        waiting += [id for _, i in bodies[function] for id in i.ids if id in bodies and id not in reached]
    used = {id for function in reached for _, i in bodies[function] for id in i.ids}

    def is_kept(i: Instruction) -> bool:
        if i.op.startswith("OpExecutionMode"):
            return i.args[0] == entry
        return i.args == chosen[0].args if i.op == "OpEntryPoint" else i.op != "OpVariable" or i.result in used

    words = module.by_op.words
    starts = [at for at, i in _instructions(module, HEADER_WORDS, module.by_op.end) if is_kept(i)]
    starts += [at for function, body in bodies.items() if function in reached for at, _ in body]
    return spirv[: 4 * HEADER_WORDS] + b"".join(spirv[4 * at : 4 * (at + (words[at] >> 16))] for at in starts)


def _instructions(module: Outline, at: int, end: int) -> Iterator[tuple[int, Instruction]]:
    words = module.by_op.words
    while at < end:
        yield at, module.by_op.decode(at)
        at += max(words[at] >> 16, 1)


def _functions(module: Outline) -> dict[int, list[tuple[int, Instruction]]]:
    """By id, each function's instructions with their starts."""
    bodies, words = dict[int, list[tuple[int, Instruction]]](), module.by_op.words
    for at, i in _instructions(module, module.by_op.end, len(words)):
        if words[at] & 0xFFFF == OPCODES["OpFunction"]:
            body = bodies[i.result] = []
        body.append((at, i))
    return bodies
