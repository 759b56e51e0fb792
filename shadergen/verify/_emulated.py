"""Runs a plan in the emulator: once with every check, then again with each deviation that could matter."""

import contextlib
import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shadergen.arguments import as_bytes
from shadergen.base.errors import ArgumentError
from shadergen.emulator import (
    ADDRESS_STEP,
    Deviation,
    Dispatch,
    EmulatorOptions,
    OverBudget,
    Report,
    Resource,
    Robust,
    Storage,
    emulate,
)
from shadergen.findings import UNWRITTEN_OUTPUT, Finding
from shadergen.runtime import dtype_fields, fields, image_layout, occupied
from shadergen.targets import Limits
from shadergen.verify._compare import compare
from shadergen.verify._judge import Verdict, against_reference, as_reference, judge
from shadergen.verify._plan import ANY_COUNT, Bytes, CannotRun, Plan, Slot

_MAX_INVOCATIONS = 4096  # more than any GPU has


class Emulated:
    def __init__(self, spirv: bytes, *, has_names: bool = False) -> None:
        """`has_names` marks a module other than the shipped one, which names its own variables."""
        self._spirv, self._has_names = spirv, has_names

    def run(self, plan: Plan, options: EmulatorOptions, *, keep_all: bool = False, deviate: bool = True) -> Verdict:
        options = replace(options, robust=Robust(reads=plan.variant.robust))
        try:
            report, results = self._emulate(plan, options)
        except OverBudget as error:
            raise CannotRun(error.message) from None
        verdict = judge(plan, results, keep_all=keep_all) if report.finished else Verdict()
        verdict.faults, verdict.printed = [*report.findings], report.printed
        for slot in plan.never_written:
            verdict.faults.append(
                Finding("undefined", f"{slot.name} is never written", 0, names=(slot.name,), cause=UNWRITTEN_OUTPUT)
            )
        errors = [f for f in report.findings if f.severity == "error" and not plan.allows(f.kind, f.names)]
        if not report.finished and not errors:
            raise CannotRun("the emulator stopped at an allowed fault")
        if deviate and not errors and not verdict.problem and not options.deviations:
            verdict.faults += self._deviations(plan, options, report, results)
        return verdict

    def _emulate(self, plan: Plan, options: EmulatorOptions) -> tuple[Report, list[Bytes]]:
        if math.prod(plan.variant.local_size) > _MAX_INVOCATIONS:
            raise CannotRun("no GPU has workgroups of {}x{}x{}".format(*plan.variant.local_size))
        try:
            groups = plan.groups(Limits().maxComputeWorkGroupCount)  # grids fold as on the least capable device
        except ArgumentError:
            groups = plan.groups(ANY_COUNT)
        interface, push = plan.manifest.interfaces[plan.variant.interface], bytearray(plan.push)
        resources, bindings = [_resource(slot, options.checks) for slot in plan.slots], {}
        addressed: dict[int, Resource] = {}
        for slot, resource in zip(plan.slots, resources, strict=True):
            if slot.binding:
                bindings[slot.binding.set, slot.binding.binding] = [resource]
            else:
                addressed[len(addressed) + 1] = resource
                push[slot.push_offset : slot.push_offset + 8] = (len(addressed) * ADDRESS_STEP).to_bytes(8, "little")
        names = () if self._has_names else interface.variables
        dispatch = Dispatch(
            self._spirv, groups, bindings, bytes(push), plan.constants, addressed, names, interface.push_constants
        )
        return emulate(dispatch, options), [resource.storage.data for resource in resources]

    def _deviations(self, plan: Plan, options: EmulatorOptions, report: Report, baseline: list[Bytes]) -> list[Finding]:
        """A warning for each deviation that takes an output out of its bounds.

        All are first tried together, since that one run most often shows that none matters.
        """
        quick = replace(
            options, checks=False, steps=min(20 * report.steps + 20_000, options.steps), work_steps=options.steps
        )

        def harm(*deviations: Deviation) -> tuple[str, str] | None:
            """The output that these deviations spoil, and how."""
            with contextlib.suppress(OverBudget):
                again, results = self._emulate(plan, replace(quick, deviations=frozenset(deviations)))
                return _first_difference(plan, results, baseline) if again.finished else ("", "a loop never ends")
            return None

        if not report.sensitive or not (together := harm(*report.sensitive)):
            return []
        alone: dict[tuple[Deviation, ...], tuple[str, str]] = {
            (d,): found for d in report.sensitive if (found := harm(d) if len(report.sensitive) > 1 else together)
        }
        faults = []
        for causes, (output, difference) in (alone or {tuple(report.sensitive): together}).items():
            names = tuple(cause.name.lower() for cause in causes)
            message = (
                f"the result changes if {' and '.join(cause.value for cause in causes)}, as Vulkan allows: {difference}"
            )
            site = report.sensitive[causes[0]]
            faults.append(
                Finding(
                    "portability", message, site, "warning", (*names, *filter(None, [output])), cause=" ".join(names)
                )
            )
        return faults


def _first_difference(plan: Plan, results: list[Bytes], baseline: list[Bytes]) -> tuple[str, str] | None:
    for slot, result, before in zip(plan.slots, results, baseline, strict=True):
        if slot.role == "output" and not np.array_equal(result, before):
            got, reference = (data.view(slot.initial.dtype).reshape(slot.initial.shape) for data in (result, before))
            found = (
                against_reference(slot, result)
                if slot.expect
                else [compare(slot.name, got, as_reference(slot, plan.case, reference))]
            )
            if problem := next(filter(None, (comparison.problem for comparison in found)), None):
                return slot.name, problem
    return None


def _resource(slot: Slot, checks: bool) -> Resource:
    data, binding = as_bytes(slot.initial).copy(), slot.binding
    resource = Resource(slot.name, Storage.unwritten(data) if slot.unwritten and checks else Storage(data))
    resource.itemsize, resource.members = slot.initial.itemsize, binding.members if binding else ()
    resource.output = checks and slot.role != "scratch" and (_counted_bytes(slot) if slot.role == "output" else True)
    if binding and binding.dimension:
        resource.format, resource.extent = image_layout(binding, slot.initial.shape, slot.initial.dtype)
    return resource


def _counted_bytes(slot: Slot) -> Any:
    """Which bytes of an output must be defined: not padding, and not what the case masks out."""
    counted: bool | NDArray[np.bool_] = True
    array, binding = slot.initial, slot.binding
    if array.dtype.names:
        counted = np.tile(occupied(dtype_fields(array.dtype), array.itemsize), array.size)
    if binding and binding.members and not binding.alias_members:
        may_have_padding = binding.element == "struct" or any(len(m.shape) > 1 for m in binding.members)
        if may_have_padding:
            counted = counted & occupied(fields(binding.members), array.nbytes)
    if slot.expect and slot.expect.mask is not None and not slot.layout:
        with contextlib.suppress(ValueError):  # comparing reports a mask that does not fit
            mask = np.broadcast_to(np.asarray(slot.expect.mask, bool), np.atleast_1d(slot.expect.array).shape)
            counted = counted & mask.reshape(-1).repeat(array.itemsize)
    return counted
