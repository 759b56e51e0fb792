"""One worker's job: the cases of one variant, on the device or in the emulator."""

from pathlib import Path
from typing import NamedTuple

from shadergen.emulator import EmulatorOptions
from shadergen.generate import Cache
from shadergen.runtime import DeviceChoice
from shadergen.verify.cases import CaseSource
from shadergen.verify.executing._log import ON_DEVICE


class Task(NamedTuple):
    source: CaseSource
    scratch: Path  # for the log, and for outputs that are compared between runs
    device: DeviceChoice | None = None  # None emulates
    emulator: EmulatorOptions = EmulatorOptions(32)
    widths: tuple[int, ...] = (ON_DEVICE,)
    widths_are_given: bool = False  # by the user, and so even a case that names its own keeps to them
    cache: Cache | None = None
    keep_all: bool = False  # outputs that have a reference are kept as well
    stand_in: bytes | None = None  # a module to run in place of the shipped one
    draws: int | tuple[str, ...] = 0  # how many each search tries, or else their names
    arrays: bool = False  # each run's are written to `scratch`
    first_case: int = 0
    max_cases: int | None = None
