"""The compiler options of one variant: what glslc would take as flags."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

from shadergen.base.errors import suggest
from shadergen.spec._kernel import STAGES, Kernel
from shadergen.spec._layout import absolute
from shadergen.spec._slang_flags import checked_slang_flags

TARGETS = ("vulkan1.0", "vulkan1.1", "vulkan1.2", "vulkan1.3", "vulkan1.4")
SPIRV_VERSIONS = ("1.0", "1.1", "1.2", "1.3", "1.4", "1.5", "1.6")
OUTPUT_FORMATS = ("bin", "c", "num")
SWITCHES = {
    "nan_clamp": "-fnan-clamp",
    "preserve_bindings": "-fpreserve-bindings",
    "auto_bind_uniforms": "-fauto-bind-uniforms",
    "hlsl_iomap": "-fhlsl-iomap",
    "hlsl_offsets": "-fhlsl-offsets",
    "hlsl_16bit_types": "-fhlsl-16bit-types",
}
LANGUAGES = ("glsl", "hlsl", "slang")
STD = re.compile(r"(\d{3})(core|compatibility|es)?\Z")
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
    preamble: str | None
    flags: tuple[str, ...]  # glslc's or slangc's, for the rarer options
    output_format: str
    language: str
    by_slang: bool  # Slang compiles it, and not glslang
    entry_point: str | None


def macro_text(value: object) -> str:
    """GLSL's preprocessor has no `true`, so booleans become 1 and 0."""
    if isinstance(value, list):
        return ", ".join(map(macro_text, value))
    return str(int(value)) if isinstance(value, bool) else str(value)


def options_for(kernel: Kernel, number: int) -> CompilerOptions:
    """`number` picks an entry of [[variants]], if the kernel has any."""
    file, listed = kernel.file, kernel.listed[number] if kernel.listed else None
    entry: tuple[str | int, ...] = ("variants", number)

    def setting(key: str, allowed: Collection[Any] | None = None) -> Any:
        own = getattr(listed, key, None)
        value = getattr(kernel.spec, key) if own is None else own
        if allowed and value is not None and value not in allowed:
            hint = suggest(str(value), (str(choice).lower() for choice in allowed))
            raise file.error(f"{key} cannot be {value!r}", *entry * (own is not None), key, str(value), hint=hint)
        return value

    *_, inner, suffix = ["", *kernel.shader.name.removesuffix(".j2").split(".")]
    language = setting("language", LANGUAGES) or (suffix if suffix in LANGUAGES else "glsl")
    by_slang = language == "slang" or (language == "hlsl" and setting("hlsl_compiler", ("slang", "glslc")) == "slang")
    by_slang &= not kernel.precompiled
    stage = setting("stage", STAGES) or (f".{suffix}" if suffix in STAGES else "")
    if language != "glsl":  # NAME.vert.hlsl
        stage = stage.lstrip(".") or (inner if inner in STAGES else "" if by_slang else "comp")
    if setting("entry_point") and language == "glsl":
        raise file.error("entry_point is for Slang and HLSL; in GLSL it is always main", "entry_point")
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
    debug_paths, std = setting("debug_paths"), setting("std")
    if std and not STD.match(std):
        raise file.error(f"std cannot be {std!r}", "std", hint='give a GLSL version, such as "450" or "310es"')
    flags = [
        *[f"-std={std}"] * bool(std and language == "glsl"),
        *(flag for key, flag in SWITCHES.items() if setting(key)),
    ]
    if by_slang:
        flags = [flag for flag in flags if flag == SWITCHES["preserve_bindings"]]
        try:
            flags += checked_slang_flags(setting("slang_flags"))
        except ValueError as error:
            raise file.error(str(error), *entry * bool(listed and listed.slang_flags), "slang_flags") from None
    # The project's preamble is GLSL.
    has_preamble = language == "glsl" or "preamble" in file.data or (listed and listed.preamble)
    # A ready module ships as it is, unless its own kernel file asks otherwise.
    is_untouched = kernel.precompiled and "optimize" not in file.data and (not listed or listed.optimize is None)
    return CompilerOptions(
        stage,
        setting("target", TARGETS),
        setting("spirv", SPIRV_VERSIONS),
        "none"
        if is_untouched
        else {True: "performance", False: "none", "size": "size"}[setting("optimize", (True, False, "size"))],
        setting("debug") or "-g2" in flags or "-g3" in flags,
        setting("warnings_as_errors"),
        tuple((name, value if type(value) is str else macro_text(value)) for name, value in defines.items()),
        own_dirs + kernel.project.include_dirs,
        tuple(debug_paths) if debug_paths else None,
        setting("preamble") if has_preamble else None,
        tuple(flags),
        setting("output_format", OUTPUT_FORMATS),
        language,
        by_slang,
        setting("entry_point"),
    )
