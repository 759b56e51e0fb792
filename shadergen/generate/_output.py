"""The output folder: what we wrote there, and how one build replaces another."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

import msgspec

from shadergen import manifest as manifests
from shadergen.base.errors import BuildError, ManifestError, shown
from shadergen.base.files import file_lock, is_special, sha256, stays_inside, write_atomically
from shadergen.generate._stamps import Stamps

MANIFEST = "manifest.json"
LANGUAGES = ("c", "rust")  # in which modules can be emitted
_SPIRV = b"\x03\x02\x23\x07", b"0x07230203", b"{0x07230203"  # how a module starts, in each output format
_PRIVATE, _STATE = ".shadergen", "state.json"
_SIGNATURE = b"Written by shadergen"


class Totals(msgspec.Struct, frozen=True):
    variants: int = 0
    modules: int = 0
    skipped: int = 0


class CompilerChoice(msgspec.Struct, frozen=True):
    """The paths given to --glslc and --toolchain. One inside the project is relative to the source folder."""

    glslc: str = ""
    toolchain: str = ""


class State(msgspec.Struct, frozen=True):
    """What the last build read and wrote. Paths are relative and files go by content, never by time."""

    settings: dict[str, str] = {}
    inputs: dict[str, dict[str, str | None]] = {}  # by kernel
    files: dict[str, str] = {}
    emit: dict[str, int] = {}  # as the last command that named any asked
    prefix: str = ""
    emitted_from: dict[str, str | None] = {}  # the project's own templates for emitted files
    totals: Totals = Totals()  # so that a build with nothing to do need not read the manifest
    compiler: CompilerChoice | None = None
    tuning: str | None = None  # the hash of the tuning file, if emitted C or Rust holds its results


def _refuse_special(path: Path) -> None:
    if is_special(path):
        message = "this is a FIFO or a device, and a build must be able to read its outputs again"
        raise BuildError(message, path=path, hint="move it, or choose another folder with --out")


def read_state(folder: Path) -> State:
    _refuse_special(path := folder / _PRIVATE / _STATE)
    try:
        return msgspec.json.decode(path.read_bytes(), type=State)
    except (OSError, ValueError, msgspec.DecodeError):
        return State()


def _is_manifest(data: bytes) -> bool:
    """It looks only at the start, so that one of ours that is cut short, or of a later format, still counts."""
    return bool(
        re.match(
            rb'(\xef\xbb\xbf)?\s*\{\s*"format":\s*\d+,\s*"toolchain":\s*\{\s*"name":\s*"[^\n]*?",\s*"sha256":', data
        )
    )


def _move(staged: str, path: str) -> None:
    """A link stays. What it leads to may lie on another file system, as may a linked folder."""
    try:
        os.replace(staged, os.path.realpath(path) if os.path.islink(path) else path)
    except OSError:
        write_atomically(path, Path(staged).read_bytes())


class Output:
    """New files wait in a staging folder until `commit`, so a failed build leaves the old one whole."""

    def __init__(self, folder: Path, stamps: Stamps) -> None:
        self.folder, self._stamps = folder, stamps
        self._private = folder / _PRIVATE
        self.scratch, self._state_file = self._private / "staging", self._private / _STATE
        self._staged: dict[str, str] = {}
        self._hashes: dict[str, str | None] = {}
        self._is_read_only = False
        self.state = read_state(folder)

    def manifest(self) -> manifests.Manifest | None:
        """The manifest that the state describes, if it is still there."""
        if self.holds(MANIFEST, self.state.files.get(MANIFEST, "")):
            with contextlib.suppress(ManifestError):
                return manifests.read(self.folder / MANIFEST)
        return None

    def holds(self, name: str, digest: str) -> bool:
        """Whether the folder has this file, with this hash. Staged files do not count."""
        if name not in self._hashes:
            self._hashes[name] = self._stamps.file_sha256(f"{self.folder}/{name}")
        return self._hashes[name] == digest

    def holds_every_file(self) -> bool:
        files = self.state.files
        return all(self.holds(name, files[name]) for name in self._stamps.differing(self.folder, files))

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Wait for other builds into this folder, then look at it afresh."""
        import shutil

        self._private.mkdir(parents=True, exist_ok=True)
        with file_lock(self._private / "lock"):
            self.state, self._hashes = read_state(self.folder), {}
            shutil.rmtree(self.scratch, ignore_errors=True)
            self.scratch.mkdir()
            try:
                yield
            finally:
                shutil.rmtree(self.scratch, ignore_errors=True)

    @contextlib.contextmanager
    def read_only(self) -> Iterator[None]:
        """Stage files outside the folder, for a build that will not be committed."""
        import tempfile

        with tempfile.TemporaryDirectory() as scratch:
            self.scratch, self._is_read_only = Path(scratch), True
            yield

    def written_files(self) -> set[str]:
        """The files that some build wrote here. A checkout may have them without the state that lists them."""
        found = {name for name in self.state.files if (self.folder / name).is_file()}
        found |= {f"modules/{path.name}" for path in self.folder.glob(f"modules/{'?' * 24}.spv")}
        for path in filter(Path.is_file, self.folder.glob("*")):
            with path.open("rb") as file:
                if _SIGNATURE in file.read(99) and path.suffix != ".j2":
                    found.add(path.name)
        return found

    def _refuse_foreign(self, name: str) -> None:
        """A file that is not on our list may still be ours, or a module that a former build system wrote."""
        _refuse_special(self.folder / name)
        if name not in self.state.files and not name.startswith("modules/") and self._hashes[name]:
            path = self.folder / name
            old = path.read_bytes()
            is_ours = _is_manifest(old) if name == MANIFEST else old.startswith(_SPIRV) or _SIGNATURE in old[:99]
            if old and not is_ours:
                message = "shadergen did not write this file, and will not replace it"
                raise BuildError(message, path=path, hint="move it, or choose another folder with --out")

    def stage(self, name: str, data: bytes, owner: str = "", digest: str = "") -> str:
        """Returns the hash of `data`, which a caller that knows it passes. `owner` is the variant to name in errors."""
        digest = digest or sha256(data)
        if name not in self._staged and not self.holds(name, digest):
            if not self._is_read_only:
                self._refuse_foreign(name)
            self._staged[name] = self._write(str(len(self._staged)), data, name, owner)
        return digest

    def read(self, name: str) -> bytes:
        with open(self._staged.get(name) or f"{self.folder}/{name}", "rb", buffering=0) as file:
            return file.read()

    def _write(self, temporary: str, data: bytes, name: str, owner: str = "") -> str:
        try:
            with open(path := f"{self.scratch}/{temporary}", "wb") as file:
                file.write(data)
        except OSError as error:
            what = shown(self.folder / name) + (f" for {owner}" if owner else "")
            raise BuildError(f"cannot write {what}: {error.strerror}") from None
        return path

    def commit(self, state: State) -> None:
        """Modules first and the manifest last: whenever this is cut short, one build or the other is whole."""
        written = self.state.files | state.files
        # This is the state while files move. Should we be killed, it tells the next build all that it may remove.
        journal = State(
            inputs={name: {} for name in state.inputs},
            files=written,
            emit=state.emit,
            prefix=state.prefix,
            compiler=state.compiler,
        )
        staged_journal = self._write("journal", msgspec.json.encode(journal), "journal")
        staged_state = self._write("state", msgspec.json.encode(state), "state")
        moves = sorted((name for name in self._staged if name in state.files), key=lambda name: name == MANIFEST)
        obsolete = written.keys() - state.files.keys()
        destinations = map(Path, set(map(os.path.dirname, moves)))
        folders = {folder for destination in destinations for folder in (destination, *destination.parents)}
        for name in obsolete:  # a file that is to become a folder, or the reverse
            if Path(name) in folders or any(folder.as_posix() in state.files for folder in Path(name).parents):
                self._remove(name, written[name])
        for folder in folders:
            (self.folder / folder).mkdir(parents=True, exist_ok=True)
        _move(staged_journal, str(self._state_file))
        for name in moves:
            _move(self._staged[name], path := f"{self.folder}/{name}")
            self._stamps.note(path, state.files[name])
        for name in obsolete:
            self._remove(name, written[name])
        for name in state.files.keys() - set(moves):
            self.holds(name, state.files[name])  # so that the stamps take it in
        _move(staged_state, str(self._state_file))
        self._stamps.save(self._state_file)

    def _remove(self, name: str, digest: str) -> None:
        """Removes a file of ours, and the folders that this empties. One that somebody has since replaced stays."""
        path = self.folder / name
        is_ours = self.holds(name, digest) or re.fullmatch(r"modules/\w{24}\.spv", name)
        if stays_inside(name) and is_ours and path.is_file() and not path.is_symlink():
            with contextlib.suppress(OSError):
                path.unlink()
                for folder in Path(name).parents[:-1]:
                    (self.folder / folder).rmdir()
