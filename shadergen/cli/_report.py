"""shadergen report"""

import argparse
from pathlib import Path

from shadergen.cli._common import print_json


def add_reports(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--html", type=Path, metavar="FILE", help="write one self-contained page")
    parser.add_argument("--junit", type=Path, metavar="FILE", help="write JUnit XML")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "results", nargs="+", type=Path, metavar="JSON", help="the --json output of verify, run, bench or analyze"
    )
    add_reports(parser)


def run(args: argparse.Namespace) -> int:
    from shadergen.reports import read_result, reporting

    if not (args.html or args.junit):
        args.usage_error("say what to write: --html FILE, --junit FILE, or both")
    with reporting(args.html, args.junit) as results:
        results += [read_result(path) for path in args.results]
    written = [str(path) for path in (args.html, args.junit) if path]
    if args.json:
        print_json({"written": written})
    else:
        print("wrote " + " and ".join(written))
    return 0
