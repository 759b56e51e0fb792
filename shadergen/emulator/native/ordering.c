// What each invocation knows, and the questions that the race checker asks of it.
#include "ordering.h"

void start_ordering(Machine *m) {
    Group *group = m->group;
    u32 subgroups = m->lanes / m->program.width;
    if (!group->ordering) {
        group->ordering = allocate_zeros(m, sizeof(Ordering));
        group->ordering->subgroups_met = allocate(m, subgroups * sizeof(u32));
        for (Storage storage = 0; storage < STORAGES; storage++)
            group->ordering->parties[storage] =
                allocate(m, (m->program.storages >> storage & 1 ? m->lanes : 1) * sizeof(Party));
    }
    Ordering *ordering = group->ordering;
    group->time = ordering->met = 0;
    memset(ordering->subgroups_met, 0, subgroups * sizeof(u32));
    for (Storage storage = 0; storage < STORAGES; storage++) {
        ordering->party_bits[storage] = m->lane_bits;
        ordering->parties[storage]->known = (Knowledge){0};
        if (m->program.storages >> storage & 1) *ordering->parties[storage] = (Party){0};
    }
    bool outlasts_group = m->program.uses & CROSSES_GROUPS;
    if (!outlasts_group && !m->stalled) forget_releases(m);
    if (!(m->program.uses & NEEDS_CHAINS)) return;
    if (outlasts_group || !ordering->availabilities)
        ordering->availabilities = allocate_zeros(m, sizeof(Availabilities));
    ordering->availabilities->list.count = 0;
    const u32 *counts = m->settings.groups;
    if (!m->availabilities)
        m->availabilities = reserve_zeros(m, (size_t)counts[0] * counts[1] * counts[2] * sizeof(void *));
    m->availabilities[group->number] = ordering->availabilities;
}

// Makes parties of at most two to the power `bits` lanes.
void part_lanes(Machine *m, Storage storage, u32 bits) {
    Ordering *ordering = m->group->ordering;
    if (ordering->party_bits[storage] <= bits) return;
    Party *parties = ordering->parties[storage];
    for (u32 n = (m->program.invocations - 1) >> bits; n; n--)
        parties[n] = parties[n >> (ordering->party_bits[storage] - bits)];
    ordering->party_bits[storage] = bits;
}

Knowledge joined(Machine *m, Knowledge a, Knowledge b) {
    u32 clock = b.clock ? joined_clocks(m, a.clock, b.clock) : a.clock;
    return (Knowledge){clock, larger(a.own, b.own), larger(a.subgroup, b.subgroup), larger(a.workgroup, b.workgroup)};
}

// Notes those that the semantics ask for, in the party that starts at `lane`. The caller then lets the time go up.
void make_available_and_visible(Machine *m, Storage storage, u32 lane, Scope scope, u32 semantics) {
    if (!(m->program.uses & NEEDS_CHAINS)) return;
    Ordering *ordering = m->group->ordering;
    Party *party = party_of(m, storage, lane);
    u32 count = smaller(1 << ordering->party_bits[storage], m->program.invocations - lane);
    if (semantics & MAKE_AVAILABLE)
        *APPEND(m, ordering->availabilities->list) =
            (Availability){storage, scope, m->group->time, lane, count, party->known};
    if (semantics & MAKE_VISIBLE) {
        party->visible[scope] = party->known;
        party->visible[scope].own = m->group->time + 1;
        u32 *across = &party->visible_across[scope];
        for (Storage named = 0; named < STORAGES; named++)
            if ((semantics & m->program.storages) >> named & 1)
                *across = joined_clocks(m, *across, party_of(m, named, lane)->known.clock);
    }
}

// Whether what lane `holder` of workgroup `group` knows includes a moment of another invocation.
static bool includes(const Machine *m, Knowledge known, u32 group, u32 holder, Moment then) {
    if (then.group == group) {
        if (then.time < known.workgroup) return true;
        if (then.time < known.subgroup && (then.lane ^ holder) < m->program.width) return true;
    }
    return known.clock && then.time < clock_time(m, known.clock, then.group, then.lane);
}

bool happens_before(const Machine *m, Storage storage, Moment then, u32 lane) {
    return includes(m, party_of(m, storage, lane)->known, m->group->number, lane, then);
}

// Whether a barrier of any semantics lies between.
bool has_met(const Machine *m, Moment then, u32 lane) {
    const Ordering *ordering = m->group->ordering;
    Scope distance = distance_to(m, then, lane);
    if (distance == DEVICE) return false;
    return then.time < ordering->met ||
           (distance <= SUBGROUP && then.time < ordering->subgroups_met[lane / m->program.width]);
}

// A write on its way to a later access. It must become available, and visible, in a scope that holds both.
typedef struct {
    Storage storage;
    Scope distance;
    const Access *later;
    u32 lane;
    bool is_flushed; // by a MakeAvailable, which any storage that it names can order before a MakeVisible
} Journey;

static bool shares_scope(const Machine *m, u32 a, u32 b, Scope scope) {
    return scope >= WORKGROUP || a == b || (scope == SUBGROUP && (a ^ b) < m->program.width);
}

// Whether `then` is the holder's own, no later than `now`, or happens before it.
static bool precedes(const Machine *m, Moment then, Moment now, Knowledge known) {
    if (then.group == now.group && then.lane == now.lane) return then.time <= now.time;
    return includes(m, known, now.group, now.lane, then);
}

// Follows a visibility chain backwards, from an operation of `scope` at `now` to ones of wider scopes.
static bool becomes_visible(const Machine *m, const Journey *j, Moment available, Moment now, Knowledge known,
                            Scope scope) {
    if (scope >= j->distance) return precedes(m, available, now, known);
    for (Scope wider = DEVICE; wider > scope && m->program.uses & NEEDS_CHAINS; wider--)
        for (u32 n = 0; n < m->program.invocations; n++) {
            u32 lane = (now.lane + n) % m->program.invocations; // its own is the likeliest
            if (n && !shares_scope(m, lane, now.lane, scope)) continue;
            const Party *party = party_of(m, j->storage, lane);
            Knowledge then_known = party->visible[wider];
            if (j->is_flushed) then_known.clock = party->visible_across[wider];
            Moment then = {now.group, lane, then_known.own - 1};
            if (then_known.own && precedes(m, then, now, known) &&
                becomes_visible(m, j, available, then, then_known, wider))
                return true;
        }
    return false;
}

// Follows an availability chain forwards, from an operation of `scope` at `then` to ones of wider scopes.
static bool becomes_available(const Machine *m, const Journey *j, Moment then, Scope scope) {
    if (scope >= j->distance) {
        Moment now = {m->group->number, j->lane, m->group->time};
        Scope needed = j->later->kind == WRITE ? DEVICE : j->later->scope; // a write need not see what it replaces
        return becomes_visible(m, j, then, now, party_of(m, j->storage, j->lane)->known, needed);
    }
    if (!(m->program.uses & NEEDS_CHAINS)) return false;
    const Availabilities *all = m->availabilities[then.group];
    Journey onward = *j;
    onward.is_flushed = true;
    for (u32 n = all->list.count; n-- && all->list.items[n].time >= then.time;) {
        const Availability *next = &all->list.items[n];
        if (next->storage != j->storage || next->scope <= scope) continue;
        for (u32 k = 0; k < next->count; k++) {
            Moment now = {then.group, next->first + (then.lane + k) % next->count, next->time};
            if (shares_scope(m, now.lane, then.lane, scope) && precedes(m, then, now, next->known) &&
                becomes_available(m, &onward, now, next->scope))
                return true;
        }
    }
    return false;
}

// Whether the lane's access finds an earlier write. `scope` is that to which the write made itself available.
bool write_reaches(Machine *m, Moment write, Scope scope, const Access *later, u32 lane) {
    Journey journey = {later->storage, distance_to(m, write, lane), later, lane, false};
    return becomes_available(m, &journey, write, scope);
}
