"""What the driver tells of its work, and the folder through which that reaches `shadergen run`.

Each entry is appended to a file at once, so all of them survive a crash.
"""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, Protocol

import msgspec
from msgspec import Struct

from shadergen.findings import Finding


class Shader(Struct, frozen=True):
    """What is needed to trace a site to its line."""

    module: str = ""  # its hash; none for a command with no shader
    variant: str = ""  # one that is built from it


class Ran(Struct, tag=True):
    """One dispatch."""

    pipeline: str  # a variant's name, or else one made from the module's hash
    shader: Shader
    variants: list[str]  # of which the pipeline is an instance
    width: int
    seconds: float  # of CPU time in the emulator


class Found(Struct, tag=True):
    finding: Finding  # with its pipeline, width and dispatch, but not yet its source
    shader: Shader
    is_allowed: bool
    other_shader: Shader | None = None  # of the finding's other place, if that is in another command
    saved: str | None = None  # the file in the journal's folder


class Visited(Struct, tag=True):
    """The ways that one dispatch took through a variant's unoptimised module: the items of `Visits.counts`."""

    variant: str
    counts: list[tuple[int, int, int]]


class Printed(Struct, tag=True):
    pipeline: str
    width: int
    lines: list[str]


class Blocked(Struct, tag=True):
    """A device's queues began to wait for a semaphore or an event (1), or ceased to (-1)."""

    change: int


class Problem(Struct, tag=True):
    """Something other than a finding that fails the run."""

    message: str
    stops_program: bool = False
    key: str = ""  # if it is given, only the first problem that has it is told


class Declined(Struct, tag=True):
    """The program got an error code, or asked whether the device has something and was told that it does not."""

    what: str
    is_refusal: bool


class Reached(Struct, tag=True):
    """How far a process has come. Each that has loaded the driver ends, unless the driver crashes."""

    stage: Literal["loaded", "listed", "opened", "ended"]
    seconds: float = 0.0  # at its end, the driver's CPU time


class Exited(Struct, tag=True):
    status: int  # negative for a signal
    was_interrupted: bool


Entry = Ran | Found | Visited | Printed | Blocked | Problem | Declined | Reached | Exited


class Observer(Protocol):
    def note(self, entry: Entry) -> None: ...

    def found(self, found: Found, modules: dict[str, bytes], dispatch: Callable[[], bytes] | None) -> None:
        """`modules` has those of its shaders by their hash. `dispatch` gives the file that replays it."""

    def busy(self, pipeline: str, part: float) -> None:
        """This part of a dispatch is done."""

    def goes_on_after(self, error: BaseException) -> bool:
        """Takes the failure of a submitted command, and says whether the rest of the work should run."""


class Journal:
    """Several processes write to it at once, each to a file of its own."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._files: dict[int, int] = {}  # by the process that opened it
        self._read: dict[Path, int] = {}
        self._decoder = msgspec.json.Decoder(Entry)

    def append(self, entry: Entry) -> None:
        if (process := os.getpid()) not in self._files:
            self._files[process] = os.open(self.folder / f"{process}.jsonl", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        os.write(self._files[process], msgspec.json.encode(entry) + b"\n")

    def new_entries(self) -> Iterator[Entry]:
        """Those that this reader has not had yet. A line that a crash cut short is left out."""
        for path in sorted(self.folder.glob("*.jsonl"), key=lambda path: int(path.stem)):
            with path.open("rb") as file:
                file.seek(start := self._read.get(path, 0))
                whole, _, _ = file.read().rpartition(b"\n")
            self._read[path] = start + len(whole) + bool(whole)
            yield from self._decoder.decode_lines(whole)

    def module_path(self, digest: str) -> Path:
        return self.folder / f"{digest}.spv"

    def activity_path(self) -> Path:
        """It says what this process is in the middle of, while that takes long."""
        return self.folder / f"{os.getpid()}.busy"

    def activities(self) -> list[Path]:
        return sorted(self.folder.glob("*.busy"))
