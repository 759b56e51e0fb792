// Keeps the accesses that a later one could race with, and forgets the others.
#include "races.h"

enum { MOST_WAITING_READS = 1 << 18 }; // in chunks

u32 NO_CELLS[PAGE_SIZE];

typedef struct EventCache {
    u32 epoch, stamp;
} EventCache;

History *new_history(Machine *m) {
    History *history = allocate_zeros(m, sizeof *history);
    history->first_event = history->first_link = 1;
    if (!m->event_caches) m->event_caches = allocate_zeros(m, m->program.access_count * sizeof(EventCache));
    return history;
}

void resume_histories(Machine *m) {
    m->epoch++;
    m->history->first_own = (m->history->first_event + m->history->events.count) << m->lane_bits;
}

static size_t cells_size(const Memory *memory) { return (PAGE_SIZE >> memory->cell_bits) * sizeof(u32); }

u32 *new_cells(Machine *m, Memory *memory, Page *page, AccessKind kind) {
    if (kind == WRITE && memory->saved) save_page(m, memory, page->start);
    page->kinds |= 1 << kind;
    return page->cells[kind] = allocate_zeros(m, cells_size(memory));
}

static void empty_cells(Memory *memory) {
    for (u64 at = 0; at < memory->size; at += PAGE_SIZE) {
        Page *page = existing_page(memory, at);
        for (u32 kind = 0; page && kind < ACCESS_KINDS; kind++)
            if (page->cells[kind] != NO_CELLS) memset(page->cells[kind], 0, cells_size(memory));
    }
}

// For when every access so far is ordered before all that follow.
void forget_shared_accesses(Machine *m) {
    History *history = m->group->history;
    if (!history) return;
    m->epoch++;
    history->first_event += history->events.count;
    history->first_link += history->links.count;
    history->events.count = history->links.count = history->spare_links = 0;
    bool starts_again = history->first_event > LISTED / 4 >> m->lane_bits || history->first_link > LISTED / 4;
    if (starts_again) history->first_event = history->first_link = 1;
    history->first_own = history->first_event << m->lane_bits;
    for (Memory *memory = m->group->shared; memory < m->group->shared + m->shared_count; memory++) {
        memory->read_start = memory->written_start = UINT64_MAX;
        memory->read_end = memory->written_end = memory->reads.count = 0;
        memory->has_atomics = false;
        if (starts_again) empty_cells(memory);
    }
}

INLINE u32 stamp_of(Machine *m, History *history, const Instruction *i, const Access *access) {
    EventCache *cache = &m->event_caches[access->number];
    if (cache->epoch == m->epoch) return cache->stamp;
    u32 number = history->first_event + history->events.count;
    if (number + 1 >= LISTED >> m->lane_bits) longjmp(m->failure, TOO_MANY_ACCESSES);
    *APPEND(m, history->events) = (Event){access, i->site, m->group->number, m->group->time};
    *cache = (EventCache){m->epoch, number << m->lane_bits};
    return cache->stamp;
}

void drop_links(History *history, u32 cell) {
    while (cell & LISTED) {
        Link *link = link_of(history, cell);
        u32 next = link->next;
        link->next = history->spare_links;
        history->spare_links = cell;
        cell = next;
    }
}

static u32 new_link(Machine *m, History *history, Link link) {
    u32 cell = history->spare_links;
    if (cell)
        history->spare_links = link_of(history, cell)->next;
    else
        cell = LISTED | (u32)(APPEND(m, history->links) - history->links.items + history->first_link);
    *link_of(history, cell) = link;
    return cell;
}

// Drops each access that could only race where a later one in the list does too, and gives how many are left.
// Where only whole workgroups' barriers order invocations, two of this workgroup's and one of another's are enough.
static u32 prune(Machine *m, History *history, u32 cell, AccessKind kind) {
    u8 seen[MOST_LANES], own[2 * SCOPES] = {0}, foreign[2 * SCOPES] = {0};
    bool keeps_each_lane = m->program.uses & FINE_ORDERING || kind == WRITE;
    u32 count = 0;
    memset(seen, 0, m->lanes);
    for (u32 *next = &cell; *next;) {
        Link *link = link_of(history, *next);
        const Event *event = event_of(m, history, link->stamp);
        u32 lane = link->stamp & ((1 << m->lane_bits) - 1);
        u32 sort = event->access->scope + (event->access->flags & (IS_PRIVATE | IS_GUESS) ? SCOPES : 0);
        bool is_kept;
        if (event->group == m->group->number) {
            is_kept = !(seen[lane] >> sort & 1) && (keeps_each_lane || own[sort] < 2);
            seen[lane] |= 1 << sort;
            own[sort] += is_kept;
        } else {
            is_kept = m->program.uses & CROSSES_GROUPS || !foreign[sort];
            foreign[sort] = 1;
        }
        if (is_kept) {
            next = &link->next;
            count++;
        } else {
            u32 dropped = *next;
            *next = link->next;
            link->next = 0;
            drop_links(history, dropped);
        }
    }
    return count;
}

// Adds an access to a cell. A list has the latest first.
void record(Machine *m, const Tracker *t, u32 *cell, AccessKind kind, u32 stamp) {
    enum { LEAST_ROOM = 30 };
    History *history = t->history;
    u32 held = live(t, *cell);
    if (is_free(t, held, stamp & t->lane_mask)) {
        *cell = stamp;
        return;
    }
    if (!(held & LISTED)) held = new_link(m, history, (Link){held, 0, LEAST_ROOM});
    if (link_of(history, held)->stamp == stamp) {
        *cell = held;
        return;
    }
    u32 room = link_of(history, held)->room;
    room = room ? room - 1 : prune(m, history, held, kind) + LEAST_ROOM;
    *cell = new_link(m, history, (Link){stamp, held, room});
}

// The first chunk of each waiting read holds these, and the others each lane's offset, or NONE.
enum { STAMP, START, SIZE, FIRST_CHUNK, END_CHUNK };

static void record_waiting_reads(Machine *m, const Tracker *t) {
    Memory *memory = t->place.memory;
    for (const Chunk *at = memory->reads.items, *end = at + memory->reads.count; at < end;) {
        Chunk read = *at++;
        for (u32 c = read[FIRST_CHUNK]; c < read[END_CHUNK]; c++, at++)
            for (u32 lanes = packed(nonzero(~*at)); lanes; lanes &= lanes - 1) {
                u32 k = __builtin_ctz(lanes), lane = c * CHUNK + k, start = read[START] + (*at)[k];
                for (u32 offset = start >> t->cell_bits << t->cell_bits; offset < start + read[SIZE];
                     offset += 1 << t->cell_bits) {
                    u32 *cell =
                        cells_to_set(m, t, page_at(m, memory, offset), READ) + (offset % PAGE_SIZE >> t->cell_bits);
                    if (is_free(t, *cell, lane))
                        *cell = read[STAMP] + lane;
                    else
                        record(m, t, cell, READ, read[STAMP] + lane);
                }
            }
    }
    memory->reads.count = memory->read_end = 0;
    memory->read_start = UINT64_MAX;
}

// The access lies within the bytes from `start` up to `end` of its memory.
Tracker start_tracking(Machine *m, const Instruction *i, const Access *access, Place place, u64 start, u64 end) {
    Memory *memory = place.memory;
    History *history = memory->is_shared ? m->group->history : m->history;
    memory->has_atomics |= access->kind > READ;
    // A matrix's elements belong to no lane in particular, so a lane's own earlier write may be another's.
    bool looks_closer = memory->has_atomics || (access->flags & IS_MATRIX && access->kind == READ);
    Tracker t = {
        .instruction = i,
        .access = access,
        .place = place,
        .history = history,
        .stamp = stamp_of(m, history, i, access),
        .first_live = history->first_event << m->lane_bits,
        .first_own = history->first_own,
        .lane_mask = (1 << m->lane_bits) - 1,
        .cell_bits = memory->cell_bits,
        .cell_size = looks_closer ? 0 : 1 << memory->cell_bits,
    };
    if (!memory->is_shared || access->kind % 2 == READ) return t;
    if (start < memory->read_end && end > memory->read_start) record_waiting_reads(m, &t);
    memory->written_start = start < memory->written_start ? start : memory->written_start;
    memory->written_end = end > memory->written_end ? end : memory->written_end;
    return t;
}

INLINE bool meets_no_write(const Memory *memory, u64 start, u64 end) {
    return start >= memory->written_end || end <= memory->written_start;
}

void track_lane(Machine *m, const Instruction *i, const Access *access, Place place, u32 size, u32 lane,
                const Scalar *value) {
    if (leaves_footprint(m, access)) touch_lane(m, i, access, place, size);
    if (RARELY(m->watch.byte) && access->kind % 2 == WRITE) watch_lane(m, i, place, size, lane);
    if (!is_tracked(m, access)) return;
    if (!place.memory->is_shared && meets_no_write(place.memory, place.offset, place.offset + size)) return;
    Tracker t = start_tracking(m, i, access, place, place.offset, place.offset + size);
    if (!claim(m, &t, place.offset, size, lane, access->kind)) check_access(m, &t, place.offset, size, lane, value);
}

INLINE void put_off_read(Machine *m, const Places *places, u32 stamp, u32 offset, u32 size) {
    Memory *memory = places->place.memory;
    u32 first = m->mask.first, end = m->mask.end, count = memory->reads.count;
    while (RARELY(count + end - first >= memory->reads.capacity))
        memory->reads.items =
            with_room(m, memory->reads.items, memory->reads.capacity, &memory->reads.capacity, sizeof(Chunk));
    Chunk *out = memory->reads.items + count;
    memory->reads.count += 1 + end - first;
    *out++ = (Chunk){stamp, places->place.offset + offset, size, first, end};
    const Chunk *offsets = places->offsets;
    for (size_t c = first; c < end; c++) *out++ = (offsets ? offsets[c] : splat(0)) | ~expanded(m->mask.chunks[c]);
}

static void track_part(Machine *m, const Tracker *t, const Chunk *offsets, u64 start, u32 size) {
    for (u32 c = m->mask.first; c < m->mask.end; c++) {
        Chunk at = offsets ? offsets[c] : splat(0);
        u32 lanes = m->mask.chunks[c];
        if (lanes == 0xFF && is_run(at, size) && claim_run(m, t, start + at[0], size, c, READ)) continue;
        for (; lanes; lanes &= lanes - 1) {
            u32 k = __builtin_ctz(lanes), lane = c * CHUNK + k;
            if (!claim(m, t, start + at[k], size, lane, READ)) check_access(m, t, start + at[k], size, lane, NULL);
        }
    }
}

void track_reads(Machine *m, const Instruction *i, const Access *access, const Places *places) {
    Memory *memory = places->place.memory;
    const u32 *parts = parts_of(access);
    u64 start = places->place.offset + places->least, end = places->place.offset + places->most + access->extent;
    bool is_quiet = meets_no_write(memory, start, end);
    if (is_quiet && !memory->is_shared) return;
    if (is_quiet && memory->reads.count < MOST_WAITING_READS) {
        u32 stamp = stamp_of(m, m->group->history, i, access);
        memory->read_start = start < memory->read_start ? start : memory->read_start;
        memory->read_end = end > memory->read_end ? end : memory->read_end;
        if (access->flags & IS_DENSE)
            put_off_read(m, places, stamp, 0, access->extent);
        else
            for (u32 n = 0; n < access->part_count; n++) put_off_read(m, places, stamp, parts[2 * n], parts[2 * n + 1]);
        return;
    }
    Tracker t = start_tracking(m, i, access, places->place, start, end);
    // Those that wait must not overtake this one in a cell.
    if (memory->reads.count >= MOST_WAITING_READS || (start < memory->read_end && end > memory->read_start))
        record_waiting_reads(m, &t);
    for (u32 n = 0; n < access->part_count; n++)
        track_part(m, &t, places->offsets, places->place.offset + parts[2 * n], parts[2 * n + 1]);
}
