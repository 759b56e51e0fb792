"""Reads the JSON of `verify` and `run`, of this release or an earlier one."""

from typing import Any

import msgspec

from shadergen.verify.results._types import FORMAT, NOTHING_RAN, ProgramRun, Verification, ran_nothing

# Format 1 has a flag for each reason to fail, of which the first that is set counts.
_FLAGS = {"has_findings": "finding", "is_compared": "disagreement", "mismatch": "wrong_result"}


class _OldVariant(msgspec.Struct):
    runs: list[dict[str, Any]]


class _Old(msgspec.Struct):
    variants: list[_OldVariant]


def stored_result(document: dict[str, Any]) -> Verification:
    """Raises msgspec's ValidationError if it is something else."""
    result: Verification = msgspec.convert(
        document, ProgramRun if "command" in document else Verification, str_keys=True
    )
    return result if document.get("format", 1) > 1 else _migrated(result, msgspec.convert(document, _Old))


def _migrated(result: Verification, old: _Old) -> Verification:
    for variant, before in zip(result.variants, old.variants, strict=True):
        for run, flags in zip(variant.runs, before.runs, strict=True):
            if run.status in ("failed", "advisory"):
                why: Any = next((why for flag, why in _FLAGS.items() if flags.get(flag)), None)
                run.why = why or ("wrong_result" if run.picture else "error")
    variants = [variant for variant in result.variants if variant.name != "(the program)"]  # it repeats `problems`
    problems = result.problems or [NOTHING_RAN] * ran_nothing(variants)
    result = msgspec.structs.replace(result, variants=variants, problems=problems, format=FORMAT)
    result.passed = result.passes()
    return result
