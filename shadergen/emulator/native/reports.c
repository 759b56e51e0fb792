// Records faults and printed lines, for Python to classify and word.
#include "registers.h"

enum { MOST_LINES = 1000 };

// NULL if an example is there already. Otherwise the caller may add its values.
Fault *new_fault(Machine *m, Fault fault) {
    Key key = {{fault.kind, fault.site, fault.other_site, fault.region, fault.detail}};
    u32 *known = table_entry(m, &m->fault_table, key);
    if (*known) return NULL;
    *known = 1;
    fault.group = m->group->number;
    Fault *added = APPEND(m, m->faults);
    *added = fault;
    return added;
}

Fault *fault_at(Machine *m, const Instruction *i, FaultKind kind, u32 lane, u32 region, u32 detail) {
    if (!(m->settings.options & CHECKS)) return NULL;
    u32 position = (const u32 *)i - m->program.code;
    return new_fault(m, (Fault){kind, i->site, NONE, region, detail, position, .lane = lane});
}

void report_decision(Machine *m, u32 site, u32 position, u32 reg) {
    u32 last = 0;
    if (!(m->settings.options & CHECKS)) return;
    FOR_EACH_LANE (lane, m) {
        Scalar value = use_lane(m, site, reg, lane);
        if (value.undefined && value.origins != last && value.origins < m->sets.count)
            new_fault(m, (Fault){DECIDES, site, NONE, 0, last = value.origins, position, .lane = lane});
    }
}

// Only the first is of interest.
void note_denormal(Machine *m, const Instruction *i) {
    new_fault(m, (Fault){DENORMAL, .site = i->site});
    m->watched = 0;
}

// Notes the first lane in which the operand is true and defined. Python knows from the literal what that means.
static void report(Machine *m, const Instruction *i) {
    u32 reg = i->words[0];
    size_t spread = spread_of(m, reg);
    if (!spread && !lane_data(m, reg, 0)) return;
    for (u32 c = m->mask.first; c < m->mask.end; c++) {
        Chunk holds = data_of(m, reg)[c & spread];
        if (m->states[reg] & UNDEFINED) holds &= ~nonzero(undefined_of(m, reg)[c & spread]);
        u8 lanes = packed(holds) & m->mask.chunks[c];
        if (!lanes) continue;
        new_fault(m, (Fault){CONDITION, i->site, NONE, 0, i->words[1], .lane = c * CHUNK + __builtin_ctz(lanes)});
        return;
    }
}

void record_operands(Machine *m, const Instruction *i, u32 lane) {
    *APPEND(m, m->printed) = (const u32 *)i - m->program.code;
    *APPEND(m, m->printed) = m->group->number;
    *APPEND(m, m->printed) = lane;
    for (u32 n = 0; n < i->operand_count; n++) {
        Scalar value = read_lane(m, i->words[n], lane);
        *APPEND(m, m->printed) = value.data;
        *APPEND(m, m->printed) = value.undefined;
    }
}

static void print(Machine *m, const Instruction *i) {
    FOR_EACH_LANE (lane, m) {
        if (m->printed_lines == MOST_LINES) return;
        m->printed_lines++;
        record_operands(m, i, lane);
    }
}

const Operation report_operations[] = {{"report", report, -1}, {"print", print, -1}, {0}};
