"""Runs a case on a device, with a guard behind every buffer."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from shadergen.manifest import Manifest, Variant
from shadergen.runtime import Device, Kernel
from shadergen.runtime._buffer import as_bytes
from shadergen.runtime._kernel import range_limit
from shadergen.targets._grid import workgroups
from shadergen.verify._launch import Bytes, Launch, Slot, TooLarge

_GUARD_BYTES = 4096


class Overrun(Exception):
    """The shader wrote past the end of a buffer."""


@cache
def _guard(number: int, writable: bool) -> Bytes:
    """Behind an input, NaN in every float type, to spoil what reads it. Behind an output, ordinary
    numbers, which change when computed on, and which differ between buffers so that a copy shows."""
    if not writable:
        return np.full(_GUARD_BYTES // 2, 0x7FF9, np.uint16).view(np.uint8)
    return np.random.default_rng(number).integers(0x3C01, 0x3FFF, _GUARD_BYTES // 2, np.uint16).view(np.uint8)


class Native:
    def __init__(self, device: Device, manifest: Manifest, variant: Variant, spirv: bytes) -> None:
        self._device, self._manifest, self._variant, self._spirv = device, manifest, variant, spirv
        self._kernels: dict[str, Kernel] = {}

    def run(self, launch: Launch) -> Iterator[list[Bytes]]:
        """Each slot's bytes afterwards, once."""
        limits = self._device._target.limits
        groups = workgroups(self._variant, launch.grid, limits.maxComputeWorkGroupCount)
        guards = [_guard(number, slot.binding.access != "read") for number, slot in enumerate(launch.slots)]
        ranges = [self._range(slot) for slot in launch.slots]
        if (key := repr(launch.constants)) not in self._kernels:
            self._kernels[key] = Kernel(self._device, self._manifest, self._variant, self._spirv, launch.constants)
        buffers = [
            self._device.array(np.concatenate([as_bytes(slot.initial), guard]))
            for slot, guard in zip(launch.slots, guards, strict=True)
        ]
        bound = [buffer.view(shape=size) for buffer, size in zip(buffers, ranges, strict=True)]
        self._kernels[key]._dispatch(groups, launch.push, bound)
        results = [buffer.numpy() for buffer in buffers]
        for slot, guard, result in zip(launch.slots, guards, results, strict=True):
            if (touched := np.flatnonzero(result[-_GUARD_BYTES:] != guard)).size:
                index = slot.initial.size + touched[0] // slot.initial.itemsize
                raise Overrun(
                    f"{slot.binding.name}[{index}] was written, past the end of its {slot.initial.size} elements"
                )
        yield [result[:-_GUARD_BYTES] for result in results]

    def _range(self, slot: Slot) -> int:
        """Drivers may drop writes past the bound range, so the guard lies inside it where it can."""
        size, (limit, most) = slot.initial.nbytes, range_limit(slot.binding, self._device._target.limits)
        if size > most:
            raise TooLarge(f"{slot.binding.name} has {size} bytes; the device's {limit} is {most}")
        return size if slot.binding.reads_length else min(size + _GUARD_BYTES, most)
