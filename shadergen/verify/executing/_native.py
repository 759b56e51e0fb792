"""Runs a plan on a device, with a guard behind every buffer."""

from functools import cache
from typing import Any

import numpy as np

from shadergen.arguments import Addressed, Bound, Call, Specialization, as_bytes, is_image
from shadergen.base.errors import ArgumentError, SelectionError
from shadergen.emulator import ADDRESS_STEP, Resource, Storage
from shadergen.runtime import Buffer, CannotHold, Device, Kernel, launch, pinned_width, range_limit, target_of
from shadergen.targets import unmet_requirements
from shadergen.verify.cases import Bytes, CannotRun, Case, Groups, Plan, Slot, call_for, groups_of, with_case_settings
from shadergen.verify.comparing import Verdict, judge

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

    def prepare(self, specialized: Specialization, case: Case) -> tuple[Kernel, Groups, Call]:
        """For timing a case: what `launch` takes, with every array on the device."""
        call, device = call_for(specialized, case), self._device
        kernel, groups = self._kernel(with_case_settings(specialized, case), case)

        def held(value: Any, as_image: bool = False) -> Any:
            return value if isinstance(value, Buffer) else device.image(value) if as_image else device.array(value)

        bound = [b._replace(value=held(b.value, is_image(b.binding))) for b in call.bound]
        return kernel, groups, Call(bound, call.push, [a._replace(value=held(a.value)) for a in call.addressed], {})

    def _kernel(self, specialized: Specialization, case: Case) -> tuple[Kernel, Groups]:
        """Raises CannotRun if the case is beyond the device."""
        manifest, variant, constants = specialized
        if unmet := unmet_requirements(manifest, variant, self._target):
            raise CannotRun(unmet[0])
        try:
            groups = groups_of(variant, case, self._target.limits.maxComputeWorkGroupCount)
            if (key := repr((constants, variant.widths, variant.robust))) not in self._kernels:
                self._kernels[key] = Kernel(self._device, manifest, variant, self._spirv, constants)
        except (ArgumentError, SelectionError) as error:
            raise CannotRun(error.message) from None
        return self._kernels[key], groups

    def run(self, plan: Plan, *, keep_all: bool) -> Verdict:
        if plan.needs_emulator:
            raise CannotRun(plan.needs_emulator)
        specialized = Specialization(plan.manifest, plan.variant, dict(plan.dispatch.constants))
        kernel, groups = self._kernel(specialized, plan.case)
        pairs = list(zip(plan.slots, plan.resources, strict=True))
        ranges = [self._range(slot, plan) for slot in plan.slots]
        guards = {r.storage: _guard(n, s.role != "input" or _may_write(s)) for n, (s, r) in enumerate(pairs)}
        held: dict[Storage, Any] = {}
        for slot, resource in pairs:
            if slot.is_image:
                held[resource.storage] = self._device.image(slot.initial)
            elif resource.storage not in held:
                held[resource.storage] = self._device.array(
                    np.concatenate([resource.storage.data, guards[resource.storage]])
                )
        views = {r: _view(held[r.storage], slot, r, size) for (slot, r), size in zip(pairs, ranges, strict=True)}
        try:
            launch(kernel, groups, _call(plan, views))
        except ArgumentError as error:
            if not isinstance(error, CannotHold) and not plan.saved_as:  # a host's offsets may not suit this device
                raise
            raise CannotRun(error.message) from None
        after, results = {storage: as_bytes(whole.numpy()) for storage, whole in held.items()}, []
        for slot, resource in pairs:
            data, end = after[resource.storage], resource.storage.data.size
            results.append(data if slot.is_image else data[resource.offset :][: resource.size])
            is_guarded = not slot.is_image and not plan.allows("out_of_bounds", [slot.name])
            if is_guarded and (touched := np.flatnonzero(data[end:] != guards[resource.storage])).size:
                index = (end - resource.offset + touched[0]) // slot.initial.itemsize
                return Verdict(f"{slot.name}[{index}] was written, past the end of its {slot.initial.size} elements")
        return judge(plan, results, keep_all=keep_all)

    def _range(self, slot: Slot, plan: Plan) -> int:
        """Drivers may drop writes past the bound range, so the guard lies inside it where it can."""
        size = slot.initial.nbytes
        if not slot.binding or slot.binding.dimension:
            return size
        name, limit = range_limit(slot.binding, self._target.limits)
        if size > limit:
            raise CannotRun(f"{slot.name} has {size} bytes; the device's {name} is {limit}")
        is_exact = slot.binding.reads_length or plan.variant.robust or plan.saved_as
        return size if is_exact else min(size + _GUARD_BYTES, limit)


def _view(whole: Any, slot: Slot, resource: Resource, size: int) -> Any:
    if slot.is_image:
        return whole
    part = whole[resource.offset : resource.offset + size]
    return part.view(slot.initial.dtype, slot.initial.shape) if resource.format else part


def _call(plan: Plan, views: dict[Resource, Any]) -> Call:
    """The plan's dispatch, with a device buffer or image for each resource."""
    pairs, push, addressed = zip(plan.slots, plan.resources, strict=True), plan.dispatch.push, []
    for offset in plan.address_offsets:
        number, start = divmod(int.from_bytes(push[offset : offset + 8], "little"), ADDRESS_STEP)
        resource = plan.dispatch.addressed[number]
        addressed.append(Addressed(resource.name, offset, views[resource][start:]))
    bound = [Bound(slot.name, slot.binding, views[resource]) for slot, resource in pairs if slot.binding]
    return Call(bound, bytearray(push), addressed, {})


def _may_write(slot: Slot) -> bool:
    return bool(slot.binding and slot.binding.access != "read")
