"""Turns a planned variant into the text and flags that the compiler gets."""

import os
import re
import traceback
from collections.abc import Iterator, MutableMapping
from pathlib import Path
from types import CodeType
from typing import Any

import jinja2

from shadergen.base.errors import BuildError, shown
from shadergen.base.files import read_text, relative_path
from shadergen.base.sandbox import LimitPassed, Sandbox, explain
from shadergen.generate._job import PREAMBLE_LINE, Source
from shadergen.generate._snapshot import Snapshot
from shadergen.manifest import label
from shadergen.spec import Kernel, Planned, macro_text

MACROS = Path(__file__).with_name("macros")
_TAG = re.compile(r"{%.*?%}|{#.*?#}")
_RAW = re.compile(r"{%-?\s*raw\s*%}$")
_CONDITION = re.compile(r"^[ \t]*#[ \t]*(?:if|elif)\b.*", re.MULTILINE)
_VERSION = re.compile(rb"(?:\s|//[^\n]*+|/\*.*?\*/)*+#[ \t]*version(?://[^\n]*|/\*.*?\*/|[^\n])*\n?", re.DOTALL)
_COMPILED_KEPT = 512
_compiled: dict[tuple[type, str, str], CodeType] = {}


class RenderingLimit(BuildError):
    """A template passed a limit on time, steps or size."""


class Templates(Sandbox):
    """The templates of one kernel. Each is named by its absolute path."""

    def __init__(self, kernel: Kernel, snapshot: Snapshot) -> None:
        super().__init__(loader=_Loader(), trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True)
        self.kernel, self._snapshot = kernel, snapshot
        self.inputs: dict[str, str | None] = {}
        own = (kernel.file.path.parent / folder for folder in kernel.spec.include_dirs)
        self._folders = [*map(str, (*own, *kernel.project.include_dirs, kernel.project.source))]

    def join_path(self, template: str, parent: str) -> str:
        template = str(template)  # raises if it is undefined
        for folder in (os.path.dirname(parent), *self._folders):
            path = os.path.normpath(os.path.join(folder, template))
            self.inputs[path] = self._snapshot.hash(path)
            if self.inputs[path]:
                return path
        return str(MACROS / template.removeprefix("shadergen/")) if template.startswith("shadergen/") else template

    def preprocess(self, source: str, name: str | None = None, filename: str | None = None) -> str:
        """A line of tags alone leaves nothing; any other line keeps its end, which a #define needs."""
        lines = source.split("\n")
        for number, line in enumerate(lines):
            line = line.rstrip()
            if line.endswith(("%}", "#}")):
                keeps_end = _TAG.sub("", line).strip() and line[-3:-2] not in "+-" and not _RAW.search(line)
                lines[number] = f"{line[:-2]}+{line[-2:]}" if keeps_end else line
        return "\n".join(lines)

    def _parse(self, source: str, name: str | None, filename: str | None) -> jinja2.nodes.Template:
        return super()._parse(self.preprocess(source), name, filename)

    def text(self, variant: Planned) -> str:
        variables = {"kernel": self.kernel.name, "defines": dict(variant.options.defines), **variant.variables}
        try:
            return self.render(self.get_template(str(self.kernel.shader)), variables)
        except BuildError:
            raise
        except Exception as error:  # the user's template may raise anything
            raise self._located(error, variables) from None

    def _located(self, error: Exception, variables: dict[str, Any]) -> BuildError:
        message, hint = explain(error, variables)
        if vars(error).get("name") in self.kernel.constants and isinstance(error, jinja2.UndefinedError):
            hint = "a template cannot see specialization constants: declare it in the shader with its constant_id"
        if isinstance(error, jinja2.TemplateNotFound):
            library = ", ".join(f"shadergen/{path.name}" for path in sorted(MACROS.iterdir()))
            message = f"there is no template {os.path.basename(str(error.name))!r}"
            hint = f"looked beside this file, in include_dirs, in the source folder, and among {library}"
        # Jinja rewrites tracebacks so that a template's frames carry its own lines.
        own = {str(self.kernel.shader), *self.inputs}
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in own]
        path, line = (frames[-1].filename, frames[-1].lineno) if frames else (str(self.kernel.shader), None)
        kind = RenderingLimit if isinstance(error, LimitPassed) else BuildError
        return kind(message, path=path, line=line, source=source_line(path, line), hint=hint)


class _Loader(jinja2.BaseLoader):
    def load(
        self, environment: jinja2.Environment, name: str, globals: MutableMapping[str, Any] | None = None
    ) -> jinja2.Template:
        if not os.path.isabs(name) or not os.path.isfile(name):
            raise jinja2.TemplateNotFound(name)
        key = type(environment), name, read_text(Path(name), BuildError)
        if key not in _compiled:
            if len(_compiled) > _COMPILED_KEPT:
                _compiled.clear()
            _compiled[key] = environment.compile(key[2], name, name)
        return environment.template_class.from_code(environment, _compiled[key], globals or {})


def source_line(path: str, line: int | None) -> str | None:
    lines = read_text(Path(path), BuildError, "replace").split("\n") if line else []
    return lines[line - 1] if line and line <= len(lines) else None


class Renderer:
    """Makes the sources of those variants of a kernel that have its shader."""

    def __init__(self, kernel: Kernel, snapshot: Snapshot) -> None:
        self._kernel, self._snapshot = kernel, snapshot
        self._shader = str(kernel.shader)
        self._shader_hash = snapshot.hash(self._shader)
        self._templates = Templates(kernel, snapshot) if kernel.templated else None

    @property
    def inputs(self) -> dict[str, str | None]:
        return {self._shader: self._shader_hash, **(self._templates.inputs if self._templates else {})}

    def source(self, variant: Planned) -> Source:
        options = variant.options
        text = _CONDITION.sub(_in_numbers, self._templates.text(variant)).encode() if self._templates else self._plain()
        if options.preamble and not self._kernel.precompiled:
            text = _with_preamble(text, options.preamble.encode())
        folders = tuple(map(str, options.include_dirs))
        compiler_paths = (self._shader, *folders)
        if options.debug:
            given = options.debug_paths or ()
            compiler_paths = (
                *given,
                *(relative_path(p, self._kernel.project.root) for p in compiler_paths[len(given) :]),
            )
        return Source(
            text,
            self._shader,
            self._kernel.templated,
            options.stage,
            options.target,
            options.spirv,
            options.optimize,
            options.debug,
            options.warnings_as_errors,
            macros_of(variant),
            folders,
            compiler_paths,
            options.flags,
            self._kernel.precompiled,
            options.language,
            options.by_slang,
            options.entry_point,
        )

    def _plain(self) -> bytes:
        found = self._snapshot.read(self._shader)
        if found is None:
            raise BuildError(f"{shown(self._shader)} was removed during the build")
        if b"\0" in found[0] and not self._kernel.precompiled:
            raise BuildError("the file is not UTF-8", path=self._shader, hint="save it as UTF-8")
        return found[0]


def _with_preamble(text: bytes, preamble: bytes) -> bytes:
    """The preamble goes after the shader's #version. Its own #version serves only a shader that has none."""
    text = re.sub(rb"\r(?!\n)", b"\n", text)
    offered, own = _VERSION.match(preamble), _VERSION.match(text)
    head, rest = (text[: own.end()], text[own.end() :]) if own else (offered[0] if offered else b"", text)
    first, resumes = offered[0].count(b"\n") + 1 if offered else 1, own[0].count(b"\n") + 1 if own else 1
    body = preamble[offered.end() if offered else 0 :]
    return b"%s\n#line %d\n%s\n#line %d\n%s" % (head.rstrip(), PREAMBLE_LINE + first, body, resumes, rest)


def _in_numbers(condition: re.Match[str]) -> str:
    """Writes true and false as 1 and 0 in an #if, where `true` would be an undefined name and count as 0."""
    return re.sub(r"\b(true|false)\b", lambda word: str(int(word[0] == "true")), condition[0])


def macros_of(variant: Planned) -> tuple[tuple[str, str], ...]:
    """What the compiler gets as -D. A template reads its axes through Jinja, and a plain shader as macros."""
    if variant.kernel.precompiled:
        return ()
    defines = variant.options.defines
    return defines if variant.kernel.templated else tuple((dict(defines) | dict(_macros(variant))).items())


def _macros(variant: Planned) -> Iterator[tuple[str, str]]:
    """A table `tile` gives `tile` for its name and `tile_m` for its key `m`."""
    for name, value in variant.variables.items():
        if isinstance(value, dict):
            yield name, label(value)
            yield from ((f"{name}_{key}", macro_text(part)) for key, part in value.items())
        else:
            yield name, macro_text(value)
