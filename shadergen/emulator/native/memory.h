// Memory that invocations share: its bytes, which of their bits are undefined, and who has touched them.
#pragma once

#include <stdatomic.h>

#include "registers.h"

// What a dispatch keeps about a page of memory. It is made on first touch, so the cost follows what is touched.
typedef struct Page {
    u32 *cells[ACCESS_KINDS]; // see races.h
    u32 *origins;             // for each byte, once an undefined value has been stored
    u32 kinds;                // a bit for each that has cells
    u32 memory;
    u64 start;
} Page;

enum { DIRECTORY_BITS = 9, DIRECTORY_SIZE = 1 << DIRECTORY_BITS };

// Bytes that one region, or several that overlap, lead to.
struct Memory {
    u8 *data;
    u8 *marks; // NULL while every bit is defined
    u8 flip;   // a mark with these bits flipped has a bit set for each undefined bit
    u64 size;
    u32 number, cell_bits;
    bool is_shared, is_read, is_stained, has_atomics;
    Page ***directories;
    // Only a read of these bytes can race. In shared memory: those written since the last barrier.
    u64 written_start, written_end;
    // Reads of shared memory wait here, as most are forgotten at the next barrier with no write near them.
    LIST(Chunk) reads;
    u64 read_start, read_end;
    _Atomic(u8 *) *saved; // for each page, what it held before threads wrote it
};

struct Region {
    Binding binding;
    u32 memory;
    u64 start;                       // in its memory
    u64 checked;                     // how many lanes have looked at its marks
    bool is_clean;                   // all its bits were found to be defined
    TouchMap *touched[NARROW_WRITE]; // by the kind of access
};

// Where one lane's access falls.
typedef struct {
    u32 region;
    Memory *memory;
    u64 offset; // in the memory
} Place;

// Where all the lanes' accesses fall: at `place`, and each at its own offset after that, from `least` to `most`.
typedef struct {
    Place place;
    const Chunk *offsets; // NULL if they are all 0; otherwise 0 in inactive lanes
    u32 least, most;
} Places;

INLINE const u32 *parts_of(const Access *access) { return access->words + 2 * access->level_count; }

INLINE u32 region_number(const Machine *m, u32 reg, u32 lane) {
    u32 number = lane_data(m, reg, lane);
    return number < m->settings.binding_count ? number : 0;
}

INLINE Place place_in(const Machine *m, u32 number, u64 offset) {
    const Region *region = &m->regions[number];
    Memory *memories = region->binding.flags & IS_SHARED ? m->group->shared : m->memories;
    return (Place){number, &memories[region->memory], region->start + offset};
}

// `size` is 1, 2, 4 or 8.
INLINE u64 peek(const u8 *at, u32 size) {
    u64 value = 0;
    if (size == 4)
        memcpy(&value, at, 4);
    else if (size == 2)
        memcpy(&value, at, 2);
    else if (size == 8)
        memcpy(&value, at, 8);
    else
        value = *at;
    return value;
}

INLINE void poke(u8 *at, u32 size, u64 value) {
    if (size == 4)
        memcpy(at, &value, 4);
    else if (size == 2)
        memcpy(at, &value, 2);
    else if (size == 8)
        memcpy(at, &value, 8);
    else
        *at = value;
}

// Whether the lanes' offsets follow one another with no gap.
INLINE bool is_run(Chunk offsets, u32 size) { return is_zero(offsets - offsets[0] - COUNTING * size); }

// regions.c
void bind_regions(Machine *m, Binding *bindings);
size_t shared_size(const Machine *m);
void start_shared_memory(Machine *m);
bool has_marks(Machine *m, Place place, u32 lanes);
Page *new_page(Machine *m, Memory *memory, u64 offset);

INLINE Page *existing_page(const Memory *memory, u64 offset) {
    Page **directory = memory->directories[offset >> (PAGE_BITS + DIRECTORY_BITS)];
    return directory ? directory[offset >> PAGE_BITS & (DIRECTORY_SIZE - 1)] : NULL;
}

INLINE Page *page_at(Machine *m, Memory *memory, u64 offset) {
    Page *page = existing_page(memory, offset);
    return RARELY(!page) ? new_page(m, memory, offset) : page;
}

// places.c: one lane at a time.
typedef enum { INSIDE, OUTSIDE, EXCUSED } Landing;
Landing locate_lane(Machine *m, const Instruction *i, const Access *access, u32 lane, i64 further, Place *place);
Scalar stray_value(Machine *m, const Instruction *i, Landing landing, u32 region, u32 size);
u32 origins_at(Machine *m, u32 site, Place place, u32 size);
Scalar read_memory(Machine *m, u32 site, Place place, u32 size);
void write_memory(Machine *m, const Instruction *i, Place place, u32 size, Scalar value);
bool holds_value(Place place, u32 size, Scalar value);

// memory.c: all lanes at once.
bool locate_lanes(Machine *m, const Instruction *i, const Access *access, Places *places);
void load_lanes(Machine *m, const Instruction *i, const Access *access, const Places *places, const u32 *results);
void store_lanes(Machine *m, const Instruction *i, const Access *access, const Places *places, const u32 *values);
void load_lane(Machine *m, const Instruction *i, const Access *access, u32 lane, i64 further, const u32 *results);
void store_lane(Machine *m, const Instruction *i, const Access *access, u32 lane, i64 further, const u32 *values);

// footprints.c
void touch_lane(Machine *m, const Instruction *i, const Access *access, Place place, u32 size);
void touch_lanes(Machine *m, const Instruction *i, const Access *access, const Places *places);
void list_footprints(Machine *m);

INLINE bool leaves_footprint(const Machine *m, const Access *access) {
    return m->settings.options & FOOTPRINTS && (access->storage == BUFFERS || access->storage == IMAGES);
}

// watching.c
void watch_lane(Machine *m, const Instruction *i, Place place, u32 size, u32 lane);
void watch_lanes(Machine *m, const Instruction *i, const Access *access, const Places *places);

// threads.c
void save_page(Machine *m, Memory *memory, u64 start);
void start_saving(Machine *m);
void restore_pages(Machine *m);
bool touched_the_same(const Machine *a, const Machine *b);
