"""The manifest: the plain data that a build hands to any host. docs/manifest.md describes each field.

`__all__` lists the public API. The other names are for shadergen's own packages.
"""

from shadergen.base.interface import (
    SCALAR_CODES as SCALAR_CODES,
    Binding as Binding,
    Constant as Constant,
    Count as Count,
    Interface as Interface,
    Matrix as Matrix,
    MatrixType as MatrixType,
    Member as Member,
    Needs as Needs,
    Scalar as Scalar,
    Size as Size,
)
from shadergen.manifest._modules import (
    encode_manifest as encode_manifest,
    only_variant as only_variant,
    read_module as read_module,
)
from shadergen.manifest._read import read
from shadergen.manifest._types import (
    FORMAT,
    TUNING_FILE as TUNING_FILE,
    Allow as Allow,
    FindingKind as FindingKind,
    Manifest,
    Rules as Rules,
    Skipped as Skipped,
    Toolchain as Toolchain,
    Variant,
    VendorRule as VendorRule,
    schema,
)
from shadergen.manifest._values import (
    described as described,
    label as label,
    pack_scalar as pack_scalar,
    position as position,
    same as same,
)
from shadergen.manifest._vendors import VENDORS as VENDORS, vendor_id as vendor_id

__all__ = ["FORMAT", "Manifest", "Variant", "read", "schema"]
