// An invocation's own variables. Each is a run of registers, so its elements stay uniform where they can.
#include "registers.h"

// The literals of these instructions. The operands are an index for each level, then the values to store.
typedef struct {
    u32 first; // the register that all indices at 0 lead to
    u32 count; // of the registers that it reads or writes
    u32 name, level_count;
    struct {
        u32 stride, length;
    } levels[];
} Local;

// The first register that a lane's indices lead to, or NONE.
INLINE u32 register_of(const Machine *m, const Instruction *i, const Local *local, u32 lane) {
    u32 reg = local->first;
    for (u32 n = 0; n < local->level_count; n++) {
        u32 index = lane_data(m, operands_of(i)[n], lane);
        if (RARELY(index >= local->levels[n].length)) return NONE;
        reg += index * local->levels[n].stride;
    }
    return reg;
}

static u32 checked_register(Machine *m, const Instruction *i, const Local *local, u32 lane) {
    u32 reg = register_of(m, i, local, lane);
    Fault *fault = reg == NONE ? fault_at(m, i, STRAY, lane, 0, 0) : NULL;
    for (u32 n = 0; fault && n < smaller(local->level_count, FAULT_VALUES - 2); n++)
        fault->values[2 + n] = lane_data(m, operands_of(i)[n], lane);
    return reg;
}

// The register that every active lane's indices lead to, or NONE.
INLINE u32 common_register(Machine *m, const Instruction *i, const Local *local) {
    u32 lane = 0;
    for (u32 n = 0; n < local->level_count; n++) {
        u32 index = operands_of(i)[n];
        if (!m->states[index]) continue;
        require_defined(m, i, index);
        lane = lane == NONE ? NONE : first_lane(m);
        if (lane != NONE && lane_that_differs(m, index, lane, m->mask.end * CHUNK) != NONE) lane = NONE;
    }
    return lane == NONE ? NONE : register_of(m, i, local, lane);
}

static void load_local(Machine *m, const Instruction *i) {
    const Local *local = (const Local *)literals_of(i);
    u32 reg = common_register(m, i, local);
    if (reg != NONE) {
        for (u32 n = 0; n < local->count; n++) copy_register(m, i->words[n], reg + n);
    } else {
        start_results(m, i);
        FOR_EACH_LANE (lane, m) {
            reg = checked_register(m, i, local, lane);
            for (u32 n = 0; n < local->count; n++)
                write_lane(m, i->words[n], lane, reg == NONE ? (Scalar){0} : read_lane(m, reg + n, lane));
        }
    }
    for (u32 n = 0; n < local->count; n++)
        if (RARELY(m->states[i->words[n]] & UNDEFINED))
            claim_origins(m, i->words[n], i->site, UNWRITTEN_LOCAL, local->name);
}

static void store_local(Machine *m, const Instruction *i) {
    const Local *local = (const Local *)literals_of(i);
    const u32 *values = operands_of(i) + local->level_count;
    u32 reg = common_register(m, i, local);
    if (reg != NONE) {
        for (u32 n = 0; n < local->count; n++)
            if (m->fiber->queued)
                merge_register(m, reg + n, values[n], &m->mask);
            else
                copy_register(m, reg + n, values[n]);
        return;
    }
    FOR_EACH_LANE (lane, m) {
        reg = checked_register(m, i, local, lane);
        for (u32 n = 0; reg != NONE && n < local->count; n++) {
            make_varying(m, reg + n);
            write_lane(m, reg + n, lane, read_lane(m, values[n], lane));
        }
    }
}

// An unwritten value holds zero, as it often does on a GPU, so that one mistake does not set off others.
static void set_unwritten(Machine *m, u32 reg) {
    *data_of(m, reg) = *origins_of(m, reg) = splat(0);
    *undefined_of(m, reg) = splat(UINT32_MAX);
    m->states[reg] = m->settings.options & CHECKS ? UNDEFINED : 0;
}

static void unwritten(Machine *m, const Instruction *i) { set_unwritten(m, i->words[0]); }

// Reads a variable that translation keeps as a value. The literal is its name.
static void claim(Machine *m, const Instruction *i) {
    copy_register(m, i->words[0], i->words[1]);
    if (m->states[i->words[0]] & UNDEFINED) claim_origins(m, i->words[0], i->site, UNWRITTEN_LOCAL, i->words[2]);
}

static void clear_local(Machine *m, const Instruction *i) {
    const Local *local = (const Local *)literals_of(i);
    for (u32 n = 0; n < local->count; n++) set_unwritten(m, local->first + n);
}

static void taint_ranges(Machine *m, const Local *local, const u32 *range, const u32 *reach, u32 reg, u32 lane) {
    if (range == reach)
        for (u32 n = 0; n < local->count; n++) taint_lane(m, reg + n, lane, m->group->doubt_origins[lane]);
    else
        for (u32 n = 0; n < range[1] && reg - local->first + local->count <= *reach; n++, reg += range[0])
            taint_ranges(m, local, range + 2, reach, reg, lane);
}

// Makes what an arm of an undefined branch may have stored undefined. After the levels come a stride and a count for
// each range of elements that the arm goes through, and last the number of registers that the indices can reach.
static void taint_local(Machine *m, const Instruction *i) {
    const Local *local = (const Local *)literals_of(i);
    const u32 *ranges = (const u32 *)(local->levels + local->level_count), *reach = (const u32 *)i + i->length - 1;
    FOR_EACH_LANE (lane, m) {
        u32 reg = register_of(m, i, local, lane);
        if (reg != NONE) taint_ranges(m, local, ranges, reach, reg, lane);
    }
}

const Operation local_operations[] = {
    {"load_local", load_local, -1},
    {"store_local", store_local, -1},
    {"clear_local", clear_local, -1},
    {"taint_local", taint_local, -1},
    {"unwritten", unwritten, 0},
    {"claim", claim, 1},
    {0},
};
