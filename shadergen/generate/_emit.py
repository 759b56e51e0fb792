"""Writes a build as source files, for hosts that link their shaders in."""

import math
import os
import re
import struct
import traceback
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from shadergen.base.errors import BuildError
from shadergen.base.files import read_text
from shadergen.base.limits import RENDER_BYTES
from shadergen.generate._output import LANGUAGES
from shadergen.generate._snapshot import Snapshot
from shadergen.generate.hosts import Tables, api_version, c_string, c_variables, rust_string, rust_variables
from shadergen.manifest import Manifest, Member, Variant, label, pack_scalar
from shadergen.targets import read_winners

C_FILE_BYTES = 4 << 20
_TEXT_PER_WORD = 12
_DEFAULT_PREFIX = "shadergen"
# A header of ours with one of these names would hide the C library's.
_SYSTEM_HEADERS = (
    "assert", "complex", "ctype", "errno", "error", "features", "fenv", "float", "inttypes", "limits", "link", "locale",
    "malloc", "math", "memory", "sched", "search", "signal", "stddef", "stdint", "stdio", "stdlib", "string", "strings",
    "threads", "time", "unistd", "values", "wchar",
)  # fmt: skip


class Emitter:
    """`read` gives a module by its path, and `tuning` is the path of the tuning file."""

    def __init__(
        self, manifest: Manifest, read: Callable[[str], bytes], prefix: str, snapshot: Snapshot, tuning: Path
    ) -> None:
        self._tuning = tuning
        self._manifest, self._read, self._prefix, self._snapshot = manifest, read, prefix or _DEFAULT_PREFIX, snapshot
        self.inputs: dict[str, str | None] = {}  # the project's own templates that were read

    @cached_property
    def _variables(self) -> dict[str, Any]:
        manifest = self._manifest
        variants = sorted(manifest.variants, key=lambda v: v.name)  # as bytes, for a binary search by name
        return {
            "manifest": manifest,
            "variants": variants,
            "prefix": self._prefix,
            "modules": {variant.spirv: len(self._read(variant.spirv)) for variant in manifest.variants},
            "rows": [_row(manifest, variant) for variant in variants],
            "symbol": _symbol,
        }

    @cached_property
    def _tables(self) -> Tables:
        return Tables(self._manifest, self._variables["variants"], self._read, read_winners(self._tuning))

    def _jinja(self, loader: Any) -> Any:
        from shadergen.base.sandbox import Sandbox

        # A sound template writes a few lines and a module's numbers for each variant, so the limits grow with those.
        room = sum(16 * (self._variables["modules"][v.spirv] + 1024) for v in self._manifest.variants)
        options = {"trim_blocks": True, "lstrip_blocks": True, "keep_trailing_newline": True}
        jinja = Sandbox(1 + room // RENDER_BYTES, finalize=None, loader=loader, **options)
        jinja.filters.update(c=c_string, rust=rust_string, members=_flattened)
        jinja.filters["words"] = lambda path: _words(self._module(path), "0x{:08x},", "I", 10)
        jinja.filters["bytes"] = lambda path: _words(self._module(path), "0x{:02x},", "B", 24)
        return jinja

    def _module(self, path: str) -> bytes:
        if path not in self._variables["modules"]:
            raise ValueError(f"{path!r:.40} is not a variant's `spirv`")
        return self._read(path)

    def files(self, what: str, count: int) -> Iterator[tuple[str, bytes]]:
        """Each file's name and contents, for a language or the path of a template."""
        import jinja2

        if what not in LANGUAGES:
            yield os.path.basename(what).removesuffix(".j2"), self._from_own_template(what)
            return
        jinja = self._jinja(jinja2.FileSystemLoader(Path(__file__).with_name("hosts") / what))

        def render(template: str, **variables: Any) -> bytes:
            return bytes(jinja.get_template(template).render(self._variables, **variables).encode())

        if what == "rust":
            yield "shaders.rs", render("shaders.rs.j2", **rust_variables(self._tables))
            return
        prefix, vulkan = self._prefix, c_variables(self._tables, self._prefix)
        yield "shaders.h", render("shaders.h.j2", with_aliases=prefix != _DEFAULT_PREFIX)
        yield "shaders_vulkan.h", render("shaders_vulkan.h.j2", table_header="shaders.h", **vulkan)
        if prefix.lower() not in (_DEFAULT_PREFIX, "shaders", "shaders_vulkan"):
            header = "shaders.h" if prefix.lower() in _SYSTEM_HEADERS else f"{prefix}.h"
            yield f"{prefix}_vulkan.h", render("shaders_vulkan.h.j2", table_header=header, **vulkan)
            if header != "shaders.h":
                yield header, render("shaders.h.j2", with_aliases=False)
        yield "shaders.c", render("shaders.c.j2")
        yield "shaders_vulkan.c", render("shaders_vulkan.c.j2", **vulkan)
        for number, paths in enumerate(_shards(self._variables["modules"], count)):
            yield f"shaders_{number}.c", render("modules.c.j2", paths=paths, number=number)

    def _from_own_template(self, path: str) -> bytes:
        import jinja2

        from shadergen.base.sandbox import explain

        def load(name: str) -> tuple[str, str, None]:
            file = os.path.normpath(os.path.join(os.path.dirname(path), name))
            self.inputs[file] = self._snapshot.hash(file)
            return re.sub(r"(?m)(%}|#})[ \t]+$", r"\1", read_text(Path(file), BuildError)), file, None

        if not path.endswith(".j2"):
            raise BuildError(
                f"cannot emit {os.path.basename(path)!r}: it is not c, rust, or a template whose name ends in .j2"
            )
        try:
            jinja = self._jinja(jinja2.FunctionLoader(load))
            return bytes(jinja.render(jinja.get_template(path), self._variables).encode())
        except BuildError:
            raise
        except Exception as error:  # the user's template may raise anything
            frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in self.inputs]
            message, hint = explain(error, self._variables)
            file, line = (frames[-1].filename, frames[-1].lineno) if frames else (path, None)
            raise BuildError(message, path=file, line=line, hint=hint) from None


def formatted_module(spirv: bytes, format: str) -> bytes:
    """As glslc's -mfmt writes it."""
    if format == "bin":
        return spirv
    numbers = _words(spirv, "0x{:08x},", "I", 4).removesuffix(",")
    return (f"{{{numbers}}}\n" if format == "c" else f"{numbers}\n").encode()


def _flattened(members: tuple[Member, ...], prefix: str = "", start: int = 0) -> Iterator[tuple[str, str, int, int]]:
    """The name, type, offset and number of scalars of each member. A struct that is in no array is opened."""
    for m in members:
        if m.members and not m.shape:
            yield from _flattened(m.members, f"{prefix}{m.name}.", start + m.offset)
        else:
            yield prefix + m.name, m.type, start + m.offset, math.prod(m.shape)


def _symbol(path: str) -> str:
    return Path(path).stem


def _words(data: bytes, form: str, code: str, per_line: int) -> str:
    """`data` as source text: each number of the struct format `code`, written by `form`."""
    words = list(map(form.format, struct.unpack(f"<{len(data) // struct.calcsize(code)}{code}", data)))
    return "\n".join("".join(words[at : at + per_line]) for at in range(0, len(words), per_line))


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
        "vulkan": api_version(needs.vulkan),
        "fold": "xy".index(variant.fold) if variant.fold else -1,
        "axes": [(name, label(value)) for name, value in variant.axes.items()],
        "constants": constants,
        "requirements": [
            *(f"feature:{name}" for name in needs.features),
            *(f"extension:{name}" for name in needs.extensions),
            *(f"subgroup:{name}" for name in needs.subgroup_operations),
            *("|".join(ways) for ways in needs.one_of),
            *(f"matrix:{m.m}x{m.n}x{m.k}:{m.a}:{m.b}:{m.c}:{m.result}" for m in needs.matrices),
            *["feature:robustBufferAccess"] * variant.robust,
            *(f"unknown:{name}" for name in needs.unknown),
        ],
    }
