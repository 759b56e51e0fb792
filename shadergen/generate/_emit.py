"""Writes a build as source files, for hosts that link their shaders in."""

import struct
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from shadergen._values import label, pack_scalar
from shadergen.manifest import Manifest, Variant

LANGUAGES = ("c", "rust")
C_FILE_BYTES = 4 << 20
_TEXT_PER_WORD = 12


def emit(manifest: Manifest, languages: Mapping[str, int], read: Callable[[str], bytes]) -> Iterator[tuple[str, bytes]]:
    """Each file's name and contents. `read` gives a module by its path."""
    if not languages:
        return
    import jinja2

    jinja = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("hosts")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    jinja.filters.update(c=c_string, rust=rust_string, words=lambda path: _words(read(path)))
    modules = {variant.spirv: len(read(variant.spirv)) for variant in manifest.variants}
    # Sorted as bytes, for a binary search by name.
    rows = [_row(manifest, variant) for variant in sorted(manifest.variants, key=lambda v: v.name)]

    def render(template: str, **variables: Any) -> bytes:
        return jinja.get_template(template).render(variables, symbol=_symbol).encode()

    if "c" in languages:
        yield "shaders.h", render("shaders.h.j2")
        yield "shaders.c", render("shaders.c.j2", rows=rows, modules=modules)
        for number, paths in enumerate(_shards(modules, languages["c"])):
            yield f"shaders_{number}.c", render("modules.c.j2", paths=paths, number=number)
    if "rust" in languages:
        yield "shaders.rs", render("shaders.rs.j2", rows=rows, modules=modules)


def _symbol(path: str) -> str:
    return Path(path).stem


def _words(data: bytes) -> str:
    words = [f"0x{word:08x}," for word in struct.unpack(f"<{len(data) // 4}I", data)]
    return "\n".join("".join(words[at : at + 10]) for at in range(0, len(words), 10))


def _shards(modules: Mapping[str, int], count: int) -> list[list[str]]:
    if count:  # by hash, so that an edit touches few files
        return [[path for path in modules if int(_symbol(path), 16) % count == n] for n in range(count)]
    shards: list[list[str]] = [[]]
    room = C_FILE_BYTES
    for path, size in modules.items():
        text = size // 4 * _TEXT_PER_WORD + 256
        if text > room and shards[-1]:
            shards.append([])
            room = C_FILE_BYTES
        shards[-1].append(path)
        room -= text
    return shards


def _row(manifest: Manifest, variant: Variant) -> dict[str, Any]:
    interface, needs = manifest.interfaces[variant.interface], manifest.needs[variant.needs]
    constants = []
    for constant in interface.constants:
        if constant.name in variant.constants:
            data = pack_scalar(constant.type, variant.constants[constant.name])
            constants.append((constant.name, constant.id, len(data), int.from_bytes(data, "little")))
    return {
        "variant": variant,
        "interface": interface,
        "vulkan": needs.vulkan[0] << 22 | needs.vulkan[1] << 12,
        "fold": "xy".index(variant.fold) if variant.fold else -1,
        "axes": [(name, label(value)) for name, value in variant.axes.items()],
        "constants": constants,
        "requirements": [
            *(f"feature:{name}" for name in needs.features),
            *(f"extension:{name}" for name in needs.extensions),
            *(f"subgroup:{name}" for name in needs.subgroup_operations),
            *("|".join(ways) for ways in needs.one_of),
            *(f"matrix:{m.m}x{m.n}x{m.k}:{m.a}:{m.b}:{m.c}:{m.result}" for m in needs.matrices),
            *(f"unknown:{name}" for name in needs.unknown),
        ],
    }


def c_string(text: str) -> str:
    """Octal escapes end by themselves, unlike hex ones; `?` could start a trigraph."""
    plain = set(range(32, 127)) - set(b'"\\?')
    return '"' + "".join(chr(byte) if byte in plain else f"\\{byte:03o}" for byte in text.encode()) + '"'


def rust_string(text: str) -> str:
    return '"' + "".join(c if " " <= c <= "~" and c not in '"\\' else f"\\u{{{ord(c):x}}}" for c in text) + '"'
