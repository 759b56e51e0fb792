"""Turns compiler commands into kernel files that refer to the shaders where they lie."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from shadergen.base.errors import shown
from shadergen.base.files import relative_path
from shadergen.importer._command import Command
from shadergen.importer._factor import kernel_file
from shadergen.spec import SWITCHES, identifier

_RESERVED = ("shadergen", "pyproject", "cargo")


def convert(commands: Sequence[Command], source: Path) -> tuple[dict[Path, bytes], int]:
    """The kernel files to write under `source`, and how many variants they list."""
    commands = _distinct(commands)
    outputs = [command.output_path for command in commands]
    # File names alone, unless two are alike; then their folders come along.
    clash = len({path.name.lower() for path in outputs}) < len(outputs)
    base = os.path.commonpath([path.parent for path in outputs])
    kept = [path.relative_to(base).as_posix() if clash else path.name for path in outputs]
    names = _unique(kept, lambda path: Path(path).stem, lambda path: os.path.splitext(path)[0], str)
    by_shader = defaultdict(list)
    for command, name, output in zip(commands, names, kept, strict=True):
        by_shader[command.shader].append(
            {"name": name, "output": output if command.writes_output else None, **_settings(command, source)}
        )
    kernels = _unique(map(str, by_shader), lambda p: Path(p).name.partition(".")[0], os.path.basename, _with_folder)
    files = {}
    for kernel, (shader, variants) in zip(kernels, by_shader.items(), strict=True):
        path = source / f"{kernel}{'_' * (kernel.lower() in _RESERVED)}.toml"
        files[path] = kernel_file(relative_path(shader, source), variants).encode()
    return files, len(commands)


def _with_folder(path: str) -> str:
    return "/".join(Path(path).parts[-2:])


def _distinct(commands: Iterable[Command]) -> list[Command]:
    """A log may show a command twice."""
    by_output: dict[Path, Command] = {}
    for command in commands:
        if not command.shader.is_file():
            hint = "if the commands ran in another folder, name it with --directory\n"
            hint += "if the log names the folders of another machine, replace them in it with yours"
            raise command.origin.error(f"there is no shader {shown(command.shader)}", hint)
        if (first := by_output.setdefault(command.output_path, command)) != command:
            message = f"this command and the different one on {first.origin} both write {command.output}"
            raise command.origin.error(message)
    return list(by_output.values())


def _unique(items: Iterable[str], *namers: Callable[[str], str]) -> list[str]:
    """For each item, the first namer's identifier that no other item has; else one with a number."""
    items = list(items)
    names: list[str | None] = [None] * len(items)
    taken: set[str] = set()
    for namer in namers:
        proposed = {n: identifier(namer(item)) for n, item in enumerate(items) if names[n] is None}
        counts = Counter(name.lower() for name in proposed.values())
        for n, name in proposed.items():
            if name and counts[name.lower()] == 1 and name.lower() not in taken:
                names[n] = name
                taken.add(name.lower())
    return [
        name or f"{identifier(namers[0](item))}_{n}_" for n, (name, item) in enumerate(zip(names, items, strict=True))
    ]


def _settings(command: Command, source: Path) -> dict[str, Any]:
    return {
        "target": command.target,
        "spirv": command.spirv,
        "language": command.language,
        "entry_point": command.entry_point,
        "hlsl_compiler": command.hlsl_compiler,
        "slang_flags": command.slang_flags,
        "stage": command.stage,
        "optimize": command.optimize,
        "debug": command.debug,
        # -g embeds paths as they were typed.
        "debug_paths": [command.source, *command.include_dirs] if command.debug else None,
        "warnings_as_errors": command.warnings_as_errors,
        "include_dirs": [relative_path(folder, source) for folder in command.include_paths],
        "std": command.std,
        "preamble": command.preamble,
        "output_format": command.output_format,
        **{key: key in command.switches for key in SWITCHES},
        "defines": dict(command.defines),
    }
