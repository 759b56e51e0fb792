"""What a verify worker does: all the cases of one variant. A driver's crash takes only this process."""

import logging
import time
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from shadergen import manifest as manifests
from shadergen._errors import ArgumentError, BuildError, DeviceError
from shadergen._workers import announce
from shadergen.emulator._dispatch import Settings
from shadergen.emulator._faults import Fault, Unsupported
from shadergen.manifest import Manifest, Variant
from shadergen.runtime import Device
from shadergen.runtime._buffer import as_bytes
from shadergen.targets._target import Target
from shadergen.verify._cases_file import read_cases
from shadergen.verify._compare import Comparison, compare
from shadergen.verify._emulated import Emulated
from shadergen.verify._launch import Bytes, Launch, TooLarge, prepare
from shadergen.verify._native import Native, Overrun
from shadergen.verify._results import Run


class Task(NamedTuple):
    manifest: Manifest  # cut down to the one variant
    folder: Path
    cases: Path
    seed: int
    device: str | None
    emulator: Settings | None = None  # None runs on the device
    only: str | None = None  # a case's name, or a glob

    @property
    def variant(self) -> Variant:
        return self.manifest.variants[0]

    @property
    def width(self) -> int:
        return self.emulator.width if self.emulator else 0

    def wants(self, case: object) -> bool:
        return not self.only or str(case) == self.only or fnmatchcase(str(case), self.only)


def alone(manifest: Manifest, variant: Variant) -> Manifest:
    return Manifest(
        manifest.format,
        manifest.toolchain,
        {variant.kernel: manifest.kernels[variant.kernel]},
        {variant.interface: manifest.interfaces[variant.interface]},
        {variant.needs: manifest.needs[variant.needs]},
        [variant],
    )


@cache
def open_device(selector: str | None) -> Device:
    return Device(selector)


def describe_device(selector: str | None) -> Target:
    return open_device(selector)._target


def quiet_device(selector: str | None) -> Device:
    """`describe_device` has already said if this is a software device."""
    logging.getLogger("shadergen").setLevel(logging.ERROR)
    return open_device(selector)


def run(task: Task) -> Run:
    started, result = time.monotonic(), Run("passed", "emulated" if task.width else "native", task.width)
    try:
        _run_cases(task, result)
    except Unsupported as error:
        result.status, result.reason = "skipped", str(error)
    except BuildError as error:
        result.status, result.reason = "failed", str(error)
    except (Fault, Overrun, ArgumentError, DeviceError) as error:
        result.status, result.reason = "failed", f"case {result.case!r}: {error}"
        if isinstance(error, DeviceError):  # it may be lost
            open_device.cache_clear()
    result.seconds = round(time.monotonic() - started, 3)
    return result


def _run_cases(task: Task, result: Run) -> None:
    variant, spirv = task.variant, manifests._read_module(task.folder, task.variant)
    executor = (
        Emulated(task.manifest, variant, spirv, task.emulator)
        if task.emulator
        else Native(quiet_device(task.device), task.manifest, variant, spirv)
    )
    skips = []
    for case in read_cases(task.cases, variant, task.seed, "cases"):
        if not task.wants(case.name):
            continue
        result.case = str(case.name)
        announce(result.case)
        if not case.expected:
            raise ArgumentError("it expects nothing, so it cannot fail")
        launch = prepare(task.manifest, variant, case)
        try:
            for again, outputs in enumerate(executor.run(launch)):
                comparisons = _check(launch, outputs)
                if wrong := next((comparison for comparison in comparisons if comparison.problem), None):
                    cause = "; it depends on unwritten shared memory or an inactive lane" * bool(again)
                    break
                announce(result.case)
        except TooLarge as error:
            skips.append(f"{result.case!r}: {error}")
            result.cases_skipped += 1
        else:
            result.cases += 1
            if wrong:
                result.status, result.reason = "failed", f"case {result.case!r}: {wrong.problem}{cause}"
                result.error, result.picture, result.mismatch = wrong.error, wrong.picture, bool(wrong.picture)
                return
            result.error = max(result.error or 0.0, *(comparison.error or 0.0 for comparison in comparisons))
        result.case = None
        announce("")
    if skips:
        result.reason = f"{len(skips)} of {len(skips) + result.cases} cases skipped as too large; {skips[0]}"
    if not result.cases:
        result.status = "skipped" if skips else "not_run"
        result.reason = result.reason or (f"no case matches {task.only!r}" if task.only else "cases() yields none")


def _check(launch: Launch, results: list[Bytes]) -> list[Comparison]:
    changed, compared = [], [compare(name, untouched, expect) for name, untouched, expect in launch.unbound]
    for slot, result in zip(launch.slots, results, strict=True):
        name = slot.binding.name
        if slot.expect:
            compared.append(compare(name, result.view(slot.initial.dtype), slot.expect))
        elif not slot.scratch and (differing := np.flatnonzero(result != as_bytes(slot.initial))).size:
            index = differing[0] // slot.initial.itemsize
            changed.append(
                Comparison(
                    None, f"the input {name} was changed at index {index}; list it in `expected` if that is meant"
                )
            )
    return changed + compared
