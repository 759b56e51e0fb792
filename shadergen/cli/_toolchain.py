"""shadergen toolchain install"""

import argparse

from shadergen import toolchain
from shadergen.cli._common import print_json


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=["install"])
    parser.add_argument("--force", action="store_true", help="install again, to repair a damaged copy")
    parser.add_argument("--mirror", metavar="URL", help=f"a copy of conda-forge; default: ${toolchain.MIRROR}")


def run(args: argparse.Namespace) -> int:
    prefixes = {
        p.name: str(p.install(again=args.force, mirror=args.mirror)) for p in (toolchain.COMPILER, toolchain.CPU_DRIVER)
    }
    if args.json:
        print_json(prefixes)
    else:
        print("\n".join(f"{name}: {prefix}" for name, prefix in prefixes.items()))
    return 0
