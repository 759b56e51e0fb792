"""Measures subgroup widths, since some drivers report one and run another."""

from pathlib import Path

import msgspec
import numpy as np

from shadergen.manifest import Binding, Constant, Interface
from shadergen.runtime._context import Context
from shadergen.runtime._dispatch import Launcher, Step
from shadergen.runtime._memory import Allocation, Region, Staging
from shadergen.runtime._pipeline import Pipeline
from shadergen.targets import Subgroups

_INTERFACE = Interface(
    "comp", "main", (Binding(0, 0, "counts", "storage_buffer"),), constants=(Constant("threads", 0, "u32", 1),)
)


def probed(context: Context, staging: Staging) -> Subgroups:
    subgroups = context.target.subgroups
    if context.target.is_emulated or not subgroups.operations or not subgroups.guaranteed():
        return subgroups
    lanes = {size: _lanes(context, staging, size) for size in subgroups.guaranteed()}
    wrong = {size: count for size, count in lanes.items() if count != size}
    # With no width to trust, even code that asks for gl_SubgroupSize goes wrong.
    operations = subgroups.operations if len(wrong) < len(lanes) else frozenset()
    return msgspec.structs.replace(subgroups, misreported=wrong, operations=operations)


def _lanes(context: Context, staging: Staging, size: int) -> int:
    spirv = Path(__file__).with_name("probe.spv").read_bytes()
    pipeline = Pipeline(context, spirv, _INTERFACE, {0: size}, width=size)
    counts, buffer = np.zeros(2, np.uint32), Allocation(context, 8)
    staging.copy(buffer, counts.view(np.uint8), upload=True)
    Launcher(pipeline).run(Step(pipeline, (1, 1, 1), b"", [Region(buffer, 0, 8)]))
    staging.copy(buffer, counts.view(np.uint8), upload=False)
    return min(size // max(int(counts[0]), 1), int(counts[1]) + 1)
