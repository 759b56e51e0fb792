"""Checks a call's values against a shader's interface, and lays them out as the shader reads them.

The runtime and `verify` share this. Other packages may use the names below.
"""

from shadergen.arguments._arrays import DeviceBuffer, DeviceImage, as_array, image_layout, is_image, named_format
from shadergen.arguments._blocks import dtype_fields, fields, occupied, pack, scalar_bytes, unpack
from shadergen.arguments._constants import ConstantKey, Specialization, constant_keys, specialize
from shadergen.arguments._formats import (
    IMAGE_AXES,
    IMAGE_FORMATS,
    SCALARS,
    ImageFormat,
    as_bytes,
    is_float,
    scalar_dtype,
)
from shadergen.arguments._signature import (
    Addressed,
    Bound,
    Call,
    Signature,
    descriptor_name,
    element_types,
    unrunnable,
    uses_addresses,
)

__all__ = [
    "IMAGE_AXES",
    "IMAGE_FORMATS",
    "SCALARS",
    "Addressed",
    "Bound",
    "Call",
    "ConstantKey",
    "DeviceBuffer",
    "DeviceImage",
    "ImageFormat",
    "Signature",
    "Specialization",
    "as_array",
    "as_bytes",
    "constant_keys",
    "descriptor_name",
    "dtype_fields",
    "element_types",
    "fields",
    "image_layout",
    "is_float",
    "is_image",
    "named_format",
    "occupied",
    "pack",
    "scalar_bytes",
    "scalar_dtype",
    "specialize",
    "unpack",
    "unrunnable",
    "uses_addresses",
]
