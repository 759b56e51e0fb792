"""What a worker tells of its task. Each entry goes to a file at once, so that it outlives a crash or a timeout."""

import contextlib
import pickle
from pathlib import Path
from typing import Literal, NamedTuple

from shadergen.verify.comparing import Sample, Verdict

ON_DEVICE = 0  # stands where the emulator's width would


class Started(NamedTuple):
    number: int  # of the case, from 0
    case: str
    width: int


class Outcome(NamedTuple):
    """Of one case at one width."""

    started: Started
    verdict: Verdict
    sample: Sample | None  # its outputs, if they are to be compared with others
    subgroup_size: int
    seconds: float  # with the time to draw the case
    has_reference: bool
    is_cached: bool
    is_drawn: bool = False  # by a search
    is_shrunk: bool = False  # it is a smaller example of a fault that an earlier outcome has told
    arrays: Path | None = None


class Stopped(NamedTuple):
    """Why some of a task's cases did not run."""

    kind: Literal["unsupported", "no_cases", "error", "timeout", "interrupted"]
    reason: str
    case: str | None = None
    width: int | None = None  # None if it concerns them all
    place: str | None = None  # the file and line of an error in the user's code


class AllRejected(NamedTuple):
    """A search gave no case for this variant."""

    search: str


Entry = Started | Outcome | Stopped | AllRejected


def read_log(path: Path) -> list[Entry]:
    """The worker may never have begun, or have ended in the middle of an entry."""
    entries = []
    with contextlib.suppress(FileNotFoundError, EOFError, pickle.UnpicklingError), path.open("rb") as file:
        while True:
            entries.append(pickle.load(file))
    return entries
