"""What translation gives: the interpreter's bytecode, and what Python needs to bind it and to word its faults."""

from array import array
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

from shadergen.emulator._interface import CHUNK, PROGRAM
from shadergen.emulator._options import Deviation, Way
from shadergen.emulator.translate._layouts import Layout
from shadergen.findings import Finding
from shadergen.spirv import Module

Triple = tuple[int, int, int]
Noting = Literal["", "assignments", "non_finite"]  # see `_noting`
RegionKind = Literal["none", "buffer", "image", "sampler", "shared", "push", "table", "addressed"]


@dataclass(eq=False)
class Region:
    """A variable that all invocations reach. "addressed" stands for all the buffers that have an address."""

    kind: RegionKind
    number: int = 0  # among the program's regions
    variable: int = 0
    layout: Layout | None = None
    slot: tuple[int, int] = (0, 0)  # set and binding
    count: int | None = None  # of an array of descriptors; 0 if the host decides
    is_block: bool = False
    is_robust: bool = False  # robust buffer access covers it
    is_uniform: bool = False  # a uniform buffer, or a uniform texel buffer
    is_coherent: bool = False
    flags: int = 0  # as in a Binding
    grain: int = 0  # the sizes and offsets of its accesses, all or-ed together
    write_site: int = 0  # of the first instruction that writes it
    data: bytes = b""  # of a table


class ChainStep(NamedTuple):
    """One index of an access chain."""

    is_member: bool
    number: int | None  # None if it is known only at run time
    length: int = 0  # of an array, as in an Access
    stride: int = 0


class AccessNote(NamedTuple):
    verb: str
    variable: int = 0  # of a local variable or a table: its id
    layout: Layout | None = None  # of the whole variable
    steps: tuple[ChainStep, ...] = ()
    what: str = ""  # of an instruction on a cooperative matrix


class PrintNote(NamedTuple):
    format: str
    arguments: list[tuple[str, int]]  # each one's scalar type, and how many registers it takes


class Note(NamedTuple):
    """What an instruction of `_noting` tells."""

    site: int
    pieces: list[str | tuple[str, int]]  # words, and values as in a PrintNote
    depth: int  # in loops
    role: Literal["", "round", "across_lanes"]  # a round starts each pass through a loop


class Condition(NamedTuple):
    """What a `report` instruction tells: a deviation changed a value, or else there is a finding."""

    deviation: Deviation | None = None
    finding: Finding | None = None  # its message follows the name of the invocation
    cause: str = ""  # it is left out if an undefined value with this cause, born at its site, does harm


@dataclass(eq=False)
class Program:
    module: Module
    local_size: Triple
    width: int
    regions: list[Region]
    addressed: Region | None = None
    causes: list[str] = field(default_factory=list)  # of undefined values, numbered from CAUSES on
    conditions: list[Condition] = field(default_factory=list)
    sensitive: dict[Deviation, int] = field(default_factory=dict)
    notes: dict[int, Any] = field(default_factory=dict)  # by an instruction's position in the code
    code: "array[int]" = field(default_factory=lambda: array("I"))
    moves: "array[int]" = field(default_factory=lambda: array("I"))
    constants: "array[int]" = field(default_factory=lambda: array("I"))
    tables: "array[int]" = field(default_factory=lambda: array("I"))
    blocks: "array[int]" = field(default_factory=lambda: array("I"))
    ways: list[Way] = field(default_factory=list)
    noting: Noting = ""
    # As in native/interface.h.
    block_count: int = 0
    register_count: int = 0
    access_count: int = 0
    matrix_words: int = 0
    storages: int = 0
    uses: int = 0
    flushed: int = 0
    watched: int = 0
    reverses: bool = False
    has_atomics: bool = False
    needs_order: bool = False  # its workgroups can tell in which order they run, though no two race
    may_batch: bool = False  # nothing in it belongs to a workgroup as a whole, so several can run as one

    @property
    def invocations(self) -> int:
        return self.local_size[0] * self.local_size[1] * self.local_size[2]

    @property
    def lanes(self) -> int:
        """A workgroup takes a whole number of subgroups, filled in order of gl_LocalInvocationIndex."""
        unit = max(self.width, CHUNK)
        return -(-self.invocations // unit) * unit

    @cached_property
    def packed(self) -> bytes:
        arrays = (self.code, self.moves, self.constants, self.tables, self.blocks)
        counts = self.block_count, len(self.constants), self.register_count, self.access_count, self.matrix_words
        rules = self.storages, self.uses, self.flushed, self.watched, self.reverses
        return PROGRAM.pack(
            *(words.buffer_info()[0] for words in arrays), *counts, self.invocations, self.width, *rules
        )
