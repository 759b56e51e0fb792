"""Emulates one dispatch: translates its module, runs it, and words what the interpreter found."""

import math

from shadergen.emulator._bindings import Bindings
from shadergen.emulator._errors import OverBudget
from shadergen.emulator._interface import CHECKS, MAY_SHARE, ROBUST_IMAGES, ROBUST_READS, ROBUST_ZEROS, SETTINGS
from shadergen.emulator._machine import Machine, Observer
from shadergen.emulator._options import EmulatorOptions, Report
from shadergen.emulator._resources import Dispatch
from shadergen.emulator._running import Run, batch_size, core_count
from shadergen.emulator.translate import Program, Settings, listing, translated
from shadergen.emulator.wording import Names, actual_deviations, findings_of, printed_lines

_MOST_GROUPS = 2**31


def _program(dispatch: Dispatch, options: EmulatorOptions) -> Program:
    constants = tuple(dispatch.constants.items())
    settings = Settings(constants, options.width, dispatch.entry, options.deviations, options.traces_deviations)
    return translated(dispatch.spirv, settings)


def bytecode(dispatch: Dispatch, options: EmulatorOptions) -> str:
    """What the interpreter would run, as text."""
    return listing(_program(dispatch, options))


def emulate(dispatch: Dispatch, options: EmulatorOptions, observer: Observer | None = None) -> Report:
    """Runs the dispatch, updating its resources in place. Raises Unsupported or OverBudget if it cannot."""
    program, groups, robust = _program(dispatch, options), math.prod(dispatch.groups), options.robust
    too_large = OverBudget(f"{groups:,} workgroups of this kernel pass the emulator's budget; --max-steps raises it")
    if groups >= _MOST_GROUPS:
        raise too_large
    bindings = Bindings(program, dispatch)
    # Only the race checker can tell whether the workgroups were independent.
    may_share = options.checks and groups > 2 and not (program.needs_order or program.reverses or observer)
    threads = (options.threads or core_count()) if may_share else 1
    batch = batch_size(program, groups) if may_share else 1
    flags = CHECKS * options.checks | MAY_SHARE * (threads > 1 or batch > 1)
    flags |= ROBUST_READS * robust.reads | ROBUST_ZEROS * robust.writes | ROBUST_IMAGES * robust.images
    settings = min(options.steps, 2**62), *dispatch.groups, *dispatch.base, flags, len(bindings.bound)

    def start(batch: int) -> Machine:
        machine = Machine(program, SETTINGS.pack(*settings, batch), bindings)
        if observer:
            machine.observe(observer)
        return machine

    run, names = Run(start, groups, options.work, threads, batch), Names(program, dispatch, bindings)
    try:
        ending, machines = run.finish(), run.machines
        faults = [fault for machine in machines for fault in machine.faults()]
        if len(machines) > 1:
            faults.sort(key=lambda fault: fault.group)
        stains = [stain for machine in machines for stain in machine.stains()]
        printed = printed_lines(names, machines[0].printed())
        steps = max(machine.results.most_steps for machine in machines)
    finally:
        run.close()
    program.may_batch &= not run.batches_failed  # they would most likely fail again
    findings = findings_of(names, faults, stains, options, is_finished=ending == "finished")
    if ending == "over_budget" and all(finding.severity != "error" for finding in findings):
        raise too_large
    sensitive = actual_deviations(program, faults) if options.traces_deviations else dict(program.sensitive)
    return Report(findings, printed, sensitive, ending == "finished", steps, sum(run.helper_seconds))
