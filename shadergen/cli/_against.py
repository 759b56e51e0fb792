"""The flags and the printing that `analyze --against` and `bench --against` share."""

import argparse
import math
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from shadergen.base.errors import counted, listed, suggest
from shadergen.cli._common import CommandProject
from shadergen.tuning import ANY_MEASURE, Analysis, Benchmark, Comparison, EarlierBuild


def _threshold(measures: Sequence[str], text: str) -> tuple[str, float]:
    measure, _, number = (part.strip() for part in text.lower().rpartition("="))
    if measure and measure not in measures:
        raise argparse.ArgumentTypeError(f"there is no measure {measure!r}; {suggest(measure, measures)}")
    try:
        percent = float(number.removesuffix("%"))
    except ValueError:
        percent = math.nan
    if not 0 <= percent < math.inf:
        raise argparse.ArgumentTypeError(f"must be a percentage of 0 or more, as in 10 or {measures[-1]}=10")
    return measure or ANY_MEASURE, percent


def add_against(parser: argparse.ArgumentParser, measures: Sequence[str]) -> None:
    parser.add_argument("--against", type=Path, metavar="DIR", help="show what changed since the build in DIR")
    parser.add_argument(
        "--threshold",
        type=partial(_threshold, measures),
        action="append",
        default=[],
        metavar="[MEASURE=]PERCENT",
        help=f"with --against: fail if a variant is this much worse in {', '.join(measures)}; repeatable",
    )


def earlier_build(args: argparse.Namespace, project: CommandProject) -> EarlierBuild | None:
    """Call it before building, which may replace the folder that --against names."""
    if not args.against:
        return None
    project.refuse_own_folder(args.against)
    return EarlierBuild.read(args.against, is_whole=not args.globs)


def check_flags(args: argparse.Namespace) -> None:
    if args.threshold and not args.against:
        args.usage_error("--threshold goes with --against")


def print_comparison(comparison: Comparison) -> None:
    print(f"\nagainst {comparison.against}:")
    for variant in (changed := comparison.changed()):
        print(f"{'FAILED' if comparison.failures(variant) else 'changed'} {variant.title}")
        print(*(f"  {text}" for text, _ in comparison.lines(variant)), sep="\n")
    for word, names in (("gained", comparison.gained), ("lost", comparison.lost)):
        if names:
            print(f"{word} {counted(len(names), 'variant')}: {listed(names)}")
    failed = sum(bool(comparison.failures(variant)) for variant in comparison.variants)
    verdict = f"{failed} failed" if comparison.thresholds else "no --threshold was given, so no change fails"
    print(f"{len(changed)} changed, {len(comparison.variants) - len(changed)} unchanged; {verdict}")


def exit_status(result: Analysis | Benchmark, *, is_printed: bool) -> int:
    """Also says on standard error why the command fails, unless the printed result has said it."""
    for problem in result.problems():
        print(f"error: {problem}", file=sys.stderr)
    for verdict in () if is_printed else result.verdicts():
        for failure in verdict.failures:
            print(f"error: {verdict.variant}: {failure}", file=sys.stderr)
    return int(not result.passes())
