"""Runs a case in the emulator."""

from shadergen.emulator._faults import Unsupported


class Emulated:
    def __init__(self, *args, **kwargs):
        raise Unsupported("no emulator")
