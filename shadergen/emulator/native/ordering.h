// Vulkan's happens-before relation, for each kind of storage, and the availability and visibility of writes.
//
// A workgroup's time goes up with each release. Each invocation knows, of every other, up to what time its accesses
// happen before now. Barriers give the same time for a whole subgroup or workgroup, which takes one number. Whatever
// else it learns is in a vector clock.
#pragma once

#include "memory.h"

// When an invocation did something.
typedef struct {
    u32 group, lane, time;
} Moment;

// The accesses before these times: of the invocation that holds it, of its subgroup, and of its workgroup.
typedef struct {
    u32 clock, own, subgroup, workgroup;
} Knowledge;

// What a run of lanes have in common, for one storage. The first index of a table is the storage of an atomic.
typedef struct {
    Knowledge known;
    Knowledge released[STORAGES][SCOPES]; // by its latest release fence of that scope or a wider one
    Knowledge offered[STORAGES][SCOPES];  // an acquire fence of that scope would make it known
    Knowledge fenced[SCOPES];             // as `released`, by fences that also acquire
    Knowledge visible[SCOPES];            // at its latest MakeVisible; `own` is the time after that
    u32 visible_across[SCOPES];           // that clock, with those of the other storages that it named
} Party;

// A MakeAvailable by a run of lanes.
typedef struct {
    u32 storage, scope, time, first, count;
    Knowledge known;
} Availability;

typedef struct Availabilities {
    LIST(Availability) list;
} Availabilities;

struct Ordering {
    Party *parties[STORAGES];
    u32 party_bits[STORAGES]; // a party has two to this power lanes, and parts when they come to differ
    u32 met, *subgroups_met;  // the times after the last barrier that all lanes passed
    Availabilities *availabilities;
};

// An atomic instruction in one lane.
typedef struct {
    const Access *access;
    Place place;
    u32 lane, semantics;
} Atomic;

INLINE Scope distance_to(const Machine *m, Moment then, u32 lane) {
    if (then.group != m->group->number) return DEVICE;
    return then.lane == lane ? INVOCATION : (then.lane ^ lane) < m->program.width ? SUBGROUP : WORKGROUP;
}

INLINE Party *party_of(const Machine *m, Storage storage, u32 lane) {
    const Ordering *ordering = m->group->ordering;
    return &ordering->parties[storage][lane >> ordering->party_bits[storage]];
}

// clocks.c. A clock is a node's number, and never changes. Clock 0 knows nothing.
void start_clocks(Machine *m);
u32 clock_time(const Machine *m, u32 clock, u32 group, u32 lane);
u32 joined_clocks(Machine *m, u32 a, u32 b);
u32 raised_clock(Machine *m, u32 clock, u32 first_lane, u32 count, u32 time);

// ordering.c
void start_ordering(Machine *m);
void part_lanes(Machine *m, Storage storage, u32 bits);
Knowledge joined(Machine *m, Knowledge a, Knowledge b);
void make_available_and_visible(Machine *m, Storage storage, u32 lane, Scope scope, u32 semantics);
bool happens_before(const Machine *m, Storage storage, Moment then, u32 lane);
bool has_met(const Machine *m, Moment then, u32 lane);
bool write_reaches(Machine *m, Moment write, Scope scope, const Access *later, u32 lane);

INLINE void tick(Machine *m) {
    m->group->time++;
    m->epoch++;
}

// releases.c
void forget_releases(Machine *m);
void acquire_by_atomic(Machine *m, const Atomic *atomic);
void release_by_atomic(Machine *m, const Atomic *atomic);
void end_release_sequence(Machine *m, const Memory *memory, u64 offset);
