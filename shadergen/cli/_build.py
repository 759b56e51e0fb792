"""shadergen build"""

import argparse
import time
from pathlib import Path
from typing import Any

from shadergen._errors import shown
from shadergen._files import write_atomically
from shadergen.cli._common import add_device, add_project, at_least, counted, print_json, project_of, update
from shadergen.generate._build import Result
from shadergen.generate._depfile import depfile
from shadergen.generate._emit import LANGUAGES
from shadergen.spec._project import Project


def configure(parser: argparse.ArgumentParser) -> None:
    add_project(parser)
    add = parser.add_argument
    add("--explain", action="store_true", help="say why each module was compiled")
    add("--profile", action="append", default=[], metavar="P", help="keep only what P can run; repeatable")
    add("--require-profile", action="append", default=[], metavar="P", help="fail if P lacks a kernel; repeatable")
    add("--emit", action="append", default=[], choices=LANGUAGES, help="also write the build as source")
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
    if args.watch:
        from shadergen.cli._watch import watch

        if args.json:
            args.usage_error("--watch never ends, so it cannot print one JSON document")
        return watch(args, build_once)
    build_once(args, project_of(args))
    return 0


def build_once(args: argparse.Namespace, project: Project, **settings: Any) -> Result:
    started = time.perf_counter()
    profiles, required = [], []
    if args.profile or args.require_profile:
        from shadergen.targets._profile import read_profile

        profiles, required = list(map(read_profile, args.profile)), list(map(read_profile, args.require_profile))
    emit = {language: args.c_files if language == "c" else 0 for language in args.emit}
    result = update(args, project, profiles=profiles, required=required, emit=emit, **settings)
    if args.depfile is not None:
        write_atomically(Path(args.depfile or project.out / "manifest.d"), depfile(project, result.inputs))
    summary = {
        "variants": len(result.variants),
        "modules": len({variant.sha256 for variant in result.variants}),
        "compiled": result.compiled,
        "optimized": result.optimized,
        "skipped": len(result.manifest.skipped),
    }
    if args.json:
        print_json({**summary, "manifest": str(project.out / "manifest.json"), "reasons": result.reasons})
        return result
    for name, reason in result.reasons.items() if args.explain else ():
        print(f"{name}: {reason}")
    skipped = f", {summary['skipped']:,} skipped" if summary["skipped"] else ""
    print(
        f"{shown(project.out / 'manifest.json')}: {counted(summary['variants'], 'variant')} in "
        f"{counted(summary['modules'], 'module')}, {result.compiled:,} compiled{skipped} "
        f"({time.perf_counter() - started:.2f} s)",
        flush=True,
    )
    return result
