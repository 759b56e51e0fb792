"""A shader build system for Vulkan compute.

The public API is what `__all__` lists here and in `runtime`, `ops`, `verify` and `manifest`.
"""

from typing import TYPE_CHECKING

from shadergen.base.errors import (
    ArgumentError,
    BuildError,
    DeviceError,
    ManifestError,
    SelectionError,
    ShadergenError,
    ToolchainError,
)
from shadergen.base.lazy import on_first_use

if TYPE_CHECKING:
    from shadergen._project import Project
else:
    __getattr__ = on_first_use(__name__)

__version__ = "0.1.0"

__all__ = [
    "ArgumentError",
    "BuildError",
    "DeviceError",
    "ManifestError",
    "Project",
    "SelectionError",
    "ShadergenError",
    "ToolchainError",
]
