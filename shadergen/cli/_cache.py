"""shadergen cache"""

import argparse

from shadergen.base.errors import counted
from shadergen.base.files import shared_folder
from shadergen.cli._common import print_json
from shadergen.generate import Cache, parse_size, size_cap


def _size(text: str) -> int:
    try:
        return parse_size(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=["info", "prune", "clear"], default="info")
    parser.add_argument("--max-size", type=_size, metavar="SIZE", help="for prune, such as 500M; default: the cap")


def run(args: argparse.Namespace) -> int:
    cache, cap = Cache(shared_folder()), size_cap()
    keep = 0 if args.action == "clear" else cap if args.max_size is None else args.max_size
    removed = 0 if args.action == "info" else cache.prune(keep)
    sizes = [size for _, size, _ in cache.entries()]
    if args.json:
        print_json(
            {"folder": str(cache.folder), "entries": len(sizes), "bytes": sum(sizes), "cap": cap, "removed": removed}
        )
    else:
        print(
            f"{cache.folder}: {counted(len(sizes), 'file')}, {sum(sizes) / 2**20:.1f} of {cap / 2**20:.0f} MiB", end=""
        )
        print(f"; {removed:,} removed" if args.action != "info" else "")
    return 0
