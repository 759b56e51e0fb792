"""Tells Make or Ninja what a build read."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from shadergen._errors import shown
from shadergen.spec import ProjectLayout


def depfile_text(project: ProjectLayout, inputs: Mapping[str, bool]) -> bytes:
    """Folders stand for the files that are not there yet: a new kernel, or an include that shadows one."""
    files = {path for path, exists in inputs.items() if exists} | ({str(project.file)} if project.file else set())
    folders = {os.path.dirname(path) for path, exists in inputs.items() if not exists}
    folders = {folder for folder in folders | {folder for folder, _ in project.walk()} if os.path.isdir(folder)}
    needs = [_escaped(path) for path in (*sorted(files), *sorted(folders))]
    # The target is relative, as Make and Ninja match it with their own by its spelling.
    rule = " \\\n  ".join([_escaped(shown(project.out / "manifest.json")) + ":", *needs])
    # The empty rules let Make go on when one of the files has been deleted.
    return os.fsencode("\n".join([rule, *(f"{need}:" for need in needs), ""]))


def _escaped(path: str | Path) -> str:
    text = re.sub(r"(\\*) ", r"\1\1\\ ", Path(path).as_posix())
    return re.sub(r"#|(?<!^[A-Za-z]):", r"\\\g<0>", text).replace("$", "$$")
