"""shadergen analyze"""

import argparse
from collections import Counter

from shadergen.base.errors import counted
from shadergen.cli._against import add_against, check_flags, earlier_build, exit_status, print_comparison
from shadergen.cli._common import (
    CommandProject,
    add_device,
    add_project,
    print_json,
    print_table,
    progress,
)
from shadergen.cli._report import add_reports, report_files
from shadergen.reports import reporting
from shadergen.runtime import DeviceChoice
from shadergen.tuning import STATIC_MEASURES, Analysis, analyze


def configure(parser: argparse.ArgumentParser) -> None:
    add_project(parser)
    target = parser.add_mutually_exclusive_group()
    target.add_argument("--gpu", metavar="FAMILY", help="an AMD GPU to compile for offline: gfx1100, navi21, ...")
    add_device(target)
    parser.add_argument("--isa", action="store_true", help="also print the assembly")
    add_against(parser, STATIC_MEASURES)
    add_reports(parser)


def run(args: argparse.Namespace) -> int:
    check_flags(args)
    with reporting(report_files(args)) as results:
        project = CommandProject(args)
        earlier, result = earlier_build(args, project), project.update()
        device = DeviceChoice(args.device, args.toolchain, any(variant.robust for variant in result.variants))
        options = {"gpu": args.gpu, "device": device, "isa": args.isa, "jobs": args.jobs}
        options |= {"earlier": earlier, "thresholds": dict(args.threshold)}
        with progress("analysing") as report:
            analysis = analyze(result.manifest, project.layout.out, result.variants, progress=report, **options)
        results.append(analysis)
    (print_json if args.json else _print)(analysis)
    return exit_status(analysis, is_printed=not args.json)


def _print(analysis: Analysis) -> None:
    measured = [variant for variant in analysis.variants if variant.statistics]
    for variant in measured:
        if variant.isa:
            print(f"; {variant.name}\n{variant.isa}")
    if measured:
        columns = analysis.columns()
        print_table(
            ("variant", *columns.values()), ((v.name, *(v.statistics.get(c, "") for c in columns)) for v in measured)
        )
    for variant in analysis.variants:
        if variant.status == "failed":
            print(f"FAILED {variant.name}: {variant.reason}")
    notes = Counter((v.status, v.reason) for v in analysis.variants if v.reason and v.status != "failed")
    for (status, reason), count in notes.items():
        print(f"{status}: {counted(count, 'variant')}: {reason}")
    counts = Counter(variant.status for variant in analysis.variants)
    print(
        f"{counts['compiled']} compiled, {counts['failed']} failed, {counts['skipped']} skipped for {analysis.device}"
    )
    if analysis.comparison:
        print_comparison(analysis.comparison)
