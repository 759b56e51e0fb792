/* Whether a variant fits, and choosing the best that does. */

/* A variant with the host's constants applied. */
struct Specialized {
    const shadergen_variant *variant;
    const struct Row *row;
    struct Declared constants[MAX_CONSTANTS];
    uint64_t values[MAX_STEPS];
    uint32_t local_size[3];
};

/* NULL unless the variant is one of this library's. */
static const struct Row *row_of(const shadergen_variant *variant) {
    return variant && prefix_find(variant->name) == variant ? &ROWS.rows[variant - prefix_variants] : NULL;
}

static int is_same_constant(const shadergen_constant *given, const struct Declared *declared) {
    if (given->name && *given->name && *declared->name) return strcmp(given->name, declared->name) == 0;
    return given->id == declared->id;
}

static int kernel_has_constant(const char *kernel, const shadergen_constant *given) {
    for (size_t v = 0; v < ROWS.count; ++v)
        if (strcmp(prefix_variants[v].kernel, kernel) == 0)
            for (size_t i = 0; i < ROWS.rows[v].constant_count; ++i)
                if (is_same_constant(given, &ROWS.rows[v].constants[i])) return 1;
    return 0;
}

/* This and the functions that follow give what is lacking, or NULL. */
static const char *set_constant(struct Specialized *s, const shadergen_constant *given) {
    for (size_t i = 0; i < s->row->constant_count; ++i) {
        struct Declared *declared = &s->constants[i];
        if (!is_same_constant(given, declared)) continue;
        if (given->size != declared->size) return "a constant of the size that the shader declares";
        uint64_t bits = given->bits & (UINT64_MAX >> (64 - 8 * declared->size));
        if (declared->is_fixed && bits != declared->bits) return "the value at which the kernel file fixes a constant";
        declared->bits = bits;
        declared->is_set = 1;
        return NULL;
    }
    return kernel_has_constant(s->variant->kernel, given) ? NULL : "a constant that the kernel has";
}

static uint64_t run_step(const struct Specialized *s, const struct Step *step) {
    if (step->op == OP_CONSTANT)
        for (size_t i = 0; i < s->row->constant_count; ++i)
            if (s->constants[i].id == step->a && s->constants[i].is_set) return s->constants[i].bits;
    if (step->op == OP_VALUE || step->op == OP_CONSTANT) return step->value;
    uint64_t a = s->values[step->a], b = s->values[step->b];
    if (step->op == OP_ADD) return a + b;
    if (step->op == OP_SUBTRACT) return a - b;
    if (step->op == OP_MULTIPLY) return a * b;
    if (step->op == OP_DIVIDE) return b ? a / b : 0;
    if (step->op == OP_SHIFT_LEFT) return b < 64 ? a << b : 0;
    if (step->op == OP_SHIFT_RIGHT) return b < 64 ? a >> b : 0;
    if (step->op == OP_AND) return a & b;
    if (step->op == OP_OR) return a | b;
    if (step->op == OP_XOR) return a ^ b;
    if (step->op == OP_LESS) return a < b;
    return a ? b : s->values[step->c];
}

static const char *specialize(struct Specialized *s, const shadergen_constant *constants, size_t constant_count) {
    const struct Sizes *sizes = &s->row->sizes;
    for (size_t i = 0; i < s->row->constant_count; ++i) s->constants[i] = s->row->constants[i];
    for (size_t i = 0; i < constant_count; ++i) {
        const char *lacking = set_constant(s, &constants[i]);
        if (lacking) return lacking;
    }
    for (size_t i = 0; i < sizes->step_count; ++i) s->values[i] = run_step(s, &sizes->steps[i]);
    for (int axis = 0; axis < 3; ++axis) s->local_size[axis] = (uint32_t)s->values[sizes->local_size[axis]];
    return s->values[sizes->is_valid] ? NULL : "constants that leave every size at least 1";
}

static const char *unmet_need(const prefix_device *device, const struct Need *needs, size_t count) {
    for (size_t i = 0; i < count; ++i)
        if (!meets(device, &needs[i])) return needs[i].name;
    return NULL;
}

static uint64_t invocations(const struct Specialized *s) {
    return (uint64_t)s->local_size[0] * s->local_size[1] * s->local_size[2];
}

static const char *unmet_limit(const prefix_device *device, const struct Specialized *s) {
    if (!s->row->is_compute) return NULL;
    for (int axis = 0; axis < 3; ++axis)
        if (s->local_size[axis] > device->max_local_size[axis]) return "a larger maxComputeWorkGroupSize";
    if (invocations(s) > device->max_invocations) return "a larger maxComputeWorkGroupInvocations";
    if (s->values[s->row->sizes.shared_bytes] > device->max_shared_bytes) return "a larger maxComputeSharedMemorySize";
    return NULL;
}

/* The subgroup sizes that a pipeline can count on. From SPIR-V 1.6, the size may vary unless one is required. */
static uint32_t guaranteed_sizes(const prefix_device *device, const shadergen_variant *variant) {
    if (device->has_one_size || can_require_size(device)) return device->subgroup_sizes;
    return runs_its_size(device) && variant->vulkan < VULKAN_1_3 ? device->subgroup_size & device->subgroup_sizes : 0;
}

static const char *unmet_subgroups(const prefix_device *device, const struct Specialized *s) {
    uint32_t sure = guaranteed_sizes(device, s->variant), possible = device->subgroup_sizes;
    uint32_t wave = s->variant->wave, widths = s->row->widths, x = s->local_size[0], smallest = sure & (0u - sure);
    if (wave && !(wave & sure)) return "the subgroup size that it assumes";
    if (widths && !(sure ? widths & sure : possible && !(possible & ~widths))) return "a subgroup size it is meant for";
    if (wave && x % wave) return "a local size x that is a multiple of its subgroup size";
    if (wave && can_require_size(device) && device->max_subgroups && invocations(s) / wave > device->max_subgroups)
        return "a larger maxComputeWorkgroupSubgroups";
    if (s->row->sizes.matrix_count && sure && x % smallest) return "a local size x of whole subgroups, for matrices";
    return NULL;
}

static int is_offered(const struct Matrix *wanted, const uint64_t *values, const prefix_matrix *offered) {
    uint64_t rows = values[wanted->rows], columns = values[wanted->columns];
    if (values[wanted->scope] != SUBGROUP_SCOPE) return 0;
    if (wanted->usage == USE_A) return rows == offered->m && columns == offered->k && wanted->a == offered->a;
    if (wanted->usage == USE_B) return rows == offered->k && columns == offered->n && wanted->b == offered->b;
    if (rows != offered->m || columns != offered->n) return 0;
    if (wanted->usage == USE_ACCUMULATOR) return wanted->c == offered->c || wanted->result == offered->result;
    return values[wanted->depth] == offered->k && wanted->a == offered->a && wanted->b == offered->b &&
           wanted->c == offered->c && wanted->result == offered->result;
}

static const char *unmet_matrices(const prefix_device *device, const struct Specialized *s) {
    for (size_t i = 0; i < s->row->sizes.matrix_count; ++i) {
        const struct Matrix *wanted = &s->row->sizes.matrices[i];
        int found = !device->matrix_count && wanted->usage != USE_PRODUCT;
        for (uint32_t j = 0; j < device->matrix_count; ++j)
            found |= is_offered(wanted, s->values, &device->matrices[j]);
        if (!found) return "a cooperative matrix of its shape and types";
    }
    return NULL;
}

static const char *fit(const prefix_device *device, const shadergen_variant *variant,
                       const shadergen_constant *constants, size_t constant_count, struct Specialized *s) {
    s->variant = variant;
    s->row = row_of(variant);
    if (!s->row) return "a variant of this library";
    const char *lacking = unmet_need(device, s->row->needs, s->row->need_count);
    if (!lacking) lacking = specialize(s, constants, constant_count);
    if (!lacking) lacking = unmet_limit(device, s);
    if (!lacking) lacking = unmet_subgroups(device, s);
    return lacking ? lacking : unmet_matrices(device, s);
}

const char *prefix_unmet(const prefix_device *device, const shadergen_variant *variant,
                         const shadergen_constant *constants, size_t constant_count) {
    struct Specialized specialized;
    return fit(device, variant, constants, constant_count, &specialized);
}

static int matches(const struct Choice *choice, const prefix_device *device, const int32_t *request,
                   const char *shape_class) {
    for (size_t i = 0; i < choice->axis_count; ++i)
        if (choice->request[i] != ANY && choice->request[i] != request[i]) return 0;
    return (choice->tuned_device == ANY || choice->tuned_device == device->tuned_device) &&
           (choice->vendor == ANY || choice->vendor == device->vendor) &&
           (!*choice->shape_class || (shape_class && strcmp(choice->shape_class, shape_class) == 0));
}

static inline const shadergen_variant *choose(const struct Choice *choices, size_t choice_count,
                                              const prefix_device *device, const int32_t *request,
                                              const char *shape_class, const shadergen_constant *constants,
                                              size_t constant_count) {
    size_t at = 0;
    while (at < choice_count && !matches(&choices[at], device, request, shape_class)) ++at;
    for (size_t i = 0; at < choice_count && i < choices[at].variant_count; ++i) {
        const shadergen_variant *variant = &prefix_variants[choices[at].variants[i]];
        if (!prefix_unmet(device, variant, constants, constant_count)) return variant;
    }
    return NULL;
}
