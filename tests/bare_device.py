"""A Vulkan host with no runtime of ours between it and the driver, for tests that need to misuse the API.

It works on the emulated device in this process, or under `shadergen run` through the loader.
"""

import subprocess
from functools import cache

import numpy as np
from projects import tool

from shadergen.runtime._vulkan import EmulatedVulkan, Vulkan

WHOLE = FOREVER = 2**64 - 1
COMPUTE_STAGE, COMPUTE_POINT, GENERAL = 0x20, 1, 1
SAMPLED, IMAGE, UNIFORM, STORAGE, INLINE = 1, 3, 6, 7, 1000138000
OWN_MEMORY, MAPPED_MEMORY, WINDOW_MEMORY = 0, 1, 3
ALL_OF_IT = (1, 0, 1, 0, 1)


@cache
def compiled(glsl, *flags):
    source = f"#version 450\n{glsl}".encode()
    command = [tool("glslc"), "-fshader-stage=comp", "--target-env=vulkan1.2", *flags, "-", "-o", "-"]
    return subprocess.run(command, input=source, capture_output=True, check=True).stdout


class Bare:
    """`h.CmdDispatch(...)` calls vkCmdDispatch. `c` is the command buffer that is being recorded."""

    def __init__(self, profile=None, *, features=None, extensions=(), instance_extensions=(), chain=()):
        self.vk = vk = EmulatedVulkan(profile) if profile else Vulkan(None)
        self.ffi, self.NULL, self._kept = vk.ffi, vk.NULL, []
        info = self.new(
            "InstanceCreateInfo", pApplicationInfo=self.new("ApplicationInfo", apiVersion=1 << 22 | 3 << 12)
        )
        info.enabledExtensionCount, info.ppEnabledExtensionNames = (
            len(instance_extensions),
            self.names(instance_extensions),
        )
        self.instance = vk.create("Instance", self.CreateInstance, info)
        (self.physical,) = vk.enumerate("PhysicalDevice", self.EnumeratePhysicalDevices, self.instance)
        queues = self.new("DeviceQueueCreateInfo", queueCount=2, pQueuePriorities=self.array("float", [1, 1]))
        info = self.new("DeviceCreateInfo", queueCreateInfoCount=1, pQueueCreateInfos=queues)
        info.pEnabledFeatures = self.new("PhysicalDeviceFeatures", **(features or {}))
        info.enabledExtensionCount, info.ppEnabledExtensionNames = len(extensions), self.names(extensions)
        for name, fields in chain:
            info.pNext = self.new(name, pNext=info.pNext, **fields)
        self.device, self.queues = vk.create("Device", self.CreateDevice, self.physical, info), self.array("VkQueue", 2)
        for n in range(2):
            self.GetDeviceQueue(self.device, 0, n, self.queues + n)
        self.begin()

    def __getattr__(self, name):
        if name.endswith(("EXT", "KHR")):
            return self.vk.extension_function(self.instance, f"vk{name}")
        return getattr(self.vk.lib, f"vk{name}")

    def new(self, struct, **fields):
        self._kept.append(self.vk.new(struct, **fields))
        return self._kept[-1]

    def array(self, type, items):
        self._kept.append(self.vk.array(type, items))
        return self._kept[-1]

    def names(self, names):
        return self.array("char *", [self.array("char", name.encode()) for name in names])

    def make(self, type, **fields):
        return self.vk.create(
            type, getattr(self, f"Create{type}"), self.device, self.new(f"{type}CreateInfo", **fields)
        )

    def properties(self, struct, **fields):
        found = self.new(f"PhysicalDevice{struct}", **fields)
        self.GetPhysicalDeviceProperties2(self.physical, self.new("PhysicalDeviceProperties2", pNext=found))
        return found

    def memory(self, type, size=1 << 16):
        info = self.new("MemoryAllocateInfo", allocationSize=size, memoryTypeIndex=type)
        return self.vk.create("DeviceMemory", self.AllocateMemory, self.device, info)

    def buffer(self, words=16, type=MAPPED_MEMORY, memory=None, offset=0):
        """The buffer, and its words if they can be mapped."""
        handle, place = self.make("Buffer", size=4 * words, usage=0x20133), self.array("void *", 1)
        self.BindBufferMemory(self.device, handle, own := memory or self.memory(type), offset)
        if memory or type == OWN_MEMORY:
            return handle, None
        self.MapMemory(self.device, own, 0, WHOLE, 0, place)
        return handle, np.frombuffer(self.ffi.buffer(place[0], 4 * words), np.uint32)

    def address(self, buffer):
        return self.GetBufferDeviceAddress(self.device, self.new("BufferDeviceAddressInfo", buffer=buffer))

    def image(self, format, extent=(1, 1), levels=1, type=OWN_MEMORY):
        shape = {"imageType": 1, "extent": (*extent, 1), "mipLevels": levels, "arrayLayers": 1, "samples": 1}
        image = self.make("Image", format=format, usage=0x1F, **shape)
        self.BindImageMemory(self.device, image, self.memory(type), 0)
        self.discard(image, levels)
        return image

    def view(self, image, format, level=0, kind=1):
        return self.make("ImageView", image=image, viewType=kind, format=format, subresourceRange=(1, level, 1, 0, 1))

    def clear(self, image, value=1):
        color, parts = (
            self.new("ClearColorValue", float32=[value] * 4),
            self.array("VkImageSubresourceRange", [ALL_OF_IT]),
        )
        self.CmdClearColorImage(self.c, image, GENERAL, color, 1, parts)
        self.barrier()

    def discard(self, image, levels=1):
        own = self.new("ImageMemoryBarrier", newLayout=GENERAL, image=image, subresourceRange=(1, 0, levels, 0, 1))
        own.dstAccessMask = 0x18000
        self.CmdPipelineBarrier(self.c, 0x10000, 0x10000, 0, 0, self.NULL, 0, self.NULL, 1, own)

    def barrier(self, source=(0x10000, 0x10000), target=(0x10000, 0x18000)):
        """Each side is its stages and its accesses."""
        own = self.new("MemoryBarrier", srcAccessMask=source[1], dstAccessMask=target[1])
        self.CmdPipelineBarrier(self.c, source[0], target[0], 0, 1, own, 0, self.NULL, 0, self.NULL)

    def set_layout(self, bindings, **fields):
        own = self.array("VkDescriptorSetLayoutBinding", bindings)
        return self.array(
            "VkDescriptorSetLayout", [self.make("DescriptorSetLayout", bindingCount=len(own), pBindings=own, **fields)]
        )

    def pool(self, sizes, sets=1):
        return self.make(
            "DescriptorPool",
            maxSets=sets,
            poolSizeCount=len(sizes),
            pPoolSizes=self.array("VkDescriptorPoolSize", sizes),
        )

    def allocate(self, pool, layouts):
        sets = self.array("VkDescriptorSet", 1)
        info = self.new("DescriptorSetAllocateInfo", descriptorPool=pool, descriptorSetCount=1, pSetLayouts=layouts)
        self.AllocateDescriptorSets(self.device, info, sets)
        return sets

    def pipeline(self, code, layouts, push=(0, 32), constants=None, chain=None, stage_chain=None):
        """`code` is a module, or GLSL without its version. The pipeline is bound."""
        code, ranges = (
            compiled(code, "-g") if isinstance(code, str) else code,
            self.array("VkPushConstantRange", [(COMPUTE_STAGE, *push)]),
        )
        self.layout = self.make(
            "PipelineLayout",
            setLayoutCount=1,
            pSetLayouts=layouts,
            pushConstantRangeCount=1,
            pPushConstantRanges=ranges,
        )
        module = self.make(
            "ShaderModule", codeSize=len(code), pCode=self.ffi.cast("uint32_t *", self.array("char", code))
        )
        stage = self.new(
            "PipelineShaderStageCreateInfo",
            pNext=stage_chain or self.NULL,
            stage=COMPUTE_STAGE,
            module=module,
            pName=self.names(["main"])[0],
        )
        if constants:
            entries = self.array("VkSpecializationMapEntry", [(id, 4 * n, 4) for n, id in enumerate(constants)])
            values = self.array("uint32_t", list(constants.values()))
            stage.pSpecializationInfo = self.new(
                "SpecializationInfo",
                mapEntryCount=len(entries),
                pMapEntries=entries,
                dataSize=4 * len(values),
                pData=values,
            )
        info = self.new("ComputePipelineCreateInfo", pNext=chain or self.NULL, stage=stage[0], layout=self.layout)
        self.CmdBindPipeline(
            self.c,
            COMPUTE_POINT,
            made := self.vk.create("Pipeline", self.CreateComputePipelines, self.device, self.NULL, 1, info),
        )
        return made

    def bind(self, code, *resources, **options):
        """A resource is a storage buffer, or a type of descriptor with a handle, or with None to leave it unwritten."""
        typed = [resource if isinstance(resource, tuple) else (STORAGE, resource) for resource in resources]
        bindings = [
            (n, type, len(held) if type == INLINE else 1, COMPUTE_STAGE) for n, (type, held) in enumerate(typed)
        ]
        made = self.pipeline(code, layouts := self.set_layout(bindings), **options)
        sets = self.allocate(self.pool([(type, count) for _, type, count, _ in bindings]), layouts)
        for (n, type, count, _), (_, held) in zip(bindings, typed, strict=True):
            if held is not None:
                write = self.new(
                    "WriteDescriptorSet", dstSet=sets[0], dstBinding=n, descriptorCount=count, descriptorType=type
                )
                self.UpdateDescriptorSets(self.device, 1, self._holding(write, held), 0, self.NULL)
        self.CmdBindDescriptorSets(self.c, COMPUTE_POINT, self.layout, 0, 1, sets, 0, self.NULL)
        return made

    def _holding(self, write, held):
        """The pointers that do not apply lead nowhere, as Vulkan allows."""
        write.pImageInfo, write.pBufferInfo = self.ffi.cast("void *", 8), self.ffi.cast("void *", 8)
        if write.descriptorType == INLINE:
            write.pNext = self.new(
                "WriteDescriptorSetInlineUniformBlock", dataSize=len(held), pData=self.array("char", held)
            )
        elif write.descriptorType in (SAMPLED, IMAGE):
            write.pImageInfo = self.array("VkDescriptorImageInfo", [(self.make("Sampler"), held, GENERAL)])
        else:
            write.pBufferInfo = self.array("VkDescriptorBufferInfo", [(held, 0, WHOLE)])
        return write

    def push(self, *words, offset=0):
        self.CmdPushConstants(self.c, self.layout, COMPUTE_STAGE, offset, 4 * len(words), self.array("uint32_t", words))

    def dispatch(self, groups=1):
        self.CmdDispatch(self.c, groups, 1, 1)

    def begin(self):
        buffers = self.array("VkCommandBuffer", 1)
        info = self.new("CommandBufferAllocateInfo", commandPool=self.make("CommandPool"), commandBufferCount=1)
        self.AllocateCommandBuffers(self.device, info, buffers)
        self.c = buffers[0]
        self.BeginCommandBuffer(self.c, self.new("CommandBufferBeginInfo"))

    def submit(self, queue=0, waits=(), signals=(), fence=None):
        """Each wait or signal is a semaphore, its value and its stages. Recording goes on in a new command buffer."""
        self.EndCommandBuffer(self.c)
        awaited, given = (
            self.array("VkSemaphoreSubmitInfo", [(1000314005, self.NULL, *use) for use in uses])
            for uses in (waits, signals)
        )
        info = self.new(
            "SubmitInfo2", waitSemaphoreInfoCount=len(waits), pWaitSemaphoreInfos=awaited, commandBufferInfoCount=1
        )
        info.pCommandBufferInfos = self.new("CommandBufferSubmitInfo", commandBuffer=self.c)
        info.signalSemaphoreInfoCount, info.pSignalSemaphoreInfos = len(signals), given
        self.begin()
        self.QueueSubmit2(self.queues[queue], 1, info, fence or self.NULL)

    def finish(self):
        self.submit()
        self.DeviceWaitIdle(self.device)

    def timeline(self):
        return self.make("Semaphore", pNext=self.new("SemaphoreTypeCreateInfo", semaphoreType=1))

    def wait(self, semaphore, value, nanoseconds=FOREVER):
        info = self.new(
            "SemaphoreWaitInfo",
            semaphoreCount=1,
            pSemaphores=self.array("VkSemaphore", [semaphore]),
            pValues=self.array("uint64_t", [value]),
        )
        return self.WaitSemaphores(self.device, info, nanoseconds)

    def signal(self, semaphore, value):
        self.SignalSemaphore(self.device, self.new("SemaphoreSignalInfo", semaphore=semaphore, value=value))
