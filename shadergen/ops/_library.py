"""Opens the bundled kernels, and selects among them."""

from typing import Any

from shadergen.base.errors import SelectionError
from shadergen.runtime import Device, Kernel, Library, load, target_of
from shadergen.targets import unmet_requirements


def library(device: Device | None = None) -> Library:
    """The bundled kernels, built into the user's cache on first use."""
    # Imported here: a program that ships its own build needs no compiler.
    from shadergen.generate import BuildOptions, build
    from shadergen.spec import builtin_layout

    project = builtin_layout()
    build(project, BuildOptions())
    return load(project.out, device)


def kernel_with_infinities(lib: Library, name: str, /, **keywords: Any) -> Kernel:
    """A variant that preserves infinities if the device can, even where tuning found the fallback faster."""
    try:
        return lib.kernel(name, infinities=True, **keywords)
    except SelectionError:
        return lib.kernel(name, **keywords)


def can_set(lib: Library, kernel: str, constant: str) -> bool:
    """False for a build that leaves the kernel out, or that an older release made before it had this constant."""
    rules = lib.manifest.kernels.get(kernel)
    return rules is not None and constant in rules.settable


def runs_on_matrices(lib: Library, kernel: str) -> bool:
    manifest, target = lib.manifest, target_of(lib.device)
    variants = (v for v in manifest.variants if v.kernel == kernel and manifest.needs[v.needs].matrices)
    return any(not unmet_requirements(manifest, variant, target) for variant in variants)
