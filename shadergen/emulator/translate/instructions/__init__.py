"""Importing this registers the translation of every instruction."""

from shadergen.emulator.translate.instructions import (  # noqa: F401
    _atomics,
    _composites,
    _control,
    _conversions,
    _floats,
    _geometry,
    _images,
    _integers,
    _matrices,
    _memory,
    _subgroups,
    _variables,
)
