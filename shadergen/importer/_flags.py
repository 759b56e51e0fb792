"""Reads the flags of one command of glslc, glslangValidator or spirv-opt."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from shadergen.importer._command import Command, Refused
from shadergen.spec import OUTPUT_FORMATS, SPIRV_VERSIONS, STAGES, STD, SWITCHES, TARGETS

_STAGE_NAMES = {
    "vertex": "vert", "fragment": "frag", "compute": "comp", "geometry": "geom",
    "tesscontrol": "tesc", "tesseval": "tese", **{stage: stage for stage in STAGES},
}  # fmt: skip
_OPTIMIZE: dict[str, bool | str] = {"-O": True, "-Os": "size", "-O0": False}
_WITH_VALUE = ("-o", "-I", "-D", "-MF", "-MT")
_NO_EFFECT = ("-c", "-MD", "-w")  # on the module's bytes
_SWITCH_FOR = {flag: key for key, flag in SWITCHES.items()}
_SPIRV_OPT_NO_EFFECT = (
    "--target-env", "--strip-debug", "--skip-validation", "--skip-block-layout", "--scalar-block-layout", "--validate-",
)  # fmt: skip
_GLSLANG_SWITCHES = {
    "--nan-clamp": "nan_clamp",
    "--amb": "auto_bind_uniforms",
    "--auto-map-bindings": "auto_bind_uniforms",
}
_GLSLANG_NO_EFFECT = (
    "-V", "-V100", "-H", "--quiet", "-s", "-t", "-w", "-g0", "-Od", "-l", "--spirv-val", "--enhanced-msgs",
)  # fmt: skip
_GLSLANG_WITH_VALUE = (
    "-o", "-S", "-e", "--target-env", "--client", "--vn", "--variable-name", "--depfile", "--glsl-version",
    "--define-macro", "--D", "--preamble-text", "--P",
)  # fmt: skip


def glslc_commands(arguments: list[str], command: Command, stdout: str | None) -> Iterator[Command]:
    sources, words, language = [], iter(arguments), ""
    for word in words:
        flag, _, value = word.partition("=")
        if short := next((short for short in _WITH_VALUE if word.startswith(short)), None):
            command.take(short, word[len(short) :] or next(words, ""))
        elif word.startswith("-x"):
            if (language := word[2:] or next(words, "")) not in ("glsl", "hlsl"):
                raise Refused(f"the flag -x {language} cannot be honoured")
        elif flag == "-fentry-point":
            command.entry_point = None if value == "main" else value
        elif word in _OPTIMIZE:
            command.optimize = _OPTIMIZE[word]
        elif word == "-g":
            command.debug = True
        elif word == "-Werror":
            command.warnings_as_errors = "-w" not in arguments
        elif flag == "--target-env" and value in (*TARGETS, "vulkan"):
            command.target = "vulkan1.0" if value == "vulkan" else value
        elif flag == "--target-spv" and value.removeprefix("spv") in SPIRV_VERSIONS:
            command.spirv = value.removeprefix("spv")
        elif flag == "-fshader-stage" and value in _STAGE_NAMES:
            command.stage = _STAGE_NAMES[value]
        elif flag == "-std" and STD.match(value):
            command.std = value
        elif flag == "-mfmt" and value in OUTPUT_FORMATS:
            command.output_format = value
        elif word in _SWITCH_FOR:
            command.switches.add(_SWITCH_FOR[word])
        elif not word.startswith(("-", "@")):
            sources.append((word, command.stage))  # -fshader-stage applies to the files after it
        elif word not in _NO_EFFECT:
            raise Refused(f"the flag {word} cannot be honoured, so the result would differ")
    if not sources or (command.output and len(sources) > 1):
        raise Refused("a command needs one shader for each output")
    for source, stage in sources:
        name = os.path.basename(source)
        default = (name.removesuffix(".glsl").removesuffix(".hlsl") + ".spv") if "-c" in arguments else "a.spv"
        output = (stdout if command.output == "-" else command.output) or default
        own = replace(command, source=source, stage=stage, output=output)
        if language == "hlsl" or (not language and name.endswith(".hlsl")):
            yield _as_hlsl(own)
        else:  # glslc ignores -fentry-point in GLSL
            yield replace(own, entry_point=None, language="glsl" if name.endswith((".hlsl", ".slang")) else None)


def _as_hlsl(command: Command) -> Command:
    return replace(command, language=None if command.source.endswith(".hlsl") else "hlsl", hlsl_compiler="glslc")


def optimized(command: Command, arguments: list[str], folder: Path, stdout: str | None) -> Command:
    """The nearest to `command` followed by spirv-opt with these arguments, in `folder`."""
    after, words = replace(command, output="", switches=set(command.switches)), iter(arguments)
    for word in words:
        if word == "-o":
            name = next(words, "")
            after.output = name and str(folder / (stdout or name if name == "-" else name))
        elif word in ("-O", "-Os"):
            after.optimize = _OPTIMIZE[word]
        elif word == "--preserve-bindings":
            after.switches.add("preserve_bindings")
        elif word.startswith("-") and word != "-" and not word.startswith(_SPIRV_OPT_NO_EFFECT):
            raise Refused(f"spirv-opt's flag {word} cannot be honoured", "the passes can be those of -O or of -Os")
    if not after.output or not after.optimize:
        raise Refused("spirv-opt can be honoured only with -O or -Os, and with -o")
    return replace(after, unlike=(*command.unlike, "spirv-opt"))


def glslang_command(arguments: list[str], command: Command) -> Command:
    """The nearest that glslc can do. glslangValidator optimises only for -Os, and with other passes."""
    command.unlike, sources, words = ("glslangValidator",), [], iter(arguments)
    for word in words:
        if word in _GLSLANG_WITH_VALUE:
            _set_for_glslang(command, word, next(words, ""))
        elif word.startswith(("-D", "-I")) and word != "-D":  # alone, -D means HLSL
            command.take(word[:2], word[2:] or next(words, ""))
        elif word.startswith("-P"):
            _set_for_glslang(command, "--P", word[2:])
        elif word in _GLSLANG_SWITCHES:
            command.switches.add(_GLSLANG_SWITCHES[word])
        elif word == "-Os":
            command.optimize = "size"
        elif word in ("-g", "-gV", "-gVS"):
            command.debug = True
        elif word == "-x":
            command.output_format = "num"
        elif not word.startswith(("-", "@")):
            sources.append(word)
        elif word not in (*_GLSLANG_NO_EFFECT, "-D"):
            raise Refused(f"glslangValidator's flag {word} cannot be honoured")
    if len(sources) != 1:
        raise Refused("a command needs one shader for each output")
    suffix = Path(sources[0].removesuffix(".glsl")).suffix[1:]
    stage = command.stage or (suffix if suffix in STAGES and sources[0].endswith(".glsl") else None)
    command = replace(command, source=sources[0], stage=stage, output=command.output or f"{stage or suffix}.spv")
    if "-D" in arguments or command.source.endswith(".hlsl"):
        return _as_hlsl(command)
    if command.entry_point:
        raise Refused(f"glslangValidator's flag -e {command.entry_point} cannot be honoured in GLSL")
    return command


def _set_for_glslang(command: Command, flag: str, value: str) -> None:
    if flag in ("-o", "--define-macro", "--D"):
        command.take("-o" if flag == "-o" else "-D", value)
    elif flag == "-S" and value in STAGES:
        command.stage = value
    elif flag == "--target-env" and value in TARGETS:
        command.target = value
    elif flag == "--target-env" and value.removeprefix("spirv") in SPIRV_VERSIONS:
        command.spirv = value.removeprefix("spirv")
    elif flag == "--glsl-version" and STD.match(value):
        command.std = value
    elif flag in ("--preamble-text", "--P"):
        command.preamble = f"{command.preamble or ''}{value}\n"
    elif flag in ("--vn", "--variable-name"):
        command.writes_output = False
    elif flag == "-e":
        command.entry_point = None if value == "main" else value
    elif flag != "--depfile" and (flag, value) != ("--client", "vulkan100"):
        raise Refused(f"glslangValidator's flag {flag} {value} cannot be honoured")
