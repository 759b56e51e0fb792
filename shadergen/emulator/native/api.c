// The functions that Python calls. A machine belongs to one thread, and runs one dispatch at a time.
#include <stdlib.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "ordering.h"
#include "races.h"

#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#else
#define EXPORT __attribute__((visibility("default")))
#endif

enum { MOST_OPERATIONS = 256, BYTES_KEPT = 64 << 20, MOST_STALLED = 4096, BYTES_STALLED = 1 << 30 };

Handler handlers[MOST_OPERATIONS];

// Names the operations in the order of their numbers, and then gives NULL. Python asks before it runs anything.
EXPORT const char *operation_name(u32 number, i32 *arity) {
    static const Operation *const LISTS[] = {
        arithmetic_operations, wide_operations,   value_operations,   local_operations,    memory_operations,
        region_operations,     atomic_operations, image_operations,   subgroup_operations, matrix_operations,
        barrier_operations,    report_operations, watching_operations};
    u32 count = 0;
    for (u32 n = 0; n < sizeof LISTS / sizeof *LISTS; n++)
        for (const Operation *operation = LISTS[n]; operation->name; operation++)
            if (count++ == number && number < MOST_OPERATIONS) {
                handlers[number] = operation->handler;
                *arity = operation->arity;
                return operation->name;
            }
    return NULL;
}

// Whether this CPU, and its system, can run the library that is built for x86-64-v3.
EXPORT bool has_wide_vectors(void) {
#ifdef __x86_64__
    u32 a, b, c, d, basic = bit_FMA | bit_MOVBE | bit_OSXSAVE | bit_AVX | bit_F16C,
                    extended = bit_AVX2 | bit_BMI | bit_BMI2;
    if (!__get_cpuid(1, &a, &b, &c, &d) || (c & basic) != basic) return false;
    __asm__("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
    return (a & 6) == 6 && __get_cpuid_count(7, 0, &a, &b, &c, &d) && (b & extended) == extended;
#else
    return false;
#endif
}

EXPORT Machine *new_machine(void) { return calloc(1, sizeof(Machine)); }

EXPORT void end_dispatch(Machine *m) { empty_arena(m, BYTES_KEPT); }

static void lay_out_lanes(Machine *m) {
    u32 unit = larger(m->program.width, CHUNK), invocations = m->program.invocations;
    m->group_lanes = (invocations + unit - 1) / unit * unit;
    m->lanes = m->group_lanes * m->settings.batch;
    m->program.invocations += m->lanes - m->group_lanes;
    m->lane_bits = 32 - __builtin_clz(m->lanes - 1);
    m->mask_words = (m->lanes + 63) / 64;
    // An odd number of cache lines, so that the registers' first chunks do not crowd into a few sets of the cache.
    m->stride = m->lanes < 128 ? m->lanes / CHUNK : m->lanes / CHUNK / 4 * 4 + (m->lanes / CHUNK % 4 > 2 ? 6 : 2);
    m->gap = m->stride * m->program.register_count;
    for (u32 first = 0; first < m->lanes; first += m->group_lanes)
        for (u32 lane = 0; lane < invocations; lane += CHUNK)
            m->everyone.chunks[(first + lane) / CHUNK] = (1 << smaller(invocations - lane, CHUNK)) - 1;
    measure(m, &m->everyone);
}

// What the pointers lead to must stay until `end_dispatch`.
EXPORT Outcome start_dispatch(Machine *m, const Program *program, const Settings *settings, Binding *bindings,
                              const Texture *textures) {
    memset(m, 0, offsetof(Machine, slabs));
    int failure = setjmp(m->failure);
    if (failure) return failure;
    m->program = *program;
    m->settings = *settings;
    m->textures = textures;
    m->flushed = program->flushed;
    m->watched = program->watched;
    lay_out_lanes(m);
    bind_regions(m, bindings);
    start_clocks(m);
    m->scratch = allocate(m, 3 * m->stride * sizeof(Chunk));
    m->matrices = allocate(m, program->matrix_words * sizeof(u32));
    m->polling = allocate_zeros(m, program->block_count * sizeof(Polling));
    m->results.visits = m->visits = allocate_zeros(m, 2 * program->block_count * sizeof(u64));
    m->results.last_store.site = NONE;
    m->history = new_history(m);
    m->access_tags = allocate_zeros(m, program->access_count);
    m->most_stalled = smaller(BYTES_STALLED / (group_size(m) + 1), MOST_STALLED);
    *APPEND(m, m->sets) = (OriginSet){0};
    if (settings->options & MAY_SHARE) start_saving(m);
    return DONE;
}

// Workgroups are numbered along x, then y, then z. Those that wait for later ones stay until `is_last`.
EXPORT Outcome run_dispatch(Machine *m, u32 first, u32 count, bool is_last) {
    int failure = setjmp(m->failure);
    if (failure) return failure;
    Outcome outcome = run_groups(m, first, count);
    return outcome == DONE && is_last ? finish_groups(m) : outcome;
}

EXPORT Outcome find_footprints(Machine *m) {
    int failure = setjmp(m->failure);
    if (failure) return failure;
    list_footprints(m);
    return DONE;
}

EXPORT const Results *results(Machine *m) {
    Results *r = &m->results;
    r->fault_count = m->faults.count, r->faults = m->faults.items;
    r->stain_count = m->stains.count, r->stains = m->stains.items;
    r->printed_words = m->printed.count, r->printed = m->printed.items;
    r->set_count = m->sets.count, r->sets = m->sets.items, r->origins = m->origins.items;
    r->footprint_count = m->footprints.count, r->footprints = m->footprints.items, r->runs = m->runs.items;
    return r;
}

// Lets a machine that was started on the same dispatch take some of the leader's workgroups.
EXPORT void help(Machine *m, const Machine *leader) {
    for (u32 n = 0; n < m->memory_count; n++) m->memories[n].saved = leader->memories[n].saved;
}

EXPORT bool conflict(const Machine *a, const Machine *b) { return touched_the_same(a, b); }
EXPORT void undo_dispatch(Machine *leader) { restore_pages(leader); }

EXPORT void watch(Machine *m, const u8 *byte, u32 group, u32 lane) { m->watch = (Watch){byte, group, lane}; }
