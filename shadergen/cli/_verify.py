"""shadergen verify"""

import argparse
import re
from pathlib import Path
from typing import Any

from shadergen.cli._common import CommandProject, add_cases, add_project, at_least, print_json, sigterm_interrupts
from shadergen.cli._outcome import print_objections, print_outcome
from shadergen.cli._report import add_baseline, add_reports, check_baseline_flags, report_files
from shadergen.verify import Interrupted, VerifyOptions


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
    add("--draws", type=at_least(0), metavar="N", help="how many cases each search tries on a variant")
    add("--trace", metavar="ELEMENT", help="print how an element, such as 'dst[3]', came to be")
    add("--save-arrays", type=Path, metavar="FILE", help="write the case's inputs and outputs, for numpy.load")
    add("--emulate", action=argparse.BooleanOptionalAction, help="use only the emulator, or only the device")
    add("--widths", type=_widths, default=[], metavar="4,8,...", help="emulate variants with no wave at these")
    add("--inexact", action="store_true", help="emulate the inexact division and fma that Vulkan allows")
    add("--max-steps", type=at_least(1), default=VerifyOptions.max_steps, metavar="N", help="the emulator's budget")
    add("--strict", action="store_true", help="fail if a compute shader or a case is left out")
    add("--fail-on-warnings", action="store_true", help="a warning fails its variant")
    add("--against", type=Path, metavar="DIR", help="also run the build in DIR, and fail where outputs differ")
    add("--shard", type=_shard, default=(1, 1), metavar="I/N", help="run the Ith of N shares")
    add_baseline(parser)
    add_reports(parser, coverage=True)


def flags_of(args: argparse.Namespace) -> dict[str, Any]:
    """The keywords that `VerifyOptions` and `Project.verify` share."""
    if args.emulate is False and (args.widths or args.inexact):
        args.usage_error("--widths and --inexact need the emulator")
    check_baseline_flags(args)
    if args.inexact and not args.emulate:
        args.usage_error("--inexact goes with --emulate")
    return {
        name: getattr(args, name) for name in VerifyOptions.__dataclass_fields__ if name in args and name != "coverage"
    }


def run(args: argparse.Namespace) -> int:
    project, show = CommandProject(args), print_json if args.json else print_outcome
    try:
        with sigterm_interrupts():
            outcome = project.verify(*args.globs, shard=args.shard, **report_files(args)._asdict(), **flags_of(args))
    except Interrupted as interrupted:
        show(interrupted.outcome)
        raise
    show(outcome)
    if args.json:
        print_objections(outcome)
    return int(not outcome.passes())
