"""Reads users' files, and writes ours atomically."""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated

import msgspec

from shadergen.base.errors import ManifestError, ShadergenError, listed, shown


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def file_sha256(path: str | Path) -> str | None:
    """None if no regular file is there. Opening a FIFO would wait for a writer."""
    if not os.path.isfile(path):
        return None
    try:
        with open(path, "rb", buffering=0) as file:
            return sha256(file.read())
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
        return None


def code_sha256(*patterns: str) -> str:
    """A hash of shadergen's own files that match the globs. Caches go by it, since a version number misses edits."""
    package = Path(__file__).parents[1]
    return sha256(b"".join(path.read_bytes() for pattern in patterns for path in sorted(package.glob(pattern))))


def decoded(data: bytes, errors: str = "strict") -> str:
    """A text file's bytes: UTF-8, with or without a byte order mark, or UTF-16 as Windows tools write it."""
    return data.decode(json.detect_encoding(data), errors)


def read_text(path: Path, error: type[ShadergenError], errors: str = "strict") -> str:
    """Every line of the result ends in a plain newline."""
    try:
        return decoded(path.read_bytes(), errors).replace("\r\n", "\n").replace("\r", "\n")
    except OSError as cause:
        raise error(f"cannot read the file: {cause.strerror}", path=path) from None
    except UnicodeDecodeError as cause:
        line = cause.object.count(b"\n", 0, cause.start) + 1
        raise error("the file is not UTF-8", path=path, line=line, hint="save it as UTF-8") from None


def is_special(path: str | Path) -> bool:
    """Whether the path leads to a FIFO, a device or a socket, or to a stream of this process as /dev/stdout does."""
    if not os.path.exists(path):
        return False
    if not (os.path.isfile(path) or os.path.isdir(path)):
        return True
    # Such a stream may be a regular file. Replacing that would lose what else is written to the stream.
    while not re.fullmatch(r"/dev/fd|/proc/\d+/fd", os.path.realpath(os.path.dirname(path))):
        if not os.path.islink(path):
            return False
        path = os.path.join(os.path.dirname(path), os.readlink(path))
    return True


def write_atomically(path: str | Path, data: bytes) -> None:
    """A link stays, and the file that it leads to is replaced. A FIFO or a device is written into."""
    if is_special(path):
        with open(path, "ab") as file:
            file.write(data)
        return
    path = os.path.realpath(path) if os.path.islink(path) else path
    folder, name = os.path.split(path)
    temporary = os.path.join(folder, f".{name}.{os.urandom(4).hex()}.tmp")
    if folder and not os.path.isdir(folder):
        os.makedirs(folder, exist_ok=True)
    try:
        with open(temporary, "wb") as file:
            file.write(data)
        os.replace(temporary, path)
    except BaseException:
        Path(temporary).unlink(missing_ok=True)
        raise


def file_lock(path: Path) -> AbstractContextManager[object]:
    """Entering it waits for other processes that hold it."""
    from filelock import FileLock

    if path.is_symlink():  # filelock follows none, as it empties the file
        raise ShadergenError("a lock file cannot be a symbolic link", path=path, hint="delete the link")
    return FileLock(path)


def user_cache() -> Path:
    import platformdirs

    return platformdirs.user_cache_path("shadergen", appauthor=False)


def shared_folder() -> Path:
    """The folder of the cache that all projects share."""
    return Path(os.environ.get("SHADERGEN_CACHE") or user_cache() / "cache").absolute()


def write_new(files: Mapping[Path, bytes], hint: str) -> None:
    """Write all the files, or none if one of them would replace another's contents."""
    differing = [path for path, data in files.items() if os.path.lexists(path) and file_sha256(path) != sha256(data)]
    if differing:
        raise ShadergenError(
            f"nothing was written, as that would replace {listed(map(shown, differing), 5)}", hint=hint
        )
    for path, data in files.items():
        write_atomically(path, data)


def stays_inside(path: str) -> bool:
    """Whether a relative path stays in its folder on every platform."""
    return not re.search(r"[\\:\x00-\x1f]", path) and {"", ".", ".."}.isdisjoint(path.split("/"))


def relative_path(path: str | Path, start: str | Path) -> str:
    """`path` from `start`, with forward slashes. It stays absolute if it lies on another Windows drive."""
    try:
        return Path(os.path.relpath(path, start)).as_posix()
    except ValueError:
        return Path(os.path.abspath(path)).as_posix()


class _Versioned(msgspec.Struct):
    format: Annotated[int, msgspec.Meta(ge=1)]


def check_format(text: str, newest: int, path: Path) -> None:
    """Refuse a JSON file that a later release wrote."""
    found = msgspec.json.decode(text, type=_Versioned).format
    if found > newest:
        message = f"format {found} is newer than this shadergen reads (format {newest})"
        raise ManifestError(message, path=path, hint="upgrade shadergen")
