"""The fast back end: libshaderc and SPIRV-Tools, loaded once in this process."""

import os
from collections.abc import Sequence
from ctypes import POINTER, addressof, byref, c_char_p, c_int, c_void_p, cast, string_at
from functools import cache
from pathlib import Path
from typing import Any

from shadergen.base.errors import ToolchainError
from shadergen.base.limits import INCLUDE_DEPTH
from shadergen.generate import _native
from shadergen.generate._includes import Includes
from shadergen.generate._job import MAIN, Rejected, Source

# shaderc's kinds for each stage: the one that forces it, and the one that yields to `#pragma shader_stage`.
_KINDS = {
    "": (6, 6), "vert": (0, 7), "frag": (1, 8), "comp": (2, 9), "geom": (3, 10), "tesc": (4, 11), "tese": (5, 12),
    "rgen": (14, 20), "rahit": (15, 21), "rchit": (16, 22), "rmiss": (17, 23), "rint": (18, 24), "rcall": (19, 25),
    "task": (26, 28), "mesh": (27, 29),
}  # fmt: skip
# The first Vulkan environment that accepts each version of SPIR-V.
_FIRST_ENV = ["vulkan1.0", *["vulkan1.1"] * 3, "vulkan1.1spv1.4", "vulkan1.2", "vulkan1.3"]
# Tried in order; the first that the validator accepts tells which feature the layouts need.
BLOCK_LAYOUTS = {
    (): (),
    ("uniformBufferStandardLayout",): ("UniformBufferStandardLayout",),
    ("scalarBlockLayout",): ("ScalarBlockLayout",),
    ("scalarBlockLayout", "workgroupMemoryExplicitLayoutScalarBlockLayout"): (
        "ScalarBlockLayout",
        "WorkgroupScalarBlockLayout",
    ),
}
_PROFILES = ("", "core", "compatibility", "es")
_HLSL = 1
_INDENT_WITH_NAMES = 0x8 | 0x40


class Shaderc:
    def __init__(self, libraries: Sequence[Path]) -> None:
        self._shaderc, self._tools, self._optimizer = _native.load(libraries)
        self._compiler = self._shaderc.compiler_initialize()
        self._context = cache(self._tools.ContextCreate)
        self._validator_options = {needs: self._validator(flags) for needs, flags in BLOCK_LAYOUTS.items()}
        # What ships is validated afterwards, and more strictly than the optimiser would its input.
        self._optimizer_options = self._tools.OptimizerOptionsCreate()
        self._tools.OptimizerOptionsSetRunValidator(self._optimizer_options, False)

    def compile(self, source: Source, includes: Includes) -> tuple[bytes | None, str]:
        """Unoptimised SPIR-V, if it compiles, and the compiler's log."""
        return self._run(self._shaderc.compile_into_spv, source, includes)

    def preprocess(self, source: Source, includes: Includes) -> bytes:
        return self._run(self._shaderc.compile_into_preprocessed_text, source, includes)[0] or b""

    def _run(self, function: Any, source: Source, includes: Includes) -> tuple[bytes | None, str]:
        api, held = self._shaderc, []
        chain, cycles = [source.compiler_paths[0]], list[bytes]()

        def resolve(_: int, name: bytes, angled: int, parent: bytes, depth: int) -> int:
            # shaderc takes an empty name for a failure, and the content for its message.
            try:
                index = includes.index(os.fsdecode(parent))
                found = includes.resolve(os.fsdecode(name), not angled, MAIN if index is None else index)
                compiler_path, content = found or ("", b"no such file beside this one or in include_dirs")
            except OSError as error:
                compiler_path, content = "", str(error).encode()
            chain[depth:] = [compiler_path]
            if depth > INCLUDE_DEPTH or cycles:  # glslang carries on, so a cycle that branches would never end
                cycles.append(cycles[0] if cycles else os.fsencode(too_deep(chain)))
                compiler_path, content = "", cycles[0]
            encoded = os.fsencode(compiler_path)
            held.append(_native.IncludeResult(encoded, len(encoded), content, len(content), None))
            return addressof(held[-1])

        callbacks = _native.Resolver(resolve), _native.Releaser(lambda *_: None)
        options = self._options(source)
        api.compile_options_set_include_callbacks(options, *callbacks, None)
        text, name = source.text, os.fsencode(source.compiler_paths[0])
        entry = (source.entry_point or "main").encode()
        forced, yielding = _KINDS[source.stage.lstrip(".")]
        # Forcing the stage saves a run of the preprocessor, and is the same unless there is a pragma.
        result = function(self._compiler, text, len(text), forced, name, entry, options)
        if source.stage.startswith(".") and any(b"shader_stage" in part for part in (text, *(i.content for i in held))):
            api.result_release(result)
            result = function(self._compiler, text, len(text), yielding, name, entry, options)
        try:
            log = os.fsdecode(api.result_get_error_message(result))
            if api.result_get_compilation_status(result):
                return None, log
            return string_at(api.result_get_bytes(result), api.result_get_length(result)), log
        finally:
            api.result_release(result)
            api.compile_options_release(options)

    def _options(self, source: Source) -> Any:
        api = self._shaderc
        options = api.compile_options_initialize()
        api.compile_options_set_target_env(options, 0, 1 << 22 | int(source.target[-1]) << 12)
        if source.spirv:
            api.compile_options_set_target_spirv(options, 1 << 16 | int(source.spirv[-1]) << 8)
        if source.debug:
            api.compile_options_set_generate_debug_info(options)
        if source.warnings_as_errors:
            api.compile_options_set_warnings_as_errors(options)
        for flag in source.flags:
            if flag.startswith("-std="):
                api.compile_options_set_forced_version_profile(options, int(flag[5:8]), _PROFILES.index(flag[8:]))
        api.compile_options_set_nan_clamp(options, "-fnan-clamp" in source.flags)
        api.compile_options_set_auto_bind_uniforms(options, "-fauto-bind-uniforms" in source.flags)
        if source.language == "hlsl":
            api.compile_options_set_source_language(options, _HLSL)
        api.compile_options_set_hlsl_io_mapping(options, "-fhlsl-iomap" in source.flags)
        api.compile_options_set_hlsl_offsets(options, "-fhlsl-offsets" in source.flags)
        api.compile_options_set_hlsl_16bit_types(options, "-fhlsl-16bit-types" in source.flags)
        for define in source.defines:
            name, value = map(str.encode, define)
            api.compile_options_add_macro_definition(options, name, len(name), value, len(value))
        return options

    def optimize(self, source: Source, spirv: bytes) -> bytes:
        """The passes of `glslc -O` or `-Os`, in its order."""
        api, messages = self._optimizer, []
        optimizer = api.Create(self._environment(source.target, spirv))
        consumer = _native.Consumer(lambda _level, _file, _place, text: messages.append(os.fsdecode(text)))
        api.SetMessageConsumer(optimizer, consumer)
        if not source.debug:
            api.RegisterPassFromFlag(optimizer, b"--strip-debug")
        (api.RegisterSizePasses if source.optimize == "size" else api.RegisterPerformancePasses)(optimizer)
        binary = POINTER(_native.Span)()
        self._tools.OptimizerOptionsSetPreserveBindings(self._optimizer_options, "-fpreserve-bindings" in source.flags)
        failed = api.Run(optimizer, spirv, len(spirv) // 4, byref(binary), self._optimizer_options)
        api.Destroy(optimizer)
        if failed:
            raise Rejected("; ".join(messages) or f"status {failed}")
        optimized = string_at(binary.contents.data, binary.contents.count * 4)
        self._tools.BinaryDestroy(binary)
        return optimized

    def validate(self, source: Source, spirv: bytes, unoptimized: bytes) -> tuple[str, ...]:
        """The device features that the module's block layouts need."""
        context = self._context(self._environment(source.target, spirv))
        span = _native.Span(cast(c_char_p(spirv), c_void_p), len(spirv) // 4)
        for needs, options in self._validator_options.items():
            diagnostic = POINTER(_native.SpvDiagnostic)()
            if not self._tools.ValidateWithOptions(context, options, byref(span), byref(diagnostic)):
                return needs
            message = os.fsdecode(diagnostic.contents.error) if diagnostic else "no reason given"
            self._tools.DiagnosticDestroy(diagnostic)
        raise Rejected(" ".join(message.split()))

    def disassemble(self, spirv: bytes) -> str:
        context, text = self._context(self._environment("vulkan1.0", spirv)), POINTER(_native.Span)()
        if self._tools.BinaryToText(context, spirv, len(spirv) // 4, _INDENT_WITH_NAMES, byref(text), None):
            raise ToolchainError("SPIRV-Tools cannot disassemble this module")
        listing = string_at(text.contents.data, text.contents.count).decode(errors="replace")
        self._tools.TextDestroy(text)
        return listing

    def _validator(self, flags: Sequence[str]) -> Any:
        options = self._tools.ValidatorOptionsCreate()
        self._tools.ValidatorOptionsSetFriendlyNames(options, False)
        for flag in ("AllowLocalSizeId", *flags):
            getattr(self._tools, f"ValidatorOptionsSet{flag}")(options, True)
        return options

    def _environment(self, target: str, spirv: bytes) -> int:
        name, environment = environment_name(target, spirv), c_int()
        if not self._tools.ParseTargetEnv(name.encode(), byref(environment)):
            raise ToolchainError(f"this SPIRV-Tools does not know the target {name}")
        return environment.value


def environment_name(target: str, spirv: bytes) -> str:
    """The target's environment, or a later one if the module's version of SPIR-V needs that."""
    minor_version = spirv[5]
    return max(target, _FIRST_ENV[min(minor_version, 6)])


def too_deep(chain: Sequence[str]) -> str:
    """The message for a chain of includes that passed the limit. It names the cycle, if there is one."""
    paths = [os.path.normpath(path) for path in chain]
    for end, path in enumerate(paths):
        if path in paths[:end]:
            cycle = paths[paths.index(path) : end + 1]
            return "include cycle: " + " -> ".join(map(os.path.basename, cycle))
    return f"includes nest deeper than the limit of {INCLUDE_DEPTH}"
