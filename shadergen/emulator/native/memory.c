// Loads and stores of all lanes at once. If any lane strays, or they go to different regions, each goes by itself.
#include "numbers.h"
#include "races.h"

INLINE u32 least_of(Chunk a) {
    u32 least = a[0];
    for (u32 k = 1; k < CHUNK; k++) least = smaller(least, a[k]);
    return least;
}

// Adds an index times its stride to the offsets, and gives the least and the largest index.
INLINE void add_level(Machine *m, const Chunk *indices, u32 stride, bool is_first, u32 *least, u32 *most) {
    Chunk low = ~splat(0), high = {0}, *offsets = m->scratch;
    bool has_gaps = m->mask.count != (m->mask.end - m->mask.first) * CHUNK;
    for (size_t c = m->mask.first, end = m->mask.end; c < end; c++) {
        Chunk active = has_gaps ? expanded(m->mask.chunks[c]) : ~splat(0), index = indices[c] & active,
              floor = index | ~active;
        low = blend((Chunk)(floor < low), floor, low);
        high = blend((Chunk)(index > high), index, high);
        offsets[c] = is_first ? index * stride : offsets[c] + index * stride;
    }
    *least = least_of(low);
    *most = ~least_of(~high);
}

static bool is_aligned(const Machine *m, const Places *places, u64 start, u32 alignment) {
    Chunk all = splat(start);
    for (u32 c = m->mask.first; places->offsets && c < m->mask.end; c++) all |= places->offsets[c];
    return is_zero(all & (alignment - 1));
}

// False unless every lane is surely inside one region.
INLINE bool locate(Machine *m, const Instruction *i, const Access *access, Places *places) {
    const u32 *regs = operands_of(i);
    u32 lane = 0;
    if (RARELY(m->states[regs[0]]) && lane_that_differs(m, regs[0], lane = first_lane(m), m->lanes) != NONE)
        return false;
    u32 number = region_number(m, regs[0], lane);
    u64 start = access->base, least = 0, most = 0, size = m->regions[number].binding.size;
    bool varies = false;
    for (u32 n = 0; n < access->level_count; n++) {
        u32 reg = regs[1 + n], stride = access->words[2 * n], low, high;
        if (m->states[reg] & VARYING) {
            add_level(m, data_of(m, reg), stride, !varies, &low, &high);
            varies = true;
            least += (u64)low * stride;
            most += (u64)high * stride;
        } else {
            start += (u64)(high = (*data_of(m, reg))[0]) * stride;
        }
        if (RARELY(high > smaller(access->words[2 * n + 1] - 1, INT32_MAX) || start > size || most > INT32_MAX))
            return false;
    }
    if (RARELY(start + most + access->extent > size)) return false;
    if (least == most)
        *places = (Places){place_in(m, number, start += least), NULL, 0, 0};
    else
        *places = (Places){place_in(m, number, start), m->scratch, least, most};
    return access->alignment == 1 || is_aligned(m, places, start, access->alignment);
}

// For other files. `load` and `store` have it inline.
bool locate_lanes(Machine *m, const Instruction *i, const Access *access, Places *places) {
    return locate(m, i, access, places);
}

INLINE void require_address(Machine *m, const Instruction *i, const Access *access) {
    for (u32 n = 0; n <= access->level_count; n++) require_defined(m, i, operands_of(i)[n]);
}

INLINE void gather(Chunk *values, const u8 *base, const Chunk *offsets, u32 size) {
    const volatile u32 *each = (const u32 *)offsets; // it is quicker to read memory than to take a vector apart
    if (size == 4 && is_run(*offsets, 4))
        memcpy(values, base + each[0], sizeof *values);
    else if (is_run(*offsets, 0))
        *values = splat(peek(base + each[0], size));
    else
        for (u32 k = 0; k < CHUNK; k++) ((u32 *)values)[k] = peek(base + each[k], size);
}

static void load_undefined(Machine *m, u32 site, Place place, Chunk offsets, u32 size, u32 reg, u32 c, Chunk bits) {
    make_undefinable(m, reg);
    undefined_of(m, reg)[c] = bits;
    if (!place.memory->is_stained) {
        origins_of(m, reg)[c] = splat(origin(m, site, UNWRITTEN_MEMORY, place.region));
        return;
    }
    for (u32 lanes = packed(nonzero(bits)) & m->mask.chunks[c]; lanes; lanes &= lanes - 1) {
        u32 k = __builtin_ctz(lanes);
        origins_of(m, reg)[c][k] =
            origins_at(m, site, (Place){place.region, place.memory, place.offset + offsets[k]}, size);
    }
}

INLINE void load_part(Machine *m, u32 site, Place place, const Chunk *offsets, u32 size, u32 reg, bool looks) {
    const Memory *memory = place.memory;
    const u8 *data = memory->data + place.offset;
    Chunk *out = data_of(m, reg);
    size_t first = m->mask.first, end = m->mask.end;
    m->states[reg] = VARYING;
    for (size_t c = first; c < end; c++) gather(&out[c], data, &offsets[c], size);
    if (!looks) return;
    // Unwritten shared memory is zero. So any other value was written, unless writes may be narrower than this read.
    bool only_zeros = memory->is_shared && !memory->is_stained && size <= 1u << memory->cell_bits;
    u32 flip = memory->flip ? low_bits(8 * size) : 0;
    for (size_t c = first; c < end; c++) {
        if (only_zeros && !packed((Chunk)(out[c] == 0))) continue;
        Chunk bits;
        gather(&bits, memory->marks + place.offset, &offsets[c], size);
        bits ^= flip;
        if (RARELY(packed(nonzero(bits)) & m->mask.chunks[c]))
            load_undefined(m, site, place, offsets[c], size, reg, c, bits);
    }
}

INLINE void load_uniform(Machine *m, u32 site, Place place, u32 size, u32 reg, bool looks) {
    set_uniform(m, reg, peek(place.memory->data + place.offset, size));
    Scalar value = looks ? read_memory(m, site, place, size) : (Scalar){0};
    if (!value.undefined) return;
    *undefined_of(m, reg) = splat(value.undefined);
    *origins_of(m, reg) = splat(value.origins);
    m->states[reg] = UNDEFINED;
}

INLINE void load_parts(Machine *m, const Instruction *i, const Access *access, const Places *places,
                       const u32 *results) {
    if (leaves_footprint(m, access)) touch_lanes(m, i, access, places);
    if (is_tracked(m, access)) track_reads(m, i, access, places);
    bool looks = has_marks(m, places->place, m->mask.count * access->part_count);
    for (u32 n = 0; n < access->part_count; n++) {
        Place place = places->place;
        u32 size = parts_of(access)[2 * n + 1];
        place.offset += parts_of(access)[2 * n];
        if (!places->offsets)
            load_uniform(m, i->site, place, size, results[n], looks);
        else if (size == 4)
            load_part(m, i->site, place, places->offsets, 4, results[n], looks);
        else if (size == 2)
            load_part(m, i->site, place, places->offsets, 2, results[n], looks);
        else
            load_part(m, i->site, place, places->offsets, 1, results[n], looks);
    }
}

void load_lanes(Machine *m, const Instruction *i, const Access *access, const Places *places, const u32 *results) {
    load_parts(m, i, access, places, results);
}

// The results must be varying already. `further` is added to the offset.
void load_lane(Machine *m, const Instruction *i, const Access *access, u32 lane, i64 further, const u32 *results) {
    Place start;
    Landing landing = locate_lane(m, i, access, lane, further, &start);
    for (u32 n = 0; n < access->part_count; n++) {
        Place place = {start.region, start.memory, start.offset + parts_of(access)[2 * n]};
        u32 size = parts_of(access)[2 * n + 1];
        if (landing == INSIDE) track_lane(m, i, access, place, size, lane, NULL);
        Scalar value =
            landing == INSIDE ? read_memory(m, i->site, place, size) : stray_value(m, i, landing, start.region, size);
        write_lane(m, results[n], lane, value);
    }
}

static void load(Machine *m, const Instruction *i) {
    const Access *access = (const Access *)literals_of(i);
    Places places = {0};
    require_address(m, i, access);
    if (locate(m, i, access, &places)) {
        load_parts(m, i, access, &places, i->words);
    } else {
        start_results(m, i);
        FOR_EACH_LANE (lane, m) load_lane(m, i, access, lane, 0, i->words);
    }
    if (RARELY(access->flags & IS_POLLED))
        m->polled += places.place.offset + places.most + lane_data(m, i->words[0], first_lane(m));
}

void store_lane(Machine *m, const Instruction *i, const Access *access, u32 lane, i64 further, const u32 *values) {
    Place start;
    if (locate_lane(m, i, access, lane, further, &start) != INSIDE) return;
    for (u32 n = 0; n < access->part_count; n++) {
        Place place = {start.region, start.memory, start.offset + parts_of(access)[2 * n]};
        u32 size = parts_of(access)[2 * n + 1];
        Scalar value = use_lane(m, i->site, values[n], lane);
        track_lane(m, i, access, place, size, lane, &value);
        write_memory(m, i, place, size, value);
    }
}

// Where lanes meet, the last one's value stays.
INLINE void store_part(Machine *m, Tracker *t, Place place, const Chunk *offsets, u32 size, u32 reg, bool marks) {
    u8 *data = place.memory->data + place.offset, *mark = marks ? place.memory->marks + place.offset : NULL;
    u32 defined = place.memory->flip ? UINT32_MAX : 0;
    size_t spread = spread_of(m, reg);
    for (u32 c = m->mask.first, end = m->mask.end; c < end; c++) {
        Chunk at = offsets ? offsets[c] : splat(0), values = data_of(m, reg)[c & spread];
        u32 lanes = m->mask.chunks[c];
        if (lanes == 0xFF && is_run(at, size) && (!t || claim_run(m, t, place.offset + at[0], size, c, WRITE))) {
            for (u32 k = 0; k < CHUNK; k++) poke(data + at[0] + k * size, size, values[k]);
            if (mark) memset(mark + at[0], defined, CHUNK * size);
            continue;
        }
        for (; lanes; lanes &= lanes - 1) {
            u32 k = __builtin_ctz(lanes), lane = c * CHUNK + k;
            if (t && RARELY(!claim(m, t, place.offset + at[k], size, lane, WRITE)))
                check_access(m, t, place.offset + at[k], size, lane, &(Scalar){.data = values[k]});
            poke(data + at[k], size, values[k]);
            if (mark) poke(mark + at[k], size, defined);
        }
    }
}

static void store_undefined(Machine *m, const Instruction *i, Tracker *t, Place start, const Chunk *offsets, u32 size,
                            u32 reg) {
    FOR_EACH_LANE (lane, m) {
        Place place = {start.region, start.memory, start.offset + (offsets ? ((const u32 *)offsets)[lane] : 0)};
        Scalar value = use_lane(m, i->site, reg, lane);
        if (t && !claim(m, t, place.offset, size, lane, WRITE)) check_access(m, t, place.offset, size, lane, &value);
        write_memory(m, i, place, size, value);
    }
}

// A scattered store of a vector is quicker to record whole than by its parts. False if they need a closer look.
static bool claim_whole(Machine *m, const Tracker *t, const Places *places) {
    const u32 *offsets = (const u32 *)places->offsets;
    if (!offsets || t->access->part_count == 1 || !(t->access->flags & IS_DENSE)) return false;
    FOR_EACH_LANE (lane, m)
        if (!claim(m, t, places->place.offset + offsets[lane], t->access->extent, lane, WRITE)) return false;
    return true;
}

void store_lanes(Machine *m, const Instruction *i, const Access *access, const Places *places, const u32 *values) {
    Tracker tracker, *t = NULL;
    u64 start = places->place.offset;
    if (leaves_footprint(m, access)) touch_lanes(m, i, access, places);
    if (RARELY(m->watch.byte)) watch_lanes(m, i, access, places);
    if (is_tracked(m, access))
        *(t = &tracker) =
            start_tracking(m, i, access, places->place, start + places->least, start + places->most + access->extent);
    if (t && claim_whole(m, t, places)) t = NULL;
    for (u32 n = 0; n < access->part_count; n++) {
        Place place = {places->place.region, places->place.memory, start + parts_of(access)[2 * n]};
        u32 size = parts_of(access)[2 * n + 1];
        bool marks = has_marks(m, place, 0);
        if (m->states[values[n]] & UNDEFINED)
            store_undefined(m, i, t, place, places->offsets, size, values[n]);
        else if (size == 4)
            store_part(m, t, place, places->offsets, 4, values[n], marks);
        else if (size == 2)
            store_part(m, t, place, places->offsets, 2, values[n], marks);
        else
            store_part(m, t, place, places->offsets, 1, values[n], marks);
    }
}

static void store(Machine *m, const Instruction *i) {
    const Access *access = (const Access *)literals_of(i);
    const u32 *values = operands_of(i) + 1 + access->level_count;
    Places places;
    require_address(m, i, access);
    if (locate(m, i, access, &places))
        store_lanes(m, i, access, &places, values);
    else
        FOR_EACH_LANE (lane, m) store_lane(m, i, access, lane, 0, values);
}

const Operation memory_operations[] = {{"load", load, -1}, {"store", store, -1}, {0}};
