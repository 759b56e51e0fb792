"""One variant, ready to call."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from shadergen._errors import ArgumentError, SelectionError
from shadergen.manifest import Binding, Manifest, Scalar, Variant
from shadergen.runtime._arguments import Signature, unrunnable
from shadergen.runtime._buffer import Buffer
from shadergen.runtime._context import Context
from shadergen.runtime._device import Device
from shadergen.runtime._dispatch import Launcher, Step
from shadergen.runtime._pipeline import Pipeline, pinned_width
from shadergen.targets._grid import workgroups
from shadergen.targets._target import Limits


def create_pipeline(
    context: Context,
    manifest: Manifest,
    variant: Variant,
    spirv: bytes,
    constants: Mapping[str, Scalar],
    flags: int = 0,
) -> Pipeline:
    if reason := unrunnable(manifest, variant):
        raise SelectionError(f"the runtime cannot run {variant.name}: {reason}")
    needs = manifest.needs[variant.needs]
    uses_subgroups = bool(needs.subgroup_operations or needs.matrices)
    width = pinned_width(variant.wave, variant.local_size, uses_subgroups, context.target.subgroups)
    return Pipeline(context, spirv, manifest.interfaces[variant.interface], constants, width=width, flags=flags)


def range_limit(binding: Binding, limits: Limits) -> tuple[str, int]:
    if binding.kind == "storage_buffer":
        return "maxStorageBufferRange", limits.maxStorageBufferRange
    return "maxUniformBufferRange", limits.maxUniformBufferRange


class Kernel:
    """Made by `Library.kernel`. `variant` is its entry in the manifest."""

    def __init__(
        self, device: Device, manifest: Manifest, variant: Variant, spirv: bytes, constants: Mapping[str, Scalar]
    ) -> None:
        self.variant = variant
        self._device, self._limits = device, device._target.limits
        self._signature = Signature(variant.name, manifest.interfaces[variant.interface])
        self._pipeline = create_pipeline(device._context, manifest, variant, spirv, constants)
        self._launcher = Launcher(self._pipeline)

    def __call__(self, grid: int | Sequence[int], /, **arguments: Any) -> None:
        """Run over `grid` work items and wait. Arrays are copied in, and back if the shader may write them."""
        groups = workgroups(self.variant, grid, self._limits.maxComputeWorkGroupCount)
        bound, push = self._signature.bind(arguments)
        for binding, value in bound:
            self._check(binding, value)
        # An array that is passed twice is one buffer, as it is one array.
        arrays = {id(value): value for _, value in bound if isinstance(value, np.ndarray)}
        copies = {key: self._device.array(array) for key, array in arrays.items()}
        self._dispatch(groups, push, [copies.get(id(value), value) for _, value in bound])
        for binding, value in bound if copies else ():
            if binding.access != "read" and id(value) in copies:
                value[...] = copies[id(value)].numpy()

    def _check(self, binding: Binding, value: Any) -> None:
        limit, most = range_limit(binding, self._limits)
        problem = hint = None
        if value.nbytes > most:
            problem = f"has {value.nbytes} bytes; the device's {limit} is {most}"
        elif isinstance(value, Buffer):
            if value.device is not self._device:
                problem = "is a buffer of another Device"
        elif not isinstance(value, np.ndarray):
            problem = f"must be a NumPy array or a device buffer, not {type(value).__name__}"
        elif self._device._recording.steps is not None:
            problem, hint = "is a NumPy array, but a recorded call takes device buffers", "use device.array(...)"
        elif binding.access != "read" and not value.flags.writeable:
            problem = "is a read-only array, but the shader may write it"
            hint = "pass a writable array, or declare the buffer `readonly` in the shader"
        if problem:
            raise ArgumentError(f"{self.variant.name}: {binding.name} {problem}", hint=hint)

    def _dispatch(self, groups: tuple[int, int, int], push: bytes, buffers: Sequence[Buffer]) -> None:
        step = Step(self._pipeline, groups, push, [(buffer._allocation, buffer.nbytes) for buffer in buffers])
        if (steps := self._device._recording.steps) is not None:
            steps.append(step)
        else:
            self._launcher.run(step)

    def __repr__(self) -> str:
        return f"<Kernel {self.variant.name}>"
