"""ctypes declarations for the C interfaces of libshaderc and SPIRV-Tools."""

import ctypes
from collections.abc import Sequence
from ctypes import CFUNCTYPE, POINTER, Structure, c_bool, c_char_p, c_int, c_size_t, c_void_p
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from shadergen.toolchain import damaged_compiler


class IncludeResult(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("name_length", c_size_t),
        ("content", c_char_p),
        ("content_length", c_size_t),
        ("user_data", c_void_p),
    )


class Span(Structure):
    """spv_binary_t, which counts words, and spv_text_t, which counts bytes."""

    _fields_ = (("data", c_void_p), ("count", c_size_t))


class SpvDiagnostic(Structure):
    _fields_ = (("position", c_size_t * 3), ("error", c_char_p))


Resolver = CFUNCTYPE(c_void_p, c_void_p, c_char_p, c_int, c_char_p, c_size_t)
Releaser = CFUNCTYPE(None, c_void_p, c_void_p)
Consumer = CFUNCTYPE(None, c_int, c_char_p, c_void_p, c_char_p)

_P = c_void_p
_COMPILE = (_P, _P, c_char_p, c_size_t, c_int, c_char_p, c_char_p, _P)

# Each function's result type, then its argument types.
_SHADERC: dict[str, tuple[Any, ...]] = {
    "compiler_initialize": (_P,),
    "compile_into_spv": _COMPILE,
    "compile_into_preprocessed_text": _COMPILE,
    "compile_options_initialize": (_P,),
    "compile_options_release": (None, _P),
    "compile_options_add_macro_definition": (None, _P, c_char_p, c_size_t, c_char_p, c_size_t),
    "compile_options_set_generate_debug_info": (None, _P),
    "compile_options_set_include_callbacks": (None, _P, Resolver, Releaser, _P),
    "compile_options_set_target_env": (None, _P, c_int, c_int),
    "compile_options_set_target_spirv": (None, _P, c_int),
    "compile_options_set_warnings_as_errors": (None, _P),
    "compile_options_set_forced_version_profile": (None, _P, c_int, c_int),
    "compile_options_set_nan_clamp": (None, _P, c_bool),
    "compile_options_set_auto_bind_uniforms": (None, _P, c_bool),
    "compile_options_set_source_language": (None, _P, c_int),
    "compile_options_set_hlsl_io_mapping": (None, _P, c_bool),
    "compile_options_set_hlsl_offsets": (None, _P, c_bool),
    "compile_options_set_hlsl_16bit_types": (None, _P, c_bool),
    "result_get_bytes": (_P, _P),
    "result_get_length": (c_size_t, _P),
    "result_get_compilation_status": (c_int, _P),
    "result_get_error_message": (c_char_p, _P),
    "result_release": (None, _P),
}
_TOOLS: dict[str, tuple[Any, ...]] = {
    "ParseTargetEnv": (c_bool, c_char_p, POINTER(c_int)),
    "ContextCreate": (_P, c_int),
    "BinaryDestroy": (None, _P),
    "BinaryToText": (c_int, _P, c_char_p, c_size_t, c_int, _P, _P),
    "TextDestroy": (None, _P),
    "DiagnosticDestroy": (None, _P),
    "ValidateWithOptions": (c_int, _P, _P, _P, _P),
    "ValidatorOptionsCreate": (_P,),
    "OptimizerOptionsCreate": (_P,),
    "OptimizerOptionsSetRunValidator": (None, _P, c_bool),
    "OptimizerOptionsSetPreserveBindings": (None, _P, c_bool),
    "ValidatorOptionsSetAllowLocalSizeId": (None, _P, c_bool),
    "ValidatorOptionsSetFriendlyNames": (None, _P, c_bool),
    "ValidatorOptionsSetScalarBlockLayout": (None, _P, c_bool),
    "ValidatorOptionsSetUniformBufferStandardLayout": (None, _P, c_bool),
    "ValidatorOptionsSetWorkgroupScalarBlockLayout": (None, _P, c_bool),
}
_OPTIMIZER: dict[str, tuple[Any, ...]] = {
    "Create": (_P, c_int),
    "Destroy": (None, _P),
    "SetMessageConsumer": (None, _P, Consumer),
    "RegisterPassFromFlag": (c_bool, _P, c_char_p),
    "RegisterPerformancePasses": (None, _P),
    "RegisterSizePasses": (None, _P),
    "Run": (c_int, _P, c_char_p, c_size_t, _P, _P),
}


def load(libraries: Sequence[Path]) -> tuple[SimpleNamespace, SimpleNamespace, SimpleNamespace]:
    """The functions of shaderc, SPIRV-Tools and its optimiser, without their prefixes."""
    try:
        # Loading each by its path makes the ones that were hashed the ones that the next links to.
        tools, optimizer, *_, shaderc = (ctypes.CDLL(str(path)) for path in libraries)
        return (
            bind(shaderc, "shaderc_", _SHADERC),
            bind(tools, "spv", _TOOLS),
            bind(optimizer, "spvOptimizer", _OPTIMIZER),
        )
    except (OSError, AttributeError) as error:
        raise damaged_compiler(str(error)) from None


def bind(library: ctypes.CDLL, prefix: str, signatures: dict[str, tuple[Any, ...]]) -> SimpleNamespace:
    functions = {name: getattr(library, prefix + name) for name in signatures}
    for name, (result, *arguments) in signatures.items():
        functions[name].restype, functions[name].argtypes = result, arguments
    return SimpleNamespace(**functions)
