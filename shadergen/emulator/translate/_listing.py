"""Prints bytecode, for whoever works on the emulator."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from shadergen.emulator._interface import NONE
from shadergen.emulator._library import operations
from shadergen.emulator.translate._program import Program

_BLOCK_WORDS = 15


class Decoded(NamedTuple):
    name: str
    site: int
    results: Sequence[int]
    operands: Sequence[int]
    literals: Sequence[int]


def instruction_at(program: Program, position: int) -> Decoded:
    number, length, site, results, operands = program.code[position : position + 5]
    words = program.code[position + 5 : position + length]
    name = next(name for name, operation in operations().items() if operation.number == number)
    return Decoded(name, site, words[:results], words[results : results + operands], words[results + operands :])


def listing(program: Program) -> str:
    return "\n".join(_lines(program))


def _lines(program: Program) -> Iterator[str]:
    def registers(slots: Sequence[int]) -> str:
        return ", ".join(f"{program.constants[n]:#x}" if n < len(program.constants) else f"r{n}" for n in slots)

    def edge(target: int, first: int, count: int) -> str:
        moves = program.moves[2 * first : 2 * (first + count)]
        phis = f" with {registers(moves[::2])} = {registers(moves[1::2])}" if count else ""
        return "end" if target == NONE else f"block {target}{phis}"

    for number in range(program.block_count):
        at, body, end, _, _, _, _, condition, _, *edges = program.blocks[number * _BLOCK_WORDS :][:_BLOCK_WORDS]
        yield f"block {number}:"
        while at < end:
            i = instruction_at(program, at)
            text = f"{registers(i.results)} = " * bool(i.results) + f"{i.name} {registers(i.operands)}".rstrip()
            yield (
                f"    {text}" + f" {list(i.literals)}" * bool(i.literals) + " (after an undefined branch)" * (at < body)
            )
            at += program.code[at + 1]
        if condition != NONE:
            yield f"    if {registers([condition])}: {edge(*edges[:3])}"
        yield f"    {edge(*edges[:3]) if condition == NONE else edge(*edges[3:])}"
