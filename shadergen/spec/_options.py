"""The compiler options of one variant: what glslc would take as flags."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

from shadergen._errors import suggest
from shadergen.spec._kernel import STAGES, Kernel, Listed
from shadergen.spec._layout import absolute

TARGETS = ("vulkan1.0", "vulkan1.1", "vulkan1.2", "vulkan1.3", "vulkan1.4")
SPIRV_VERSIONS = ("1.0", "1.1", "1.2", "1.3", "1.4", "1.5", "1.6")
MACRO = re.compile(r"[A-Za-z_]\w*(\([\w, .]*\))?\Z", re.ASCII)


class CompilerOptions(NamedTuple):
    stage: str  # "comp" if set; ".comp" from the extension, which a #pragma overrides; else empty
    target: str
    spirv: str | None
    optimize: str  # performance, size or none
    debug: bool
    warnings_as_errors: bool
    defines: tuple[tuple[str, str], ...]
    include_dirs: tuple[Path, ...]
    debug_paths: tuple[str, ...] | None


def macro_text(value: object) -> str:
    """GLSL's preprocessor has no `true`, so booleans become 1 and 0."""
    if isinstance(value, list):
        return ", ".join(map(macro_text, value))
    return str(int(value)) if isinstance(value, bool) else str(value)


def options_for(kernel: Kernel, listed: Listed | None) -> CompilerOptions:
    file = kernel.file
    entry: tuple[str | int, ...] = (
        "variants",
        next((n for n, other in enumerate(kernel.listed) if other is listed), 0),
    )

    def setting(key: str, allowed: Collection[Any] | None = None) -> Any:
        own = getattr(listed, key, None)
        value = getattr(kernel.spec, key) if own is None else own
        if allowed and value is not None and value not in allowed:
            hint = suggest(str(value), (str(choice).lower() for choice in allowed))
            raise file.error(f"{key} cannot be {value!r}", *entry * (own is not None), key, str(value), hint=hint)
        return value

    suffix = Path(kernel.shader.name.removesuffix(".j2")).suffix[1:]
    defines = {**kernel.spec.defines, **(listed.defines if listed else {})}
    for name, value in defines.items():
        if not ((name.isascii() and name.isidentifier()) or MACRO.match(name)) or (
            isinstance(value, str) and ("\n" in value or "\0" in value)
        ):
            raise file.error(
                f"{name!r} must be a macro name with a one-line value",
                *entry * bool(listed and name in listed.defines),
                "defines",
                name,
            )
        if (name == "target" and value in TARGETS) or (name == "optimize" and isinstance(value, bool)):
            raise file.error(f"the key {name} belongs above the first [table]", "defines", name)
    own_dirs = tuple(absolute(file.path.parent / folder) for folder in setting("include_dirs"))
    debug_paths = setting("debug_paths")
    return CompilerOptions(
        setting("stage", STAGES) or (f".{suffix}" if suffix in STAGES else ""),
        setting("target", TARGETS),
        setting("spirv", SPIRV_VERSIONS),
        {True: "performance", False: "none", "size": "size"}[setting("optimize", (True, False, "size"))],
        setting("debug"),
        setting("warnings_as_errors"),
        tuple((name, value if type(value) is str else macro_text(value)) for name, value in defines.items()),
        own_dirs + kernel.project.include_dirs,
        tuple(debug_paths) if debug_paths else None,
    )
