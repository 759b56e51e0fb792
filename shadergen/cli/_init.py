"""shadergen init"""

import argparse
from pathlib import Path

from shadergen.base.errors import shown
from shadergen.base.files import write_new
from shadergen.cli._common import print_json
from shadergen.spec import schemas

_PROJECT_FILE = b'#:schema .shadergen/project.schema.json\nsource = "templates"\nout = "build"\n'


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", type=Path, default=Path(), help="default: the working folder")


def run(args: argparse.Namespace) -> int:
    starter = sorted(Path(__file__).with_name("starter").glob("scale.*"))
    files = {args.folder / "shadergen.toml": _PROJECT_FILE}
    files |= {args.folder / "templates" / path.name: path.read_bytes() for path in starter}
    files |= {args.folder / ".shadergen" / name: data for name, data in schemas().items()}
    write_new(files, hint="start the project in another folder: shadergen init DIR")
    if args.json:
        print_json({"written": [str(path) for path in files]})
    else:
        print("\n".join(f"wrote {shown(path)}" for path in files))
        print(f"next, in {shown(args.folder)}: shadergen verify" if args.folder != Path() else "next: shadergen verify")
    return 0
