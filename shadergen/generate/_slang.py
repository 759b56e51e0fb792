"""The back end for Slang and HLSL: Slang's compiler, loaded once in this process.

It only translates. Its modules are then optimised, validated and reflected as glslang's are.
"""

import os
from collections.abc import Callable
from pathlib import Path

from shadergen.base.files import relative_path
from shadergen.generate._includes import Includes
from shadergen.generate._job import MAIN, Diagnostic, Source, diagnostic_at
from shadergen.generate._slang_native import Session
from shadergen.spec import SLANG_STAGES
from shadergen.spirv import Outline, string

# The newest SPIR-V that each target is sure to take. Slang writes none before 1.3.
_SPIRV = {"vulkan1.0": "1.3", "vulkan1.1": "1.3", "vulkan1.2": "1.5", "vulkan1.3": "1.6", "vulkan1.4": "1.6"}
# Warning 41012 says that a shader needs more than its profile has. The manifest states what it needs.
_ALWAYS = ("-target", "spirv", "-O0", "-enable-machine-readable-diagnostics", "-Wno-41012")
_NO_STAGE, _NO_ENTRY_POINT, _NO_GLSL = "E38007", "E57004", "'glsl' module is not available"


class Slang:
    def __init__(self, library: Path) -> None:
        self._library, self._session = library, Session(library, with_glsl=False)

    def compile(self, source: Source, includes: Includes) -> tuple[bytes | None, list[Diagnostic]]:
        """Unoptimised SPIR-V, if it compiles, and the errors and warnings."""
        spirv, log = self._translate(source, includes)
        diagnostics = _parse_log(log, includes)
        if not spirv and not any(diagnostic.severity == "error" for diagnostic in diagnostics):
            diagnostics.append(Diagnostic("error", log.partition("\n")[0] or "Slang failed, and gave no reason"))
        if spirv and len(entries := Outline(spirv).by_op["OpEntryPoint"]) > 1:
            names = ", ".join(Outline(spirv).names.get(entry.args[1], string(entry.args[2:])) for entry in entries)
            hint = 'name one with entry_point = "...", in the kernel file or in each of its [[variants]]'
            return None, [Diagnostic("error", f"the shader has several entry points: {names}", hint=hint)]
        return spirv, diagnostics

    def _translate(self, source: Source, includes: Includes) -> tuple[bytes | None, str]:
        stage = ["-stage", SLANG_STAGES[source.stage or "comp"]]
        entry = ["-entry", source.entry_point, *(stage if source.stage else ())] if source.entry_point else []
        keep_unused = ["-preserve-params"]  # reflection wants every binding; the optimiser drops the unused ones
        own = [flag for flag in source.flags if flag != "-fpreserve-bindings"]  # that one is for the optimiser

        def attempt() -> tuple[bytes | None, str]:
            return self._session.compile(
                [*_arguments(source, includes), *entry, *keep_unused, *own], _loader(source, includes)
            )

        spirv, log = attempt()
        if not spirv and _NO_GLSL in log:  # few shaders import it, and it is slow to load
            self._session = Session(self._library, with_glsl=True)
            spirv, log = attempt()
        if not spirv and (_NO_STAGE in log or _NO_ENTRY_POINT in log):  # it has no attribute that gives the stage
            entry = ["-entry", source.entry_point or "main", *stage]
            spirv, log = attempt()
        if not spirv and "InternalError" in log:  # Slang 2026.12 cannot preserve some uses of a ByteAddressBuffer
            keep_unused = []
            spirv, log = attempt()
        return spirv, log


def _arguments(source: Source, includes: Includes) -> list[str]:
    """As slangc would take them."""
    version = max(source.spirv or _SPIRV[source.target], "1.3").replace(".", "_")
    # A capability can only raise the version, which is 1.5 if there is no profile.
    words = [
        *_ALWAYS,
        "-capability" if "-profile" in source.flags else "-profile",
        f"spirv_{version}",
        *["-g1"] * source.debug,
    ]
    # This is the default of slangc and of HLSL, but not of Slang's library.
    words += ["-matrix-layout-column-major"] * ("-matrix-layout-row-major" not in source.flags)
    words += ["-warnings-as-errors", "all"] * source.warnings_as_errors
    words += [f"-D{name}={value}" for name, value in source.defines]
    words += [f"-I{includes.as_slang_spells(folder)}" for folder in source.relative_include_dirs]
    return [*words, "-lang", source.language, source.compiler_paths[0]]


def _loader(source: Source, includes: Includes) -> Callable[[str], bytes | None]:
    """Slang reads every file through this, so the shader can be a template's text and each path tried is known."""
    folder, shader = os.path.split(source.compiler_paths[0])

    def load(path: str) -> bytes | None:
        name = relative_path(path, folder or ".")
        return source.text if name == shader else includes.load(name)

    return load


def _parse_log(log: str, includes: Includes) -> list[Diagnostic]:
    """A line has a code, a kind, a path, a line's number, three more numbers and a message, with tabs between.

    A line of the kind `span` follows an error or a warning, and has its fuller message.
    """
    found: list[Diagnostic] = []
    last_kind = ""
    for fields in (line.split("\t", 7) for line in log.splitlines()):
        if len(fields) < 8:
            continue
        kind, path, line, message = fields[1].split()[-1], fields[2], int(fields[3]), fields[7]
        if kind == "span" and last_kind in ("error", "warning") and message:
            found[-1] = _diagnostic(last_kind, message, path, line, includes)
        elif kind in ("error", "warning"):
            found.append(_diagnostic(kind, message, path, line, includes))
        last_kind = kind
    return list(dict.fromkeys(found))


def _diagnostic(severity: str, message: str, path: str, line: int, includes: Includes) -> Diagnostic:
    file = includes.index(os.path.normpath(path)) if path else MAIN
    if file is None:  # in Slang's own modules, or named by a #line
        return Diagnostic(severity, f"{path}:{line}: {message}")
    return diagnostic_at(severity, message, file, line)
