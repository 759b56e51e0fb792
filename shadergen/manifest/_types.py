"""The manifest's types."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from shadergen.base.interface import Count, Interface, Needs, Scalar, Size

FORMAT = 1
TUNING_FILE = "tuning.json"  # beside the manifest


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


FindingKind = Literal[
    "out_of_bounds",
    "race",
    "barrier",
    "undefined",
    "alignment",
    "endless",
    "portability",
    "limit",
    "interface",
    "invalid",
]


class Allow(Struct, frozen=True, omit_defaults=True):
    """Findings that a kernel's author has accepted."""

    kind: FindingKind
    reason: str
    name: str | None = None


class Rules(Struct, frozen=True):
    """How the runtime chooses among one kernel's variants."""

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
