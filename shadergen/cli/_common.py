"""The flags and the printing that commands share."""

import argparse
import contextlib
import signal
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from shadergen._project import Project
from shadergen.base.errors import ShadergenError, formatted
from shadergen.generate import BuildOptions, BuildResult
from shadergen.manifest import Variant
from shadergen.spec import ProjectLayout

if TYPE_CHECKING:
    from shadergen.base.workers import Pool
    from shadergen.verify import Build, Verification, VerifyOptions


class CommandProject(Project):
    """The project that a command's flags name. It prints progress and warnings, and offers the steps one by one."""

    def __init__(self, args: argparse.Namespace) -> None:
        flags = ("source", "out", "builtin", "jobs", "no_cache", "glslc", "toolchain")
        super().__init__(**{flag: getattr(args, flag) for flag in flags})
        self.globs: list[str] = getattr(args, "globs", [])

    @property
    def layout(self) -> ProjectLayout:
        return self._layout()

    @property
    def build_options(self) -> BuildOptions:
        return self._build_options(self.globs)

    def update(self, **flags: Any) -> BuildResult:
        return self._build(self.globs, **flags)

    def built(self, result: BuildResult | None = None) -> tuple["Build", list[Variant]]:
        """The build, and the variants that the globs match. It builds first, unless `update` gave a `result`."""
        return (self._as_build(result.manifest, self.globs), result.variants) if result else self._built(self.globs)

    def refuse_own_folder(self, against: Path) -> None:
        self._refuse_own_folder(against)

    def verified(
        self, built: "Build", variants: Sequence[Variant], options: "VerifyOptions", pool: "Pool"
    ) -> "Verification":
        return self._verify(built, variants, options, pool)

    def _progress(self, doing: str) -> Any:
        return progress(doing)

    def _warn(self, warning: ShadergenError) -> None:
        print(formatted(warning, "warning"), file=sys.stderr)


def at_least(least: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return number


def add_toolchain(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--toolchain", type=Path, metavar="DIR", help="a prefix of your own; nothing is fetched")


def add_project(parser: argparse.ArgumentParser, *, globs: bool = True) -> None:
    if globs:
        parser.add_argument("globs", nargs="*", metavar="GLOB", help="kernel or variant names; default: all")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--source", type=Path, metavar="DIR", help="the folder of kernel files")
    source.add_argument("--builtin", action="store_true", help="use the bundled kernels")
    parser.add_argument("--out", type=Path, metavar="DIR", help="the output folder")
    parser.add_argument("-j", "--jobs", type=at_least(1), metavar="N", help="workers; default: one a core")
    parser.add_argument("--no-cache", action="store_true", help="neither read nor write the shared cache")
    parser.add_argument("--glslc", metavar="PATH", help="compile with this glslc from now on; `pinned` goes back")
    add_toolchain(parser)


def _seconds(text: str) -> float:
    if not 0 < float(text) <= 1e6:
        raise argparse.ArgumentTypeError("must be more than 0, and at most 1000000")
    return float(text)


def add_device(parser: "argparse._ActionsContainer") -> None:
    parser.add_argument("--device", metavar="D", help="an index, part of a name, cpu, or emulated:PROFILE")


def add_cases(parser: argparse.ArgumentParser) -> None:
    add_device(parser)
    parser.add_argument("--seed", type=at_least(0), default=0, help="seeds the cases' rng (default 0)")
    parser.add_argument("--timeout", type=_seconds, default=60, metavar="S", help="for one case (default 60)")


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


@contextlib.contextmanager
def sigterm_interrupts() -> Iterator[None]:
    """CI ends a job that takes too long with SIGTERM."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
