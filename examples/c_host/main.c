/* Runs one generated variant on the first Vulkan device. Nothing of shadergen is needed at run time. */
#include <stdio.h>
#include <stdlib.h>
#include <vulkan/vulkan.h>

#include "shaders.h"

#define COUNT 1000
#define INFO(Type, TYPE, ...) &(Vk##Type##Info){.sType = VK_STRUCTURE_TYPE_##TYPE##_INFO, __VA_ARGS__}
#define CHECK(call) require((call) >= VK_SUCCESS, #call)

static void require(int holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "failed: %s\n", what);
    exit(1);
}

static uint32_t compute_family(VkPhysicalDevice gpu) {
    VkQueueFamilyProperties families[16];
    uint32_t count = 16, family = 0;
    vkGetPhysicalDeviceQueueFamilyProperties(gpu, &count, families);
    while (family < count && !(families[family].queueFlags & VK_QUEUE_COMPUTE_BIT)) ++family;
    require(family < count, "finding a compute queue");
    return family;
}

static VkDeviceMemory mappable_memory(VkPhysicalDevice gpu, VkDevice device, VkBuffer buffer) {
    const VkFlags wanted = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    VkPhysicalDeviceMemoryProperties offered;
    VkMemoryRequirements needs;
    VkDeviceMemory memory;
    uint32_t type = 0;
    vkGetPhysicalDeviceMemoryProperties(gpu, &offered);
    vkGetBufferMemoryRequirements(device, buffer, &needs);
    while (!(needs.memoryTypeBits >> type & 1) || (offered.memoryTypes[type].propertyFlags & wanted) != wanted) ++type;
    CHECK(vkAllocateMemory(
        device, INFO(MemoryAllocate, MEMORY_ALLOCATE, .allocationSize = needs.size, .memoryTypeIndex = type), NULL, &memory));
    CHECK(vkBindBufferMemory(device, buffer, memory, 0));
    return memory;
}

/* This is the part that uses shadergen's table. */
static VkPipeline create_pipeline(VkDevice device, VkPipelineLayout layout, const shadergen_variant *variant) {
    VkSpecializationMapEntry entries[8];
    uint64_t values[8];
    require(variant->constant_count <= 8, "fitting the constants");
    for (uint32_t i = 0; i < variant->constant_count; ++i) {
        entries[i] = (VkSpecializationMapEntry){variant->constants[i].id, i * 8, variant->constants[i].size};
        values[i] = variant->constants[i].bits;
    }
    VkSpecializationInfo constants = {(uint32_t)variant->constant_count, entries, sizeof values, values};
    VkShaderModule module;
    VkPipeline pipeline;
    CHECK(vkCreateShaderModule(
        device, INFO(ShaderModuleCreate, SHADER_MODULE_CREATE, .codeSize = variant->code_size, .pCode = variant->code),
        NULL, &module));
    VkPipelineShaderStageCreateInfo stage = *INFO(
        PipelineShaderStageCreate, PIPELINE_SHADER_STAGE_CREATE, .stage = VK_SHADER_STAGE_COMPUTE_BIT,
        .module = module, .pName = variant->entry, .pSpecializationInfo = &constants);
    CHECK(vkCreateComputePipelines(
        device, VK_NULL_HANDLE, 1, INFO(ComputePipelineCreate, COMPUTE_PIPELINE_CREATE, .stage = stage, .layout = layout),
        NULL, &pipeline));
    vkDestroyShaderModule(device, module, NULL);
    return pipeline;
}

int main(void) {
    const shadergen_variant *variant = shadergen_find("saxpy_block64_factor3");
    require(variant != NULL, "finding the variant");

    VkInstance instance;
    VkPhysicalDevice gpu;
    VkDevice device;
    VkQueue queue;
    uint32_t gpus = 1;
    const VkApplicationInfo *application = INFO(Application, APPLICATION, .apiVersion = variant->vulkan);
    CHECK(vkCreateInstance(INFO(InstanceCreate, INSTANCE_CREATE, .pApplicationInfo = application), NULL, &instance));
    CHECK(vkEnumeratePhysicalDevices(instance, &gpus, &gpu));
    require(gpus > 0, "finding a device");
    uint32_t family = compute_family(gpu);
    const VkDeviceQueueCreateInfo *queues = INFO(
        DeviceQueueCreate, DEVICE_QUEUE_CREATE, .queueFamilyIndex = family, .queueCount = 1, .pQueuePriorities = &(float){1});
    CHECK(vkCreateDevice(
        gpu, INFO(DeviceCreate, DEVICE_CREATE, .queueCreateInfoCount = 1, .pQueueCreateInfos = queues), NULL, &device));
    vkGetDeviceQueue(device, family, 0, &queue);

    VkBuffer buffer;
    float(*xy)[2];
    CHECK(vkCreateBuffer(
        device, INFO(BufferCreate, BUFFER_CREATE, .size = COUNT * sizeof *xy, .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT),
        NULL, &buffer));
    VkDeviceMemory memory = mappable_memory(gpu, device, buffer);
    CHECK(vkMapMemory(device, memory, 0, VK_WHOLE_SIZE, 0, (void **)&xy));
    for (int i = 0; i < COUNT; ++i) xy[i][0] = (float)i, xy[i][1] = 1;

    const VkDescriptorType storage = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
    VkDescriptorSetLayoutBinding binding = {0, storage, 1, VK_SHADER_STAGE_COMPUTE_BIT, NULL};
    VkDescriptorPoolSize pool_size = {storage, 1};
    VkDescriptorSetLayout set_layout;
    VkPipelineLayout layout;
    VkDescriptorPool pool;
    VkDescriptorSet set;
    CHECK(vkCreateDescriptorSetLayout(
        device, INFO(DescriptorSetLayoutCreate, DESCRIPTOR_SET_LAYOUT_CREATE, .bindingCount = 1, .pBindings = &binding),
        NULL, &set_layout));
    CHECK(vkCreatePipelineLayout(
        device, INFO(PipelineLayoutCreate, PIPELINE_LAYOUT_CREATE, .setLayoutCount = 1, .pSetLayouts = &set_layout),
        NULL, &layout));
    CHECK(vkCreateDescriptorPool(
        device, INFO(DescriptorPoolCreate, DESCRIPTOR_POOL_CREATE, .maxSets = 1, .poolSizeCount = 1, .pPoolSizes = &pool_size),
        NULL, &pool));
    CHECK(vkAllocateDescriptorSets(
        device,
        INFO(DescriptorSetAllocate, DESCRIPTOR_SET_ALLOCATE, .descriptorPool = pool, .descriptorSetCount = 1,
             .pSetLayouts = &set_layout),
        &set));
    VkWriteDescriptorSet write = {
        .sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET, .dstSet = set, .descriptorCount = 1, .descriptorType = storage,
        .pBufferInfo = &(VkDescriptorBufferInfo){buffer, 0, VK_WHOLE_SIZE}};
    vkUpdateDescriptorSets(device, 1, &write, 0, NULL);
    VkPipeline pipeline = create_pipeline(device, layout, variant);

    VkCommandPool command_pool;
    VkCommandBuffer commands;
    VkMemoryBarrier to_host = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, VK_ACCESS_SHADER_WRITE_BIT, VK_ACCESS_HOST_READ_BIT};
    CHECK(vkCreateCommandPool(
        device, INFO(CommandPoolCreate, COMMAND_POOL_CREATE, .queueFamilyIndex = family), NULL, &command_pool));
    CHECK(vkAllocateCommandBuffers(
        device, INFO(CommandBufferAllocate, COMMAND_BUFFER_ALLOCATE, .commandPool = command_pool, .commandBufferCount = 1),
        &commands));
    CHECK(vkBeginCommandBuffer(commands, INFO(CommandBufferBegin, COMMAND_BUFFER_BEGIN, .flags = 0)));
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
    vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, layout, 0, 1, &set, 0, NULL);
    vkCmdDispatch(commands, (COUNT + variant->tile[0] - 1) / variant->tile[0], 1, 1);
    vkCmdPipelineBarrier(
        commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &to_host, 0, NULL, 0, NULL);
    CHECK(vkEndCommandBuffer(commands));
    CHECK(vkQueueSubmit(queue, 1, INFO(Submit, SUBMIT, .commandBufferCount = 1, .pCommandBuffers = &commands), VK_NULL_HANDLE));
    CHECK(vkQueueWaitIdle(queue));

    for (int i = 0; i < COUNT; ++i) require(xy[i][1] == 3.0f * (float)i + 1, "checking the result");
    printf("%s: all %d results are right\n", variant->name, COUNT);

    vkDestroyCommandPool(device, command_pool, NULL);
    vkDestroyPipeline(device, pipeline, NULL);
    vkDestroyDescriptorPool(device, pool, NULL);
    vkDestroyPipelineLayout(device, layout, NULL);
    vkDestroyDescriptorSetLayout(device, set_layout, NULL);
    vkDestroyBuffer(device, buffer, NULL);
    vkFreeMemory(device, memory, NULL);
    vkDestroyDevice(device, NULL);
    vkDestroyInstance(instance, NULL);
    return 0;
}
