"""shadergen build"""

import argparse
import time
from typing import Any

from shadergen.base.errors import as_fields, counted, shown
from shadergen.cli._common import CommandProject, add_device, add_project, at_least, print_json
from shadergen.generate import LANGUAGES, BuildResult


def _emitted(text: str) -> str:
    if text not in LANGUAGES and not text.endswith(".j2"):
        raise argparse.ArgumentTypeError("must be c, rust, or a template whose name ends in .j2")
    return text


def configure(parser: argparse.ArgumentParser) -> None:
    add_project(parser)
    add = parser.add_argument
    add("--explain", action="store_true", help="say why each module was compiled")
    add("--profile", action="append", default=[], metavar="P", help="keep only what P can run; repeatable")
    add("--require-profile", action="append", default=[], metavar="P", help="fail if P lacks a kernel; repeatable")
    add(
        "--emit",
        action="append",
        default=[],
        type=_emitted,
        metavar="WHAT",
        help="also write c, rust, or your FILE.j2; repeatable",
    )
    add("--prefix", default="", metavar="NAME", help="for emitted symbols (default shadergen)")
    add("--keep-going", action="store_true", help="write the variants that compile, even if others do not")
    add("--check", action="store_true", help="write nothing, and fail if an output is out of date")
    add("--c-files", type=at_least(1), default=0, metavar="N", help="with --emit c: always N module files")
    add("--depfile", nargs="?", const="", metavar="FILE", help="write a depfile (default OUT/manifest.d)")
    add("--watch", action="store_true", help="build again after every save")
    add("--verify", action="store_true", help="with --watch: verify what changed")
    add_device(parser)


def run(args: argparse.Namespace) -> int:
    if args.verify and not args.watch:
        args.usage_error("--verify goes with --watch; otherwise run `shadergen verify`")
    if args.c_files and "c" not in args.emit:
        args.usage_error("--c-files goes with --emit c")
    if args.check and (args.globs or args.watch or args.keep_going or args.depfile is not None):
        args.usage_error("--check compares a whole build, so it takes no GLOB, --watch, --keep-going or --depfile")
    if args.watch:
        from shadergen.cli._watch import watch

        if args.json:
            args.usage_error("--watch never ends, so it cannot print one JSON document")
        return watch(args, build_once)
    build_once(args, CommandProject(args))
    return 0


def build_once(args: argparse.Namespace, project: CommandProject, **options: Any) -> BuildResult:
    started = time.perf_counter()
    flags = ("profile", "require_profile", "emit", "c_files", "prefix", "depfile", "keep_going", "check")
    result = project.update(**{flag: getattr(args, flag) for flag in flags}, **options)
    manifest = project.layout.out / "manifest.json"
    summary = {
        "variants": result.totals.variants,
        "modules": result.totals.modules,
        "compiled": result.compiled,
        "optimized": result.optimized,
        "skipped": result.totals.skipped,
    }
    if args.json:
        warnings = [fields for warning in result.warnings for fields in as_fields(warning, "warning")]
        print_json({**summary, "manifest": str(manifest), "reasons": result.reasons, "warnings": warnings})
        return result
    for name, reason in result.reasons.items() if args.explain else ():
        print(f"{name}: {reason}")
    done = "up to date" if args.check else f"{result.compiled:,} compiled"
    skipped = f", {summary['skipped']:,} skipped" if summary["skipped"] else ""
    print(
        f"{shown(manifest)}: {counted(summary['variants'], 'variant')} in "
        f"{counted(summary['modules'], 'module')}, {done}{skipped} "
        f"({time.perf_counter() - started:.2f} s)",
        flush=True,
    )
    return result
