"""A compute pipeline, with its layout and its subgroup size."""

from collections.abc import Mapping

from shadergen._values import pack_scalar
from shadergen.manifest import Interface, Scalar
from shadergen.runtime._context import Context, Owner
from shadergen.targets._target import Subgroups

DESCRIPTOR_TYPES = {"uniform_buffer": 6, "storage_buffer": 7}


class Pipeline:
    def __init__(
        self,
        context: Context,
        spirv: bytes,
        interface: Interface,
        constants: Mapping[str, Scalar],
        *,
        width: int,
        flags: int = 0,
    ) -> None:
        """`width`, unless 0, asks for full subgroups of that size."""
        self.context = context
        self.bindings = [binding for binding in interface.bindings if binding.used]
        self.push_bytes = interface.push_bytes if interface.push_used else 0
        with context.lock:
            self.owner = Owner(context)
            self._create_layout()
            self._create(spirv, interface, constants, width, flags)

    def _create_layout(self) -> None:
        vk = self.context.vk
        compute = vk.SHADER_STAGE_COMPUTE_BIT
        self.set_layouts = []
        for number in range(max((binding.set + 1 for binding in self.bindings), default=0)):
            slots = [(b.binding, DESCRIPTOR_TYPES[b.kind], 1, compute) for b in self.bindings if b.set == number]
            array = vk.array("VkDescriptorSetLayoutBinding", slots)
            self.set_layouts.append(self.owner.create("DescriptorSetLayout", bindingCount=len(slots), pBindings=array))
        self.layout = self.owner.create(
            "PipelineLayout",
            setLayoutCount=len(self.set_layouts),
            pSetLayouts=vk.array("VkDescriptorSetLayout", self.set_layouts),
            pushConstantRangeCount=int(self.push_bytes > 0),
            pPushConstantRanges=vk.array("VkPushConstantRange", [(compute, 0, self.push_bytes)]),
        )

    def _create(
        self, spirv: bytes, interface: Interface, constants: Mapping[str, Scalar], width: int, flags: int
    ) -> None:
        context, vk = self.context, self.context.vk
        data, entries = b"", []
        for constant in interface.constants:
            if constant.name in constants:
                packed = pack_scalar(constant.type, constants[constant.name])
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
        if width and "computeFullSubgroups" in context.target.features:
            stage.flags = vk.PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT
        info = vk.new("ComputePipelineCreateInfo", flags=flags, stage=stage[0], layout=self.layout)
        handle = vk.create("Pipeline", vk.lib.vkCreateComputePipelines, context.handle, vk.NULL, 1, info)
        self.handle = self.owner.adopt("Pipeline", handle)
        temporary.close()


def pinned_width(wave: int, local_size: tuple[int, int, int], uses_subgroups: bool, subgroups: Subgroups) -> int:
    """A variant that assumes no width still gets full subgroups, of a width that the probe confirmed."""
    if wave or not uses_subgroups or not (subgroups.fixed or subgroups.can_require):
        return wave
    x, y, z = local_size
    for size in (subgroups.size, *reversed(subgroups.sizes)):
        too_many = 0 < subgroups.most < x * y * z // size
        if size in subgroups.sizes and size not in subgroups.misreported and x % size == 0 and not too_many:
            return size
    return 0
