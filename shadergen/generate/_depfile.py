"""Tells Make or Ninja what a build read."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from shadergen.base.errors import BuildError, shown
from shadergen.base.files import relative_path, write_atomically
from shadergen.spec import ProjectLayout

# No spelling of these suits both Make and Ninja.
_UNWRITABLE = re.compile(r"""[=;%'&|*?"<>^`\t\r\n]""")


def write_depfile(path: Path, project: ProjectLayout, inputs: Mapping[str, bool]) -> None:
    """Folders stand for what is not there yet (a kernel, a project file, an include that shadows one) and for links."""
    present = {name for name, exists in inputs.items() if exists} | ({str(project.file)} if project.file else set())
    folders = {os.path.dirname(name) for name, exists in inputs.items() if not exists}
    folders |= {folder for folder, _ in project.walk()} | (set() if project.file else {str(project.root)})
    steps = (
        {step for name in inputs for step in (Path(name), *Path(name).parents)}
        - set(project.root.parents)
        - {project.root}
    )
    folders |= {str(step.parent) for step in steps if step.is_symlink()}
    # Ninja would cancel `..` against the name before it, even if that is a link.
    named = (*sorted(present), *sorted(filter(os.path.isdir, folders)))
    paths = list(dict.fromkeys(os.path.realpath(name) if ".." in Path(name).parts else name for name in named))
    needs, manifest = list(map(_escaped, paths)), project.out / "manifest.json"
    # The target is relative, as Make and Ninja match it with their own by its spelling.
    rule = " \\\n  ".join([_escaped(shown(manifest)) + ":", *needs])
    # The empty rules let Make go on when one of the files has been deleted.
    write_atomically(path, os.fsencode("\n".join([rule, *(f"{need}:" for need in needs), ""])))
    if any(os.stat(name).st_mtime_ns > manifest.stat().st_mtime_ns for name in paths):
        manifest.touch()  # it is up to date, and would otherwise be built again every time


def _escaped(path: str | Path) -> str:
    if _UNWRITABLE.search(str(path)):  # the character may lie above the working folder
        path = relative_path(path, ".")
    if found := _UNWRITABLE.search(str(path)):
        message = f"a depfile cannot name {str(path)!r}: Make or Ninja would misread its {found[0]!r}"
        raise BuildError(message, hint="rename it, or leave out --depfile and run shadergen on every build")
    text = re.sub(r"(\\*) ", r"\1\1\\ ", Path(path).as_posix())
    return re.sub(r"#|(?<!^[A-Za-z]):", r"\\\g<0>", text).replace("$", "$$")
