"""Writes what a case was given, what it gave and what it should have, as a file for `numpy.load`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shadergen.arguments import is_float
from shadergen.verify.cases import Plan


def write_arrays(path: Path, plan: Plan, outputs: Mapping[str, bytes]) -> None:
    members = {member.name for member in plan.manifest.interfaces[plan.variant.interface].push_constants}
    arrays = {name: np.asarray(value) for name, value in plan.case.args.items() if name in members}
    for slot in plan.slots:
        if not slot.unwritten:
            arrays[slot.name] = slot.initial
        if slot.expect:
            arrays[f"{slot.name}.expected"] = np.asarray(slot.expect.array)
        if slot.name in outputs:
            arrays[f"{slot.name}.actual"] = np.frombuffer(outputs[slot.name], slot.initial.dtype).reshape(slot.shape)
    plain: dict[str, Any] = {name: _plain(array) for name, array in arrays.items() if not array.dtype.hasobject}
    np.savez(path, **plain)


def _plain(array: NDArray[Any]) -> NDArray[Any]:
    """NumPy's files have no bf16 or 8-bit floats, but f32 holds them exactly."""
    is_own = array.dtype in (np.float16, np.float32, np.float64)
    return array.astype(np.float32) if is_float(array.dtype) and not is_own else array
