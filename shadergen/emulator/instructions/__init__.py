"""Every instruction that the emulator implements. Importing a module registers its handlers."""

from shadergen.emulator.instructions import _arithmetic, _atomics, _composites, _glsl, _memory, _subgroups

__all__ = ["_arithmetic", "_atomics", "_composites", "_glsl", "_memory", "_subgroups"]
