"""`build --check`: compares what a build would write with what the output folder holds."""

import os
import subprocess
from collections.abc import Collection, Mapping
from pathlib import Path

from shadergen.base.errors import BuildError, counted, shown
from shadergen.generate._output import Output

_SHOWN = 20


def require_up_to_date(output: Output, files: Mapping[str, str]) -> None:
    """`files` has the hash of each file that the build would leave there."""
    missing = {name for name in files if not os.path.exists(output.folder / name)}
    faults = {name: "differs" for name in files.keys() - missing if not output.holds(name, files[name])}
    # A project may check in only some outputs. If none is there, though, nothing would have been checked.
    ignored = _ignored_by_git(output.folder, missing) if 0 < len(missing) < len(files) else set()
    faults |= dict.fromkeys(missing - ignored, "is missing")
    faults |= dict.fromkeys(output.written_files() - files.keys(), "would not be written by this build")
    if faults:
        names = sorted(faults, key=lambda name: (name.startswith("modules/"), name))
        lines = [f"{shown(output.folder / name)} {faults[name]}" for name in names[:_SHOWN]]
        lines += [f"and {len(names) - _SHOWN:,} more"] * (len(names) > _SHOWN)
        lines.append("run the same command without --check; give both the same --emit and --profile")
        raise BuildError(f"{counted(len(faults), 'output')} out of date", hint="\n".join(lines))


def _ignored_by_git(folder: Path, names: Collection[str]) -> set[str]:
    command, listed = ["git", "check-ignore", "-z", "--stdin"], os.fsencode("\0".join(names))
    try:
        return set(
            os.fsdecode(subprocess.run(command, cwd=folder, input=listed, capture_output=True).stdout).split("\0")
        )
    except FileNotFoundError:  # there is no git
        return set()
