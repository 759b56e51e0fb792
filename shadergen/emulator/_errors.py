"""The reasons for which the emulator declines a dispatch."""

from shadergen.base.errors import ShadergenError


class Unsupported(ShadergenError):
    """The module uses something that the emulator does not implement. It never guesses."""


class OverBudget(ShadergenError):
    """The dispatch is more work than the emulator takes on, though nothing in it seems endless."""


def unsupported(what: str) -> Unsupported:
    return Unsupported(f"the emulator does not implement {what}")
