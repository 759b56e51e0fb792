"""The flags of slangc that a kernel file may pass on. They change the code or the warnings, and touch no file."""

import re
from collections.abc import Sequence

SLANG_STAGES = {
    "comp": "compute", "vert": "vertex", "frag": "fragment", "geom": "geometry", "tesc": "hull", "tese": "domain",
    "task": "amplification", "mesh": "mesh", "rgen": "raygeneration", "rint": "intersection", "rahit": "anyhit",
    "rchit": "closesthit", "rmiss": "miss", "rcall": "callable",
}  # fmt: skip
_ALONE = re.compile(
    r"""-(?: matrix-layout-(?:row|column)-major | force-glsl-scalar-layout | fvk-use-(?:scalar|dx|c|gl)-layout
           | fvk-invert-y | fvk-use-dx-position-w | fvk-use-entrypoint-name | default-image-format-unknown
           | restrictive-capability-check | ignore-capabilities | minimum-slang-optimization | zero-initialize
           | disable-(?:short-circuit|dynamic-dispatch|non-essential-validations) | unscoped-enum | allow-glsl
           | msvc-style-bitfield-packing | parameter-blocks-use-register-spaces | experimental-feature
           | validate-uniformity | fspv-reflect | W[\w-]+ | g[23] )""",
    re.VERBOSE,
)
_ONE_VALUE = (
    "-profile", "-capability", "-std", "-fp-mode", "-floating-point-mode", "-denorm-mode-fp16", "-denorm-mode-fp32",
    "-denorm-mode-fp64", "-warnings-disable", "-warnings-as-errors", "-specialize", "-conformance",
    "-bindless-space-index",
)  # fmt: skip
_TWO_VALUES = re.compile(r"-fvk-(?:[bstu]-shift|bind-globals)")


def slang_flag_values(flag: str) -> int | None:
    """How many values follow the flag. None if it is not one to pass on."""
    return 0 if _ALONE.fullmatch(flag) else 1 if flag in _ONE_VALUE else 2 if _TWO_VALUES.fullmatch(flag) else None


def checked_slang_flags(flags: Sequence[str]) -> list[str]:
    """The words of `flags`, of which each may hold a flag with its values. Raises ValueError for a wrong one."""
    words, at = " ".join(flags).split(), 0
    while at < len(words):
        if (count := slang_flag_values(flag := words[at])) is None:
            raise ValueError(
                f"slang_flags cannot hold {flag}: only flags that change the code or the warnings are taken"
            )
        if (at := at + 1 + count) > len(words):
            raise ValueError(f"{flag} lacks a value")
    return words
