"""Formats what debugPrintfEXT prints."""

import re
from collections.abc import Iterator
from itertools import islice

import numpy as np

from shadergen.arguments import scalar_dtype
from shadergen.emulator.translate import PrintNote
from shadergen.emulator.wording._names import Names

_MOST_LINES = 1000  # as in native/reports.c
_CONVERSION = re.compile(r"%(?:%|([-+ #0]*\d{0,3}(?:\.\d{1,3})?)(?:v[234])?l?([diuoxXeEfFgGaA])l?)")
Argument = tuple[str, list[bytes | None]]  # a scalar type, and each component's bytes unless it is undefined


def printed_lines(names: Names, words: memoryview) -> list[str]:
    lines, rest = [], iter(words)
    for position in rest:
        note: PrintNote = names.program.notes[position]
        who = names.who(next(rest), next(rest))
        arguments = [(scalar, components(scalar, list(islice(rest, 2 * count)))) for scalar, count in note.arguments]
        lines.append(f"{who}: {_formatted(note.format, iter(arguments))}")
    return [*lines, f"(printing stops after {_MOST_LINES} lines)"] if len(lines) == _MOST_LINES else lines


def components(scalar: str, pairs: list[int]) -> list[bytes | None]:
    """`pairs` has each register's data and its undefined bits."""
    step = 4 if scalar.endswith("64") else 2
    scalars = [pairs[at : at + step] for at in range(0, len(pairs), step)]
    return [None if any(own[1::2]) else np.array(own[::2], "<u4").tobytes() for own in scalars]


def _converted(scalar: str, data: bytes | None, flags: str, kind: str) -> str:
    if data is None:
        return "undefined"
    if scalar in ("bool", "struct"):
        scalar, data = "u8", bytes([any(data)])
    dtype = scalar_dtype(scalar)
    if kind in "diuoxX":
        is_signed = kind in "di" and scalar not in ("u8", "u16")  # as in C, those two are widened with zeros
        return f"%{flags}{kind}" % int.from_bytes(data[: dtype.itemsize], "little", signed=is_signed)
    number = float(np.frombuffer(data, dtype)[0])
    return number.hex() if kind in "aA" else f"%{flags}{kind}" % number


def _formatted(format: str, arguments: Iterator[Argument]) -> str:
    def converted(found: re.Match[str]) -> str:
        if not found[2] or (argument := next(arguments, None)) is None:
            return found[0].replace("%%", "%")
        return ", ".join(_converted(argument[0], data, found[1], found[2]) for data in argument[1])

    return _CONVERSION.sub(converted, format).rstrip("\n")
