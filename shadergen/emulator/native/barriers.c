// Memory barriers, which are called fences here, and control barriers.
#include "ordering.h"
#include "races.h"

typedef struct {
    Scope execution; // INVOCATION for a fence
    Scope scope;
    u32 semantics;
} Barrier;

static u32 active_among(const Machine *m, u32 first, u32 span) {
    if (span < 64) return __builtin_popcountll(m->mask.words[first / 64] >> first % 64 & (((u64)1 << span) - 1));
    u32 count = 0;
    for (u32 n = first / 64; n < smaller((first + span) / 64, m->mask_words); n++)
        count += __builtin_popcountll(m->mask.words[n]);
    return count;
}

static bool is_whole(const Machine *m, u32 first, u32 span) {
    return is_everyone(m) || active_among(m, first, span) == smaller(span, m->program.invocations - first);
}

// The largest parties in each of which all lanes are active, or none.
static u32 active_party_bits(const Machine *m) {
    if (is_everyone(m)) return m->lane_bits;
    for (u32 first = 0, width = m->program.width; first < m->program.invocations; first += width)
        if (active_among(m, first, width) && !is_whole(m, first, width)) return 0;
    return __builtin_ctz(m->program.width);
}

static bool is_old_model(const Machine *m) { return m->program.uses & OLD_MEMORY_MODEL; }

// GLSL's older model does not ask a fence to name the storage of the atomic that it works through.
static u32 atomic_storages(const Machine *m, const Barrier *b) { return is_old_model(m) ? ~0u : b->semantics; }

static void acquire(Machine *m, Party *party, const Barrier *b) {
    for (Storage through = 0; through < STORAGES; through++)
        for (Scope scope = SUBGROUP; atomic_storages(m, b) >> through & 1 && scope <= b->scope; scope++)
            party->known = joined(m, party->known, party->offered[through][scope]);
}

static void release(Machine *m, Party *party, const Barrier *b) {
    Knowledge released = party->known;
    released.own = m->group->time + 1;
    for (Scope scope = SUBGROUP; scope <= b->scope; scope++) {
        for (Storage through = 0; through < STORAGES; through++)
            if (atomic_storages(m, b) >> through & 1) party->released[through][scope] = released;
        if (b->execution == INVOCATION ? b->semantics & ACQUIRE || is_old_model(m) : is_old_model(m))
            party->fenced[scope] = released;
    }
}

// The active lanes of one subgroup or workgroup, or of all subgroups if they are one party.
typedef struct {
    Storage storage;
    Scope scope;
    u32 first, span, end, step;
} Company;

// Joins what each of them holds at `offset` in its party, as it stands for any one of them.
static Knowledge pooled(Machine *m, const Company *company, size_t offset) {
    Knowledge pool = {0};
    u32 width = m->program.width, least = is_whole(m, company->first, company->span) ? UINT32_MAX : 0;
    for (u32 lane = company->first; lane < company->end; lane += company->step) {
        if (!has_lane(&m->mask, lane)) continue;
        Knowledge held = *(Knowledge *)((u8 *)party_of(m, company->storage, lane) + offset);
        least = smaller(least, larger(held.own, held.subgroup));
        pool =
            joined(m, pool, (Knowledge){held.clock, 0, company->scope == SUBGROUP ? held.subgroup : 0, held.workgroup});
    }
    u32 *common = company->scope == SUBGROUP ? &pool.subgroup : &pool.workgroup;
    *common = larger(*common, least);
    u32 covered = larger(pool.subgroup, pool.workgroup), run_start = 0, run_time = 0;
    for (u32 lane = company->first; lane < company->end + company->step; lane += company->step) {
        bool is_active = lane < company->end && has_lane(&m->mask, lane);
        Knowledge held =
            is_active ? *(Knowledge *)((u8 *)party_of(m, company->storage, lane) + offset) : (Knowledge){0};
        if (held.subgroup > covered)
            pool.clock = raised_clock(m, pool.clock, lane & -width, larger(width, company->step), held.subgroup);
        if (held.own == run_time) continue;
        if (run_time > covered) pool.clock = raised_clock(m, pool.clock, run_start, lane - run_start, run_time);
        run_start = lane;
        run_time = held.own;
    }
    return pool;
}

// Offers each lane what the others have released.
//
// GLSL's way to order a buffer is `memoryBarrierBuffer(); barrier();`, with no fence after it. So such a fence counts
// as part of the next barrier: what it released becomes known to all who meet there, and stays released for each of
// them. The older model lets any release fence do that, at any control barrier.
static void meet(Machine *m, const Company *company, const Barrier *b) {
    Storage storage = company->storage;
    Scope scope = company->scope, widest = scope == b->execution ? DEVICE : scope;
    Knowledge released = pooled(m, company, offsetof(Party, released) + (storage * SCOPES + scope) * sizeof(Knowledge));
    Knowledge fenced[SCOPES] = {0};
    bool is_glsl_barrier =
        smaller(b->execution, b->scope) == WORKGROUP && b->semantics & ACQUIRE && b->semantics & RELEASE;
    for (Scope wider = scope; wider <= widest && (is_glsl_barrier || is_old_model(m)); wider++)
        fenced[wider] = pooled(m, company, offsetof(Party, fenced) + wider * sizeof(Knowledge));
    for (u32 lane = company->first; lane < company->end; lane += company->step) {
        if (!has_lane(&m->mask, lane)) continue;
        Party *party = party_of(m, storage, lane);
        party->offered[storage][scope] = joined(m, party->offered[storage][scope], released);
        party->known = joined(m, party->known, fenced[scope]);
        for (Scope wider = scope; wider <= widest; wider++)
            for (Storage through = 0; through < STORAGES; through++)
                if (through == storage || is_old_model(m))
                    party->released[through][wider] = joined(m, party->released[through][wider], fenced[wider]);
    }
}

// In the older model, one invocation may read a flag for all: their fences after the next barrier acquire through it.
static void share_offers(Machine *m, const Company *company, Scope widest) {
    for (Storage through = 0; through < STORAGES; through++)
        for (Scope scope = company->scope; m->program.storages >> through & 1 && scope <= widest; scope++) {
            Knowledge all = pooled(m, company, offsetof(Party, offered) + (through * SCOPES + scope) * sizeof all);
            for (u32 lane = company->first; all.clock && lane < company->end; lane += company->step) {
                u32 *held = &party_of(m, company->storage, lane)->offered[through][scope].clock;
                if (has_lane(&m->mask, lane)) *held = joined_clocks(m, *held, all.clock);
            }
        }
}

static void acquire_and_release(Machine *m, Storage storage, const Barrier *b, bool is_last) {
    for (u32 lane = 0, step = 1 << m->group->ordering->party_bits[storage]; lane < m->program.invocations;
         lane += step) {
        if (!has_lane(&m->mask, lane)) continue;
        Party *party = party_of(m, storage, lane);
        if (b->semantics & ACQUIRE) acquire(m, party, b);
        if (is_last) make_available_and_visible(m, storage, lane, b->scope, b->semantics);
        if (b->semantics & RELEASE) release(m, party, b);
        // What the whole workgroup knows now, no atomic need carry within it.
        if (is_last && b->execution == WORKGROUP && b->scope >= WORKGROUP && b->semantics & ACQUIRE && is_everyone(m))
            for (Storage through = 0; through < STORAGES; through++)
                party->released[through][SUBGROUP] = party->released[through][WORKGROUP] = (Knowledge){0};
    }
}

static void order_storage(Machine *m, Storage storage, const Barrier *b, u32 party_bits) {
    bool is_named = b->semantics >> storage & 1;
    if (!is_named && b->execution == INVOCATION) return;
    part_lanes(m, storage, party_bits);
    u32 step = 1 << m->group->ordering->party_bits[storage], invocations = m->program.invocations;
    if (is_named && b->execution != INVOCATION) acquire_and_release(m, storage, b, false);
    for (Scope scope = SUBGROUP; scope <= b->execution; scope++) {
        u32 span = scope == SUBGROUP ? larger(m->program.width, step) : 1u << m->lane_bits;
        for (u32 first = 0; first < invocations; first += span) {
            Company company = {storage, scope, first, span, smaller(first + span, invocations), step};
            if (step == 1 && is_old_model(m)) share_offers(m, &company, scope == b->execution ? DEVICE : scope);
            meet(m, &company, b);
        }
    }
    if (is_named) acquire_and_release(m, storage, b, true);
}

static bool all_know_shared_memory(const Machine *m) {
    for (u32 lane = 0; lane < m->program.invocations; lane += 1 << m->group->ordering->party_bits[SHARED]) {
        Knowledge known = party_of(m, SHARED, lane)->known;
        if (larger(known.workgroup, m->program.invocations <= m->program.width ? known.subgroup : 0) < m->group->time)
            return false;
    }
    return true;
}

static void report_absent(Machine *m, const Instruction *i) {
    u32 lane = 0;
    while (has_lane(&m->mask, lane)) lane++;
    Fault *fault = fault_at(m, i, PARTIAL_BARRIER, lane, 0, 0);
    if (fault) fault->values[0] = m->mask.count;
}

static void barrier(Machine *m, const Instruction *i) {
    Barrier b = {i->words[0], i->words[1], i->words[2]};
    Ordering *ordering = m->group->ordering;
    if (!(m->settings.options & CHECKS)) return;
    if (b.execution == WORKGROUP && !is_everyone(m)) report_absent(m, i);
    u32 party_bits = active_party_bits(m), width = m->program.width;
    for (Storage storage = 0; storage < STORAGES; storage++)
        if (m->program.storages >> storage & 1) order_storage(m, storage, &b, party_bits);
    tick(m);
    if (b.execution == WORKGROUP && is_everyone(m)) ordering->met = m->group->time;
    for (u32 first = 0; b.execution == SUBGROUP && first < m->program.invocations; first += width)
        if (is_whole(m, first, width)) ordering->subgroups_met[first / width] = m->group->time;
    if (b.execution != INVOCATION && all_know_shared_memory(m)) forget_shared_accesses(m);
}

const Operation barrier_operations[] = {{"barrier", barrier, -1}, {0}};
