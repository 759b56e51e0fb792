// Explains one byte of the output: who wrote it last, and what that invocation did. See `_watching.py`.
#include "memory.h"

enum { MOST_NOTED_WORDS = 1 << 25 };
typedef enum { ELSEWHERE, SAME_GROUP, SAME_INVOCATION } Nearness;

void watch_lane(Machine *m, const Instruction *i, Place place, u32 size, u32 lane) {
    if ((uintptr_t)m->watch.byte - (uintptr_t)(place.memory->data + place.offset) < size)
        m->results.last_store = (Store){i->site, m->group->number, lane, m->printed.count};
}

void watch_lanes(Machine *m, const Instruction *i, const Access *access, const Places *places) {
    const u32 *offsets = (const u32 *)places->offsets, *parts = parts_of(access);
    FOR_EACH_LANE (lane, m)
        for (u32 n = 0; n < access->part_count; n++) {
            Place place = places->place;
            place.offset += (offsets ? offsets[lane] : 0) + parts[2 * n];
            watch_lane(m, i, place, parts[2 * n + 1], lane);
        }
}

// Records its operands whenever the watched invocation runs it.
static void note(Machine *m, const Instruction *i) {
    u32 lane = m->watch.lane;
    if (m->group->number == m->watch.group && has_lane(&m->mask, lane) && m->printed.count < MOST_NOTED_WORDS)
        record_operands(m, i, lane);
}

static bool holds_anywhere(const Machine *m, u32 reg) {
    for (u32 c = m->mask.first; c < m->mask.end; c++)
        if (packed(data_of(m, reg)[c & spread_of(m, reg)]) & m->mask.chunks[c]) return true;
    return false;
}

// Records its operands the first time that the last of them holds, at each nearness to the watched invocation.
static void note_first(Machine *m, const Instruction *i) {
    u32 condition = i->words[i->operand_count - 1], position = (const u32 *)i - m->program.code;
    if (!holds_anywhere(m, condition)) return;
    FOR_EACH_LANE (lane, m) {
        if (!lane_data(m, condition, lane)) continue;
        Nearness nearness = m->group->number != m->watch.group ? ELSEWHERE
                            : lane == m->watch.lane            ? SAME_INVOCATION
                                                               : SAME_GROUP;
        u32 *is_known = table_entry(m, &m->noted, (Key){{position, nearness}});
        if (!*is_known) record_operands(m, i, lane);
        *is_known = true;
    }
}

// Follows NaNs and infinities as if they were undefined, so that their origins reach the output with them.
// The operands are a value, whether it is not finite, and whether this instruction made it so.
static void mark_non_finite(Machine *m, const Instruction *i) {
    const u32 *operands = operands_of(i);
    if (!holds_anywhere(m, operands[1])) {
        copy_register(m, i->words[0], operands[0]);
        m->states[i->words[0]] &= ~UNDEFINED;
        return;
    }
    u32 own = origin(m, i->site, NOT_FINITE, 0);
    start_results(m, i);
    FOR_EACH_LANE (lane, m) {
        Scalar value = read_lane(m, operands[0], lane);
        if (!lane_data(m, operands[1], lane))
            value = (Scalar){.data = value.data};
        else if (lane_data(m, operands[2], lane))
            value = (Scalar){value.data, UINT32_MAX, united(m, value.origins, own)};
        write_lane(m, i->words[0], lane, value);
    }
}

const Operation watching_operations[] = {
    {"note", note, -1}, {"note_first", note_first, -1}, {"mark_non_finite", mark_non_finite, 3}, {0}};
