"""The manifest's types, and reading one."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from shadergen.base.errors import ManifestError
from shadergen.base.files import check_format, read_text, stays_inside

FORMAT = 1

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


class Variant(Struct, frozen=True, omit_defaults=True):
    name: str
    kernel: str
    axes: dict[str, Any]
    constants: dict[str, Scalar]
    spirv: str
    sha256: Annotated[str, Meta(pattern="^[0-9a-f]{64}$")]
    interface: str
    needs: str
    local_size: tuple[Size, Size, Size]
    shared_bytes: Annotated[int, Meta(ge=0)]
    tile: tuple[Size, Size, Size]
    wave: Count
    fold: Literal["x", "y"] | None = None
    output: str | None = None
    listed: str | None = None
    output_format: str = "bin"
    defines: dict[str, str] = {}
    robust: bool = False
    widths: tuple[int, ...] = ()
    depends_on_host: dict[str, tuple[Count, ...]] = {}


class VendorRule(Struct, frozen=True):
    default: Scalar
    vendors: dict[int, Scalar]


FindingKind = Literal["out_of_bounds", "race", "barrier", "undefined", "alignment", "endless", "portability", "limit"]


class Allow(Struct, frozen=True, omit_defaults=True):
    """Findings that a kernel's author has accepted."""

    kind: FindingKind
    reason: str
    name: str | None = None


class Rules(Struct, frozen=True):
    """How a loader chooses among one kernel's variants."""

    values: dict[str, list[Any]] = {}
    order: list[str] = []
    vendor_constants: dict[str, VendorRule] = {}
    settable: list[str] = []
    prefer: dict[str, dict[str, list[Any]]] = {}
    allow: list[Allow] = []


class Skipped(Struct, frozen=True):
    name: str
    kernel: str
    reason: str
    request: str = ""


class Toolchain(Struct, frozen=True):
    name: str
    sha256: str


class Manifest(Struct, frozen=True):
    format: int
    toolchain: Toolchain
    kernels: dict[str, Rules]
    interfaces: dict[str, Interface]
    needs: dict[str, Needs]
    variants: list[Variant]
    skipped: list[Skipped] = []


def schema() -> dict[str, Any]:
    """The manifest's JSON Schema."""
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(Manifest)}


def read(path: str | os.PathLike[str]) -> Manifest:
    """Read and check a manifest. Its modules are checked when they are loaded."""
    path = Path(path)
    if not path.is_file():
        raise ManifestError("there is no manifest here", path=path, hint="run: shadergen build")
    text = read_text(path, ManifestError)
    try:
        check_format(text, FORMAT, path)
        manifest = msgspec.json.decode(text, type=Manifest)
        _check(manifest)
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise ManifestError(f"damaged manifest: {error}", path=path, hint="run: shadergen build") from None
    return manifest


def _check(manifest: Manifest) -> None:
    names: set[str] = set()
    for v in manifest.variants:
        if v.name in names:
            raise ValueError(f"two variants are named {v.name}")
        names.add(v.name)
        if not (v.kernel in manifest.kernels and v.interface in manifest.interfaces and v.needs in manifest.needs):
            raise ValueError(f"{v.name} refers to a kernel, interface or needs that is not there")
        for path in (v.spirv, v.output):
            if path is not None and not stays_inside(path):
                raise ValueError(f"{v.name} points outside the manifest's folder: {path!r}")
