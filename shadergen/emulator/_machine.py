"""One thread of the interpreter, at work on one dispatch."""

import ctypes
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from shadergen.emulator._bindings import Bindings
from shadergen.emulator._errors import OverBudget
from shadergen.emulator._interface import (
    DONE,
    FAULT,
    FOOTPRINT,
    ORIGIN,
    ORIGIN_SET,
    OUT_OF_MEMORY,
    RUN,
    STAIN,
    TOO_MANY_ACCESSES,
    Fault,
    FaultKind,
    Origin,
    Results,
)
from shadergen.emulator._library import library
from shadergen.emulator.translate import Program

_WITH_ORIGINS = (FaultKind.DECIDES, FaultKind.DECIDES_SWAP, FaultKind.STORES_UNDEFINED)
_idle: list[int] = []  # machines keep their memory for the next dispatch


class Stain(NamedTuple):
    """Bytes in which an undefined value was left."""

    origins: tuple[Origin, ...]
    addresses: NDArray[np.int64]
    defined: NDArray[np.uint8]


class Machine:
    def __init__(self, program: Program, settings: bytes, bindings: Bindings) -> None:
        self._library, self._program = library(), program
        try:
            self.handle = _idle.pop()
        except IndexError:
            self.handle = self._library.new_machine()
        table = (ctypes.c_char * len(bindings.table)).from_buffer(bindings.table)
        self._check(self._library.start_dispatch(self.handle, program.packed, settings, table, bindings.textures))

    def close(self) -> None:
        self._library.end_dispatch(self.handle)
        _idle.append(self.handle)

    def _check(self, outcome: int) -> bool:
        if outcome == OUT_OF_MEMORY:
            raise OverBudget("the emulator has run out of memory for this dispatch")
        if outcome == TOO_MANY_ACCESSES:
            raise OverBudget("this dispatch has more accesses than the emulator's race checker can number")
        return outcome == DONE

    def run(self, first: int, count: int, *, is_last: bool) -> bool:
        """False if it has stopped at an endless loop."""
        return self._check(self._library.run_dispatch(self.handle, first, count, is_last))

    @property
    def results(self) -> Results:
        found: Results = self._library.results(self.handle).contents
        return found

    def _origins(self, number: int) -> tuple[Origin, ...]:
        results = self.results
        if number >= results.set_count:
            return ()
        first, count = ORIGIN_SET.unpack(ctypes.string_at(results.sets + number * ORIGIN_SET.size, ORIGIN_SET.size))
        data = ctypes.string_at(results.origins + first * ORIGIN.size, count * ORIGIN.size) if count else b""
        return tuple(map(Origin._make, ORIGIN.iter_unpack(data)))

    def faults(self) -> Iterator[Fault]:
        results = self.results
        for fields in FAULT.iter_unpack(ctypes.string_at(results.faults, results.fault_count * FAULT.size)):
            yield Fault._make(
                (*fields[:10], fields[10:], self._origins(fields[4]) if fields[0] in _WITH_ORIGINS else ())
            )

    def stains(self) -> Iterator[Stain]:
        results, known = self.results, dict[int, tuple[Origin, ...]]()
        pages = STAIN.iter_unpack(ctypes.string_at(results.stains, results.stain_count * STAIN.size))
        for data, origins, marks, size, flip in pages:
            defined = np.frombuffer(ctypes.string_at(marks, size), np.uint8) ^ np.uint8(0xFF ^ flip)
            sets = np.frombuffer(ctypes.string_at(origins, 4 * size), np.uint32) * (defined != 0xFF)
            for number in filter(None, np.unique(sets).tolist()):
                at = np.flatnonzero(sets == number)
                yield Stain(
                    known.get(number) or known.setdefault(number, self._origins(number)), at + data, defined[at]
                )

    def footprints(self) -> Iterator[tuple[int, int, NDArray[np.int64]]]:
        """Each with its region, its kind of access, and its runs."""
        self._check(self._library.find_footprints(self.handle))
        results = self.results
        table = ctypes.string_at(results.footprints, results.footprint_count * FOOTPRINT.size)
        for region, kind, first, count in FOOTPRINT.iter_unpack(table):
            runs = ctypes.string_at(results.runs + first * RUN.size, count * RUN.size)
            yield region, kind, np.frombuffer(runs, np.int64).reshape(count, 4)

    def printed(self) -> memoryview:
        return memoryview(ctypes.string_at(self.results.printed, 4 * self.results.printed_words)).cast("I")

    def visits(self) -> NDArray[np.uint64]:
        """For each block, how many lanes left it by each of its two edges."""
        return np.frombuffer(ctypes.string_at(self.results.visits, 16 * self._program.block_count), np.uint64)

    def watching(self, address: int, group: int, lane: int) -> Self:
        self._library.watch(self.handle, address, group, lane)
        return self
