"""shadergen tune"""

import argparse
import statistics
import sys

from shadergen.base.errors import counted, shown
from shadergen.base.workers import Pool
from shadergen.cli._common import CommandProject, add_cases, add_project, print_json, print_table, progress
from shadergen.targets import TUNING_FILE
from shadergen.tuning import Bench, Tuning, tune
from shadergen.verify import VerifyOptions


def configure(parser: argparse.ArgumentParser) -> None:
    add_project(parser)
    add_cases(parser)


def run(args: argparse.Namespace) -> int:
    built, variants = CommandProject(args).built()
    options = VerifyOptions(args.device, emulate=False, seed=args.seed, timeout=args.timeout)
    with Pool(1) as pool, progress("tuning") as report:
        tuning = tune(Bench(built, options, pool), variants, report)
    CommandProject(args).built()  # emitted C and Rust take in the winners
    if args.json:
        print_json(tuning)
    else:
        _print(tuning, shown(built.folder / TUNING_FILE))
    if not tuning.choices:
        print("error: no variant both passed its cases and ran, so nothing was tuned", file=sys.stderr)
    return int(not tuning.choices or bool(tuning.failed))


def _print(tuning: Tuning, path: str) -> None:
    for name, reason in tuning.rejected.items():
        print(f"not counted: {name}: {reason}")
    if not tuning.choices:
        return
    rows = [
        (
            " ".join((c.winner.kernel, c.winner.request)),
            c.winner.shape_class or "(overall)",
            c.winner.variant,
            f"{c.winner.microseconds:10.2f}",
            f"{c.default_slowdown:.2f}x" if c.default_slowdown else "is not counted",
        )
        for c in tuning.choices
    ]
    print_table(("request", "shape class", "winner", "        µs", "default"), rows)
    resumed = f" and {tuning.resumed} from the stopped run" if tuning.resumed else ""
    print(f"{path}: {counted(tuning.timed, 'variant')} tried{resumed} on {tuning.device}")
    if slowdowns := [choice.default_slowdown for choice in tuning.choices if choice.default_slowdown]:
        print(f"untuned defaults take {statistics.geometric_mean(slowdowns):.2f}x as long, by geometric mean")
