"""Remembers the hashes of a large build's outputs, and of the compiler, so that the next build need not read them.

A file's stamp is its inode, size, mtime and ctime, and a hash is trusted while the stamp stays the same. Every write
moves ctime, and no tool can set it back. Windows does not report it, so there every file is read. Sources are always
read.
"""

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path

import msgspec

from shadergen.base.files import file_sha256, sha256, shared_folder, write_atomically

_MIN_FILES = 200  # fewer are as quickly read
_MIN_BYTES = 24 << 20  # unless one is as large as Slang's library
_CHECKSUM = "checksum"  # the key of the hash of the other entries


class Stamps:
    """The hashes for the output folder `out`. Without one, nothing is remembered.

    They are an entry of the shared cache. In the output folder they would make two builds of one project differ.
    """

    def __init__(self, out: Path | None = None) -> None:
        self._file: Path | None = None
        if out and os.name == "posix":
            key = sha256(b"stamps " + os.fsencode(out))
            self._file = shared_folder().joinpath("entries", key[:2], key)
        self._known = _read(self._file) if self._file else {}  # by stamp: the hash that the last build saved
        self._seen: dict[str, tuple[str, int]] = {}  # by stamp: the hash and ctime that this build found
        self._saw_large_file = False

    def note(self, path: str, digest: str) -> None:
        """Records the hash of a file that was written just now."""
        stamp, ctime = _stamp(path)
        self._seen[stamp] = digest, ctime

    def file_sha256(self, path: str) -> str | None:
        """None if no file is there."""
        try:
            stamp, ctime = _stamp(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        if digest := self._known.get(stamp) or file_sha256(path):
            self._seen[stamp] = digest, ctime
            self._saw_large_file |= int(stamp.split()[1]) >= _MIN_BYTES
        return digest

    def differing(self, folder: Path, digests: Mapping[str, str]) -> list[str]:
        """Those of these files that are not known to have these hashes. It is the quick way to ask about thousands."""
        known, prefix = self._known.get, f"{folder}/"
        with contextlib.suppress(OSError):
            return [name for name, digest in digests.items() if known(_stamp(prefix + name)[0]) != digest]
        return list(digests)

    def save(self, newest: Path) -> None:
        """`newest` is a file written just now, which tells the file system's time.

        A file that is no older is left out: it could change again within that tick of the clock, and keep its stamp.
        """
        if self._file and (len(self._seen) >= _MIN_FILES or self._saw_large_file):
            with contextlib.suppress(OSError):
                now = newest.stat().st_ctime_ns
                settled = {stamp: digest for stamp, (digest, ctime) in self._seen.items() if ctime < now}
                write_atomically(self._file, msgspec.json.encode(settled | {_CHECKSUM: _checksum(settled)}))


def _stamp(path: str) -> tuple[str, int]:
    """A file's stamp, and its ctime."""
    s = os.stat(path)
    return f"{s.st_ino} {s.st_size} {s.st_mtime_ns} {s.st_ctime_ns}", s.st_ctime_ns


def _read(file: Path) -> dict[str, str]:
    """Empty if the file is missing or damaged."""
    try:
        hashes = msgspec.json.decode(file.read_bytes(), type=dict[str, str])
    except (OSError, msgspec.DecodeError, UnicodeDecodeError):
        return {}
    return hashes if hashes.pop(_CHECKSUM, None) == _checksum(hashes) else {}


def _checksum(hashes: dict[str, str]) -> str:
    return sha256(msgspec.json.encode(hashes))
