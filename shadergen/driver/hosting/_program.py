"""Runs a program on the emulated device, and gathers what the journal holds of it."""

import contextlib
import json
import os
import select
import shutil
import signal
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from shadergen.base.errors import ArgumentError, listed
from shadergen.base.files import write_atomically
from shadergen.base.native import STUB
from shadergen.driver._journal import (
    Blocked,
    Declined,
    Entry,
    Exited,
    Found,
    Journal,
    Printed,
    Problem,
    Ran,
    Reached,
    Visited,
)
from shadergen.driver._settings import Settings
from shadergen.driver.hosting._supervisor import STOPPING_SIGNALS, Supervisor, in_child
from shadergen.driver.posing import DeviceProperties

# Each would give the program a device other than ours.
_UNSET = ("VK_ADD_DRIVER_FILES", "VK_LOADER_DRIVERS_DISABLE", "SHADERGEN_DEVICE")
_HOW_FAR = {
    "opened": "the program opened the device, but submitted no dispatch",
    "listed": "the program looked at the device, but never opened it",
    "loaded": "the program loaded the driver, but never asked for its devices",
}


class Progress(NamedTuple):
    dispatches: int
    findings: int
    activities: list[str]  # the dispatches that are taking long


@dataclass
class ProgramRecord:
    """One run of the program."""

    device: DeviceProperties
    exited: Exited | None = None
    dispatches: list[Ran] = field(default_factory=list)
    printed: list[Printed] = field(default_factory=list)
    visits: dict[str, Counter[tuple[int, int]]] = field(default_factory=dict)  # by variant
    found: list[Found] = field(default_factory=list)
    failures: list[Problem] = field(default_factory=list)
    declined: list[Declined] = field(default_factory=list)
    stages: Counter[str] = field(default_factory=Counter)
    blocked: int = 0
    driver_seconds: float = 0.0
    modules: dict[str, bytes] = field(default_factory=dict)  # by their hash
    saved: dict[str, bytes] = field(default_factory=dict)  # by `Found.saved`

    def add(self, entry: Entry) -> None:
        match entry:
            case Ran():
                self.dispatches.append(entry)
            case Found():
                self.found.append(entry)
            case Visited(variant, counts):
                self.visits.setdefault(variant, Counter()).update({(site, label): n for site, label, n in counts})
            case Printed():
                self.printed.append(entry)
            case Problem():
                self.failures.append(entry)
            case Declined():
                self.declined.append(entry)
            case Blocked():
                self.blocked += entry.change
            case Reached():
                self.stages[entry.stage] += 1
                self.driver_seconds += entry.seconds
            case Exited():
                self.exited = entry

    @property
    def label(self) -> str:
        return f"{self.device.label} at width {self.device.width}"

    @property
    def exit_status(self) -> int:
        return self.exited.status if self.exited else -signal.SIGKILL

    @property
    def was_interrupted(self) -> bool:
        return bool(self.exited and self.exited.was_interrupted)

    @property
    def refusals(self) -> list[str]:
        """The requests that got an error code."""
        return list(dict.fromkeys(entry.what for entry in self.declined if entry.is_refusal))

    @property
    def problems(self) -> list[str]:
        """Why the run fails, findings aside."""
        if self.was_interrupted:
            return ["it was interrupted, so this is only a part"]
        problems = list(dict.fromkeys(problem.message for problem in self.failures))
        return problems if any(problem.stops_program for problem in self.failures) else [*problems, *self._endings()]

    def _endings(self) -> Iterator[str]:
        if not self.exited or self.stages["loaded"] > self.stages["ended"]:
            yield "the driver crashed or was killed, so this is only a part; it may have run out of memory"
        elif (status := self.exit_status) < 0:
            yield f"the program was killed: {signal.strsignal(-status)}"
        elif status:
            yield f"the program exited with status {status}"
        elif self.blocked:
            yield "the program ended with work that never ran, as it still waited for a semaphore or an event"
        if not self.dispatches and not self.failures:
            yield "\n".join(["nothing was dispatched, so nothing was checked", *self._why_nothing_ran()])

    def _why_nothing_ran(self) -> Iterator[str]:
        reached = (words for stage, words in _HOW_FAR.items() if self.stages[stage])
        yield next(reached, "the program never loaded a Vulkan driver, or found one without Vulkan's loader")
        if self.stages["listed"] and not self.stages["opened"]:
            if absent := dict.fromkeys(entry.what for entry in self.declined if not entry.is_refusal):
                yield f"it asked whether the device has these, and was told no: {listed(absent, 40)}"
            if self.device.hidden:
                yield f"the GPU has these, which the emulator hides: {listed(self.device.hidden, 60)}"


def run_program(
    command: Sequence[str], settings: Settings, *, to_stderr: bool, report: Callable[[Progress], None]
) -> ProgramRecord:
    """`to_stderr` keeps the program's own output off ours. `report` is called about once a second."""
    if sys.platform != "linux":
        raise ArgumentError("shadergen run works only on Linux")
    if not shutil.which(command[0]):
        raise ArgumentError(f"there is no program {command[0]!r}", hint="write ./NAME for one in this folder")
    with tempfile.TemporaryDirectory(prefix="shadergen-") as scratch:
        journal, record = Journal(Path(scratch)), ProgramRecord(settings.properties)
        with _supervised(command, _environment(journal.folder), settings, journal, to_stderr) as ended:
            while not select.select([ended], [], [], 1)[0]:
                report(_progress(journal, record))
        _progress(journal, record)
        record.modules = {path.stem: path.read_bytes() for path in journal.folder.glob("*.spv")}
        record.saved = {f.saved: (journal.folder / f.saved).read_bytes() for f in record.found if f.saved}
        return record


def _progress(journal: Journal, record: ProgramRecord) -> Progress:
    for entry in journal.new_entries():
        record.add(entry)
    activities = []
    for path in journal.activities():
        with contextlib.suppress(FileNotFoundError):
            activities.append(path.read_text(encoding="utf-8"))
    return Progress(len(record.dispatches), sum(not found.is_allowed for found in record.found), activities)


@contextlib.contextmanager
def _supervised(
    command: Sequence[str], variables: dict[str, str], settings: Settings, journal: Journal, to_stderr: bool
) -> Iterator[int]:
    """Gives a pipe that ends with the supervisor. Meanwhile, a signal that would end us is passed on to that."""
    (lifeline, held), (ended, alive) = os.pipe(), os.pipe()

    def supervise() -> None:
        os.close(held)
        supervisor = Supervisor(settings, journal, lifeline, alive)
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
        supervisor.run(command, variables, to_stderr=to_stderr)

    sys.stdout.flush()
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, STOPPING_SIGNALS)
    child = in_child(supervise)
    os.close(alive)
    before = {
        number: signal.signal(number, lambda number, frame: os.kill(child, number)) for number in STOPPING_SIGNALS
    }
    signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
    try:
        yield ended
    finally:
        for pipe in (held, lifeline, ended):
            os.close(pipe)
        os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
        for number, handler in before.items():
            signal.signal(number, handler)
        os.waitpid(child, 0)


def _environment(folder: Path) -> dict[str, str]:
    """Vulkan's loader then finds the stub as a layer and as a driver, and no other driver even if one is named."""
    library = {"library_path": str(*STUB.ready()), "api_version": "1.4.0"}
    layer = {"name": "VK_LAYER_SHADERGEN_messages", "type": "GLOBAL", "implementation_version": "1", "description": ""}
    layer_manifest = {**layer, **library, "disable_environment": {"SHADERGEN_RUN_NO_LAYER": "1"}}
    for path, manifest in (
        (
            icd := folder / "shadergen.json",
            {"file_format_version": "1.0.0", "ICD": library | {"api_version": "1.3.275"}},
        ),
        (folder / "vulkan/implicit_layer.d/layer.json", {"file_format_version": "1.1.2", "layer": layer_manifest}),
    ):
        write_atomically(path, json.dumps(manifest, ensure_ascii=False).encode())
    return {
        "VK_LOADER_DEBUG": "error",  # an old loader keeps its refusals from our layer
        "NODEVICE_SELECT": "1",  # Mesa's layer has nothing to choose from, and complains if there is no display
        **{name: value for name, value in os.environ.items() if name not in _UNSET},
        **dict.fromkeys(("VK_DRIVER_FILES", "VK_ICD_FILENAMES"), str(icd)),
        "VK_LOADER_DRIVERS_SELECT": icd.name,
        "XDG_CONFIG_DIRS": f"{os.environ.get('XDG_CONFIG_DIRS') or '/etc/xdg'}:{folder}",
        "SHADERGEN_RUN": str(folder),
    }
