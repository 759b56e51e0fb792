"""What a worker does to explain one element of a case's output."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from shadergen.base.errors import ShadergenError
from shadergen.emulator import EmulatorOptions, Step, Watched
from shadergen.manifest import read_module
from shadergen.verify.cases import Case, CaseSource, Plan, element_named
from shadergen.verify.comparing import Mismatch
from shadergen.verify.executing._emulated import Emulated
from shadergen.verify.searching import draws_of


class Question(NamedTuple):
    source: CaseSource
    case: str
    emulator: EmulatorOptions
    unoptimized: bytes | None
    about: Mismatch | str  # a wrong result, or an element to trace as the user names it


class Answer(NamedTuple):
    is_unoptimized: bool  # the module that the sites belong to
    store: int | None
    writer: str
    steps: Sequence[Step]  # the trace, or the origins of a wrong result's NaN or infinity


def answer(question: Question) -> Answer | str:
    """Or else why there is none. The unoptimised module may need a binding that the case leaves out."""
    if question.unoptimized:
        with contextlib.suppress(ShadergenError):
            return _answer(question, question.unoptimized)
    try:
        return _answer(question, None)
    except ShadergenError as error:
        return str(error)


def _answer(question: Question, stand_in: bytes | None) -> Answer:
    plan, about = _plan(question, stand_in), question.about
    emulated = Emulated(plan, question.emulator, stand_in)
    if isinstance(about, str):
        watched = emulated.watched(*element_named(plan, about))
        return Answer(bool(stand_in), watched.store, watched.writer, [] if watched.store is None else watched.trace())

    def at(offset: int) -> Watched:
        return emulated.watched(about.output, offset, about.groups)

    if any(slot.name == about.output for slot in plan.unbound):
        return Answer(bool(stand_in), None, "", [])
    first, special = at(about.first.offset), about.non_finite
    origins = (first if special == about.first else at(special.offset)).non_finite_origins() if special else []
    return Answer(bool(stand_in), first.store, first.writer, origins)


def _plan(question: Question, stand_in: bytes | None) -> Plan:
    """Several cases may have one name."""
    source, about = question.source._replace(only=question.case), question.about
    shipped = read_module(source.folder, source.variant)
    drawn = (draw.case for draw in draws_of(source, shipped, (question.case,)))
    cases: list[Case | Path] = [*source.replays(), *source.cases("cases"), *drawn]
    if isinstance(about, Mismatch):
        cases.sort(key=lambda case: source.plan(case, shipped).inputs_digest != about.inputs)
    if not cases:
        raise ShadergenError(f"the cases file gave no case {question.case!r} this time")
    return source.as_used_by(stand_in).plan(cases[0], shipped)
