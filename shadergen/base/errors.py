"""The errors that we raise on purpose. Each says where, what, and what to do next."""

import os
from collections.abc import Iterable
from pathlib import Path


class ShadergenError(Exception):
    """The root of every error. `path`, `line` and `source` (that line's text) say where, if known."""

    def __init__(
        self,
        message: str,
        *,
        path: str | Path | None = None,
        line: int | None = None,
        source: str | None = None,
        hint: str | None = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.path = path
        self.line = line
        self.source = source
        self.hint = hint

    def __str__(self) -> str:
        return formatted(self) if self.path else _body(self)


class BuildError(ShadergenError):
    """A fault in a project file, kernel file, template or shader."""


class ManifestError(ShadergenError):
    """A manifest, module or tuning file that cannot be trusted."""


class ToolchainError(ShadergenError):
    """The compiler or the CPU driver cannot be found, fetched or loaded."""


class DeviceError(ShadergenError):
    """Vulkan is missing, failed, or was used after being closed."""


class SelectionError(ShadergenError):
    """No variant matches the request and fits the device."""


class ArgumentError(ShadergenError):
    """A kernel or an op was called with an argument that it cannot take."""


class ManyErrors(BuildError):
    """Several distinct faults of one build. The attributes are those of the first."""

    errors: list[ShadergenError]

    @classmethod
    def of(cls, errors: list[ShadergenError]) -> "ManyErrors":
        many = cls(errors[0].message)
        vars(many).update(vars(errors[0]), errors=errors)
        return many


def formatted(error: ShadergenError, severity: str = "error") -> str:
    """The error as a compiler would print it."""
    if isinstance(error, ManyErrors):
        return "\n".join(formatted(one, severity) for one in error.errors)
    if error.path is None:
        return f"{severity}: {_body(error)}"
    line = f":{error.line}" if error.line else ""
    return f"{shown(error.path)}{line}: {severity}: {_body(error)}"


def as_fields(error: ShadergenError, severity: str = "error") -> list[dict[str, object]]:
    """Each of the errors that it stands for, for JSON."""
    return [
        {"severity": severity, "file": e.path and shown(e.path), "line": e.line, "message": e.message}
        | {"source": e.source, "hint": e.hint}
        for e in (error.errors if isinstance(error, ManyErrors) else [error])
    ]


def _body(error: ShadergenError) -> str:
    lines = [error.message]
    if error.source is not None:
        lines.append(f"{error.line:5} | {error.source.rstrip()[:200]}")
    if error.hint:
        lines += [f"  {part}" for part in error.hint.splitlines()]
    return "\n".join(lines)


def shown(path: str | Path) -> str:
    """A path as the user would type it: relative if it lies under the working folder."""
    path, here = Path(os.path.abspath(path)), Path.cwd()
    return str(path.relative_to(here) if path.is_relative_to(here) else path)


def suggest(word: str, known: Iterable[str]) -> str:
    """A hint for a name that is not among `known`."""
    import difflib

    names = {name.lower(): name for name in known}
    if close := difflib.get_close_matches(word.lower(), names, n=3):
        return "did you mean " + " or ".join(repr(names[name]) for name in close) + "?"
    return "known: " + (listed(names.values()) or "none")


def listed(names: Iterable[object], limit: int = 12) -> str:
    texts = [str(name) for name in names]
    return ", ".join(texts[:limit]) + (f" and {len(texts) - limit} more" if len(texts) > limit else "")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
