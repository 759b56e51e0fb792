"""The driver inside another program. shim.c calls `start`, and the journal takes all that it finds."""

import ctypes
import os
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from shadergen import manifest as manifests
from shadergen.base.errors import ShadergenError
from shadergen.base.files import write_atomically
from shadergen.driver import _dispatch, _queries, _transfers  # noqa: F401 (importing them registers every command)
from shadergen.driver._calls import Driver, ffi
from shadergen.driver._catalog import Catalog
from shadergen.driver._journal import Blocked, Found, Journal, Printed, Problem, Ran
from shadergen.driver._properties import DeviceProperties

_STOPPED = 70


class _Writer:
    def __init__(self, journal: Journal, *, wants_dispatches: bool) -> None:
        self._journal, self.wants_dispatches = journal, wants_dispatches
        self._seen: set[tuple[object, ...]] = set()

    def note(self, entry: Ran | Printed | Blocked) -> None:
        self._journal.append(entry)

    def found(self, found: Found, spirv: bytes, dispatch: Callable[[], bytes] | None) -> None:
        finding = found.finding
        if (key := (finding.pipeline, *finding.widths, finding.module_key)) in self._seen:
            return
        self._seen.add(key)
        write_atomically(self._journal.module_path(found.module), spirv)
        if dispatch and not found.is_allowed:
            found.saved = f"{finding.pipeline}-{os.getpid()}-{finding.dispatch}.npz"
            if not (path := self._journal.folder / found.saved).exists():
                write_atomically(path, dispatch())
        self._journal.append(found)

    def refused(self, error: ShadergenError) -> None:
        self._journal.append(Problem(error.message, is_fatal=False))

    def failed(self, error: BaseException) -> None:
        """Ends the program. With only an error code, it might wait for ever, or go on with wrong results."""
        try:
            if isinstance(error, ShadergenError):
                self._journal.append(Problem(f"{error.message}\nthe program was stopped there"))
            elif not isinstance(error, KeyboardInterrupt):
                trace = "".join(traceback.format_exception(error))
                self._journal.append(Problem(f"the driver failed, which may be a bug in shadergen:\n{trace}"))
            sys.stdout.flush()
            ctypes.CDLL(None).fflush(None)
        finally:
            os._exit(_STOPPED)


def start(folder: str, slot: int) -> None:
    """Puts into the C pointer at `slot` a function that gives a command's address by its name."""
    journal = Journal(Path(folder))
    settings = journal.settings()
    writer = _Writer(journal, wants_dispatches=settings.save)
    try:
        path = Path(settings.manifest) if settings.manifest else None
        catalog = Catalog(manifests.read(path), path.parent) if path else Catalog()
        driver = Driver(
            DeviceProperties(settings.profile, settings.width, settings.shapes), writer, catalog, settings.steps
        )
    except Exception as error:
        return writer.failed(error)

    def find(name: Any) -> Any:
        with driver.lock:
            return ffi.cast("void *", driver.entry(ffi.string(name).decode()))

    finder = ffi.callback("void *(*)(char *)", find, onerror=lambda type, error, trace: writer.failed(error))
    ffi.cast("void **", slot)[0] = ffi.cast("void *", finder)
    # The loader may look into our handles even after Python has ended, so nothing here is ever freed.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((finder, driver)))
    return None
