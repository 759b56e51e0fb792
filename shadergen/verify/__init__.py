"""What a kernel's cases file imports. docs/verifying.md is its manual.

`__all__` lists the public API. The other names are for shadergen's own packages.
"""

from typing import TYPE_CHECKING

from shadergen.base.lazy import on_first_use
from shadergen.verify._case import Case, Expect
from shadergen.verify._edges import edge_values

if TYPE_CHECKING:
    from shadergen.verify._native import Native as Native, call_of as call_of
    from shadergen.verify._plan import CannotRun as CannotRun
    from shadergen.verify._program import (
        NOT_IN_PROJECT as NOT_IN_PROJECT,
        ProgramRun as ProgramRun,
        run_program as run_program,
    )
    from shadergen.verify._results import (
        STATUSES as STATUSES,
        Run as Run,
        Shared as Shared,
        VariantResult as VariantResult,
        Verification as Verification,
        shared_findings as shared_findings,
    )
    from shadergen.verify._setup import Build as Build, VerifyOptions as VerifyOptions
    from shadergen.verify._starter import first_cases_file as first_cases_file
    from shadergen.verify._verify import verify_variants as verify_variants
    from shadergen.verify._worker import CaseSource as CaseSource
else:
    __getattr__ = on_first_use(__name__)

__all__ = ["Case", "Expect", "edge_values"]
