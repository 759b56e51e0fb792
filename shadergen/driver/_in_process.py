"""The driver as the runtime calls it, in place of a loader. What goes wrong in a call is raised from it."""

import logging
import os
from collections.abc import Callable
from typing import Any

from shadergen.base.errors import ArgumentError, DeviceError, ShadergenError
from shadergen.driver import _dispatch, _queries, _transfers  # noqa: F401 (importing them registers every command)
from shadergen.driver._calls import Driver, vk
from shadergen.driver._catalog import Catalog
from shadergen.driver._journal import Blocked, Found, Printed, Ran
from shadergen.driver._properties import DeviceProperties
from shadergen.emulator import DEFAULT_STEPS
from shadergen.manifest import Manifest, Variant

_STEPS = "SHADERGEN_MAX_STEPS"
_log = logging.getLogger("shadergen")


class _Collector:
    wants_dispatches = False

    def __init__(self) -> None:
        self._errors: dict[str, None] = {}
        self._failure: BaseException | None = None
        self._warned: set[tuple[object, ...]] = set()

    def note(self, entry: Ran | Printed | Blocked) -> None:
        if isinstance(entry, Printed):
            print("\n".join(f"{entry.pipeline}: {line}" for line in entry.lines))

    def found(self, found: Found, spirv: bytes, dispatch: Callable[[], bytes] | None) -> None:
        finding = found.finding
        text = f"{finding.pipeline}, at width {finding.widths[0]}: {finding.message} [{finding.kind}]"
        if not found.is_allowed and finding.severity == "error":
            self._errors[text] = None
        elif not found.is_allowed and (key := (found.module, finding.site, finding.kind)) not in self._warned:
            self._warned.add(key)
            _log.warning("shadergen: warning: %s", text)

    def failed(self, error: BaseException) -> None:
        self._failure = self._failure or error

    def refused(self, error: ShadergenError) -> None:
        self.failed(error)

    def raise_any(self) -> None:
        errors, failure, self._errors, self._failure = self._errors, self._failure, {}, None
        if failure and not isinstance(failure, ShadergenError):
            raise failure
        if texts := [*errors, *([str(failure)] if failure else [])]:
            hint = "`shadergen verify` or `shadergen run` gives the source line" if errors else None
            raise DeviceError("\n".join(texts).replace("--max-steps", _STEPS), hint=hint)


class InProcess:
    """Stands in for a loaded library: commands and constants are attributes, under their full names."""

    def __init__(self, profile: str) -> None:
        if not (steps := os.environ.get(_STEPS, "").strip() or str(DEFAULT_STEPS)).isdecimal():
            raise ArgumentError(f"{_STEPS} must be a whole number, not {steps!r}")
        self._collector, properties = _Collector(), DeviceProperties(profile)
        self._driver = Driver(properties, self._collector, Catalog(), int(steps))
        _log.info("shadergen: as %s; hidden: %s", properties.target.name, properties.hidden_in_words())

    def describe(self, manifest: Manifest, variant: Variant) -> None:
        self._driver.catalog.expect(manifest, variant)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("VK_"):
            return getattr(vk, name.removeprefix("VK_"))
        entry, collector = self._driver.entry(name), self._collector

        def call(*arguments: Any) -> Any:
            result = entry(*arguments)
            collector.raise_any()
            return result

        setattr(self, name, call)
        return call
