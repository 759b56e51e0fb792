"""Runs a kernel's NAME.py, and reports its faults at their line."""

import contextlib
import dataclasses
import itertools
import os
import sys
import traceback
import types
import zlib
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from shadergen.base.errors import BuildError
from shadergen.base.files import file_sha256
from shadergen.manifest import Variant
from shadergen.verify.cases._case import Case
from shadergen.verify.cases._search import Point, Search

_siblings: dict[Path, dict[str, types.ModuleType]] = defaultdict(dict)
_opened: dict[str, str | None] = {}
_INSTALLED = (os.path.dirname(os.__file__), os.path.dirname(os.path.dirname(np.__file__)))
_running: list[Path] = []  # the cases file whose code is running, if one is


def files_read() -> dict[str, str | None]:
    """The user's files that cases files have imported or opened in this process, each with its hash at the time."""
    return {path: digest for path, digest in _opened.items() if digest}


@cache
def _watch_for_opened_files() -> None:
    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if _running and event == "open" and isinstance(arguments[0], str | os.PathLike):
            path, is_read = os.path.abspath(arguments[0]), not arguments[2] & (os.O_WRONLY | os.O_RDWR)
            if path.endswith(".pyc") and "__pycache__" in path:
                path = str(Path(path).parents[1] / (Path(path).name.partition(".")[0] + ".py"))
            if is_read and not path.startswith((*_INSTALLED, "/proc/", "/sys/")) and path not in _opened:
                _opened[path] = None  # hashing opens it too
                with contextlib.suppress(OSError):
                    _opened[path] = file_sha256(path) if os.path.isfile(path) else None

    sys.addaudithook(note)


@contextlib.contextmanager
def _beside(folder: Path) -> Iterator[None]:
    """The user's code may import files that lie beside it. Those of other folders stay apart."""
    before, wrote = len(sys.modules), sys.dont_write_bytecode
    sys.modules.update(_siblings[folder])
    sys.path.append(str(folder))  # last, as a kernel may be named `select` or `copy`
    sys.dont_write_bytecode = True
    try:
        yield
    finally:
        sys.dont_write_bytecode = wrote
        sys.path.remove(str(folder))
        added = max(len(sys.modules) - before, 0)  # new modules come last
        for name in list(itertools.islice(reversed(sys.modules), added)):
            if Path(getattr(sys.modules[name], "__file__", None) or "").parent == folder:
                _siblings[folder][name] = sys.modules.pop(name)


@contextlib.contextmanager
def _located(path: Path, hint: str | None = None) -> Iterator[None]:
    _watch_for_opened_files()
    _running.append(path)
    try:
        with _beside(path.parent):
            yield
    except (Exception, SystemExit) as error:  # the user's code may raise anything
        frames = [f for f in traceback.extract_tb(error.__traceback__) if Path(f.filename).parent == path.parent]
        file, line, text = (frames[-1].filename, frames[-1].lineno, frames[-1].line) if frames else (path, None, None)
        message = str(error)
        if isinstance(error, SyntaxError):
            file, line, text, message = error.filename or path, error.lineno, error.text, error.msg
        raise BuildError(f"{type(error).__name__}: {message}", path=file, line=line, source=text, hint=hint) from None
    finally:
        _running.pop()


@cache
def _module(path: Path) -> types.ModuleType:
    module = types.ModuleType(f"shadergen_cases_{zlib.crc32(bytes(path)):x}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    with _located(path):
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module


def read_cases(path: Path, variant: Variant, seed: int, *functions: str) -> Iterator[Case]:
    """What the first of `functions` that the file defines yields. A kernel's variants draw the same numbers."""
    module = _module(path)
    name = next((name for name in functions if not isinstance(getattr(module, name, None), Search | None)), None)
    if name is None:
        if read_searches(path):
            return
        raise BuildError(f"the file defines no {functions[-1]}(variant, rng), and no search", path=path)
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


def read_searches(path: Path) -> list[Search]:
    """Each goes by the first name that the file gives it."""
    names: dict[Search, str] = {}
    for name, found in vars(_module(path)).items():
        if isinstance(found, Search):
            names.setdefault(found, name)
    return [dataclasses.replace(search, name=name) for search, name in names.items()]


def drawn_case(path: Path, variant: Variant, seed: int, search: Search, point: Point) -> Case | None:
    """Its random numbers follow from its name, so it is the same whatever was drawn before it."""
    name = search.name_at(point)
    rng = np.random.default_rng([seed, zlib.crc32(f"{variant.kernel} {name}".encode(errors="replace"))])
    with _located(path, f"in the case {name}"):
        case = search(variant, rng, **search.values_at(point))
    if not isinstance(case, Case | None):
        line = getattr(getattr(search.function, "__code__", None), "co_firstlineno", None)
        raise BuildError(f"{search.name}() must return a Case or None, not {type(case).__name__}", path=path, line=line)
    return case and dataclasses.replace(case, name=name)
