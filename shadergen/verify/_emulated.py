"""Runs a case in the emulator."""

import dataclasses
from collections.abc import Iterator

from shadergen.emulator._dispatch import Settings, emulate
from shadergen.emulator._faults import OverBudget
from shadergen.emulator._program import prepared
from shadergen.emulator._values import OTHER_POISONS, POISON
from shadergen.manifest import Manifest, Variant
from shadergen.runtime._buffer import as_bytes
from shadergen.targets._grid import workgroups
from shadergen.targets._target import Limits
from shadergen.verify._launch import Bytes, Launch, TooLarge


class Emulated:
    def __init__(self, manifest: Manifest, variant: Variant, spirv: bytes, settings: Settings) -> None:
        prepared(spirv)  # refuses what it does not implement before any case is drawn
        self._interface = manifest.interfaces[variant.interface]
        self._variant, self._spirv, self._settings = variant, spirv, settings

    def run(self, launch: Launch) -> Iterator[list[Bytes]]:
        """Each slot's bytes afterwards; if the shader read poison, again for each other poison."""
        # Grids fold as on the least capable device.
        groups = workgroups(self._variant, launch.grid, Limits().maxComputeWorkGroupCount)
        for poison in (POISON, *OTHER_POISONS):
            buffers = {(s.binding.set, s.binding.binding): as_bytes(s.initial).copy() for s in launch.slots}
            settings = dataclasses.replace(self._settings, poison=poison)
            try:
                met = emulate(self._spirv, self._interface, launch.constants, groups, buffers, launch.push, settings)
            except OverBudget as error:
                raise TooLarge(error.message) from None
            yield list(buffers.values())
            if not met:
                return
