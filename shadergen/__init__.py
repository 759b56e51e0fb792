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

if TYPE_CHECKING:
    from shadergen._project import Project
else:

    def __getattr__(name):
        """`Project` stands above every other package, and importing one of those must not load them all."""
        if name != "Project":
            raise AttributeError(f"module 'shadergen' has no attribute {name!r}")
        from shadergen._project import Project

        return Project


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
