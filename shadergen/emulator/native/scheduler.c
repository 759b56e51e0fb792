// Runs workgroups one at a time. When lanes wait in a loop, it lets others go first: the workgroup's other
// subgroups, then other workgroups, and as a last resort the other lanes of their own subgroup.
#include "ordering.h"
#include "races.h"

// Parting the lanes of a subgroup changes what subgroup operations see, so a loop that only looks as if it waits gets
// time to end. First the workgroups may stall this often in vain, taking turns, and then one of them as often alone.
enum { STALLS_IN_VAIN = 256 };

static size_t planes_size(const Machine *m) { return 3 * m->gap * sizeof(Chunk); }

size_t group_size(const Machine *m) { return planes_size(m) + shared_size(m); }

static void switch_to(Machine *m, Fiber *fiber) {
    m->fiber = fiber;
    m->planes = fiber->planes;
    m->states = fiber->states;
}

static Fiber *new_fiber(Machine *m) {
    Fiber *fiber = m->spare_fibers;
    if (fiber) {
        m->spare_fibers = fiber->next;
    } else {
        u32 blocks = m->program.block_count;
        fiber = allocate(m, sizeof *fiber);
        fiber->planes = allocate(m, planes_size(m));
        fiber->states = allocate_zeros(m, m->program.register_count);
        fiber->arrived = allocate(m, (size_t)blocks * m->mask_words * sizeof(u64));
        fiber->queue = allocate(m, blocks * sizeof(u32));
        fiber->queued = 0;
        switch_to(m, fiber);
        run_prologue(m);
    }
    fiber->is_at_barrier = false;
    fiber->next = NULL;
    return fiber;
}

static void retire_fiber(Machine *m, Fiber *fiber) {
    Fiber **link = &m->group->fibers;
    while (*link != fiber) link = &(*link)->next;
    *link = fiber->next;
    fiber->queued = 0;
    fiber->next = m->spare_fibers;
    m->spare_fibers = fiber;
}

static u64 *queued_lanes(const Machine *m, const Fiber *fiber, u32 n) {
    return fiber->arrived + (size_t)fiber->queue[n] * m->mask_words;
}

// Moves the lanes of `from` that are in `which` to the running fiber, with their registers.
static void take_lanes(Machine *m, Fiber *from, const Mask *which) {
    bool is_empty = !m->fiber->queued;
    Mask taken = {0};
    u32 kept = 0;
    for (u32 n = 0; n < from->queued; n++) {
        u64 *lanes = queued_lanes(m, from, n), moving[MOST_LANES / 64], any_moves = 0, any_stays = 0;
        for (u32 w = 0; w < m->mask_words; w++) {
            any_moves |= moving[w] = lanes[w] & which->words[w];
            any_stays |= lanes[w] &= ~moving[w];
            taken.words[w] |= moving[w];
        }
        if (any_moves) enqueue(m, m->fiber, from->queue[n], moving);
        if (any_stays) from->queue[kept++] = from->queue[n];
    }
    from->queued = kept;
    measure(m, &taken);
    for (u32 reg = 0; reg < m->program.register_count; reg++) {
        const Chunk *planes = from->planes + reg * m->stride;
        if (is_empty) { // so that a uniform value stays so, and lanes that join later find their own
            for (u32 n = 0; n < (from->states[reg] & UNDEFINED ? 3 : 1); n++)
                memcpy(data_of(m, reg) + n * m->gap, planes + n * m->gap,
                       from->states[reg] & VARYING ? m->lanes * sizeof(u32) : sizeof(Chunk));
            m->states[reg] = from->states[reg];
        } else {
            merge_planes(m, reg, planes, from->states[reg], &taken);
        }
    }
}

// Finds the queued lanes that share no run of `span` lanes with one that waits in the loop. False if there are none.
static bool find_others(const Machine *m, const Fiber *fiber, u32 span, Mask *others) {
    *others = (Mask){0};
    for (u32 n = 0; n < fiber->queued; n++)
        for (u32 w = 0; w < m->mask_words; w++) others->words[w] |= queued_lanes(m, fiber, n)[w];
    FOR_EACH_LANE (lane, m)
        for (u32 near = lane & -span; near < (lane & -span) + span; near++)
            others->chunks[near / CHUNK] &= ~(1 << near % CHUNK);
    measure(m, others);
    return others->count;
}

// Gives the lanes that are held up by the stalled ones a fiber of their own, next in turn.
static void split(Machine *m, Fiber *stalled) {
    Mask others;
    if (!find_others(m, stalled, m->program.width, &others)) {
        if (!m->splits_subgroups || !find_others(m, stalled, 1, &others)) return;
        u32 site = m->program.blocks[stalled->queue[stalled->queued - 1]].site;
        new_fault(m, (Fault){WAITS_IN_SUBGROUP, site, NONE, .lane = first_lane(m)});
    }
    Fiber *fiber = new_fiber(m);
    switch_to(m, fiber);
    take_lanes(m, stalled, &others);
    fiber->next = stalled->next;
    stalled->next = fiber;
}

static bool all_at_barrier(const Group *group) {
    for (const Fiber *fiber = group->fibers; fiber; fiber = fiber->next)
        if (!fiber->is_at_barrier) return false;
    return true;
}

static void join_fibers(Machine *m) {
    Fiber *first = m->group->fibers;
    switch_to(m, first);
    first->is_at_barrier = false;
    while (first->next) {
        take_lanes(m, first->next, &m->everyone);
        retire_fiber(m, first->next);
    }
}

// Gives each fiber a turn, again and again while one of them gets anywhere.
static Pause run_group(Machine *m, Group *group) {
    m->group = group;
    resume_histories(m);
    for (bool got_on = true; got_on;) {
        got_on = false;
        if (all_at_barrier(group)) join_fibers(m);
        for (Fiber *fiber = group->fibers, *next; fiber; fiber = next) {
            switch_to(m, fiber);
            Pause pause = fiber->is_at_barrier ? STALLED : run_fiber(m);
            if (pause == OUT_OF_STEPS) return pause;
            if (pause == STALLED && !fiber->is_at_barrier) split(m, fiber);
            got_on |= pause != STALLED;
            fiber->is_at_barrier |= pause == AT_BARRIER;
            next = fiber->next;
            if (pause == FINISHED) retire_fiber(m, fiber);
        }
        if (!group->fibers) return FINISHED;
    }
    return STALLED;
}

// `count` is 1, unless the machine runs batches.
static Group *start_group(Machine *m, u32 number, u32 count) {
    Group *group = m->spare_groups;
    if (group) {
        m->spare_groups = group->next;
    } else {
        group = allocate_zeros(m, sizeof *group);
        group->doubt_ends = allocate_zeros(m, m->lanes * sizeof(u32));
        group->doubt_origins = allocate_zeros(m, m->lanes * sizeof(u32));
    }
    group->number = number;
    group->steps = 0;
    if (group->doubts) memset(group->doubt_ends, 0, m->lanes * sizeof(u32));
    group->doubts = 0;
    m->group = group;
    start_shared_memory(m);
    start_ordering(m);
    group->fibers = new_fiber(m);
    set_mask(m, &m->mask, m->everyone.words);
    memset(m->mask.chunks + count * m->group_lanes / CHUNK, 0, (m->settings.batch - count) * m->group_lanes / CHUNK);
    enqueue(m, group->fibers, 1, m->mask.words);
    return group;
}

// Decides, after a stall, whether the workgroup keeps its turn. Loops that poll but end by counting look as if they
// wait, and while many take turns none of them ends. Alone, one ends or passes the limit on its own steps.
static bool goes_on_alone(Machine *m, const Group *group) {
    u64 limit = m->settings.step_limit;
    u32 while_taking_turns = STALLS_IN_VAIN + m->stalled_count;
    m->splits_subgroups |= m->stalls > while_taking_turns + STALLS_IN_VAIN || group->steps > limit / 2;
    return (m->stalls > while_taking_turns && !m->splits_subgroups) || m->stalled_steps > limit;
}

static Pause take_turn(Machine *m, Group *group) {
    m->endless_loop = NONE;
    for (;;) {
        u64 before = group->steps;
        u32 seen_before = group->seen;
        group->seen = 0;
        Pause pause = run_group(m, group);
        if (pause != STALLED) return pause;
        bool is_in_vain = before && group->seen == seen_before;
        m->stalls = is_in_vain ? m->stalls + 1 : 0;
        if (before) m->stalled_steps += group->steps - before;
        if (!goes_on_alone(m, group)) return pause;
    }
}

static Outcome give_turn(Machine *m, Group *group) {
    u64 before = group->steps;
    Pause pause = take_turn(m, group);
    m->results.work += (group->steps - before) * (m->lanes + 32); // a step costs about 32 lanes more than it has
    if (group->steps > m->results.most_steps) m->results.most_steps = group->steps;
    if (pause == OUT_OF_STEPS) {
        new_fault(m, (Fault){ENDLESS, m->program.blocks[m->endless_loop].site, NONE, .lane = first_lane(m)});
        return STOPPED;
    }
    if (pause == FINISHED) {
        m->stalls = m->stalled_steps = 0;
        group->next = m->spare_groups;
        m->spare_groups = group;
        return DONE;
    }
    // The stalled workgroups form a ring, and `stalled` is the one that stalled last.
    group->next = m->stalled ? m->stalled->next : group;
    if (m->stalled) m->stalled->next = group;
    m->stalled = group;
    m->stalled_count++;
    return DONE;
}

static Outcome resume_until(Machine *m, u32 most_stalled) {
    while (m->stalled_count > most_stalled) {
        Group *oldest = m->stalled->next;
        m->stalled->next = oldest->next;
        if (!--m->stalled_count) m->stalled = NULL;
        if (give_turn(m, oldest) != DONE) return STOPPED;
    }
    return DONE;
}

Outcome run_groups(Machine *m, u32 first, u32 count) {
    u32 last = m->settings.groups[0] * m->settings.groups[1] * m->settings.groups[2] - 1;
    for (u32 n = first; n < first + count; n += m->settings.batch) {
        u32 number = m->program.reverses ? last - n : n;
        Group *group = start_group(m, number, smaller(m->settings.batch, first + count - n));
        if (give_turn(m, group) != DONE || resume_until(m, m->most_stalled) != DONE) return STOPPED;
    }
    return DONE;
}

Outcome finish_groups(Machine *m) { return resume_until(m, 0); }
