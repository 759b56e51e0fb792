"""Finds the devices: the system's, then the pinned CPU driver."""

import contextlib
import ctypes
import logging
import os
import sys
from collections.abc import Mapping
from pathlib import Path

from shadergen import toolchain
from shadergen.base.errors import DeviceError, ShadergenError, ToolchainError
from shadergen.runtime._adapter import Adapter
from shadergen.runtime._vulkan import EMULATED, EmulatedVulkan, Instance, Vulkan, open_loader

_DRIVER_VARIABLES = ("VK_DRIVER_FILES", "VK_ICD_FILENAMES")
_PREFERENCE = ("discrete", "integrated", "virtual", "other", "software")


def _adapters(instance: Instance) -> list[Adapter]:
    vk = instance.vk
    handles = vk.enumerate("PhysicalDevice", vk.lib.vkEnumeratePhysicalDevices, instance.handle)
    return [adapter for handle in handles if (adapter := Adapter(instance, handle)).usable]


class Search:
    """Opens instances as they are needed. On leaving, closes all but that of `kept`."""

    def __init__(self, prefix: Path | None = None) -> None:
        self._prefix = prefix
        self._instances: list[Instance] = []
        self.kept: Adapter | None = None
        self._why_no_system: DeviceError | None = None

    def __enter__(self) -> "Search":
        return self

    def __exit__(self, *_: object) -> None:
        for instance in self._instances:
            if self.kept is None or instance is not self.kept.instance:
                instance.close()

    def _open(self, vk: Vulkan, variables: Mapping[str, str]) -> list[Adapter]:
        self._instances.append(Instance(vk, variables))
        if adapters := _adapters(self._instances[-1]):
            return adapters
        raise DeviceError("no Vulkan driver offers a compute device of version 1.1 or later")

    def system(self) -> list[Adapter]:
        try:
            vk = open_loader(None)
        except DeviceError:  # the pinned loader finds the system's drivers too
            if not (driver := toolchain.cpu_driver(self._prefix, fetch=False)):
                raise
            vk = open_loader(driver.loader)
        return self._open(vk, {})

    def cpu(self, *, fetch: bool = True) -> Adapter:
        if not (driver := toolchain.cpu_driver(self._prefix, fetch=fetch)):
            raise DeviceError("the CPU driver is not installed", hint="run: shadergen toolchain install")
        vk, variables = open_loader(driver.loader), dict.fromkeys(_DRIVER_VARIABLES, str(driver.icd))
        with contextlib.suppress(DeviceError):
            return self._open(vk, variables)[0]
        # A system driver may have left older libraries of the same names loaded; supply the newer symbols.
        for pattern in ("libxcb-dri3.so.?", "libxcb-present.so.?", "libdrm.so.?"):
            for library in driver.icd.parents[3].glob(f"lib/{pattern}"):
                with contextlib.suppress(OSError):
                    ctypes.CDLL(str(library), ctypes.RTLD_GLOBAL)
        with contextlib.suppress(DeviceError):
            return self._open(vk, variables)[0]
        if driver.loader and sys.platform == "linux":  # NumPy may have loaded a libstdc++ that is too old for it
            with contextlib.suppress(DeviceError, AttributeError):
                return self._open(open_loader(driver.loader, driver.icd), variables)[0]
        hint = "to see why, set VK_LOADER_DEBUG=error\nto repair it, run: shadergen toolchain install --force"
        raise DeviceError("the CPU driver is installed, but does not load", hint=hint)

    def _system_or_none(self) -> list[Adapter]:
        try:
            return self.system()
        except DeviceError as error:
            if _drivers_are_named():
                raise
            self._why_no_system = error
            return []

    def choose(self, selector: str) -> Adapter:
        if selector.lower().startswith(EMULATED):
            return self._open(EmulatedVulkan(selector[len(EMULATED) :].strip()), {})[0]
        if os.environ.get("SHADERGEN_RUN"):  # under `shadergen run`, work on any other device would go unchecked
            return self.system()[0]
        if selector.lower() == "cpu":
            return self.cpu()
        adapters = self._system_or_none()
        if not selector:
            return self._default(adapters)

        def find() -> Adapter | None:
            if selector.isdecimal() and int(selector) < len(adapters):
                return adapters[int(selector)]
            named = (adapter for adapter in adapters if selector.lower() in adapter.name.lower())
            is_index = selector.isdecimal() and len(selector) < 3  # whereas 4090 is part of a name
            return None if is_index else next(named, None)

        if not find():
            with contextlib.suppress(ShadergenError):
                adapters.append(self.cpu(fetch=not adapters))
        if found := find():
            return found
        known = "\n".join(f"{index}: {adapter.name}" for index, adapter in enumerate(adapters))
        raise DeviceError(
            f"no device matches {selector!r}",
            hint=f"{known}\ncpu: the pinned CPU driver\nemulated:P: the emulator, as the profile P".strip(),
        )

    def _default(self, adapters: list[Adapter]) -> Adapter:
        best = min(adapters, key=lambda adapter: _PREFERENCE.index(adapter.kind), default=None)
        if best is None or (best.kind == "software" and not _drivers_are_named()):
            try:
                best = self.cpu()
            except (DeviceError, ToolchainError) as error:
                if best is None:
                    why = self._why_no_system or error
                    raise DeviceError(why.message, hint=f"{why.hint or ''}\nno fallback: {error}".strip()) from None
        if best.kind == "software":
            logging.getLogger("shadergen").warning("shadergen: no GPU found; using the software device %s", best.name)
        return best


def _drivers_are_named() -> bool:
    """Whoever names the drivers wants those and no others."""
    return any(os.environ.get(name) for name in _DRIVER_VARIABLES)
