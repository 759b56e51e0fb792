"""Pipeline layouts, and what a command buffer binds and pushes through them. What is meant for graphics is dropped."""

from typing import Any, NamedTuple

from shadergen.driver._calls import Driver, command, creates, ffi, items, vk
from shadergen.driver.commands._command_buffers import CommandBuffer
from shadergen.driver.commands._descriptors import BufferRange, Descriptor, DescriptorSet, SetLayout, Slot, Template
from shadergen.manifest import Binding

_POINT, _STAGE = vk.PIPELINE_BIND_POINT_COMPUTE, vk.SHADER_STAGE_COMPUTE_BIT


class PipelineLayout:
    def __init__(self, d: Driver, info: Any) -> None:
        self.sets: list[SetLayout | None] = list(map(d.get, items(info.pSetLayouts, info.setLayoutCount)))
        ranges = items(info.pPushConstantRanges, info.pushConstantRangeCount)
        self.push_range = next((range(r.offset, r.offset + r.size) for r in ranges if r.stageFlags & _STAGE), range(0))
        push_bytes = max((r.offset + r.size for r in ranges), default=0)
        self.needs = {"maxBoundDescriptorSets": len(self.sets), "maxPushConstantsSize": push_bytes}


creates("PipelineLayout")(lambda d, device, info: PipelineLayout(d, info))


class BoundSet(NamedTuple):
    set: DescriptorSet
    offsets: dict[Slot, int]  # the dynamic ones

    def descriptors(self, binding: Binding) -> list[Descriptor | None]:
        """An array with no size may have room for millions, so it ends with the last one that was written."""
        count = 1
        if binding.count != 1:
            written = (element + 1 for number, element in self.set.descriptors if number == binding.binding)
            count = max(binding.count, max(written, default=1))
        return [self._descriptor((binding.binding, element)) for element in range(count)]

    def _descriptor(self, slot: Slot) -> Descriptor | None:
        found = self.set.descriptors.get(slot)
        if (shift := self.offsets.get(slot)) and found and isinstance(held := found.held, BufferRange) and held.buffer:
            size = held.buffer.span(held.offset, held.size).size
            return Descriptor(found.type, BufferRange(held.buffer, held.offset + shift, size))
        return found


def _point(info: Any) -> int:
    """The commands of VK_KHR_maintenance6 name stages instead."""
    return _POINT if info.stageFlags & _STAGE else vk.PIPELINE_BIND_POINT_GRAPHICS


@command("CmdBindPipeline")
def _bind_pipeline(d: Driver, commands: CommandBuffer, point: int, pipeline: Any) -> None:
    if point == _POINT:
        commands.pipeline = pipeline


@command("CmdBindDescriptorSets")
def _bind(d: Driver, commands: CommandBuffer, point: int, layout: Any, first: int, count: int, *arrays: Any) -> None:
    sets, offset_count, given = arrays
    offsets = iter(items(given, offset_count))
    for number, set in enumerate(map(d.get, items(sets, count)), first):
        if set and point == _POINT:
            commands.sets[number] = BoundSet(set, {slot: next(offsets, 0) for slot in set.layout.dynamic})


@command("CmdBindDescriptorSets2")
def _bind2(d: Driver, commands: CommandBuffer, info: Any) -> None:
    arrays = info.pDescriptorSets, info.dynamicOffsetCount, info.pDynamicOffsets
    _bind(d, commands, _point(info), None, info.firstSet, info.descriptorSetCount, *arrays)


def _pushed(commands: CommandBuffer, layout: PipelineLayout, number: int) -> DescriptorSet:
    """A new set each time, since dispatches that are already recorded keep the old one."""
    own, earlier = layout.sets[number], commands.sets.get(number)
    assert own
    set = DescriptorSet(own)
    is_compatible = earlier and earlier.set.layout.bindings == own.bindings
    for slot, descriptor in earlier.set.descriptors.items() if earlier and is_compatible else ():
        set.put(slot, descriptor)
    commands.sets[number] = BoundSet(set, {})
    return set


@command("CmdPushDescriptorSet")
def _push(d: Driver, commands: CommandBuffer, point: int, layout: Any, number: int, count: int, writes: Any) -> None:
    if point == _POINT:
        set = _pushed(commands, layout, number)
        for write in items(writes, count):
            set.apply(d, write)


@command("CmdPushDescriptorSet2")
def _push2(d: Driver, commands: CommandBuffer, info: Any) -> None:
    _push(d, commands, _point(info), d.get(info.layout), info.set, info.descriptorWriteCount, info.pDescriptorWrites)


@command("CmdPushDescriptorSetWithTemplate")
def _push_by_template(
    d: Driver, commands: CommandBuffer, template: Template, layout: Any, number: int, data: Any
) -> None:
    if not template.is_for_graphics:
        template.apply(d, _pushed(commands, layout, number), data)


@command("CmdPushDescriptorSetWithTemplate2")
def _push_by_template2(d: Driver, commands: CommandBuffer, info: Any) -> None:
    _push_by_template(d, commands, d.get(info.descriptorUpdateTemplate), d.get(info.layout), info.set, info.pData)


def _overwritten(old: bytes, offset: int, new: bytes) -> bytes:
    return old[:offset].ljust(offset, b"\0") + new + old[offset + len(new) :]


@command("CmdPushConstants")
def _constants(d: Driver, commands: CommandBuffer, layout: Any, stages: int, offset: int, size: int, data: Any) -> None:
    if stages & _STAGE:
        commands.push = _overwritten(commands.push, offset, ffi.buffer(data, size)[:])
        commands.pushed = _overwritten(commands.pushed, offset, b"\xff" * size)


@command("CmdPushConstants2")
def _constants2(d: Driver, commands: CommandBuffer, info: Any) -> None:
    _constants(d, commands, None, info.stageFlags, info.offset, info.size, info.pValues)
