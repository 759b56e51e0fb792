"""Axis and constant values: how they are written, compared and packed."""

import struct
from collections.abc import Mapping, Sequence
from typing import Any

from shadergen.base.interface import SCALAR_CODES


def label(value: object) -> str:
    """A value as it is typed on the command line. A table goes by its name."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Mapping):
        return str(value["name"]) if "name" in value else "x".join(map(label, value.values()))
    if isinstance(value, list | tuple):
        return "x".join(map(label, value))
    return str(value)


def same(value: object, wanted: object) -> bool:
    return bool(value == wanted) or (isinstance(value, Mapping | list) and label(value) == label(wanted))


def position(value: object, values: Sequence[object]) -> int:
    """Where `value` stands in a list of preferences; after the end if it is not there."""
    return next((i for i, listed in enumerate(values) if same(value, listed)), len(values))


def described(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={label(value)}" for name, value in values.items())


def pack_scalar(kind: str, value: Any) -> bytes:
    """`value` as a shader's scalar of type `kind`. Raises ValueError, saying why, if it is not one."""
    if kind == "bf16":  # the upper half of an f32, rounded to even
        bits = int.from_bytes(pack_scalar("f32", value), "little")
        return (bits + (0x7FFF + (bits >> 16 & 1)) * bool(value == value) >> 16).to_bytes(2, "little")
    if kind not in SCALAR_CODES:
        raise ValueError(f"values of type {kind} are not supported")
    if getattr(value, "shape", None) == ():  # a NumPy scalar
        value = value.item()
    wanted = bool if kind == "bool" else (float, int) if kind[0] == "f" else int
    if not isinstance(value, wanted):
        raise ValueError(f"{value!r} is not {'a bool' if kind == 'bool' else 'of type ' + kind}")
    try:
        return struct.pack("<" + SCALAR_CODES[kind], value)
    except (struct.error, OverflowError):
        raise ValueError(f"{value!r} is outside the range of {kind}") from None
