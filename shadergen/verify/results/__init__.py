"""Gathers what was seen, traces findings to their source, and derives every status from that."""

from shadergen.verify.results._baseline import Baseline
from shadergen.verify.results._coverage import Coverage, Line
from shadergen.verify.results._evidence import Evidence, Failure, RunEvidence, Tried
from shadergen.verify.results._gathering import (
    SharedFinding,
    count_known,
    place_in_repository,
    shared_failures,
    shared_findings,
    sources_of,
)
from shadergen.verify.results._program import NOT_IN_PROJECT, ProgramReport
from shadergen.verify.results._saving import OWN_FOLDER
from shadergen.verify.results._status import unused_allows, variant_result
from shadergen.verify.results._stored import stored_result
from shadergen.verify.results._tracing import Traceable, placed, traced
from shadergen.verify.results._types import (
    NOTHING_RAN,
    STATUSES,
    FileCoverage,
    ProgramRun,
    Run,
    VariantResult,
    Verification,
    Why,
    ran_nothing,
)

__all__ = [
    "NOTHING_RAN",
    "NOT_IN_PROJECT",
    "OWN_FOLDER",
    "STATUSES",
    "Baseline",
    "Coverage",
    "Evidence",
    "Failure",
    "FileCoverage",
    "Line",
    "ProgramReport",
    "ProgramRun",
    "Run",
    "RunEvidence",
    "SharedFinding",
    "Traceable",
    "Tried",
    "VariantResult",
    "Verification",
    "Why",
    "count_known",
    "place_in_repository",
    "placed",
    "ran_nothing",
    "shared_failures",
    "shared_findings",
    "sources_of",
    "stored_result",
    "traced",
    "unused_allows",
    "variant_result",
]
