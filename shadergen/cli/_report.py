"""shadergen report"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from shadergen.cli._common import print_json

if TYPE_CHECKING:
    from shadergen.reports import ReportFiles


def add_reports(parser: argparse.ArgumentParser, *, coverage: bool = False) -> None:
    parser.add_argument("--html", type=Path, metavar="FILE", help="write one self-contained page")
    parser.add_argument("--junit", type=Path, metavar="FILE", help="write JUnit XML")
    parser.add_argument("--sarif", type=Path, metavar="FILE", help="write SARIF, for the lines of a pull request")
    if coverage:
        parser.add_argument("--coverage", type=Path, metavar="FILE", help="write LCOV: the lines and branches reached")


def report_files(args: argparse.Namespace) -> "ReportFiles":
    from shadergen.reports import ReportFiles

    return ReportFiles(args.html, args.junit, args.sarif, getattr(args, "coverage", None))


def add_baseline(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--baseline", type=Path, metavar="FILE", help="the findings in FILE are known, and fail nothing"
    )
    parser.add_argument("--update-baseline", action="store_true", help="write today's findings to that FILE")


def check_baseline_flags(args: argparse.Namespace) -> None:
    if args.update_baseline and not args.baseline:
        args.usage_error("--update-baseline goes with --baseline FILE")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "results", nargs="+", type=Path, metavar="JSON", help="the --json output of verify, run, bench or analyze"
    )
    add_reports(parser)


def run(args: argparse.Namespace) -> int:
    from shadergen.reports import read_result, reporting

    if not any(files := report_files(args)):
        args.usage_error("say what to write: --html FILE, --junit FILE, --sarif FILE, or several")
    with reporting(files) as results:
        results += [read_result(path) for path in args.results]
    written = [str(path) for path in files if path]
    if args.json:
        print_json({"written": written})
    else:
        print("wrote " + " and ".join(written))
    return 0
