"""Descriptor sets, their update templates, push descriptors and push constants."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from shadergen.driver._calls import Driver, command, creates, extension, ffi, items, unsupported, vk
from shadergen.driver._commands import CommandBuffer, Pool
from shadergen.driver._devices import Device
from shadergen.driver._images import ImageView, TexelBuffer
from shadergen.driver._memory import Buffer
from shadergen.emulator import Sampler
from shadergen.manifest import Binding

Slot = tuple[int, int]  # a binding, and an element of its array
_DYNAMIC = (vk.DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC, vk.DESCRIPTOR_TYPE_STORAGE_BUFFER_DYNAMIC)
_BUFFERS = (vk.DESCRIPTOR_TYPE_UNIFORM_BUFFER, vk.DESCRIPTOR_TYPE_STORAGE_BUFFER, *_DYNAMIC)
_TEXELS = (vk.DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER, vk.DESCRIPTOR_TYPE_STORAGE_TEXEL_BUFFER)
_SAMPLERS = (vk.DESCRIPTOR_TYPE_SAMPLER, vk.DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER)
_IMAGES = (
    vk.DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER,
    vk.DESCRIPTOR_TYPE_SAMPLED_IMAGE,
    vk.DESCRIPTOR_TYPE_STORAGE_IMAGE,
)


class BufferRange(NamedTuple):
    buffer: Buffer | None
    offset: int
    size: int


class Texture(NamedTuple):
    """An image, a sampler, or both."""

    view: ImageView | None
    sampler: Sampler | None


Descriptor = BufferRange | Texture | TexelBuffer


class SetLayout:
    def __init__(self, d: Driver, info: Any) -> None:
        bindings = sorted(items(info.pBindings, info.bindingCount), key=lambda binding: binding.binding)
        self.counts = {b.binding: b.descriptorCount for b in bindings}
        self.dynamic = [
            (b.binding, n) for b in bindings if b.descriptorType in _DYNAMIC for n in range(b.descriptorCount)
        ]
        self.samplers = {
            (b.binding, n): d.get(b.pImmutableSamplers[n])
            for b in bindings
            if b.descriptorType in _SAMPLERS and b.pImmutableSamplers
            for n in range(b.descriptorCount)
        }

    def slots(self, binding: int, element: int) -> Iterator[Slot]:
        """An update that passes the end of one binding runs on into the next."""
        for number, count in self.counts.items():
            if number >= binding:
                yield from ((number, n) for n in range(element, count))
                element = max(element - count, 0)


class PipelineLayout(list[SetLayout]):
    def __init__(self, d: Driver, info: Any) -> None:
        super().__init__(map(d.get, items(info.pSetLayouts, info.setLayoutCount)))
        ranges = items(info.pPushConstantRanges, info.pushConstantRangeCount)
        push_bytes = max((r.offset + r.size for r in ranges), default=0)
        self.needs = {"maxBoundDescriptorSets": len(self), "maxPushConstantsSize": push_bytes}


class DescriptorSet:
    def __init__(self, layout: SetLayout) -> None:
        self.layout = layout
        self.descriptors: dict[Slot, Descriptor | None] = {at: Texture(None, s) for at, s in layout.samplers.items()}

    def put(self, slot: Slot, descriptor: Descriptor | None) -> None:
        """A sampler that is part of the layout stays."""
        if (fixed := self.layout.samplers.get(slot)) and isinstance(descriptor, Texture):
            descriptor = Texture(descriptor.view, fixed)
        self.descriptors[slot] = descriptor

    def write(self, d: Driver, first: Slot, count: int, type: int, info_at: Callable[[int], Any]) -> None:
        for n, slot in zip(range(count), self.layout.slots(*first), strict=False):
            if type in _BUFFERS:
                info = ffi.cast("VkDescriptorBufferInfo *", info_at(n))
                self.put(slot, BufferRange(d.get(info.buffer), info.offset, info.range))
            elif type in _TEXELS:
                self.put(slot, d.get(ffi.cast("VkBufferView *", info_at(n))[0]))
            elif type in _IMAGES or type in _SAMPLERS:  # Vulkan lets the members that do not apply hold anything
                info = ffi.cast("VkDescriptorImageInfo *", info_at(n))
                sampler = d.get(info.sampler) if type in _SAMPLERS and slot not in self.layout.samplers else None
                self.put(slot, Texture(d.get(info.imageView) if type in _IMAGES else None, sampler))
            else:
                raise unsupported(f"descriptors of the type {ffi.string(ffi.cast('VkDescriptorType', type))}")

    def apply(self, d: Driver, write: Any) -> None:
        type, first = write.descriptorType, (write.dstBinding, write.dstArrayElement)
        infos = (
            write.pBufferInfo if type in _BUFFERS else write.pTexelBufferView if type in _TEXELS else write.pImageInfo
        )
        self.write(d, first, write.descriptorCount, type, lambda n: infos + n)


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
        if (shift := self.offsets.get(slot)) and isinstance(found, BufferRange) and found.buffer:
            return BufferRange(found.buffer, found.offset + shift, found.buffer.span(found.offset, found.size).size)
        return found


class Template:
    def __init__(self, info: Any) -> None:
        self._entries = [
            ((e.dstBinding, e.dstArrayElement), e.descriptorCount, e.descriptorType, e.offset, e.stride)
            for e in items(info.pDescriptorUpdateEntries, info.descriptorUpdateEntryCount)
        ]

    def apply(self, d: Driver, set: DescriptorSet, data: Any) -> None:
        for first, count, type, offset, stride in self._entries:
            places = [ffi.cast("char *", data) + offset + n * stride for n in range(count)]
            set.write(d, first, count, type, places.__getitem__)


creates("DescriptorSetLayout")(lambda d, device, info: SetLayout(d, info))
creates("DescriptorUpdateTemplate")(lambda d, device, info: Template(info))
creates("PipelineLayout")(lambda d, device, info: PipelineLayout(d, info))


@command("GetDescriptorSetLayoutSupport")
def _is_supported(d: Driver, device: Device, info: Any, out: Any) -> None:
    out.supported = True
    if variable := extension(out, "DescriptorSetVariableDescriptorCountLayoutSupport"):
        variable.maxVariableDescriptorCount = d.properties.limit("maxPerSetDescriptors")


@command("AllocateDescriptorSets")
def _allocate(d: Driver, device: Device, info: Any, out: Any) -> None:
    for n, layout in enumerate(items(info.pSetLayouts, info.descriptorSetCount)):
        out[n] = d.get(info.descriptorPool).add("DescriptorSet", DescriptorSet(d.get(layout)))


@command("ResetDescriptorPool")
def _reset(d: Driver, device: Device, pool: Pool, flags: int) -> None:
    pool.destroy()


@command("UpdateDescriptorSets")
def _update(d: Driver, device: Device, write_count: int, writes: Any, copy_count: int, copies: Any) -> None:
    for write in items(writes, write_count):
        d.get(write.dstSet).apply(d, write)
    for c in items(copies, copy_count):
        source, target = d.get(c.srcSet), d.get(c.dstSet)
        source_slots = source.layout.slots(c.srcBinding, c.srcArrayElement)
        target_slots = target.layout.slots(c.dstBinding, c.dstArrayElement)
        for _, old, new in zip(range(c.descriptorCount), source_slots, target_slots, strict=False):
            target.put(new, source.descriptors.get(old))


@command("UpdateDescriptorSetWithTemplate")
def _update_by_template(d: Driver, device: Device, set: DescriptorSet, template: Template, data: Any) -> None:
    template.apply(d, set, data)


@command("CmdBindDescriptorSets")
def _bind(d: Driver, commands: CommandBuffer, point: int, layout: Any, first: int, count: int, *arrays: Any) -> None:
    sets, offset_count, given = arrays
    offsets = iter(items(given, offset_count))
    for number, set in enumerate(map(d.get, items(sets, count)), first):
        if set:
            commands.sets[number] = BoundSet(set, {slot: next(offsets) for slot in set.layout.dynamic})


def _pushed(commands: CommandBuffer, layouts: list[SetLayout], number: int) -> DescriptorSet:
    """A new set each time, since dispatches that are already recorded keep the old one."""
    set, earlier = DescriptorSet(layouts[number]), commands.sets.get(number)
    for slot, descriptor in earlier.set.descriptors.items() if earlier else ():
        set.put(slot, descriptor)
    commands.sets[number] = BoundSet(set, {})
    return set


@command("CmdPushDescriptorSetKHR")
def _push(d: Driver, commands: CommandBuffer, point: int, layouts: Any, number: int, count: int, writes: Any) -> None:
    set = _pushed(commands, layouts, number)
    for write in items(writes, count):
        set.apply(d, write)


@command("CmdPushDescriptorSetWithTemplateKHR")
def _push_by_template(
    d: Driver, commands: CommandBuffer, template: Template, layouts: Any, number: int, data: Any
) -> None:
    template.apply(d, _pushed(commands, layouts, number), data)


@command("CmdPushConstants")
def _constants(d: Driver, commands: CommandBuffer, layout: Any, stages: int, offset: int, size: int, data: Any) -> None:
    commands.push = commands.push.ljust(offset + size, b"\0")
    commands.push[offset : offset + size] = ffi.buffer(data, size)[:]
