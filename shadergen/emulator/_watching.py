"""Explains one byte of a dispatch's output. Each answer takes another run, on a copy of the dispatch."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from shadergen.emulator._bindings import Bindings
from shadergen.emulator._dispatch import packed_settings, program_for
from shadergen.emulator._interface import CHECKS, NONE, NOT_FINITE
from shadergen.emulator._machine import Machine
from shadergen.emulator._options import EmulatorOptions
from shadergen.emulator._resources import Dispatch
from shadergen.emulator._running import Run
from shadergen.emulator.translate import Noting
from shadergen.emulator.wording import Names, Noted, Step, folded, noted_in


class Watched:
    """`resource` counts among those of the dispatch. `store` is the site of the last write to the byte, if any."""

    def __init__(self, dispatch: Dispatch, options: EmulatorOptions, resource: int, offset: int) -> None:
        self._dispatch, self._options, self._resource, self._offset = dispatch, options, resource, offset
        self._group = self._lane = 0
        with self._running("") as (machine, names, _):
            site, self._group, self._lane, _ = machine.results.last_store
        self.store: int | None = None if site == NONE else site
        self.writer = names.who(self._group, self._lane)

    @contextmanager
    def _running(self, noting: Noting) -> Iterator["_Ended"]:
        dispatch, options = self._dispatch.copy(), self._options
        program = program_for(dispatch, options, noting)
        bindings = Bindings(program, dispatch, options.robust)
        address = list(dispatch.resources())[self._resource].data.ctypes.data + self._offset
        settings = packed_settings(dispatch, options, bindings, CHECKS, batch=1)

        def start(batch: int) -> Machine:
            return Machine(program, settings, bindings).watching(address, self._group, self._lane)

        run = Run(start, math.prod(dispatch.groups), options.work, threads=1, batch=1, progress=None)
        try:
            run.finish()
            yield _Ended(run.machines[0], Names(program, dispatch, bindings), address)
        finally:
            run.close()

    def non_finite_origins(self) -> list[Step]:
        """The operation that made the byte's NaN or infinity, and then that which made an infinite operand of it."""
        with self._running("non_finite") as (machine, names, address):
            origins = (origin for stain in machine.stains() if address in stain.addresses for origin in stain.origins)
            sites = {origin.site for origin in origins if origin.cause == NOT_FINITE}
            makers = [noted for noted in noted_in(names, machine.printed()) if noted.note.site in sites]

        def distance(noted: Noted) -> tuple[bool, ...]:
            """An operation across lanes seems to make whatever another lane brings to it."""
            return noted.note.role == "across_lanes", noted.group != self._group, noted.lane != self._lane

        found = [
            min(own, key=distance)
            for gives_nan in (True, False)
            if (own := [noted for noted in makers if noted.gives_nan == gives_nan])
        ]
        return [Step(n.note.site, f"{n.text}, in {names.who(n.group, n.lane)}") for n in found]

    def trace(self) -> list[Step]:
        """What the writer did, up to that write. Long loops are folded."""
        with self._running("assignments") as (machine, names, _):
            words, end = machine.printed(), machine.results.last_store[3]
        noted = list(noted_in(names, words[:end]))
        own = next(noted_in(names, words[end:]), None)  # it follows the store
        if own and own.note.site == self.store:
            return list(folded([*noted, own]))
        return [*folded(noted), Step(self.store or 0, "writes it, after more steps than a trace holds")]


class _Ended(NamedTuple):
    machine: Machine
    names: Names
    address: int  # of the watched byte
