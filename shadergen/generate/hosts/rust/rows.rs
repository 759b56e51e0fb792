// The rows of the tables.

#[derive(Clone, Copy, PartialEq)]
enum Source {
    Nowhere,
    CoreFeatures,
    Features,
    Properties,
    Limits,
}

/// One way to meet a need. A device has it if it has the version and the extension, and the word, masked, is at least
/// `least`. A word is a 32-bit member of the struct whose sType is `structure`, counted from the one after pNext.
struct Way {
    vulkan: u32,
    extension: &'static str,
    source: Source,
    structure: i32,
    word: usize,
    mask: u32,
    least: u32,
    /// The same feature in its version's struct, if it is in one.
    version_structure: i32,
    version_word: usize,
}

/// A device must have one of the ways. The first that it has is the one to enable.
struct Need {
    name: &'static str,
    ways: &'static [usize],
}

enum Op {
    Value,
    Constant,
    Add,
    Subtract,
    Multiply,
    Divide,
    ShiftLeft,
    ShiftRight,
    And,
    Or,
    Xor,
    Less,
    Select,
}

/// `a`, `b` and `c` are earlier steps. For a constant, `a` is its id and `value` the shader's default.
struct Step {
    op: Op,
    a: usize,
    b: usize,
    c: usize,
    value: u64,
}

#[derive(PartialEq)]
enum Use {
    A,
    B,
    Accumulator,
    Product,
}

/// Its shape and scope are steps.
struct Matrix {
    usage: Use,
    rows: usize,
    columns: usize,
    depth: usize,
    scope: usize,
    a: u32,
    b: u32,
    c: u32,
    result: u32,
}

/// Each number is a step.
struct Sizes {
    steps: &'static [Step],
    matrices: &'static [Matrix],
    is_valid: usize,
    shared_bytes: usize,
    local_size: [usize; 3],
    tile: [usize; 3],
}

/// A specialization constant of a module.
#[derive(Clone)]
struct Declared {
    name: &'static str,
    id: u32,
    size: usize,
    bits: u64,
    is_set: bool,
    is_fixed: bool,
}

struct Slot {
    set: u32,
    binding: u32,
    /// -1 if unknown.
    descriptor_type: i32,
    /// 0 for an unsized array.
    descriptor_count: u32,
    is_used: bool,
}

/// What the table of variants lacks.
struct Row {
    needs: &'static [Need],
    /// Enabled where the device has them.
    wishes: &'static [Need],
    /// Of a layout that also has what the module never uses.
    unused_needs: &'static [Need],
    sizes: Sizes,
    constants: &'static [Declared],
    slots: &'static [Slot],
    push_bytes: u32,
    /// The subgroup sizes that it is meant for, or-ed together; 0 for any.
    widths: u32,
    uses_push: bool,
    uses_subgroups: bool,
    is_robust: bool,
    is_compute: bool,
}

struct TunedDevice {
    name: &'static str,
    driver: &'static str,
}

const ANY: i32 = -1;

/// The first of a kernel's choices that matches gives the variants to try, best first.
struct Choice {
    request: &'static [i32],
    tuned_device: i32,
    vendor: i64,
    /// Empty for any.
    shape_class: &'static str,
    variants: &'static [usize],
}
