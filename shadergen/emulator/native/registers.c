// Merging registers, and the instructions that only make or move values.
#include "registers.h"

static void fill(const Machine *m, Chunk *plane, Chunk value) {
    for (u32 c = 0, end = m->lanes / CHUNK; c < end; c++) plane[c] = value;
}

void make_varying(Machine *m, u32 reg) {
    if (m->states[reg] & VARYING) return;
    m->states[reg] |= VARYING;
    for (u32 n = 0; n < (m->states[reg] & UNDEFINED ? 3 : 1); n++) {
        Chunk *plane = data_of(m, reg) + n * m->gap;
        fill(m, plane, *plane);
    }
}

// Lets a varying register hold undefined bits.
void make_undefinable(Machine *m, u32 reg) {
    if (m->states[reg] & UNDEFINED) return;
    m->states[reg] |= UNDEFINED;
    fill(m, undefined_of(m, reg), splat(0));
}

void copy_undefined(Machine *m, u32 to, u32 from) {
    bool varies = m->states[from] & VARYING;
    u8 lanes = 0;
    for (u32 c = varies ? m->mask.first : 0; c < (varies ? m->mask.end : 1); c++) {
        undefined_of(m, to)[c] = undefined_of(m, from)[c];
        origins_of(m, to)[c] = origins_of(m, from)[c];
        lanes |= packed(nonzero(undefined_of(m, from)[c])) & m->mask.chunks[c];
    }
    if (varies && !lanes) m->states[to] = VARYING;
}

static void merge_plane(Chunk *to, const Chunk *from, size_t spread, const Mask *mask) {
    for (size_t c = mask->first, end = mask->end; c < end; c++)
        to[c] = blend(expanded(mask->chunks[c]), from[c & spread], to[c]);
}

// `from` is a register's data, of this fiber or another.
void merge_planes(Machine *m, u32 to, const Chunk *from, u8 state, const Mask *mask) {
    if (!(state | m->states[to]) && (*from)[0] == (*data_of(m, to))[0]) return;
    size_t spread = -(size_t)(state & VARYING);
    make_varying(m, to);
    merge_plane(data_of(m, to), from, spread, mask);
    if (RARELY(state & UNDEFINED)) {
        make_undefinable(m, to);
        merge_plane(undefined_of(m, to), from + m->gap, spread, mask);
        merge_plane(origins_of(m, to), from + 2 * m->gap, spread, mask);
    } else if (RARELY(m->states[to] & UNDEFINED)) {
        merge_plane(undefined_of(m, to), &(Chunk){0}, 0, mask);
    }
}

void merge_register(Machine *m, u32 to, u32 from, const Mask *mask) {
    merge_planes(m, to, data_of(m, from), m->states[from], mask);
}

// Gives an origin to the undefined lanes that have none yet.
void claim_origins(Machine *m, u32 reg, u32 site, u32 cause, u32 name) {
    bool varies = m->states[reg] & VARYING;
    u32 own = 0;
    for (u32 c = varies ? m->mask.first : 0; c < (varies ? m->mask.end : 1); c++) {
        Chunk *origins = &origins_of(m, reg)[c], unclaimed = nonzero(undefined_of(m, reg)[c]) & ~nonzero(*origins);
        if (is_zero(unclaimed)) continue;
        own = own ? own : origin(m, site, cause, name);
        *origins |= unclaimed & own;
    }
}

void taint_lane(Machine *m, u32 reg, u32 lane, u32 origins) {
    make_varying(m, reg);
    Scalar value = read_lane(m, reg, lane);
    write_lane(m, reg, lane, (Scalar){value.data, UINT32_MAX, united(m, value.origins, origins)});
}

// Of the active lanes from `first` up to `end`, one whose value is not that of lane `first`.
u32 lane_that_differs(const Machine *m, u32 reg, u32 first, u32 end) {
    if (!(m->states[reg] & VARYING)) return NONE;
    Chunk value = splat(lane_data(m, reg, first));
    for (u32 c = first / CHUNK; c * CHUNK < end; c++) {
        Chunk lanes = COUNTING + c * CHUNK;
        u8 others =
            packed((Chunk)((data_of(m, reg)[c] != value) & (lanes > first) & (lanes < end))) & m->mask.chunks[c];
        if (others) return c * CHUNK + __builtin_ctz(others);
    }
    return NONE;
}

static void copy(Machine *m, const Instruction *i) { copy_register(m, i->words[0], i->words[1]); }

// The operand's data, taken as defined.
static void trust(Machine *m, const Instruction *i) {
    copy(m, i);
    m->states[i->words[0]] &= VARYING;
}

// The first operand, undefined where the second is true. The literal is the cause.
static void undefine(Machine *m, const Instruction *i) {
    u32 result = i->words[0], where = i->words[2];
    size_t spread = spread_of(m, where);
    u8 lanes = 0;
    copy(m, i);
    if (!spread && !lane_data(m, where, 0)) return;
    for (u32 c = m->mask.first; c < m->mask.end; c++)
        lanes |= packed(data_of(m, where)[c & spread]) & m->mask.chunks[c];
    if (!lanes) return;
    u32 own = origin(m, i->site, i->words[3], 0);
    FOR_EACH_LANE (lane, m) {
        Scalar condition = read_lane(m, where, lane);
        if (condition.data) taint_lane(m, result, lane, condition.undefined ? condition.origins : own);
    }
}

// A value for each lane, from the program's tables.
static void lane_table(Machine *m, const Instruction *i) {
    for (u32 first = 0; first < m->lanes; first += m->group_lanes)
        memcpy(data_of(m, i->words[0]) + first / CHUNK, m->program.tables + i->words[1], m->group_lanes * sizeof(u32));
    m->states[i->words[0]] = VARYING;
}

// The literal is the axis.
static void group_id(Machine *m, const Instruction *i) {
    const u32 *counts = m->settings.groups;
    u32 axis = i->words[1], chunks = m->group_lanes / CHUNK, step = axis ? counts[0] * (axis > 1 ? counts[1] : 1) : 1;
    Chunk *out = data_of(m, i->words[0]);
    bool varies = false;
    for (u32 n = 0; n < m->settings.batch; n++) {
        u32 id = m->settings.base[axis] + (m->group->number + n) / step % counts[axis];
        for (u32 c = 0; c < chunks; c++) out[n * chunks + c] = splat(id);
        varies |= id != (*out)[0];
    }
    m->states[i->words[0]] = varies ? VARYING : 0;
}

static void group_count(Machine *m, const Instruction *i) {
    set_uniform(m, i->words[0], m->settings.groups[i->words[1]]);
}

static void clock_steps(Machine *m, const Instruction *i) { set_uniform(m, i->words[0], m->group->steps); }

// Makes its operands, the phis of a block, undefined in the lanes that came there by an undefined branch.
static void taint(Machine *m, const Instruction *i) {
    for (u32 n = 0; n < i->operand_count; n++)
        FOR_EACH_LANE (lane, m) taint_lane(m, i->words[n], lane, m->group->doubt_origins[lane]);
}

const Operation value_operations[] = {
    {"copy", copy, 1},
    {"trust", trust, 1},
    {"undefine", undefine, 2},
    {"lane_table", lane_table, 0},
    {"group_id", group_id, 0},
    {"group_count", group_count, 0},
    {"clock", clock_steps, 0},
    {"taint", taint, -1},
    {0},
};
