"""Reads kernel files, and expands them into variants. Other packages may use the names below."""

from shadergen.spec._expand import ENTRY_OUTPUT, Excluded, Planned, identifier
from shadergen.spec._kernel import STAGES, Kernel, MissingShader, cases_file, shader_candidates
from shadergen.spec._layout import ProjectLayout, absolute, builtin_layout, find_layout, glslc_path, project_allows
from shadergen.spec._options import MACRO, OUTPUT_FORMATS, SPIRV_VERSIONS, STD, SWITCHES, TARGETS, macro_text
from shadergen.spec._plan import Named, candidates, check_globs, check_unique, expand_kernels, matches, plan
from shadergen.spec._schema import schemas
from shadergen.spec._slang_flags import SLANG_STAGES, slang_flag_values
from shadergen.spec._toml import TomlFile

__all__ = [
    "ENTRY_OUTPUT",
    "MACRO",
    "OUTPUT_FORMATS",
    "SLANG_STAGES",
    "SPIRV_VERSIONS",
    "STAGES",
    "STD",
    "SWITCHES",
    "TARGETS",
    "Excluded",
    "Kernel",
    "MissingShader",
    "Named",
    "Planned",
    "ProjectLayout",
    "TomlFile",
    "absolute",
    "builtin_layout",
    "candidates",
    "cases_file",
    "check_globs",
    "check_unique",
    "expand_kernels",
    "find_layout",
    "glslc_path",
    "identifier",
    "macro_text",
    "matches",
    "plan",
    "project_allows",
    "schemas",
    "shader_candidates",
    "slang_flag_values",
]
