"""Turns a dispatch that `shadergen run` saved into a case with no reference."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shadergen.arguments import scalar_dtype
from shadergen.base.errors import BuildError
from shadergen.driver import read_saved
from shadergen.manifest import Binding, Manifest, Member
from shadergen.runtime import element_types
from shadergen.verify._case import Case


def replayed_case(path: Path, manifest: Manifest) -> Case:
    """Buffers and push constants are matched by their place, as the host does, so the shader may rename them."""
    (variant,), (facts, arrays) = manifest.variants, read_saved(path)
    interface, args, outputs = manifest.interfaces[variant.interface], dict[str, Any](), dict[str, Any]()
    for binding in (binding for binding in interface.bindings if binding.used):
        if (array := arrays.get(f"{binding.set}.{binding.binding}")) is None:
            hint = "run the program with --save again, and delete this file"
            raise BuildError(f"the shader now uses {binding.name}, which this dispatch lacks", path=path, hint=hint)
        (args if binding.access == "read" else outputs)[binding.name] = _typed(array, binding)
    push = np.frombuffer(arrays["push"].tobytes().ljust(interface.push_bytes, b"\0"), np.uint8)
    scratch = {m.name: arrays[f"@{m.offset}"] for m in interface.push_constants if f"@{m.offset}" in arrays}
    args |= {m.name: _value(m, push, 0) for m in interface.push_constants if m.name not in scratch}
    known = {
        c.id
        for c in interface.constants
        if c.name not in variant.constants or c.name in manifest.kernels[variant.kernel].settable
    }
    constants = {id: float(v) if isinstance(v, str) else v for id, v in facts.constants.items() if id in known}
    # What an address leads to has no type to compare it in, so it is an output only if nothing else is.
    outputs, scratch = (outputs, scratch) if outputs else (scratch, {})
    return Case(
        path.stem,
        None,
        args,
        groups=facts.groups,
        constants=constants,
        outputs=outputs,
        scratch=scratch,
        widths=[facts.width],
        robust=facts.robust,
    )


def _typed(array: NDArray[Any], binding: Binding) -> NDArray[Any]:
    """Floats are then compared as floats."""
    types = [] if binding.dimension else element_types(binding)
    return array.view(types[0]) if types and array.size % types[0].itemsize == 0 else array


def _value(member: Member, push: NDArray[np.uint8], start: int, depth: int = 0) -> Any:
    if depth < len(member.shape):
        return [_value(member, push, start + n * member.strides[depth], depth + 1) for n in range(member.shape[depth])]
    if member.members:
        return {part.name: _value(part, push, start + member.offset) for part in member.members}
    return np.frombuffer(push, scalar_dtype(member.type), 1, start + member.offset)[0].item()
