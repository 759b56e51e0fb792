/* Answers the questions in a file, a line each, through the emitted code. probe.rs does the same.
   A question is: a verb, a request's number or a variant's name, a shape class, a grid, and constants. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vulkan.h>

#include "shaders_vulkan.h"

static const shadergen_variant *select_for(int request, const shadergen_device *device, const char *shape_class,
                                           const shadergen_constant *constants, size_t count) {
    switch (request) {
#include "requests.h"
    }
    return NULL;
}

/* It has features of its own, in structs that must be shared. */
static VkDevice create_device(VkPhysicalDevice gpu, const shadergen_device *described) {
    VkPhysicalDeviceVulkan12Features own = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
                                            .timelineSemaphore = VK_TRUE};
    VkPhysicalDeviceFeatures2 all = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, .pNext = &own};
    VkDeviceQueueCreateInfo queue = {
        .sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, .queueCount = 1, .pQueuePriorities = &(float){1}};
    VkDeviceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                               .pNext = described->vulkan >= VK_API_VERSION_1_2 ? &all : NULL,
                               .queueCreateInfoCount = 1,
                               .pQueueCreateInfos = &queue};
    shadergen_features features;
    VkDevice device;
    for (int twice = 0; twice < 2; ++twice)
        if (shadergen_enable(described, NULL, 0, &features, &info)) exit(1);
    if (vkCreateDevice(gpu, &info, NULL, &device)) exit(1);
    return device;
}

static void print_pipeline(shadergen_pipeline *p, const uint64_t *grid) {
    uint32_t groups[3];
    printf("local [%u, %u, %u] size %u ", p->local_size[0], p->local_size[1], p->local_size[2], p->subgroup_size);
    if (shadergen_workgroups(p, grid[0], grid[1], grid[2], groups))
        printf("groups [%u, %u, %u]\n", groups[0], groups[1], groups[2]);
    else
        puts("groups none");
    shadergen_destroy_pipeline(p);
}

int main(int argc, char **argv) {
    VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .apiVersion = VK_API_VERSION_1_3};
    VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application};
    VkInstance instance;
    VkPhysicalDevice gpu;
    shadergen_device described;
    if (argc < 2 || vkCreateInstance(&info, NULL, &instance)) return 1;
    if (vkEnumeratePhysicalDevices(instance, &(uint32_t){1}, &gpu) < 0) return 1;
    if (shadergen_describe(vkGetInstanceProcAddr, instance, gpu, &described)) return 1;
    if (argc == 4) { /* a version, and the subgroup sizes to keep */
        described.vulkan = VK_MAKE_API_VERSION(0, 1, atoi(argv[2]), 0);
        described.subgroup_sizes &= (uint32_t)atoi(argv[3]);
    }
    VkDevice device = create_device(gpu, &described);

    FILE *file = fopen(argv[1], "r");
    char verb[16], subject[256], shape_class[64];
    uint64_t grid[3];
    size_t count;
    while (fscanf(file, "%15s %255s %63s %" SCNu64 " %" SCNu64 " %" SCNu64 " %zu", verb, subject, shape_class, &grid[0],
                  &grid[1], &grid[2], &count) == 7) {
        shadergen_constant constants[32] = {{0}};
        for (shadergen_constant *c = constants; c < constants + count; ++c)
            if (fscanf(file, "%u %u %" SCNu64, &c->id, &c->size, &c->bits) != 3) return 1;
        const shadergen_pipeline_options options = {.constants = constants, .constant_count = count};
        const shadergen_variant *variant = shadergen_find(subject);
        shadergen_pipeline pipeline;
        printf("answer ");
        if (!strcmp(verb, "select")) {
            variant = select_for(atoi(subject), &described, *shape_class == '-' ? NULL : shape_class, constants, count);
            puts(variant ? variant->name : "none");
        } else if (!strcmp(verb, "fit")) {
            puts(shadergen_unmet(&described, variant, constants, count) ? "none" : variant->name);
        } else if (shadergen_create_pipeline(&described, device, variant, &options, &pipeline)) {
            puts("none");
        } else {
            print_pipeline(&pipeline, grid);
        }
    }
    fclose(file);
    vkDestroyDevice(device, NULL);
    vkDestroyInstance(instance, NULL);
    return 0;
}
