// Vector clocks over every invocation of a dispatch, as trees that share their unchanged branches.
// A node's floor holds for all invocations under it. The children of the lowest nodes are times.
#include "ordering.h"

enum { BRANCH_BITS = 3, BRANCHES = 1 << BRANCH_BITS };

void start_clocks(Machine *m) {
    const u32 *groups = m->settings.groups;
    u32 bits = m->lane_bits + 64 - __builtin_clzll((u64)groups[0] * groups[1] * groups[2] | 1);
    m->clock_bits = (bits + BRANCH_BITS - 1) / BRANCH_BITS * BRANCH_BITS;
    m->clocks.count = 0;
    *APPEND(m, m->clocks) = (ClockNode){0};
}

u32 clock_time(const Machine *m, u32 clock, u32 group, u32 lane) {
    u64 key = (u64)group << m->lane_bits | lane;
    u32 time = 0;
    for (u32 bits = m->clock_bits; clock && bits; bits -= BRANCH_BITS) {
        time = larger(time, m->clocks.items[clock].floor);
        clock = m->clocks.items[clock].children[key >> (bits - BRANCH_BITS) & (BRANCHES - 1)];
    }
    return larger(time, clock);
}

// A node with these contents: `a` or `b` if one of them has them.
static u32 node_like(Machine *m, const ClockNode *node, u32 a, u32 b) {
    if (!memcmp(node, &m->clocks.items[b], sizeof *node)) return b;
    if (!memcmp(node, &m->clocks.items[a], sizeof *node)) return a;
    *APPEND(m, m->clocks) = *node;
    return m->clocks.count - 1;
}

static u32 join(Machine *m, u32 a, u32 b, u32 bits) {
    if (!bits) return larger(a, b);
    if (a == b || !a || !b) return a ? a : b;
    ClockNode x = m->clocks.items[a], y = m->clocks.items[b];
    x.floor = larger(x.floor, y.floor);
    for (u32 n = 0; n < BRANCHES; n++)
        if (x.children[n] != y.children[n]) x.children[n] = join(m, x.children[n], y.children[n], bits - BRANCH_BITS);
    return node_like(m, &x, a, b);
}

u32 joined_clocks(Machine *m, u32 a, u32 b) { return join(m, a, b, m->clock_bits); }

// The node covers the invocations from `start` on, two to the power `bits` of them.
static u32 raise_range(Machine *m, u32 clock, u64 start, u32 bits, u64 first, u64 end, u32 time) {
    if (!bits) return larger(clock, time);
    ClockNode node = m->clocks.items[clock];
    if (node.floor >= time) return clock;
    u64 span = (u64)1 << (bits - BRANCH_BITS);
    if (first <= start && end >= start + span * BRANCHES)
        node.floor = time;
    else
        for (u32 n = 0; n < BRANCHES; n++, start += span)
            if (start < end && start + span > first)
                node.children[n] = raise_range(m, node.children[n], start, bits - BRANCH_BITS, first, end, time);
    return node_like(m, &node, clock, clock);
}

// The clock, knowing at least `time` of these lanes of the running workgroup.
u32 raised_clock(Machine *m, u32 clock, u32 first_lane, u32 count, u32 time) {
    u64 first = (u64)m->group->number << m->lane_bits | first_lane;
    return raise_range(m, clock, 0, m->clock_bits, first, first + count, time);
}
