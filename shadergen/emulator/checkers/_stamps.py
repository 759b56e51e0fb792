"""A stamp says when an access happened, and in which invocation: its time lies above the invocation's number.

Time counts the events of a dispatch.
"""

import numpy as np

from shadergen.emulator._lanes import Batch
from shadergen.emulator._values import Array

TIME_SHIFT, INVOCATION_BITS = 32, 2**32 - 1


def times_of(times: Array, batch: Batch, invocations: Array) -> Array:
    """From a time for each lane, those of the invocations. One outside the batch gets a time that means nothing."""
    if not times.ndim:
        return times
    groups = np.clip((invocations >> batch.local_bits) - batch.groups.start, 0, len(batch.groups) - 1)
    local = np.minimum(invocations & (1 << batch.local_bits) - 1, batch.group_lanes - 1)
    return batch.flat(times)[groups * batch.group_lanes + local]
