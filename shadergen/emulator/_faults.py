"""The ways in which an emulated dispatch ends early."""

from shadergen._errors import ShadergenError


class Fault(ShadergenError):
    """The shader did something that Vulkan leaves undefined."""


class Unsupported(ShadergenError):
    """The module uses something that the emulator does not implement. It never guesses."""


class OverBudget(ShadergenError):
    """The dispatch is more work than the emulator takes on, though nothing in it seems endless."""
