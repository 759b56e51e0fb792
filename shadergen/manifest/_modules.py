"""Helpers for the manifest and modules of a finished build."""

from pathlib import Path

import msgspec

from shadergen.base.errors import ManifestError
from shadergen.base.files import sha256
from shadergen.manifest._read import read
from shadergen.manifest._types import Manifest, Variant


def read_module(folder: Path, variant: Variant) -> bytes:
    """The variant's SPIR-V, checked against its hash."""
    path = folder / variant.spirv
    try:
        data = path.read_bytes()
    except OSError as error:
        problem = f"cannot be read: {error.strerror}"
    else:
        if sha256(data) == variant.sha256:
            return data
        problem = "is truncated or altered: its SHA-256 is not the manifest's"
    if _was_rebuilt(folder, variant):
        message = f"{variant.name} was rebuilt after its manifest was loaded, and its old module is gone"
        raise ManifestError(message, path=path, hint="load the library again")
    raise ManifestError(f"the module of {variant.name} {problem}", path=path, hint="run: shadergen build")


def _was_rebuilt(folder: Path, variant: Variant) -> bool:
    try:
        return all(other.spirv != variant.spirv for other in read(folder / "manifest.json").variants)
    except ManifestError:
        return False


def only_variant(manifest: Manifest, variant: Variant) -> Manifest:
    """A manifest that holds this one variant, and so is cheap to send to a worker."""
    return Manifest(
        manifest.format,
        manifest.toolchain,
        {variant.kernel: manifest.kernels[variant.kernel]},
        {variant.interface: manifest.interfaces[variant.interface]},
        {variant.needs: manifest.needs[variant.needs]},
        [variant],
    )


def encode_manifest(manifest: Manifest) -> bytes:
    """JSON with one entry a line: small, and a change gives a readable diff."""
    encode = msgspec.json.encode

    def block(value: object) -> bytes:
        if isinstance(value, list) and value:
            return b"[\n  " + b",\n  ".join(map(encode, value)) + b"\n ]"
        if isinstance(value, dict) and value:
            return b"{\n  " + b",\n  ".join(encode(k) + b": " + encode(v) for k, v in value.items()) + b"\n }"
        return encode(value)

    fields = msgspec.structs.asdict(manifest).items()
    return b"{\n " + b",\n ".join(encode(key) + b": " + block(value) for key, value in fields) + b"\n}\n"
