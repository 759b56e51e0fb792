"""Opens a device once in each worker process."""

import logging
from functools import cache
from pathlib import Path
from typing import NamedTuple

from shadergen.base.errors import DeviceError
from shadergen.base.workers import Pool, WorkerLost
from shadergen.runtime._device import Device, target_of
from shadergen.targets import Target

_OPENING_SECONDS = 600  # it may have to fetch the CPU driver


class DeviceChoice(NamedTuple):
    selector: str | None = None
    toolchain: Path | None = None
    robust: bool = False

    def describe(self, pool: Pool) -> Target:
        """Asks a worker, as a driver can crash."""
        try:
            return pool.call(_describe, self, _OPENING_SECONDS)
        except WorkerLost as lost:
            raise DeviceError(
                f"the Vulkan driver {lost} while opening the device",
                hint="run: shadergen doctor\nto repair the CPU driver: shadergen toolchain install --force",
            ) from None

    def open(self) -> Device:
        logging.getLogger("shadergen").setLevel(logging.ERROR)  # `describe` has said if it is a software device
        return _open(self)

    def forget(self) -> None:
        """After the device may have been lost."""
        _open.cache_clear()


@cache
def _open(choice: DeviceChoice) -> Device:
    return Device(choice.selector, toolchain=choice.toolchain, robust=choice.robust)


def _describe(choice: DeviceChoice) -> Target:
    return target_of(_open(choice))
