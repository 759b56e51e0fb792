"""The layout of a project: where its kernels are, where output goes, and the defaults for its kernel files."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

import msgspec

from shadergen.base.errors import BuildError, shown, suggest
from shadergen.base.files import sha256, user_cache
from shadergen.manifest import Allow, FindingKind
from shadergen.spec._toml import TomlFile

_NOT_KERNELS = {"shadergen.toml", "pyproject.toml", "Cargo.toml"}
_LAYOUT_KEYS = ("source", "out", "include_dirs", "emit", "glslc")  # the project file's others are defaults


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
    preamble: str | None = None
    std: str | None = None
    nan_clamp: bool = False
    preserve_bindings: bool = False
    auto_bind_uniforms: bool = False
    hlsl_compiler: str = "slang"
    hlsl_iomap: bool = False
    hlsl_offsets: bool = False
    hlsl_16bit_types: bool = False
    slang_flags: list[str] = []
    output_format: str = "bin"
    constants: dict[str, Any] = {}
    robust: bool = False
    widths: list[int] = []
    allow: list[dict[str, Any]] = []


class ProjectFile(Defaults, frozen=True):
    source: str = "templates"
    out: str = "build"
    emit: list[str] = []
    glslc: str | None = None


def read_allows(file: TomlFile, entries: list[dict[str, Any]], *under: str) -> list[Allow]:
    allows = []
    for number, entry in enumerate(entries):
        place: tuple[str | int, ...] = (*under, "allow", number)
        if (kind := entry.get("kind")) not in get_args(FindingKind):
            message = f"{kind!r} is not a kind of finding" if kind else "[[allow]] needs a kind"
            raise file.error(message, *place, "kind", hint=suggest(str(kind or ""), get_args(FindingKind)))
        if not str(entry.get("reason", "")).strip():
            raise file.error("[[allow]] needs a reason", *place, hint='say why the finding is harmless: reason = "..."')
        allows.append(file.convert(entry, Allow, *place))
    return allows


@dataclass(frozen=True)
class ProjectLayout:
    root: Path
    source: Path
    out: Path
    include_dirs: tuple[Path, ...] = ()
    defaults: dict[str, Any] = field(default_factory=dict)
    file: Path | None = None
    emit: tuple[str, ...] = ()  # languages, and the paths of templates
    glslc: str | None = None  # a path, or "pinned"

    def walk(self) -> Iterator[tuple[str, list[str]]]:
        """Each folder that may hold kernels, once however it is linked, with its files."""
        seen = {os.path.realpath(self.out)} - {os.path.realpath(self.source)}
        for folder, folders, files in os.walk(self.source, onerror=_refuse_unreadable, followlinks=True):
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


def project_allows(layout: ProjectLayout) -> list[Allow]:
    """Those of the project file itself, which has been checked."""
    return msgspec.convert(layout.defaults.get("allow", []), list[Allow])


def _refuse_unreadable(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError | NotADirectoryError):
        hint = "it may hold kernels: make it readable, or move it out of the source folder"
        raise BuildError(f"cannot read the folder: {error.strerror}", path=error.filename, hint=hint)


def absolute(path: str | Path) -> Path:
    return Path(os.path.abspath(path))


def glslc_path(name: str, folder: Path) -> str:
    """A name with no folder is looked for on PATH first."""
    import shutil

    if name == "pinned":
        return name
    return str(absolute(folder / ((not os.path.dirname(name) and shutil.which(name)) or name)))


def find_layout(source: Path | None = None, out: Path | None = None, root: Path | None = None) -> ProjectLayout:
    """The project that holds `source`, or else `root`, or else the working folder. The arguments override its file."""
    root = absolute(root or ".")
    start = absolute(source or root)
    for folder in (start, *start.parents):
        if found := _project_file(folder):
            file, data, under = found
            config = file.convert(data, ProjectFile, *under)
            read_allows(file, config.allow, *under)
            return ProjectLayout(
                folder,
                absolute(source or folder / config.source),
                absolute(out or folder / config.out),
                tuple(absolute(folder / name) for name in config.include_dirs),
                {key: value for key, value in data.items() if key not in _LAYOUT_KEYS},
                file.path,
                tuple(name if "." not in name else str(absolute(folder / name)) for name in config.emit),
                config.glslc and glslc_path(config.glslc, folder),
            )
    return ProjectLayout(root, absolute(source or root / "templates"), absolute(out or root / "build"))


def _project_file(folder: Path) -> tuple[TomlFile, dict[str, Any], tuple[str, ...]] | None:
    if (folder / "shadergen.toml").is_file():
        file = TomlFile(folder / "shadergen.toml")
        return file, file.data, ()
    if (folder / "pyproject.toml").is_file():
        file = TomlFile(folder / "pyproject.toml")
        if "shadergen" in file.text and isinstance(tools := file.data.get("tool"), dict) and "shadergen" in tools:
            return file, tools["shadergen"], ("tool", "shadergen")
    return None


def builtin_layout(out: Path | None = None) -> ProjectLayout:
    """The bundled kernels. They build into the user's cache, one folder for each installed copy."""
    package = Path(__file__).parents[1]
    source = package / "templates" if (package / "templates").is_dir() else package.parent / "templates"
    default = user_cache() / "builtin" / sha256(os.fsencode(source))[:12]
    return ProjectLayout(source, source, absolute(out or default))
