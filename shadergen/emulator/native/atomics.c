// Atomics. Lanes take effect one after another: in their order, or backwards if the program is reversed.
#include "numbers.h"
#include "ordering.h"
#include "races.h"

enum { LOADS, STORES, UPDATES, COMPARES };

// The literals. The operands are the address, then the value, and then what a compare-and-swap expects.
typedef struct {
    u32 form, combiner, semantics, unequal_semantics;
    u32 is_used;    // a result that nothing looks at cannot tell which releases came before
    u32 is_retried; // a compare-and-swap expects what it last read, so undefined bits cannot fool it
    u32 read_start; // where in `access` a second Access starts: that of a compare-and-swap which fails
    u32 access[];
} Form;

static void require_decided(Machine *m, const Instruction *i, u32 lane, Scalar a, Scalar b) {
    bool surely_differ = (a.data ^ b.data) & ~(a.undefined | b.undefined);
    u32 origins = united(m, a.origins, b.origins);
    if (!surely_differ && origins < m->sets.count) fault_at(m, i, DECIDES_SWAP, lane, 0, origins);
}

// Bytes that an update leaves as they are keep their marks, so that one which was never written stays just that.
static void write_changes(Machine *m, const Instruction *i, Place place, u32 size, Scalar old, Scalar new) {
    for (u32 shift = 0; shift < 8 * size; shift += 8, place.offset++)
        if (((old.data ^ new.data) | (old.undefined ^ new.undefined)) >> shift & 0xFF)
            write_memory(m, i, place, 1,
                         (Scalar){new.data >> shift & 0xFF, new.undefined >> shift & 0xFF, new.origins});
}

// `places` is NULL unless every lane is inside one region.
INLINE Scalar perform(Machine *m, const Instruction *i, const Form *form, const Places *places, u32 lane) {
    Atomic atomic = {(const Access *)form->access, {0}, lane, form->semantics};
    u32 size = atomic.access->extent, words = size == 8 ? 2 : 1;
    const u32 *regs = operands_of(i) + 1 + atomic.access->level_count;
    if (places) {
        atomic.place = places->place;
        atomic.place.offset += places->offsets ? ((const u32 *)places->offsets)[lane] : 0;
    } else {
        Landing landing = locate_lane(m, i, atomic.access, lane, 0, &atomic.place);
        if (landing != INSIDE) return stray_value(m, i, landing, atomic.place.region, size);
    }
    Scalar old = read_memory(m, i->site, atomic.place, size);
    Scalar given = form->form == LOADS ? old : use_wide_lane(m, i->site, regs, words, lane);
    bool writes = form->form != LOADS;
    if (form->form == COMPARES) {
        Scalar expected = use_wide_lane(m, i->site, regs + words, words, lane);
        if (RARELY(old.undefined | expected.undefined) && !form->is_retried) require_decided(m, i, lane, old, expected);
        if (!(writes = old.data == expected.data)) {
            atomic.access = (const Access *)(form->access + form->read_start);
            atomic.semantics = form->unequal_semantics;
        }
    }
    bool orders = m->program.uses & FINE_ORDERING && m->settings.options & CHECKS;
    if (orders && form->is_used) acquire_by_atomic(m, &atomic);
    track_lane(m, i, atomic.access, atomic.place, size, lane, NULL);
    m->polled += atomic.place.offset + old.data;
    if (!writes) return old;
    if (orders && form->form == STORES) end_release_sequence(m, atomic.place.memory, atomic.place.offset);
    if (orders) release_by_atomic(m, &atomic);
    Scalar new = combined(m, form->combiner, old, given, 8 * size);
    bool only_reads =
        !(given.data | given.undefined) && (form->combiner == ADD || form->combiner == OR || form->combiner == XOR);
    if (RARELY(old.undefined) && form->is_retried)
        write_changes(m, i, atomic.place, size, old, new);
    else if (!only_reads)
        write_memory(m, i, atomic.place, size, new);
    return old;
}

static void atomic(Machine *m, const Instruction *i) {
    const Form *form = (const Form *)literals_of(i);
    for (u32 n = 0; n <= ((const Access *)form->access)->level_count; n++) require_defined(m, i, operands_of(i)[n]);
    Places found, *places = locate_lanes(m, i, (const Access *)form->access, &found) ? &found : NULL;
    start_results(m, i);
    for (u32 n = m->mask.first * CHUNK, first = n, end = m->mask.end * CHUNK; n < end; n++) {
        u32 lane = m->program.reverses ? first + end - 1 - n : n;
        if (has_lane(&m->mask, lane))
            write_wide_lane(m, i->words, i->result_count, lane, perform(m, i, form, places, lane));
    }
    if (form->semantics & (RELEASE | MAKE_VISIBLE)) tick(m);
}

const Operation atomic_operations[] = {{"atomic", atomic, -1}, {0}};
