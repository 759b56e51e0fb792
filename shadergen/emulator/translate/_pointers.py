"""Pointers, which translation follows by itself. Only an address or a variable pointer has a value at run time."""

from dataclasses import dataclass
from typing import NamedTuple

from shadergen.emulator.translate._graph import Words
from shadergen.emulator.translate._layouts import Layout
from shadergen.emulator.translate._program import ChainStep, Region


@dataclass(eq=False)
class Local:
    """An invocation's own variable."""

    id: int
    layout: Layout
    is_private: bool = False  # all functions reach it
    first: int | None = None  # where its run of registers starts; None if translation keeps its value instead


class Level(NamedTuple):
    """An index that is known only at run time."""

    register: int
    stride: int
    length: int  # as in an Access


class Pointer(NamedTuple):
    target: Local | Region
    layout: Layout
    base: Words = ()  # of a region, its register; of an address or a variable pointer, two registers
    offset: int = 0
    levels: tuple[Level, ...] = ()
    steps: tuple[ChainStep, ...] = ()
    is_coherent: bool = False


Value = Words | Pointer
