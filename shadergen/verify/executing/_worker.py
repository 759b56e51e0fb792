"""What a verify worker does: all the cases of one variant. A driver's crash takes only this process."""

import contextlib
import itertools
import pickle
import time
import traceback
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import IO

import msgspec
import numpy as np

from shadergen.base.errors import ArgumentError, BuildError, DeviceError, ShadergenError
from shadergen.base.files import code_sha256, sha256
from shadergen.base.workers import announce
from shadergen.emulator import Unsupported, require_support
from shadergen.manifest import Manifest, read_module
from shadergen.spirv import reflect_alone
from shadergen.verify.cases import CannotRun, Case, Groups, Plan, files_read
from shadergen.verify.comparing import Verdict, sample_of
from shadergen.verify.executing._emulated import Emulated
from shadergen.verify.executing._folding import Folding
from shadergen.verify.executing._log import Entry, Outcome, Started, Stopped
from shadergen.verify.executing._native import Native
from shadergen.verify.executing._task import Task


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
        self.tell(Stopped("error", reason, self._case))

    def run_cases(self) -> None:
        task, source = self._task, self._source
        self._shipped = read_module(source.folder, source.variant)
        self._spirv = task.stand_in or self._shipped
        self._spirv_digest = sha256(self._spirv)
        self._native = Native(task.device.open(), self._shipped) if task.device else None
        if task.stand_in:
            self._source = source._replace(manifest=_as_used_by(source.manifest, task.stand_in))
        cases = enumerate(itertools.chain[Case | Path](source.replays(), source.cases("cases")))
        for number, case in itertools.islice(cases, task.max_cases):
            announce("")  # each case has the whole time limit
            if number >= task.first_case and not self._run_case(number, case):
                return
            self._case = None

    def _run_case(self, number: int, case: Case | Path) -> bool:
        """Returns whether to go on. After an endless loop, every further case could meet one too."""
        self._case = name = case.stem if isinstance(case, Path) else str(case.name)
        if isinstance(case, Case) and not case.expected and not case.outputs:
            raise ArgumentError(
                "it expects nothing, so it cannot fail", hint="give it `expected`, or name its `outputs`"
            )
        if not self._native and not number:
            require_support(self._spirv)
        try:
            plan = self._source.plan(case, self._shipped)
        except ShadergenError as error:
            if not isinstance(case, Path):
                raise
            self.tell_error(error)  # one damaged file is no reason to leave out the other cases
            return True
        widths = self._widths(plan)
        if not widths:
            self.tell(Started(number, name, self._task.widths[0]))
        for width in widths:
            self.tell(started := Started(number, name, width))
            announce("")
            fold = None if self._native or width != widths[-1] else self._folding.limit_for(plan)
            verdict = self._run_plan(plan, started, fold)
            if fold and not verdict.declined:
                self._folding.note_run(plan, fold)
            if any(f.kind == "endless" and not plan.allows(f.kind, f.names) for f in verdict.findings):
                return False
        return True

    def _widths(self, plan: Plan) -> list[int]:
        task, widths, local_size = self._task, list(self._task.widths), plan.variant.local_size
        if self._native:
            return widths
        if plan.case.widths and not plan.variant.wave:
            widths = [width for width in plan.case.widths if width in widths or not task.widths_are_given]
        if plan.manifest.needs[plan.variant.needs].matrix_types:  # Vulkan runs those only in full subgroups
            return [width for width in widths if local_size[0] % width == 0] or widths[:1]
        return widths

    def _run_plan(self, plan: Plan, started: Started, fold: Groups | None) -> Verdict:
        task, width = self._task, started.width
        key = self._cache_key(plan, width, fold) if task.cache else ""
        cached = task.cache.read(key, Verdict) if task.cache else None
        verdict = cached or self._verdict(plan, width, fold)
        if task.cache and not cached:
            with contextlib.suppress(OSError):  # a read-only cache only costs time
                self.bytes_cached += task.cache.write(key, verdict) + 4096
        sample = sample_of(plan, width, verdict.outputs, task.scratch) if verdict.outputs else None
        size = self._native.width(plan) if self._native else width
        began, self._clock = self._clock, time.monotonic()
        told = msgspec.structs.replace(verdict, outputs={})
        self.tell(Outcome(started, told, sample, size, self._clock - began, bool(plan.case.expected), bool(cached)))
        return verdict

    def _verdict(self, plan: Plan, width: int, fold: Groups | None) -> Verdict:
        task = self._task
        try:
            if self._native:
                return self._native.run(plan, keep_all=task.keep_all)
            emulated = Emulated(plan, replace(task.emulator, width=width), task.stand_in)
            return emulated.run(fold, keep_all=task.keep_all)
        except CannotRun as reason:
            why = "beyond the device" if self._native else "too large"
            return Verdict(declined=f"as {why}; {plan.case.name!r}: {reason}")
        except Unsupported as error:
            return Verdict(declined=f"as beyond the emulator; {plan.case.name!r}: {error}")

    def _cache_key(self, plan: Plan, width: int, fold: Groups | None) -> str:
        task, allows = self._task, plan.manifest.kernels[plan.variant.kernel].allow
        options = width, task.emulator.steps, sorted(d.name for d in task.emulator.deviations), fold, task.keep_all
        facts = self._spirv_digest, bool(task.stand_in), plan.case.name, plan.digest, [(a.kind, a.name) for a in allows]
        return sha256(ascii((_checker_identity(), facts, options)).encode())


def _as_used_by(manifest: Manifest, spirv: bytes) -> Manifest:
    """A manifest of one variant, whose bindings count as used if this module uses them."""
    ((key, interface),) = manifest.interfaces.items()
    used = {(b.set, b.binding) for b in reflect_alone(spirv).interface.bindings if b.used}
    bindings = tuple(msgspec.structs.replace(b, used=(b.set, b.binding) in used) for b in interface.bindings)
    return msgspec.structs.replace(manifest, interfaces={key: msgspec.structs.replace(interface, bindings=bindings)})


@cache
def _checker_identity() -> str:
    """Changes with the code that reaches a verdict."""
    packages = "arguments/*.py", "emulator/**/*.py", "emulator/**/*.[ch]", "spirv/*.*", "verify/**/*.py"
    return f"{code_sha256(*packages, 'findings.py', 'saved.py', 'targets/_grid.py')} {np.__version__}"
