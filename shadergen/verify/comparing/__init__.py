"""Compares outputs: with a case's reference, between runs and variants, and with another build."""

from shadergen.verify.comparing._against import changed_outputs, described_changes, runs_alike, uncompared
from shadergen.verify.comparing._agreement import Disagreement, Sample, between_runs, between_variants, sample_of
from shadergen.verify.comparing._judge import Mismatch, Verdict, differences, judge

__all__ = [
    "Disagreement",
    "Mismatch",
    "Sample",
    "Verdict",
    "between_runs",
    "between_variants",
    "changed_outputs",
    "described_changes",
    "differences",
    "judge",
    "runs_alike",
    "sample_of",
    "uncompared",
]
