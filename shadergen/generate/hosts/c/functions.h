#define PREFIX_MAX_MATRICES 128
#define PREFIX_MAX_EXTENSIONS 512

typedef struct prefix_matrix {
    uint32_t m, n, k;
    uint32_t a, b, c, result; /* each a VkComponentTypeKHR */
} prefix_matrix;

/* What a physical device offers. It is plain data, which you may copy and share between threads. Lower a limit or
   the version, or take a size out of `subgroup_sizes`, and selection follows. */
typedef struct prefix_device {
    uint32_t vendor;
    uint32_t vulkan;         /* the version to go by, as VK_MAKE_API_VERSION gives it */
    uint32_t subgroup_size;  /* the default; 0 if unknown */
    uint32_t subgroup_sizes; /* all that it may run, or-ed together */
    uint32_t max_subgroups;  /* in a workgroup; 0 if unknown */
    uint32_t max_invocations, max_local_size[3], max_workgroups[3], max_shared_bytes;
    uint32_t matrix_count;
    prefix_matrix matrices[PREFIX_MAX_MATRICES];
    /* The rest is private. */
    int controls_compute, has_one_size, tuned_device;
    uint8_t has[PREFIX_WAY_COUNT];
    PFN_vkGetDeviceProcAddr get_device_proc_addr;
} prefix_device;

/* The instance must be for Vulkan 1.1 or later. If it is for an older version than `device->vulkan`, lower that. */
VkResult prefix_describe(PFN_vkGetInstanceProcAddr get_instance_proc_addr, VkInstance instance,
                         VkPhysicalDevice physical_device, prefix_device *device);

/* The first thing that the device lacks to run the variant with these constants, or NULL if it can run it. */
const char *prefix_unmet(const prefix_device *device, const shadergen_variant *variant,
                         const shadergen_constant *constants, size_t constant_count);

typedef struct prefix_structure {
    VkStructureType sType;
    void *pNext;
    uint32_t words[64];
} prefix_structure;

/* Holds what prefix_enable adds to a VkDeviceCreateInfo. It must stay where it is until the device is created. */
typedef struct prefix_features {
    VkPhysicalDeviceFeatures core;
    prefix_structure structures[PREFIX_STRUCTURE_COUNT];
    uint32_t structure_count;
    const char *extensions[PREFIX_MAX_EXTENSIONS];
} prefix_features;

/* Adds the variants' features and extensions to those that `info` has. If `variants` is NULL, it adds those of every
   variant that the device has them for. Where `info`'s chain has a struct for a feature, the flag is set there, so
   those structs must be writable. A variant that is NULL, or lacks a feature, gives VK_ERROR_FEATURE_NOT_PRESENT. */
VkResult prefix_enable(const prefix_device *device, const shadergen_variant *const *variants, size_t variant_count,
                       prefix_features *features, VkDeviceCreateInfo *info);

/* All zeros are the defaults. */
typedef struct prefix_pipeline_options {
    const shadergen_constant *constants;
    size_t constant_count;
    VkPipelineCache cache;
    VkPipelineCreateFlags flags;
    VkDescriptorSetLayoutCreateFlags set_layout_flags; /* such as that for push descriptors */
    uint32_t unsized_count;                            /* the descriptors in an array that the shader leaves unsized */
    VkPipelineLayout layout;                           /* your own; then none is made or destroyed */
    const VkAllocationCallbacks *allocator;
} prefix_pipeline_options;

typedef struct prefix_pipeline {
    const shadergen_variant *variant;
    VkPipeline pipeline;
    VkPipelineLayout layout;
    VkDescriptorSetLayout set_layouts[PREFIX_MAX_SETS];
    uint32_t set_count;
    uint32_t push_bytes; /* of the layout's range */
    /* The layout has all that the shader declares, unless that passes a limit of the device. Then this is 0, and you
       must leave out the bindings that are not `used`. */
    int has_unused;
    uint32_t local_size[3], tile[3]; /* with the constants applied */
    uint32_t subgroup_size;          /* 0 if it is left to the driver */
    /* The rest is private. */
    uint32_t max_workgroups[3];
    int owns_layout;
    VkDevice device;
    const VkAllocationCallbacks *allocator;
    PFN_vkGetDeviceProcAddr get_device_proc_addr;
} prefix_pipeline;

/* Makes a compute variant's layouts and pipeline. `logical_device` must have what prefix_enable gives for the variant,
   and `options` may be NULL. A variant that does not fit gives VK_ERROR_FEATURE_NOT_PRESENT; prefix_unmet says why. */
VkResult prefix_create_pipeline(const prefix_device *device, VkDevice logical_device, const shadergen_variant *variant,
                                const prefix_pipeline_options *options, prefix_pipeline *pipeline);

void prefix_destroy_pipeline(prefix_pipeline *pipeline);

/* The counts to give vkCmdDispatch for a grid of work items. Returns 0, and sets all three to 0, if they would pass
   the device's limits even when folded, or if the variant folds and z is more than 1. */
int prefix_workgroups(const prefix_pipeline *pipeline, uint64_t x, uint64_t y, uint64_t z, uint32_t workgroups[3]);
