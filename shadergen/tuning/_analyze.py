"""Has a driver compile each variant, in a worker, and reports what it made. Nothing is executed."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from shadergen.arguments import specialize, unrunnable
from shadergen.base.errors import ArgumentError, DeviceError, SelectionError
from shadergen.base.limits import COMPILE_SECONDS
from shadergen.base.workers import Pool, WorkerLost
from shadergen.manifest import Manifest, Variant, only_variant, read_module
from shadergen.runtime import DeviceChoice, compile_only, compiler_target
from shadergen.targets import Target, unmet_requirements
from shadergen.tuning._against import compare_statistics
from shadergen.tuning._comparison import Thresholds
from shadergen.tuning._pairs import EarlierBuild, paired
from shadergen.tuning._radv import INSTALL_HINT, environments, radv_driver
from shadergen.tuning._results import Analysis, Compiled


class _Task(NamedTuple):
    manifest: Manifest
    folder: Path
    device: DeviceChoice
    isa: bool


def _compile(task: _Task) -> Compiled:
    variant = task.manifest.variants[0]
    try:
        found = compile_only(task.device, task.manifest, variant, read_module(task.folder, variant), assembly=task.isa)
    except (DeviceError, SelectionError) as error:
        return Compiled(variant.name, "failed" if isinstance(error, DeviceError) else "skipped", str(error))
    if found is None:
        return Compiled(variant.name, "compiled", "this driver offers no statistics")
    statistics, texts = found
    isa = texts.get("Assembly") or "\n".join(f"; {name}\n{text}" for name, text in texts.items())
    return Compiled(variant.name, "compiled", statistics=statistics, isa=isa or None)


@contextlib.contextmanager
def _compilers(gpu: str | None, device: DeviceChoice, jobs: int | None) -> Iterator[tuple[Pool, Target]]:
    if gpu is None:
        with Pool(jobs) as pool:
            yield pool, pool.call(compiler_target, device, COMPILE_SECONDS)
        return
    if not (driver := radv_driver()):
        raise DeviceError("compiling for an AMD GPU needs the RADV driver, which is not installed", hint=INSTALL_HINT)
    for environment in environments(driver, gpu.lower()):
        with Pool(jobs, environment) as pool:
            try:
                target = pool.call(compiler_target, device, COMPILE_SECONDS)
            except (DeviceError, WorkerLost):  # RADV aborts on a family that it does not know
                continue
            if environment["RADV_FORCE_FAMILY"] in target.name.lower():  # and not a real GPU
                yield pool, target
                return
    hint = f"families include gfx1100, navi21 and vega10; if this is one,\n{INSTALL_HINT}"
    raise DeviceError(f"this RADV cannot compile for {gpu!r} without the GPU", hint=hint)


def _unmet_by_default(manifest: Manifest, folder: Path, variant: Variant, target: Target) -> str:
    """There is no host here, so the shader's own defaults stand for its constants."""
    try:
        specialized = specialize(manifest, variant, {}, partial(read_module, folder, variant))
    except ArgumentError as error:
        return error.message
    return "; ".join(unmet_requirements(specialized.manifest, specialized.variant, target))


def _compiled(
    tasks: Sequence[_Task], pool: Pool, target: Target, progress: Callable[[int, int], None]
) -> dict[str, Compiled]:
    results, fitting = {}, []
    for task in tasks:
        manifest, variant = task.manifest, task.manifest.variants[0]
        if reason := unrunnable(manifest, variant) or _unmet_by_default(manifest, task.folder, variant, target):
            results[variant.name] = Compiled(variant.name, "skipped", reason)
        else:
            fitting.append(task)
    for done, (task, outcome) in enumerate(pool.map(_compile, fitting, COMPILE_SECONDS), 1):
        name = task.manifest.variants[0].name
        results[name] = (
            Compiled(name, "failed", f"the driver {outcome}") if isinstance(outcome, WorkerLost) else outcome
        )
        progress(done, len(fitting))
    return results


def analyze(
    manifest: Manifest,
    folder: Path,
    variants: Sequence[Variant],
    *,
    gpu: str | None,
    device: DeviceChoice,
    isa: bool,
    jobs: int | None,
    progress: Callable[[int, int], None],
    earlier: EarlierBuild | None,
    thresholds: Thresholds,
) -> Analysis:
    device = device._replace(selector="0") if gpu else device
    with _compilers(gpu, device, jobs) as (pool, target):
        tasks = [_Task(only_variant(manifest, variant), folder, device, isa) for variant in variants]
        now = _compiled(tasks, pool, target, progress)
        analysis = Analysis(target.name, target.driver, [replace(now[v.name], kernel=v.kernel) for v in variants])
        if earlier:
            pairing = paired(manifest, variants, earlier, target)
            # Robust access may be on for a whole device, and then changes the code of every variant.
            then = device._replace(robust=any(pair.old.robust for pair in pairing.pairs))
            before = {pair.old.name: now[pair.new.name] for pair in pairing.pairs if pair.is_unchanged}
            before = before if then == device else {}
            changed = {pair.old.name: pair.old for pair in pairing.pairs if pair.old.name not in before}.values()
            tasks = [_Task(only_variant(earlier.manifest, old), earlier.folder, then, False) for old in changed]
            before |= _compiled(tasks, pool, target, progress)
            analysis.comparison = compare_statistics(pairing, folder, earlier, now, before, thresholds)
    return analysis
