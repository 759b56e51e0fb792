"""Reads a manifest, of any release, and checks it."""

import os
from pathlib import Path

import msgspec

from shadergen.base.errors import ManifestError
from shadergen.base.files import check_format, read_text, stays_inside
from shadergen.manifest._types import FORMAT, Manifest


def read(path: str | os.PathLike[str]) -> Manifest:
    """Read and check a manifest. Its modules are checked when they are loaded."""
    path = Path(path)
    if not path.is_file():
        raise ManifestError("there is no manifest here", path=path, hint="run: shadergen build")
    text = read_text(path, ManifestError)
    try:
        check_format(text, FORMAT, path)
        manifest = msgspec.json.decode(text, type=Manifest)
        _check(manifest)
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise ManifestError(f"damaged manifest: {error}", path=path, hint="run: shadergen build") from None
    if manifest.variants and '"matrix_types"' not in text:  # every later release writes this key
        from shadergen.manifest._migrate import from_first_release

        return from_first_release(manifest, path.parent)
    return manifest


def _check(manifest: Manifest) -> None:
    names: set[str] = set()
    for v in manifest.variants:
        if v.name in names:
            raise ValueError(f"two variants are named {v.name}")
        names.add(v.name)
        if not (v.kernel in manifest.kernels and v.interface in manifest.interfaces and v.needs in manifest.needs):
            raise ValueError(f"{v.name} refers to a kernel, interface or needs that is not there")
        for path in (v.spirv, v.output):
            if path is not None and not stays_inside(path):
                raise ValueError(f"{v.name} points outside the manifest's folder: {path!r}")
