"""Khronos's SPIR-V grammar: the names of opcodes and enumerants, and the kind of every operand."""

import itertools
import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path

_GRAMMAR = json.loads(Path(__file__).with_name("grammar.json").read_bytes())

# Each opcode's name, and how many of "result type" and "result" lead its operands.
OPS: dict[int, tuple[str, int]] = {int(code): (name, results) for code, (name, results, _) in _GRAMMAR["Op"].items()}
OPCODES = {name: code for code, (name, _) in OPS.items()}
# For each capability and SPIR-V extension, the device features or extensions that each enable it.
ENABLERS: dict[str, list[str]] = _GRAMMAR["enablers"]
_OPERANDS: dict[str, str] = {name: kinds for name, _, kinds in _GRAMMAR["Op"].values()}


@cache
def enum_name(kind: str, value: int) -> str:
    """An enumerant's name. One that is newer than our tables goes by its number."""
    return str(_GRAMMAR[kind].get(str(value), f"{kind}{value}"))


def op_name(code: int) -> str:
    return OPS[code][0] if code in OPS else f"Op{code}"


@cache
def _kinds(op: str) -> tuple[list[str], list[str]]:
    """The kinds of the leading operands, and of those that repeat after them.

    An opcode newer than the grammar is taken to hold only ids, so that nothing it uses is called unused.
    """
    leading, _, repeated = _OPERANDS.get(op, "* id").partition("*")
    return leading.split(), repeated.split()


def id_operands(op: str, words: tuple[int, ...]) -> tuple[int, ...]:
    """Those of an instruction's operand words that are ids."""
    if op == "OpSwitch":  # the selector's type gives the size of each literal, so `Module.switch_cases` reads them
        return words[:2]
    if op == "OpSpecConstantOp":
        return id_operands(op_name(words[0]), words[1:])
    leading, repeated = _kinds(op)
    if repeated == ["id"] and leading.count("id") == len(leading):  # the commonest, access chains among them
        return words
    return tuple(_ids(itertools.chain(leading, itertools.cycle(repeated)), iter(words)))


def _ids(kinds: Iterator[str], words: Iterator[int]) -> Iterator[int]:
    for kind, word in zip(kinds, words, strict=False):
        if kind == "id":
            yield word
        elif kind == "string":
            while word >> 24:
                word = next(words, 0)
        elif kind != "word":
            for flag, parameters in _GRAMMAR["flags"][kind].items():
                if word & int(flag):
                    yield from _ids(iter(parameters.split()), words)


def flag_operands(kind: str, words: tuple[int, ...]) -> dict[int, tuple[int, ...]]:
    """For a mask such as MemoryAccess, with the words that follow it: each flag that is set, and its operands."""
    found, at = {}, 1
    for flag, parameters in _GRAMMAR["flags"][kind].items() if words else ():
        if words[0] & int(flag):
            count = len(parameters.split())
            found[int(flag)], at = words[at : at + count], at + count
    return found
