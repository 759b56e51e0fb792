"""shadergen analyze"""

import argparse
import sys
from collections import Counter

from shadergen.base.errors import counted
from shadergen.cli._common import (
    CommandProject,
    add_device,
    add_project,
    print_json,
    print_table,
    progress,
)
from shadergen.runtime import DeviceChoice
from shadergen.tuning import Analysis, analyze

# Of RADV's many statistics, those that the table shows. --json has them all.
_RADV_COLUMNS = {
    "VGPRs": "VGPRs",
    "SGPRs": "SGPRs",
    "Spilled VGPRs": "VGPR spills",
    "Spilled SGPRs": "SGPR spills",
    "LDS size": "LDS bytes",
    "Scratch size": "scratch",
    "Subgroups per SIMD": "occupancy (waves/SIMD)",
    "Instructions": "instructions",
}


def configure(parser: argparse.ArgumentParser) -> None:
    add_project(parser)
    target = parser.add_mutually_exclusive_group()
    target.add_argument("--gpu", metavar="FAMILY", help="an AMD GPU to compile for offline: gfx1100, navi21, ...")
    add_device(target)
    parser.add_argument("--isa", action="store_true", help="also print the assembly")


def run(args: argparse.Namespace) -> int:
    project = CommandProject(args)
    result = project.update()
    device = DeviceChoice(args.device, args.toolchain, any(variant.robust for variant in result.variants))
    with progress("analysing") as report:
        options = {"gpu": args.gpu, "device": device, "isa": args.isa, "jobs": args.jobs}
        analysis = analyze(result.manifest, project.layout.out, result.variants, progress=report, **options)
    (print_json if args.json else _print)(analysis)
    statuses = {variant.status for variant in analysis.variants}
    if statuses <= {"skipped"}:
        print(f"error: no variant fits {analysis.device}", file=sys.stderr)
    return int("failed" in statuses or "compiled" not in statuses)


def _print(analysis: Analysis) -> None:
    measured = [variant for variant in analysis.variants if variant.statistics]
    for variant in measured:
        if variant.isa:
            print(f"; {variant.name}\n{variant.isa}")
    if measured:
        names = dict.fromkeys(name for variant in measured for name in variant.statistics)
        columns = _RADV_COLUMNS if "VGPRs" in names else {name: name for name in names}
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
