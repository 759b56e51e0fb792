"""Remembers the modules of an output folder's earlier builds, so that `shadergen run` can tell a stale copy of one.

They are an entry of the shared cache, which a CI job keeps though its checkout is new.
"""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

from shadergen.base.files import sha256, shared_folder, write_atomically
from shadergen.manifest import Variant
from shadergen.spirv import body_hash

_MOST = 20_000


def remember_modules(folder: Path, variants: Iterable[Variant]) -> dict[str, str]:
    """Adds those of these variants. Gives all that are known: by `body_hash`, the name of a variant that had each."""
    key = sha256(b"earlier modules " + os.fsencode(folder))
    file, known = shared_folder().joinpath("entries", key[:2], key), dict[str, str]()
    with contextlib.suppress(OSError):
        lines = file.read_text(encoding="utf-8", errors="replace").splitlines()
        known = {digest: name for digest, _, name in (line.partition(" ") for line in lines)}
    with contextlib.suppress(OSError):  # the cache may be read-only
        for path, name in {variant.spirv: variant.name for variant in reversed([*variants])}.items():
            known.pop(digest := body_hash((folder / path).read_bytes()), None)
            known[digest] = name  # the latest last
        write_atomically(file, "".join(f"{digest} {name}\n" for digest, name in [*known.items()][-_MOST:]).encode())
    return known
