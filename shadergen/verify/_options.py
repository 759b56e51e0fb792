"""How a verification is to be done."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from shadergen.emulator import DEFAULT_STEPS


@dataclass(frozen=True)
class VerifyOptions:
    device: str | None = None
    emulate: bool | None = None  # None uses both the device and the emulator
    widths: Sequence[int] = ()
    inexact: bool = False
    max_steps: int = DEFAULT_STEPS
    seed: int = 0
    case: str | None = None
    timeout: float = 60  # for one case
    fail_on_warnings: bool = False
    against: Path | None = None
    strict: bool = False
    baseline: Path | None = None
    update_baseline: bool = False
    draws: int | None = None
    trace: str | None = None  # an element
    save_arrays: Path | None = None
    coverage: Literal["lines", "counts"] | None = None  # which lines nothing reaches, or how often each is reached
    project_flags: Sequence[str] = ()  # those that a replay needs to find the same project
    progress: Callable[[int, int], None] = lambda done, total: None
    files_read: dict[str, dict[str, str | None]] = field(default_factory=dict)  # gains, by kernel, what cases read
