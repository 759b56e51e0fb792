"""What the driver tells of its work, and the folder through which that reaches `shadergen run`.

Each entry is appended to a file at once, so all of them survive the program's crash.
"""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Protocol

import msgspec
from msgspec import Struct

from shadergen.base.errors import ShadergenError
from shadergen.findings import Finding


class Settings(Struct):
    profile: str
    width: int
    shapes: list[tuple[int, int, int]]
    steps: int
    manifest: str | None  # the path of the project's
    save: bool


class Ran(Struct, tag=True):
    """One dispatch."""

    pipeline: str  # a variant's name, or else one made from the module's hash
    variants: list[str]
    width: int
    seconds: float  # of CPU time in the emulator
    driver_seconds: float  # the same in all commands since the last dispatch, this one included


class Found(Struct, tag=True):
    finding: Finding  # with its pipeline, width and dispatch, but not yet its source
    module: str  # its hash
    is_allowed: bool
    saved: str | None = None  # the file in the journal's folder


class Printed(Struct, tag=True):
    pipeline: str
    width: int
    lines: list[str]


class Blocked(Struct, tag=True):
    """A device's queues began to wait for a semaphore or an event (1), or ceased to (-1)."""

    change: int


class Problem(Struct, tag=True):
    """Something that the driver could not do."""

    message: str
    is_fatal: bool = True


Entry = Ran | Found | Printed | Blocked | Problem


class Observer(Protocol):
    wants_dispatches: bool

    def note(self, entry: Ran | Printed | Blocked) -> None: ...

    def found(self, found: Found, spirv: bytes, dispatch: Callable[[], bytes] | None) -> None:
        """`dispatch` gives the file that replays it, if `wants_dispatches`."""

    def refused(self, error: ShadergenError) -> None:
        """The program gets an error code, and may carry on."""

    def failed(self, error: BaseException) -> None:
        """The driver cannot go on."""


class Journal:
    """Several processes of one program may write to it at once."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def write_settings(self, settings: Settings) -> None:
        (self.folder / "settings.json").write_bytes(msgspec.json.encode(settings))

    def settings(self) -> Settings:
        return msgspec.json.decode((self.folder / "settings.json").read_bytes(), type=Settings)

    def append(self, entry: Entry) -> None:
        with (self.folder / f"{os.getpid()}.jsonl").open("ab") as file:
            file.write(msgspec.json.encode(entry) + b"\n")

    def entries(self) -> Iterator[Entry]:
        decoder = msgspec.json.Decoder(Entry)
        for path in sorted(self.folder.glob("*.jsonl")):
            yield from map(decoder.decode, path.read_bytes().split(b"\n")[:-1])  # a crash may have cut the last short

    def module_path(self, digest: str) -> Path:
        return self.folder / f"{digest}.spv"
