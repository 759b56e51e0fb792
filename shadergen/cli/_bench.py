"""shadergen bench"""

import argparse
import sys
from collections import Counter

from shadergen.base.errors import counted
from shadergen.base.workers import Pool
from shadergen.cli._common import (
    CommandProject,
    add_cases,
    add_project,
    at_least,
    print_json,
    print_table,
    progress,
)
from shadergen.cli._report import add_reports
from shadergen.reports import write_reports
from shadergen.tuning import Bench, Benchmark
from shadergen.verify import VerifyOptions


def configure(parser: argparse.ArgumentParser) -> None:
    add_project(parser)
    add_cases(parser)
    parser.add_argument("--case", metavar="NAME", help="time only the shapes with this name or glob")
    parser.add_argument("--top", type=at_least(1), metavar="N", help="print only the N fastest for each shape")
    add_reports(parser, junit=False)


def run(args: argparse.Namespace) -> int:
    built, variants = CommandProject(args).built()
    with Pool(1) as pool, progress("timing") as report:
        options = VerifyOptions(args.device, seed=args.seed, case=args.case, timeout=args.timeout, progress=report)
        benchmark = Bench(built, options, pool).run(variants)
    write_reports([benchmark], args.html)
    if args.json:
        print_json(benchmark)
    else:
        _print(benchmark, args.top)
    if not any(timing.microseconds for timing in benchmark.timings):
        print("error: nothing ran, so nothing was timed", file=sys.stderr)
        return 1
    return int(any(timing.failed for timing in benchmark.timings))


def _print(benchmark: Benchmark, top: int | None) -> None:
    for (kernel, shape), timings in benchmark.by_shape().items():
        print(f"\n{kernel}: {shape}")
        rows = [
            (
                f"  {t.variant}",
                f"{t.microseconds:10.2f}",
                f"{t.spread:6.1%}",
                f"{t.gb_per_s:7.1f}",
                f"{t.share_of_copy:7.0%}",
                f"{t.tflop_per_s:7.3f}" if t.tflop_per_s else "",
            )
            for t in timings[:top]
        ]
        print_table(("  variant", " median µs", "spread", "   GB/s", "of copy", "TFLOP/s"), rows)
    notes = Counter((t.failed, t.kernel, t.reason) for t in benchmark.timings if t.reason)
    for (failed, kernel, reason), count in notes.items():
        print(f"{'FAILED' if failed else 'skipped'}: {counted(count, 'run')} of {kernel}: {reason}")
    print(f"\n{benchmark.device} ({benchmark.driver}) copies {benchmark.copy_gb_per_s:.0f} GB/s, read plus written")
