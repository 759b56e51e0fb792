"""Turns the compiler commands of a build log into kernel files. Other packages may use the names below."""

from shadergen.importer._commands import read_commands
from shadergen.importer._convert import convert

__all__ = ["convert", "read_commands"]
