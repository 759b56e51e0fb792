"""What a module takes and needs, as plain data. `spirv` reads it from modules, and `manifest` stores it."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Scalar = bool | int | float
Count = Annotated[int, Meta(ge=0, lt=2**32)]
Size = Annotated[int, Meta(ge=1, lt=2**32)]

# `struct` and NumPy read these codes alike. A specialization constant's bool takes four bytes.
SCALAR_CODES = {
    "bool": "I", "i8": "b", "u8": "B", "i16": "h", "u16": "H", "i32": "i", "u32": "I",
    "i64": "q", "u64": "Q", "f16": "e", "f32": "f", "f64": "d",
}  # fmt: skip


class Member(Struct, frozen=True, omit_defaults=True):
    name: str
    offset: Count
    type: str
    shape: tuple[Count, ...] = ()
    strides: tuple[Count, ...] = ()
    members: tuple["Member", ...] = ()
    used: bool = True


class Binding(Struct, frozen=True):
    set: Count
    binding: Count
    name: str
    kind: str
    element: str = ""
    access: Literal["read", "write", "read_write"] = "read"
    aliases: tuple[str, ...] = ()
    alias_elements: tuple[str, ...] = ()
    count: Count = 1
    min_bytes: Count = 0
    used: bool = True
    reads_length: bool = False
    members: tuple[Member, ...] = ()
    alias_members: tuple[tuple[Member, ...], ...] = ()
    dimension: str = ""
    format: str = ""
    sampled_type: str = ""


class Constant(Struct, frozen=True):
    name: str
    id: Count
    type: str
    default: Scalar


class Interface(Struct, frozen=True):
    stage: str
    entry: str
    bindings: tuple[Binding, ...] = ()
    push_constants: tuple[Member, ...] = ()
    push_bytes: Count = 0
    push_used: bool = True
    constants: tuple[Constant, ...] = ()
    variables: tuple[str, ...] = ()


class Matrix(Struct, frozen=True, order=True):
    m: int
    n: int
    k: int
    a: str
    b: str
    c: str
    result: str
    scope: str = "subgroup"

    def __str__(self) -> str:
        return f"{self.m}x{self.n}x{self.k} {self.a} by {self.b} into {self.result}"


class MatrixType(Struct, frozen=True, order=True):
    rows: int
    columns: int
    type: str
    use: str
    scope: str = "subgroup"

    def __str__(self) -> str:
        return f"{self.rows}x{self.columns} {self.type} as {self.use}"


class Needs(Struct, frozen=True):
    vulkan: tuple[int, int] = (1, 0)
    capabilities: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    extensions: tuple[str, ...] = ()
    subgroup_operations: tuple[str, ...] = ()
    one_of: tuple[tuple[str, ...], ...] = ()
    matrices: tuple[Matrix, ...] = ()
    unknown: tuple[str, ...] = ()
    matrix_types: tuple[MatrixType, ...] = ()
    limits: tuple[tuple[str, int], ...] = ()
