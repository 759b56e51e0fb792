"""Finds barriers and cooperative instructions that not every invocation reaches."""

import numpy as np

from shadergen.emulator._events import SUBGROUP, Fault, Faults, Listener
from shadergen.emulator._lanes import Mask
from shadergen.emulator._values import Array


def _left_out(mask: Mask, span: int) -> Array:
    """The inactive lanes of each run of `span` lanes that has an active one."""
    active = mask.batch.flat(mask.bits).reshape(-1, span)
    return (~active & active.any(axis=1, keepdims=True)).reshape(mask.batch.shape)


class Barriers(Listener):
    def __init__(self, faults: Faults) -> None:
        self._faults = faults

    def barrier(self, site: int, mask: Mask, scope: int, memory_scope: int, semantics: int) -> None:
        batch = mask.batch
        if scope == SUBGROUP or mask.count == batch.everyone.count:
            return
        if batch.everyone.any(absent := _left_out(mask, batch.group_lanes)):
            lane = batch.everyone.first(absent)
            arrived = np.count_nonzero(batch.flat(mask.bits).reshape(-1, batch.group_lanes)[lane // batch.group_lanes])
            message = (
                f"only {arrived} of {batch.invocations} invocations reach this barrier; {batch.who(lane)} does not"
            )
            self._faults.add(Fault("barrier", message, site))

    def whole_subgroups(self, site: int, mask: Mask, what: str, varies: Array) -> None:
        batch = mask.batch
        if not mask.full and (absent := _left_out(mask, batch.width)).any():
            if batch.everyone.any(absent):
                missing = f"{batch.who(batch.everyone.first(absent))} is absent"
            else:
                missing = f"the subgroup of {batch.who(mask.first(np.True_))} is not full"
            self._faults.add(Fault("barrier", f"{what} needs every lane of its subgroup, but {missing}", site))
        if mask.any(varies):
            message = (
                f"{what} needs the same operands in every lane, but they differ for {batch.who(mask.first(varies))}"
            )
            self._faults.add(Fault("undefined", message, site))
