"""What a timing worker does: one variant on each of its kernel's benchmark shapes."""

import dataclasses
import math
import statistics
import time
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from shadergen import manifest as manifests
from shadergen._errors import ShadergenError
from shadergen._workers import announce
from shadergen.manifest import Binding, Interface
from shadergen.runtime import Buffer, Device, Kernel, Sequence
from shadergen.runtime._arguments import constants_for
from shadergen.runtime._dispatch import Step
from shadergen.runtime._pipeline import Pipeline
from shadergen.verify._case import Case
from shadergen.verify._cases_file import read_cases
from shadergen.verify._launch import TooLarge, prepare
from shadergen.verify._results import Timing
from shadergen.verify._worker import Task, quiet_device

_SAMPLES, _SAMPLE_SECONDS, _MOST_REPEATS = 7, 0.002, 1000
_SLOW_SECONDS = 0.02  # beyond this, three samples are enough
# After 3 s of light load an H100 runs 5.6 times slower, and it takes 0.3 s of full load to recover.
_AWAKE_SECONDS, _WAKE_SECONDS = 1.5, 0.5
_woken = -math.inf
_COPY = Interface("comp", "main", tuple(Binding(0, n, "", "storage_buffer", access="read_write") for n in (0, 1)))
_COPY_BYTES, _COPY_ROW_BYTES = 1 << 30, 1 << 20  # a row is 256 workgroups of copy.comp


def _wake(sequence: Sequence) -> None:
    """Keep a GPU busy until its clocks are up, unless that was done a moment ago."""
    global _woken
    started = time.monotonic()
    if sequence._context.adapter.kind == "software" or started - _woken < _AWAKE_SECONDS:
        return
    repeats = min(math.ceil(_SLOW_SECONDS / max(sequence.time(), 1e-7)), _MOST_REPEATS)
    with sequence._device.record() as busy:  # recorded once, or short dispatches would leave the GPU half idle
        busy._steps.extend(sequence._steps * repeats)
    while time.monotonic() - started < _WAKE_SECONDS:
        busy.run()
    busy.close()
    _woken = time.monotonic()


def measure(sequence: Sequence) -> tuple[float, float]:
    """The median seconds of one replay, and the spread. Short work is repeated to fill each sample."""
    sequence.run()
    _wake(sequence)
    once = max(sequence.time(), 1e-7)
    repeats = min(math.ceil(_SAMPLE_SECONDS / once), _MOST_REPEATS)
    if once < _SLOW_SECONDS:
        sequence.time(repeats)  # lets the clocks rise
    samples = [sequence.time(repeats) for _ in range(_SAMPLES if once < _SLOW_SECONDS else 3)]
    median = max(statistics.median(samples), 1e-9)
    return median, (max(samples) - min(samples)) / median


@lru_cache(maxsize=64)
def _random(device: Device, name: str, size: int, dtype: np.dtype[Any]) -> Buffer:
    """Zeros would run faster than real data. A short run is repeated, as drawing gigabytes is slow."""
    rng, count = np.random.default_rng(0), min(size, 1_000_003)
    run = rng.standard_normal(count).astype(dtype) if dtype.kind == "f" else rng.integers(0, 60, count).astype(dtype)
    return device.array(np.resize(run, size))


_last_kernel: list[str] = []


def run(task: Task) -> list[Timing]:
    device, variant = quiet_device(task.device), task.variant
    if _last_kernel != [variant.kernel]:  # the random buffers are kept from one variant to the next
        _last_kernel[:] = [variant.kernel]
        _random.cache_clear()
    spirv, timings = manifests._read_module(task.folder, variant), []
    for case in read_cases(task.cases, variant, task.seed, "benchmarks", "cases"):
        if not task.wants(case.name):
            continue
        announce(str(case.name))
        timing = Timing(variant.name, variant.kernel, str(case.name), case.shape_class)
        try:
            constants = constants_for(task.manifest, variant, case.constants)
            arguments = _arguments(device, task, case)
            kernel = Kernel(device, task.manifest, variant, spirv, constants)
            with device.record() as sequence:
                kernel(case.grid, **arguments)
            seconds, timing.spread = measure(sequence)
        except TooLarge as error:
            timing.reason = str(error)
        except ShadergenError as error:
            timing.reason, timing.failed = error.message, True
        else:
            moved = case.bytes or sum(value.nbytes for value in arguments.values() if isinstance(value, Buffer))
            timing.microseconds, timing.gb_per_s = seconds * 1e6, moved / seconds / 1e9
            timing.tflop_per_s = case.flops / seconds / 1e12 if case.flops else None
        timings.append(timing)
    return timings


def _arguments(device: Device, task: Task, case: Case) -> dict[str, Any]:
    shaped = {name: value for name, value in case.scratch.items() if isinstance(value, tuple)}
    most = device._target.limits.maxStorageBufferRange
    for name, (shape, dtype) in shaped.items():
        if (size := int(np.prod(shape)) * np.dtype(dtype).itemsize) > most:
            raise TooLarge(f"{name} has {size} bytes; the device's maxStorageBufferRange is {most}")
    random = {
        name: _random(device, name, int(np.prod(shape)), np.dtype(dtype)) for name, (shape, dtype) in shaped.items()
    }
    launch = prepare(task.manifest, task.variant, dataclasses.replace(case, scratch={**case.scratch, **random}))
    bindings = task.manifest.interfaces[task.variant.interface].bindings
    buffers = {name for binding in bindings for name in (binding.name, *binding.aliases)}
    return {name: value for name, value in case.args.items() if name not in buffers} | {
        slot.binding.name: slot.initial if isinstance(slot.initial, Buffer) else device.array(slot.initial)
        for slot in launch.slots
    }


def copy_rate(selector: str | None) -> float:
    """The device's own rate for a large copy, in GB/s of bytes read plus bytes written."""
    device = quiet_device(selector)
    rows = min(device._target.limits.maxStorageBufferRange, _COPY_BYTES) // _COPY_ROW_BYTES
    size = rows * _COPY_ROW_BYTES
    buffers = _random(device, "", size // 4, np.dtype(np.float32)), device.empty(size, np.uint8)
    spirv = Path(__file__).with_name("copy.spv").read_bytes()
    pipeline = Pipeline(device._context, spirv, _COPY, {}, width=0)
    with device.record() as sequence:
        sequence._steps.append(Step(pipeline, (256, rows, 1), b"", [(b._allocation, size) for b in buffers]))
    return 2 * size / measure(sequence)[0] / 1e9
