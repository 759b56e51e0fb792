"""Compute pipelines, and whether they fit the device and their layout."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from msgspec.structs import replace

from shadergen.arguments import scalar_dtype
from shadergen.base.files import sha256
from shadergen.driver._calls import Driver, command, creates, extension, ffi, ignored, items, text, vk
from shadergen.driver._catalog import Match, best_match
from shadergen.driver._journal import Shader
from shadergen.driver.commands._agreement import of_layout, of_push_range
from shadergen.driver.commands._binding import PipelineLayout
from shadergen.driver.commands._devices import Device
from shadergen.driver.commands._modules import ShaderModule, why_invalid
from shadergen.driver.commands._subjects import Subject
from shadergen.driver.posing import FLOAT_CONTROL
from shadergen.emulator import Robust
from shadergen.findings import Finding
from shadergen.manifest import Allow, Interface, Needs, Scalar
from shadergen.spirv import Outline, Specialized, SpirvError, only_entry, reflect_alone
from shadergen.targets import Workgroup, unmet_by

_CACHE_HEADER = 32  # bytes


class Pipeline:
    """One whose module cannot be read is made all the same, so that the program goes on to its other shaders."""

    def __init__(self, d: Driver, device: Device, info: Any) -> None:
        stage, self._driver, self._device = info.stage, d, device
        module = d.get(stage.module) or ShaderModule.of(extension(stage, "ShaderModuleCreateInfo"))
        self.spirv, self.entry, self.digest = module.spirv, text(stage.pName), sha256(module.spirv)
        self.debug_name, self._module_name = "", module.debug_name
        required = extension(stage, "PipelineShaderStageRequiredSubgroupSizeCreateInfo")
        self._layout: PipelineLayout = d.get(info.layout)
        self._required: int = required.requiredSubgroupSize if required else 0
        self._is_full = bool(stage.flags & vk.PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT)
        self.width = self._required if self._required in d.properties.target.subgroups.sizes else d.properties.width
        self.robust, self.has_been_endless = _robustness(device, info), False
        self.interface, self.sizes = Interface("comp", self.entry), Specialized((1, 1, 1), 0, Needs(), None)
        self.constants: dict[int, Scalar] = {}
        self._function = self.entry
        self.match: Match | None = None
        self.invalid = why_invalid(d.settings.validator, self.spirv) if d.settings.validator else ""
        try:
            self._reflect(stage.pSpecializationInfo)
        except (SpirvError, LookupError, ValueError) as error:
            self.sizes = self.sizes._replace(problem=getattr(error, "message", "it cannot be read"))
        self.bindings = [binding for binding in self.interface.bindings if binding.used]
        layout_findings = {binding: of_layout(self.spirv, binding, self._layout) for binding in self.bindings}
        self.misdeclared = {binding: finding for binding, finding in layout_findings.items() if finding}
        self.short_push_range = of_push_range(self.spirv, self.interface, self._layout)

    def _reflect(self, specialization: Any) -> None:
        reflection = reflect_alone(alone := only_entry(self.spirv, self.entry))
        if self.entry == "main":  # Slang calls every entry point so, and leaves its own name to its function
            self._function = (outline := Outline(alone)).names.get(outline.entry, "main")
        candidates = self._driver.settings.catalog.candidates(self.spirv)
        # A variant's interface also has the constants that the optimiser has dropped.
        for own in (*{v.interface: m.interfaces[v.interface] for m, v in candidates}.values(), reflection.interface):
            self.constants |= _constants(own, specialization)
        match = best_match(candidates, self.constants, self.width) if candidates else None
        built = match.manifest.interfaces[match.variant.interface] if match else None
        self.match = match if built and built.entry == self.entry else None
        # The names of `variables` go by their order in the whole module.
        interface = (
            (built or reflection.interface) if alone is self.spirv else replace(reflection.interface, variables=())
        )
        self.interface = reflection.with_descriptor_counts(interface, self.constants)
        self.sizes = reflection.specialize(self.constants)

    @property
    def name(self) -> str:
        if self.match:
            return self.match.variant.name + " (other constants)" * (not self.match.has_its_constants)
        own = dict.fromkeys([self.debug_name or self._module_name, self._function * (self._function != "main")])
        label, module = ", ".join(filter(None, own)), f"module_{self.digest[:12]}"
        return f"{label} ({module})" if label else module

    @property
    def shader(self) -> Shader:
        return Shader(self.digest, self.match.variant.name if self.match else "")

    @property
    def allows(self) -> Sequence[Allow]:
        match = self.match
        return match.manifest.kernels[match.variant.kernel].allow if match else self._driver.settings.catalog.allows

    @cached_property
    def named_constants(self) -> dict[str, Scalar | None]:
        return {c.name or str(c.id): self.constants[c.id] for c in self.interface.constants if c.id in self.constants}

    def findings(self) -> Iterator[Finding]:
        """Those that show before any dispatch."""
        if self.invalid or self.sizes.problem:
            message = f"the module is not valid SPIR-V for this pipeline: {self.invalid or self.sizes.problem}"
            yield Finding("invalid", message, cause="module" if self.invalid else "pipeline")
        if self.sizes.problem:
            return
        for reason in self._unmet_requirements():
            yield beyond_limit(f"the pipeline does not fit the device: {reason}")
        offered = self._driver.properties.target.features.intersection(self.sizes.needs.features)
        for name in sorted(name for name in offered - self._device.enabled if not FLOAT_CONTROL.match(name)):
            message = f"the module needs the feature {name}, which the program did not enable"
            yield Finding("limit", message, severity="warning", cause=name)
        yield from filter(None, (*self.misdeclared.values(), self.short_push_range))
        yield from self._beside_the_project()

    def _unmet_requirements(self) -> Iterator[str]:
        """Of the GPU itself. If it has what we hide, the emulator says at a dispatch what it lacks."""
        target, (local_size, shared_bytes, needs, _) = self._driver.properties.whole, self.sizes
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

    def _beside_the_project(self) -> Iterator[Finding]:
        if self.match and (wave := self.match.variant.wave) not in (0, self.width):
            cure = (
                "pick the variant for this device" if self._required else "require that size, or pick another variant"
            )
            message = f"the variant has wave = {wave}, but it runs at subgroup size {self.width}: {cure}"
            yield Finding("interface", message, cause="wave")
        if not self.match and (variant := self._driver.settings.catalog.earlier_build(self.spirv)):
            message = f"this module is an earlier build of {variant}, so the program's copy is stale: build it again"
            yield Finding("interface", message, names=(variant,), cause="stale")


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
    storage = 3 if "robustBufferAccess2" in device.enabled else 2 if "robustBufferAccess" in device.enabled else 1
    uniform, images = storage, 1 if device.enabled.isdisjoint(("robustImageAccess", "robustImageAccess2")) else 2
    for struct in (info, info.stage):
        if own := extension(struct, "PipelineRobustnessCreateInfo"):
            storage, uniform = own.storageBuffers or storage, own.uniformBuffers or uniform
            images = own.images or images
    return Robust(storage > 1, storage > 2, images > 1, None if uniform == storage else (uniform > 1, uniform > 2))


@command("CreateComputePipelines")
def _create(d: Driver, device: Device, cache: Any, count: int, infos: Any, allocator: Any, out: Any) -> None:
    for n, info in enumerate(items(infos, count)):
        out[n] = d.handle("Pipeline", pipeline := Pipeline(d, device, info))
        for finding in pipeline.findings():
            Subject(d, "vkCreateComputePipelines", pipeline).report(finding)
        if feedback := extension(info, "PipelineCreationFeedbackCreateInfo"):  # we have none to give
            stages = items(feedback.pPipelineStageCreationFeedbacks, feedback.pipelineStageCreationFeedbackCount)
            for own in (feedback.pPipelineCreationFeedback, *stages):
                own.flags = 0


command("DestroyPipeline")(lambda d, device, pipeline, allocator: d.forget(pipeline))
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
