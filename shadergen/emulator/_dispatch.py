"""Emulates one dispatch: translates its module, runs it, and words what the interpreter found."""

import math
from collections.abc import Iterator
from functools import partial, reduce

import numpy as np
from numpy.typing import NDArray

from shadergen.base.workers import cpu_count
from shadergen.emulator._bindings import Bindings
from shadergen.emulator._errors import OverBudget
from shadergen.emulator._interface import CHECKS, FOOTPRINTS, MAY_SHARE, READ, SETTINGS, WRITE
from shadergen.emulator._machine import Machine
from shadergen.emulator._options import EmulatorOptions, Footprint, Report, Visits
from shadergen.emulator._resources import Dispatch, Resource
from shadergen.emulator._running import Run, batch_size
from shadergen.emulator.translate import Noting, Program, Settings, listing, translated
from shadergen.emulator.wording import Names, actual_deviations, findings_of, printed_lines

_MOST_GROUPS = 2**31
_MOST_STEPS = 2**62  # the interpreter goes half as far again, in 64 bits


def program_for(dispatch: Dispatch, options: EmulatorOptions, noting: Noting = "") -> Program:
    settings = Settings(
        tuple([(id, value, str(value)) for id, value in dispatch.constants.items()]),
        options.width,
        dispatch.entry,
        options.deviations,
        options.traces_deviations,
        options.follows_open_results,
        noting,
    )
    return translated(dispatch.spirv, settings)


def packed_settings(dispatch: Dispatch, options: EmulatorOptions, bindings: Bindings, flags: int, batch: int) -> bytes:
    steps = min(options.steps, _MOST_STEPS)
    return SETTINGS.pack(steps, *dispatch.groups, *dispatch.base, flags, len(bindings.bound), batch)


def bytecode(dispatch: Dispatch, options: EmulatorOptions) -> str:
    """What the interpreter would run, as text."""
    return listing(program_for(dispatch, options))


def emulate(dispatch: Dispatch, options: EmulatorOptions) -> Report:
    """Runs the dispatch, updating its resources in place. Raises Unsupported or OverBudget if it cannot."""
    program, groups = program_for(dispatch, options), math.prod(dispatch.groups)
    too_large = OverBudget(f"{groups:,} workgroups of this kernel pass the emulator's budget; --max-steps raises it")
    if groups >= _MOST_GROUPS:
        raise too_large
    bindings = Bindings(program, dispatch, options.robust)
    # Only the race checker can tell whether the workgroups were independent.
    may_share = options.checks and groups > 2 and not (program.needs_order or program.reverses)
    threads = (options.threads or cpu_count()) if may_share else 1
    batch = batch_size(program, groups) if may_share else 1
    flags = CHECKS * options.checks | FOOTPRINTS * options.footprints | MAY_SHARE * (threads > 1 or batch > 1)

    def start(batch: int) -> Machine:
        return Machine(program, packed_settings(dispatch, options, bindings, flags, batch), bindings)

    run, names = Run(start, groups, options.work, threads, batch, options.progress), Names(program, dispatch, bindings)
    try:
        ending, machines = run.finish(), run.machines
        faults = [fault for machine in machines for fault in machine.faults()]
        if len(machines) > 1:
            faults.sort(key=lambda fault: fault.group)
        stains = [stain for machine in machines for stain in machine.stains()]
        printed = printed_lines(names, machines[0].printed())
        steps = max(machine.results.most_steps for machine in machines)
        footprints = list(_footprints(machines, names)) if options.footprints else []
        visits = Visits(reduce(np.add, [machine.visits() for machine in machines]), program.ways)
    finally:
        run.close()
    program.may_batch &= not run.batches_failed  # they would most likely fail again
    findings = findings_of(names, faults, stains, options, is_finished=ending == "finished")
    if ending == "over_budget" and all(finding.severity != "error" for finding in findings):
        raise too_large
    sensitive = actual_deviations(program, faults) if options.traces_deviations else dict(program.sensitive)
    return Report(
        findings, printed, sensitive, ending == "finished", steps, sum(run.helper_seconds), footprints, visits
    )


def _footprints(machines: list[Machine], names: Names) -> Iterator[Footprint]:
    found: dict[tuple[Resource, int], list[NDArray[np.int64]]] = {}
    for machine in machines:
        for region, kind, runs in machine.footprints():
            if resource := names.bound(region).resource:
                found.setdefault((resource, kind), []).append(runs)
    for (resource, kind), parts in found.items():
        runs = np.concatenate(parts) if parts[1:] else parts[0]
        yield Footprint(resource, kind % 2 == WRITE, kind > READ, runs, partial(_name_at, names, runs))


def _name_at(names: Names, runs: NDArray[np.int64], site: int) -> str:
    return names.region(int(runs[(runs[:, 2] == site).argmax(), 3]), site)
