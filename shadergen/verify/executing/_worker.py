"""What a verify worker does: all the cases of one variant. A driver's crash takes only this process."""

import contextlib
import dataclasses
import itertools
import pickle
import time
import traceback
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import IO

import numpy as np
from msgspec.structs import replace

from shadergen.base.errors import ArgumentError, BuildError, DeviceError, ShadergenError
from shadergen.base.files import code_sha256, sha256
from shadergen.base.workers import announce
from shadergen.emulator import Unsupported, require_support
from shadergen.findings import Finding
from shadergen.manifest import read_module
from shadergen.verify.cases import CannotRun, Case, Groups, Plan, Point, files_read
from shadergen.verify.comparing import Verdict, sample_of
from shadergen.verify.executing._arrays import write_arrays
from shadergen.verify.executing._emulated import Emulated
from shadergen.verify.executing._folding import Folding
from shadergen.verify.executing._log import AllRejected, Entry, Outcome, Started, Stopped
from shadergen.verify.executing._native import Native
from shadergen.verify.executing._task import Task
from shadergen.verify.searching import Draw, draws_of, shrunk


@dataclass
class FileUse:
    """The files that tasks read, and how much they added to the cache."""

    files: dict[str, dict[str, str | None]] = field(default_factory=lambda: defaultdict(dict))  # read, by kernel
    bytes_cached: int = 0

    def add(self, other: "FileUse") -> None:
        self.bytes_cached += other.bytes_cached
        for kernel, files in other.files.items():
            self.files[kernel] |= files


def run(job: tuple[Path, Task]) -> FileUse:
    log, task = job
    with log.open("wb") as file:
        runner = _Runner(task, file)
        try:
            runner.run_cases()
        except Unsupported as error:
            runner.tell(Stopped("unsupported", str(error)))
        except Exception as error:
            runner.tell_error(error)
            if task.device and isinstance(error, DeviceError):
                task.device.forget()
    return FileUse({task.source.variant.kernel: files_read()}, runner.bytes_cached)


class _Runner:
    def __init__(self, task: Task, log: IO[bytes]) -> None:
        self._task, self._log, self._source = task, log, task.source
        self._case: str | None = None
        self._faults: set[object] = set()  # those told so far
        self._folding, self._clock, self.bytes_cached = Folding(), time.monotonic(), 0

    def tell(self, entry: Entry) -> None:
        pickle.dump(entry, self._log)
        self._log.flush()

    def tell_error(self, error: Exception) -> None:
        reason = str(error)
        if not isinstance(error, ShadergenError | OSError):
            trace = "".join(traceback.format_exception(error)).rstrip()
            reason = f"shadergen crashed. This is a bug in it, not in your files. Please report it.\n{trace}"
        if self._case is not None and not isinstance(error, BuildError):  # which names its file
            reason = f"case {self._case!r}: {reason}"
        place = f"{error.path}:{error.line}" if isinstance(error, BuildError) and error.line else None
        self.tell(Stopped("error", reason, self._case, place=place))

    def run_cases(self) -> None:
        task, source = self._task, self._source
        self._shipped = read_module(source.folder, source.variant)
        self._spirv = task.stand_in or self._shipped
        self._spirv_digest = sha256(self._spirv)
        self._native = Native(task.device.open(), self._shipped) if task.device else None
        self._source = source.as_used_by(task.stand_in)
        draws = draws_of(source, self._shipped, task.draws, lambda search: self.tell(AllRejected(search)))
        cases = enumerate(itertools.chain[Case | Path | Draw](source.replays(), source.cases("cases"), draws))
        for number, case in itertools.islice(cases, task.max_cases):
            announce("")  # each case has the whole time limit
            if number >= task.first_case and not self._run_case(number, case):
                return
            self._case = None

    def _run_case(self, number: int, given: Case | Path | Draw) -> bool:
        """Returns whether to go on. After an endless loop, every further case could meet one too."""
        draw, case = (given, given.case) if isinstance(given, Draw) else (None, given)
        try:
            plan = self._plan(case, is_first=not number)
        except ShadergenError as error:
            if not isinstance(case, Path) or isinstance(error, Unsupported):
                raise
            self.tell_error(error)  # one damaged file is no reason to leave out the other cases
            return True
        widths, name = self._widths(plan), str(self._case)
        if not widths:
            self.tell(Started(number, name, self._task.widths[0]))
        for width in widths:
            fold = None if self._native or width != widths[-1] else self._folding.limit_for(plan)
            outcome = self._run_plan(plan, Started(number, name, width), fold)
            self.tell(outcome._replace(is_drawn=bool(draw)))
            if fold and not outcome.verdict.declined:
                self._folding.note_run(plan, fold)
            faults = _faults(plan, outcome.verdict)
            if draw and draw.discoveries:
                draw.note(width, outcome.verdict.reached)
                for fault in [fault for fault in faults if fault not in self._faults]:
                    self._shrink(draw, outcome.started, fault, fold)
                self._case = name
            self._faults.update(faults)
            if any(f.kind == "endless" for f in faults.values() if f):
                return False
        return True

    def _plan(self, case: Case | Path, *, is_first: bool = False) -> Plan:
        self._case = case.stem if isinstance(case, Path) else str(case.name)
        if isinstance(case, Case) and not case.expected and not case.outputs:
            hint = "give it `expected`, or name its `outputs`"
            raise ArgumentError("it expects nothing, so it cannot fail", hint=hint)
        if is_first and not self._native:
            require_support(self._spirv)
        return self._source.plan(case, self._shipped)

    def _shrink(self, draw: Draw, started: Started, fault: object, fold: Groups | None) -> None:
        """Tells the smallest draw that shows the fault. Alone, a draw may be folded, or be folded otherwise."""
        shown: dict[Point, Outcome] = {}

        def fails(point: Point) -> bool:
            try:
                plan = self._plan(case) if (case := self._source.drawn(draw.search, point)) else None
                if not plan or started.width not in self._widths(plan):
                    return False
                own = started._replace(case=str(self._case))
                outcome = self._run_plan(plan, own, fold and Folding().limit_for(plan))
            except (BuildError, ArgumentError):  # it is not the fault that is being shrunk
                return False
            if fault not in (faults := _faults(plan, verdict := outcome.verdict)):
                return False
            shown[point] = outcome._replace(
                verdict=Verdict(findings=[found]) if (found := faults[fault]) else replace(verdict, findings=[])
            )
            return True

        point = shrunk(draw, fails)
        if point in shown or fails(point):
            self.tell(shown[point]._replace(is_drawn=True, is_shrunk=True))

    def _widths(self, plan: Plan) -> list[int]:
        task, widths, local_size = self._task, list(self._task.widths), plan.variant.local_size
        if self._native:
            return widths
        if plan.case.widths and not plan.variant.wave:
            widths = [width for width in plan.case.widths if width in widths or not task.widths_are_given]
        if plan.manifest.needs[plan.variant.needs].matrix_types:  # Vulkan runs those only in full subgroups
            return [width for width in widths if local_size[0] % width == 0] or widths[:1]
        return widths

    def _run_plan(self, plan: Plan, started: Started, fold: Groups | None) -> Outcome:
        task, width = self._task, started.width
        self.tell(started)
        announce("")
        key = self._cache_key(plan, width, fold) if task.cache else ""
        cached = task.cache.read(key, Verdict) if task.cache else None
        verdict = cached or self._verdict(plan, width, fold)
        if task.cache and not cached:
            with contextlib.suppress(OSError):  # a read-only cache only costs time
                self.bytes_cached += task.cache.write(key, verdict) + 4096
        sample = sample_of(plan, width, verdict.outputs, task.scratch) if verdict.outputs else None
        size = self._native.width(plan) if self._native else width
        arrays = None
        if task.arrays and not verdict.declined:
            arrays = task.scratch / f"{sha256(ascii((plan.variant.name, started)).encode())}.npz"
            write_arrays(arrays, plan, verdict.outputs)
        began, self._clock = self._clock, time.monotonic()
        told, has_reference = replace(verdict, outputs={}), bool(plan.case.expected)
        return Outcome(started, told, sample, size, self._clock - began, has_reference, bool(cached), arrays=arrays)

    def _verdict(self, plan: Plan, width: int, fold: Groups | None) -> Verdict:
        task = self._task
        try:
            if self._native:
                return self._native.run(plan, keep_all=task.keep_all)
            emulated = Emulated(plan, dataclasses.replace(task.emulator, width=width), task.stand_in)
            return emulated.run(fold, keep_all=task.keep_all)
        except CannotRun as reason:
            why = "beyond the device" if self._native else "too large"
            return Verdict(declined=f"as {why}; {plan.case.name!r}: {reason}")
        except Unsupported as error:
            return Verdict(declined=f"as beyond the emulator; {plan.case.name!r}: {error}")

    def _cache_key(self, plan: Plan, width: int, fold: Groups | None) -> str:
        task, allows = self._task, plan.manifest.kernels[plan.variant.kernel].allow
        deviations = sorted(deviation.name for deviation in task.emulator.deviations)
        options = width, task.emulator.steps, task.emulator.checks, deviations, fold, task.keep_all
        facts = self._spirv_digest, bool(task.stand_in), plan.case.name, plan.digest, [(a.kind, a.name) for a in allows]
        return sha256(ascii((_checker_identity(), facts, options)).encode())


def _faults(plan: Plan, verdict: Verdict) -> dict[object, Finding | None]:
    """What tells each fault from the others, with its finding. A wrong result and a bad write have none."""
    found: dict[object, Finding | None] = {
        f.module_key: f for f in verdict.findings if not plan.allows(f.kind, f.names)
    }
    return found | {"wrong" if verdict.picture else "bad_write": None} if verdict.problem else found


@cache
def _checker_identity() -> str:
    """Changes with the code that reaches a verdict."""
    packages = "arguments/*.py", "emulator/**/*.py", "emulator/**/*.[ch]", "spirv/*.*", "verify/**/*.py"
    return f"{code_sha256(*packages, 'findings.py', 'saved.py', 'targets/_grid.py')} {np.__version__}"
