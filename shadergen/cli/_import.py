"""shadergen import"""

import argparse
import sys
from collections import Counter
from pathlib import Path

import tomli_w

from shadergen.base.errors import BuildError, counted, formatted, listed, shown
from shadergen.base.files import relative_path, write_atomically, write_new
from shadergen.cli._common import print_json
from shadergen.importer import convert, read_commands
from shadergen.spec import absolute

_INSTEAD = {
    "glslangValidator": "not glslc",
    "slangc": "whose optimiser is not ours",
    "spirv-opt": "for which the key `optimize` now stands",
}


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="a build log, such as make -n prints, or a compile_commands.json")
    add("--directory", type=Path, default=Path(), metavar="DIR", help="where the commands ran (default: here)")
    add("--source", type=Path, default=Path("kernels"), metavar="DIR", help="for the kernel files (default kernels)")
    add("--out", type=Path, default=Path("build"), metavar="DIR", help="the project's output folder (default build)")
    add("--force", action="store_true", help="replace files that are already there")


def run(args: argparse.Namespace) -> int:
    log = read_commands(args.file, absolute(args.directory))
    commands, others = log.commands, log.other_lines
    for left_out in log.left_out:
        print(formatted(left_out, "warning"), file=sys.stderr)
    if not commands:
        hint = "a quiet build hides them: try make -nB, make VERBOSE=1 or ninja -t commands"
        raise BuildError(
            f"none of its {counted(others, 'line')} is a glslc command, or one of glslangValidator or slangc",
            path=args.file,
            hint=hint,
        )
    kernels, variants = convert(commands, absolute(args.source))
    project = {key: relative_path(getattr(args, key), ".") for key in ("source", "out")}
    files = {**kernels, Path("shadergen.toml"): tomli_w.dumps(project).encode()}
    if args.force:
        for path, data in files.items():
            write_atomically(path, data)
    else:
        write_new(files, hint="pass --force to replace them")
    if left := sorted(set(absolute(args.source).glob("*.toml")) - set(map(absolute, files))):
        print(
            f"warning: these kernel files are not from this log, and are built too: {listed(map(shown, left))}",
            file=sys.stderr,
        )
    for tool, count in Counter(tool for command in commands for tool in command.unlike).items():
        print(
            f"note: {counted(count, 'command')} ran {tool}, {_INSTEAD[tool]}, so the bytes may differ", file=sys.stderr
        )
    if not all(command.writes_output for command in commands):
        print("note: the headers that --vn wrote are not written; see `shadergen build --emit`", file=sys.stderr)
    if args.json:
        print_json({"commands": len(commands), "variants": variants, "kernels": len(kernels), "other_lines": others})
    else:
        print(f"wrote shadergen.toml and {counted(len(kernels), 'kernel file')} in {shown(args.source)}")
        print(
            f"{counted(variants, 'variant')} from {counted(len(commands), 'command')}; "
            f"{counted(others, 'other line')} passed over"
        )
        print("next: shadergen build")
    return 0
