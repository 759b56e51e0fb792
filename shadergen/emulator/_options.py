"""How to emulate a dispatch, and what comes of it."""

import enum
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shadergen.emulator._resources import Resource
from shadergen.findings import Finding

DEFAULT_STEPS = 20_000_000
_WORK_PER_STEP = 4000  # the work of a whole dispatch, in lanes, for each step of the budget


class Deviation(enum.Enum):
    """Something legal that the emulator does only when asked. The value completes "the result changes if ..."."""

    DIVISION = "division is inexact, as when it multiplies by a reciprocal"
    FMA = "fma is not fused"
    REGROUPING = "sums that are not precise are regrouped"
    DENORMALS = "denormals are flushed to zero"
    HALF_ROUNDING = "conversions to f16 round toward zero"
    BF16_ROUNDING = "conversions to bf16 round toward zero"
    MEDIUMP = "mediump is computed in f16"
    ROUND = "round breaks a tie the other way"
    TANH = "tanh is computed by way of exp, which overflows"
    SIN_COS = "sin and cos lose precision far from zero"
    NAN_MIN_MAX = "min, max or clamp passes a NaN on"
    POLES = "pow, log, inversesqrt or atan gives NaN at zero, where GLSL does not define it"
    ORDER = "atomic operations and workgroups take effect in another order"


class Robust(NamedTuple):
    """The stray accesses that the host has made harmless, and which are therefore no fault."""

    reads: bool = False  # of buffers
    writes: bool = False  # to buffers, as with robustBufferAccess2, which also promises that stray reads give zero
    images: bool = False
    uniforms: tuple[bool, bool] | None = None  # `reads` and `writes` for uniform buffers, where those differ


@dataclass(frozen=True)
class EmulatorOptions:
    width: int
    steps: int = DEFAULT_STEPS  # a workgroup that takes more is taken to be in an endless loop
    deviations: frozenset[Deviation] = frozenset()
    robust: Robust = Robust()  # noqa: RUF009 (it is immutable)
    checks: bool = True
    work_steps: int = 0  # if not 0, the budget of the whole dispatch follows from this, and not from `steps`
    traces_deviations: bool = False  # see `Report.sensitive`
    threads: int = 0  # the most that share a large dispatch; 0 stands for one a core
    # Follows what POLES and NAN_MIN_MAX would change as an undefined value, for a caller that cannot run it twice.
    follows_open_results: bool = False
    footprints: bool = False  # see `Report.footprints`
    progress: Callable[[float], None] | None = None  # is told what part of the workgroups is done, from any thread

    @property
    def work(self) -> int:
        """The budget of a whole dispatch, in lanes."""
        return (self.work_steps or self.steps) * _WORK_PER_STEP


class Footprint(NamedTuple):
    """The bytes of a resource that had one kind of access."""

    resource: Resource
    writes: bool
    is_atomic: bool
    runs: NDArray[np.int64]  # a row for each, which begins with its start, its end and the instruction's site
    name_at: Callable[[int], str]  # what the instruction at a site calls the resource


class Way(NamedTuple):
    """A way through the module: into the block whose label is at `site`, or from the branch at `site` to a label."""

    site: int
    label: int
    edges: slice  # the bytecode's edges that count its lanes


class Visits(NamedTuple):
    """How many invocations went each way."""

    edges: NDArray[np.uint64]  # of the bytecode
    ways: Sequence[Way]

    def counts(self) -> Counter[tuple[int, int]]:
        """By the site and the label of each way that was taken. A block's label is 0."""
        edges, found = self.edges.tolist(), Counter[tuple[int, int]]()
        for site, label, own in self.ways:
            if count := sum(edges[own]):
                found[site, label] += count
        return found


class Report(NamedTuple):
    findings: list[Finding]
    printed: list[str]  # by debugPrintfEXT
    # The deviations that could change a value, each with a site where it could. With `traces_deviations`, those that
    # were asked for and did change one, each with the first site where it did.
    sensitive: dict[Deviation, int]
    finished: bool  # false after an endless loop, or if it found errors and then passed its budget
    steps: int  # the most that a workgroup took
    helper_seconds: float  # the CPU time of threads other than the caller's
    footprints: list[Footprint]  # if they were asked for
    visits: Visits
