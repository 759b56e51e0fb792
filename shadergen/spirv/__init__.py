"""Reads SPIR-V: instructions, types and reflection. Other packages may use the names below."""

from shadergen.spirv._binary import Instruction, SpirvError, string
from shadergen.spirv._entry import only_entry
from shadergen.spirv._grammar import ENABLERS, enum_name, flag_operands, op_name
from shadergen.spirv._module import Module
from shadergen.spirv._outline import Outline
from shadergen.spirv._reflect import Reflection, Specialized, reflect, reflect_alone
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
    "enum_name",
    "flag_operands",
    "only_entry",
    "op_name",
    "reflect",
    "reflect_alone",
    "string",
]
