"""shadergen run"""

import argparse
import re
import sys
from collections.abc import Iterator

from shadergen.base.errors import ArgumentError, BuildError, counted, listed
from shadergen.cli._common import CommandProject, add_project, at_least, print_json, sigterm_interrupts
from shadergen.cli._outcome import found_in_words, printed_lines, unused_allow_lines
from shadergen.cli._report import add_reports
from shadergen.driver import DeviceProperties, Settings, run_program
from shadergen.emulator import DEFAULT_STEPS
from shadergen.reports import reporting
from shadergen.verify import NOT_IN_PROJECT, Build, ProgramRun, program_result, shared_findings


def _shape(text: str) -> tuple[int, int, int]:
    if not (found := re.fullmatch(r"([1-9]\d{0,2})x([1-9]\d{0,2})x([1-9]\d{0,2})", text.strip().lower())):
        raise argparse.ArgumentTypeError("must be MxNxK, such as 16x16x16")
    return int(found[1]), int(found[2]), int(found[3])


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "shadergen run --as P [options] -- COMMAND..."
    add = parser.add_argument
    add("command", nargs="*", metavar="COMMAND", help="the program, and its arguments")
    add("--as", dest="profile", required=True, metavar="P", help="a vulkaninfo --json file or a built-in name")
    add("--width", type=at_least(1), default=0, metavar="N", help="the subgroup size, among those that P has")
    add("--matrix", type=_shape, action="append", default=[], metavar="MxNxK", help="offer this cooperative matrix")
    add("--max-steps", type=at_least(1), default=DEFAULT_STEPS, metavar="N", help="the emulator's budget")
    add("--save", action="store_true", help="save each finding's dispatch, for `verify` to replay")
    add("--fail-on-warnings", action="store_true", help="exit 1 on a warning too")
    add_reports(parser)
    add_project(parser, globs=False)


def run(args: argparse.Namespace) -> int:
    if not args.command:
        args.usage_error("name the program after --")
    with reporting(args.html, args.junit) as results, sigterm_interrupts():
        results.append(outcome := _run(args))
    if args.json:
        print_json(outcome)
    else:
        print("\n".join(_lines(outcome, args.save)), flush=True)
    return int(not outcome.passes())


def _run(args: argparse.Namespace) -> ProgramRun:
    device, build = DeviceProperties(args.profile, args.width, args.matrix), _project(args)
    if args.save and not build:
        raise ArgumentError(
            "--save needs a project", hint="name its folder with --source, or make one with `shadergen import`"
        )
    print(_greeting(device), file=sys.stderr, flush=True)
    manifest = str(build.folder / "manifest.json") if build else None
    settings = Settings(device.reference, args.width, args.matrix, args.max_steps, manifest, args.save)
    record = run_program(args.command, settings, to_stderr=args.json)
    return program_result(record, device, build, fail_on_warnings=args.fail_on_warnings)


def _greeting(device: DeviceProperties) -> str:
    others = [size for size in device.target.subgroups.sizes if size != device.width]
    widths = f"width {device.width}" + (f" (--width also takes {listed(others)})" if others else "")
    return f"shadergen: running as {device.target.name} at {widths}; features hidden: {device.hidden_in_words()}"


def _project(args: argparse.Namespace) -> Build | None:
    """The project's build, brought up to date. None outside a project."""
    project = CommandProject(args)
    try:
        project.layout.kernel_files()
    except BuildError:
        if args.source or project.layout.file:
            raise
        return None
    return project.built()[0]


def _lines(outcome: ProgramRun, save: bool) -> Iterator[str]:
    not_in_project = [variant.name for variant in outcome.variants if variant.kernel == NOT_IN_PROJECT]
    yield from printed_lines(outcome)
    for shared in shared_findings(outcome.variants):
        yield str(shared.finding)
        if save and not shared.finding.saved:
            if shared.variants[0] in not_in_project:
                yield "  not saved: its module is not in the project"
            elif shared.finding.kind == "limit":
                yield "  not saved: a replay cannot show this"
        others = shared.variants[1:]
        yield f"  at width {listed(shared.widths)}" + f"; also in {listed(others, 3)}" * bool(others)
    yield from (f"refused: {refusal}" for refusal in outcome.refusals)
    yield from ("error: " + problem.replace("\n", "\n  ") for problem in outcome.problems)
    yield from unused_allow_lines(outcome)
    if outcome.never_ran:
        yield f"the program never ran {counted(len(outcome.never_ran), 'variant')}: {listed(outcome.never_ran)}"
        if not_in_project:
            yield f"it ran {counted(len(not_in_project), 'module')} that the project does not build"
            yield "  to match modules that your own glslc compiled, pass --glslc PATH"
    pipelines = sum(any(run.cases for run in variant.runs) for variant in outcome.variants)
    dispatches = f"{outcome.dispatches:,} dispatch{'es' * (outcome.dispatches != 1)} of {counted(pipelines, 'shader')}"
    yield f"{dispatches} on {outcome.device}; {found_in_words(outcome) or 'no findings'}"
