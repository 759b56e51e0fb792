"""Explains results: the store behind each wrong one, and the trace that `--trace` asks for."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from shadergen.base.errors import ArgumentError
from shadergen.base.files import write_atomically
from shadergen.base.workers import Pool
from shadergen.emulator import Step
from shadergen.findings import Finding, Place
from shadergen.generate import DebugBuild
from shadergen.manifest import read_module
from shadergen.verify._unoptimized import LONGER
from shadergen.verify.cases import Build
from shadergen.verify.comparing import Mismatch
from shadergen.verify.executing import ON_DEVICE, Answer, Question, Task, answer
from shadergen.verify.results import Evidence, Traceable, Tried, placed, traced

_WIDEST_CODE = 72


def run_to_inspect(evidence: Mapping[str, Evidence]) -> tuple[str, Tried] | None:
    """The first that went wrong, or else the first of all, with its variant's name."""
    runs = ((name, run) for name, seen in evidence.items() for run in seen.tried)
    return min(runs, key=lambda pair: (not pair[1].is_faulty, pair[1].width == ON_DEVICE), default=None)


class Explainer:
    """`emulations` and `debug` have the task and the debug build of each variant that was emulated."""

    def __init__(
        self, build: Build, emulations: Mapping[str, Task], debug: Mapping[str, DebugBuild], pool: Pool, timeout: float
    ) -> None:
        self._build, self._emulations, self._debug = build, emulations, debug
        self._pool, self._timeout = pool, timeout * LONGER

    def _question(self, name: str, width: int, case: str, about: Mismatch | str) -> Question:
        task = self._emulations[name]
        options = dataclasses.replace(task.emulator, width=width, steps=task.emulator.steps * LONGER)
        return Question(task.source, case, options, self._debug[name].unoptimized, about)

    def _module(self, question: Question, found: Answer) -> Traceable:
        variant = question.source.variant
        shipped, debug = read_module(self._build.folder, variant), self._debug[variant.name]
        return Traceable((found.is_unoptimized and question.unoptimized) or shipped, debug)

    def explain_wrong_results(self, evidence: Mapping[str, Evidence]) -> None:
        """The emulator tells where an element is stored even if only the device gets it wrong."""
        asked: dict[tuple[str, str, Mismatch], Question] = {}
        for name, seen in evidence.items():
            emulated = [width for width, run in seen.runs.items() if width != ON_DEVICE and run.cases]
            for width, case, mismatch in sorted(seen.wrong_results(), reverse=True, key=lambda w: w[0]):
                if emulated and (name, case, mismatch) not in asked:
                    asked[name, case, mismatch] = self._question(name, width or emulated[0], case, mismatch)
        for question, found in self._pool.map(answer, asked.values(), self._timeout):
            if isinstance(found, Answer) and found.store is not None and isinstance(question.about, Mismatch):
                name, root = question.source.variant.name, self._build.project.root
                finding = _explanation(found, found.store, question.about)
                module = self._module(question, found)
                evidence[name].explanations[question.case, question.about] = traced(finding, module, root)

    def inspect(self, evidence: Mapping[str, Evidence], element: str | None, arrays: Path | None) -> list[str]:
        """Saves the arrays, and gives the trace, of `run_to_inspect`."""
        if not (element or arrays) or not (chosen := run_to_inspect(evidence)):
            return []
        name, first = chosen
        if arrays and first.arrays:
            write_atomically(arrays, first.arrays.read_bytes())
        if not element:
            return []
        if not (widths := [run.width for run in evidence[name].tried if run.width != ON_DEVICE]):
            raise ArgumentError(f"there is no trace, as the emulator did not run {name}")
        return self._trace(name, first.width or widths[0], first.case, element)

    def _trace(self, name: str, width: int, case: str, element: str) -> list[str]:
        question = self._question(name, width, case, element)
        ((_, found),) = self._pool.map(answer, [question], self._timeout)
        if not isinstance(found, Answer):
            raise ArgumentError(f"there is no trace: {found if isinstance(found, str) else f'the emulator {found}'}")
        where = f"{name}, case {case!r}, at width {width}"
        if found.store is None:
            return [f"{where}: no invocation wrote {element}"]
        module = self._module(question, found)
        places = {s.site: placed(Place("", s.site), module, self._build.project.root) for s in found.steps}
        return [f"{where}: {element} was last written by {found.writer}", *_trace_lines(found.steps, places)]


def _explanation(found: Answer, store: int, mismatch: Mismatch) -> Finding:
    """Its message is to follow that of the wrong result."""
    other, label = None, mismatch.non_finite.label if mismatch.non_finite else ""
    for number, origin in reversed(list(enumerate(found.steps))):
        role = (
            f"an infinity behind it is made: {origin.text}"
            if number
            else f"the value of {label} is made: {origin.text}"
        )
        other = Place(role, origin.site, other=other)
    return Finding("wrong_result", f"{found.writer} wrote it", store, other=other)


def _trace_lines(steps: Sequence[Step], places: Mapping[int, Place]) -> Iterator[str]:
    """Each source line, with what the invocation did on it."""
    codes = {site: (place.source or place.instruction or "").rstrip() for site, place in places.items()}
    column, file = min(max(map(len, codes.values())), _WIDEST_CODE), None

    def line_of(step: Step) -> tuple[object, ...]:
        place = replace(places[step.site], site=0, anchor=None)
        return place, step.is_gap, step.round

    for _, (first, *rest) in itertools.groupby(steps, line_of):
        if first.is_gap:
            yield f"  ... {first.text}"
            continue
        if (place := places[first.site]).file != file:
            yield str(file := place.file)
        done = dict.fromkeys(step.text for step in (first, *rest))
        yield f"{place.line or '':5} | {codes[first.site]:{column}}  // {'; '.join(done)}"
