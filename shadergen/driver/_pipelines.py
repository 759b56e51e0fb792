"""Shader modules and compute pipelines, and whether they fit the device."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from msgspec.structs import replace

from shadergen.arguments import scalar_dtype
from shadergen.base.errors import DeviceError
from shadergen.base.files import sha256
from shadergen.driver._calls import Driver, command, creates, extension, ffi, ignored, items, vk
from shadergen.driver._devices import Device
from shadergen.driver._journal import Found
from shadergen.driver._properties import FLOAT_CONTROL
from shadergen.emulator import EmulatorOptions, Robust
from shadergen.findings import Finding, matching_allows
from shadergen.manifest import Interface, Scalar
from shadergen.spirv import only_entry, reflect_alone
from shadergen.targets import Workgroup, unmet_by

_CACHE_HEADER = 32  # bytes


class Pipeline:
    def __init__(self, d: Driver, device: Device, info: Any) -> None:
        stage, self._driver = info.stage, d
        inline = extension(stage, "ShaderModuleCreateInfo")
        self.spirv = bytes(d.get(stage.module) if stage.module else _module(d, device, inline))
        self.entry, self.digest = ffi.string(stage.pName).decode(errors="replace"), sha256(self.spirv)
        reflection = reflect_alone(alone := only_entry(self.spirv, self.entry))
        self.constants = _constants(reflection.interface, stage.pSpecializationInfo)
        required = extension(stage, "PipelineShaderStageRequiredSubgroupSizeCreateInfo")
        self._layout = d.get(info.layout)
        self._required: int = required.requiredSubgroupSize if required else 0
        self._is_full = bool(stage.flags & vk.PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT)
        self.width = self._required if self._required in d.properties.target.subgroups.sizes else d.properties.width
        self.options = EmulatorOptions(self.width, d.steps, robust=_robustness(device, info))
        match, is_only_entry = d.catalog.match(self.spirv, self.constants, self.width), alone is self.spirv
        built = match.manifest.interfaces[match.variant.interface] if match else None
        self.match = match if built and built.entry == self.entry else None
        unknown = f"module_{self.digest[:12]}" + ("" if is_only_entry else f"_{self.entry}")
        self.name = self.match.variant.name if self.match else unknown
        # The names of `variables` go by their order in the whole module.
        interface = (built or reflection.interface) if is_only_entry else replace(reflection.interface, variables=())
        self.interface = reflection.with_descriptor_counts(interface, self.constants)
        self.bindings = [binding for binding in self.interface.bindings if binding.used]
        self.sizes = reflection.specialize(self.constants)
        if self.sizes.problem:
            raise DeviceError(f"{self.name}: with the constants {self.named_constants}, {self.sizes.problem}")

    @cached_property
    def named_constants(self) -> dict[str, Scalar | None]:
        return {c.name or str(c.id): self.constants[c.id] for c in self.interface.constants if c.id in self.constants}

    def unmet_requirements(self) -> Iterator[str]:
        target, (local_size, shared_bytes, needs, _) = self._driver.properties.target, self.sizes
        if self._required and not (target.subgroups.can_require and self._required in target.subgroups.sizes):
            yield f"it requires subgroup size {self._required}; the device {target.subgroups}"
        for name, need in self._layout.needs.items():
            if need > (limit := self._driver.properties.limit(name)):
                yield f"{name} is {limit}; its layout needs {need}"
        # A variant's wave says that its width is required. Without that, the device's own width must divide x.
        if self._is_full and not self._required and local_size[0] % self.width:
            yield f"full subgroups need a local size x that is a multiple of {self.width}, not {local_size[0]}"
        wave = self.width if self._is_full and self._required == self.width else 0
        yield from unmet_by(Workgroup(local_size, shared_bytes, wave), self.interface, needs, target)

    def report(
        self, finding: Finding, groups: tuple[int, int, int] | None = None, dispatch: Callable[[], bytes] | None = None
    ) -> None:
        allows = self.match.manifest.kernels[self.match.variant.kernel].allow if self.match else []
        is_allowed = bool(matching_allows(finding.kind, finding.names, allows, self.interface))
        number = self._driver.dispatches if groups else 0
        finding = replace(
            finding,
            case=f"dispatch {number}" if groups else "its creation",
            widths=[self.width],
            pipeline=self.name,
            constants=self.named_constants,
            dispatch=number,
            groups=groups,
        )
        self._driver.observer.found(Found(finding, self.digest, is_allowed), self.spirv, dispatch)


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
        offered = d.properties.target.features.intersection(pipeline.sizes.needs.features)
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
    words = np.array([_CACHE_HEADER, 1, d.properties.limit("vendorID"), d.properties.limit("deviceID")], "<u4")
    if out and size[0] < _CACHE_HEADER:
        size[0] = 0
        return vk.INCOMPLETE
    size[0] = _CACHE_HEADER
    if out:
        ffi.memmove(out, words.tobytes() + bytes(d.properties.values["pipelineCacheUUID"]), _CACHE_HEADER)
    return vk.SUCCESS
