"""The source files of one build."""

import codecs
import os

from shadergen.base.files import sha256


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
                self._files[path] = data.removeprefix(codecs.BOM_UTF8), sha256(data)
        return self._files[path]

    def hash(self, path: str) -> str | None:
        return found[1] if (found := self.read(path)) else None
