"""Runs a kernel's cases, and says what they show. docs/verifying.md is its manual.

Work flows one way: `cases` makes a plan of each case, `searching` draws more of them, `executing` runs them,
`comparing` judges the outputs, and `results` turns all that was seen into statuses.

`__all__` lists the public API, which is what a cases file imports. The other names are for shadergen's own packages.
"""

from shadergen.verify._options import VerifyOptions as VerifyOptions
from shadergen.verify._verify import Interrupted as Interrupted, verify_variants as verify_variants
from shadergen.verify.cases import (
    Build as Build,
    CannotRun as CannotRun,
    Case,
    CaseSource as CaseSource,
    Expect,
    edge_values,
    first_cases_file as first_cases_file,
    search,
    unclaimed_dispatches as unclaimed_dispatches,
)
from shadergen.verify.executing import Native as Native
from shadergen.verify.results import (
    NOT_IN_PROJECT as NOT_IN_PROJECT,
    NOTHING_RAN as NOTHING_RAN,
    OWN_FOLDER as OWN_FOLDER,
    STATUSES as STATUSES,
    Baseline as Baseline,
    FileCoverage as FileCoverage,
    ProgramReport as ProgramReport,
    ProgramRun as ProgramRun,
    Run as Run,
    SharedFinding as SharedFinding,
    VariantResult as VariantResult,
    Verification as Verification,
    shared_failures as shared_failures,
    shared_findings as shared_findings,
    stored_result as stored_result,
)

__all__ = ["Case", "Expect", "edge_values", "search"]
