"""The source files of one build."""

import os

from shadergen.base.files import decoded, sha256


class Snapshot:
    """Reads each file once, so that one build sees one version of it."""

    def __init__(self, looked_at: set[str] | None = None) -> None:
        self._looked_at = set() if looked_at is None else looked_at
        self._files: dict[str, tuple[bytes, str] | None] = {}

    def read(self, path: str) -> tuple[bytes, str] | None:
        """The contents and their hash, or None if no file is there."""
        if path not in self._files:
            self._files[path] = None
            self._looked_at.add(path)
            if os.path.isfile(path):
                with open(path, "rb") as file:
                    data = file.read()
                self._files[path] = for_compiler(data), sha256(data)
        return self._files[path]

    def hash(self, path: str) -> str | None:
        return found[1] if (found := self.read(path)) else None


def for_compiler(data: bytes) -> bytes:
    """Text as UTF-8 with no byte order mark. Stray bytes, as in an old comment, and binary files stay as they are."""
    try:
        return decoded(data).encode()
    except UnicodeError:
        return data.removeprefix(b"\xef\xbb\xbf")
