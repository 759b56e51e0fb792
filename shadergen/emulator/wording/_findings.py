"""Turns each kind of fault into findings, and keeps one of each."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from shadergen.emulator._interface import Fault, FaultKind
from shadergen.emulator._machine import Stain
from shadergen.emulator._options import Deviation, EmulatorOptions
from shadergen.emulator.translate import Program
from shadergen.emulator.wording._bounds import misaligned, stray, stray_descriptor, stray_texel
from shadergen.emulator.wording._names import Names
from shadergen.emulator.wording._races import race
from shadergen.emulator.wording._undefined import decisions, identifier, in_outputs, keep_stains
from shadergen.findings import Finding


def _partial_barrier(names: Names, fault: Fault) -> Finding:
    arrived = f"only {fault.values[0]} of {names.program.invocations} invocations reach this barrier"
    return Finding("barrier", f"{arrived}; {names.who(fault.group, fault.lane)} does not", fault.site)


def _partial_subgroup(names: Names, fault: Fault) -> Finding:
    who, what = names.who(fault.group, fault.lane), names.program.notes[fault.position].what
    missing = f"the subgroup of {who} is not full" if fault.detail else f"{who} is absent"
    return Finding("barrier", f"{what} needs every lane of its subgroup, but {missing}", fault.site)


def _varying_operands(names: Names, fault: Fault) -> Finding:
    who, what = names.who(fault.group, fault.lane), names.program.notes[fault.position].what
    return Finding("undefined", f"{what} needs the same operands in every lane, but they differ for {who}", fault.site)


def _waits_in_subgroup(names: Names, fault: Fault) -> Finding:
    message = (
        f"{names.who(fault.group, fault.lane)} waits in this loop for another of its own subgroup; "
        "on a GPU that runs a subgroup in step, it never ends"
    )
    return Finding("portability", message, fault.site, "warning", cause="waits_in_subgroup")


_WORDINGS = {
    FaultKind.STRAY: stray,
    FaultKind.STRAY_TEXEL: stray_texel,
    FaultKind.STRAY_DESCRIPTOR: stray_descriptor,
    FaultKind.MISALIGNED: misaligned,
    FaultKind.RACE: race,
    FaultKind.PARTIAL_BARRIER: _partial_barrier,
    FaultKind.PARTIAL_SUBGROUP: _partial_subgroup,
    FaultKind.VARYING_OPERANDS: _varying_operands,
}


def _of_fault(names: Names, fault: Fault, options: EmulatorOptions, is_finished: bool) -> Iterator[Finding]:
    kind = FaultKind(fault.kind)
    if kind in _WORDINGS:
        yield _WORDINGS[kind](names, fault)
    elif kind in (FaultKind.DECIDES, FaultKind.DECIDES_SWAP):
        yield from decisions(names, fault)
    elif kind == FaultKind.WAITS_IN_SUBGROUP and is_finished:
        yield _waits_in_subgroup(names, fault)
    elif kind == FaultKind.ENDLESS:
        still = f"{names.who(fault.group, fault.lane)} is still running after {options.steps:,} steps"
        yield Finding("endless", f"endless loop: {still}; if it would end, raise --max-steps", fault.site)


def _of_conditions(names: Names, faults: Sequence[Fault], others: Sequence[Finding]) -> Iterator[Finding]:
    harmful = {(finding.site, finding.cause) for finding in others}
    for fault in (fault for fault in faults if fault.kind == FaultKind.CONDITION):
        _, finding, cause = names.program.conditions[fault.detail]
        if finding and not (cause and (fault.site, identifier(cause)) in harmful):
            yield replace(finding, message=f"{names.who(fault.group, fault.lane)} {finding.message}", site=fault.site)


def findings_of(
    names: Names, faults: Sequence[Fault], stains: Sequence[Stain], options: EmulatorOptions, *, is_finished: bool
) -> list[Finding]:
    """It also brings the marks of the dispatch's resources up to date."""
    found = [finding for fault in faults for finding in _of_fault(names, fault, options, is_finished)]
    if stains:
        keep_stains(names, stains)
    if options.checks:
        found += in_outputs(names, faults, stains) if is_finished else ()
        found += list(_of_conditions(names, faults, found))
    first: dict[object, Finding] = {}
    for finding in found:
        first.setdefault(finding.module_key, finding)
    # An error says all that a warning about the same pair of accesses would.
    return [f for f in first.values() if f.severity == "error" or replace(f, severity="error").module_key not in first]


def actual_deviations(program: Program, faults: Sequence[Fault]) -> dict[Deviation, int]:
    """Those that changed a value, each with the first site where it did."""
    found: dict[Deviation, int] = {}
    for fault in faults:
        if fault.kind == FaultKind.DENORMAL:
            found.setdefault(Deviation.DENORMALS, fault.site)
        elif fault.kind == FaultKind.CONDITION and (deviation := program.conditions[fault.detail].deviation):
            found.setdefault(deviation, fault.site)
    return found
