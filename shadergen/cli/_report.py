"""shadergen report"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from shadergen._files import write_atomically
from shadergen.cli._common import print_json

if TYPE_CHECKING:
    from shadergen.verify._results import Benchmark, Verification


def add_reports(parser: argparse.ArgumentParser, *, junit: bool = True) -> None:
    parser.add_argument("--html", type=Path, metavar="FILE", help="write one self-contained page")
    if junit:
        parser.add_argument("--junit", type=Path, metavar="FILE", help="write JUnit XML")


def write_reports(
    args: argparse.Namespace, verifications: Sequence["Verification"], benchmarks: Sequence["Benchmark"]
) -> None:
    if args.html:
        from shadergen.verify._html import html_page

        write_atomically(args.html, html_page(verifications, benchmarks).encode(errors="replace"))
    if getattr(args, "junit", None):
        from shadergen.verify._junit import junit_xml

        write_atomically(args.junit, junit_xml(verifications))


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("results", nargs="+", type=Path, metavar="JSON", help="from verify --json or bench --json")
    add_reports(parser)


def run(args: argparse.Namespace) -> int:
    from shadergen.verify._results import Benchmark, Verification, read_result

    if not (args.html or args.junit):
        args.usage_error("say what to write: --html FILE, --junit FILE, or both")
    results = [read_result(path) for path in args.results]
    write_reports(
        args, [r for r in results if isinstance(r, Verification)], [r for r in results if isinstance(r, Benchmark)]
    )
    written = [str(path) for path in (args.html, args.junit) if path]
    if args.json:
        print_json({"written": written})
    else:
        print("wrote " + " and ".join(written))
    return 0
