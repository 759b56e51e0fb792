"""The tables that tell the stub how to forward each command, and the reading of its messages. See stub/stub.h."""

import ctypes
import struct
from collections.abc import Callable
from functools import cache
from typing import Any

import shadergen.driver.commands  # noqa: F401 (importing it registers every command)
from shadergen.driver._calls import (
    CANNOT_FAIL,
    COMMANDS,
    HANDLE,
    Driver,
    command_type,
    ffi,
    implementation,
    nothing,
)
from shadergen.driver._registry import NAMES, REGISTRY, Layout, Pointer

RUN, FORK = range(2)
DONE, NOT_YET, STOP = range(3)
MESSAGE = struct.Struct("2I11Q")
_NONE = 0xFFFFFFFF
_SHAPE, _POINTER = struct.Struct("5I"), struct.Struct("10I")
_KINDS = {"text": 1, "chain": 2}
_NEXT = Pointer(8, "chain", 0, False)
_NAME = Layout(8, -1, [Pointer(0, "text", 0, False)])


class Channel(ctypes.Structure):
    _fields_ = [
        *((name, ctypes.c_uint64) for name in ("driver_base", "program_base", "used", "result")),
        *((name, ctypes.c_uint64) for name in ("size", "first_message", "end_of_messages")),
        *((name, ctypes.c_uint64) for name in ("shapes", "pointers", "command_count", "shape_count")),
    ]


def _is_ours(name: str) -> bool:
    """Other commands do nothing or fail, whatever their arguments are."""
    return COMMANDS.get(REGISTRY.commands[name].first_name, nothing) is not nothing


def _is_awaited(name: str) -> bool:
    known = REGISTRY.commands[name]
    if not _is_ours(name):
        return implementation(name) is not nothing
    returns_code = command_type(known.first_name).result.kind != "void" and known.first_name not in CANNOT_FAIL
    return returns_code or any(pointer.is_output for pointer in known.pointers)


def _packed(p: Pointer, shapes: dict[str, int]) -> bytes:
    offset, size, within = (*p.length, _NONE)[:3] if p.length else (0, 0, _NONE)
    member, values = p.condition or (0, ())
    head = p.offset, _KINDS.get(p.element, 0), p.is_output, shapes.get(p.element, _NONE), p.size
    return _POINTER.pack(*head, offset, size, within, member, sum(1 << value for value in values))


@cache
def tables() -> tuple[bytes, bytes, int]:
    """The shapes, the pointers, and how many shapes there are."""
    structs = sorted((REGISTRY.structs | {"name": _NAME}).items(), key=lambda item: item[1].type & _NONE)
    numbers = {name: len(NAMES) + n for n, (name, _) in enumerate(structs)}
    rows = [(0, -1, REGISTRY.commands[name].pointers * _is_ours(name), _is_awaited(name)) for name in NAMES]
    rows += [(s.size, s.type, [_NEXT] * (s.type >= 0) + s.pointers, False) for _, s in structs]
    shapes, pointers = [], list[bytes]()
    for size, type, own, is_awaited in rows:
        shapes.append(_SHAPE.pack(size, type & _NONE, len(pointers), len(own), is_awaited))
        pointers += [_packed(pointer, numbers) for pointer in own]
    return b"".join(shapes), b"".join(pointers), len(shapes)


def _converter(d: Driver, type: Any) -> Callable[[int], Any]:
    """From a word of a message to what cffi would give for an argument of this type."""
    if HANDLE.fullmatch(type.cname):
        if type.cname == "struct VkSurfaceKHR_T *":  # the loader makes these
            return int
        return lambda word: d.object(word, type.cname)
    if type.kind == "pointer":
        return lambda word: ffi.cast(type, word)
    return int if ffi.sizeof(type) == 8 else lambda word: word & 0xFFFFFFFF


def caller(d: Driver, number: int) -> Callable[[list[int]], Any]:
    """A function that runs the command with the words of a message."""
    function = implementation(name := NAMES[number])
    if not _is_ours(name):
        return function
    converters = [_converter(d, type) for type in command_type(REGISTRY.commands[name].first_name).args]
    return lambda words: function(d, *[convert(word) for convert, word in zip(converters, words, strict=False)])
