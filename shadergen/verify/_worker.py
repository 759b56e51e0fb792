"""What a verify worker does: all the cases of one variant. A driver's crash takes only this process."""

import contextlib
import itertools
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from shadergen.base.errors import ArgumentError, BuildError, DeviceError
from shadergen.base.files import code_sha256, sha256, write_atomically
from shadergen.base.workers import announce
from shadergen.emulator import EmulatorOptions, Unsupported, require_support
from shadergen.findings import Finding
from shadergen.generate import Cache
from shadergen.manifest import Manifest, Variant, read_module
from shadergen.runtime import DeviceChoice, specialize
from shadergen.spirv import reflect_alone
from shadergen.verify._agreement import Output, Sample
from shadergen.verify._case import Case
from shadergen.verify._cases_file import files_read, read_cases
from shadergen.verify._emulated import Emulated
from shadergen.verify._judge import Verdict, as_reference
from shadergen.verify._native import Native
from shadergen.verify._plan import CannotRun, Plan, plan_case
from shadergen.verify._replay import replayed_case
from shadergen.verify._results import Run


class CaseSource(NamedTuple):
    """One variant, and where its cases come from."""

    manifest: Manifest  # cut down to the one variant
    folder: Path
    path: Path
    seed: int
    only: str | None = None  # a case's name, or a glob
    constants: frozenset[str | int] = frozenset()  # those that any variant of the kernel has
    saved: tuple[Path, ...] = ()  # dispatches that `shadergen run` saved

    @property
    def variant(self) -> Variant:
        return self.manifest.variants[0]

    def cases(self, *functions: str) -> Iterator[Case]:
        only_saved = self.saved and not self.path.is_file()
        written = () if only_saved else read_cases(self.path, self.variant, self.seed, *functions)
        replayed = (replayed_case(path, self.manifest) for path in self.saved if functions == ("cases",))
        for case in itertools.chain(replayed, written):
            if not self.only or str(case.name) == self.only or fnmatchcase(str(case.name), self.only):
                yield case

    def plan(self, case: Case, spirv: bytes) -> Plan:
        return plan_case(specialize(self.manifest, self.variant, case.constants, lambda: spirv, self.constants), case)


class Task(NamedTuple):
    source: CaseSource
    scratch: Path  # for outputs that are compared between runs
    device: DeviceChoice | None = None  # None emulates
    emulator: EmulatorOptions = EmulatorOptions(32)
    widths: tuple[int, ...] = ()
    widths_are_given: bool = False  # by the user, and so even a case that names its own keeps to them
    cache: Cache | None = None
    keep_all: bool = False  # outputs that have a reference are kept as well
    stand_in: bytes | None = None  # a module to run in place of the shipped one
    max_cases: int | None = None


class Sighting(NamedTuple):
    fault: Finding
    case: str
    width: int


@dataclass
class Work:
    """All that one task found. Faults have not yet failed any run, as an `allow` may silence them."""

    runs: dict[int, Run] = field(default_factory=dict)  # by width; the device's is 0
    sightings: dict[tuple[object, ...], Sighting] = field(default_factory=dict)
    samples: list[Sample] = field(default_factory=list)
    drawn: int = 0
    ran: set[int] = field(default_factory=set)  # the numbers of the cases that ran at least once
    has_reference: bool = False
    files: dict[str, str | None] = field(default_factory=dict)  # that the cases read, with their hashes
    bytes_cached: int = 0


def run(task: Task) -> Work:
    runner = _Runner(task)
    try:
        runner.run_cases()
    except Unsupported as error:
        runner.end_all("skipped", str(error))
    except BuildError as error:
        runner.end_all("failed", str(error))
    except (ArgumentError, DeviceError) as error:
        runner.end_all("failed", f"case {runner.case!r}: {error}")
        if task.device and isinstance(error, DeviceError):
            task.device.forget()
    runner.finish()
    return runner.work


class _Runner:
    def __init__(self, task: Task) -> None:
        self._task, self.work = task, Work()
        self.case: str | None = None
        self._declined: dict[int, str] = {}
        self._clock = time.monotonic()  # a run's time includes drawing its cases

    def _run_at(self, width: int) -> Run:
        return self.work.runs.setdefault(width, Run("passed", "emulated" if width else "native", width))

    def run_cases(self) -> None:
        task, source = self._task, self._task.source
        shipped = read_module(source.folder, source.variant)
        self._spirv = task.stand_in or shipped
        self._native = Native(task.device.open(), shipped) if task.device else None
        if task.stand_in:
            source = source._replace(manifest=_as_used_by(source.manifest, task.stand_in))
        for case in itertools.islice(source.cases("cases"), task.max_cases):
            self.case = str(case.name)
            announce(f"0 {self.case}")
            if not case.expected and not case.outputs:
                raise ArgumentError(
                    "it expects nothing, so it cannot fail", hint="give it `expected`, or name its `outputs`"
                )
            if not self._native and not self.work.drawn:
                require_support(self._spirv)
            plan = source.plan(case, shipped)
            self.work.drawn += 1
            for width in (0,) if self._native else self._widths(plan):
                announce(f"{width} {self.case}")
                if self._note(plan, width):
                    return
            self.case = None
            announce("")

    def _widths(self, plan: Plan) -> list[int]:
        task, widths = self._task, list(self._task.widths)
        if plan.case.widths and not plan.variant.wave:
            widths = [width for width in plan.case.widths if width in widths or not task.widths_are_given]
        if plan.manifest.needs[plan.variant.needs].matrix_types:  # Vulkan runs those only in full subgroups
            full = [width for width in widths if plan.variant.local_size[0] % width == 0]
            return full or widths[:1]
        return widths

    def _note(self, plan: Plan, width: int) -> bool:
        """Runs the plan at one width. Returns whether it met an endless loop, which every further case could too."""
        run, work, name = self._run_at(width), self.work, str(plan.case.name)
        verdict = self._verdict(plan, width, run)
        started, self._clock = self._clock, time.monotonic()
        run.seconds = round(run.seconds + self._clock - started, 3)
        if verdict.declined:
            run.cases_skipped += 1
            self._declined.setdefault(width, f"{name!r}: {verdict.declined}")
            return False
        run.cases += 1
        run.width = self._native.width(plan) if self._native else width
        run.printed += [f"case {name!r}, {line}" for line in verdict.printed]
        work.ran.add(work.drawn)
        work.has_reference |= bool(plan.case.expected)
        for fault in verdict.faults:
            work.sightings.setdefault((fault.module_key, width), Sighting(fault, name, width))
        if verdict.problem and run.status != "failed":
            run.status, run.case, run.reason = "failed", name, f"case {name!r}: {verdict.problem}"
            run.error, run.picture, run.mismatch = verdict.error, verdict.picture, bool(verdict.picture)
        elif verdict.problem:
            run.mismatch &= bool(verdict.picture)
        elif run.status != "failed" and verdict.error is not None:
            run.error = max(run.error or 0.0, verdict.error)
        if verdict.outputs:
            work.samples.append(self._sample(plan, width, verdict))
        return any(fault.kind == "endless" for fault in verdict.faults)

    def _verdict(self, plan: Plan, width: int, run: Run) -> Verdict:
        task, options = self._task, replace(self._task.emulator, width=width)
        key = ""
        if task.cache and not self._native:
            allows = plan.manifest.kernels[plan.variant.kernel].allow
            facts = sha256(self._spirv), plan.digest, width, options.steps, sorted(d.name for d in options.deviations)
            key = sha256(repr((_checker_identity(), facts, [(a.kind, a.name) for a in allows], task.keep_all)).encode())
            if cached := task.cache.read(key, Verdict):
                run.cases_cached += not cached.declined
                return cached
        try:
            if self._native:
                return self._native.run(plan, keep_all=task.keep_all)
            emulated = Emulated(self._spirv, has_names=bool(task.stand_in))
            verdict = emulated.run(plan, options, keep_all=task.keep_all, deviate=not task.stand_in)
        except CannotRun as reason:
            verdict = Verdict(declined=str(reason))
        if task.cache and key:
            with contextlib.suppress(OSError):  # a read-only cache only costs time
                self.work.bytes_cached += task.cache.write(key, verdict) + 4096
        return verdict

    def _sample(self, plan: Plan, width: int, verdict: Verdict) -> Sample:
        outputs = {}
        for slot in (slot for slot in (*plan.slots, *plan.unbound) if slot.name in verdict.outputs):
            data = verdict.outputs[slot.name]
            if not (path := self._task.scratch / sha256(data)).exists():
                write_atomically(path, data)
            blank: Any = np.broadcast_to(np.zeros((), slot.initial.dtype), slot.initial.shape)
            bounds = as_reference(slot, plan.case, blank)
            outputs[slot.name] = Output(
                path, slot.initial.dtype, np.shape(bounds.array), replace(bounds, array=0), bool(slot.expect)
            )
        return Sample(plan.variant.name, width, str(plan.case.name), plan.inputs_digest, outputs)

    def end_all(self, status: Any, reason: str) -> None:
        for width in self.work.runs or self._task.widths[:1] or (0,):
            if (run := self._run_at(width)).status != "failed":
                run.status, run.reason, run.case = status, reason, self.case if status == "failed" else None
            run.mismatch = False

    def finish(self) -> None:
        self.work.files, only = files_read(), self._task.source.only
        if not self.work.runs:
            self._run_at(self._task.widths[0] if self._task.widths else 0)
        for width, run in self.work.runs.items():
            if run.status != "passed":
                continue
            if run.cases_skipped:
                total = run.cases_skipped + run.cases
                why = "as too large" if width else "as beyond the device"
                run.reason = f"{run.cases_skipped} of {total} cases skipped {why}; {self._declined[width]}"
            if not run.cases:
                run.status = "skipped" if run.cases_skipped else "not_run"
                unmatched = f"no case matches {only!r}" if only else "cases() yields none"
                run.reason = run.reason or ("no case is meant for this width" if self.work.drawn else unmatched)
            elif not self.work.has_reference:
                run.status = "checked"


def _as_used_by(manifest: Manifest, spirv: bytes) -> Manifest:
    """A manifest of one variant, whose bindings count as used if this module uses them."""
    ((key, interface),) = manifest.interfaces.items()
    used = {(b.set, b.binding) for b in reflect_alone(spirv).interface.bindings if b.used}
    bindings = tuple(msgspec.structs.replace(b, used=(b.set, b.binding) in used) for b in interface.bindings)
    return msgspec.structs.replace(manifest, interfaces={key: msgspec.structs.replace(interface, bindings=bindings)})


@cache
def _checker_identity() -> str:
    """Changes with the code that reaches a verdict."""
    code = code_sha256(
        "arguments/*.py",
        "emulator/**/*.py",
        "emulator/**/*.[ch]",
        "findings.py",
        "spirv/*.*",
        "verify/*.py",
        "runtime/_blocks.py",
        "runtime/_arrays.py",
        "targets/_grid.py",
    )
    return f"{code} {np.__version__}"
