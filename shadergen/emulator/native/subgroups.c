// The few subgroup operations from which translation builds the rest.
#include "numbers.h"
#include "registers.h"

static void shuffle_lane(Machine *m, const Instruction *i, u32 lane) {
    u32 width = m->program.width;
    Scalar source = use_lane(m, i->site, i->words[2], lane), value = {0, UINT32_MAX, source.origins};
    u32 from = (lane & -width) + source.data;
    if (source.data < width && has_lane(&m->mask, from)) {
        value = use_lane(m, i->site, i->words[1], from);
        if (source.undefined) value = (Scalar){value.data, UINT32_MAX, united(m, value.origins, source.origins)};
    } else if (!source.undefined) {
        value.origins = origin(m, i->site, source.data < width ? LANE_INACTIVE : LANE_OUTSIDE, 0);
    }
    write_lane(m, i->words[0], lane, value);
}

// The first operand, as the lane of the subgroup that the second names has it.
static void shuffle(Machine *m, const Instruction *i) {
    u32 value = i->words[1], sources = i->words[2], width = m->program.width;
    const u32 *values = (const u32 *)data_of(m, value);
    size_t value_spread = spread_of(m, value), source_spread = spread_of(m, sources);
    bool is_plain = !((m->states[value] | m->states[sources]) & UNDEFINED), is_full = m->mask.count == m->lanes;
    start_results(m, i);
    for (u32 c = m->mask.first; c < m->mask.end; c++) {
        Chunk source = data_of(m, sources)[c & source_spread],
              from = ((COUNTING + c * CHUNK) & -width) | (source & (width - 1));
        u32 odd = is_plain ? packed((Chunk)(source >= width)) : 0xFF;
        for (u32 k = 0; k < CHUNK; k++) data_of(m, i->words[0])[c][k] = values[from[k] & value_spread];
        for (u32 k = 0; !is_full && k < CHUNK; k++) odd |= !has_lane(&m->mask, from[k]) << k;
        for (odd &= m->mask.chunks[c]; RARELY(odd); odd &= odd - 1) shuffle_lane(m, i, c * CHUNK + __builtin_ctz(odd));
    }
}

// The first active lane of each run of as many lanes as the literal says, counted from the start of the subgroup.
static void first_active(Machine *m, const Instruction *i) {
    u32 span = i->words[1], *out = (u32 *)data_of(m, i->words[0]);
    start_results(m, i);
    for (u32 lane = first_lane(m), end; lane != NONE; lane = next_lane(m, end)) {
        end = smaller((lane & -span) + span, m->lanes);
        for (u32 other = lane; other < end; other++) out[other] = lane & (m->program.width - 1);
    }
}

static void ballot(Machine *m, const Instruction *i) {
    u32 width = m->program.width;
    start_results(m, i);
    for (u32 first = first_lane(m), end; first != NONE; first = next_lane(m, end)) {
        Scalar words[4] = {0};
        end = (first & -width) + width;
        for (u32 lane = first; lane < end; lane = next_lane(m, lane + 1)) {
            Scalar vote = use_lane(m, i->site, operands_of(i)[0], lane), *word = &words[lane % width / 32];
            word->data |= (vote.data & 1) << lane % width % 32;
            if (!vote.undefined) continue;
            word->undefined |= 1u << lane % width % 32;
            word->origins = united(m, word->origins, vote.origins);
        }
        for (u32 n = 0; n < i->result_count; n++)
            for (u32 lane = first; lane < end; lane++) write_lane(m, i->words[n], lane, words[n]);
    }
}

enum { MOST_WIDTH = 128 };
enum { REDUCE, INCLUSIVE, EXCLUSIVE };

// The literals of `scan`. It has as many operands as results: one register, or two.
typedef struct {
    u32 combiner, kind, span, identity[2];
} Scan;

// Sums in pairs, as GPUs do, which rounds less than summing in order.
INLINE void reduce_plainly(Machine *m, const Instruction *i, const Scan *scan, Combiner how) {
    const u32 *in = (const u32 *)data_of(m, i->words[1]);
    u32 *out = (u32 *)data_of(m, i->words[0]), span = scan->span, values[MOST_WIDTH];
    size_t spread = spread_of(m, i->words[1]);
    for (u32 lane = first_lane(m), first; lane != NONE; lane = next_lane(m, first + span)) {
        first = lane & -span;
        if (m->mask.count == m->lanes && spread)
            memcpy(values, in + first, span * sizeof(u32));
        else
            for (u32 n = 0; n < span; n++)
                values[n] = has_lane(&m->mask, first + n) ? in[(first + n) & spread] : scan->identity[0];
        for (u32 half = span / 2; half; half /= 2)
            for (u32 n = 0; n < half; n++) values[n] = combined_data(how, values[n], values[n + half], 32);
        for (u32 n = 0; n < span; n++) out[first + n] = values[0];
    }
}

static Scalar with_denormals(Machine *m, const Instruction *i, const Scan *scan, Scalar value) {
    u32 size = 4 * i->result_count;
    if (scan->combiner < FADD) return value;
    if (m->watched & size && is_denormal(value.data, size)) note_denormal(m, i);
    if (m->flushed & size) value.data = flushed(value.data, size);
    return value;
}

static void scan_span(Machine *m, const Instruction *i, const Scan *scan, u32 first) {
    u32 words = i->result_count, span = scan->span;
    Scalar identity = {.data = scan->identity[0] | (u64)scan->identity[1] << 32}, values[MOST_WIDTH + 1] = {identity};
    Scalar *own = values + 1; // so that an exclusive scan finds the identity before the first
    for (u32 n = 0; n < span; n++)
        own[n] = has_lane(&m->mask, first + n)
                     ? with_denormals(m, i, scan, use_wide_lane(m, i->site, operands_of(i), words, first + n))
                     : identity;
    for (u32 half = span / 2; scan->kind == REDUCE && half; half /= 2)
        for (u32 n = 0; n < half; n++) own[n] = combined(m, scan->combiner, own[n], own[n + half], 32 * words);
    for (u32 n = 1; scan->kind != REDUCE && n < span; n++)
        own[n] = combined(m, scan->combiner, own[n - 1], own[n], 32 * words);
    for (u32 n = 0; n < span; n++) {
        Scalar result = scan->kind == REDUCE ? own[0] : scan->kind == INCLUSIVE ? own[n] : values[n];
        if (has_lane(&m->mask, first + n))
            write_wide_lane(m, i->words, words, first + n, with_denormals(m, i, scan, result));
    }
}

static void scan(Machine *m, const Instruction *i) {
    const Scan *scan = (const Scan *)literals_of(i);
    bool has_denormal_rules = scan->combiner >= FADD && (m->flushed | m->watched) & 4;
    start_results(m, i);
    if (scan->kind != REDUCE || i->result_count > 1 || m->states[i->words[1]] & UNDEFINED || has_denormal_rules)
        for (u32 lane = first_lane(m); lane != NONE; lane = next_lane(m, (lane & -scan->span) + scan->span))
            scan_span(m, i, scan, lane & -scan->span);
    else if (scan->combiner == FADD)
        reduce_plainly(m, i, scan, FADD);
    else if (scan->combiner == FMAX)
        reduce_plainly(m, i, scan, FMAX);
    else if (scan->combiner == ADD)
        reduce_plainly(m, i, scan, ADD);
    else
        reduce_plainly(m, i, scan, scan->combiner);
}

// Reports operands that differ within a subgroup.
static void require_uniform(Machine *m, const Instruction *i) {
    u32 width = m->program.width;
    for (u32 n = 0; n < i->operand_count; n++)
        for (u32 lane = first_lane(m); lane != NONE; lane = next_lane(m, (lane & -width) + width)) {
            u32 other = lane_that_differs(m, i->words[n], lane, (lane & -width) + width);
            if (other != NONE) fault_at(m, i, VARYING_OPERANDS, other, 0, 0);
        }
}

const Operation subgroup_operations[] = {
    {"shuffle", shuffle, 2}, {"first_active", first_active, 0},        {"ballot", ballot, 1},
    {"scan", scan, -1},      {"require_uniform", require_uniform, -1}, {0},
};
