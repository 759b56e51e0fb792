"""Reads the flags of one glslc or glslangValidator command."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from shadergen.spec import MACRO, OUTPUT_FORMATS, SPIRV_VERSIONS, STAGES, STD, SWITCHES, TARGETS, absolute

_STAGE_NAMES = {
    "vertex": "vert", "fragment": "frag", "compute": "comp", "geometry": "geom",
    "tesscontrol": "tesc", "tesseval": "tese", **{stage: stage for stage in STAGES},
}  # fmt: skip
_OPTIMIZE: dict[str, bool | str] = {"-O": True, "-Os": "size", "-O0": False}
_WITH_VALUE = ("-o", "-I", "-D", "-MF", "-MT", "-x")
_NO_EFFECT = ("-c", "-MD", "-w", "-fentry-point=main")  # on the module's bytes
_SWITCH_FOR = {flag: key for key, flag in SWITCHES.items()}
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


@dataclass
class Command:
    line: int
    folder: Path
    source: str = ""
    output: str = ""
    defines: dict[str, str] = field(default_factory=dict)
    include_dirs: list[str] = field(default_factory=list)
    target: str = "vulkan1.0"  # glslc's default, unlike ours
    spirv: str | None = None
    stage: str | None = None
    optimize: bool | str = False
    debug: bool = False
    warnings_as_errors: bool = False
    std: str | None = None
    preamble: str | None = None
    switches: set[str] = field(default_factory=set)  # the keys that are true, such as nan_clamp
    output_format: str = "bin"
    by_glslang: bool = False
    writes_output: bool = True  # false if its output is in a form that we do not write

    @property
    def shader(self) -> Path:
        return absolute(self.folder / self.source)


class Refused(Exception):
    """A command that cannot be imported faithfully."""


def glslc_commands(arguments: list[str], command: Command, stdout: str | None) -> Iterator[Command]:
    sources, words = [], iter(arguments)
    for word in words:
        flag, _, value = word.partition("=")
        if short := next((short for short in _WITH_VALUE if word.startswith(short)), None):
            _set(command, short, word[len(short) :] or next(words, ""))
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
        if name.endswith(".hlsl"):
            raise Refused(f"{name} is HLSL, and only GLSL can be built")
        default = (name.removesuffix(".glsl") + ".spv") if "-c" in arguments else "a.spv"
        output = (stdout if command.output == "-" else command.output) or default
        yield replace(command, source=source, stage=stage, output=output)


def _set(command: Command, flag: str, value: str) -> None:
    if not value or (flag == "-x" and value != "glsl"):
        raise Refused(f"the flag {flag} {value or 'without a value'} cannot be honoured")
    if flag == "-o":
        command.output = value
    elif flag == "-I":
        command.include_dirs.append(value)
    elif flag == "-D":
        name, _, text = value.partition("=")
        if not MACRO.match(name):
            raise Refused(f"-D{value} does not name a macro")
        command.defines[name] = text


def glslang_command(arguments: list[str], command: Command) -> Command:
    """The nearest that glslc can do. glslangValidator optimises only for -Os, and with other passes."""
    command.by_glslang, sources, words = True, [], iter(arguments)
    for word in words:
        if word in _GLSLANG_WITH_VALUE:
            _set_for_glslang(command, word, next(words, ""))
        elif word.startswith(("-D", "-I")) and word != "-D":  # alone, -D means HLSL
            _set(command, word[:2], word[2:] or next(words, ""))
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
        elif word not in _GLSLANG_NO_EFFECT:
            raise Refused(f"glslangValidator's flag {word} cannot be honoured")
    if len(sources) != 1:
        raise Refused("a command needs one shader for each output")
    suffix = Path(sources[0].removesuffix(".glsl")).suffix[1:]
    stage = command.stage or (suffix if suffix in STAGES and sources[0].endswith(".glsl") else None)
    return replace(command, source=sources[0], stage=stage, output=command.output or f"{stage or suffix}.spv")


def _set_for_glslang(command: Command, flag: str, value: str) -> None:
    if flag in ("-o", "--define-macro", "--D"):
        _set(command, "-o" if flag == "-o" else "-D", value)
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
    elif flag != "--depfile" and (flag, value) not in (("-e", "main"), ("--client", "vulkan100")):
        raise Refused(f"glslangValidator's flag {flag} {value} cannot be honoured")
