"""Runs a kernel's NAME.py, and reports its faults at their line."""

import contextlib
import sys
import traceback
import types
import zlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np

from shadergen._errors import BuildError
from shadergen.manifest import Variant
from shadergen.verify._case import Case


@contextlib.contextmanager
def _located(path: Path) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:  # the user's code may raise anything
        frames = [f for f in traceback.extract_tb(error.__traceback__) if Path(f.filename).parent == path.parent]
        file, line, text = (frames[-1].filename, frames[-1].lineno, frames[-1].line) if frames else (path, None, None)
        message = str(error)
        if isinstance(error, SyntaxError):
            file, line, text, message = error.filename or path, error.lineno, error.text, error.msg
        raise BuildError(f"{type(error).__name__}: {message}", path=file, line=line, source=text) from None


@cache
def _module(path: Path) -> types.ModuleType:
    """It may import files that lie beside it; those of another folder, with the same names, stay apart."""
    module = types.ModuleType(f"shadergen_cases_{zlib.crc32(bytes(path)):x}")
    module.__file__ = str(path)
    sys.modules[module.__name__], before = module, set(sys.modules)
    sys.path.append(str(path.parent))  # last, as a kernel may be named `select` or `copy`
    wrote, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        with _located(path):
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
    finally:
        sys.dont_write_bytecode = wrote
        sys.path.remove(str(path.parent))
        for name in set(sys.modules) - before - {module.__name__}:
            if Path(getattr(sys.modules[name], "__file__", None) or "").parent == path.parent:
                del sys.modules[name]
    return module


def read_cases(path: Path, variant: Variant, seed: int, *functions: str) -> Iterator[Case]:
    """What the first of `functions` that the file defines yields. A kernel's variants draw the same numbers."""
    module = _module(path)
    name = next((name for name in functions if hasattr(module, name)), None)
    if name is None:
        raise BuildError(f"the file defines no {functions[-1]}(variant, rng)", path=path)
    rng = np.random.default_rng([seed, zlib.crc32(variant.kernel.encode())])
    with _located(path):
        cases = iter(getattr(module, name)(variant, rng) or ())
    while True:
        with _located(path):
            case = next(cases, cases)
        if case is cases:
            return
        if not isinstance(case, Case):
            line = getattr(getattr(cases, "gi_frame", None), "f_lineno", None)
            raise BuildError(f"{name}() must yield Case objects, not {type(case).__name__}", path=path, line=line)
        yield case
