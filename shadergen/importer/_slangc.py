"""Reads the flags of one slangc command."""

import re
from collections.abc import Iterator
from itertools import islice, pairwise

from shadergen.importer._command import Command, Refused
from shadergen.spec import SLANG_STAGES, slang_flag_values

_STAGES = {**{name: stage for stage, name in SLANG_STAGES.items()}, "pixel": "frag", "task": "task"}
_PROFILE_STAGES = {"cs": "comp", "vs": "vert", "ps": "frag", "gs": "geom", "hs": "tesc", "ds": "tese"}
_TARGET_FOR = {"1.4": "vulkan1.2", "1.5": "vulkan1.2", "1.6": "vulkan1.3"}
_NO_EFFECT = (
    "-emit-spirv-directly", "-skip-spirv-validation", "-g0", "-verbose-paths", "-report-perf-benchmark", "--",
)  # fmt: skip
_NO_EFFECT_WITH_VALUE = ("-target", "-depfile", "-reflection-json", "-line-directive-mode")
_OPTIMIZE = re.compile(r"-O([0-3]|none|default|high|maximal)?")


def slangc_command(arguments: list[str], command: Command) -> Iterator[Command]:
    """Nothing, if it writes no SPIR-V."""
    after = {flag: _values(arguments, flag) for flag in ("-target", "-o", "-entry", "-profile", "-capability")}
    if "spirv" not in after["-target"] and (after["-target"] or not any(o.endswith(".spv") for o in after["-o"])):
        return
    if len(after["-entry"]) > 1 or len(after["-target"]) > 1 or len(after["-o"]) != 1:
        raise Refused("a command of slangc needs one target, one -o and at most one entry point")
    command.optimize, command.unlike, sources, words = True, ("slangc",), [], iter(arguments)
    for word in words:
        if word in ("-o", "-I", "-D") or word.startswith(("-I", "-D")):
            command.take(word[:2], word[2:] or next(words, ""))
        elif word in ("-entry", "-stage", "-lang", *_NO_EFFECT_WITH_VALUE):
            _take(command, word, next(words, ""))
        elif level := _OPTIMIZE.fullmatch(word):
            command.optimize = level[1] not in ("0", "none")
        elif word in ("-g", "-g1", "-g2", "-g3"):
            command.debug = True
            command.slang_flags += [{"-g": "-g2"}.get(word, word)] * (word != "-g1")
        elif word == "-preserve-params":
            command.switches.add("preserve_bindings")
        elif (count := slang_flag_values(word)) is not None:
            command.slang_flags.append(" ".join([word, *islice(words, count)]))
        elif not word.startswith(("-", "@")):
            sources.append(word)
        elif word not in _NO_EFFECT:
            raise Refused(f"slangc's flag {word} cannot be honoured, so the result would differ")
    if len(sources) != 1:
        raise Refused("a command needs one shader for each output", "have one of them import or include the others")
    command.source = sources[0]
    if not command.language and not command.source.endswith((".slang", ".hlsl")):
        raise Refused(f"slangc takes {command.source} for neither Slang nor HLSL; say which it is with -lang")
    _set_target(command, after["-profile"], after["-capability"])
    yield command


def _values(arguments: list[str], flag: str) -> list[str]:
    return [value for word, value in pairwise(arguments) if word == flag]


def _take(command: Command, flag: str, value: str) -> None:
    if flag == "-entry" and value:
        command.entry_point = value
    elif flag == "-stage" and value in _STAGES:
        command.stage = _STAGES[value]
    elif flag == "-lang" and value in ("slang", "hlsl"):
        command.language = value
    elif flag not in _NO_EFFECT_WITH_VALUE:
        raise Refused(f"slangc's flag {flag} {value} cannot be honoured")


def _set_target(command: Command, profiles: list[str], capabilities: list[str]) -> None:
    """slangc writes SPIR-V 1.5, or 1.3 if it has a profile, unless a later one is named."""
    named = (f"1.{minor}" for minor in re.findall(r"spirv_1_(\d)", " ".join([*profiles, *capabilities])))
    version = max(["1.3" if profiles else "1.5", *named])
    command.target = _TARGET_FOR.get(version, "vulkan1.1")
    command.spirv = version if version == "1.4" else None
    command.stage = command.stage or next((_PROFILE_STAGES.get(name.partition("_")[0]) for name in profiles), None)
