"""One variant, ready to call."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from shadergen.arguments import Bound, Call, Signature, as_bytes, image_layout, is_image, unpack
from shadergen.base.errors import ArgumentError
from shadergen.manifest import Binding, Manifest, Scalar, Variant
from shadergen.runtime._buffer import Buffer
from shadergen.runtime._device import Device, target_of
from shadergen.runtime._dispatch import Launcher, Step, require_open
from shadergen.runtime._image import Image
from shadergen.runtime._memory import CannotHold, Region
from shadergen.runtime._pipeline import create_pipeline
from shadergen.targets import Limits, checked_groups, unmet_requirements, workgroups

Groups = tuple[int, int, int]


def range_limit(binding: Binding, limits: Limits) -> tuple[str, int]:
    if binding.kind == "storage_buffer":
        return "maxStorageBufferRange", limits.maxStorageBufferRange
    return "maxUniformBufferRange", limits.maxUniformBufferRange


class Kernel:
    """Made by `Library.kernel`. `variant` is its entry in the manifest, with the sizes that its constants give."""

    def __init__(
        self, device: Device, manifest: Manifest, variant: Variant, spirv: bytes, constants: Mapping[Any, Scalar]
    ) -> None:
        self.variant = variant
        self._device, self._limits = device, target_of(device).limits
        self._signature = Signature(variant.name, manifest.interfaces[variant.interface], manifest.needs[variant.needs])
        self._module = manifest, spirv, constants
        self._launcher = Launcher(create_pipeline(device._context, manifest, variant, spirv, constants))
        self._longer: dict[tuple[int, ...], Launcher] = {}  # for calls that give an array more descriptors
        self._with_constants: Callable[[Any], Kernel] | None = None  # the library sets this

    def __call__(self, grid: int | Sequence[int], /, **arguments: Any) -> None:
        """Run over `grid` work items and wait. Arrays are copied in, and back if the shader may write them."""
        kernel = self._specialized(arguments)
        groups = workgroups(kernel.variant, grid, self._limits.maxComputeWorkGroupCount)
        launch(kernel, groups, kernel._signature.bind(arguments))

    def dispatch(self, groups: int | Sequence[int] | Buffer, /, **arguments: Any) -> None:
        """The same, over this many workgroups. From a buffer, the device reads the three counts when it gets there."""
        kernel, limit = self._specialized(arguments), self._limits.maxComputeWorkGroupCount
        counts = (
            self._counts_in(groups) if isinstance(groups, Buffer) else checked_groups(kernel.variant, groups, limit)
        )
        launch(kernel, counts, kernel._signature.bind(arguments))

    def _counts_in(self, buffer: Buffer) -> Region:
        self._check("the buffer of workgroup counts", buffer, written=False)
        if buffer.dtype not in (np.uint32, np.int32) or buffer.nbytes < 12 or buffer._region.offset % 4:
            message = f"{self.variant.name}: the workgroup counts are {buffer.dtype}{list(buffer.shape)}"
            raise ArgumentError(message, hint="give a buffer, or a slice of one, that starts with three uint32")
        return buffer._region

    def _specialized(self, arguments: dict[str, Any]) -> "Kernel":
        """Takes `constants` out of the arguments, unless the shader has something of that name."""
        signature = self._signature
        if "constants" not in arguments or "constants" in signature.bindings or "constants" in signature.members:
            return self
        return self._with_constants(arguments.pop("constants")) if self._with_constants else self

    def _launcher_for(self, call: Call) -> Launcher:
        """A layout fixes the length of each array of descriptors, though the shader may leave it open."""
        if len(call.bound) == len(self._launcher.pipeline.bindings):
            return self._launcher
        counts = Counter(bound.binding for bound in call.bound)
        if (key := tuple(counts.values())) not in self._longer:
            require_open(self._launcher.pipeline)
            (manifest, spirv, constants), variant, context = self._module, self.variant, self._device._context
            interface = manifest.interfaces[variant.interface]
            bindings = tuple(replace(b, count=counts.get(b, b.count)) for b in interface.bindings)
            manifest = replace(manifest, interfaces={variant.interface: replace(interface, bindings=bindings)})
            if unmet := unmet_requirements(manifest, variant, context.target):
                raise CannotHold(f"{variant.name}: {unmet[0]}")
            self._longer[key] = Launcher(create_pipeline(context, manifest, variant, spirv, constants))
        return self._longer[key]

    def _close(self) -> None:
        for launcher in (self._launcher, *self._longer.values()):
            launcher.pipeline.owner.close()

    def _check(self, name: str, value: Any, *, written: bool) -> None:
        problem = hint = None
        if not isinstance(value, np.ndarray):
            if value.device is not self._device:
                problem = f"is {'a buffer' if isinstance(value, Buffer) else 'an image'} of another Device"
        elif self._device._recording.steps is not None:
            problem, hint = "is a NumPy array, but a recorded call takes device buffers", "use device.array(...)"
        elif written and not value.flags.writeable:
            problem = "is a read-only array, but the shader may write it"
            hint = "pass a writable array, or declare the buffer `readonly` in the shader"
        if problem:
            raise ArgumentError(f"{self.variant.name}: {name} {problem}", hint=hint)

    def _check_range(self, bound: Bound) -> None:
        (name, binding, value), limits = bound, self._device._context.adapter.properties.limits
        if binding.dimension:
            size, unit = value.shape[0], "texels"
            limit, most = "maxTexelBufferElements", limits.maxTexelBufferElements
        else:
            size, unit = value.nbytes, "bytes"
            limit, most = range_limit(binding, self._limits)
        if size > most:
            raise CannotHold(f"{self.variant.name}: {name} has {size} {unit}; the device's {limit} is {most}")
        if isinstance(value, Buffer) and (offset := value._region.offset):
            limit = f"min{binding.kind.split('_')[-2].title()}BufferOffsetAlignment"
            if offset % (alignment := getattr(limits, limit)):
                message = f"{name} is a slice that starts at byte {offset}; the device's {limit} is {alignment}"
                raise ArgumentError(
                    f"{self.variant.name}: {message}", hint="start it at a multiple of that, or pass its copy()"
                )

    def __repr__(self) -> str:
        return f"<Kernel {self.variant.name}>"


class _Uploads:
    """The host arrays of one call, with their copies on the device."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._copies: dict[object, tuple[NDArray[Any], Buffer | Image]] = {}
        self._written: dict[object, None] = {}

    def put(self, array: NDArray[Any], *, written: bool, as_image: bool = False) -> Any:
        """Views of the very same bytes become one buffer, as they are one array."""
        is_flat = array.flags.c_contiguous and not as_image
        key = array.ctypes.data, array.nbytes, as_image, () if is_flat else (array.shape, array.strides)
        if key not in self._copies:
            self._copies[key] = array, self._device.image(array) if as_image else self._device.array(array)
        if written:
            self._written[key] = None
            self._copies[key] = array, self._copies[key][1]  # an earlier view of it may be read-only
        return self._copies[key][1]

    def write_back(self) -> None:
        """Where arrays overlap, only what the shader changed goes back, so that neither undoes the other."""
        pairs, results = [self._copies[key] for key in self._written], []
        for array, copy in pairs:
            result, changed = as_bytes(copy.numpy()).view(array.dtype).reshape(array.shape), True
            if sum(np.may_share_memory(array, other) for other, _ in pairs) > 1:
                changed = (as_bytes(result) != as_bytes(array)).reshape(*array.shape, -1).any(axis=-1)
            results.append((array, result, changed))
        for array, result, changed in results:
            np.copyto(array, result, where=changed)


def _region(bound: Bound, held: Any) -> Region:
    """`held` is the device's buffer or image for the value."""
    if is_image(binding := bound.binding):
        region: Region = held._region_for(binding)
    elif binding.dimension:
        format, _ = image_layout(binding, bound.value.shape, bound.value.dtype)
        stored = binding.kind == "storage_texel_buffer"
        region = held._allocation.texels(held._region.offset, held.nbytes, format, stored=stored)
    else:
        region = held._region
    return region


def launch(kernel: Kernel, groups: Groups | Region, call: Call) -> None:
    """Run a checked call and wait, or add it to the sequence that is being recorded."""
    device, launcher, uploads, regions = kernel._device, kernel._launcher_for(call), None, list[Region]()
    for bound in call.bound:
        name, binding, value = bound
        written, as_image = binding.access != "read", is_image(binding)
        if not as_image:
            kernel._check_range(bound)
        if name in call.packed and not written:
            value = device.array(value)  # a block of settings needs no result, so it can be recorded too
        kernel._check(name, value, written=written)
        if isinstance(value, np.ndarray):
            uploads = uploads or _Uploads(device)
            value = uploads.put(value, written=written, as_image=as_image)
        regions.append(_region(bound, value))
    read_only = []  # nothing says whether the shader writes through an address
    for name, at, value in call.addressed:
        kernel._check(name, value, written=False)
        if isinstance(value, np.ndarray):
            uploads = uploads or _Uploads(device)
            array, value = value, uploads.put(value, written=value.flags.writeable)
            if not array.flags.writeable:
                read_only.append((name, array, value))
        regions.append(value._region)
        call.push[at : at + 8] = value.address.to_bytes(8, "little")
    step = Step(launcher.pipeline, groups, bytes(call.push), regions)
    if (steps := device._recording.steps) is not None:
        steps.append(step)
    else:
        launcher.run(step)
    if uploads:
        for name, array, buffer in read_only:
            if buffer.numpy().tobytes() != array.tobytes():
                raise ArgumentError(f"the shader wrote to {name}, but the array is read-only")
        uploads.write_back()
        for name, binding, data in call.bound:
            if name in call.packed and binding.access != "read":
                unpack(call.packed[name][0], data, call.packed[name][1])
