"""A shader build system for Vulkan compute.

The public API is what `__all__` lists here and in `runtime`, `ops`, `verify` and `manifest`.
"""

from shadergen._errors import (
    ArgumentError,
    BuildError,
    DeviceError,
    ManifestError,
    SelectionError,
    ShadergenError,
    ToolchainError,
)

__version__ = "0.1.0"

__all__ = [
    "ArgumentError",
    "BuildError",
    "DeviceError",
    "ManifestError",
    "SelectionError",
    "ShadergenError",
    "ToolchainError",
]
