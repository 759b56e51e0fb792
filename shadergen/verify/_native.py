"""Runs a plan on a device, with a guard behind every buffer."""

from functools import cache
from typing import Any

import numpy as np

from shadergen.arguments import as_bytes
from shadergen.base.errors import ArgumentError, SelectionError
from shadergen.runtime import Addressed, Call, CannotHold, Device, Kernel, launch, pinned_width, range_limit, target_of
from shadergen.targets import unmet_requirements
from shadergen.verify._judge import Verdict, judge
from shadergen.verify._plan import Bytes, CannotRun, Plan, Slot

_GUARD_BYTES = 4096


@cache
def _guard(number: int, writable: bool) -> Bytes:
    """The bytes that follow a buffer, to catch accesses past its end.

    After an input they are NaN in every float type, so a stray read spoils the result. After an output they are
    ordinary numbers, so a stray update changes them, and they differ between buffers, so a stray copy does too.
    """
    if not writable:
        return np.full(_GUARD_BYTES // 2, 0x7FF9, np.uint16).view(np.uint8)
    return np.random.default_rng(number).integers(0x3C01, 0x3FFF, _GUARD_BYTES // 2, np.uint16).view(np.uint8)


class Native:
    def __init__(self, device: Device, spirv: bytes) -> None:
        self._device, self._target, self._spirv = device, target_of(device), spirv
        self._kernels: dict[str, Kernel] = {}

    def width(self, plan: Plan) -> int:
        subgroups = self._target.subgroups
        return pinned_width(plan.variant, plan.manifest.needs[plan.variant.needs], subgroups) or subgroups.size

    def kernel(self, plan: Plan) -> tuple[Kernel, tuple[int, int, int]]:
        """The pipeline and the workgroup counts. Raises CannotRun if the case is beyond the device."""
        if unmet := unmet_requirements(plan.manifest, plan.variant, self._target):
            raise CannotRun(unmet[0])
        try:
            groups = plan.groups(self._target.limits.maxComputeWorkGroupCount)
            if (key := repr((plan.constants, plan.variant.widths, plan.variant.robust))) not in self._kernels:
                self._kernels[key] = Kernel(self._device, plan.manifest, plan.variant, self._spirv, plan.constants)
        except (ArgumentError, SelectionError) as error:
            raise CannotRun(error.message) from None
        return self._kernels[key], groups

    def run(self, plan: Plan, *, keep_all: bool) -> Verdict:
        kernel, groups = self.kernel(plan)
        ranges = [self._range(slot, plan.variant.robust) for slot in plan.slots]
        guards = [_guard(number, slot.role != "input" or _may_write(slot)) for number, slot in enumerate(plan.slots)]
        held: list[Any] = [
            self._device.image(slot.initial)
            if slot.is_image
            else self._device.array(np.concatenate([as_bytes(slot.initial), guard]))
            for slot, guard in zip(plan.slots, guards, strict=True)
        ]
        views = [
            h if slot.is_image else h.view(shape=size) for slot, h, size in zip(plan.slots, held, ranges, strict=True)
        ]
        try:
            launch(kernel, groups, call_of(plan, views))
        except CannotHold as error:
            raise CannotRun(error.message) from None
        results = []
        for slot, guard, resource in zip(plan.slots, guards, held, strict=True):
            data, size = as_bytes(resource.numpy()), slot.initial.nbytes
            results.append(data[:size])
            is_guarded = not slot.is_image and not plan.allows("out_of_bounds", [slot.name])
            if is_guarded and (touched := np.flatnonzero(data[size:] != guard)).size:
                index = slot.initial.size + touched[0] // slot.initial.itemsize
                return Verdict(f"{slot.name}[{index}] was written, past the end of its {slot.initial.size} elements")
        return judge(plan, results, keep_all=keep_all)

    def _range(self, slot: Slot, robust: bool) -> int:
        """Drivers may drop writes past the bound range, so the guard lies inside it where it can."""
        size = slot.initial.nbytes
        if not slot.binding or slot.is_image:
            return size
        name, limit = range_limit(slot.binding, self._target.limits)
        if size > limit:
            raise CannotRun(f"{slot.name} has {size} bytes; the device's {name} is {limit}")
        return size if slot.binding.reads_length or robust else min(size + _GUARD_BYTES, limit)


def call_of(plan: Plan, resources: list[Any]) -> Call:
    """The plan's dispatch, with a device buffer or image for each slot."""
    pairs = list(zip(plan.slots, resources, strict=True))
    addressed = [Addressed(slot.name, slot.push_offset, held) for slot, held in pairs if not slot.binding]
    return Call([(slot.binding, held) for slot, held in pairs if slot.binding], bytearray(plan.push), addressed, {})


def _may_write(slot: Slot) -> bool:
    return bool(slot.binding and slot.binding.access != "read")
