"""A module's types, with the layouts that their decorations give."""

import struct
from dataclasses import dataclass

from shadergen.manifest import SCALAR_CODES, Scalar
from shadergen.spirv._module import Instruction, Module

_FLOAT_ENCODINGS = {0: "bf16", 4214: "f8e4m3", 4215: "f8e5m2"}


@dataclass(frozen=True, eq=False)
class Type:
    """`kind` is scalar, vector, matrix, array, runtime_array, struct, pointer or an opaque type's opcode."""

    id: int
    kind: str
    scalar: str = ""  # what it is made of, such as "f16", if that is one thing
    bits: int = 0
    parts: tuple["Type", ...] = ()  # a struct's members; else the one element type
    count: int = 0  # of a vector's components or a matrix's columns
    length: int = 0  # the id of the constant that sizes an array
    stride: int = 0
    pointee: int = 0  # an id, since a pointer may lead back to its own struct

    @property
    def element(self) -> "Type":
        return self.parts[0]


def read_types(module: Module) -> dict[int, Type]:
    types: dict[int, Type] = {}
    for id, instruction in module.declared.items():
        if instruction.op.startswith("OpType"):
            types[id] = _read_type(module, instruction, types)
    return types


def _read_type(module: Module, instruction: Instruction, types: dict[int, Type]) -> Type:
    op, _, id, args = instruction
    forward = {i.args[0] for i in module.by_op["OpTypeForwardPointer"]}

    def known(id: int) -> Type:
        return types.get(id) or Type(id, "pointer" if id in forward else "unknown", "u64", 64)

    match op:
        case "OpTypeBool":
            return Type(id, "scalar", "bool", 32)
        case "OpTypeInt":
            return Type(id, "scalar", f"{'i' if args[1] else 'u'}{args[0]}", args[0])
        case "OpTypeFloat":
            name = _FLOAT_ENCODINGS.get(args[1], f"f{args[0]}?") if len(args) > 1 else f"f{args[0]}"
            return Type(id, "scalar", name, args[0])
        case "OpTypeVector" | "OpTypeMatrix":
            part = known(args[0])
            return Type(id, op[6:].lower(), part.scalar, part.bits, (part,), count=args[1])
        case "OpTypeArray" | "OpTypeRuntimeArray":
            part = known(args[0])
            stride = module.decorations[id].get("ArrayStride", (0,))[0]
            kind, length = ("array", args[1]) if op == "OpTypeArray" else ("runtime_array", 0)
            return Type(id, kind, part.scalar, part.bits, (part,), length=length, stride=stride)
        case "OpTypeStruct":
            return Type(id, "struct", "struct", parts=tuple(map(known, args)))
        case "OpTypePointer":
            return Type(id, "pointer", "u64", 64, pointee=args[1])
    return Type(id, op)


def constant_value(instruction: Instruction, type: Type) -> Scalar:
    """The value of a scalar constant, or a specialization constant's default."""
    if type.scalar == "bool":
        return instruction.op.endswith("True")
    data = struct.pack(f"<{len(instruction.args)}I", *instruction.args).ljust(8, b"\0")
    value: Scalar = struct.unpack_from("<" + SCALAR_CODES.get(type.scalar, "I"), data)[0]
    return value
