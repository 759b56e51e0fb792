// Holds an access against the earlier ones in its cells, and says why a pair is not ordered.
#include "races.h"
#include "ordering.h"

// One cell's accesses of one kind are searched until a race is certain, or this many have seemed harmless.
enum { MOST_EXCUSES = 8 };

// For each kind of access, a bit for each kind that it may race with. Atomics of a narrow scope can race with atomics.
static const u8 RIVALS[ACCESS_KINDS] = {
    [WRITE] = (1 << ACCESS_KINDS) - 1,
    [READ] = 1 << WRITE | 1 << ATOMIC_WRITE | 1 << NARROW_WRITE,
    [ATOMIC_WRITE] = 1 << WRITE | 1 << READ | 1 << NARROW_WRITE | 1 << NARROW_READ,
    [ATOMIC_READ] = 1 << WRITE | 1 << NARROW_WRITE,
    [NARROW_WRITE] = (1 << ACCESS_KINDS) - 1,
    [NARROW_READ] = 1 << WRITE | 1 << ATOMIC_WRITE | 1 << NARROW_WRITE,
};

static Moment moment_of(const Machine *m, const Tracker *t, u32 stamp) {
    const Event *event = event_of(m, t->history, stamp);
    return (Moment){event->group, stamp & t->lane_mask, event->time};
}

// Vulkan's rule: the two are mutually ordered atomics, or the earlier is location-ordered before the later.
static Reason order_of(Machine *m, const Access *earlier, Moment then, const Access *later, u32 lane) {
    Scope distance = distance_to(m, then, lane);
    if (distance == INVOCATION) {
        if (!(earlier->flags & later->flags & IS_MATRIX) || earlier->kind != WRITE || later->kind != READ)
            return ORDERED;
        return happens_before(m, later->storage, then, lane) ? ORDERED : MATRIX_OWNER;
    }
    bool both_atomic = earlier->kind > READ && later->kind > READ;
    if (both_atomic && earlier->scope >= distance && later->scope >= distance) return ORDERED;
    bool is_private = (earlier->flags | later->flags) & IS_PRIVATE,
         follows = happens_before(m, later->storage, then, lane);
    if (!is_private && (earlier->kind % 2 == READ ? follows : write_reaches(m, then, earlier->scope, later, lane)))
        return ORDERED;
    if (both_atomic) return NARROW_SCOPE;
    if (follows) return is_private ? PRIVATE : NOT_COHERENT;
    return has_met(m, then, lane) ? UNNAMED_STORAGE : UNORDERED;
}

// What a lane's access and a cell's earlier ones of one kind have to be judged by.
typedef struct {
    u64 offset;
    u32 lane, held;
    bool keeps_value; // it is a store of what the memory holds already
} Meeting;

static u32 latest_stamp(const Tracker *t, u32 held) { return held & LISTED ? link_of(t->history, held)->stamp : held; }

static bool lists_lane(const Machine *m, const Tracker *t, u32 held, u32 lane) {
    for (; held; held = held & LISTED ? link_of(t->history, held)->next : 0) {
        u32 stamp = latest_stamp(t, held);
        if ((stamp & t->lane_mask) == lane && event_of(m, t->history, stamp)->group == m->group->number) return true;
    }
    return false;
}

// A lane's read of a write leaves that write visible to its later reads, however those are qualified.
static bool has_read_before(Machine *m, const Tracker *t, const Meeting *meeting, const Access *earlier) {
    const u32 *cells = page_at(m, t->place.memory, meeting->offset)->cells[READ];
    u32 reads = live(t, cells[meeting->offset % PAGE_SIZE >> t->cell_bits]);
    return t->access->kind == READ && earlier->kind == WRITE && lists_lane(m, t, reads, meeting->lane);
}

// Some races do no harm on any known GPU.
static Reason excused(Machine *m, const Tracker *t, const Meeting *meeting, const Access *earlier, Reason reason) {
    const Access *later = t->access;
    if (reason == NARROW_SCOPE || reason == MATRIX_OWNER) return reason;
    if ((earlier->flags | later->flags) & IS_GUESS && (earlier->kind > READ || later->kind > READ)) return FIRST_GUESS;
    if (later->kind == WRITE && earlier->kind == WRITE && meeting->keeps_value) return SAME_VALUE;
    // Writes that are still listed raced with one another, and so were of one value, or are a fault already.
    if (later->kind == READ && earlier->kind == WRITE && lists_lane(m, t, meeting->held, meeting->lane))
        return SAME_VALUE;
    if (later->kind == WRITE && (earlier->kind == ATOMIC_WRITE || earlier->kind == NARROW_WRITE)) {
        Moment last = moment_of(m, t, latest_stamp(t, meeting->held));
        if (distance_to(m, last, meeting->lane) == INVOCATION || has_met(m, last, meeting->lane)) return RESET;
    }
    return reason;
}

static void report_race(Machine *m, const Tracker *t, const Meeting *meeting, u32 stamp, Reason reason) {
    const Event *event = event_of(m, t->history, stamp);
    u64 offset = meeting->offset - m->regions[t->place.region].start;
    Race race = {t->instruction->site, event->site, t->place.region, reason}, *last = &m->last_race;
    if (last->site == race.site && last->other_site == race.other_site && last->region == race.region &&
        last->reason == race.reason)
        return;
    *last = race;
    new_fault(m, (Fault){RACE, race.site, race.other_site, race.region, reason, .lane = meeting->lane,
                         .other_group = event->group, .other_lane = stamp & t->lane_mask,
                         .values = {offset, offset >> 32, t->access->kind, event->access->kind}});
}

// Whether all the cell's accesses of one kind are ordered before this one.
static bool follows_all(Machine *m, const Tracker *t, const Meeting *meeting) {
    u32 excuses = 0;
    for (u32 rest = meeting->held; rest; rest = rest & LISTED ? link_of(t->history, rest)->next : 0) {
        u32 stamp = latest_stamp(t, rest);
        const Access *earlier = event_of(m, t->history, stamp)->access;
        Moment then = moment_of(m, t, stamp);
        m->results.groups_conflict |= then.group != m->group->number;
        Reason reason = order_of(m, earlier, then, t->access, meeting->lane);
        if (reason == ORDERED || (reason == NOT_COHERENT && has_read_before(m, t, meeting, earlier))) continue;
        reason = excused(m, t, meeting, earlier, reason);
        report_race(m, t, meeting, stamp, reason);
        if (reason == UNORDERED || reason == SAME_VALUE || ++excuses == MOST_EXCUSES) return false;
    }
    return !excuses;
}

static void check_cell(Machine *m, const Tracker *t, Meeting meeting) {
    AccessKind own = t->access->kind;
    Page *page = page_at(m, t->place.memory, meeting.offset);
    u32 at = meeting.offset % PAGE_SIZE >> t->cell_bits;
    for (u32 rivals = RIVALS[own] & page->kinds; rivals; rivals &= rivals - 1) {
        AccessKind kind = __builtin_ctz(rivals);
        if (!page->cells[kind][at] || !(meeting.held = live(t, page->cells[kind][at]))) continue;
        if (own == WRITE && (kind == ATOMIC_WRITE || kind == NARROW_WRITE))
            end_release_sequence(m, t->place.memory, meeting.offset);
        // Whatever races with an access that a plain write follows, races with that write too.
        if (follows_all(m, t, &meeting) && own == WRITE) {
            drop_links(t->history, meeting.held);
            page->cells[kind][at] = 0;
        }
    }
    record(m, t, cells_to_set(m, t, page, own) + at, own, t->stamp + meeting.lane);
}

void check_access(Machine *m, const Tracker *t, u64 offset, u32 size, u32 lane, const Scalar *value) {
    bool keeps_value = value && holds_value((Place){t->place.region, t->place.memory, offset}, size, *value);
    for (u64 at = offset >> t->cell_bits << t->cell_bits; at < offset + size; at += 1 << t->cell_bits)
        check_cell(m, t, (Meeting){at, lane, 0, keeps_value});
}
