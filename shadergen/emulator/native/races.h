// Finds two accesses to one place, at least one of them a write, that nothing orders.
//
// Memory is divided into cells, as small as its smallest access. For each kind of access, a cell holds those that a
// later one could still race with: none, one stamp, or a list. A stamp is an event's number and a lane. Numbers only
// grow, so a barrier forgets all of shared memory's at once, by raising the number at which they start to count.
#pragma once

#include "memory.h"

#define LISTED 0x80000000u // in a cell: the other bits number a link

// The accesses that one instruction makes in one workgroup, between two releases.
typedef struct {
    const Access *access;
    u32 site, group, time;
} Event;

typedef struct {
    u32 stamp, next;
    u32 room; // how many more may be put before it until the list is pruned
} Link;

struct History {
    LIST(Event) events;
    LIST(Link) links;
    u32 first_event, first_link, spare_links;
    u32 first_own; // the stamps from here on are the running workgroup's
};

// What is the same for all lanes of an access.
typedef struct {
    const Instruction *instruction;
    const Access *access;
    Place place;
    History *history;
    u32 stamp; // of lane 0
    u32 first_live, first_own, lane_mask, cell_bits;
    u32 cell_size; // 0 if no cell may be claimed without a closer look
} Tracker;

extern u32 NO_CELLS[PAGE_SIZE]; // stands in for the cells of a page until one is set

History *new_history(Machine *m);
void resume_histories(Machine *m);
void forget_shared_accesses(Machine *m);
u32 *new_cells(Machine *m, Memory *memory, Page *page, AccessKind kind);
Tracker start_tracking(Machine *m, const Instruction *i, const Access *access, Place place, u64 start, u64 end);
void track_reads(Machine *m, const Instruction *i, const Access *access, const Places *places);
// `value` is what a plain store is about to write.
void track_lane(Machine *m, const Instruction *i, const Access *access, Place place, u32 size, u32 lane,
                const Scalar *value);
void check_access(Machine *m, const Tracker *t, u64 offset, u32 size, u32 lane, const Scalar *value);
void record(Machine *m, const Tracker *t, u32 *cell, AccessKind kind, u32 stamp);
void drop_links(History *history, u32 cell);

INLINE bool is_tracked(const Machine *m, const Access *access) {
    return access->storage != READ_ONLY && m->settings.options & CHECKS;
}

INLINE Link *link_of(const History *history, u32 cell) {
    return &history->links.items[(cell & ~LISTED) - history->first_link];
}

INLINE const Event *event_of(const Machine *m, const History *history, u32 stamp) {
    return &history->events.items[(stamp >> m->lane_bits) - history->first_event];
}

// The cell's contents, or 0 if they are forgotten.
INLINE u32 live(const Tracker *t, u32 cell) {
    return (cell & LISTED ? (cell & ~LISTED) < t->history->first_link : cell < t->first_live) ? 0 : cell;
}

INLINE u32 *cells_to_set(Machine *m, const Tracker *t, Page *page, AccessKind kind) {
    return RARELY(page->cells[kind] == NO_CELLS) ? new_cells(m, t->place.memory, page, kind) : page->cells[kind];
}

// Whether the cell is empty, or holds only the lane's own access.
INLINE bool is_free(const Tracker *t, u32 cell, u32 lane) {
    return cell < t->first_live || ((i32)cell >= (i32)t->first_own && (cell & t->lane_mask) == lane);
}

// Records a plain access to cells that no other invocation has touched. False if it takes a closer look.
INLINE bool claim(Machine *m, const Tracker *t, u64 offset, u32 size, u32 lane, AccessKind kind) {
    if ((offset | size) & (t->cell_size - 1) || offset % PAGE_SIZE + size > PAGE_SIZE) return false;
    Page *page = page_at(m, t->place.memory, offset);
    u32 first = offset % PAGE_SIZE >> t->cell_bits, end = first + (size >> t->cell_bits), any_read = 0;
    u32 *reads = page->cells[READ], *writes = page->cells[WRITE];
    for (u32 at = first; at < end; any_read |= reads[at++])
        if (!is_free(t, writes[at], lane) || !is_free(t, reads[at], lane)) return false;
    u32 *cells = cells_to_set(m, t, page, kind), stamp = t->stamp + lane;
    for (u32 at = first; at < end; at++) {
        cells[at] = stamp;
        if (kind == WRITE && any_read) reads[at] = 0;
        __asm__(""); // there are too few for vector instructions
    }
    return true;
}

INLINE Chunk free_lanes(const Tracker *t, const u32 *cells, Chunk lanes) {
    Chunk held;
    memcpy(&held, cells, sizeof held);
    return (Chunk)((held < t->first_live) | ((held >= t->first_own) & ((held & (LISTED | t->lane_mask)) == lanes)));
}

// The same for a whole chunk of lanes, whose cells follow one another.
INLINE bool claim_run(Machine *m, const Tracker *t, u64 offset, u32 size, u32 c, AccessKind kind) {
    if (size != t->cell_size || offset & (size - 1) || offset % PAGE_SIZE > PAGE_SIZE - CHUNK * size) return false;
    Page *page = page_at(m, t->place.memory, offset);
    u32 at = offset % PAGE_SIZE >> t->cell_bits;
    Chunk lanes = COUNTING + c * CHUNK, stamps = lanes + t->stamp;
    if (packed(free_lanes(t, page->cells[WRITE] + at, lanes) & free_lanes(t, page->cells[READ] + at, lanes)) != 0xFF)
        return false;
    memcpy(cells_to_set(m, t, page, kind) + at, &stamps, sizeof stamps);
    if (kind == WRITE && page->cells[READ] != NO_CELLS) memset(page->cells[READ] + at, 0, sizeof stamps);
    return true;
}
