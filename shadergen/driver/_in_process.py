"""The driver as the runtime calls it, in place of a loader. What goes wrong in a call is raised from it."""

import logging
import os
import threading
import time
from collections.abc import Callable
from typing import Any

import shadergen.driver.commands  # noqa: F401 (importing it registers every command)
from shadergen.base.errors import ArgumentError, DeviceError
from shadergen.driver._calls import HANDLE, Driver, NotYet, command_type, ffi, implementation, vk
from shadergen.driver._host_memory import HostMemory
from shadergen.driver._journal import Entry, Found, Printed, Problem
from shadergen.driver._settings import Settings
from shadergen.driver.posing import DeviceProperties
from shadergen.emulator import DEFAULT_STEPS
from shadergen.manifest import Manifest, Variant

_STEPS = "SHADERGEN_MAX_STEPS"
_LONGEST_WAIT = 1e9  # seconds; Python refuses far longer ones
_log = logging.getLogger("shadergen")


class _Collector:
    def __init__(self) -> None:
        self.errors: dict[str, None] = {}
        self.failure: BaseException | None = None
        self._warned: set[tuple[object, ...]] = set()

    def note(self, entry: Entry) -> None:
        if isinstance(entry, Printed):
            print("\n".join(f"{entry.pipeline}: {line}" for line in entry.lines))
        elif isinstance(entry, Problem):
            self.failure = self.failure or DeviceError(entry.message)

    def found(self, found: Found, modules: dict[str, bytes], dispatch: Callable[[], bytes] | None) -> None:
        finding = found.finding
        text = f"{finding.pipeline}, at width {finding.widths[0]}: {finding.message} [{finding.kind}]"
        if not found.is_allowed and finding.severity == "error":
            self.errors[text] = None
        elif not found.is_allowed and (key := (found.shader.module, finding.site, finding.kind)) not in self._warned:
            self._warned.add(key)
            _log.warning("shadergen: warning: %s", text)

    def busy(self, pipeline: str, part: float) -> None:
        pass

    def goes_on_after(self, error: BaseException) -> bool:
        self.failure = self.failure or error
        return False

    def raise_any(self) -> None:
        errors, failure, self.errors, self.failure = self.errors, self.failure, {}, None
        if failure and not isinstance(failure, DeviceError):
            raise failure
        if texts := [*errors, *([str(failure)] if failure else [])]:
            hint = "`shadergen verify` or `shadergen run` gives the source line" if errors else None
            raise DeviceError("\n".join(texts).replace("--max-steps", _STEPS), hint=hint)


class InProcess:
    """Stands in for a loaded library: commands and constants are attributes, under their full names."""

    def __init__(self, profile: str) -> None:
        if not (steps := os.environ.get(_STEPS, "").strip() or str(DEFAULT_STEPS)).isdecimal():
            raise ArgumentError(f"{_STEPS} must be a whole number, not {steps!r}")
        self._collector, self._lock, properties = _Collector(), threading.Condition(), DeviceProperties(profile)
        self._driver = Driver(Settings(properties, steps=int(steps)), self._collector, HostMemory())
        _log.info("shadergen: as %s; hidden: %s", properties.target.name, properties.hidden_in_words())

    def describe(self, manifest: Manifest, variant: Variant) -> None:
        self._driver.settings.catalog.expect(manifest, variant)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("VK_"):
            return getattr(vk, name.removeprefix("VK_"))
        if not (type := command_type(name)):
            raise AttributeError(name)
        function, d = implementation(name), self._driver
        handles = [n for n, argument in enumerate(type.args) if HANDLE.fullmatch(argument.cname)]

        def run(*given: Any) -> int | None:
            arguments = list(given)
            try:
                for n in handles:
                    arguments[n] = d.get(arguments[n])
                result = self._when_ready(lambda: function(d, *arguments))
            except BaseException as error:  # nothing can pass through cffi's frames
                self._collector.goes_on_after(error)
                result = 0
            return None if type.result.kind == "void" else result or 0

        entry = ffi.callback(type, run)  # cffi converts the arguments, as it would for a real library

        def call(*arguments: Any) -> Any:
            with self._lock:
                result = entry(*arguments)
                self._lock.notify_all()
                self._collector.raise_any()
            return result

        setattr(self, name, call)
        return call

    def _when_ready(self, ask: Callable[[], int | NotYet | None]) -> int | None:
        started = time.monotonic()
        while isinstance(answer := ask(), NotYet):
            if (rest := started + answer.nanoseconds / 1e9 - time.monotonic()) <= 0:
                return vk.TIMEOUT
            self._lock.wait(min(rest, _LONGEST_WAIT))
        return answer
