// Notes which bytes of each region a dispatch touches, so that the driver can hold commands against one another.
//
// A descriptor has a map for each kind of access, with a byte for each of its cells. That byte is 0, or the tag of the
// last instruction to touch the cell. When the dispatch ends, the maps are turned into runs.
#include "memory.h"

enum {
    LARGEST_CLEARED = 1 << 18, // a larger map gets its pages from the system as they are used
    MOST_EXACT_RUNS = 4096,    // later ones are not parted where one instruction's bytes meet another's
};

struct TouchMap {
    u8 *tags;
    u64 first, end; // the cells outside these are untouched
    u32 cell_bits, region;
};

// Blocks that are declared at one binding share its maps. Each by itself may leave a gap in every element.
static TouchMap *new_map(Machine *m, u32 number, u32 kind) {
    const Binding *binding = &m->regions[number].binding;
    TouchMap *map = allocate(m, sizeof *map);
    u32 grain = 4;
    for (Region *alias = m->regions; alias < m->regions + m->settings.binding_count; alias++)
        if (alias->binding.descriptor == binding->descriptor) {
            grain |= alias->binding.grain;
            alias->touched[kind] = map;
        }
    u32 cell_bits = __builtin_ctz(grain);
    u64 cells = (binding->size >> cell_bits) + 1 + sizeof(u64);
    u8 *tags = cells <= LARGEST_CLEARED ? allocate_zeros(m, cells) : reserve_zeros(m, cells);
    *map = (TouchMap){tags, UINT64_MAX, 0, cell_bits, number};
    return map;
}

// The access lies within the bytes from `start` up to `end` of the region. Atomics of a narrow scope count as plain.
INLINE TouchMap *map_for(Machine *m, const Access *access, u32 number, u64 start, u64 end) {
    u32 kind = access->kind < NARROW_WRITE ? access->kind : access->kind % 2;
    TouchMap *map = m->regions[number].touched[kind];
    if (RARELY(!map)) map = new_map(m, number, kind);
    u64 first = start >> map->cell_bits, last = (end - 1) >> map->cell_bits;
    map->first = first < map->first ? first : map->first;
    map->end = last >= map->end ? last + 1 : map->end;
    return map;
}

// Once the tags are used up, the last stands for all further instructions.
INLINE u8 tag_of(Machine *m, const Instruction *i, const Access *access, u32 region) {
    u8 *tag = &m->access_tags[access->number];
    if (RARELY(!*tag)) {
        *tag = m->tag_count = smaller(m->tag_count + 1, UINT8_MAX);
        m->tag_sites[*tag] = *tag == UINT8_MAX ? NONE : i->site;
        m->tag_regions[*tag] = region;
    }
    return *tag;
}

void touch_lane(Machine *m, const Instruction *i, const Access *access, Place place, u32 size) {
    u64 start = place.offset - m->regions[place.region].start;
    TouchMap *map = map_for(m, access, place.region, start, start + size);
    u8 tag = tag_of(m, i, access, place.region);
    for (u64 at = start >> map->cell_bits; at <= (start + size - 1) >> map->cell_bits; at++) map->tags[at] = tag;
}

INLINE void touch_cells(const Machine *m, u8 *tags, const Chunk *offsets, u32 cell_bits, u32 count, u8 tag) {
    for (u32 c = m->mask.first, end = m->mask.end; c < end; c++) {
        Chunk cells = offsets[c] >> cell_bits;
        u32 lanes = m->mask.chunks[c];
        if (lanes != 0xFF)
            for (; lanes; lanes &= lanes - 1) memset(tags + cells[__builtin_ctz(lanes)], tag, count);
        else if (is_run(cells, count))
            memset(tags + cells[0], tag, CHUNK * count);
        else if (is_run(cells, 0))
            memset(tags + cells[0], tag, count);
        else
            for (u32 k = 0; k < CHUNK; k++)
                memset(tags + (((const volatile u32 *)&offsets[c])[k] >> cell_bits), tag, count);
    }
}

static void touch_part(const Machine *m, const TouchMap *map, const Chunk *offsets, u64 start, u32 size, u8 tag) {
    u8 *tags = map->tags + (start >> map->cell_bits);
    u32 count = larger(size >> map->cell_bits, 1);
    if (!offsets)
        memset(tags, tag, count);
    else if (count == 1)
        touch_cells(m, tags, offsets, map->cell_bits, 1, tag);
    else if (count == 2)
        touch_cells(m, tags, offsets, map->cell_bits, 2, tag);
    else if (count == 4)
        touch_cells(m, tags, offsets, map->cell_bits, 4, tag);
    else
        touch_cells(m, tags, offsets, map->cell_bits, count, tag);
}

void touch_lanes(Machine *m, const Instruction *i, const Access *access, const Places *places) {
    if (!access->extent) return;
    u32 number = places->place.region;
    u64 start = places->place.offset - m->regions[number].start;
    const TouchMap *map = map_for(m, access, number, start + places->least, start + places->most + access->extent);
    const u32 *parts = parts_of(access);
    u8 tag = tag_of(m, i, access, number);
    if (access->flags & IS_DENSE)
        touch_part(m, map, places->offsets, start, access->extent, tag);
    else
        for (u32 n = 0; n < access->part_count; n++)
            touch_part(m, map, places->offsets, start + parts[2 * n], parts[2 * n + 1], tag);
}

// The first cell from `at` on that has another tag.
static u64 end_of_tag(const TouchMap *map, u64 at) {
    u8 tag = map->tags[at];
    while (at < map->end && peek(map->tags + at, 8) == tag * 0x0101010101010101) at += 8;
    while (at < map->end && map->tags[at] == tag) at++;
    return at;
}

static void list_runs(Machine *m, const TouchMap *map, Footprint *footprint) {
    for (u64 at = map->first, end; at < map->end; at = end) {
        bool is_exact = !map->tags[at] || footprint->run_count < MOST_EXACT_RUNS;
        end = is_exact ? end_of_tag(map, at) : at + strlen((const char *)map->tags + at);
        u8 tag = map->tags[at];
        if (!tag) continue;
        u32 tagged = m->tag_regions[tag];
        u32 region = m->regions[tagged].touched[footprint->kind] == map ? tagged : map->region;
        *APPEND(m, m->runs) = (Run){at << map->cell_bits, end << map->cell_bits, (i32)m->tag_sites[tag], region};
        footprint->run_count++;
    }
}

void list_footprints(Machine *m) {
    for (u32 number = 0; number < m->settings.binding_count; number++)
        for (u32 kind = 0; kind < NARROW_WRITE; kind++) {
            Footprint footprint = {number, kind, m->runs.count, 0};
            const TouchMap *map = m->regions[number].touched[kind];
            if (map && map->region == number) list_runs(m, map, &footprint);
            if (footprint.run_count) *APPEND(m, m->footprints) = footprint;
        }
}
