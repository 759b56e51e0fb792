/* The rows of the tables. */

enum Source { SOURCE_NOWHERE, SOURCE_CORE_FEATURES, SOURCE_FEATURES, SOURCE_PROPERTIES, SOURCE_LIMITS };

/* One way to meet a need. A device has it if it has the version and the extension, and the word, masked, is at least
   `least`. A word is a 32-bit member of the struct whose sType is `structure`, counted from the one after pNext. */
struct Way {
    uint32_t vulkan;
    const char *extension;
    enum Source source;
    uint32_t structure, word, mask, least;
    uint32_t version_structure, version_word; /* the same feature in its version's struct, if it is in one */
};

/* A device must have one of the ways. The first that it has is the one to enable. */
struct Need {
    const char *name;
    const uint32_t *ways;
    size_t way_count;
};

enum Op {
    OP_VALUE,
    OP_CONSTANT,
    OP_ADD,
    OP_SUBTRACT,
    OP_MULTIPLY,
    OP_DIVIDE,
    OP_SHIFT_LEFT,
    OP_SHIFT_RIGHT,
    OP_AND,
    OP_OR,
    OP_XOR,
    OP_LESS,
    OP_SELECT
};

/* `a`, `b` and `c` are earlier steps. For a constant, `a` is its id and `value` the shader's default. */
struct Step {
    enum Op op;
    uint32_t a, b, c;
    uint64_t value;
};

enum Use { USE_A, USE_B, USE_ACCUMULATOR, USE_PRODUCT };

struct Matrix {
    enum Use usage;
    uint32_t rows, columns, depth, scope; /* steps */
    uint32_t a, b, c, result;
};

struct Sizes {
    const struct Step *steps;
    size_t step_count;
    const struct Matrix *matrices;
    size_t matrix_count;
    uint32_t is_valid, shared_bytes, local_size[3], tile[3]; /* steps */
};

/* A specialization constant of a module. */
struct Declared {
    const char *name;
    uint32_t id, size;
    uint64_t bits;
    int is_set, is_fixed;
};

struct Slot {
    uint32_t set, binding;
    int32_t descriptor_type;   /* -1 if unknown */
    uint32_t descriptor_count; /* 0 for an unsized array */
    int is_used;
};

/* What the table of variants lacks. */
struct Row {
    const struct Need *needs;
    size_t need_count;
    const struct Need *wishes; /* enabled where the device has them */
    size_t wish_count;
    const struct Need *unused_needs; /* of a layout that also has what the module never uses */
    size_t unused_need_count;
    struct Sizes sizes;
    const struct Declared *constants;
    size_t constant_count;
    const struct Slot *slots;
    size_t slot_count;
    uint32_t push_bytes;
    uint32_t widths; /* the subgroup sizes that it is meant for, or-ed together; 0 for any */
    int uses_push, uses_subgroups, is_robust, is_compute;
};

struct TunedDevice {
    const char *name, *driver;
};

enum { ANY = -1, VENDOR_INTEL = 0x8086 };

/* The first of a kernel's choices that matches gives the variants to try, best first. */
struct Choice {
    const int32_t *request;
    size_t axis_count;
    int tuned_device;
    int64_t vendor;
    const char *shape_class; /* empty for any */
    const uint32_t *variants;
    size_t variant_count;
};

/* Vulkan's values that the headers of version 1.1 lack. */
enum {
    VULKAN_1_1 = 1 << 22 | 1 << 12,
    VULKAN_1_3 = 1 << 22 | 3 << 12,
    TYPE_DRIVER_PROPERTIES = 1000196000,
    TYPE_SUBGROUP_SIZE_CONTROL_PROPERTIES = 1000225000,
    TYPE_REQUIRED_SUBGROUP_SIZE = 1000225001,
    TYPE_PIPELINE_ROBUSTNESS = 1000068000,
    TYPE_COOPERATIVE_MATRIX_PROPERTIES = 1000506001,
    REQUIRE_FULL_SUBGROUPS = 2,
    ROBUST_BUFFER_ACCESS = 2,
    SUBGROUP_SCOPE = 3
};
