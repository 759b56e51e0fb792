"""A compute pipeline, with its layout and its subgroup size."""

from collections.abc import Mapping
from typing import Any

from shadergen.arguments import unrunnable, uses_addresses
from shadergen.base.errors import SelectionError
from shadergen.manifest import Binding, Interface, Manifest, Needs, Scalar, Variant, pack_scalar
from shadergen.runtime._context import Context, Owner
from shadergen.targets import DESCRIPTOR_TYPES, Subgroups, uses_subgroups


class Pipeline:
    def __init__(
        self,
        context: Context,
        spirv: bytes,
        interface: Interface,
        constants: Mapping[int, Scalar],
        *,
        width: int,
        flags: int = 0,
        full: bool = True,
        robust: bool = False,
        uses_addresses: bool = False,
    ) -> None:
        """`constants` go by id. `width`, unless 0, asks for subgroups of that size, and by default for `full` ones."""
        self.context, self._full, self._robust, self.uses_addresses = context, full, robust, uses_addresses
        self.counts = {binding: binding.count or 1 for binding in interface.bindings if binding.used}
        # One entry for each descriptor that a call writes. Samplers are part of the layout.
        self.bindings = [b for b, count in self.counts.items() if b.kind != "sampler" for _ in range(count)]
        self.push_bytes = interface.push_bytes if interface.push_used else 0
        with context.lock:
            self.owner = Owner(context)
            self._create_layout()
            self._create(spirv, interface, constants, width, flags)

    def _create_layout(self) -> None:
        vk = self.context.vk
        compute = vk.SHADER_STAGE_COMPUTE_BIT
        self.set_layouts = []
        for number in range(max((binding.set + 1 for binding in self.counts), default=0)):
            slots = [
                (b.binding, DESCRIPTOR_TYPES[b.kind], count, compute, self._samplers(b))
                for b, count in self.counts.items()
                if b.set == number
            ]
            array = vk.array("VkDescriptorSetLayoutBinding", slots)
            self.set_layouts.append(self.owner.create("DescriptorSetLayout", bindingCount=len(slots), pBindings=array))
        self.layout = self.owner.create(
            "PipelineLayout",
            setLayoutCount=len(self.set_layouts),
            pSetLayouts=vk.array("VkDescriptorSetLayout", self.set_layouts),
            pushConstantRangeCount=int(self.push_bytes > 0),
            pPushConstantRanges=vk.array("VkPushConstantRange", [(compute, 0, self.push_bytes)]),
        )

    def _samplers(self, binding: Binding) -> Any:
        vk = self.context.vk
        if not binding.kind.endswith("sampler"):
            return vk.NULL
        return vk.array("VkSampler", [self.context.sampler] * self.counts[binding])

    def _create(
        self, spirv: bytes, interface: Interface, constants: Mapping[int, Scalar], width: int, flags: int
    ) -> None:
        context, vk = self.context, self.context.vk
        data, entries = b"", []
        for constant in interface.constants:
            if constant.id in constants:
                packed = pack_scalar(constant.type, constants[constant.id])
                entries.append((constant.id, len(data), len(packed)))
                data += packed.ljust(8, b"\0")
        table, values = vk.array("VkSpecializationMapEntry", entries), vk.ffi.from_buffer(data)
        specialization = vk.new(
            "SpecializationInfo", mapEntryCount=len(entries), pMapEntries=table, dataSize=len(data), pData=values
        )
        temporary = Owner(context)
        module = temporary.create("ShaderModule", codeSize=len(spirv), pCode=vk.ffi.from_buffer("uint32_t[]", spirv))
        entry = vk.array("char", interface.entry.encode())
        stage = vk.new(
            "PipelineShaderStageCreateInfo",
            stage=vk.SHADER_STAGE_COMPUTE_BIT,
            module=module,
            pName=entry,
            pSpecializationInfo=specialization,
        )
        required = vk.new("PipelineShaderStageRequiredSubgroupSizeCreateInfo", requiredSubgroupSize=width)
        if width and context.target.subgroups.can_require:
            stage.pNext = required
        if width and self._full and "computeFullSubgroups" in context.target.features:
            stage.flags = vk.PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT
        info = vk.new("ComputePipelineCreateInfo", flags=flags, stage=stage[0], layout=self.layout)
        if self._robust and "pipelineRobustness" in context.enabled:
            on = vk.PIPELINE_ROBUSTNESS_BUFFER_BEHAVIOR_ROBUST_BUFFER_ACCESS_EXT
            info.pNext = robustness = vk.new("PipelineRobustnessCreateInfoEXT", storageBuffers=on, uniformBuffers=on)  # noqa: F841 (kept alive)
        handle = vk.create("Pipeline", vk.lib.vkCreateComputePipelines, context.handle, vk.NULL, 1, info)
        self.handle = self.owner.adopt("Pipeline", handle)
        temporary.close()


def create_pipeline(
    context: Context,
    manifest: Manifest,
    variant: Variant,
    spirv: bytes,
    constants: Mapping[Any, Scalar],
    flags: int = 0,
) -> Pipeline:
    """`constants` go by name or by id."""
    interface, needs = manifest.interfaces[variant.interface], manifest.needs[variant.needs]
    if reason := unrunnable(manifest, variant):
        raise SelectionError(f"the runtime cannot run {variant.name}: {reason}")
    if left_off := sorted(context.left_off.intersection((*needs.features, *needs.extensions))):
        raise SelectionError(f"the runtime cannot run {variant.name}: it does not enable {left_off[0]}")
    if variant.robust and context.enabled.isdisjoint(("pipelineRobustness", "robustBufferAccess")):
        message = f"{variant.name} needs robust buffer access, which this driver has only for a whole device"
        raise SelectionError(message, hint="open it with Device(robust=True)")
    context.vk.describe(manifest, variant)
    width = pinned_width(variant, needs, context.target.subgroups)
    return Pipeline(
        context,
        spirv,
        interface,
        {c.id: constants[key] for c in interface.constants for key in (c.name, c.id) if key in constants},
        width=width,
        full=variant.local_size[0] % max(width, 1) == 0,
        flags=flags,
        robust=variant.robust,
        uses_addresses=uses_addresses(needs),
    )


def pinned_width(variant: Variant, needs: Needs, subgroups: Subgroups) -> int:
    """A variant that assumes no width still gets full subgroups, of a width that the probe confirmed."""
    if variant.wave or not uses_subgroups(needs) or not (subgroups.fixed or subgroups.can_require):
        return variant.wave
    x, y, z = variant.local_size
    usable = [
        size
        for size in (subgroups.size, *reversed(subgroups.sizes))
        if size in subgroups.sizes
        and size in (variant.widths or subgroups.sizes)
        and size not in subgroups.misreported
        and not 0 < subgroups.max_subgroups < x * y * z / size
    ]
    return next((size for size in usable if x % size == 0), usable[0] if usable and variant.widths else 0)
