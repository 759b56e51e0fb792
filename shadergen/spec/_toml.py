"""Reads a TOML file into a typed struct, and points errors at the line of the key."""

import re
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import tomli  # tomllib compiled: three times as fast on a long list of variants

from shadergen.base.errors import BuildError, suggest
from shadergen.base.files import read_text

T = TypeVar("T", bound=msgspec.Struct)


class TomlFile:
    def __init__(self, path: Path, inherits: Path | None = None) -> None:
        self.path, self._inherits = path, inherits
        self.text = read_text(path, BuildError)

    @cached_property
    def data(self) -> dict[str, Any]:
        try:
            return tomli.loads(self.text)
        except (tomli.TOMLDecodeError, RecursionError) as error:
            place = re.search(r" \(at line (\d+), column \d+\)", str(error))
            message = str(error).replace(place[0], "") if place else str(error)
            raise self._at(f"not valid TOML: {message}", int(place[1]) if place else None, None) from None

    def convert(self, data: object, type: type[T], *under: str | int) -> T:
        """`data`, which stands at the keys `under`, as `type`."""
        if isinstance(data, dict):
            for key in data:
                if key not in type.__struct_fields__:
                    where = f" in [{_dotted(under)}]" if under else ""
                    hint = suggest(key, type.__struct_fields__)
                    raise self.error(f"unknown key {key!r}{where}", *under, key, hint=hint)
        try:
            return msgspec.convert(data, type)
        except msgspec.ValidationError as error:
            problem, _, place = str(error).partition(" - at `$")
            keys = (*under, *re.findall(r"\.(\w+)", place))
            problem = problem.replace("`object`", "a table").replace(" | null", "")
            raise self.error(f"{_dotted(keys)}: {problem[0].lower()}{problem[1:]}", *keys) from None

    def error(self, message: str, *keys: str | int, hint: str | None = None) -> BuildError:
        """An error at the last of `keys`, each looked for from where the one before it stands.

        A number picks one entry of the array of tables that the key before it names.
        """
        code = re.sub(r"(?m)^[ \t]*#.*$", "", self.text)
        at, line = 0, None
        word = ""
        for key in keys:
            if isinstance(key, int):
                headers = list(re.finditer(rf"(?m)^[ \t]*\[\[[^\]\n]*\b{word}[\"' \t]*\]\]", code))
                entries = headers or _inline_tables(code, at)
                if key < len(entries):
                    at = entries[key].end()
                    line = code.count("\n", 0, at) + 1
                continue
            word = re.escape(key)
            as_key = re.compile(rf"(?<![\w-]){word}[\"']?[ \t]*[=.\]]").search(code, at)
            if found := as_key or re.compile(word).search(code, at):
                at = found.start()
                line = code.count("\n", 0, at) + 1
        if (
            line is None
            and self._inherits
            and (inherited := TomlFile(self._inherits).error(message, *keys, hint=hint)).line
        ):
            return inherited
        return self._at(message, line, hint)

    def _at(self, message: str, line: int | None, hint: str | None) -> BuildError:
        source = self.text.split("\n")[line - 1] if line else None
        return BuildError(message, path=self.path, line=line, source=source, hint=hint)


def _dotted(keys: tuple[str | int, ...]) -> str:
    return ".".join(key for key in keys if isinstance(key, str))


def _inline_tables(code: str, start: int) -> list[re.Match[str]]:
    """The opening brace of each outermost inline table from `start` on."""
    found, depth = [], 0
    for token in re.compile(r"""[{}]|"(?:\\.|[^"\\])*"|'[^']*'""").finditer(code, start):
        found += [token] * (token[0] == "{" and not depth)
        depth += (token[0] == "{") - (token[0] == "}")
    return found
