"""Descriptor sets, their layouts and pools, and their update templates."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from shadergen.driver._calls import Driver, command, creates, extension, ffi, items, unsupported, vk
from shadergen.driver._host_memory import zeros
from shadergen.driver.commands._command_buffers import Pool
from shadergen.driver.commands._devices import Device
from shadergen.driver.commands._images import ImageView, TexelBuffer
from shadergen.driver.commands._memory import Bound, DeviceMemory
from shadergen.driver.commands._subjects import Subject
from shadergen.emulator import Sampler
from shadergen.findings import Finding

Slot = tuple[int, int]  # a binding, and an element of its array
INLINE = vk.DESCRIPTOR_TYPE_INLINE_UNIFORM_BLOCK  # its count is in bytes
_OVERALLOCATION = 0x18  # the flags of NVIDIA's that let a pool give out more sets and descriptors
_DYNAMIC = (vk.DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC, vk.DESCRIPTOR_TYPE_STORAGE_BUFFER_DYNAMIC)
_BUFFERS = (vk.DESCRIPTOR_TYPE_UNIFORM_BUFFER, vk.DESCRIPTOR_TYPE_STORAGE_BUFFER, *_DYNAMIC)
_TEXELS = (vk.DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER, vk.DESCRIPTOR_TYPE_STORAGE_TEXEL_BUFFER)
_SAMPLERS = (vk.DESCRIPTOR_TYPE_SAMPLER, vk.DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER)
_IMAGES = (
    vk.DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER,
    vk.DESCRIPTOR_TYPE_SAMPLED_IMAGE,
    vk.DESCRIPTOR_TYPE_STORAGE_IMAGE,
    vk.DESCRIPTOR_TYPE_INPUT_ATTACHMENT,
)


class BufferRange(NamedTuple):
    buffer: Bound | None
    offset: int
    size: int


class Texture(NamedTuple):
    """An image, a sampler, or both."""

    view: ImageView | None
    sampler: Sampler | None


class Descriptor(NamedTuple):
    type: int  # as which it was written
    held: BufferRange | Texture | TexelBuffer | None


def type_in_words(type: int) -> str:
    name: str = ffi.string(ffi.cast("VkDescriptorType", type))
    return name.removeprefix("VK_DESCRIPTOR_TYPE_").removesuffix("_EXT").replace("_", " ").lower()


class LayoutBinding(NamedTuple):
    type: int
    size: int  # its descriptorCount
    stages: int
    flags: int


class SetLayout:
    def __init__(self, d: Driver, info: Any) -> None:
        given = items(info.pBindings, info.bindingCount)
        flagged = extension(info, "DescriptorSetLayoutBindingFlagsCreateInfo")
        flags = flagged.pBindingFlags if flagged and flagged.bindingCount else [0] * len(given)
        own = {
            b.binding: LayoutBinding(b.descriptorType, b.descriptorCount, b.stageFlags, flags[n])
            for n, b in enumerate(given)
        }
        self.bindings = {number: own[number] for number in sorted(own) if own[number].size}
        self._numbers = own.keys()
        self.dynamic = [(number, n) for number, b in self.bindings.items() if b.type in _DYNAMIC for n in range(b.size)]
        self.samplers = {
            (b.binding, n): d.get(b.pImmutableSamplers[n])
            for b in given
            if b.descriptorType in _SAMPLERS and b.pImmutableSamplers
            for n in range(b.descriptorCount)
        }

    def slots(self, binding: int, element: int) -> Iterator[Slot]:
        """An update that passes the end of one binding runs on into the next."""
        for number, own in self.bindings.items() if binding in self._numbers else ():
            if number >= binding:
                yield from ((number, n) for n in range(element, own.size))
                element = max(element - own.size, 0)

    def needs(self, variable_count: int) -> Counter[int]:
        """How many descriptors of each type a set takes from its pool."""
        counts = Counter[int]()
        for b in self.bindings.values():
            counts[b.type] += (
                variable_count if b.flags & vk.DESCRIPTOR_BINDING_VARIABLE_DESCRIPTOR_COUNT_BIT else b.size
            )
        return counts


class DescriptorSet:
    def __init__(self, layout: SetLayout) -> None:
        self.layout = layout
        self.descriptors: dict[Slot, Descriptor | None] = {
            at: Descriptor(layout.bindings[at[0]].type, Texture(None, sampler))
            for at, sampler in layout.samplers.items()
        }

    def put(self, slot: Slot, descriptor: Descriptor | None) -> None:
        """A sampler that is part of the layout stays."""
        if (fixed := self.layout.samplers.get(slot)) and descriptor and isinstance(descriptor.held, Texture):
            descriptor = Descriptor(descriptor.type, Texture(descriptor.held.view, fixed))
        self.descriptors[slot] = descriptor

    def inline_bytes(self, binding: int) -> Any:
        """An inline uniform block is a small buffer of the set's own."""
        if not (found := self.descriptors.get((binding, 0))):
            block = Bound(size := self.layout.bindings[binding].size)
            block.bind(DeviceMemory(size, zeros(size)), 0)
            found = self.descriptors[binding, 0] = Descriptor(INLINE, BufferRange(block, 0, size))
        assert isinstance(found.held, BufferRange) and found.held.buffer
        return found.held.buffer.span().data

    def write(self, d: Driver, first: Slot, count: int, type: int, info_at: Callable[[int], Any]) -> None:
        if type == INLINE:
            self.inline_bytes(first[0])[first[1] :][:count] = memoryview(ffi.buffer(info_at(0), count))
            return
        for n, slot in zip(range(count), self.layout.slots(*first), strict=False):
            self.put(slot, Descriptor(type, _held(d, type, info_at(n), has_sampler=slot in self.layout.samplers)))

    def apply(self, d: Driver, write: Any) -> None:
        type, first = write.descriptorType, (write.dstBinding, write.dstArrayElement)
        if type == INLINE:
            infos = ffi.cast("char *", extension(write, "WriteDescriptorSetInlineUniformBlock").pData)
        elif type in _BUFFERS:
            infos = write.pBufferInfo
        else:
            infos = write.pTexelBufferView if type in _TEXELS else write.pImageInfo
        self.write(d, first, write.descriptorCount, type, lambda n: infos + n)


def _held(d: Driver, type: int, place: Any, *, has_sampler: bool) -> BufferRange | Texture | TexelBuffer | None:
    if type in _BUFFERS:
        info = ffi.cast("VkDescriptorBufferInfo *", place)
        return BufferRange(d.get(info.buffer), info.offset, info.range)
    if type in _TEXELS:
        view: TexelBuffer | None = d.get(ffi.cast("VkBufferView *", place)[0])
        return view
    if type not in _IMAGES and type not in _SAMPLERS:
        raise unsupported(f"descriptors of the type {type_in_words(type)}")
    info = ffi.cast("VkDescriptorImageInfo *", place)  # Vulkan lets the members that do not apply hold anything
    sampler = d.get(info.sampler) if type in _SAMPLERS and not has_sampler else None
    return Texture(d.get(info.imageView) if type in _IMAGES else None, sampler)


class Template:
    def __init__(self, info: Any) -> None:
        self._entries = [
            ((e.dstBinding, e.dstArrayElement), e.descriptorCount, e.descriptorType, e.offset, e.stride)
            for e in items(info.pDescriptorUpdateEntries, info.descriptorUpdateEntryCount)
        ]
        is_pushed = info.templateType != vk.DESCRIPTOR_UPDATE_TEMPLATE_TYPE_DESCRIPTOR_SET
        self.is_for_graphics = is_pushed and info.pipelineBindPoint != vk.PIPELINE_BIND_POINT_COMPUTE

    @property
    def data_bytes(self) -> int:
        ends = [
            offset + (count if type == INLINE else (count - 1) * stride + (8 if type in _TEXELS else 24))
            for _, count, type, offset, stride in self._entries
            if count
        ]
        return int(max(ends, default=0))

    def apply(self, d: Driver, set: DescriptorSet, data: Any) -> None:
        for first, count, type, offset, stride in self._entries:
            places = [ffi.cast("char *", data) + offset + n * stride for n in range(1 if type == INLINE else count)]
            set.write(d, first, count, type, places.__getitem__)


class DescriptorPool(Pool):
    """It gives out more than it has room for, as some drivers do, and warns of that."""

    def __init__(self, d: Driver, info: Any) -> None:
        super().__init__(d)
        self._most_sets, self._room, self._used = info.maxSets, Counter[int](), Counter[int]()
        self._needs: dict[DescriptorSet, Counter[int]] = {}
        self._may_overflow = info.flags & _OVERALLOCATION
        for size in items(info.pPoolSizes, info.poolSizeCount):
            self._room[size.type] += size.descriptorCount

    def allocate(self, layout: SetLayout, variable_count: int) -> Any:
        needs = self._needs[set := DescriptorSet(layout)] = layout.needs(variable_count)
        self._used.update(needs)
        handle = self.add("DescriptorSet", set)
        short = [
            (f"{type_in_words(t)} descriptors", self._room[t], self._used[t])
            for t in needs
            if self._used[t] > self._room[t]
        ]
        short = [("sets", self._most_sets, len(self.members))] * (len(self.members) > self._most_sets) + short
        for what, room, used in () if self._may_overflow else short[:1]:
            message = f"a descriptor pool has room for {room} {what}, and is asked for {used}; other drivers fail here"
            finding = Finding("interface", message, severity="warning", cause=f"pool_of_{what.replace(' ', '_')}")
            Subject(self._driver, "vkAllocateDescriptorSets").report(finding)
        return handle

    def remove(self, member: DescriptorSet) -> None:
        self._used.subtract(self._needs.pop(member, {}))
        super().remove(member)


creates("DescriptorPool")(lambda d, device, info: DescriptorPool(d, info))
creates("DescriptorSetLayout")(lambda d, device, info: SetLayout(d, info))
command("DestroyDescriptorUpdateTemplate")(lambda d, device, template, allocator: d.forget(template))


@command("CreateDescriptorUpdateTemplate")
def _create_template(d: Driver, device: Device, info: Any, allocator: Any, out: Any) -> None:
    """The stub reads from the handle how much data to forward."""
    out[0] = d.handle("DescriptorUpdateTemplate", template := Template(info), high_half=template.data_bytes)


@command("GetDescriptorSetLayoutSupport")
def _is_supported(d: Driver, device: Device, info: Any, out: Any) -> None:
    out.supported = True
    if variable := extension(out, "DescriptorSetVariableDescriptorCountLayoutSupport"):
        variable.maxVariableDescriptorCount = d.properties.limit("maxPerSetDescriptors")


@command("AllocateDescriptorSets")
def _allocate(d: Driver, device: Device, info: Any, out: Any) -> None:
    variable = extension(info, "DescriptorSetVariableDescriptorCountAllocateInfo")
    for n, layout in enumerate(items(info.pSetLayouts, info.descriptorSetCount)):
        count = variable.pDescriptorCounts[n] if variable and variable.descriptorSetCount else 0
        out[n] = d.get(info.descriptorPool).allocate(d.get(layout), count)


@command("ResetDescriptorPool", cannot_fail=True)
def _reset(d: Driver, device: Device, pool: Pool, flags: int) -> None:
    pool.destroy()


@command("UpdateDescriptorSets")
def _update(d: Driver, device: Device, write_count: int, writes: Any, copy_count: int, copies: Any) -> None:
    for write in items(writes, write_count):
        d.get(write.dstSet).apply(d, write)
    for c in items(copies, copy_count):
        source, target = d.get(c.srcSet), d.get(c.dstSet)
        if source.layout.bindings[c.srcBinding].type == INLINE:
            data = source.inline_bytes(c.srcBinding)[c.srcArrayElement :][: c.descriptorCount]
            target.inline_bytes(c.dstBinding)[c.dstArrayElement :][: c.descriptorCount] = data
            continue
        source_slots = source.layout.slots(c.srcBinding, c.srcArrayElement)
        target_slots = target.layout.slots(c.dstBinding, c.dstArrayElement)
        for _, old, new in zip(range(c.descriptorCount), source_slots, target_slots, strict=False):
            target.put(new, source.descriptors.get(old))


@command("UpdateDescriptorSetWithTemplate")
def _update_by_template(d: Driver, device: Device, set: DescriptorSet, template: Template, data: Any) -> None:
    template.apply(d, set, data)
