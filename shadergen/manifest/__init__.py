"""The manifest: the plain data that a build hands to any host. docs/manifest.md describes each field.

`__all__` lists the public API. The other names are for shadergen's own packages.
"""

from shadergen.manifest._modules import (
    encode_manifest as encode_manifest,
    is_allowed as is_allowed,
    only_variant as only_variant,
    read_module as read_module,
)
from shadergen.manifest._types import (
    FORMAT,
    SCALAR_CODES as SCALAR_CODES,
    Allow as Allow,
    Binding as Binding,
    Constant as Constant,
    Count as Count,
    FindingKind as FindingKind,
    Interface as Interface,
    Manifest,
    Matrix as Matrix,
    MatrixType as MatrixType,
    Member as Member,
    Needs as Needs,
    Rules as Rules,
    Scalar as Scalar,
    Size as Size,
    Skipped as Skipped,
    Toolchain as Toolchain,
    Variant,
    VendorRule as VendorRule,
    read,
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
