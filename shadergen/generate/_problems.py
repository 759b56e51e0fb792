"""Collects a build's errors and warnings, so that each is reported once with the variants that it hits."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from shadergen.base.errors import BuildError, ShadergenError, listed
from shadergen.generate._job import MAIN, Diagnostic
from shadergen.generate._line_map import LineMap
from shadergen.generate._render import macros_of, source_line
from shadergen.generate._snapshot import Snapshot
from shadergen.manifest import described
from shadergen.spec import Planned

_MISSING_EXTENSION = re.compile(r"extension not supported: (\w+)")
_SHOWN = 20


def missing_extension(diagnostics: Sequence[Diagnostic]) -> str | None:
    """glslang reports one that is required as an error, and one that is only enabled as a warning."""
    return next((found[1] for d in diagnostics if (found := _MISSING_EXTENSION.search(d.message))), None)


def _first_cause(diagnostics: Sequence[Diagnostic]) -> Sequence[Diagnostic]:
    """Without a usable #version, glslang goes on to complain of its own built-in functions, by the thousand."""
    if cycle := next((d for d in diagnostics if "include cycle: " in d.message), None):
        return [cycle]
    if version := next((d for d in diagnostics if d.severity == "error" and "#version" in d.message), None):
        hint = 'start the shader with #version 450, or put preamble = "#version 450" in the kernel file'
        return [Diagnostic("error", version.message[:200], version.file, version.line, hint)]
    return diagnostics


def _macro_hint(diagnostic: Diagnostic, text: str | None, variant: Planned) -> str | None:
    """A plain shader gets its axes as macros, so a variable of the same name turns into a number."""
    for name, value in macros_of(variant) if text and re.search("syntax error|unexpected", diagnostic.message) else ():
        if name not in dict(variant.options.defines) and re.search(rf"\w\s+{re.escape(name)}\s*[=;,)\[]", text or ""):
            return f"`{name}` is defined as a macro, with the value {value}, by the kernel file; rename one of the two"
    return None


@dataclass
class _Problem:
    error: ShadergenError
    variants: dict[str, Planned] = field(default_factory=dict)
    rendered: bool = False  # the compiler found it, in a template's output


class Problems:
    def __init__(self, planned: Mapping[str, Sequence[Planned]], snapshot: Snapshot) -> None:
        self._planned, self._snapshot = planned, snapshot
        self._found: dict[str, dict[object, _Problem]] = {"error": {}, "warning": {}}

    def add(
        self, error: ShadergenError, variants: Sequence[Planned], severity: str = "error", key: object = None
    ) -> _Problem:
        key = key or (str(error.path), error.line, error.message)
        problem = self._found[severity].setdefault(key, _Problem(error))
        problem.variants.update((variant.name, variant) for variant in variants)
        return problem

    def add_diagnostics(
        self, diagnostics: Sequence[Diagnostic], files: Sequence[str], variants: Sequence[Planned], failed: bool
    ) -> None:
        """`variants` are of one kernel and shader, and share the text that was compiled."""
        lacking = missing_extension(diagnostics) if failed else None
        if lacking:
            first = next(d for d in diagnostics if lacking in d.message)
            advice = "use a newer compiler, or mark these variants with `optional` to skip them"
            # Other errors follow from a required extension, but may have nothing to do with an enabled one.
            others = [d for d in diagnostics if d.severity == "error"][:1] if first.severity == "warning" else []
            lack = Diagnostic("error", f"this compiler lacks {lacking}", first.file, first.line, advice)
            diagnostics = [lack, *others]
        diagnostics = _first_cause(diagnostics)
        kernel, line_map, reported = variants[0].kernel, None, set()
        for diagnostic in diagnostics:
            path, line, hint = str(kernel.shader), diagnostic.line, diagnostic.hint
            if diagnostic.file != MAIN:
                path = os.path.normpath(files[diagnostic.file])
            elif kernel.templated and line:
                line_map = line_map or LineMap(variants[0], self._snapshot)
                origin = line_map.origin(line, diagnostic.message)
                hint = hint if origin else f"at line {line} of the rendered source"
                path, line = origin or (path, None)
            if line is None or (diagnostic.severity, path, line) not in reported:  # only the first of each line
                reported.add((diagnostic.severity, path, line))
                text = source_line(path, line)
                hint = hint or _macro_hint(diagnostic, text, variants[0])
                error = BuildError(diagnostic.message, path=path, line=line, source=text, hint=hint)
                key = lacking if diagnostic is diagnostics[0] else None  # once, however many files ask for it
                self.add(error, variants, diagnostic.severity, key).rendered = kernel.templated

    def add_hidden_error(self, diagnostics: Sequence[Diagnostic], files: Sequence[str], variant: Planned) -> None:
        """An extension that is only enabled does not stop the compiler, so a skipped variant's error may be its own."""
        if all(d.severity == "warning" for d in diagnostics if _MISSING_EXTENSION.search(d.message)):
            error, lacking = next(d for d in diagnostics if d.severity == "error"), missing_extension(diagnostics)
            hint = f"skipped as optional, since the compiler lacks {lacking}; if that is not the cause, mend this error"
            self.add_diagnostics(
                [Diagnostic("warning", error.message, error.file, error.line, hint)], files, [variant], False
            )

    def to_report(self, severity: str) -> list[ShadergenError]:
        problems = sorted(self._found[severity].values(), key=lambda p: (str(p.error.path), p.error.line or 0))
        for problem in problems[:_SHOWN]:
            problem.error.hint = "\n".join(filter(None, (self._variants_affected(problem), problem.error.hint)))
        errors = [problem.error for problem in problems[:_SHOWN]]
        return errors + [BuildError(f"and {len(problems) - _SHOWN} more")] * (len(problems) > _SHOWN)

    def _variants_affected(self, problem: _Problem) -> str:
        """Says which variants have the problem, and which values set them apart from the others."""
        if not problem.variants:  # it concerns the kernel as a whole
            return ""
        kernels = sorted({variant.kernel.name for variant in problem.variants.values()})
        among = [variant for kernel in kernels for variant in self._planned[kernel]]
        hit = [variant for variant in among if variant.name in problem.variants]
        first = hit[0]
        common = {
            name: value
            for name, value in (first.axes | first.constants).items()
            if all((v.axes | v.constants).get(name) == value for v in hit)
            and any((v.axes | v.constants).get(name) != value for v in among)
        }
        text = f"in {len(hit)} of {len(among)} variants" + (f", all with {described(common)}" if common else "")
        text = f"{text}: {listed((variant.name for variant in hit), 3)}" if len(among) > 1 else f"in {first.name}"
        if problem.rendered and first.kernel.templated:
            flag = "glsl" if first.options.language == "glsl" else "rendered"
            text += f"\nsee the rendered source: shadergen show {first.name} --{flag}"
        return text
