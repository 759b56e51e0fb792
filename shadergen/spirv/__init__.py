"""Reads SPIR-V: instructions, types and reflection. Other packages may use the names below."""

from shadergen.spirv._binary import Instruction, SpirvError, string
from shadergen.spirv._entry import only_entry
from shadergen.spirv._grammar import ENABLERS, enum_name, flag_operands, op_name
from shadergen.spirv._identity import body_hash
from shadergen.spirv._interface import slot_of
from shadergen.spirv._module import Module
from shadergen.spirv._outline import Outline
from shadergen.spirv._reflect import Reflection, Specialized, reflect, reflect_alone
from shadergen.spirv._text import embedded_text, instruction_text
from shadergen.spirv._types import Type

__all__ = [
    "ENABLERS",
    "Instruction",
    "Module",
    "Outline",
    "Reflection",
    "Specialized",
    "SpirvError",
    "Type",
    "body_hash",
    "embedded_text",
    "enum_name",
    "flag_operands",
    "instruction_text",
    "only_entry",
    "op_name",
    "reflect",
    "reflect_alone",
    "slot_of",
    "string",
]
