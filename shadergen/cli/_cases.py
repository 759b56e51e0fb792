"""shadergen cases"""

import argparse

from shadergen.arguments import unrunnable
from shadergen.base.errors import SelectionError, shown, suggest
from shadergen.base.files import write_new
from shadergen.cli._common import CommandProject, add_project, print_json
from shadergen.spec import cases_file
from shadergen.verify import first_cases_file


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("kernel", metavar="KERNEL", help="the kernel's name")
    add_project(parser, globs=False)


def run(args: argparse.Namespace) -> int:
    project = CommandProject(args)
    files = project.layout.kernel_files()
    if args.kernel not in files:
        raise SelectionError(
            f"no kernel is named {args.kernel!r}",
            hint=f"a cases file serves a whole kernel; {suggest(args.kernel, files)}",
        )
    project.globs = [args.kernel]
    manifest = project.update().manifest
    reasons = {v.name: unrunnable(manifest, v) for v in manifest.variants if v.kernel == args.kernel}
    if all(reasons.values()):
        raise SelectionError(
            f"no variant of {args.kernel} can be run: {next(iter(reasons.values()), 'none was built')}"
        )
    text = first_cases_file(
        manifest, project.layout.out, [v for v in manifest.variants if reasons.get(v.name, "absent") is None]
    )
    path = cases_file(files[args.kernel])
    write_new({path: text.encode()}, hint="move it aside first")
    if args.json:
        print_json({"written": [str(path)]})
    else:
        print(f"wrote {shown(path)}\nnext: put your host's values in it, then: shadergen verify {args.kernel}")
    return 0
