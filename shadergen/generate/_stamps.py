"""Remembers the hashes of a large build's outputs, and of the compiler, so that the next build need not read them.

A hash stands while a file keeps its inode, size and times. One of those is the time of the last change of any kind,
which no tool can set back. Windows does not report it, so there every file is read. Sources are always read.
"""

import contextlib
import os
from pathlib import Path

import msgspec

from shadergen._files import file_sha256, sha256, shared_folder, write_atomically

_FEWEST = 200  # fewer files are as quickly read


class Stamps:
    """They lie in the shared cache, as they would make two builds' output folders differ."""

    def __init__(self, out: Path | None = None) -> None:
        key = sha256(b"stamps " + os.fsencode(out or ""))
        self._file = shared_folder().joinpath("entries", key[:2], key) if out and os.name == "posix" else None
        self._known: dict[str, str] = {}
        self._seen: dict[str, tuple[str, int]] = {}
        if self._file:
            with contextlib.suppress(OSError, msgspec.DecodeError, UnicodeDecodeError):
                self._known = msgspec.json.decode(self._file.read_bytes(), type=dict[str, str])

    def _stamp(self, path: str | Path) -> tuple[str, int]:
        s = os.stat(path)
        return f"{s.st_ino} {s.st_size} {s.st_mtime_ns} {s.st_ctime_ns}", s.st_ctime_ns

    def note(self, path: str, digest: str) -> None:
        """For a file that was written just now."""
        stamp, changed = self._stamp(path)
        self._seen[stamp] = digest, changed

    def file_sha256(self, path: str) -> str | None:
        """None if no file is there."""
        try:
            stamp, changed = self._stamp(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        if digest := self._known.get(stamp) or file_sha256(path):
            self._seen[stamp] = digest, changed
        return digest

    def save(self, newest: Path) -> None:
        """A file as new as `newest`, written just now, could change again within the same tick of the clock."""
        if self._file and len(self._seen) >= _FEWEST:
            with contextlib.suppress(OSError):
                now = newest.stat().st_ctime_ns
                settled = {stamp: digest for stamp, (digest, changed) in self._seen.items() if changed < now}
                write_atomically(self._file, msgspec.json.encode(settled))
