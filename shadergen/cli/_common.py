"""The flags and the printing that commands share."""

import argparse
import contextlib
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from shadergen.spec._project import Project, builtin_project, find_project

if TYPE_CHECKING:
    from shadergen.generate._build import Result


def at_least(least: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return number


def add_toolchain(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--toolchain", metavar="DIR", help="a prefix of your own; nothing is fetched")


def add_project(parser: argparse.ArgumentParser, *, globs: bool = True) -> None:
    if globs:
        parser.add_argument("globs", nargs="*", metavar="GLOB", help="kernel or variant names; default: all")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--source", type=Path, metavar="DIR", help="the folder of kernel files")
    source.add_argument("--builtin", action="store_true", help="use the bundled kernels")
    parser.add_argument("--out", type=Path, metavar="DIR", help="the output folder")
    parser.add_argument("-j", "--jobs", type=at_least(1), metavar="N", help="workers; default: one a core")
    parser.add_argument("--no-cache", action="store_true", help="neither read nor write the shared cache")
    parser.add_argument("--glslc", type=_executable, metavar="PATH", help="compile with this glslc")
    add_toolchain(parser)


def _executable(text: str) -> Path:
    return Path(shutil.which(text) or text).absolute()


def add_device(parser: "argparse._ActionsContainer") -> None:
    parser.add_argument("--device", metavar="D", help="an index, part of a name, or cpu")


def add_cases(parser: argparse.ArgumentParser) -> None:
    add_device(parser)
    parser.add_argument("--seed", type=at_least(0), default=0, help="seeds the cases' rng (default 0)")
    parser.add_argument("--timeout", type=float, default=60, metavar="S", help="for one case (default 60)")


def project_of(args: argparse.Namespace) -> Project:
    return builtin_project(args.out) if args.builtin else find_project(args.source, args.out)


def update(args: argparse.Namespace, project: Project, **settings: Any) -> "Result":
    """Bring the build up to date, and print its warnings."""
    from shadergen.generate._build import Settings, build

    with progress("compiling") as report:
        given = {"globs": args.globs, "jobs": args.jobs, "cache": not args.no_cache, "glslc": args.glslc}
        result = build(project, Settings(progress=report, **given | settings))
    for warning in result.warnings:
        print(warning._format("warning"), file=sys.stderr)
    return result


@contextlib.contextmanager
def progress(doing: str) -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal, from the first report on."""
    with contextlib.ExitStack() as stack:
        bars: list[Any] = []

        def report(done: int, total: int) -> None:
            if not bars:
                from rich.console import Console
                from rich.progress import MofNCompleteColumn, Progress

                columns = *Progress.get_default_columns(), MofNCompleteColumn()
                bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
                bars.append((stack.enter_context(bar), bar.add_task(doing)))
            bars[0][0].update(bars[0][1], completed=done, total=total)

        yield report if sys.stderr.isatty() else lambda done, total: None


def print_json(document: object) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(document)) + b"\n")
    sys.stdout.buffer.flush()


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Plain columns that never wrap or cut, so that names can be copied and lines searched."""
    cells = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    print("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
