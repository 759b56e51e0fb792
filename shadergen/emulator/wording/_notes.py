"""Words what the instructions of `translate/_noting.py` have recorded."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from shadergen.arguments import scalar_dtype
from shadergen.base.errors import counted
from shadergen.emulator.translate import Note
from shadergen.emulator.wording._names import Names
from shadergen.emulator.wording._printf import components

_FIRST_ROUNDS, _LAST_ROUNDS = 2, 2  # of a long loop. Its last round is most often only the test that ends it.
_OPERAND_COUNT = 4  # its place among an instruction's words


class Step(NamedTuple):
    """One thing that an invocation did."""

    site: int
    text: str
    round: tuple[int, ...] = ()  # of each loop that it is in
    is_gap: bool = False  # it stands for rounds that are left out


class Noted(NamedTuple):
    note: Note
    group: int
    lane: int
    pairs: memoryview  # each operand's data and undefined bits
    shows_undefined: bool

    def _pieces(self) -> Iterator[str]:
        at = 0
        for piece in self.note.pieces:
            if isinstance(piece, str):
                yield piece
                continue
            scalar, count = piece
            pairs, at = list(self.pairs[at : at + 2 * count]), at + 2 * count
            pairs[1::2] = pairs[1::2] if self.shows_undefined else [0] * count
            numbers = [_number(scalar, data) for data in components(scalar, pairs)]
            yield numbers[0] if len(numbers) == 1 else f"({', '.join(numbers)})"

    @property
    def text(self) -> str:
        return "".join(self._pieces())

    @property
    def gives_nan(self) -> bool:
        """Whether its last value has one."""
        return "NaN" in [piece for piece in self._pieces() if piece != "..."][-1]


def _number(scalar: str, data: bytes | None) -> str:
    if data is None:
        return "undefined"
    if scalar == "bool":
        return "true" if any(data) else "false"
    return str(np.frombuffer(data, scalar_dtype(scalar))[0]).replace("nan", "NaN")


def noted_in(names: Names, words: memoryview) -> Iterator[Noted]:
    program, at = names.program, 0
    while at < len(words):
        position, group, lane = words[at : at + 3]
        start, at = at + 3, at + 3 + 2 * program.code[position + _OPERAND_COUNT]
        if isinstance(note := program.notes[position], Note):  # and not the shader's own printing
            yield Noted(note, group, lane, words[start:at], program.noting == "assignments")


def folded(noted: Sequence[Noted], outer: tuple[int, ...] = ()) -> Iterator[Step]:
    depth = len(outer)
    for is_in_loop, part in groupby(noted, lambda n: n.note.depth > depth):
        if not is_in_loop:
            yield from (Step(n.note.site, n.text, outer) for n in part if n.note.role != "round")
            continue
        rounds: list[list[Noted]] = []
        for n in part:
            if not rounds or (n.note.role == "round" and n.note.depth == depth + 1):
                rounds.append([])
            rounds[-1].append(n)
        for site, own in groupby(rounds, lambda round: round[0].note.site):
            yield from _loop(list(own), site, outer)


def _loop(rounds: list[list[Noted]], site: int, outer: tuple[int, ...]) -> Iterator[Step]:
    left_out = len(rounds) - _FIRST_ROUNDS - _LAST_ROUNDS
    for number, round in enumerate(rounds):
        if left_out < 2 or not 0 <= number - _FIRST_ROUNDS < left_out:
            yield from folded(round, (*outer, number))
        elif number == _FIRST_ROUNDS:
            yield Step(site, f"{counted(left_out, 'round')} left out", outer, is_gap=True)
