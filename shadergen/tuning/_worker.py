"""What a timing worker does: one variant on each of its kernel's benchmark shapes."""

import dataclasses
import math
import statistics
import time
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from shadergen.arguments import is_float
from shadergen.base.errors import ShadergenError
from shadergen.base.workers import announce
from shadergen.manifest import FORMAT, Binding, Interface, Manifest, Needs, Toolchain, Variant, read_module
from shadergen.runtime import Buffer, CannotHold, Device, DeviceChoice, Kernel, Sequence, is_software, launch, target_of
from shadergen.tuning._results import Timing
from shadergen.verify import CannotRun, Case, CaseSource, Native

_SAMPLES, _SAMPLE_SECONDS, _MAX_REPEATS = 7, 0.002, 1000
_SLOW_SECONDS = 0.02  # beyond this, three samples are enough
# After 3 s of light load an H100 runs 5.6 times slower, and it takes 0.3 s of full load to recover.
_AWAKE_SECONDS, _WAKE_SECONDS = 1.5, 0.5
_woken = -math.inf
_COPY = Interface(
    "comp", "main", tuple(Binding(0, n, f"buffer{n}", "storage_buffer", access="read_write") for n in (0, 1))
)
_COPY_BYTES, _COPY_ROW_BYTES = 1 << 30, 1 << 20  # a row is 256 workgroups of copy.comp


def _wake(device: Device, sequence: Sequence) -> None:
    """Keep a GPU busy until its clocks are up, unless that was done a moment ago."""
    global _woken
    started = time.monotonic()
    if is_software(device) or started - _woken < _AWAKE_SECONDS:
        return
    repeats = min(math.ceil(_SLOW_SECONDS / max(sequence.time(), 1e-7)), _MAX_REPEATS)
    with device.record() as busy:  # recorded once, or short dispatches would leave the GPU half idle
        for _ in range(repeats):
            sequence.run()
    while time.monotonic() - started < _WAKE_SECONDS:
        busy.run()
    busy.close()
    _woken = time.monotonic()


def measure(device: Device, sequence: Sequence) -> tuple[float, float]:
    """The median seconds of one replay, and the spread. Short work is repeated to fill each sample."""
    sequence.run()
    _wake(device, sequence)
    once = max(sequence.time(), 1e-7)
    repeats = min(math.ceil(_SAMPLE_SECONDS / once), _MAX_REPEATS)
    if once < _SLOW_SECONDS:
        sequence.time(repeats)  # lets the clocks rise
    samples = [sequence.time(repeats) for _ in range(_SAMPLES if once < _SLOW_SECONDS else 3)]
    median = max(statistics.median(samples), 1e-9)
    return median, (max(samples) - min(samples)) / median


@lru_cache(maxsize=64)
def _random(device: Device, name: str, size: int, dtype: np.dtype[Any]) -> Buffer:
    """Zeros would run faster than real data. A short run is repeated, as drawing gigabytes is slow."""
    rng, count = np.random.default_rng(0), min(size, 1_000_003)
    run = rng.standard_normal(count).astype(dtype) if is_float(dtype) else rng.integers(0, 60, count).astype(dtype)
    return device.array(np.resize(run, size))


_last_kernel: list[str] = []


def run(task: tuple[CaseSource, DeviceChoice]) -> list[Timing]:
    source, device, variant = task[0], task[1].open(), task[0].variant
    if _last_kernel != [variant.kernel]:  # the random buffers are kept from one variant to the next
        _last_kernel[:] = [variant.kernel]
        _random.cache_clear()
    spirv, timings = read_module(source.folder, variant), []
    native = Native(device, spirv)
    for case in source.cases("benchmarks", "cases"):
        announce(str(case.name))
        timing = Timing(variant.name, variant.kernel, str(case.name), case.shape_class)
        try:
            kernel, groups, call = native.prepare(
                source.specialized(case, spirv), _with_random_buffers(device, source, case)
            )
            with device.record() as sequence:
                launch(kernel, groups, call)
            seconds, timing.spread = measure(device, sequence)
        except (CannotRun, CannotHold) as error:
            timing.reason = str(error)
        except ShadergenError as error:
            timing.reason, timing.failed = error.message, True
        else:
            moved = case.bytes or sum(value.nbytes for _, _, value in (*call.bound, *call.addressed))
            timing.microseconds, timing.gb_per_s = seconds * 1e6, moved / seconds / 1e9
            timing.tflop_per_s = case.flops / seconds / 1e12 if case.flops else None
        timings.append(timing)
    if not timings and not source.only and source.searches():
        reason = "searches are not timed; define benchmarks(variant, rng)"
        timings.append(Timing(variant.name, variant.kernel, "", None, reason=reason))
    return timings


def _with_random_buffers(device: Device, source: CaseSource, case: Case) -> Case:
    """Buffers that the case gives only a shape stay on the device, from one variant to the next."""
    limit, random = target_of(device).limits.maxStorageBufferRange, {}
    bindings = source.manifest.interfaces[source.variant.interface].bindings
    images = {name for binding in bindings if binding.dimension for name in (binding.name, *binding.aliases)}
    for name, value in case.scratch.items():
        if isinstance(value, tuple) and name not in images:
            count, dtype = int(np.prod(value[0])), np.dtype(value[1])
            if count * dtype.itemsize > limit:
                raise CannotRun(
                    f"{name} has {count * dtype.itemsize} bytes; the device's maxStorageBufferRange is {limit}"
                )
            random[name] = _random(device, name, count, dtype)
    return dataclasses.replace(case, scratch={**case.scratch, **random})


def copy_rate(choice: DeviceChoice) -> float:
    """The device's own rate for a large copy, in GB/s of bytes read plus bytes written."""
    device = choice.open()
    rows = min(target_of(device).limits.maxStorageBufferRange, _COPY_BYTES) // _COPY_ROW_BYTES
    size = rows * _COPY_ROW_BYTES
    source, target = _random(device, "", size // 4, np.dtype(np.float32)), device.empty(size, np.uint8)
    variant = Variant("copy", "copy", {}, {}, "", "", "", "", (1, 1, 1), 0, (1, 1, 1), 0)
    manifest = Manifest(FORMAT, Toolchain("", ""), {}, {"": _COPY}, {"": Needs()}, [variant])
    kernel = Kernel(device, manifest, variant, Path(__file__).with_name("copy.spv").read_bytes(), {})
    with device.record() as sequence:
        kernel.dispatch((256, rows), buffer0=source, buffer1=target)
    return 2 * size / measure(device, sequence)[0] / 1e9
