// Sets of the places where undefined values were born. A value keeps them all, so that no origin hides another.
#include "machine.h"

// A larger set takes in only origins that tell something new: another cause, or another variable.
enum { ROOMY_SET = 16 };
enum { SINGLE, UNION, CONTENTS }; // the kinds of key in the table

static int compared(Origin a, Origin b) {
    if (a.site != b.site) return a.site < b.site ? -1 : 1;
    if (a.cause != b.cause) return a.cause < b.cause ? -1 : 1;
    return (a.name > b.name) - (a.name < b.name);
}

// The set of the origins from `first` to the list's end. If it is known already, they are taken off again.
static u32 interned(Machine *m, u32 first) {
    u32 count = m->origins.count - first;
    u64 hash = 0;
    for (const Origin *o = m->origins.items + first; o < m->origins.items + first + count; o++) {
        hash = (hash + o->site + ((u64)o->name << 32)) * 0x9E3779B97F4A7C15u;
        hash = (hash ^ hash >> 29 ^ o->cause) * 0xBF58476D1CE4E5B9u;
    }
    u32 *known = table_entry(m, &m->origin_table, (Key){{CONTENTS, hash, hash >> 32, count}});
    if (*known) {
        m->origins.count = first;
        return *known;
    }
    *APPEND(m, m->sets) = (OriginSet){first, count};
    return *known = m->sets.count - 1;
}

u32 origin(Machine *m, u32 site, u32 cause, u32 name) {
    Key key = {{SINGLE, site, cause, name}};
    u32 set = table_value(&m->origin_table, key);
    if (set) return set;
    *APPEND(m, m->origins) = (Origin){site, cause, name};
    set = interned(m, m->origins.count - 1);
    return *table_entry(m, &m->origin_table, key) = set;
}

static bool tells_something_new(const Machine *m, OriginSet set, Origin o) {
    for (const Origin *held = m->origins.items + set.first; held < m->origins.items + set.first + set.count; held++)
        if (held->cause == o.cause && held->name == o.name) return false;
    return true;
}

static u32 merged(Machine *m, OriginSet a, OriginSet b) {
    u32 first = m->origins.count, x = a.first, y = b.first, x_end = x + a.count, y_end = y + b.count;
    while (x < x_end || y < y_end) {
        int order = x == x_end ? 1 : y == y_end ? -1 : compared(m->origins.items[x], m->origins.items[y]);
        Origin next = m->origins.items[order <= 0 ? x : y];
        x += order <= 0;
        y += order >= 0;
        if (order <= 0 || a.count < ROOMY_SET || tells_something_new(m, a, next)) *APPEND(m, m->origins) = next;
    }
    return interned(m, first);
}

u32 united(Machine *m, u32 a, u32 b) {
    // A malformed module may read a lane that nothing wrote, and find any number there.
    if (a == b || !b || b >= m->sets.count) return a;
    if (!a || a >= m->sets.count) return b;
    Key key = {{UNION, a, b}};
    u32 set = table_value(&m->origin_table, key);
    if (set) return set;
    OriginSet x = m->sets.items[a], y = m->sets.items[b];
    set = x.count >= y.count ? merged(m, x, y) : merged(m, y, x);
    return *table_entry(m, &m->origin_table, key) = set;
}
