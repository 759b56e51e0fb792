"""Runs a program on the emulated device, and reads the journal that the driver kept inside it."""

import contextlib
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from shadergen.base.errors import ArgumentError
from shadergen.driver._journal import Blocked, Entry, Found, Journal, Printed, Problem, Ran, Settings
from shadergen.driver._shim import environment

_SECONDS_TO_END = 3  # after SIGTERM; CI soon kills a job that lingers, and the report with it


class ProgramRecord(NamedTuple):
    command: list[str]
    exit_status: int  # negative for a signal
    dispatches: list[Ran]
    printed: list[Printed]
    found: list[Found]
    problems: list[str]  # why the run fails, findings aside
    refusals: list[str]  # requests that got an error code
    modules: dict[str, bytes]  # by `Found.module`
    saved: dict[str, bytes]  # by `Found.saved`


def run_program(command: Sequence[str], settings: Settings, *, to_stderr: bool) -> ProgramRecord:
    """`to_stderr` keeps the program's own output off ours."""
    with tempfile.TemporaryDirectory(prefix="shadergen-") as scratch:
        journal = Journal(Path(scratch))
        journal.write_settings(settings)
        status, was_interrupted = _execute(command, environment(journal.folder), to_stderr)
        entries = list(journal.entries())
        found = [entry for entry in entries if isinstance(entry, Found)]
        return ProgramRecord(
            list(command),
            status,
            [entry for entry in entries if isinstance(entry, Ran)],
            [entry for entry in entries if isinstance(entry, Printed)],
            found,
            ["it was interrupted, so this is only a part"] if was_interrupted else _problems(entries, status),
            list(dict.fromkeys(e.message for e in entries if isinstance(e, Problem) and not e.is_fatal)),
            {digest: journal.module_path(digest).read_bytes() for digest in {entry.module for entry in found}},
            {name: (journal.folder / name).read_bytes() for name in {entry.saved for entry in found} if name},
        )


def _execute(command: Sequence[str], variables: dict[str, str], to_stderr: bool) -> tuple[int, bool]:
    """The exit status, and whether Ctrl-C ended the program. That still gives the report."""
    if not shutil.which(command[0]):
        raise ArgumentError(f"there is no program {command[0]!r}", hint="write ./NAME for one in this folder")
    with subprocess.Popen(command, env=variables, stdout=2 if to_stderr else None) as program:
        try:
            return program.wait(), False
        except KeyboardInterrupt:
            program.terminate()
            with contextlib.suppress(KeyboardInterrupt, subprocess.TimeoutExpired):
                program.wait(_SECONDS_TO_END)
            program.kill()
            return program.wait(), True


def _problems(entries: list[Entry], status: int) -> list[str]:
    if fatal := list(dict.fromkeys(e.message for e in entries if isinstance(e, Problem) and e.is_fatal)):
        return fatal
    problems = []
    if status:
        ending = f"was killed: {signal.strsignal(-status)}" if status < 0 else f"exited with status {status}"
        problems.append(f"the program {ending}")
    elif sum(entry.change for entry in entries if isinstance(entry, Blocked)):
        problems.append("the program ended with work that never ran, as it still waited for a semaphore or an event")
    if not any(isinstance(entry, Ran) for entry in entries):
        problems.append("nothing was dispatched, so nothing was checked")
    return problems
