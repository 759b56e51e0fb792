/* Describing a physical device. */

struct Queries {
    VkPhysicalDevice physical_device;
    PFN_vkGetPhysicalDeviceFeatures2 get_features;
    PFN_vkGetPhysicalDeviceProperties2 get_properties;
    VkPhysicalDeviceProperties properties;
    VkPhysicalDeviceFeatures features;
    VkExtensionProperties *extensions;
    uint32_t extension_count;
};

struct DriverProperties {
    VkStructureType sType;
    void *pNext;
    uint32_t id;
    char name[256], info[256];
    uint8_t conformance[4];
};

struct MatrixProperties {
    VkStructureType sType;
    void *pNext;
    prefix_matrix matrix;
    uint32_t saturates, scope;
};

typedef VkResult(VKAPI_PTR *GetMatrices)(VkPhysicalDevice, uint32_t *, struct MatrixProperties *);

/* The index of the first of its ways that the device has, or -1. */
static int way_to_meet(const prefix_device *device, const struct Need *need) {
    for (size_t i = 0; i < need->way_count; ++i)
        if (device->has[need->ways[i]] && WAYS[need->ways[i]].vulkan <= device->vulkan) return (int)need->ways[i];
    return -1;
}

static int meets(const prefix_device *device, const struct Need *need) { return way_to_meet(device, need) >= 0; }

static int can_require_size(const prefix_device *device) {
    return device->controls_compute && meets(device, &SIZE_CONTROL) && meets(device, &FULL_SUBGROUPS);
}

/* Intel's drivers report their largest subgroup size, and pick one for each shader. */
static int runs_its_size(const prefix_device *device) { return device->vendor && device->vendor != VENDOR_INTEL; }

static prefix_structure empty_structure(uint32_t type) {
    prefix_structure structure;
    memset(&structure, 0, sizeof structure);
    structure.sType = (VkStructureType)type;
    return structure;
}

static void query_properties(const struct Queries *queries, void *structure) {
    VkPhysicalDeviceProperties2 all;
    memset(&all, 0, sizeof all);
    all.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2;
    all.pNext = structure;
    queries->get_properties(queries->physical_device, &all);
}

static void query_features(const struct Queries *queries, void *structure) {
    VkPhysicalDeviceFeatures2 all;
    memset(&all, 0, sizeof all);
    all.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2;
    all.pNext = structure;
    queries->get_features(queries->physical_device, &all);
}

static int offers_extension(const struct Queries *queries, const char *name) {
    for (uint32_t i = 0; i < queries->extension_count; ++i)
        if (strcmp(queries->extensions[i].extensionName, name) == 0) return 1;
    return 0;
}

static int has_way(const struct Queries *queries, uint32_t vulkan, const struct Way *way) {
    prefix_structure structure = empty_structure(way->structure);
    if (way->vulkan > vulkan || (way->structure && vulkan < VULKAN_1_1)) return 0;
    if (*way->extension && !offers_extension(queries, way->extension)) return 0;
    switch (way->source) {
    case SOURCE_NOWHERE: return 1;
    case SOURCE_CORE_FEATURES: memcpy(structure.words, &queries->features, sizeof queries->features); break;
    case SOURCE_FEATURES: query_features(queries, &structure); break;
    case SOURCE_PROPERTIES: query_properties(queries, &structure); break;
    case SOURCE_LIMITS: copy_limits(&queries->properties.limits, structure.words); break;
    }
    return (structure.words[way->word] & way->mask) >= way->least;
}

static void describe_limits(const VkPhysicalDeviceLimits *limits, prefix_device *device) {
    device->max_invocations = limits->maxComputeWorkGroupInvocations;
    device->max_shared_bytes = limits->maxComputeSharedMemorySize;
    memcpy(device->max_local_size, limits->maxComputeWorkGroupSize, sizeof device->max_local_size);
    memcpy(device->max_workgroups, limits->maxComputeWorkGroupCount, sizeof device->max_workgroups);
}

static void describe_subgroups(const struct Queries *queries, prefix_device *device) {
    prefix_structure plain = empty_structure(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES);
    prefix_structure control = empty_structure(TYPE_SUBGROUP_SIZE_CONTROL_PROPERTIES);
    query_properties(queries, &plain);
    if (meets(device, &SIZE_PROPERTIES)) query_properties(queries, &control);
    uint32_t least = control.words[0], most = control.words[1], stages = control.words[3];
    if (!(least && most) && runs_its_size(device) && !meets(device, &SIZE_CONTROL)) least = most = plain.words[0];
    for (uint32_t size = 1; size <= 128; size *= 2)
        if (least <= size && size <= most) device->subgroup_sizes |= size;
    device->subgroup_size = plain.words[0] ? plain.words[0] : most;
    device->max_subgroups = control.words[2];
    device->has_one_size = least && least == most;
    device->controls_compute = device->subgroup_sizes && (stages & VK_SHADER_STAGE_COMPUTE_BIT);
}

static VkResult describe_matrices(GetMatrices get_matrices, VkPhysicalDevice physical_device, prefix_device *device) {
    struct MatrixProperties offered[PREFIX_MAX_MATRICES];
    uint32_t count = PREFIX_MAX_MATRICES;
    memset(offered, 0, sizeof offered);
    for (uint32_t i = 0; i < count; ++i) offered[i].sType = (VkStructureType)TYPE_COOPERATIVE_MATRIX_PROPERTIES;
    VkResult result = get_matrices(physical_device, &count, offered);
    if (result < 0) return result;
    for (uint32_t i = 0; i < count; ++i)
        if (offered[i].scope == SUBGROUP_SCOPE) device->matrices[device->matrix_count++] = offered[i].matrix;
    return VK_SUCCESS;
}

/* Tuning results hold for one device with one version of its driver. */
static int find_tuned_device(const struct Queries *queries, const prefix_device *device) {
    struct DriverProperties named;
    char driver[sizeof named.name + sizeof named.info + 2];
    snprintf(driver, sizeof driver, "%lu", (unsigned long)queries->properties.driverVersion);
    if (meets(device, &DRIVER_PROPERTIES)) {
        memset(&named, 0, sizeof named);
        named.sType = (VkStructureType)TYPE_DRIVER_PROPERTIES;
        query_properties(queries, &named);
        snprintf(driver, sizeof driver, "%s %s", named.name, named.info);
    }
    for (size_t i = 0; i < TUNED.count; ++i)
        if (!strcmp(TUNED.devices[i].name, queries->properties.deviceName) && !strcmp(TUNED.devices[i].driver, driver))
            return (int)i;
    return ANY;
}

static VkResult list_extensions(PFN_vkEnumerateDeviceExtensionProperties list, struct Queries *queries) {
    VkResult result = list(queries->physical_device, NULL, &queries->extension_count, NULL);
    if (result < 0 || !queries->extension_count) return result;
    queries->extensions = (VkExtensionProperties *)calloc(queries->extension_count, sizeof *queries->extensions);
    if (!queries->extensions) return VK_ERROR_OUT_OF_HOST_MEMORY;
    return list(queries->physical_device, NULL, &queries->extension_count, queries->extensions);
}

#define INSTANCE_FUNCTION(name) ((PFN_##name)get_instance_proc_addr(instance, #name))

VkResult prefix_describe(PFN_vkGetInstanceProcAddr get_instance_proc_addr, VkInstance instance,
                         VkPhysicalDevice physical_device, prefix_device *device) {
    struct Queries queries;
    memset(&queries, 0, sizeof queries);
    memset(device, 0, sizeof *device);
    device->tuned_device = ANY;
    device->get_device_proc_addr = INSTANCE_FUNCTION(vkGetDeviceProcAddr);
    queries.physical_device = physical_device;
    queries.get_features = INSTANCE_FUNCTION(vkGetPhysicalDeviceFeatures2);
    queries.get_properties = INSTANCE_FUNCTION(vkGetPhysicalDeviceProperties2);
    if (!queries.get_features || !queries.get_properties) return VK_ERROR_INCOMPATIBLE_DRIVER;
    INSTANCE_FUNCTION(vkGetPhysicalDeviceProperties)(physical_device, &queries.properties);
    INSTANCE_FUNCTION(vkGetPhysicalDeviceFeatures)(physical_device, &queries.features);
    device->vendor = queries.properties.vendorID;
    device->vulkan = queries.properties.apiVersion & ~0xFFFu;
    if (device->vulkan > VULKAN_1_3) device->vulkan = VULKAN_1_3;
    describe_limits(&queries.properties.limits, device);

    VkResult result = list_extensions(INSTANCE_FUNCTION(vkEnumerateDeviceExtensionProperties), &queries);
    for (size_t i = 0; result >= 0 && i < PREFIX_WAY_COUNT; ++i)
        device->has[i] = (uint8_t)has_way(&queries, device->vulkan, &WAYS[i]);
    free(queries.extensions);
    if (result < 0) return result;
    if (device->vulkan < VULKAN_1_1) return VK_SUCCESS;

    describe_subgroups(&queries, device);
    device->tuned_device = find_tuned_device(&queries, device);
    PFN_vkVoidFunction matrices = get_instance_proc_addr(instance, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
    if (!matrices || !meets(device, &COOPERATIVE_MATRICES)) return VK_SUCCESS;
    return describe_matrices((GetMatrices)matrices, physical_device, device);
}

#undef INSTANCE_FUNCTION
