"""Dispatches to a command, and turns errors into messages and exit codes."""

import argparse
import gc
import importlib
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from shadergen import __version__
from shadergen.base.errors import ShadergenError, as_fields, formatted, shown, suggest

# A command's module is imported only when it runs, which keeps the quick ones quick.
COMMANDS = {
    "build": "compile every variant and write the manifest",
    "list-variants": "list the variants, and which of them a device would run",
    "show": "print a variant's GLSL, disassembly or interface",
    "verify": "run every variant's cases, on a device or emulated",
    "run": "run any Vulkan program on an emulated GPU, and check its shaders",
    "cases": "write a first cases file for a kernel, from its interface",
    "report": "merge results into one HTML page, JUnit file or SARIF file",
    "bench": "time variants on a device",
    "tune": "find the fastest variants on a device, for the runtime to use",
    "analyze": "show a driver's registers, spills and assembly, with or without its GPU",
    "init": "start a project with one kernel",
    "import": "turn glslc, glslangValidator or slangc commands into a project",
    "doctor": "show the toolchain and devices, and what to do about any that is missing",
    "toolchain": "fetch the pinned compiler and CPU driver ahead of time",
    "cache": "inspect or prune the compile cache",
}
_INTERNAL_ERROR, _INTERRUPTED = 70, 130
_ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000


class _PrintCMakeFolder(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object) -> None:
        print(Path(__file__).parents[1] / "cmake")
        parser.exit()


def parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="shadergen",
        usage="shadergen COMMAND [options]",
        description="Builds, verifies and tunes Vulkan compute shader variants.",
        epilog="commands:\n" + "\n".join(f"  {name:15}{summary}" for name, summary in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"shadergen {__version__}")
    parser.add_argument("--cmake-dir", action=_PrintCMakeFolder, nargs=0, help="print where the CMake package is")
    parser.add_argument("command", metavar="COMMAND", help="see `shadergen COMMAND --help`")
    name = parser.parse_args(argv[:1]).command
    if name not in COMMANDS:
        parser.error(f"unknown command {name!r}; {suggest(name, COMMANDS)}")
    module = importlib.import_module(f"shadergen.cli._{name.replace('-', '_')}")
    # No abbreviations: each one that worked would be a promise, broken by the next flag.
    command = argparse.ArgumentParser(f"shadergen {name}", description=COMMANDS[name], allow_abbrev=False)
    command.add_argument("--json", action="store_true", help="print one JSON document and nothing else")
    command.set_defaults(run=module.run, usage_error=command.error)
    module.configure(command)
    # A program's own arguments are not ours to read.
    end = argv.index("--") if name == "run" and "--" in argv else len(argv)
    args = command.parse_intermixed_args(argv[1:end])
    if end < len(argv):
        args.command += argv[end + 1 :]
    return args


def program() -> int:
    """`main` for a process that ends with it. It spares quick commands most of Python's garbage collection."""
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    status = main()
    gc.freeze()
    return status


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # the locale may lack a character of the user's text
    args = parse(sys.argv[1:] if argv is None else argv)
    try:
        try:
            status: int = args.run(args)
            sys.stdout.flush()
            return status
        except BrokenPipeError:  # as in `shadergen list-variants | head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 1
        except OSError as error:
            place = f": {shown(error.filename2 or error.filename)}" if error.filename else ""
            raise ShadergenError(f"{error.strerror or error}{place}") from None
    except ShadergenError as error:
        print(formatted(error), file=sys.stderr)
        if args.json:
            from shadergen.cli._common import print_json

            print_json({"error": formatted(error), "errors": as_fields(error)})
        return 1
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return _INTERRUPTED
    except Exception:
        import traceback

        traceback.print_exc()
        print("This is a bug in shadergen, not in your files. Please report it.", file=sys.stderr)
        return _INTERNAL_ERROR
