"""A Vulkan program that uses the commands which our runtime does not. It checks its own results, on any driver.

    python vulkan_host.py MODULE SCENE...

MODULE adds a push constant to each element of the buffer at binding 0.
"""

import ctypes
import os
import signal
import sys
import threading
from pathlib import Path

import numpy as np

from shadergen.runtime._vulkan import Vulkan, check

vk = Vulkan(None)
ffi, lib, NULL, new, array = vk.ffi, vk.lib, vk.NULL, vk.new, vk.array
COMPUTE, STORAGE, DYNAMIC, FOREVER = vk.SHADER_STAGE_COMPUTE_BIT, 7, 9, 2**64 - 1
ALL, POINT, scenes = vk.PIPELINE_STAGE_ALL_COMMANDS_BIT, vk.PIPELINE_BIND_POINT_COMPUTE, sys.argv[2:]

application = new("ApplicationInfo", apiVersion=1 << 22 | 3 << 12)
instance = vk.create("Instance", lib.vkCreateInstance, new("InstanceCreateInfo", pApplicationInfo=application))
(physical,) = vk.enumerate("PhysicalDevice", lib.vkEnumeratePhysicalDevices, instance)
priority, extension = array("float", [1]), array("char", b"VK_KHR_push_descriptor")
names, queues = array("char *", [extension]), new("DeviceQueueCreateInfo", queueCount=1, pQueuePriorities=priority)
newer = new("PhysicalDeviceVulkan13Features", sType=53, synchronization2=True, maintenance4=True)
older = new("PhysicalDeviceVulkan12Features", sType=51, pNext=newer, timelineSemaphore=True, hostQueryReset=True)
core = new("PhysicalDeviceFeatures", robustBufferAccess="robust" in scenes)
info = new("DeviceCreateInfo", pNext=older, queueCreateInfoCount=1, pQueueCreateInfos=queues, pEnabledFeatures=core)
info.enabledExtensionCount, info.ppEnabledExtensionNames = 1, names
device, queue = vk.create("Device", lib.vkCreateDevice, physical, info), array("VkQueue", 1)
lib.vkGetDeviceQueue(device, 0, 0, queue)


def make(type, **fields):
    return vk.create(type, getattr(lib, f"vkCreate{type}"), device, new(f"{type}CreateInfo", **fields))


def give_memory(kind, resource):
    needs, types = new("MemoryRequirements"), new("PhysicalDeviceMemoryProperties")
    getattr(lib, f"vkGet{kind}MemoryRequirements")(device, resource, needs)
    lib.vkGetPhysicalDeviceMemoryProperties(physical, types)
    mappable = next(n for n in range(32) if types.memoryTypes[n].propertyFlags & 6 == 6)
    info = new("MemoryAllocateInfo", allocationSize=needs.size, memoryTypeIndex=mappable if kind == "Buffer" else 0)
    memory = vk.create("DeviceMemory", lib.vkAllocateMemory, device, info)
    check(getattr(lib, f"vkBind{kind}Memory")(device, resource, memory, 0), "binding")
    return memory


def buffer(count=128):
    handle, address = make("Buffer", size=4 * count, usage=0x127), ffi.new("void **")
    check(lib.vkMapMemory(device, give_memory("Buffer", handle), 0, 4 * count, 0, address), "mapping")
    values = np.frombuffer(ffi.buffer(address[0], 4 * count), np.uint32)
    values[:] = 0
    return handle, values


class Adder:
    def __init__(self, type=STORAGE, pushed=False, push_bytes=4, entry=b"main", flags=0, counts=None):
        """`counts` gives another module's bindings: for each type of descriptor, how many."""
        kinds = [(n, *kind, COMPUTE) for n, kind in enumerate((counts or {type: 1}).items())]
        self.type, bindings = type, array("VkDescriptorSetLayoutBinding", kinds)
        self.set_layout = make("DescriptorSetLayout", flags=pushed, bindingCount=len(kinds), pBindings=bindings)
        layouts, ranges = (
            array("VkDescriptorSetLayout", [self.set_layout]),
            array("VkPushConstantRange", [(COMPUTE, 0, push_bytes)]),
        )
        self.layout = make(
            "PipelineLayout",
            setLayoutCount=1,
            pSetLayouts=layouts,
            pushConstantRangeCount=1,
            pPushConstantRanges=ranges,
        )
        code, main = Path(sys.argv[1]).read_bytes(), array("char", entry)
        module = make("ShaderModule", codeSize=len(code), pCode=ffi.from_buffer("uint32_t[]", code))
        stage = new("PipelineShaderStageCreateInfo", stage=COMPUTE, module=module, pName=main)
        info = new("ComputePipelineCreateInfo", flags=flags, stage=stage[0], layout=self.layout)
        self.pipeline = vk.create("Pipeline", lib.vkCreateComputePipelines, device, make("PipelineCache"), 1, info)

    def template(self, kind=0):
        entries = array("VkDescriptorUpdateTemplateEntry", [(0, 0, 1, self.type, 24, 0)])
        where = {"descriptorSetLayout": self.set_layout, "pipelineBindPoint": POINT, "pipelineLayout": self.layout}
        return make(
            "DescriptorUpdateTemplate",
            descriptorUpdateEntryCount=1,
            pDescriptorUpdateEntries=entries,
            templateType=kind,
            **where,
        )

    def set(self, handle, size=256):
        """Written through a template, and then copied."""
        sizes, layouts = (
            array("VkDescriptorPoolSize", [(self.type, 2)]),
            array("VkDescriptorSetLayout", [self.set_layout] * 2),
        )
        pool, sets = make("DescriptorPool", maxSets=2, poolSizeCount=1, pPoolSizes=sizes), array("VkDescriptorSet", 2)
        lib.vkAllocateDescriptorSets(
            device,
            new("DescriptorSetAllocateInfo", descriptorPool=pool, descriptorSetCount=2, pSetLayouts=layouts),
            sets,
        )
        lib.vkUpdateDescriptorSetWithTemplate(
            device, sets[1], self.template(), array("VkDescriptorBufferInfo", [(), (handle, 0, size)])
        )
        lib.vkUpdateDescriptorSets(
            device, 0, NULL, 1, new("CopyDescriptorSet", srcSet=sets[1], dstSet=sets[0], descriptorCount=1)
        )
        return sets

    def bind(self, c, amount, sets=None, offsets=()):
        lib.vkCmdBindPipeline(c, POINT, self.pipeline)
        lib.vkCmdPushConstants(c, self.layout, COMPUTE, 0, 4, array("uint32_t", [amount]))
        if sets:
            lib.vkCmdBindDescriptorSets(c, POINT, self.layout, 0, 1, sets, len(offsets), array("uint32_t", offsets))


def begin(secondary=False):
    commands, inherited = array("VkCommandBuffer", 1), new("CommandBufferInheritanceInfo")
    info = new("CommandBufferAllocateInfo", commandPool=make("CommandPool"), level=secondary, commandBufferCount=1)
    lib.vkAllocateCommandBuffers(device, info, commands)
    lib.vkBeginCommandBuffer(commands[0], new("CommandBufferBeginInfo", pInheritanceInfo=inherited))
    return commands[0]


def barrier(c, *images):
    memory = new("MemoryBarrier", srcAccessMask=vk.ACCESS_MEMORY_WRITE_BIT, dstAccessMask=0x18000)
    lib.vkCmdPipelineBarrier(c, ALL, ALL, 0, 1, memory, 0, NULL, len(images), array("VkImageMemoryBarrier", images))


def finish(c, wait=True):
    lib.vkEndCommandBuffer(c)
    commands, fence = array("VkCommandBuffer", [c]), array("VkFence", [make("Fence")])
    check(
        lib.vkQueueSubmit(queue[0], 1, new("SubmitInfo", commandBufferCount=1, pCommandBuffers=commands), fence[0]),
        "submitting",
    )
    if wait:
        check(lib.vkWaitForFences(device, 1, fence, True, FOREVER), "waiting")
    return fence


def dynamic_offsets_and_indirect_dispatch():
    (handle, values), (counts, _), adder, c = buffer(), buffer(), Adder(DYNAMIC), begin()
    lib.vkCmdUpdateBuffer(c, counts, 8, 12, array("uint32_t", [2, 1, 1]))
    lib.vkCmdFillBuffer(c, handle, 4, 2**64 - 1, 10)
    barrier(c)
    adder.bind(c, 5, adder.set(handle), [256])
    lib.vkCmdDispatchIndirect(c, counts, 8)
    finish(c)
    assert values.tolist() == [0] + [10] * 63 + [15] * 8 + [10] * 56


def push_descriptors_in_a_secondary_buffer():
    (first, a), (second, b), adder, inner, c = buffer(), buffer(), Adder(pushed=True), begin(secondary=True), begin()
    adder.bind(inner, 3)
    ranges = array("VkDescriptorBufferInfo", [(first, 0, 16), (second, 0, 2**64 - 1)])
    write = new("WriteDescriptorSet", descriptorCount=1, descriptorType=STORAGE, pBufferInfo=ranges)
    vk.extension_function(instance, "vkCmdPushDescriptorSetKHR")(inner, POINT, adder.layout, 0, 1, write)
    lib.vkCmdDispatch(inner, 1, 1, 1)
    vk.extension_function(instance, "vkCmdPushDescriptorSetWithTemplateKHR")(
        inner, adder.template(1), adder.layout, 0, ranges
    )
    lib.vkCmdDispatch(inner, 2, 1, 1)
    lib.vkEndCommandBuffer(inner)
    lib.vkCmdExecuteCommands(c, 1, array("VkCommandBuffer", [inner]))
    finish(c)
    assert (a.sum(), b.sum()) == (12, 24)


def a_wait_before_its_signal_from_another_thread():
    (handle, values), adder, c = buffer(), Adder(), begin()
    kind = new("SemaphoreTypeCreateInfo", semaphoreType=vk.SEMAPHORE_TYPE_TIMELINE, initialValue=1)
    timeline, reached = array("VkSemaphore", [make("Semaphore", pNext=kind)]), array("uint64_t", [7])
    adder.bind(c, 1, adder.set(handle))
    lib.vkCmdDispatch(c, 1, 1, 1)
    lib.vkEndCommandBuffer(c)
    before, after = (new("SemaphoreSubmitInfo", semaphore=timeline[0], value=value, stageMask=ALL) for value in (5, 7))
    commands = new("CommandBufferSubmitInfo", commandBuffer=c)
    info = new(
        "SubmitInfo2",
        waitSemaphoreInfoCount=1,
        pWaitSemaphoreInfos=before,
        commandBufferInfoCount=1,
        pCommandBufferInfos=commands,
    )
    info.signalSemaphoreInfoCount, info.pSignalSemaphoreInfos = 1, after
    check(lib.vkQueueSubmit2(queue[0], 1, info, NULL), "submitting")
    awaited = new("SemaphoreWaitInfo", semaphoreCount=1, pSemaphores=timeline, pValues=reached)
    assert (lib.vkWaitSemaphores(device, awaited, 1000), values.sum()) == (vk.TIMEOUT, 0)
    threading.Timer(
        0.05, lib.vkSignalSemaphore, (device, new("SemaphoreSignalInfo", semaphore=timeline[0], value=5))
    ).start()
    assert (lib.vkWaitSemaphores(device, awaited, FOREVER), values.sum()) == (vk.SUCCESS, 4)
    lib.vkQueueWaitIdle(queue[0])


def events_and_timestamps():
    (handle, values), event, c = buffer(), array("VkEvent", [make("Event")]), begin()
    pool, times = make("QueryPool", queryType=vk.QUERY_TYPE_TIMESTAMP, queryCount=3), array("uint64_t", 6)
    lib.vkResetQueryPool(device, pool, 0, 3)
    lib.vkCmdWriteTimestamp(c, ALL, pool, 0)
    lib.vkCmdSetEvent(c, event[0], ALL)
    lib.vkCmdWaitEvents(c, 1, event, ALL, ALL, 0, NULL, 0, NULL, 0, NULL)
    lib.vkCmdWriteTimestamp2(c, ALL, pool, 1)
    lib.vkCmdCopyQueryPoolResults(c, pool, 0, 2, handle, 0, 8, vk.QUERY_RESULT_64_BIT | vk.QUERY_RESULT_WAIT_BIT)
    assert lib.vkGetEventStatus(device, event[0]) == vk.EVENT_RESET
    finish(c)
    assert lib.vkGetEventStatus(device, event[0]) == vk.EVENT_SET
    flags = vk.QUERY_RESULT_64_BIT | vk.QUERY_RESULT_WITH_AVAILABILITY_BIT
    assert lib.vkGetQueryPoolResults(device, pool, 0, 3, 48, times, 16, flags) == vk.NOT_READY
    assert [bool(times[n]) for n in (1, 3, 5)] == [True, True, False]
    assert values.view(np.uint64)[:2].tolist() == [times[0], times[2]] and times[0] <= times[2]


def parts_of_images():
    (handle, values), c, general, whole, layer = (
        buffer(),
        begin(),
        vk.IMAGE_LAYOUT_GENERAL,
        (1, 0, 1, 0, 1),
        (1, 0, 0, 1),
    )
    shape = {"imageType": 1, "format": vk.FORMAT_R32_UINT, "extent": (4, 3, 1), "mipLevels": 1, "arrayLayers": 1}
    images = [make("Image", samples=1, usage=3, **shape) for _ in range(2)]
    for image in images:
        give_memory("Image", image)
        transition = new(
            "ImageMemoryBarrier", dstAccessMask=0x18000, newLayout=general, image=image, subresourceRange=whole
        )
        barrier(c, transition[0])
    values[:] = range(128)
    lib.vkCmdClearColorImage(
        c, images[1], general, new("ClearColorValue", uint32=[99] * 4), 1, array("VkImageSubresourceRange", [whole])
    )
    lib.vkCmdCopyBufferToImage(
        c, handle, images[0], general, 1, array("VkBufferImageCopy", [(40, 10, 0, layer, (1, 1, 0), (3, 2, 1))])
    )
    barrier(c)
    lib.vkCmdCopyImage(
        c,
        images[0],
        general,
        images[1],
        general,
        1,
        array("VkImageCopy", [(layer, (2, 1, 0), layer, (0, 1, 0), (2, 2, 1))]),
    )
    barrier(c)
    region = new("BufferImageCopy2", imageSubresource=layer, imageExtent=(4, 3, 1))
    lib.vkCmdCopyImageToBuffer2(
        c,
        new(
            "CopyImageToBufferInfo2",
            srcImage=images[1],
            srcImageLayout=general,
            dstBuffer=handle,
            regionCount=1,
            pRegions=region,
        ),
    )
    finish(c)
    assert values[:13].tolist() == [99, 99, 99, 99, 11, 12, 99, 99, 21, 22, 99, 99, 12]


def second_entry_point_from_a_base():
    """The module's entry point `twice` adds twice the amount."""
    (handle, values), c = buffer(), begin()
    adder = Adder(entry=b"twice", flags=vk.PIPELINE_CREATE_DISPATCH_BASE_BIT)
    adder.bind(c, 3, adder.set(handle))
    lib.vkCmdDispatchBase(c, 2, 0, 0, 1, 1, 1)
    finish(c)
    assert values[:16].tolist() == [0] * 8 + [6] * 4 + [0] * 4


def textures():
    """Prints what the module makes of an array image, two samplers, a texel buffer and two buffers."""
    (source, numbers), (first, _), (second, results), c = buffer(), buffer(), buffer(), begin()
    numbers.view("f4")[:], general, pairs = range(128), vk.IMAGE_LAYOUT_GENERAL, vk.FORMAT_R32G32_SFLOAT
    image = make("Image", imageType=1, format=pairs, extent=(2, 1, 1), mipLevels=1, arrayLayers=4, samples=1, usage=6)
    give_memory("Image", image)
    whole, last = (1, 0, 1, 0, 4), array("VkImageSubresourceRange", [(1, 0, 1, 3, 1)])
    barrier(
        c, new("ImageMemoryBarrier", dstAccessMask=0x18000, newLayout=general, image=image, subresourceRange=whole)[0]
    )
    region = new("BufferImageCopy", bufferOffset=16, imageSubresource=(1, 0, 1, 2), imageExtent=(2, 1, 1))
    lib.vkCmdCopyBufferToImage(c, source, image, general, 1, region)
    lib.vkCmdClearColorImage(c, image, general, new("ClearColorValue", float32=[99] * 4), 1, last)
    barrier(c)
    swizzle, later = (vk.COMPONENT_SWIZZLE_G, vk.COMPONENT_SWIZZLE_ONE, 0, 0), (1, 0, 1, 1, 2**32 - 1)
    view = make(
        "ImageView",
        image=image,
        viewType=vk.IMAGE_VIEW_TYPE_2D_ARRAY,
        format=pairs,
        components=swizzle,
        subresourceRange=later,
    )
    samplers = make("Sampler", addressModeU=2), make("Sampler", magFilter=1, minFilter=1)
    texels = make("BufferView", buffer=source, format=pairs, offset=256, range=16)
    given = {
        vk.DESCRIPTOR_TYPE_SAMPLED_IMAGE: ("pImageInfo", array("VkDescriptorImageInfo", [(NULL, view, general)])),
        vk.DESCRIPTOR_TYPE_SAMPLER: ("pImageInfo", array("VkDescriptorImageInfo", [(s,) for s in samplers])),
        vk.DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER: ("pTexelBufferView", array("VkBufferView", [texels])),
        STORAGE: ("pBufferInfo", array("VkDescriptorBufferInfo", [(first, 0, 4), (second, 0, 24)])),
    }
    module = Adder(pushed=True, counts={type: len(infos) for type, (_, infos) in given.items()})
    module.bind(c, 0)
    for n, (type, (field, infos)) in enumerate(given.items()):
        write = new(
            "WriteDescriptorSet", dstBinding=n, descriptorCount=len(infos), descriptorType=type, **{field: infos}
        )
        vk.extension_function(instance, "vkCmdPushDescriptorSetKHR")(c, POINT, module.layout, 0, 1, write)
    lib.vkCmdDispatch(c, 1, 1, 1)
    finish(c)
    print(*results.view("f4")[:6])


def add(groups=1, size=16):
    adder, c = Adder(), begin()
    adder.bind(c, 1, adder.set(buffer(size // 4)[0], size))
    lib.vkCmdDispatch(c, groups, 1, 1)
    finish(c)


def blocked():
    c = begin()
    lib.vkCmdWaitEvents(c, 1, array("VkEvent", [make("Event")]), ALL, ALL, 0, NULL, 0, NULL, 0, NULL)
    finish(c, wait=False)


def hold_the_lock():
    """Waits, without releasing Python's lock, for a native thread that calls Vulkan."""
    libc, thread = ctypes.PyDLL(None), ctypes.c_ulong()
    addresses = (ctypes.c_void_p(int(ffi.cast("uintptr_t", p))) for p in (lib.vkDeviceWaitIdle, device))
    libc.pthread_create(ctypes.byref(thread), None, *addresses)
    libc.pthread_join(thread, None)


SOUND = (
    dynamic_offsets_and_indirect_dispatch,
    push_descriptors_in_a_secondary_buffer,
    a_wait_before_its_signal_from_another_thread,
    events_and_timestamps,
    parts_of_images,
)
SCENES = {
    "sound": lambda: [scene() for scene in SOUND],
    "add": add,
    "base": second_entry_point_from_a_base,
    "textures": textures,
    "blocked": blocked,
    "hold": hold_the_lock,
    "wide push": lambda: Adder(push_bytes=1024),
    "robust": lambda: None,
    "many": lambda: add(70_000, 70_000 * 16),
    "draw": lambda: lib.vkCmdDraw(begin(), 3, 1, 0, 0),
    "cancel": lambda: (os.kill(os.getppid(), signal.SIGTERM), signal.pause()),
    "ignore sigterm": lambda: signal.signal(signal.SIGTERM, signal.SIG_IGN),
    "crash": lambda: os.kill(os.getpid(), signal.SIGKILL),
}
for name in scenes:
    SCENES[name]()
print("done")
