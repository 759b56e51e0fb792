"""Opens the bundled kernels, and selects among them."""

from typing import Any

from shadergen.base.errors import SelectionError, listed
from shadergen.runtime import Device, Kernel, Library, load, target_of
from shadergen.targets import unmet_requirements

_DEFAULT_CORES = 32  # of a middling GPU, for a driver that does not tell
_REBUILD = "rebuild the bundled kernels: shadergen build --builtin --out FOLDER"


def library(device: Device | None = None) -> Library:
    """The bundled kernels, built into the user's cache on first use."""
    # Imported here: a program that ships its own build needs no compiler.
    from shadergen.generate import BuildOptions, build
    from shadergen.spec import builtin_layout

    project = builtin_layout()
    build(project, BuildOptions())
    return load(project.out, device)


def bundled_kernel(lib: Library, name: str, /, *, shape_class: str | None = None, **keywords: Any) -> Kernel:
    """`lib.kernel`, for a build that must have been made from this release's kernel files."""
    rules = lib.manifest.kernels.get(name)
    if rules is None:
        raise SelectionError(f"this build has no kernel {name}", hint=_REBUILD)
    missing = [keyword for keyword in keywords if keyword not in rules.values and keyword not in rules.settable]
    if missing:
        raise SelectionError(f"this build's {name} is outdated: it lacks {listed(missing)}", hint=_REBUILD)
    return lib.kernel(name, shape_class=shape_class, **keywords)


def kernel_with_infinities(lib: Library, name: str, /, **keywords: Any) -> Kernel:
    """A variant that preserves infinities if the device can, even where tuning found the fallback faster."""
    try:
        return bundled_kernel(lib, name, infinities=True, **keywords)
    except SelectionError:
        return bundled_kernel(lib, name, **keywords)


def core_count(lib: Library) -> int:
    return target_of(lib.device).cores or _DEFAULT_CORES


def has_kernel(lib: Library, name: str) -> bool:
    """A build may leave out the kernels that only make an op faster."""
    return name in lib.manifest.kernels


def runs_on_matrices(lib: Library, kernel: str) -> bool:
    manifest, target = lib.manifest, target_of(lib.device)
    variants = (v for v in manifest.variants if v.kernel == kernel and manifest.needs[v.needs].matrices)
    return any(not unmet_requirements(manifest, variant, target) for variant in variants)
