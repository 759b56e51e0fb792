"""Has a driver compile each variant, in a worker, and reports what it made. Nothing is executed."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import Struct

from shadergen import manifest as manifests
from shadergen._errors import DeviceError
from shadergen._limits import COMPILE_SECONDS
from shadergen._workers import Pool, WorkerLost
from shadergen.manifest import Manifest, Variant
from shadergen.runtime._arguments import unrunnable
from shadergen.runtime._context import Context
from shadergen.runtime._device import open_context
from shadergen.runtime._kernel import create_pipeline
from shadergen.runtime._statistics import listings, statistics
from shadergen.targets._fit import misfits
from shadergen.targets._target import Target
from shadergen.tuning._radv import INSTALL_HINT, environments, radv_driver
from shadergen.verify._worker import alone


class Compiled(Struct):
    name: str
    status: Literal["compiled", "failed", "skipped"]
    reason: str = ""
    statistics: dict[str, float] = {}
    isa: str | None = None


class Analysis(Struct):
    device: str
    driver: str
    variants: list[Compiled]


class _Task(NamedTuple):
    manifest: Manifest
    folder: Path
    device: str | None
    isa: bool


_context = cache(open_context)


def _describe(device: str | None) -> Target:
    return _context(device).target


def _compile(task: _Task) -> Compiled:
    context: Context = _context(task.device)
    vk, variant = context.vk, task.manifest.variants[0]
    flags, tells = 0, "pipelineExecutableInfo" in context.target.features
    if tells:
        flags = vk.PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR
        flags |= vk.PIPELINE_CREATE_CAPTURE_INTERNAL_REPRESENTATIONS_BIT_KHR * task.isa
    spirv = manifests._read_module(task.folder, variant)
    try:
        pipeline = create_pipeline(context, task.manifest, variant, spirv, variant.constants, flags)
    except DeviceError as error:
        return Compiled(variant.name, "failed", str(error))
    if not tells:
        return Compiled(variant.name, "compiled", "this driver offers no statistics")
    compiled = Compiled(variant.name, "compiled", statistics=statistics(pipeline))
    if task.isa and (texts := listings(pipeline)):
        compiled.isa = texts.get("Assembly") or "\n".join(f"; {name}\n{text}" for name, text in texts.items())
    return compiled


@contextlib.contextmanager
def _compilers(gpu: str | None, device: str | None, jobs: int | None) -> Iterator[tuple[Pool, Target]]:
    if gpu is None:
        with Pool(jobs) as pool:
            yield pool, pool.call(_describe, device, COMPILE_SECONDS)
        return
    if not (driver := radv_driver()):
        raise DeviceError("compiling for an AMD GPU needs the RADV driver, which is not installed", hint=INSTALL_HINT)
    for environment in environments(driver, gpu.lower()):
        with Pool(jobs, environment) as pool:
            try:
                target = pool.call(_describe, device, COMPILE_SECONDS)
            except (DeviceError, WorkerLost):  # RADV aborts on a family that it does not know
                continue
            if environment["RADV_FORCE_FAMILY"] in target.name.lower():  # and not a real GPU
                yield pool, target
                return
    hint = f"families include gfx1100, navi21 and vega10; if this is one,\n{INSTALL_HINT}"
    raise DeviceError(f"this RADV cannot compile for {gpu!r} without the GPU", hint=hint)


def analyze(
    manifest: Manifest,
    folder: Path,
    variants: Sequence[Variant],
    *,
    gpu: str | None,
    device: str | None,
    isa: bool,
    jobs: int | None,
    progress: Callable[[int, int], None],
) -> Analysis:
    device = "0" if gpu else device
    results, tasks = {}, []
    with _compilers(gpu, device, jobs) as (pool, target):
        for variant in variants:
            if reason := unrunnable(manifest, variant) or "; ".join(misfits(manifest, variant, target)):
                results[variant.name] = Compiled(variant.name, "skipped", reason)
            else:
                tasks.append(_Task(alone(manifest, variant), folder, device, isa))
        for done, (task, outcome) in enumerate(pool.map(_compile, tasks, COMPILE_SECONDS), 1):
            name = task.manifest.variants[0].name
            results[name] = (
                Compiled(name, "failed", f"the driver {outcome}") if isinstance(outcome, WorkerLost) else outcome
            )
            progress(done, len(tasks))
    return Analysis(target.name, target.driver, [results[variant.name] for variant in variants])
