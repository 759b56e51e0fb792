"""shadergen run"""

import argparse
import re
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from shadergen import toolchain
from shadergen.base.errors import ArgumentError, BuildError, ToolchainError, counted, listed
from shadergen.cli._common import CommandProject, add_project, at_least, print_json, sigterm_interrupts
from shadergen.cli._outcome import baseline_lines, coverage_lines, found_in_words, printed_lines, unused_allow_lines
from shadergen.cli._report import add_baseline, add_reports, check_baseline_flags, report_files
from shadergen.driver import Catalog, DeviceProperties, ProgramRecord, Progress, Settings, run_program
from shadergen.generate import remember_modules
from shadergen.reports import reporting
from shadergen.spec import project_allows
from shadergen.verify import NOT_IN_PROJECT, OWN_FOLDER, Baseline, Build, ProgramReport, ProgramRun, shared_findings

_FIRST_PROGRESS, _LATER_PROGRESS = 3, 10  # seconds


def _shape(text: str) -> tuple[int, int, int]:
    if not (found := re.fullmatch(r"([1-9]\d{0,2})x([1-9]\d{0,2})x([1-9]\d{0,2})", text.strip().lower())):
        raise argparse.ArgumentTypeError("must be MxNxK, such as 16x16x16")
    return int(found[1]), int(found[2]), int(found[3])


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "shadergen run --as P [options] -- COMMAND..."
    add = parser.add_argument
    add("command", nargs="*", metavar="COMMAND", help="the program, and its arguments")
    add("--as", dest="profiles", action="append", required=True, metavar="P", help="a profile; repeatable")
    add("--width", type=at_least(1), action="append", default=[], metavar="N", help="a subgroup size; repeatable")
    add("--matrix", type=_shape, action="append", default=[], metavar="MxNxK", help="offer this cooperative matrix")
    add("--max-steps", type=at_least(1), default=0, metavar="N", help="give the emulator a budget")
    add("--save", action="store_true", help="save each finding's dispatch, for `verify` to replay")
    add("--list-never-ran", action="store_true", help="name the variants that the program never ran")
    add("--fail-on-warnings", action="store_true", help="exit 1 on a warning too")
    add_baseline(parser)
    add_reports(parser, coverage=True)
    add_project(parser, globs=False)


def run(args: argparse.Namespace) -> int:
    if not args.command:
        args.usage_error("name the program after --")
    check_baseline_flags(args)
    with reporting(report_files(args)) as results, sigterm_interrupts():
        results.append(outcome := _run(args))
    if args.json:
        print_json(outcome)
    else:
        print("\n".join(_lines(outcome, args)), flush=True)
    return int(not outcome.passes())


def _run(args: argparse.Namespace) -> ProgramRun:
    devices, project = _devices(args), CommandProject(args)
    baseline = Baseline(args.baseline, "run", updates=args.update_baseline) if args.baseline else None
    layout, build, validator = project.layout, _built(project, args), _validator(args.toolchain)
    catalog = Catalog(allows=project_allows(layout))
    if build:
        names = {variant.name for variant in build.manifest.variants}
        known = remember_modules(build.folder, build.manifest.variants) if build.options.cache else {}
        earlier = {digest: name for digest, name in known.items() if name in names}
        catalog = Catalog(build.manifest, build.folder, catalog.allows, earlier)
    report, records = ProgramReport(layout, build, saves=args.save), list[ProgramRecord]()
    unoptimized = report.ask_for_coverage() if args.coverage else {}
    for device in devices:
        print(_greeting(device), file=sys.stderr, flush=True)
        settings = Settings(device, catalog, args.max_steps, validator, args.save, unoptimized)
        records.append(run_program(args.command, settings, to_stderr=args.json, report=_ProgressLines()))
        if records[-1].was_interrupted:
            break
    return report.result(args.command, records, baseline, fail_on_warnings=args.fail_on_warnings)


def _devices(args: argparse.Namespace) -> list[DeviceProperties]:
    """Each profile at each of the widths that it has, or else at its usual one. Some profile must have each width."""
    devices, refusals = [], dict[int, ArgumentError]()
    for profile in dict.fromkeys(args.profiles):
        usual, own = DeviceProperties(profile, 0, args.matrix), []
        for width in dict.fromkeys(args.width):
            try:
                own.append(DeviceProperties(profile, width, args.matrix))
            except ArgumentError as error:
                refusals.setdefault(width, error)
        devices += own or [usual]
    for width, refusal in refusals.items():
        if all(device.width != width for device in devices):
            raise refusal
    return devices


def _greeting(device: DeviceProperties) -> str:
    others = [size for size in device.target.subgroups.sizes if size != device.width]
    widths = f"width {device.width}" + (f" (--width also takes {listed(others)})" if others else "")
    return f"shadergen: running as {device.target.name} at {widths}; features hidden: {device.hidden_in_words()}"


def _built(project: CommandProject, args: argparse.Namespace) -> Build | None:
    """The project's build, brought up to date. None if there are no kernels, and nothing says that there should be."""
    layout = project.layout
    try:
        layout.kernel_files()
    except BuildError as error:
        if args.source or (layout.file and (error.path or layout.source != layout.root / "templates")):
            raise
        return None
    return project.built()[0]


def _validator(prefix: Path | None) -> Path | None:
    try:
        return toolchain.validator(prefix)
    except ToolchainError as error:
        print(f"shadergen: warning: modules are only read, and not validated: {error.message}", file=sys.stderr)
        return None


class _ProgressLines:
    """Whole lines, as the program writes to the same terminal."""

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._due = self._started + _FIRST_PROGRESS

    def __call__(self, progress: Progress) -> None:
        if sys.stderr.isatty() and (now := time.monotonic()) >= self._due:
            self._due, (minutes, seconds) = now + _LATER_PROGRESS, divmod(int(now - self._started), 60)
            busy = f"; now in {listed(progress.activities, 3)}" * bool(progress.activities)
            found = "; there are findings" * bool(progress.findings)
            print(
                f"shadergen: {minutes}:{seconds:02}, {_dispatches(progress.dispatches)}{found}{busy}", file=sys.stderr
            )


def _dispatches(count: int) -> str:
    return f"{count:,} dispatch{'es' * (count != 1)}"


def _lines(outcome: ProgramRun, args: argparse.Namespace) -> Iterator[str]:
    yield from printed_lines(outcome)
    for shared in shared_findings(outcome.variants):
        yield str(shared.finding)
        if args.save and not shared.finding.saved:
            yield "  not saved: a replay cannot show this"
        others, devices = shared.variants[1:], shared.finding.devices
        where = f"as {listed(devices)}" if devices else f"at width {listed(shared.widths)}"
        yield f"  {where}" + f"; also in {listed(others, 3)}" * bool(others)
    if any((finding.saved or "").startswith(OWN_FOLDER) and finding.groups for finding in outcome.findings):
        yield f"to replay the dispatches in {OWN_FOLDER}: shadergen verify --source {OWN_FOLDER}"
    yield from (f"refused: {refusal}" for refusal in outcome.refusals)
    yield from ("error: " + problem.replace("\n", "\n  ") for problem in outcome.problems)
    yield from unused_allow_lines(outcome)
    yield from baseline_lines(outcome)
    yield from _never_ran(outcome, args.list_never_ran)
    yield from coverage_lines(outcome)
    shaders = sum(any(run.cases for run in variant.runs) for variant in outcome.variants)
    done = f"{_dispatches(outcome.dispatches)} of {counted(shaders, 'shader')}"
    yield f"{done} on {outcome.device}; {found_in_words(outcome) or 'no findings'}"


def _never_ran(outcome: ProgramRun, lists_them: bool) -> Iterator[str]:
    if not outcome.never_ran:
        return
    yield f"the program never ran {counted(len(outcome.never_ran), 'variant')}" + (
        ":" if lists_them else "; --list-never-ran names them"
    )
    yield from (f"  {name}" for name in outcome.never_ran if lists_them)
    if foreign := sum(v.kernel == NOT_IN_PROJECT and any(run.cases for run in v.runs) for v in outcome.variants):
        yield f"it ran {counted(foreign, 'module')} that the project does not build"
        yield "  to match modules that your own glslc compiled, pass --glslc PATH"
