/* Adding features and extensions to a VkDeviceCreateInfo. */

static void want(const prefix_device *device, const struct Need *needs, size_t count, uint8_t *wanted) {
    for (size_t i = 0; i < count; ++i)
        if (meets(device, &needs[i])) wanted[way_to_meet(device, &needs[i])] = 1;
}

/* The words of the struct of that type in the chain, or NULL. The chain holds structs of many types, so it is read
   as bytes. */
static char *find_words(const VkDeviceCreateInfo *info, uint32_t type) {
    char *link;
    memcpy(&link, &info->pNext, sizeof link);
    while (link) {
        VkBaseOutStructure head;
        memcpy(&head, link, sizeof head);
        if (type && (uint32_t)head.sType == type) return link + sizeof head;
        link = (char *)head.pNext;
    }
    return NULL;
}

static void set_flag(char *words, uint32_t word) {
    const VkBool32 on = VK_TRUE;
    memcpy(words + word * sizeof on, &on, sizeof on);
}

static void enable_core_feature(uint32_t word, prefix_features *features, VkDeviceCreateInfo *info) {
    char *words = find_words(info, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2);
    if (!words) {
        if (info->pEnabledFeatures) features->core = *info->pEnabledFeatures;
        info->pEnabledFeatures = &features->core;
        words = (char *)&features->core;
    }
    set_flag(words, word);
}

static void enable_feature(const struct Way *way, prefix_features *features, VkDeviceCreateInfo *info) {
    char *version_words = find_words(info, way->version_structure);
    if (version_words) {
        set_flag(version_words, way->version_word);
        return;
    }
    if (!find_words(info, way->structure)) {
        prefix_structure *added = &features->structures[features->structure_count++];
        *added = empty_structure(way->structure);
        memcpy(&added->pNext, &info->pNext, sizeof added->pNext);
        info->pNext = added;
    }
    set_flag(find_words(info, way->structure), way->word);
}

static void enable_extension(const char *name, prefix_features *features, VkDeviceCreateInfo *info) {
    for (uint32_t i = 0; i < info->enabledExtensionCount; ++i)
        if (strcmp(features->extensions[i], name) == 0) return;
    features->extensions[info->enabledExtensionCount++] = name;
}

VkResult prefix_enable(const prefix_device *device, const shadergen_variant *const *variants, size_t variant_count,
                       prefix_features *features, VkDeviceCreateInfo *info) {
    uint8_t wanted[PREFIX_WAY_COUNT] = {0};
    for (size_t i = 0; i < (variants ? variant_count : ROWS.count); ++i) {
        const struct Row *row = variants ? row_of(variants[i]) : &ROWS.rows[i];
        if (row && !unmet_need(device, row->needs, row->need_count)) {
            want(device, row->needs, row->need_count, wanted);
            want(device, row->wishes, row->wish_count, wanted);
        } else if (variants) {
            return VK_ERROR_FEATURE_NOT_PRESENT;
        }
    }
    uint32_t most_extensions = info->enabledExtensionCount;
    for (size_t i = 0; i < PREFIX_WAY_COUNT; ++i) most_extensions += wanted[i];
    if (most_extensions > PREFIX_MAX_EXTENSIONS) return VK_ERROR_TOO_MANY_OBJECTS;

    if (info->ppEnabledExtensionNames != features->extensions) { /* otherwise this adds to an earlier call */
        memset(features, 0, sizeof *features);
        for (uint32_t i = 0; i < info->enabledExtensionCount; ++i)
            features->extensions[i] = info->ppEnabledExtensionNames[i];
        info->ppEnabledExtensionNames = features->extensions;
    }
    for (size_t i = 0; i < PREFIX_WAY_COUNT; ++i) {
        if (!wanted[i]) continue;
        if (*WAYS[i].extension) enable_extension(WAYS[i].extension, features, info);
        if (WAYS[i].source == SOURCE_CORE_FEATURES) enable_core_feature(WAYS[i].word, features, info);
        if (WAYS[i].source == SOURCE_FEATURES) enable_feature(&WAYS[i], features, info);
    }
    return VK_SUCCESS;
}
