"""Runs a whole dispatch, in batches of workgroups that keep memory bounded."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple, cast

import numpy as np

from shadergen.emulator._adapt import Adapter
from shadergen.emulator._errors import OverBudget
from shadergen.emulator._events import Fault, Listener, Robust
from shadergen.emulator._floats import Deviation
from shadergen.emulator._lanes import Batch
from shadergen.emulator._lowering import Lowering
from shadergen.emulator._machine import Announcer, Machine, OutOfSteps, Record
from shadergen.emulator._program import decoded
from shadergen.emulator._resources import Dispatch
from shadergen.emulator._support import require_support
from shadergen.emulator._variables import Variables
from shadergen.emulator.checkers import all_checkers
from shadergen.findings import Finding
from shadergen.manifest import Scalar

DEFAULT_STEPS = 3_000_000
# A step costs about as much as this many lanes, however few it has.
_STEP_OVERHEAD = 2000
# The work of a whole dispatch, in lanes, for each step of the budget.
_WORK_PER_STEP = 4000
# Enough lanes to outweigh the overhead, and few enough for the values to stay in the CPU's cache.
_BATCH_LANES = 32768
_BATCH_BYTES = 256 << 20


@dataclass(frozen=True)
class EmulatorOptions:
    width: int
    steps: int = DEFAULT_STEPS  # a workgroup that takes more is taken to be in an endless loop
    deviations: frozenset[Deviation] = frozenset()
    robust: Robust = Robust()  # noqa: RUF009 (it is immutable)
    checks: bool = True
    work_steps: int = 0  # if not 0, the budget of the whole dispatch follows from this, and not from `steps`

    @property
    def work(self) -> int:
        """The budget of a whole dispatch, in lanes."""
        return (self.work_steps or self.steps) * _WORK_PER_STEP


class Report(NamedTuple):
    findings: list[Finding]
    printed: list[str]  # by debugPrintfEXT
    sensitive: dict[Deviation, int]  # the deviations that could change a value, each with a site where it could
    finished: bool  # false after an endless loop, or if it found errors and then passed its budget
    steps: int  # the most that a batch took


def emulate(dispatch: Dispatch, options: EmulatorOptions) -> Report:
    """Runs the dispatch, updating its resources in place. Raises Unsupported or OverBudget if it cannot."""
    with np.errstate(all="ignore"):
        lowering = _lowered(dispatch.spirv, tuple(dispatch.constants.items()), options.width, options.deviations)
    run = _Run(lowering, dispatch, options)
    with np.errstate(all="ignore", under="call", call=run.note_underflow):
        return run.execute()


@lru_cache(maxsize=16)
def _lowered(
    spirv: bytes, constants: tuple[tuple[int, Scalar], ...], width: int, deviations: frozenset[Deviation]
) -> Lowering:
    _supported(spirv)
    return Lowering(decoded(spirv), dict(constants), width, deviations)


_supported = lru_cache(maxsize=8)(require_support)


class _Run:
    def __init__(self, lowering: Lowering, dispatch: Dispatch, options: EmulatorOptions) -> None:
        self._low, self._dispatch, self._options = lowering, dispatch, options
        self._local_size = lowering.local_size()
        self._record = Record(origins=dict(lowering.constant_origins))
        self._adapter = Adapter(dispatch)
        self._variables = Variables(lowering, dispatch, self._adapter, track_unwritten=options.checks)
        checkers = all_checkers(lowering, self._variables, self._record, options.robust) if options.checks else []
        self._announce = cast(Listener, Announcer(checkers))
        self._machine: Machine | None = None
        self._initial = {storage: storage.data.copy() for storage, m in self._variables.memories.items() if m.writable}

    def note_underflow(self, *_: object) -> None:
        if Deviation.DENORMALS not in self._record.sensitive:
            culprit = self._low.module.definitions.get(self._machine.computing if self._machine else 0)
            self._record.sensitive[Deviation.DENORMALS] = max(culprit.site, 0) if culprit else 0

    def _groups_per_batch(self, group_lanes: int) -> int:
        low, types = self._low, self._low.types
        # A workgroup that waits for an earlier one must find it finished.
        if low.program.may_spin or low.module.body_by_op["OpAtomicCompareExchange"]:
            return 1
        values = [
            types[id] for id in low.program.lasting if types[id].kind in ("scalar", "vector", "cooperative_matrix")
        ]
        own = [*low.module.body_by_op["OpVariable"], *self._variables.of_class("Private")]
        scalars = sum(low.value_layout(type).extent for type in values)
        scalars += sum(low.pointee_layout(i.result).extent for i in own if len(i.args) == 1)
        shared = sum(low.pointee_layout(i.result).extent for i in self._variables.of_class("Workgroup"))
        size = scalars * 8 * group_lanes + shared * 16  # the race checker's state is most of the 16
        return max(min(_BATCH_LANES // group_lanes, _BATCH_BYTES // (size + 1)), 1)

    def execute(self) -> Report:
        record, longest, finished = self._record, 0, True
        if self._low.tiny_constants:
            users = self._low.module.users(self._low.tiny_constants).values()
            record.sensitive[Deviation.DENORMALS] = min((found[0].site for found in users), default=0)
        try:
            longest = self._run_batches()
            self._announce.end_dispatch()
        except OverBudget:
            if all(fault.severity != "error" for fault in record.faults.found.values()):
                raise
            finished = False
        self._adapter.write_back()
        findings = [self._adapter.finding(fault) for fault in record.faults.found.values()]
        return Report(findings, record.printed, record.sensitive, finished, longest)

    def _run_batches(self) -> int:
        """Returns the most steps that a batch took."""
        total, steps, width = math.prod(self._dispatch.groups), self._options.steps, self._options.width
        group_lanes = -(-math.prod(self._local_size) // width) * width
        size, budget, spent, longest = self._groups_per_batch(group_lanes), self._options.work, 0, 0
        too_large = OverBudget(f"{total:,} workgroups of this kernel pass the emulator's budget; --max-steps raises it")
        if total << (group_lanes - 1).bit_length() >= 2**31:  # the race checker numbers invocations in 32 bits
            raise too_large
        starts = range(0, total, size)
        for done, start in enumerate(reversed(starts) if Deviation.ORDER in self._low.deviations else starts, 1):
            m = self._start(range(start, min(start + size, total)))
            cost = m.batch.size + _STEP_OVERHEAD
            if stopped := self._run(m, min(steps, (budget - spent) // cost)):
                self._report_if_endless(m, stopped)
                raise too_large
            self._announce.end_batch()
            spent, longest = spent + (m.steps + m.surcharge) * cost, max(longest, m.steps + m.surcharge)
            if spent * len(starts) > budget * done and done < len(starts):  # at this rate it cannot finish
                raise too_large
        return longest

    def _start(self, groups: range) -> Machine:
        batch = Batch(groups, self._dispatch.groups, self._local_size, self._options.width)
        m = Machine(batch, list(self._low.registers), self._record, self._announce, self._variables.addressed)
        self._variables.bind(m)
        self._announce.start_batch(batch)
        self._machine = m
        return m

    def _run(self, m: Machine, step_limit: int) -> OutOfSteps | None:
        m.step_limit = step_limit
        try:
            m.call(self._low.routines[self._low.module.entry], (), is_entry=True)
        except OutOfSteps as stopped:
            return stopped
        return None

    def _report_if_endless(self, m: Machine, stopped: OutOfSteps) -> None:
        """Only running one workgroup alone tells an endless loop from too much honest work."""
        if m.step_limit < self._options.steps and not self._low.program.may_spin:
            group = m.batch.groups[stopped.lane // m.batch.group_lanes]
            for storage, data in self._initial.items():
                storage.data[:] = data
            alone = _Run(self._low, self._dispatch, replace(self._options, checks=False))
            m = alone._start(range(group, group + 1))
            if not (again := alone._run(m, self._options.steps)):
                return
            stopped = again
        if m.step_limit * 2 >= self._options.steps and m.surcharge <= 8 * m.steps:  # not just a few costly steps
            who = m.batch.who(stopped.lane)
            message = (
                f"endless loop: {who} is still running after {m.steps:,} steps; if it would end, raise --max-steps"
            )
            self._record.faults.add(Fault("endless", message, stopped.site))
