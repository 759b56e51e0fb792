// Release sequences: what the atomic writes to a place have released, for the atomic reads of it to acquire.
#include "ordering.h"

// What was released to one subgroup, one workgroup or the device. It counts while its place is in the same sequence.
typedef struct Release {
    u32 sequence, clocks[STORAGES];
} Release;

void forget_releases(Machine *m) {
    if (m->clocks.count != 1) start_clocks(m);
    empty_table(&m->releases);
    m->release_list.count = 0;
}

// The key for INVOCATION stands for the place itself, and gives the number of its sequence.
static Key key_of(const Machine *m, const Memory *memory, u64 offset, Scope scope, u32 lane) {
    bool is_of_group = memory->is_shared || scope == SUBGROUP || scope == WORKGROUP;
    u32 subgroup = scope == SUBGROUP ? lane / m->program.width : 0;
    return (Key){{memory->number << 1 | memory->is_shared, offset, offset >> 32, is_of_group ? m->group->number : 0,
                  subgroup << 2 | scope}};
}

// Any write but a read-modify-write ends it.
void end_release_sequence(Machine *m, const Memory *memory, u64 offset) {
    Key key = key_of(m, memory, offset, INVOCATION, 0);
    if (table_value(&m->releases, key)) ++*table_entry(m, &m->releases, key);
}

static Scope widest_scope(const Atomic *a) {
    return smaller(a->access->scope, a->place.memory->is_shared ? WORKGROUP : DEVICE);
}

static bool names(const Machine *m, const Atomic *a, Storage storage, u32 order) {
    return a->semantics & order && (a->semantics & m->program.storages) >> storage & 1;
}

static void note_chains(Machine *m, const Atomic *a, u32 which) {
    for (Storage storage = 0; storage < STORAGES && m->program.uses & NEEDS_CHAINS; storage++) {
        if (!names(m, a, storage, which)) continue;
        part_lanes(m, storage, 0);
        make_available_and_visible(m, storage, a->lane, a->access->scope, which | (a->semantics & (ACQUIRE - 1)));
    }
}

void acquire_by_atomic(Machine *m, const Atomic *a) {
    u32 sequence = table_value(&m->releases, key_of(m, a->place.memory, a->place.offset, INVOCATION, 0));
    for (Scope scope = SUBGROUP; sequence && scope <= widest_scope(a); scope++) {
        u32 number = table_value(&m->releases, key_of(m, a->place.memory, a->place.offset, scope, a->lane));
        if (!number || m->release_list.items[number - 1].sequence != sequence) continue;
        for (Storage storage = 0; storage < STORAGES; storage++) {
            u32 clock = m->release_list.items[number - 1].clocks[storage];
            if (!clock) continue;
            part_lanes(m, storage, 0);
            Party *party = party_of(m, storage, a->lane);
            bool is_acquired = names(m, a, storage, ACQUIRE);
            u32 *held = is_acquired ? &party->known.clock : &party->offered[a->access->storage][scope].clock;
            *held = joined_clocks(m, *held, clock);
        }
    }
    note_chains(m, a, MAKE_VISIBLE);
}

static Release *release_at(Machine *m, const Atomic *a, Scope scope) {
    u32 *entry = table_entry(m, &m->releases, key_of(m, a->place.memory, a->place.offset, INVOCATION, 0));
    u32 sequence = *entry = larger(*entry, 1);
    entry = table_entry(m, &m->releases, key_of(m, a->place.memory, a->place.offset, scope, a->lane));
    if (!*entry) {
        *APPEND(m, m->release_list) = (Release){0};
        *entry = m->release_list.count;
    }
    Release *release = &m->release_list.items[*entry - 1];
    if (release->sequence != sequence) *release = (Release){.sequence = sequence};
    return release;
}

static u32 with_knowledge(Machine *m, u32 clock, Knowledge known, u32 lane) {
    u32 width = m->program.width;
    clock = raised_clock(m, joined_clocks(m, clock, known.clock), 0, 1 << m->lane_bits, known.workgroup);
    if (known.subgroup > known.workgroup) clock = raised_clock(m, clock, lane & -width, width, known.subgroup);
    return known.own > larger(known.subgroup, known.workgroup) ? raised_clock(m, clock, lane, 1, known.own) : clock;
}

// With release semantics, the caller lets the time go up once all lanes are through.
void release_by_atomic(Machine *m, const Atomic *a) {
    note_chains(m, a, MAKE_AVAILABLE);
    for (Storage storage = 0; storage < STORAGES; storage++) {
        if (!(m->program.storages >> storage & 1)) continue;
        const Party *party = party_of(m, storage, a->lane);
        for (Scope scope = SUBGROUP; scope <= widest_scope(a); scope++) {
            Knowledge released = party->released[a->access->storage][scope];
            if (names(m, a, storage, RELEASE)) {
                released = party->known;
                released.own = m->group->time + 1;
            }
            if (!(released.clock | released.own | released.subgroup | released.workgroup)) continue;
            u32 *clock = &release_at(m, a, scope)->clocks[storage];
            *clock = with_knowledge(m, *clock, released, a->lane);
        }
    }
}
