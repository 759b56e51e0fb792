"""A compute pipeline, and the commands for one dispatch of it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from shadergen._errors import DeviceError
from shadergen._values import pack_scalar
from shadergen.manifest import Interface, Scalar
from shadergen.runtime._context import Context, Owner
from shadergen.runtime._memory import Allocation
from shadergen.runtime._vulkan import check
from shadergen.targets._target import Subgroups

_DESCRIPTOR_TYPES = {"uniform_buffer": 6, "storage_buffer": 7}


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
            slots = [(b.binding, _DESCRIPTOR_TYPES[b.kind], 1, compute) for b in self.bindings if b.set == number]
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


class Step(NamedTuple):
    """One dispatch. `buffers` has an allocation and a byte count for each of the pipeline's bindings."""

    pipeline: Pipeline
    groups: tuple[int, int, int]
    push: bytes
    buffers: Sequence[tuple[Allocation, int]]


class Descriptors:
    """The descriptor sets for one dispatch of a pipeline."""

    def __init__(self, pipeline: Pipeline, pool: Any) -> None:
        context, vk, bindings = pipeline.context, pipeline.context.vk, pipeline.bindings
        self._context, self._count = context, len(pipeline.set_layouts)
        self._sets = vk.array("VkDescriptorSet", self._count)
        if self._count:
            layouts = vk.array("VkDescriptorSetLayout", pipeline.set_layouts)
            info = vk.new(
                "DescriptorSetAllocateInfo", descriptorPool=pool, descriptorSetCount=self._count, pSetLayouts=layouts
            )
            check(vk.lib.vkAllocateDescriptorSets(context.handle, info, self._sets), "allocating descriptors")
        self._buffers = vk.array("VkDescriptorBufferInfo", len(bindings))
        self._writes = vk.array("VkWriteDescriptorSet", len(bindings))
        for index, (write, binding) in enumerate(zip(self._writes, bindings, strict=True)):
            write.sType, write.descriptorType = vk.STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET, _DESCRIPTOR_TYPES[binding.kind]
            write.dstSet, write.dstBinding = self._sets[binding.set], binding.binding
            write.descriptorCount, write.pBufferInfo = 1, self._buffers + index

    def record(self, commands: Any, step: Step) -> None:
        """Point the sets at the step's buffers, and record its dispatch."""
        self.point(step)
        self.dispatch(commands, step)

    def point(self, step: Step) -> None:
        vk = self._context.vk
        for index, (allocation, size) in enumerate(step.buffers):
            self._buffers[index] = allocation.handle, 0, size or 1  # Vulkan has no empty range
        vk.lib.vkUpdateDescriptorSets(self._context.handle, len(step.buffers), self._writes, 0, vk.NULL)

    def dispatch(self, commands: Any, step: Step, previous: Step | None = None) -> None:
        vk, pipeline = self._context.vk, step.pipeline
        lib, compute = vk.lib, vk.PIPELINE_BIND_POINT_COMPUTE
        if previous is None or previous.pipeline is not pipeline:
            lib.vkCmdBindPipeline(commands, compute, pipeline.handle)
        if previous != step:
            if self._count:
                lib.vkCmdBindDescriptorSets(commands, compute, pipeline.layout, 0, self._count, self._sets, 0, vk.NULL)
            if size := pipeline.push_bytes:
                lib.vkCmdPushConstants(commands, pipeline.layout, vk.SHADER_STAGE_COMPUTE_BIT, 0, size, step.push)
        lib.vkCmdDispatch(commands, *step.groups)


def descriptors_for(owner: Owner, pipelines: Sequence[Pipeline]) -> list[Descriptors]:
    """One for each entry of `pipelines`, from a pool that goes with `owner`."""
    sizes = Counter(_DESCRIPTOR_TYPES[binding.kind] for pipeline in pipelines for binding in pipeline.bindings)
    pool = None
    if sizes:
        pool = owner.create(
            "DescriptorPool",
            maxSets=sum(len(pipeline.set_layouts) for pipeline in pipelines),
            poolSizeCount=len(sizes),
            pPoolSizes=pipelines[0].context.vk.array("VkDescriptorPoolSize", list(sizes.items())),
        )
    return [Descriptors(pipeline, pool) for pipeline in pipelines]


class Launcher:
    """Runs single dispatches of one pipeline, and records again only when a call differs from the last."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._context = pipeline.context
        with self._context.lock:
            self._context.require_open()
            self._commands = self._context.command_buffer(pipeline.owner)
            (self._descriptors,) = descriptors_for(pipeline.owner, [pipeline])
        self._last: object = None

    def run(self, step: Step) -> None:
        context, commands = self._context, self._commands
        call = step.groups, step.push, [(allocation.serial, size) for allocation, size in step.buffers]
        with context.lock:
            require_open(step)
            if call != self._last:
                self._last = None
                context.begin(commands)
                self._descriptors.record(commands[0], step)
                context.end(commands)
                self._last = call
            context.run(commands)


def require_open(step: Step) -> None:
    step.pipeline.context.require_open()
    if not step.pipeline.owner.close.alive:
        raise DeviceError("the kernel's library is closed")
    for allocation, _ in step.buffers:
        allocation.require_open()
