"""The NumPy types of shader scalars, and the image formats that kernels can use."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shadergen.manifest import SCALAR_CODES

_ML_DTYPES = {"bf16": "bfloat16", "f8e4m3": "float8_e4m3fn", "f8e5m2": "float8_e5m2", "f4e2m1": "float4_e2m1fn"}
SCALARS = frozenset({*SCALAR_CODES, *_ML_DTYPES})


@cache
def scalar_dtype(name: str) -> np.dtype[Any]:
    """The type of a scalar such as "f16", as a buffer holds it."""
    if name in _ML_DTYPES:
        import ml_dtypes

        found: np.dtype[Any] = np.dtype(getattr(ml_dtypes, _ML_DTYPES[name]))
        return found
    return np.dtype(SCALAR_CODES[name])


def is_float(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "f" or dtype.name in _ML_DTYPES.values()


def as_bytes(array: NDArray[Any]) -> NDArray[np.uint8]:
    """A flat view of a contiguous array, else of a contiguous copy."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


class ImageFormat(NamedTuple):
    name: str  # GLSL's, such as "rgba16f"
    scalar: str  # of one channel in memory
    channels: int
    sampled_type: str  # what the shader reads and writes
    vulkan: int  # the VkFormat

    @property
    def dtype(self) -> np.dtype[Any]:
        return scalar_dtype(self.scalar)

    @property
    def texel_bytes(self) -> int:
        return self.channels * self.dtype.itemsize

    @property
    def normalized(self) -> bool:
        return self.sampled_type == "f32" and self.scalar[0] != "f"


# By the end of the name: the channel's type, the shader's, and the VkFormats with one, two and four channels.
_FAMILIES = {
    "32f": ("f32", "f32", 100, 103, 109), "32i": ("i32", "i32", 99, 102, 108), "32ui": ("u32", "u32", 98, 101, 107),
    "16f": ("f16", "f32", 76, 83, 97), "16i": ("i16", "i32", 75, 82, 96), "16ui": ("u16", "u32", 74, 81, 95),
    "8i": ("i8", "i32", 14, 21, 42), "8ui": ("u8", "u32", 13, 20, 41),
    "16": ("u16", "f32", 70, 77, 91), "16_snorm": ("i16", "f32", 71, 78, 92),
    "8": ("u8", "f32", 9, 16, 37), "8_snorm": ("i8", "f32", 10, 17, 38),
}  # fmt: skip
IMAGE_FORMATS = {
    channels + end: ImageFormat(channels + end, scalar, len(channels), sampled_type, number)
    for end, (scalar, sampled_type, *numbers) in _FAMILIES.items()
    for channels, number in zip(("r", "rg", "rgba"), numbers, strict=True)
}
IMAGE_AXES = {"1d": 1, "2d": 2, "3d": 3}
