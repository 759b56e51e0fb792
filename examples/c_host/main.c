/* Picks the variant of kernels/normalize that suits the first Vulkan device, and runs it. Nothing of shadergen is
   needed at run time. */
#include <stdio.h>
#include <stdlib.h>
#include <vulkan/vulkan.h>

#include "shaders_vulkan.h"

#define ROWS 100
#define COLUMNS 64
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
    CHECK(vkAllocateMemory(device,
                           INFO(MemoryAllocate, MEMORY_ALLOCATE, .allocationSize = needs.size, .memoryTypeIndex = type),
                           NULL, &memory));
    CHECK(vkBindBufferMemory(device, buffer, memory, 0));
    return memory;
}

static VkDescriptorSet set_for(VkDevice device, VkDescriptorPool pool, VkDescriptorSetLayout layout, VkBuffer buffer) {
    VkDescriptorSet set;
    CHECK(vkAllocateDescriptorSets(device,
                                   INFO(DescriptorSetAllocate, DESCRIPTOR_SET_ALLOCATE, .descriptorPool = pool,
                                        .descriptorSetCount = 1, .pSetLayouts = &layout),
                                   &set));
    VkWriteDescriptorSet write = {.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                  .dstSet = set,
                                  .dstBinding = SHADERGEN_NORMALIZE_BINDING_DATA,
                                  .descriptorCount = 1,
                                  .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                  .pBufferInfo = &(VkDescriptorBufferInfo){buffer, 0, VK_WHOLE_SIZE}};
    vkUpdateDescriptorSets(device, 1, &write, 0, NULL);
    return set;
}

static void dispatch_and_wait(VkDevice device, uint32_t family, const shadergen_pipeline *pipeline,
                              VkDescriptorSet set) {
    shadergen_normalize_push push = {.rows = ROWS};
    uint32_t groups[3];
    require(shadergen_workgroups(pipeline, ROWS, 1, 1, groups), "fitting the grid");

    VkQueue queue;
    VkCommandPool pool;
    VkCommandBuffer commands;
    VkMemoryBarrier to_host = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, VK_ACCESS_SHADER_WRITE_BIT,
                               VK_ACCESS_HOST_READ_BIT};
    vkGetDeviceQueue(device, family, 0, &queue);
    CHECK(vkCreateCommandPool(device, INFO(CommandPoolCreate, COMMAND_POOL_CREATE, .queueFamilyIndex = family), NULL,
                              &pool));
    CHECK(vkAllocateCommandBuffers(
        device, INFO(CommandBufferAllocate, COMMAND_BUFFER_ALLOCATE, .commandPool = pool, .commandBufferCount = 1),
        &commands));
    CHECK(vkBeginCommandBuffer(commands, INFO(CommandBufferBegin, COMMAND_BUFFER_BEGIN, .flags = 0)));
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline->pipeline);
    vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline->layout, 0, 1, &set, 0, NULL);
    vkCmdPushConstants(commands, pipeline->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof push, &push);
    vkCmdDispatch(commands, groups[0], groups[1], groups[2]);
    vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &to_host, 0,
                         NULL, 0, NULL);
    CHECK(vkEndCommandBuffer(commands));
    CHECK(vkQueueSubmit(queue, 1, INFO(Submit, SUBMIT, .commandBufferCount = 1, .pCommandBuffers = &commands),
                        VK_NULL_HANDLE));
    CHECK(vkQueueWaitIdle(queue));
    vkDestroyCommandPool(device, pool, NULL);
}

static void normalize_and_check(VkPhysicalDevice gpu, VkDevice device, uint32_t family,
                                const shadergen_pipeline *pipeline) {
    VkBuffer buffer;
    VkDescriptorPool pool;
    float (*data)[COLUMNS];
    CHECK(vkCreateBuffer(
        device,
        INFO(BufferCreate, BUFFER_CREATE, .size = ROWS * sizeof *data, .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT),
        NULL, &buffer));
    VkDeviceMemory memory = mappable_memory(gpu, device, buffer);
    CHECK(vkMapMemory(device, memory, 0, VK_WHOLE_SIZE, 0, (void **)&data));
    for (int row = 0; row < ROWS; ++row)
        for (int column = 0; column < COLUMNS; ++column) data[row][column] = (float)(row + column);
    const VkDescriptorPoolSize size = {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1};
    CHECK(vkCreateDescriptorPool(
        device,
        INFO(DescriptorPoolCreate, DESCRIPTOR_POOL_CREATE, .maxSets = 1, .poolSizeCount = 1, .pPoolSizes = &size), NULL,
        &pool));

    dispatch_and_wait(device, family, pipeline, set_for(device, pool, pipeline->set_layouts[0], buffer));

    for (int row = 0; row < ROWS; ++row)
        for (int column = 0; column < COLUMNS; ++column)
            require(data[row][column] == (float)(row + column) / (float)(row + COLUMNS - 1), "checking the result");
    vkDestroyDescriptorPool(device, pool, NULL);
    vkDestroyBuffer(device, buffer, NULL);
    vkFreeMemory(device, memory, NULL);
}

int main(void) {
    VkInstance instance;
    VkPhysicalDevice gpu;
    uint32_t gpus = 1;
    const VkApplicationInfo *application = INFO(Application, APPLICATION, .apiVersion = VK_API_VERSION_1_3);
    CHECK(vkCreateInstance(INFO(InstanceCreate, INSTANCE_CREATE, .pApplicationInfo = application), NULL, &instance));
    CHECK(vkEnumeratePhysicalDevices(instance, &gpus, &gpu));
    require(gpus > 0, "finding a device");
    uint32_t family = compute_family(gpu);
    const VkDeviceQueueCreateInfo *queues = INFO(DeviceQueueCreate, DEVICE_QUEUE_CREATE, .queueFamilyIndex = family,
                                                 .queueCount = 1, .pQueuePriorities = &(float){1});
    VkDeviceCreateInfo *info =
        INFO(DeviceCreate, DEVICE_CREATE, .queueCreateInfoCount = 1, .pQueueCreateInfos = queues);

    VkDevice device;
    shadergen_device described;
    shadergen_features features;
    shadergen_pipeline pipeline;
    CHECK(shadergen_describe(vkGetInstanceProcAddr, instance, gpu, &described));
    const shadergen_variant *variant = shadergen_select_normalize(&described, SHADERGEN_NORMALIZE_DTYPE_F32, NULL);
    require(variant != NULL, "finding a variant that fits");
    CHECK(shadergen_enable(&described, &variant, 1, &features, info));
    CHECK(vkCreateDevice(gpu, info, NULL, &device));
    CHECK(shadergen_create_pipeline(&described, device, variant, NULL, &pipeline));

    normalize_and_check(gpu, device, family, &pipeline);
    printf("%s: all %d results are right\n", variant->name, ROWS * COLUMNS);

    shadergen_destroy_pipeline(&pipeline);
    vkDestroyDevice(device, NULL);
    vkDestroyInstance(instance, NULL);
    return 0;
}
