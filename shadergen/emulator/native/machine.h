// The state of one thread of the interpreter, and what its files offer one another.
#pragma once

#include <setjmp.h>
#include <string.h>

#include "interface.h"

#define INLINE static inline __attribute__((always_inline))
#define RARELY(condition) __builtin_expect(!!(condition), 0)
#define LIST(Item)                                                                                                     \
    struct {                                                                                                           \
        Item *items;                                                                                                   \
        u32 count, capacity;                                                                                           \
    }
// Adds a place at the end of a LIST, and gives its address.
#define APPEND(m, list)                                                                                                \
    ((list).items = with_room(m, (list).items, (list).count, &(list).capacity, sizeof *(list).items),                  \
     &(list).items[(list).count++])

enum { CHUNK = 8, MOST_LANES = 4096 };

// The lanes that one of the CPU's vector instructions handles. Booleans are 0 or all ones.
typedef u32 Chunk __attribute__((vector_size(4 * CHUNK)));

// The lanes that are executing. They lie in the chunks from `first` up to `end`.
typedef struct {
    u32 count, first, end;
    union {
        u64 words[MOST_LANES / 64];
        u8 chunks[MOST_LANES / CHUNK];
    };
} Mask;

// One lane's value.
typedef struct {
    u64 data, undefined;
    u32 origins;
} Scalar;

enum { KEY_WORDS = 5 };
typedef struct {
    u32 words[KEY_WORDS];
} Key;

typedef struct {
    struct TableEntry *entries;
    u32 count, capacity;
} Table;

typedef struct Memory Memory;
typedef struct Region Region;
typedef struct History History;
typedef struct Ordering Ordering;
typedef struct TouchMap TouchMap;

// Lanes of a workgroup that run in step. A workgroup has several only while some lanes wait for others.
typedef struct Fiber {
    Chunk *planes;
    u8 *states;
    u64 *arrived; // for each block, the lanes that wait at it
    u32 *queue;   // the blocks at which lanes wait, the earliest last
    u32 queued;
    bool is_at_barrier;
    struct Fiber *next;
} Fiber;

typedef struct Group {
    u32 number, time;
    u64 steps;
    u32 seen; // a checksum of what it was polling when it last stalled
    Fiber *fibers;
    Memory *shared;
    History *history; // of its shared memory
    Ordering *ordering;
    // For each lane that took a branch on an undefined value: the block where the arms meet, and the value's origins.
    u32 *doubt_ends, *doubt_origins, doubts;
    struct Group *next;
} Group;

// What tells a loop that waits from one that gets on: each of its rounds polls the same places, and sees the same.
typedef struct {
    u32 polled, round, repeats;
} Polling;

typedef struct {
    u32 floor, children[8];
} ClockNode;

typedef struct {
    u32 site, other_site, region, reason;
} Race;

typedef struct Machine {
    // The running fiber's registers. Each is a plane of data, and `gap` apart, of undefined bits and of origins.
    Chunk *planes;
    u8 *states;
    size_t stride, gap;
    u32 flushed, watched;
    Mask mask, everyone;
    Fiber *fiber;
    Group *group;

    Program program;
    Settings settings;
    u32 lanes, lane_bits, mask_words;
    u32 group_lanes; // fewer than `lanes` in a batch
    Region *regions;
    const Texture *textures;
    Memory *memories;
    u32 memory_count, shared_count, first_addressed;
    Chunk *scratch; // three planes for an instruction's own use
    u32 *matrices;  // and room for the operands of a matrix product

    Group *stalled, *spare_groups;
    Fiber *spare_fibers;
    u32 stalled_count, most_stalled;
    u32 stalls;        // in a row, at which a workgroup saw nothing new
    u64 stalled_steps; // of those that were resumed, since a workgroup last finished
    bool splits_subgroups;
    u32 polled;       // a running sum of the places polled and the values found
    Polling *polling; // for each block
    u32 endless_loop;

    History *history; // of buffers and images
    struct EventCache *event_caches;
    u32 epoch; // changes with the running workgroup and its time
    LIST(ClockNode) clocks;
    u32 clock_bits;
    Table releases;
    LIST(struct Release) release_list;
    struct Availabilities **availabilities; // for each workgroup
    LIST(struct Page *) pages;

    u8 *access_tags; // see footprints.c
    u32 tag_count, tag_sites[UINT8_MAX + 1], tag_regions[UINT8_MAX + 1];
    LIST(Footprint) footprints;
    LIST(Run) runs;

    Table fault_table, origin_table;
    LIST(Fault) faults;
    Race last_race; // lane after lane meets the same one, and this spares them the table
    LIST(Origin) origins;
    LIST(OriginSet) sets;
    LIST(Stain) stains;
    LIST(u32) printed;
    u32 printed_lines;
    Results results;
    u64 *visits; // see Results
    Watch watch;
    Table noted;

    struct Slab *slabs, *slab; // these two outlast a dispatch
    jmp_buf failure;
} Machine;

typedef void (*Handler)(Machine *, const Instruction *);

// `arity` is the number of operands, or -1 if that varies.
typedef struct {
    const char *name;
    Handler handler;
    i32 arity;
} Operation;

// Each file of instructions lists its own, ending with an empty entry.
extern const Operation arithmetic_operations[], wide_operations[], value_operations[], local_operations[],
    memory_operations[], region_operations[], atomic_operations[], image_operations[], subgroup_operations[],
    matrix_operations[], barrier_operations[], report_operations[], watching_operations[];
extern Handler handlers[];

INLINE const u32 *operands_of(const Instruction *i) { return i->words + i->result_count; }
INLINE const u32 *literals_of(const Instruction *i) { return operands_of(i) + i->operand_count; }
INLINE u32 smaller(u32 a, u32 b) { return a < b ? a : b; }
INLINE u32 larger(u32 a, u32 b) { return a > b ? a : b; }

// arena.c: memory that lasts until the next dispatch.
void *allocate(Machine *m, size_t size);
void *allocate_zeros(Machine *m, size_t size);
void *with_room(Machine *m, void *items, u32 count, u32 *capacity, size_t item_size);
void *reserve_zeros(Machine *m, size_t size);
void empty_arena(Machine *m, size_t bytes_kept);

// table.c
u32 *table_entry(Machine *m, Table *table, Key key);
u32 table_value(const Table *table, Key key);
void empty_table(Table *table);

// reports.c
Fault *new_fault(Machine *m, Fault fault);
Fault *fault_at(Machine *m, const Instruction *i, FaultKind kind, u32 lane, u32 region, u32 detail);
void report_decision(Machine *m, u32 site, u32 position, u32 reg);
void note_denormal(Machine *m, const Instruction *i);
void record_operands(Machine *m, const Instruction *i, u32 lane);

// origins.c
u32 origin(Machine *m, u32 site, u32 cause, u32 name);
u32 united(Machine *m, u32 a, u32 b);

// control.c
typedef enum { FINISHED, AT_BARRIER, STALLED, OUT_OF_STEPS } Pause;
void enqueue(Machine *m, Fiber *fiber, u32 block, const u64 *lanes);
Pause run_fiber(Machine *m);
void run_prologue(Machine *m);

// scheduler.c
size_t group_size(const Machine *m);
Outcome run_groups(Machine *m, u32 first, u32 count);
Outcome finish_groups(Machine *m);
