"""Opens the bundled kernels."""

from shadergen.runtime import Device, Library, load


def library(device: Device | None = None) -> Library:
    """The bundled kernels, built into the user's cache on first use."""
    # Imported here: a program that ships its own build needs no compiler.
    from shadergen.generate._build import Settings, build
    from shadergen.spec._project import builtin_project

    project = builtin_project()
    build(project, Settings())
    return load(project.out, device)
