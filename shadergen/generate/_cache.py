"""The content-addressed compile cache, shared between checkouts.

A text and its flags lead to traces: the includes that were read, and the unoptimised SPIR-V that
came out. That SPIR-V leads to the finished module. Each entry starts with its own checksum, so a
damaged one is a miss.
"""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec

from shadergen.base.errors import BuildError
from shadergen.base.files import sha256, shared_folder, write_atomically
from shadergen.generate._compiler import Compiler
from shadergen.generate._includes import Includes
from shadergen.generate._job import Built, Outcome, Source, Trace
from shadergen.generate._snapshot import Snapshot
from shadergen.generate._stale import generator_identity

T = TypeVar("T")
_TRACES_KEPT = 8


def parse_size(text: str) -> int:
    if not (found := re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([KMG]?)(?:i?B)?\s*", text, re.IGNORECASE)):
        raise ValueError(f"{text!r} is not a size such as 500M or 2G")
    return int(float(found[1]) * 1024 ** " KMG".index(found[2].upper() or " "))


def size_cap() -> int:
    try:
        return parse_size(os.environ.get("SHADERGEN_CACHE_SIZE") or "2G")
    except ValueError as error:
        raise BuildError(f"SHADERGEN_CACHE_SIZE: {error}") from None


@dataclass(frozen=True)
class Cache:
    folder: Path
    salt: str = ""  # the compiler's identity and ours

    @classmethod
    def of(cls, compiler: Compiler, scratch: Path, *, shared: bool) -> "Cache":
        """Without the shared cache, one in `scratch` still spares one build repeated optimising."""
        folder = shared_folder() if shared and not compiler.is_script else scratch
        return cls(folder, compiler.identity + generator_identity())

    def source_key(self, source: Source) -> str:
        """Where the files lie does not matter, unless -g embeds it."""
        placeless = source._replace(
            path="",
            include_dirs=source.relative_include_dirs if source.by_slang else (),  # its traces hold paths, not names
            compiler_paths=source.compiler_paths if source.debug else (),
        )
        return sha256(self.salt.encode() + repr(tuple(placeless[1:])).encode() + source.text)

    def built_key(self, source: Source, unoptimized: bytes) -> str:
        return sha256(
            f"{self.salt} {source.target} {source.optimize} {source.debug} {source.flags}".encode() + unoptimized
        )

    def lookup(self, key: str, source: Source, snapshot: Snapshot) -> Outcome | None:
        for trace in self.read(key, list[Trace]) or ():
            includes = Includes(source, snapshot)
            if includes.replay(trace.includes) and (built := self.built(trace.built_key)):
                return Outcome(built, trace.diagnostics, includes.paths, includes.inputs)
        return None

    def built(self, key: str) -> Built | None:
        return self.read(key, Built)

    def add_trace(self, key: str, trace: Trace) -> None:
        others = [old for old in self.read(key, list[Trace]) or () if old.includes != trace.includes]
        self.write(key, [trace, *others][:_TRACES_KEPT])

    def write(self, key: str, value: object) -> int:
        """Returns the size of the entry."""
        data = msgspec.msgpack.encode(value)
        write_atomically(self._path(key), _checksum(key, data) + data)
        return len(data)

    def _path(self, key: str) -> str:
        return os.path.join(self.folder, "entries", key[:2], key)

    def read(self, key: str, type: type[T]) -> T | None:
        path = self._path(key)
        try:
            with open(path, "rb") as file:
                data = file.read()
        except OSError:
            return None
        with contextlib.suppress(OSError):  # a read-only cache still serves
            os.utime(path)
        return msgspec.msgpack.decode(data[32:], type=type) if data[:32] == _checksum(key, data[32:]) else None

    def entries(self) -> Iterator[tuple[float, int, Path]]:
        """Each entry's time of last use, size and path. What a killed build left half-written counts."""
        for path in self.folder.glob("entries/??/*"):
            if re.match(r"\.?[0-9a-f]{64}", path.name):
                with contextlib.suppress(FileNotFoundError):
                    status = path.stat()
                    yield status.st_mtime, status.st_size, path

    def prune(self, size: int) -> int:
        """Remove the least recently used entries until `size` bytes hold the rest. Returns how many."""
        removed = 0
        for _, entry_size, path in sorted(self.entries(), reverse=True):
            if (size := size - entry_size) < 0:
                path.unlink(missing_ok=True)
                removed += 1
        return removed

    def note_written(self, size: int) -> None:
        """Keep under the cap, walking the cache only after each tenth of it has been written."""
        cap, tally = size_cap(), self.folder / "entries" / "written"
        with contextlib.suppress(OSError, ValueError):
            size += int(tally.read_bytes())
        if size > cap // 10:
            self.prune(cap * 9 // 10)
            size = 0
        write_atomically(tally, b"%d" % size)


def _checksum(key: str, data: bytes) -> bytes:
    return hashlib.sha256(key.encode() + data).digest()
