"""Formats what debugPrintfEXT prints."""

import re

from shadergen.emulator._events import Listener
from shadergen.emulator._lanes import Mask
from shadergen.emulator._values import Partial, Value, parts, signed, unsigned

_MOST_LINES = 1000
_CONVERSION = re.compile(r"%(?:%|([-+ #0]*\d*(?:\.\d+)?)(?:v[234])?l?([diuoxXeEfFgGaA])l?)")


class Printer(Listener):
    def __init__(self, lines: list[str]) -> None:
        self._lines = lines

    def printf(self, mask: Mask, format: str, arguments: list[Value]) -> None:
        for lane in mask.lanes[: max(_MOST_LINES - len(self._lines), 0)]:
            self._lines.append(f"{mask.batch.who(lane)}: {_formatted(mask, lane, format, arguments)}")
            if len(self._lines) == _MOST_LINES:
                self._lines.append(f"(printing stops after {_MOST_LINES} lines)")


def _formatted(mask: Mask, lane: int, format: str, arguments: list[Value]) -> str:
    def scalar(value: Value, flags: str, kind: str) -> str:
        if type(value) is Partial:
            if mask.batch.at(value.bits, lane):
                return "undefined"
            value = value.data
        if kind in "diuoxX":
            return f"%{flags}{kind}" % int(mask.batch.at((signed if kind in "di" else unsigned)(value), lane))
        number = float(mask.batch.at(value, lane))
        return number.hex() if kind in "aA" else f"%{flags}{kind}" % number

    def converted(found: re.Match[str]) -> str:
        if not found[2] or (value := next(remaining, None)) is None:
            return found[0].replace("%%", "%")
        return ", ".join(scalar(part, found[1], found[2]) for part in parts(value))

    remaining = iter(arguments)
    return _CONVERSION.sub(converted, format).rstrip("\n")
