"""Shader modules and compute pipelines, and whether they fit the device."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from shadergen.arguments import scalar_dtype
from shadergen.base.errors import DeviceError
from shadergen.base.files import sha256
from shadergen.driver._calls import Driver, command, creates, extension, ffi, ignored, items, unsupported, vk
from shadergen.driver._devices import Device
from shadergen.driver._journal import Found
from shadergen.driver._pose import FLOAT_CONTROL
from shadergen.emulator import EmulatorOptions, Robust
from shadergen.findings import Finding
from shadergen.manifest import FORMAT, Interface, Manifest, Scalar, Toolchain, Variant, is_allowed
from shadergen.spirv import Module, reflect_alone
from shadergen.targets import unmet_requirements

_CACHE_HEADER = 32  # bytes


class Pipeline:
    def __init__(self, d: Driver, device: Device, info: Any) -> None:
        stage, self._driver = info.stage, d
        inline = extension(stage, "ShaderModuleCreateInfo")
        self.spirv = bytes(d.get(stage.module) if stage.module else _module(d, device, inline))
        self.digest, reflection = sha256(self.spirv), reflect_alone(self.spirv)
        if (entry := ffi.string(stage.pName).decode()) != reflection.interface.entry:
            raise unsupported(f"a choice among a module's entry points ({entry})")
        self.constants = _constants(reflection.interface, stage.pSpecializationInfo)
        required = extension(stage, "PipelineShaderStageRequiredSubgroupSizeCreateInfo")
        self._layout = d.get(info.layout)
        self._required: int = required.requiredSubgroupSize if required else 0
        self._is_full = bool(stage.flags & vk.PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT)
        self.width = self._required if self._required in d.pose.target.subgroups.sizes else d.pose.width
        self.options = EmulatorOptions(self.width, d.steps, robust=_robustness(device, info))
        self.match = match = d.catalog.match(self.spirv, self.constants, self.width)
        self.name = match.variant.name if match else f"module_{self.digest[:12]}"
        self.interface = match.manifest.interfaces[match.variant.interface] if match else reflection.interface
        self.sizes = reflection.specialize(self.constants)
        if self.sizes.problem:
            raise DeviceError(f"{self.name}: with the constants {self.named_constants}, {self.sizes.problem}")

    @cached_property
    def named_constants(self) -> dict[str, Scalar | None]:
        return {c.name or str(c.id): self.constants[c.id] for c in self.interface.constants if c.id in self.constants}

    @cached_property
    def samples(self) -> bool:
        """Whether a sampler's settings matter. They do not to `texelFetch`."""
        return bool(Module(self.spirv).functions["OpImageSampleExplicitLod"])

    def unmet_requirements(self) -> Iterator[str]:
        target, (local_size, shared_bytes, needs, _) = self._driver.pose.target, self.sizes
        if self._required and not (target.subgroups.can_require and self._required in target.subgroups.sizes):
            yield f"it requires subgroup size {self._required}; the device {target.subgroups}"
        for name, need in self._layout.needs.items():
            if need > (limit := self._driver.pose.limit(name)):
                yield f"{name} is {limit}; its layout needs {need}"
        # A variant's wave says that its width is required. Without that, the device's own width must divide x.
        if self._is_full and not self._required and local_size[0] % self.width:
            yield f"full subgroups need a local size x that is a multiple of {self.width}, not {local_size[0]}"
        wave = self.width if self._is_full and self._required == self.width else 0
        variant = Variant("", "", {}, {}, "", "", "", "", local_size, shared_bytes, local_size, wave)
        manifest = Manifest(FORMAT, Toolchain("", ""), {}, {"": self.interface}, {"": needs}, [variant])
        yield from unmet_requirements(manifest, variant, target)

    def report(
        self, fault: Finding, groups: tuple[int, int, int] | None = None, dispatch: Callable[[], bytes] | None = None
    ) -> None:
        allows = self.match.manifest.kernels[self.match.variant.kernel].allow if self.match else []
        allowed = is_allowed(fault.kind, fault.names, allows, self.interface)
        number = self._driver.dispatches if groups else 0
        found = Found(fault, self.name, self.digest, self.width, self.named_constants, number, groups, allowed)
        self._driver.observer.found(found, self.spirv, dispatch)


def beyond_limit(message: str, cause: str = "") -> Finding:
    return Finding("limit", message, cause=cause or message)


def _constants(interface: Interface, info: Any) -> dict[int, Scalar]:
    types, values = {constant.id: constant.type for constant in interface.constants}, {}
    for entry in items(info.pMapEntries, info.mapEntryCount) if info else ():
        if type := types.get(entry.constantID):
            data = ffi.buffer(info.pData, info.dataSize)[entry.offset : entry.offset + entry.size]
            value = np.frombuffer(data.ljust(8, b"\0"), scalar_dtype(type), 1)[0].item()
            values[entry.constantID] = bool(value) if type == "bool" else value
    return values


def _robustness(device: Device, info: Any) -> Robust:
    """A pipeline's setting replaces the device's. Vulkan's codes are 1 for none, 2 for robust, and 3 for robust 2."""
    buffers = 3 if "robustBufferAccess2" in device.enabled else 2 if "robustBufferAccess" in device.enabled else 1
    images = 1 if device.enabled.isdisjoint(("robustImageAccess", "robustImageAccess2")) else 2
    for struct in (info, info.stage):
        if own := extension(struct, "PipelineRobustnessCreateInfoEXT"):
            buffers, images = own.storageBuffers or buffers, own.images or images
    return Robust(reads=buffers > 1, writes=buffers > 2, images=images > 1)


@creates("ShaderModule")
def _module(d: Driver, device: Device, info: Any) -> bytearray:
    return bytearray(ffi.buffer(info.pCode, info.codeSize))


@command("CreateComputePipelines")
def _create(d: Driver, device: Device, cache: Any, count: int, infos: Any, allocator: Any, out: Any) -> None:
    for n, info in enumerate(items(infos, count)):
        out[n] = d.handle("Pipeline", pipeline := Pipeline(d, device, info))
        for reason in pipeline.unmet_requirements():
            pipeline.report(beyond_limit(f"the pipeline does not fit the device: {reason}"))
        offered = d.pose.target.features.intersection(pipeline.sizes.needs.features)
        for name in sorted(name for name in offered - device.enabled if not FLOAT_CONTROL.match(name)):
            message = f"the module needs the feature {name}, which the program did not enable"
            pipeline.report(Finding("limit", message, severity="warning", cause=name))


@command("DestroyPipeline")
def _destroy(d: Driver, device: Device, pipeline: Pipeline | None, allocator: Any) -> None:
    d.forget(pipeline)


creates("PipelineCache")(lambda d, device, info: object())
ignored("MergePipelineCaches")


@command("GetPipelineCacheData")
def _cache_data(d: Driver, device: Device, cache: Any, size: Any, out: Any) -> int:
    """A cache holds nothing but its header."""
    words = np.array([_CACHE_HEADER, 1, d.pose.limit("vendorID"), d.pose.limit("deviceID")], "<u4")
    if out and size[0] < _CACHE_HEADER:
        size[0] = 0
        return vk.INCOMPLETE
    size[0] = _CACHE_HEADER
    if out:
        ffi.memmove(out, words.tobytes() + bytes(d.pose.properties["pipelineCacheUUID"]), _CACHE_HEADER)
    return vk.SUCCESS
