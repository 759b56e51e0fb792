"""Loads the interpreter that suits this CPU. In a checkout, it is compiled again after an edit."""

import ctypes
import itertools
import os
from ctypes import POINTER, c_bool, c_char_p, c_int32, c_uint32, c_void_p
from functools import cache
from typing import NamedTuple

from shadergen.base.native import INTERPRETER
from shadergen.emulator._interface import Results

_FUNCTIONS: dict[str, tuple[type | None, list[type]]] = {
    "operation_name": (c_char_p, [c_uint32, POINTER(c_int32)]),
    "has_wide_vectors": (c_bool, []),
    "new_machine": (c_void_p, []),
    "start_dispatch": (c_uint32, [c_void_p] * 5),
    "run_dispatch": (c_uint32, [c_void_p, c_uint32, c_uint32, c_bool]),
    "end_dispatch": (None, [c_void_p]),
    "find_footprints": (c_uint32, [c_void_p]),
    "results": (POINTER(Results), [c_void_p]),
    "help": (None, [c_void_p] * 2),
    "conflict": (c_bool, [c_void_p] * 2),
    "undo_dispatch": (None, [c_void_p]),
    "watch": (None, [c_void_p, c_void_p, c_uint32, c_uint32]),
}


class Operation(NamedTuple):
    number: int
    arity: int  # -1 if it varies


def _load(path: object) -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(path))
    for name, (result, arguments) in _FUNCTIONS.items():
        function = getattr(loaded, name)
        function.restype, function.argtypes = result, arguments
    return loaded


@cache
def library() -> ctypes.CDLL:
    """SHADERGEN_INTERPRETER names a library to take instead, such as one with sanitizers."""
    if path := os.environ.get("SHADERGEN_INTERPRETER"):
        return _load(path)
    paths = INTERPRETER.ready()
    baseline = _load(paths[0])
    return _load(paths[-1]) if baseline.has_wide_vectors() else baseline


@cache
def operations() -> dict[str, Operation]:
    """The bytecode's instructions, by name."""
    found, arity = {}, c_int32()
    for number in itertools.count():
        if not (name := library().operation_name(number, arity)):
            break
        found[name.decode()] = Operation(number, arity.value)
    return found
