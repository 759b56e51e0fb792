"""Decides which kernels of the last build still stand, and says why the others do not."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from pathlib import Path

from shadergen.base.errors import listed, shown
from shadergen.base.files import code_sha256, relative_path
from shadergen.generate._compiler import Compilers
from shadergen.generate._output import MANIFEST, Output
from shadergen.generate._snapshot import Snapshot
from shadergen.manifest import Manifest, Variant

FAILED = ""  # stands among the inputs of a kernel that --keep-going wrote only in part
SLANG = ":slang"  # stands among them, with the compiler's hash, if Slang compiled any of its variants


@cache
def generator_identity() -> str:
    """A hash of the code, tables and macros that shape the output."""
    return code_sha256(
        "*.py",
        "base/*.py",
        "manifest/*.py",
        "spec/*.py",
        "spirv/*.*",
        "targets/*.*",
        "generate/*.py",
        "generate/*/*.j2",
        "generate/hosts/*.*",
        "generate/hosts/c/*",
        "generate/hosts/rust/*",
    )


def files_of(variant: Variant) -> Iterator[str]:
    return filter(None, (variant.spirv, variant.output))


class LastBuild:
    """`stands` is false if none of it can be kept: its settings differ from these, or its manifest was altered.

    `relative` turns a path into the form that the state file holds, and `path` turns it back.
    """

    def __init__(
        self, output: Output, source: Path, settings: Mapping[str, str], snapshot: Snapshot, compilers: Compilers
    ) -> None:
        self._output, self._source, self._snapshot, self._compilers = output, source, snapshot, compilers
        state = output.state
        changed = [name for name in settings if state.settings.get(name) != settings[name]]
        self.stands = not changed and output.holds(MANIFEST, state.files.get(MANIFEST, ""))
        self._why_none = "there was no whole earlier build"
        if changed and state.settings:
            self._why_none = f"the {listed(changed)} changed"
        self.inputs = state.inputs if self.stands else {}
        self.has_every_file = self.stands and output.holds_every_file()
        self.path, self.relative = cache(self._path), cache(self._relative)

    @cached_property
    def manifest(self) -> Manifest | None:
        return self._output.manifest() if self.stands else None

    @cached_property
    def variants(self) -> dict[str, list[Variant]]:
        by_kernel = defaultdict(list)
        for variant in self.manifest.variants if self.manifest else ():
            by_kernel[variant.kernel].append(variant)
        return by_kernel

    def _path(self, relative: str) -> str:
        start, _, rest = relative.partition("//")
        return os.path.join(os.path.normpath(os.path.join(self._source, start)), *filter(None, [rest]))

    def _relative(self, path: str | Path) -> str:
        """`SOURCE/link/../a.h` becomes `link//../a.h`.

        After a linked folder, `..` does not undo the name before it. So from the first `..` the path is kept as
        written, behind `//`, and the next build follows the links as they are then.
        """
        if (text := os.fspath(path)).startswith(inside := f"{self._source}/") and os.path.normpath(text) == text:
            return text.removeprefix(inside)
        parts = Path(path).parts
        cut = parts.index("..") if ".." in parts else len(parts)
        return "//".join(filter(None, (relative_path(Path(*parts[:cut]), self._source), "/".join(parts[cut:]))))

    def is_whole(self, kernel: str) -> bool:
        """Whether the kernel was built, and its outputs are still as they were written."""
        holds, files = self._output.holds, self._output.state.files
        return kernel in self.inputs and (
            self.has_every_file or all(holds(f, files.get(f, "")) for v in self.variants[kernel] for f in files_of(v))
        )

    def changes(self, kernel: str, file: Path) -> dict[str | None, str]:
        """Why a kernel must be built again, by the path concerned. Empty if it need not."""
        inputs = self.inputs.get(kernel, {})
        if self.relative(file) not in inputs:
            return {None: "the kernel is new" if self.stands else self._why_none}
        if FAILED in inputs:
            return {None: "some of its variants did not compile"}
        found: dict[str | None, str] = {}
        for relative, digest in inputs.items():
            if relative == SLANG:
                continue
            path = self.path(relative)
            if (now := self._snapshot.hash(path)) != digest:
                what = "changed" if now and digest else "is new" if now else "is gone"
                found[os.path.normpath(path)] = f"{shown(path)} {what}"
        if not found and SLANG in inputs and inputs[SLANG] != self._compilers.slang.identity:
            found[None] = "the Slang compiler changed"
        if not found and not self.is_whole(kernel):
            found[None] = "an output was deleted or altered"
        return found
