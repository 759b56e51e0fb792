"""Gives each failure and finding the command that shows it again."""

import shlex
from collections.abc import Sequence

from msgspec.structs import replace

from shadergen.verify._options import VerifyOptions
from shadergen.verify.results import VariantResult


def add_replays(variant: VariantResult, options: VerifyOptions) -> None:
    for run in variant.runs:
        if run.why in ("disagreement", "changed"):  # it takes the other runs and variants too
            run.replay = _command(options, variant.kernel, run.case, [])
        elif run.why:
            run.replay = _command(options, variant.name, run.case, [run.width] if run.mode == "emulated" else [])
    variant.findings = [
        replace(finding, replay=_command(options, variant.name, finding.case, finding.widths))
        for finding in variant.findings
    ]


def _command(options: VerifyOptions, name: str, case: str | None, emulated_widths: Sequence[int]) -> str:
    """With widths, it needs only the emulator."""
    words = ["shadergen", "verify", name, "--seed", str(options.seed)]
    words += [f"--case={case}"] * bool(case)
    words += options.project_flags
    words += ["--timeout", f"{options.timeout:g}"] * (options.timeout != VerifyOptions.timeout)
    words += ["--fail-on-warnings"] * options.fail_on_warnings
    words += ["--draws", str(options.draws)] * (options.draws is not None and not case)
    words += ["--against", str(options.against)] if options.against else []
    words += ["--max-steps", str(options.max_steps)] * (options.max_steps != VerifyOptions.max_steps)
    if emulated_widths:
        words += ["--emulate", "--widths", ",".join(map(str, emulated_widths))]
    else:
        words += {True: ["--emulate"], False: ["--no-emulate"], None: []}[options.emulate]
        words += ["--widths", ",".join(map(str, options.widths))] * bool(options.widths)
        words += ["--device", options.device] if options.device else []
    return shlex.join(words + ["--inexact"] * options.inexact)
