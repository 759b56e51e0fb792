"""Opens the bundled kernels, and selects among them."""

from typing import Any

from shadergen import SelectionError
from shadergen.runtime import Device, Kernel, Library, load


def library(device: Device | None = None) -> Library:
    """The bundled kernels, built into the user's cache on first use."""
    # Imported here: a program that ships its own build needs no compiler.
    from shadergen.generate._build import Settings, build
    from shadergen.spec._project import builtin_project

    project = builtin_project()
    build(project, Settings())
    return load(project.out, device)


def kernel_with_infinities(lib: Library, name: str, /, **keywords: Any) -> Kernel:
    """A variant that preserves infinities if the device can, even where tuning found the fallback faster."""
    try:
        return lib.kernel(name, infinities=True, **keywords)
    except SelectionError:
        return lib.kernel(name, **keywords)
