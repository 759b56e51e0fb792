"""shadergen verify"""

import argparse
import re
import shlex
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from shadergen._workers import Pool
from shadergen.cli._common import add_cases, add_project, at_least, counted, print_json, progress, project_of, update
from shadergen.cli._report import add_reports, write_reports
from shadergen.emulator._dispatch import DEFAULT_STEPS
from shadergen.manifest import Manifest, Variant
from shadergen.spec._project import Project
from shadergen.verify._results import STATUSES, Run, Verification
from shadergen.verify._verify import Options, verify


def _widths(text: str) -> list[int]:
    widths = [int(part) for part in text.split(",")]
    if not set(widths) <= {4, 8, 16, 32, 64, 128}:
        raise argparse.ArgumentTypeError("each width must be a power of two from 4 to 128")
    return list(dict.fromkeys(widths))


def _shard(text: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"(\d+)/(\d+)", text)) or not 1 <= int(found[1]) <= int(found[2]):
        raise argparse.ArgumentTypeError("must be I/N, with I from 1 to N")
    return int(found[1]), int(found[2])


def configure(parser: argparse.ArgumentParser) -> None:
    add_project(parser)
    add_cases(parser)
    add = parser.add_argument
    add("--case", metavar="NAME", help="run only the cases with this name or glob")
    add("--emulate", action=argparse.BooleanOptionalAction, help="emulate every variant, or none")
    add("--widths", type=_widths, default=[], metavar="4,8,...", help="also emulate wave-0 variants at each")
    add("--inexact", action="store_true", help="emulate the inexact division and fma that Vulkan allows")
    add("--max-steps", type=at_least(1), default=DEFAULT_STEPS, metavar="N", help="the emulator's budget")
    add("--strict", action="store_true", help="fail on anything that did not pass")
    add("--shard", type=_shard, default=(1, 1), metavar="I/N", help="run the Ith of N shares")
    add_reports(parser)


def run(args: argparse.Namespace) -> int:
    if args.emulate is False and (args.widths or args.inexact):
        args.usage_error("--widths and --inexact need the emulator")
    if args.inexact and not args.emulate:
        args.usage_error("--inexact goes with --emulate")
    project = project_of(args)
    result = update(args, project)
    share, shares = args.shard
    with Pool(args.jobs) as pool:
        outcome = verified(args, project, result.manifest, result.variants[share - 1 :: shares], pool)
    write_reports(args, [outcome], [])
    if args.json:
        print_json(outcome)
    else:
        print_outcome(outcome)
    counts = outcome.counts()
    if not outcome.ran() and not counts["failed"]:
        print("error: nothing ran, so nothing was verified", file=sys.stderr)
        return 1
    incomplete = not all(variant.complete for variant in outcome.variants)
    return int(bool(counts["failed"]) or (args.strict and incomplete))


def verified(
    args: argparse.Namespace, project: Project, manifest: Manifest, variants: Sequence[Variant], pool: Pool
) -> Verification:
    given = {name: getattr(args, name) for name in Options.__dataclass_fields__ if name in args}
    with progress("verifying") as report:
        options = Options(**given, progress=report)
        outcome = verify(manifest, project.out, variants, project.kernel_files(), options, pool)
    for variant in outcome.variants:
        for run in variant.runs:
            if run.status in ("failed", "advisory"):
                run.replay = _replay(args, options, variant.name, run)
    return outcome


def _replay(args: argparse.Namespace, options: Options, name: str, run: Run) -> str:
    words = ["shadergen", "verify", name, "--seed", str(options.seed)]
    words += [f"--case={run.case}"] * bool(run.case) + ["--builtin"] * args.builtin
    for flag in ("source", "out", "toolchain", "glslc"):
        words += [f"--{flag}", str(Path(getattr(args, flag)))] if getattr(args, flag) else []
    words += ["--timeout", f"{options.timeout:g}"] * (options.timeout != Options.timeout)
    if run.mode == "emulated":
        words += ["--emulate", "--widths", str(run.width)] + ["--inexact"] * options.inexact
        words += ["--max-steps", str(options.max_steps)] * (options.max_steps != DEFAULT_STEPS)
    elif options.device:
        words += ["--device", options.device]
    return shlex.join(words)


def print_outcome(outcome: Verification) -> None:
    notes: Counter[tuple[str, str, str]] = Counter()
    for variant in outcome.variants:
        for run in variant.runs:
            if run.replay:
                print(f"{run.status.upper()} {variant.name} ({run.mode}, width {run.width})")
                print("  " + run.reason.replace("\n", "\n  ") + f"\n  replay: {run.replay}")
            elif run.reason:
                notes[run.status.replace("_", " "), variant.kernel, run.reason] += 1
    for (status, kernel, reason), count in notes.items():
        print(f"{status}: {counted(count, 'run')} of {kernel}: {reason}")
    counts, runs = outcome.counts(), [run for variant in outcome.variants for run in variant.runs]
    emulated = sum(variant.mode == "emulated" and variant.status == "passed" for variant in outcome.variants)
    parts = [f"{counts[s]} {s.replace('_', ' ')}" for s in STATUSES if s != "advisory" or counts[s]]
    parts[0] += f" ({emulated} emulated)" if emulated else ""
    cases = counted(sum(run.cases for run in runs), "case") + " run"
    if too_large := sum(run.cases_skipped for run in runs):
        cases += f", {too_large} skipped"
    print(f"{', '.join(parts)} on {outcome.device}; {cases}; seed {outcome.seed}", flush=True)
