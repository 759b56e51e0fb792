"""Every instruction that the emulator implements. Importing a module registers its lowering functions."""

from shadergen.emulator.instructions import (
    _arithmetic,
    _atomics,
    _composites,
    _control,
    _conversions,
    _geometry,
    _glsl,
    _images,
    _matrices,
    _memory,
    _subgroups,
)

__all__ = [
    "_arithmetic", "_atomics", "_composites", "_control", "_conversions", "_geometry", "_glsl", "_images",
    "_matrices", "_memory", "_subgroups",
]  # fmt: skip
