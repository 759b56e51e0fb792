"""Runs a plan in the emulator: once with every check, then again with each deviation that could matter."""

import contextlib
import math
from dataclasses import replace

import msgspec
import numpy as np

from shadergen.base.errors import ArgumentError
from shadergen.emulator import Deviation, EmulatorOptions, OverBudget, Report, Resource, Storage, Watched, emulate
from shadergen.findings import UNWRITTEN_OUTPUT, Finding
from shadergen.targets import Limits
from shadergen.verify.cases import ANY_COUNT, Bytes, CannotRun, Groups, Plan
from shadergen.verify.comparing import Verdict, differences, judge

_MAX_INVOCATIONS = 4096  # more than any GPU has
_LEAST_GROUP_COUNT = Limits().maxComputeWorkGroupCount


class Emulated:
    """`stand_in` is a module to run in place of the shipped one. It names its own variables."""

    def __init__(self, plan: Plan, options: EmulatorOptions, stand_in: bytes | None = None) -> None:
        if math.prod(plan.variant.local_size) > _MAX_INVOCATIONS:
            raise CannotRun("no GPU has workgroups of {}x{}x{}".format(*plan.variant.local_size))
        self._plan, self._options, self._is_shipped = plan, replace(options, robust=plan.robust), not stand_in
        self._dispatch = replace(plan.dispatch, spirv=stand_in, variable_names=()) if stand_in else plan.dispatch
        try:
            self._groups = plan.groups(_LEAST_GROUP_COUNT)  # grids fold as on the least capable device
        except ArgumentError:
            self._groups = plan.groups(ANY_COUNT)

    def run(self, fold: Groups | None = None, *, keep_all: bool = False) -> Verdict:
        """`fold` is a limit on workgroups, under which a case that passes runs once more."""
        plan = self._plan
        try:
            report, results = self._emulate(self._options, self._groups)
        except OverBudget as error:
            return Verdict(declined=f"as too large; {plan.case.name!r}: {error.message}", is_over_budget=True)
        if not self._options.checks:  # only its coverage is wanted
            folded = [self._emulate(self._options, plan.groups(fold))[0]] if fold else []
            findings = [finding for finding in report.findings if finding.kind == "endless"]
            return Verdict(findings=findings, visits=_visits([report, *folded]))
        verdict = judge(plan, results, keep_all=keep_all) if report.finished else Verdict()
        verdict.findings, verdict.printed = [*report.findings], report.printed
        verdict.reached = np.packbits(report.visits.edges > 0).tobytes()
        verdict.visits = [] if self._is_shipped else _visits([report])
        verdict.findings += [
            Finding("undefined", f"{slot.name} is never written", 0, names=(slot.name,), cause=UNWRITTEN_OUTPUT)
            for slot in plan.never_written
        ]
        if plan.saved_as and any(finding.reached == "stored" for finding in report.findings):
            verdict.outputs = {}  # the host's unwritten padding is in them, and no two runs need agree on that
        has_errors = any(f.severity == "error" and not plan.allows(f.kind, f.names) for f in report.findings)
        if not report.finished and all(finding.kind != "endless" for finding in report.findings):
            verdict.declined = f"as too large; {plan.case.name!r}: the emulator's budget ran out after a fault"
            verdict.is_over_budget = True
        elif not report.finished and not has_errors:
            verdict.declined = f"as they never end; {plan.case.name!r}: the emulator stopped at an allowed fault"
        if report.finished and not verdict.problem:
            if self._is_shipped and not has_errors and not self._options.deviations:
                verdict.findings += self._deviations(report, results)
            if fold:  # even after an error, which a baseline may know
                self._add_folded(verdict, plan.groups(fold), results)
        return verdict

    def watched(self, name: str, offset: int, groups: Groups | None = None) -> Watched:
        """For the byte at `offset` in the slot of this name."""
        resource = [slot.name for slot in self._plan.slots].index(name)
        return Watched(replace(self._dispatch, groups=groups or self._groups), self._options, resource, offset)

    def _emulate(self, options: EmulatorOptions, groups: Groups) -> tuple[Report, list[Bytes]]:
        copies: dict[Storage, Storage] = {}

        def copied(resource: Resource) -> Resource:
            if (storage := resource.storage) not in copies:
                copies[storage] = storage.copy() if options.checks else Storage(storage.data.copy())
            return replace(resource, storage=copies[storage], output=options.checks and resource.output)

        dispatch = self._dispatch.with_resources(copied)
        dispatch.groups = groups
        return emulate(dispatch, options), [resource.data for resource in dispatch.resources()]

    def _add_folded(self, verdict: Verdict, groups: Groups, unfolded: list[Bytes]) -> None:
        when = "when the grid is folded into {}x{}x{} workgroups".format(*groups)
        with contextlib.suppress(OverBudget):  # the surplus workgroups took it just past the budget
            report, results = self._emulate(self._options, groups)
            verdict.visits += [] if self._is_shipped else _visits([report])
            known = {finding.module_key for finding in verdict.findings}
            verdict.findings += [
                msgspec.structs.replace(finding, message=f"{finding.message}, {when}")
                for finding in report.findings
                if finding.module_key not in known
            ]
            for name, wrong in differences(self._plan, results, unfolded)[:1] if report.finished else ():
                verdict.blame(self._plan, name, replace(wrong, problem=f"{when}, {wrong.problem}"), groups)

    def _deviations(self, report: Report, baseline: list[Bytes]) -> list[Finding]:
        """A warning for each deviation and each output that it takes out of its bounds.

        All are first tried together, since that one run most often shows that none matters.
        """
        if not report.sensitive:
            return []
        steps = self._options.steps
        quick = replace(self._options, checks=False, steps=min(20 * report.steps + 20_000, steps), work_steps=steps)

        sites: dict[Deviation, int] = {}  # where each first changed a value

        def harm(*deviations: Deviation, traces: bool = True) -> list[tuple[str, str | None]]:
            """The outputs that these deviations spoil, and how."""
            options = replace(quick, deviations=frozenset(deviations), traces_deviations=traces)
            with contextlib.suppress(OverBudget):
                again, results = self._emulate(options, self._groups)
                sites.update(again.sensitive if traces else ())
                if not again.finished:
                    return [("", "a loop never ends")]
                return [(name, wrong.problem) for name, wrong in differences(self._plan, results, baseline)]
            return []

        if not (together := harm(*report.sensitive, traces=False)):
            return []
        alone: dict[tuple[Deviation, ...], list[tuple[str, str | None]]] = {
            (d,): found for d in report.sensitive if (found := harm(d))
        }
        return [
            _portability(causes, (report.sensitive | sites)[causes[0]], output, difference)
            for causes, spoiled in (alone or {tuple(sites or report.sensitive): together}).items()
            for output, difference in spoiled
        ]


def _visits(reports: list[Report]) -> list[tuple[int, int, int]]:
    return [(*way, count) for report in reports for way, count in report.visits.counts().items()]


def _portability(causes: tuple[Deviation, ...], site: int, output: str, difference: str | None) -> Finding:
    names = tuple(cause.name.lower() for cause in causes)
    message = f"the result changes if {' and '.join(cause.value for cause in causes)}, as Vulkan allows: {difference}"
    return Finding("portability", message, site, "warning", (*names, *filter(None, [output])), " ".join(names))
