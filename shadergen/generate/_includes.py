"""Resolves #include as glslc does, serves Slang its files, and remembers every path that was tried."""

import os

from shadergen.generate._job import MAIN, Include, Source
from shadergen.generate._snapshot import Snapshot


class Includes:
    """The includes of one compilation. A file is known by its index in `trace`."""

    def __init__(self, source: Source, snapshot: Snapshot) -> None:
        self._source, self._snapshot = source, snapshot
        self.trace: list[Include] = []
        self.paths: list[str] = []
        self.inputs: dict[str, str | None] = {}
        self._compiler_paths: list[str] = []
        self._index = {source.compiler_paths[0]: MAIN}

    def index(self, compiler_path: str) -> int | None:
        """The file that the compiler calls `compiler_path`."""
        return self._index.get(compiler_path)

    def resolve(self, name: str, quoted: bool, parent: int) -> tuple[str, bytes] | None:
        """The name that the compiler should use, and the text."""
        source = self._source
        folders = list(zip(source.include_dirs, source.compiler_paths[1:], strict=False))
        if quoted:
            path = source.path if parent == MAIN else self.paths[parent]
            compiler_path = source.compiler_paths[0] if parent == MAIN else self._compiler_paths[parent]
            folders.insert(0, (os.path.dirname(path), os.path.dirname(compiler_path)))
        for folder, compiler_folder in folders:
            path = os.path.join(folder, name)
            found = self._snapshot.read(path)
            self.inputs[path] = found[1] if found else None
            if found:
                compiler_path = os.path.join(compiler_folder, name)
                if (include := Include(name, quoted, parent, found[1])) not in self.trace:
                    self._index.setdefault(compiler_path, len(self.trace))
                    self.trace.append(include)
                    self.paths.append(path)
                    self._compiler_paths.append(compiler_path)
                return compiler_path, found[0]
        return None

    def load(self, name: str) -> bytes | None:
        """For Slang, which does its own searching: the file at this path from the shader's folder, if there is one."""
        path = os.path.normpath(os.path.join(os.path.dirname(self._source.path), name))  # as slangc does, links or not
        found = self._snapshot.read(path)
        self.inputs[path] = found[1] if found else None
        if (include := Include(name, True, MAIN, found[1] if found else "")) not in self.trace:
            self._index.setdefault(self.as_slang_spells(name), len(self.trace))
            self.trace.append(include)
            self.paths.append(path)
        return found[0] if found else None

    def as_slang_spells(self, name: str) -> str:
        """A path from the shader's folder, as the compiler is to see it."""
        return os.path.normpath(os.path.join(os.path.dirname(self._source.compiler_paths[0]), name))

    def replay(self, trace: list[Include]) -> bool:
        """Whether these includes lead to the same contents here and now."""
        if self._source.by_slang:
            for include in trace:
                self.load(include.name)
            return self.trace == trace
        return all(self.resolve(i.name, i.quoted, i.parent) and self.trace[-1] == i for i in trace)
