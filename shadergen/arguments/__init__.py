"""Lays out NumPy values as shaders read them. Other packages may use the names below."""

from shadergen.arguments._formats import (
    IMAGE_AXES,
    IMAGE_FORMATS,
    IMAGE_KINDS,
    SCALARS,
    ImageFormat,
    as_bytes,
    is_float,
    scalar_dtype,
)

__all__ = [
    "IMAGE_AXES",
    "IMAGE_FORMATS",
    "IMAGE_KINDS",
    "SCALARS",
    "ImageFormat",
    "as_bytes",
    "is_float",
    "scalar_dtype",
]
