"""Remembers the modules of an output folder's earlier builds, so that `shadergen run` can tell a stale copy of one.

They are an entry of the shared cache, which a CI job keeps though its checkout is new.
"""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

from shadergen.base.files import sha256, shared_folder
from shadergen.generate._cache import Cache
from shadergen.manifest import Variant
from shadergen.spirv import body_hash

_MOST = 20_000


def remember_modules(folder: Path, variants: Iterable[Variant]) -> dict[str, str]:
    """Adds those of these variants. Gives all that are known: by `body_hash`, the name of a variant that had each."""
    cache, key = Cache(shared_folder()), sha256(b"earlier modules " + os.fsencode(folder))
    known = cache.read(key, dict[str, str]) or {}
    for path, name in {variant.spirv: variant.name for variant in reversed([*variants])}.items():
        with contextlib.suppress(OSError):  # somebody may have deleted it
            known.pop(digest := body_hash((folder / path).read_bytes()), None)
            known[digest] = name  # the latest last
    with contextlib.suppress(OSError):  # the cache may be read-only
        cache.write(key, dict([*known.items()][-_MOST:]))
    return known
