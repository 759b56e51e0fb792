"""A project: where its kernels are, where output goes, and the defaults for its kernel files."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from shadergen._errors import BuildError, shown
from shadergen._files import sha256, user_cache
from shadergen.spec._toml import TomlFile

_NOT_KERNELS = {"shadergen.toml", "pyproject.toml", "Cargo.toml"}


class Defaults(msgspec.Struct, frozen=True):
    """The kernel keys that a project file may also give."""

    target: str = "vulkan1.1"
    spirv: str | None = None
    optimize: bool | str = True
    no_optimize: str | None = None
    debug: bool = False
    warnings_as_errors: bool = False
    optional: bool | str = False
    forbid: list[str] | dict[str, str] = []
    defines: dict[str, bool | int | float | str] = {}
    include_dirs: list[str] = []
    name: str | None = None
    where: list[str] | str = []


class _ProjectFile(Defaults, frozen=True):
    source: str = "templates"
    out: str = "build"


@dataclass(frozen=True)
class Project:
    root: Path
    source: Path
    out: Path
    include_dirs: tuple[Path, ...] = ()
    defaults: dict[str, Any] = field(default_factory=dict)
    file: Path | None = None

    def walk(self) -> Iterator[tuple[str, list[str]]]:
        """Each folder that may hold kernels, once however it is linked, with its files."""
        seen = {os.path.realpath(self.out)} - {os.path.realpath(self.source)}
        for folder, folders, files in os.walk(self.source, followlinks=True):
            new = (real := os.path.realpath(folder)) not in seen
            folders[:] = sorted(name for name in folders if new and name[0] != ".")
            if new:
                seen.add(real)
                yield folder, files

    def kernel_files(self) -> dict[str, Path]:
        if not self.source.is_dir():
            hint = "name it with --source DIR, start a project with `shadergen init`, or try --builtin"
            raise BuildError(f"there is no source folder {shown(self.source)}", hint=hint)
        found: dict[str, Path] = {}
        for folder, files in self.walk():
            for file in sorted(files):
                if file.endswith(".toml") and file[0] != "." and file not in _NOT_KERNELS:
                    path = Path(folder, file)
                    if (other := found.setdefault(path.stem, path)) != path:
                        message = f"two kernels are named {path.stem!r}; the other is {shown(other)}"
                        raise BuildError(message, path=path, hint="rename one of them")
        if not found:
            hint = "a kernel is NAME.toml beside NAME.comp.j2; `shadergen init` writes one"
            raise BuildError(f"there are no kernel files under {shown(self.source)}", hint=hint)
        return dict(sorted(found.items()))


def absolute(path: str | Path) -> Path:
    return Path(os.path.abspath(path))


def find_project(source: Path | None = None, out: Path | None = None) -> Project:
    """The project that holds `source`, or else the working folder. The arguments override its file."""
    start = absolute(source or ".")
    for folder in (start, *start.parents):
        if found := _project_file(folder):
            file, data, under = found
            config = file.convert(data, _ProjectFile, *under)
            return Project(
                folder,
                absolute(source or folder / config.source),
                absolute(out or folder / config.out),
                tuple(absolute(folder / name) for name in config.include_dirs),
                {key: value for key, value in data.items() if key not in ("source", "out", "include_dirs")},
                file.path,
            )
    return Project(Path.cwd(), absolute(source or "templates"), absolute(out or "build"))


def _project_file(folder: Path) -> tuple[TomlFile, dict[str, Any], tuple[str, ...]] | None:
    if (folder / "shadergen.toml").is_file():
        file = TomlFile(folder / "shadergen.toml")
        return file, file.data, ()
    if (folder / "pyproject.toml").is_file():
        file = TomlFile(folder / "pyproject.toml")
        if "shadergen" in file.text and isinstance(tools := file.data.get("tool"), dict) and "shadergen" in tools:
            return file, tools["shadergen"], ("tool", "shadergen")
    return None


def builtin_project(out: Path | None = None) -> Project:
    """The bundled kernels. They build into the user's cache, one folder for each installed copy."""
    package = Path(__file__).parents[1]
    source = package / "templates" if (package / "templates").is_dir() else package.parent / "templates"
    default = user_cache() / "builtin" / sha256(os.fsencode(source))[:12]
    return Project(source, source, absolute(out or default))
