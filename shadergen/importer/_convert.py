"""Turns glslc commands into kernel files that refer to the shaders where they lie."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import tomli_w

from shadergen._errors import BuildError, shown
from shadergen._files import relative_path
from shadergen.importer._commands import Command
from shadergen.spec import absolute, identifier

_DEFAULTS = {"target": "vulkan1.1", "optimize": True, "debug": False, "warnings_as_errors": False, "include_dirs": []}
_RESERVED = ("shadergen", "pyproject", "cargo")


def convert(commands: Sequence[Command], log: Path, source: Path) -> tuple[dict[Path, bytes], int]:
    """The kernel files to write under `source`, and how many variants they list."""
    commands = _distinct(commands, log)
    outputs = [absolute(command.folder / command.output) for command in commands]
    # File names alone, unless two are alike; then their folders come along.
    clash = len({path.name.lower() for path in outputs}) < len(outputs)
    base = os.path.commonpath([path.parent for path in outputs])
    kept = [path.relative_to(base).as_posix() if clash else path.name for path in outputs]
    names = _unique(kept, lambda path: Path(path).stem, lambda path: os.path.splitext(path)[0], str)
    by_shader = defaultdict(list)
    for command, name, output in zip(commands, names, kept, strict=True):
        by_shader[command.shader].append({"name": name, "output": output, **_settings(command, source)})
    kernels = _unique(map(str, by_shader), lambda p: Path(p).name.partition(".")[0], os.path.basename, _with_folder)
    files = {}
    for kernel, (shader, variants) in zip(kernels, by_shader.items(), strict=True):
        path = source / f"{kernel}{'_' * (kernel.lower() in _RESERVED)}.toml"
        files[path] = _kernel_file(_relative(shader, source), variants).encode()
    return files, len(commands)


def _with_folder(path: str) -> str:
    return "/".join(Path(path).parts[-2:])


def _distinct(commands: Iterable[Command], log: Path) -> list[Command]:
    """A log may show a command twice."""
    by_output: dict[Path, Command] = {}
    for command in commands:
        if not command.shader.is_file():
            hint = "if the commands ran in another folder, name it with --directory"
            raise BuildError(f"there is no shader {shown(command.shader)}", path=log, line=command.line, hint=hint)
        first = by_output.setdefault(absolute(command.folder / command.output), command)
        if vars(first) | {"line": 0} != vars(command) | {"line": 0}:
            message = f"this command and the different one on line {first.line} both write {command.output}"
            raise BuildError(message, path=log, line=command.line)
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


def _relative(path: Path, start: Path) -> str:
    return relative_path(path, start)


def _settings(command: Command, source: Path) -> dict[str, Any]:
    return {
        "target": command.target,
        "spirv": command.spirv,
        "stage": command.stage,
        "optimize": command.optimize,
        "debug": command.debug,
        # -g embeds paths as they were typed.
        "debug_paths": [command.source, *command.include_dirs] if command.debug else None,
        "warnings_as_errors": command.warnings_as_errors,
        "include_dirs": [_relative(command.folder / folder, source) for folder in command.include_dirs],
        "defines": dict(command.defines),
    }


def _kernel_file(template: str, variants: list[dict[str, Any]]) -> str:
    """What most variants share stands once, at the top."""
    kernel: dict[str, Any] = {"template": template}
    for key in [key for key in variants[0] if key not in ("name", "output", "defines")]:
        values = [variant[key] for variant in variants]
        commonest = Counter(map(repr, values)).most_common(1)[0][0]
        # A variant cannot take back a key that has no default.
        shared = None if None in values else next(value for value in values if repr(value) == commonest)
        if shared != _DEFAULTS.get(key):
            kernel[key] = shared
        for variant in variants:
            if variant[key] == shared:
                del variant[key]
    defines = {n: v for n, v in variants[0]["defines"].items() if all(o["defines"].get(n) == v for o in variants)}
    parts = [tomli_w.dumps(kernel | ({"defines": defines} if defines else {}))]
    for variant in variants:
        own = tomli_w.dumps({name: value for name, value in variant.pop("defines").items() if name not in defines})
        inline = f"defines = {{ {', '.join(own.split(chr(10))[:-1])} }}\n" if own else ""
        parts.append(f"[[variants]]\n{tomli_w.dumps(variant)}{inline}")
    return "\n".join(parts)
