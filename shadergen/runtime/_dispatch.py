"""The descriptors and commands for one dispatch of a pipeline."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from shadergen.base.errors import DeviceError
from shadergen.runtime._context import Owner
from shadergen.runtime._memory import Region
from shadergen.runtime._pipeline import Pipeline
from shadergen.runtime._vulkan import check
from shadergen.targets import DESCRIPTOR_TYPES


class Step(NamedTuple):
    """One dispatch. `regions` has one for each of the pipeline's bindings, then those passed by their address."""

    pipeline: Pipeline
    groups: tuple[int, int, int] | Region  # or where the device finds them
    push: bytes
    regions: Sequence[Region]

    @property
    def all_regions(self) -> Sequence[Region]:
        return [*self.regions, self.groups] if isinstance(self.groups, Region) else self.regions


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
        self._images = vk.array("VkDescriptorImageInfo", len(bindings))
        self._texels = vk.array("VkBufferView", len(bindings))
        self._writes = vk.array("VkWriteDescriptorSet", len(bindings))
        for index, (write, binding) in enumerate(zip(self._writes, bindings, strict=True)):
            write.sType, write.descriptorType = vk.STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET, DESCRIPTOR_TYPES[binding.kind]
            write.dstSet, write.dstBinding = self._sets[binding.set], binding.binding
            write.dstArrayElement, write.descriptorCount = index - bindings.index(binding), 1
            write.pBufferInfo, write.pImageInfo = self._buffers + index, self._images + index
            write.pTexelBufferView = self._texels + index

    def update(self, step: Step) -> None:
        vk = self._context.vk
        for index, (binding, region) in enumerate(zip(step.pipeline.bindings, step.regions, strict=False)):
            if region.texel_view:
                self._texels[index] = region.texel_view
            elif binding.dimension:
                self._images[index] = vk.NULL, region.memory.view, vk.IMAGE_LAYOUT_GENERAL
            else:
                self._buffers[index] = region.memory.handle, region.offset, region.size or 1  # no range is empty
        vk.lib.vkUpdateDescriptorSets(self._context.handle, len(self._writes), self._writes, 0, vk.NULL)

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
        if isinstance(step.groups, Region):
            lib.vkCmdDispatchIndirect(commands, step.groups.memory.handle, step.groups.offset)
        else:
            lib.vkCmdDispatch(commands, *step.groups)


def descriptors_for(owner: Owner, pipelines: Sequence[Pipeline]) -> list[Descriptors]:
    """One for each entry of `pipelines`, from a pool that goes with `owner`."""
    sizes = Counter[int]()
    for binding, count in (entry for pipeline in pipelines for entry in pipeline.counts.items()):
        sizes[DESCRIPTOR_TYPES[binding.kind]] += count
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
        self.pipeline, self._context = pipeline, pipeline.context
        with self._context.lock:
            self._context.require_open()
            self._commands = self._context.command_buffer(pipeline.owner)
            (self._descriptors,) = descriptors_for(pipeline.owner, [pipeline])
        self._last: object = None

    def run(self, step: Step) -> None:
        context, commands = self._context, self._commands
        regions, counts = step.all_regions, None if isinstance(step.groups, Region) else step.groups
        call = counts, step.push, [(region.memory.serial, region[1:]) for region in regions]
        with context.lock:
            require_open(step.pipeline)
            for region in regions:
                region.memory.require_open()
            if call != self._last:
                self._last = None
                context.begin(commands)
                self._descriptors.update(step)
                self._descriptors.dispatch(commands[0], step)
                context.end(commands)
                self._last = call
            context.run(commands)


def require_open(pipeline: Pipeline) -> None:
    pipeline.context.require_open()
    if not pipeline.owner.close.alive:
        raise DeviceError("the kernel's library is closed")
