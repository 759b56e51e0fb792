"""What a module can show of itself: the source text that it embeds, and an instruction as spirv-dis would print it."""

import re

from shadergen.spirv._binary import string
from shadergen.spirv._grammar import enum_name
from shadergen.spirv._module import Module

_DEBUG_SOURCE, _DEBUG_SOURCE_CONTINUED = 35, 102
_GLSLANGS_NOTES = re.compile(r"\A(// OpModuleProcessed .*\n)+#line 1\n")  # before SPIR-V 1.1


def embedded_text(module: Module, file: int) -> str:
    """Of the file whose name has this id. Empty if it has none, or if its lines are numbered otherwise."""
    parts, is_its = list[str](), False
    for i in map(module.by_op.decode, module.by_op.starts):
        is_debug = i.op == "OpExtInst" and i.args[0] in module.debug_sets
        if i.op == "OpSource" or (is_debug and i.args[1] == _DEBUG_SOURCE):
            is_its = i.args[2:3] == (file,) and len(i.args) > 3 and not parts
            parts += [string(module.declared[i.args[3]].args if is_debug else i.args[3:])] if is_its else []
        elif is_its and (i.op == "OpSourceContinued" or (is_debug and i.args[1] == _DEBUG_SOURCE_CONTINUED)):
            parts.append(string(module.declared[i.args[2]].args if is_debug else i.args))
    text = _GLSLANGS_NOTES.sub("", "".join(parts))
    return "" if re.search(r"^\s*#\s*line\b", text, re.MULTILINE) else text


def instruction_text(module: Module, site: int) -> str:
    """With the name of its function, if that has one."""
    i, ids = module.body[site], list(module.body[site].ids)
    words = [f"%{ids.pop(0)}" if ids and word == ids[0] else str(word) for word in i.args]
    if i.op == "OpExtInst":
        words = [f"%{i.args[0]}", enum_name("GLSL", i.args[1]), *(f"%{id}" for id in i.args[2:])]
    text = " ".join([*[f"%{i.result} ="] * bool(i.result), i.op, *[f"%{i.type}"] * bool(i.type), *words])
    function = next((f.result for f in reversed(module.body[:site]) if f.op == "OpFunction"), 0)
    return text + f", in {module.names[function]}" if function in module.names else text
