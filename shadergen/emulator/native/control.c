// Runs one fiber: executes its blocks, follows their edges, and keeps the lanes that wait.
#include "registers.h"

// A loop that polls to no effect this many times in a row lets others run.
enum { PATIENCE = 64 };

static u64 *arrived_at(const Machine *m, const Fiber *fiber, u32 block) {
    return fiber->arrived + (size_t)block * m->mask_words;
}

// Where the block stands in the queue, or would.
INLINE u32 place_in_queue(const Fiber *fiber, u32 block) {
    u32 at = fiber->queued;
    while (at && fiber->queue[at - 1] <= block) at--;
    return at;
}

INLINE bool is_queued(const Fiber *fiber, u32 block) {
    u32 at = place_in_queue(fiber, block);
    return at < fiber->queued && fiber->queue[at] == block;
}

void enqueue(Machine *m, Fiber *fiber, u32 block, const u64 *lanes) {
    u64 *arrived = arrived_at(m, fiber, block);
    if (is_queued(fiber, block)) {
        for (u32 n = 0; n < m->mask_words; n++) arrived[n] |= lanes[n];
        return;
    }
    u32 at = fiber->queued++;
    for (; at && fiber->queue[at - 1] < block; at--) fiber->queue[at] = fiber->queue[at - 1];
    fiber->queue[at] = block;
    for (u32 n = 0; n < m->mask_words; n++) arrived[n] = lanes[n];
}

// Makes the lanes of the earliest block active, and gives that block.
INLINE u32 dequeue(Machine *m) {
    Fiber *fiber = m->fiber;
    if (!fiber->queued) return NONE;
    u32 block = fiber->queue[--fiber->queued];
    set_mask(m, &m->mask, arrived_at(m, fiber, block));
    return block;
}

// The first lanes to reach a block may overwrite its phis whole, which keeps a uniform value uniform.
INLINE void move_phis(Machine *m, const Edge *edge, const Mask *mask) {
    const u32 *move = m->program.moves + 2 * edge->first_move, *end = move + 2 * edge->move_count;
    if (move == end) return;
    if (is_queued(m->fiber, edge->target))
        for (; move < end; move += 2) merge_register(m, move[0], move[1], mask);
    else
        for (; move < end; move += 2) copy_register(m, move[0], move[1]);
}

// Arms that only compute make their results undefined where they meet. Any other undefined branch is a fault.
static void branch_on_undefined(Machine *m, const Block *block) {
    Group *group = m->group;
    if (block->rejoin == NONE) {
        report_decision(m, block->branch_site, NONE, block->condition);
        return;
    }
    FOR_EACH_LANE (lane, m) {
        Scalar condition = use_lane(m, block->branch_site, block->condition, lane);
        if (!condition.undefined || block->rejoin == m->program.block_count) continue;
        if (!group->doubt_ends[lane]) {
            group->doubts++;
            group->doubt_origins[lane] = 0;
        }
        group->doubt_ends[lane] = larger(group->doubt_ends[lane], block->rejoin);
        group->doubt_origins[lane] = united(m, group->doubt_origins[lane], condition.origins);
    }
}

INLINE void count_visits(Machine *m, const Block *block, const Edge *edge, u32 lanes) {
    m->visits[2 * (block - m->program.blocks) + (edge == &block->other)] += lanes;
}

// Gives the edge that the active lanes take. If they part, those with the later target are queued first.
INLINE const Edge *branch(Machine *m, const Block *block) {
    u8 state = m->states[block->condition];
    const Chunk *condition = data_of(m, block->condition);
    if (RARELY(state & UNDEFINED)) branch_on_undefined(m, block);
    if (!(state & VARYING)) return (*condition)[0] ? &block->taken : &block->other;

    bool taken_is_later = block->taken.target > block->other.target;
    const Edge *later = taken_is_later ? &block->taken : &block->other;
    const Edge *sooner = taken_is_later ? &block->other : &block->taken;
    Mask leaving;
    for (u32 n = 0; n < m->mask_words; n++) {
        u64 word = 0;
        for (u32 c = larger(n * 8, m->mask.first), end = smaller(n * 8 + 8, m->mask.end); c < end; c++)
            word |= (u64)packed(condition[c]) << c % 8 * CHUNK;
        leaving.words[n] = m->mask.words[n] & (taken_is_later ? word : ~word);
    }
    measure(m, &leaving);
    if (leaving.count == m->mask.count) return later;
    if (!leaving.count) return sooner;
    count_visits(m, block, later, leaving.count);
    if (later->target != NONE) {
        move_phis(m, later, &leaving);
        enqueue(m, m->fiber, later->target, leaving.words);
    }
    for (u32 n = 0; n < m->mask_words; n++) m->mask.words[n] &= ~leaving.words[n];
    measure(m, &m->mask);
    return sooner;
}

INLINE void execute(Machine *m, u32 start, u32 end) {
    const u32 *code = m->program.code;
    for (const u32 *at = code + start, *stop = code + end; at < stop;) {
        const Instruction *i = (const Instruction *)at;
        at += i->length;
        handlers[i->operation](m, i);
    }
}

static void settle_doubts(Machine *m, u32 number) {
    Group *group = m->group;
    Mask all, doubtful;
    set_mask(m, &all, m->mask.words);
    memset(doubtful.words, 0, m->mask_words * sizeof(u64));
    FOR_EACH_LANE (lane, m) {
        if (group->doubt_ends[lane] != number) continue;
        doubtful.chunks[lane / CHUNK] |= 1 << lane % CHUNK;
        group->doubt_ends[lane] = 0;
        group->doubts--;
    }
    set_mask(m, &m->mask, doubtful.words);
    if (m->mask.count) execute(m, m->program.blocks[number].start, m->program.blocks[number].body);
    set_mask(m, &m->mask, all.words);
}

static bool is_waiting(Machine *m, u32 header) {
    Polling *polling = &m->polling[header];
    u32 round = m->polled - polling->polled + m->mask.count;
    *polling = (Polling){m->polled, round, round == polling->round ? polling->repeats + 1 : 0};
    return polling->repeats && polling->repeats % PATIENCE == 0;
}

// Past the limit it runs a little further, to blame the outermost loop that still goes round.
static bool is_endless(Machine *m, u32 header) {
    u64 limit = m->settings.step_limit;
    m->endless_loop = m->group->steps > limit + limit / 2 ? header : smaller(m->endless_loop, header);
    return m->group->steps > limit + limit / 4 && header == m->endless_loop;
}

Pause run_fiber(Machine *m) {
    Fiber *fiber = m->fiber;
    Group *group = m->group;
    bool is_alone = group->fibers == fiber && !fiber->next;
    for (u32 number = dequeue(m); number != NONE;) {
        const Block *block = &m->program.blocks[number];
        if (RARELY(!is_alone && block->flags & STARTS_WITH_BARRIER)) {
            enqueue(m, fiber, number, m->mask.words);
            return AT_BARRIER;
        }
        if (RARELY(group->doubts)) settle_doubts(m, number);
        group->steps += block->steps;
        execute(m, block->body, block->end);

        const Edge *edge = block->condition == NONE ? &block->taken : branch(m, block);
        u32 target = edge->target;
        count_visits(m, block, edge, m->mask.count);
        move_phis(m, edge, &m->mask);
        if (target <= number) {
            if (RARELY(group->steps > m->settings.step_limit) && is_endless(m, target)) return OUT_OF_STEPS;
            if (RARELY(m->program.blocks[target].flags & MAY_WAIT) && is_waiting(m, target)) {
                group->seen += m->polling[target].round;
                enqueue(m, fiber, target, m->mask.words);
                return STALLED;
            }
        }
        if (target != NONE && (!fiber->queued || target < fiber->queue[fiber->queued - 1])) {
            number = target;
        } else {
            if (target != NONE) enqueue(m, fiber, target, m->mask.words);
            number = dequeue(m);
        }
    }
    return FINISHED;
}

void run_prologue(Machine *m) {
    for (u32 reg = 0; reg < m->program.constant_count; reg++) set_uniform(m, reg, m->program.constants[reg]);
    set_mask(m, &m->mask, m->everyone.words);
    execute(m, m->program.blocks[0].body, m->program.blocks[0].end);
}
