"""Reads kernel files, and expands them into variants. Other packages may use the names below."""

from typing import TYPE_CHECKING

from shadergen.base.lazy import on_first_use

if TYPE_CHECKING:
    from shadergen.spec._expand import ENTRY_OUTPUT, Excluded, Planned, identifier
    from shadergen.spec._jinja import LimitPassed, Sandbox, explain
    from shadergen.spec._kernel import STAGES, Kernel, MissingShader, cases_file, shader_candidates
    from shadergen.spec._layout import ProjectLayout, absolute, builtin_layout, find_layout
    from shadergen.spec._options import MACRO, OUTPUT_FORMATS, SPIRV_VERSIONS, STD, SWITCHES, TARGETS, macro_text
    from shadergen.spec._plan import Named, candidates, check_globs, check_unique, expand_kernels, matches, plan
    from shadergen.spec._toml import TomlFile
else:
    __getattr__ = on_first_use(__name__)

__all__ = [
    "ENTRY_OUTPUT",
    "MACRO",
    "OUTPUT_FORMATS",
    "SPIRV_VERSIONS",
    "STAGES",
    "STD",
    "SWITCHES",
    "TARGETS",
    "Excluded",
    "Kernel",
    "LimitPassed",
    "MissingShader",
    "Named",
    "Planned",
    "ProjectLayout",
    "Sandbox",
    "TomlFile",
    "absolute",
    "builtin_layout",
    "candidates",
    "cases_file",
    "check_globs",
    "check_unique",
    "expand_kernels",
    "explain",
    "find_layout",
    "identifier",
    "macro_text",
    "matches",
    "plan",
    "shader_candidates",
]
