"""Finds addresses and strides that break the alignment that their instruction promises."""

from shadergen.emulator._events import Fault, Faults, Listener
from shadergen.emulator._lanes import Mask
from shadergen.emulator._resources import ADDRESS_STEP
from shadergen.emulator._values import Array


class Alignment(Listener):
    def __init__(self, faults: Faults) -> None:
        self._faults = faults

    def alignment(self, site: int, mask: Mask, what: str, name: str, values: Array, alignment: int) -> None:
        if mask.any(wrong := values % alignment != 0):
            lane = mask.first(wrong)
            value, place = int(mask.batch.at(values, lane)) % ADDRESS_STEP, f" in {name}" if name else ""
            message = (
                f"{what}{place} is {value} bytes, which is not a multiple of {alignment}, in {mask.batch.who(lane)}"
            )
            self._faults.add(Fault("alignment", message, site, names=(name,) if name else (), cause=what))
