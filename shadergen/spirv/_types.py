"""A module's types, with the layouts that their decorations give."""

import struct
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from shadergen.base.interface import SCALAR_CODES, Scalar
from shadergen.spirv._grammar import enum_name

_FLOAT_ENCODINGS = {0: "bf16", 4214: "f8e4m3", 4215: "f8e5m2"}
_DIMENSIONS = ("1d", "2d", "3d", "cube", "rect", "buffer", "subpass")


class Type(Struct, frozen=True, eq=False):
    """`kind` is scalar, vector, matrix, array, runtime_array, struct, pointer, cooperative_matrix, image or
    sampled_image. For any other type it is the opcode."""

    id: int
    kind: str
    scalar: str = ""  # what it is made of, such as "f16", if that is one thing
    bits: int = 0
    parts: tuple["Type", ...] = ()  # a struct's members; else the one element type
    count: int = 0  # of a vector's components or a matrix's columns
    length: int = 0  # the id of the constant that sizes an array
    stride: int = 0
    pointee: int = 0  # an id, since a pointer may lead back to its own struct
    storage: str = ""  # a pointer's storage class
    shape: tuple[int, ...] = ()  # the ids of a cooperative matrix's scope, rows, columns and use
    dimension: str = ""  # of an image, such as "2d" or "2d_array"
    format: str = ""  # of an image, such as "rgba32f"; empty if it declares none
    is_storage_image: bool = False

    @property
    def element(self) -> "Type":
        return self.parts[0]


def read_type(op: str, id: int, args: tuple[int, ...], stride: int, types: Mapping[int, Type]) -> Type:
    def made_of(kind: str, **fields: Any) -> Type:
        part = types[args[0]]
        return Type(id, kind, part.scalar, part.bits, (part,), **fields)

    match op:
        case "OpTypeBool":
            return Type(id, "scalar", "bool", 32)
        case "OpTypeInt":
            return Type(id, "scalar", f"{'i' if args[1] else 'u'}{args[0]}", args[0])
        case "OpTypeFloat":
            name = _FLOAT_ENCODINGS.get(args[1], f"f{args[0]}?") if len(args) > 1 else f"f{args[0]}"
            return Type(id, "scalar", "f4e2m1" if args[0] == 4 else name, args[0])
        case "OpTypeVector" | "OpTypeMatrix":
            return made_of(op[6:].lower(), count=args[1])
        case "OpTypeArray":
            return made_of("array", length=args[1], stride=stride)
        case "OpTypeRuntimeArray":
            return made_of("runtime_array", stride=stride)
        case "OpTypeCooperativeMatrixKHR":
            return made_of("cooperative_matrix", shape=args[1:])
        case "OpTypeStruct":
            return Type(id, "struct", "struct", parts=tuple(types[part] for part in args))
        case "OpTypePointer":
            storage = enum_name("StorageClass", args[0])
            return Type(id, "pointer", "u64", 64, stride=stride, pointee=args[1], storage=storage)
        case "OpTypeImage":
            dimension = _DIMENSIONS[args[1]] if args[1] < len(_DIMENSIONS) else f"dimension{args[1]}"
            dimension += "_array" * bool(args[3]) + "_multisampled" * bool(args[4])
            format = enum_name("ImageFormat", args[6]).lower().replace("snorm", "_snorm") if args[6] else ""
            return made_of("image", dimension=dimension, format=format, is_storage_image=args[5] == 2)
        case "OpTypeSampledImage":
            return made_of("sampled_image", dimension=types[args[0]].dimension)
    return Type(id, op)


def constant_value(op: str, words: tuple[int, ...], type: Type) -> Scalar:
    """The value of a scalar constant, or a specialization constant's default."""
    if type.scalar == "bool":
        return op.endswith("True")
    if type.scalar == "bf16":
        return float(struct.unpack("<f", struct.pack("<I", words[0] << 16 & 0xFFFFFFFF))[0])
    data = struct.pack(f"<{len(words)}I", *words).ljust(8, b"\0")
    value: Scalar = struct.unpack_from("<" + SCALAR_CODES.get(type.scalar, "I"), data)[0]
    return value
