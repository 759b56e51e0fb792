"""Writes the dispatches that `shadergen run --save` kept to where `verify` replays them."""

from pathlib import Path

from shadergen.base.files import write_atomically
from shadergen.saved import saved_folder, saved_name

OWN_FOLDER = "shadergen-saved"  # for modules that no project builds; it is a project itself


def save_dispatch(dispatch: bytes, variant: str, kernel_file: Path) -> Path:
    write_atomically(path := saved_folder(kernel_file) / saved_name(variant, dispatch), dispatch)
    return path


def save_module(root: Path, digest: str, spirv: bytes, dispatch: bytes | None) -> Path:
    """With a dispatch, the module becomes a kernel."""
    folder, name = root / OWN_FOLDER, f"module_{digest[:12]}"
    write_atomically(module := folder / f"{name}.spv", spirv)
    if not dispatch:
        return module
    write_atomically(folder / "shadergen.toml", b'source = "."\n')
    write_atomically(kernel_file := folder / f"{name}.toml", f'template = "{module.name}"\n'.encode())
    return save_dispatch(dispatch, name, kernel_file)
