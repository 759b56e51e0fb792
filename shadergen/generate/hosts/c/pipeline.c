/* Making a pipeline, and sizing its dispatches. */

#define DEVICE_FUNCTION(name) ((PFN_##name)p->get_device_proc_addr(p->device, #name))

static int can_run_at(const prefix_device *device, const struct Specialized *s, uint32_t size) {
    return (size & device->subgroup_sizes) && (!s->row->widths || (size & s->row->widths)) &&
           (!device->max_subgroups || invocations(s) <= (uint64_t)device->max_subgroups * size);
}

/* A variant that uses subgroups and assumes no size still gets full ones: of the default size, or else the largest. */
static uint32_t subgroup_size_for(const prefix_device *device, const struct Specialized *s) {
    const uint32_t sizes[] = {device->subgroup_size, 128, 64, 32, 16, 8, 4, 2, 1};
    uint32_t first = 0;
    if (s->variant->wave || !s->row->uses_subgroups || !(device->has_one_size || can_require_size(device)))
        return s->variant->wave;
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; ++i) {
        if (!can_run_at(device, s, sizes[i])) continue;
        if (s->local_size[0] % sizes[i] == 0) return sizes[i];
        if (!first) first = sizes[i];
    }
    return s->row->widths ? first : 0;
}

static VkResult create_set_layout(const struct Row *row, const prefix_pipeline_options *options, prefix_pipeline *p) {
    VkDescriptorSetLayoutBinding bindings[MAX_SLOTS];
    VkDescriptorSetLayoutCreateInfo info = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO, NULL, 0, 0, bindings};
    for (size_t i = 0; i < row->slot_count; ++i) {
        const struct Slot *slot = &row->slots[i];
        if (slot->set != p->set_count || !(slot->is_used || p->has_unused)) continue;
        uint32_t count = slot->descriptor_count ? slot->descriptor_count : options->unsized_count;
        if (slot->descriptor_type < 0 || (slot->is_used && !count)) return VK_ERROR_INITIALIZATION_FAILED;
        const VkDescriptorSetLayoutBinding binding = {slot->binding, (VkDescriptorType)slot->descriptor_type, count,
                                                      VK_SHADER_STAGE_COMPUTE_BIT, NULL};
        bindings[info.bindingCount++] = binding;
    }
    info.flags = info.bindingCount ? options->set_layout_flags : 0;
    VkDescriptorSetLayout layout;
    VkResult result = DEVICE_FUNCTION(vkCreateDescriptorSetLayout)(p->device, &info, p->allocator, &layout);
    if (result == VK_SUCCESS) p->set_layouts[p->set_count++] = layout;
    return result;
}

static VkResult create_layout(const struct Row *row, const prefix_pipeline_options *options, prefix_pipeline *p) {
    for (size_t i = 0; i < row->slot_count; ++i) {
        while ((row->slots[i].is_used || p->has_unused) && p->set_count <= row->slots[i].set) {
            VkResult result = create_set_layout(row, options, p);
            if (result != VK_SUCCESS) return result;
        }
    }
    const VkPushConstantRange range = {VK_SHADER_STAGE_COMPUTE_BIT, 0, p->push_bytes};
    const VkPipelineLayoutCreateInfo info = {
        VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO, NULL, 0, p->set_count, p->set_layouts, range.size > 0, &range};
    VkResult result = DEVICE_FUNCTION(vkCreatePipelineLayout)(p->device, &info, p->allocator, &p->layout);
    p->owns_layout = result == VK_SUCCESS;
    return result;
}

static VkResult create_stage(const prefix_device *device, const struct Specialized *s, VkShaderModule module,
                             const prefix_pipeline_options *options, prefix_pipeline *p) {
    VkSpecializationMapEntry entries[MAX_CONSTANTS];
    uint64_t data[MAX_CONSTANTS];
    VkSpecializationInfo constants = {0, entries, 0, data};
    for (size_t i = 0; i < s->row->constant_count; ++i) {
        if (!s->constants[i].is_set) continue;
        const VkSpecializationMapEntry entry = {s->constants[i].id, (uint32_t)constants.dataSize, s->constants[i].size};
        entries[constants.mapEntryCount] = entry;
        data[constants.mapEntryCount++] = s->constants[i].bits;
        constants.dataSize += sizeof *data;
    }
    prefix_structure size = empty_structure(TYPE_REQUIRED_SUBGROUP_SIZE);
    prefix_structure robustness = empty_structure(TYPE_PIPELINE_ROBUSTNESS);
    size.words[0] = p->subgroup_size;
    robustness.words[0] = robustness.words[1] = ROBUST_BUFFER_ACCESS; /* for storage and uniform buffers */

    VkComputePipelineCreateInfo info;
    memset(&info, 0, sizeof info);
    info.sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO;
    if (s->row->is_robust && meets(device, &PIPELINE_ROBUSTNESS)) info.pNext = &robustness;
    info.flags = options->flags;
    info.layout = p->layout;
    info.basePipelineIndex = -1;
    info.stage.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO;
    if (p->subgroup_size && can_require_size(device)) info.stage.pNext = &size;
    if (p->subgroup_size && s->local_size[0] % p->subgroup_size == 0 && meets(device, &FULL_SUBGROUPS))
        info.stage.flags = REQUIRE_FULL_SUBGROUPS;
    info.stage.stage = VK_SHADER_STAGE_COMPUTE_BIT;
    info.stage.module = module;
    info.stage.pName = s->variant->entry;
    info.stage.pSpecializationInfo = &constants;
    return DEVICE_FUNCTION(vkCreateComputePipelines)(p->device, options->cache, 1, &info, p->allocator, &p->pipeline);
}

static VkResult create_objects(const prefix_device *device, const struct Specialized *s,
                               const prefix_pipeline_options *options, prefix_pipeline *p) {
    const VkShaderModuleCreateInfo info = {VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, NULL, 0, s->variant->code_size,
                                           s->variant->code};
    VkShaderModule module;
    VkResult result = p->layout ? VK_SUCCESS : create_layout(s->row, options, p);
    if (result != VK_SUCCESS) return result;
    result = DEVICE_FUNCTION(vkCreateShaderModule)(p->device, &info, p->allocator, &module);
    if (result != VK_SUCCESS) return result;
    result = create_stage(device, s, module, options, p);
    DEVICE_FUNCTION(vkDestroyShaderModule)(p->device, module, p->allocator);
    return result;
}

VkResult prefix_create_pipeline(const prefix_device *device, VkDevice logical_device, const shadergen_variant *variant,
                                const prefix_pipeline_options *options, prefix_pipeline *p) {
    prefix_pipeline_options defaults;
    struct Specialized s;
    memset(&defaults, 0, sizeof defaults);
    memset(p, 0, sizeof *p);
    if (!options) options = &defaults;
    if (fit(device, variant, options->constants, options->constant_count, &s)) return VK_ERROR_FEATURE_NOT_PRESENT;
    if (!s.row->is_compute) return VK_ERROR_INITIALIZATION_FAILED;
    p->variant = variant;
    p->layout = options->layout;
    p->has_unused = !unmet_need(device, s.row->unused_needs, s.row->unused_need_count);
    p->push_bytes = s.row->uses_push || p->has_unused ? s.row->push_bytes : 0;
    p->subgroup_size = subgroup_size_for(device, &s);
    for (int axis = 0; axis < 3; ++axis) {
        p->local_size[axis] = s.local_size[axis];
        p->tile[axis] = (uint32_t)s.values[s.row->sizes.tile[axis]];
        p->max_workgroups[axis] = device->max_workgroups[axis];
    }
    p->device = logical_device;
    p->allocator = options->allocator;
    p->get_device_proc_addr = device->get_device_proc_addr;
    VkResult result = create_objects(device, &s, options, p);
    if (result != VK_SUCCESS) prefix_destroy_pipeline(p);
    return result;
}

void prefix_destroy_pipeline(prefix_pipeline *p) {
    if (p->pipeline) DEVICE_FUNCTION(vkDestroyPipeline)(p->device, p->pipeline, p->allocator);
    if (p->owns_layout) DEVICE_FUNCTION(vkDestroyPipelineLayout)(p->device, p->layout, p->allocator);
    for (uint32_t i = 0; i < p->set_count; ++i)
        DEVICE_FUNCTION(vkDestroyDescriptorSetLayout)(p->device, p->set_layouts[i], p->allocator);
    memset(p, 0, sizeof *p);
}

#undef DEVICE_FUNCTION

static uint64_t divide_up(uint64_t a, uint64_t b) { return a / b + (a % b != 0); }

int prefix_workgroups(const prefix_pipeline *p, uint64_t x, uint64_t y, uint64_t z, uint32_t workgroups[3]) {
    workgroups[0] = workgroups[1] = workgroups[2] = 0;
    if (!p->variant) return 0;
    if (!x || !y || !z) return 1;
    uint64_t groups[3] = {divide_up(x, p->tile[0]), divide_up(y, p->tile[1]), divide_up(z, p->tile[2])};
    const int fold = p->variant->fold;
    if (fold >= 0) { /* the fewest layers, evenly filled, leave less than one surplus group a layer */
        if (z != 1) return 0;
        groups[2] = divide_up(groups[fold], p->max_workgroups[fold]);
        groups[fold] = divide_up(groups[fold], groups[2]);
    }
    for (int axis = 0; axis < 3; ++axis)
        if (groups[axis] > p->max_workgroups[axis]) return 0;
    for (int axis = 0; axis < 3; ++axis) workgroups[axis] = (uint32_t)groups[axis];
    return 1;
}
