"""shadergen bench"""

import argparse
from collections import Counter

from shadergen.base.errors import counted
from shadergen.base.workers import Pool
from shadergen.cli._against import add_against, check_flags, earlier_build, exit_status, print_comparison
from shadergen.cli._common import (
    CommandProject,
    add_cases,
    add_project,
    at_least,
    print_json,
    print_table,
    progress,
)
from shadergen.cli._report import add_reports, report_files
from shadergen.reports import reporting
from shadergen.tuning import TIME, Bench, Benchmark, compare_times
from shadergen.verify import VerifyOptions


def configure(parser: argparse.ArgumentParser) -> None:
    add_project(parser)
    add_cases(parser)
    parser.add_argument("--case", metavar="NAME", help="time only the shapes with this name or glob")
    parser.add_argument("--top", type=at_least(1), metavar="N", help="print only the N fastest for each shape")
    add_against(parser, [TIME])
    add_reports(parser)


def run(args: argparse.Namespace) -> int:
    check_flags(args)
    with reporting(report_files(args)) as results:
        project = CommandProject(args)
        earlier, (built, variants) = earlier_build(args, project), project.built()
        with Pool(1) as pool, progress("timing") as report:
            options = VerifyOptions(args.device, seed=args.seed, case=args.case, timeout=args.timeout, progress=report)
            bench = Bench(built, options, pool)
            benchmark = bench.run(variants)
            if earlier:
                benchmark.comparison = compare_times(bench, variants, earlier, dict(args.threshold), report)
        results.append(benchmark)
    if args.json:
        print_json(benchmark)
    else:
        _print(benchmark, args.top)
    return exit_status(benchmark, is_printed=not args.json)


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
    if benchmark.comparison:
        print_comparison(benchmark.comparison)
