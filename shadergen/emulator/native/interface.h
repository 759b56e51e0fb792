// What Python hands to the interpreter, and what it gets back. `_interface.py` mirrors this file.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
typedef int32_t i32;
typedef int64_t i64;

#define NONE UINT32_MAX

// `words` holds the registers of the results, those of the operands, and then any literals.
typedef struct {
    u32 operation, length, site, result_count, operand_count;
    u32 words[];
} Instruction;

// A target of NONE ends the invocation. Moves are pairs of registers, destination first; they carry out phis.
typedef struct {
    u32 target, first_move, move_count;
} Edge;

enum { STARTS_WITH_BARRIER = 1, MAY_WAIT = 2 };

// Blocks are in structured order, so running the earliest one that has lanes waiting reconverges them at once.
typedef struct {
    u32 start, body, end; // the instructions before `body` run only for lanes that came by an undefined branch
    u32 steps;            // the SPIR-V instructions that it stands for
    u32 site, branch_site, flags;
    u32 condition; // NONE if `taken` is the only edge
    u32 rejoin;    // where the two arms meet again, if they only compute; else NONE
    Edge taken, other;
} Block;

typedef enum { BUFFERS, SHARED, IMAGES, STORAGES, READ_ONLY = STORAGES } Storage;
typedef enum { INVOCATION, SUBGROUP, WORKGROUP, DEVICE, SCOPES } Scope;
typedef enum { WRITE, READ, ATOMIC_WRITE, ATOMIC_READ, NARROW_WRITE, NARROW_READ, ACCESS_KINDS } AccessKind;

// Memory semantics. The lowest bits name storages.
enum { ACQUIRE = 8, RELEASE = 16, MAKE_AVAILABLE = 32, MAKE_VISIBLE = 64 };

enum { IS_PRIVATE = 1, IS_GUESS = 2, IS_MATRIX = 4, IS_POLLED = 8, IS_DENSE = 16 };

// The length of a level whose index may be negative, as it steps from an address. A runtime array's length is 0.
#define UNBOUNDED NONE

// The literals of an instruction that reaches memory. Its operands start with a region and an index for each level.
typedef struct {
    u32 number, storage, kind, flags;
    u32 scope; // of an atomic; else that to which it is made available or visible
    u32 base, extent, alignment, level_count, part_count;
    u32 words[]; // a stride and a length for each level, then an offset and a size for each register
} Access;

// What a program uses. The race checker spares itself the work that no instruction calls for.
enum {
    FINE_ORDERING = 1,   // invocations are ordered by more than whole workgroups' barriers
    CROSSES_GROUPS = 2,  // one workgroup may release to another
    NEEDS_CHAINS = 4,    // an access counts on a fence to make it available or visible
    OLD_MEMORY_MODEL = 8 // GLSL450
};

typedef struct {
    const u32 *code, *moves, *constants, *tables;
    const Block *blocks; // block 0 runs once, and computes what all workgroups have in common
    u32 block_count, constant_count, register_count, access_count, matrix_words;
    u32 invocations, width;
    u32 storages, uses;
    u32 flushed, watched; // float widths, in bytes, whose denormals are flushed or are noted
    u32 reverses;         // workgroups and the lanes of an atomic take their turns backwards
} Program;

enum {
    IS_READ = 1,
    IS_WRITTEN = 2,
    IS_SHARED = 4,
    IS_ZEROED = 8,
    IS_ADDRESSED = 16,  // these come last, in the order of their addresses
    IS_BLANK = 32,      // the interpreter sets this if a sample of its bytes were all unwritten at the start
    EXCUSES_READS = 64, // a stray read is no fault
    EXCUSES_ALL = 128,  // nor is a stray write, and a stray read gives zero
};

// A shared variable, a descriptor, or a buffer that has an address. Region 0 is empty, and stands for none.
typedef struct {
    u8 *data, *defined;
    u64 size;
    u32 flags;
    u32 grain;        // the smallest access to it, in bytes
    u32 number;       // the high bits of its address; or, of shared variables, the same for those that overlay
    u32 first, count; // the regions of an array of descriptors
    u32 texture;
    u32 descriptor; // the first region that has the same one, or 0
} Binding;

typedef enum { FLOAT, UNSIGNED, SIGNED, UNORM, SNORM } Encoding;
typedef enum { REPEAT, MIRRORED_REPEAT, CLAMP_TO_EDGE, CLAMP_TO_BORDER, MIRROR_CLAMP_TO_EDGE } AddressMode;

// An image's format and size, and a sampler.
typedef struct {
    u32 encoding, channel_size, channels, extent[3];
    u32 swizzle[4]; // 4 and 5 give 0 and 1
    u32 is_linear, is_normalized, address_modes[3];
    float border[4];
} Texture;

enum { CHECKS = 1, FOOTPRINTS = 2, MAY_SHARE = 4 };

typedef struct {
    u64 step_limit;
    u32 groups[3], base[3];
    u32 options, binding_count;
    u32 batch; // how many workgroups run side by side, as if they were one
} Settings;

typedef enum {
    STRAY,            // values: the offset in two words, then the indices
    STRAY_TEXEL,      // values: the coordinates and the mip level
    STRAY_DESCRIPTOR, // values: the index
    MISALIGNED,       // detail: 1 for a matrix's stride; values: the offset, the alignment
    RACE,             // detail: a Reason; values: the offset, this AccessKind, the other
    DECIDES,          // detail: the origins
    DECIDES_SWAP,     // the same, for a compare-and-swap
    STORES_UNDEFINED, // detail: the origins
    PARTIAL_BARRIER,  // values: how many arrived
    PARTIAL_SUBGROUP, // detail: 1 if the subgroup is not full
    VARYING_OPERANDS,
    ENDLESS,
    WAITS_IN_SUBGROUP,
    CONDITION, // that of a `report` instruction held
    DENORMAL,
} FaultKind;

typedef enum {
    ORDERED,
    UNORDERED,
    UNNAMED_STORAGE, // a barrier lies between the two, but it does not order this storage
    PRIVATE,         // they are in order, but one of them is a private access
    NOT_COHERENT,    // they are in order, but the write was not made available, or not visible
    NARROW_SCOPE,    // both are atomic
    FIRST_GUESS,     // the plain read that a compare-and-swap then checks
    RESET,           // the last to update a counter stores to it
    SAME_VALUE,
    MATRIX_OWNER, // only a driver's choice of which lane holds an element would order them
} Reason;

enum { FAULT_VALUES = 10 };

// The first example of a fault. Those with the same first five fields count as one.
typedef struct {
    u32 kind, site, other_site, region, detail;
    u32 position; // of the instruction in the code
    u32 group, lane, other_group, other_lane;
    u32 values[FAULT_VALUES];
} Fault;

// Why a value is undefined. Translation numbers further causes from CAUSES on.
enum {
    UNWRITTEN_LOCAL,
    UNWRITTEN_MEMORY,
    LANE_OUTSIDE,
    LANE_INACTIVE,
    ROBUST_READ,
    TEXEL_TOO_LARGE,
    NOT_FINITE,
    CAUSES
};

// `name` is a local variable's id, or a region.
typedef struct {
    u32 site, cause, name;
} Origin;

// A value's origins are one number, that of a set. Set 0 is empty: the value was never written, and never read yet.
typedef struct {
    u32 first, count;
} OriginSet;

enum { PAGE_BITS = 12, PAGE_SIZE = 1 << PAGE_BITS };

// The origins of a page of a buffer, one for each byte.
typedef struct {
    const u8 *data;
    const u32 *origins;
    const u8 *marks;
    u64 size;
    u64 flip; // a mark with these bits flipped has a bit set for each undefined bit
} Stain;

// Bytes of a descriptor that one instruction touched.
typedef struct {
    i64 start, end, site, region;
} Run;

// All the bytes of a descriptor that had one kind of access. Its runs are in order, and do not overlap.
typedef struct {
    u32 region, kind, first_run, run_count;
} Footprint;

// A byte whose last writer is wanted, and the invocation whose steps are.
typedef struct {
    const u8 *byte;
    u32 group, lane;
} Watch;

// `printed_words` says how much had been noted by then. The site is NONE until there is a store.
typedef struct {
    u32 site, group, lane, printed_words;
} Store;

typedef enum { DONE, STOPPED, OUT_OF_MEMORY, TOO_MANY_ACCESSES } Outcome;

typedef struct {
    u64 work; // steps times lanes
    u64 most_steps;
    u32 groups_conflict; // two workgroups touched the same bytes, and one of them wrote
    u32 fault_count, stain_count, printed_words, set_count, footprint_count;
    Store last_store; // to the watched byte
    const Fault *faults;
    const Stain *stains;
    const u32 *printed; // for each line or note: position, group, lane, and each operand's data and undefined bits
    const OriginSet *sets;
    const Origin *origins;
    const Footprint *footprints; // after `find_footprints`
    const Run *runs;
    const u64 *visits; // for each block, how many lanes left it by `taken`, and how many by `other`
} Results;
