// Lets several machines share one dispatch, each with workgroups of its own.
//
// Workgroups that touch none of each other's bytes give the same results in any order. If some turn out to, memory is
// put back as it was and one machine runs them all, so findings never depend on the number of threads. The same
// undoing serves a machine that runs workgroups in batches.
#include "races.h"

static u8 BEING_SAVED;

static u64 page_size(const Memory *memory, u64 start) {
    return memory->size - start < PAGE_SIZE ? memory->size - start : PAGE_SIZE;
}

static bool has_callers_marks(const Memory *memory) { return memory->marks && memory->flip; }

// Unless the dispatch reads memory that it also writes, nothing needs saving: a second run writes the same again.
void start_saving(Machine *m) {
    Memory *end = m->memories + m->memory_count;
    bool reads_what_it_writes = false;
    for (Memory *memory = m->memories; memory < end; memory++)
        reads_what_it_writes |= memory->is_read && memory->written_end;
    for (Memory *memory = m->memories; reads_what_it_writes && memory < end; memory++)
        if (memory->written_end)
            memory->saved = allocate_zeros(m, (memory->size / PAGE_SIZE + 1) * sizeof *memory->saved);
}

// The first thread to write a page copies it, and any other waits for that.
void save_page(Machine *m, Memory *memory, u64 start) {
    _Atomic(u8 *) *entry = &memory->saved[start / PAGE_SIZE];
    u64 size = page_size(memory, start);
    u8 *copy = atomic_load(entry) ? NULL : allocate(m, has_callers_marks(memory) ? 2 * size : size);
    if (copy && atomic_compare_exchange_strong(entry, &(u8 *){NULL}, &BEING_SAVED)) {
        memcpy(copy, memory->data + start, size);
        if (has_callers_marks(memory)) memcpy(copy + size, memory->marks + start, size);
        atomic_store(entry, copy);
    }
    while (atomic_load(entry) == &BEING_SAVED) continue;
}

void restore_pages(Machine *m) {
    for (Memory *memory = m->memories; memory < m->memories + m->memory_count; memory++)
        for (u64 start = 0; memory->saved && start < memory->size; start += PAGE_SIZE) {
            const u8 *copy = atomic_load(&memory->saved[start / PAGE_SIZE]);
            u64 size = page_size(memory, start);
            if (copy) memcpy(memory->data + start, copy, size);
            if (copy && has_callers_marks(memory)) memcpy(memory->marks + start, copy + size, size);
        }
}

// Whether one of the two wrote a cell that the other read or wrote.
bool touched_the_same(const Machine *a, const Machine *b) {
    for (u32 n = 0; n < a->pages.count; n++) {
        const Page *x = a->pages.items[n];
        const Memory *memory = &b->memories[x->memory];
        const Page *y = existing_page(memory, x->start);
        bool meet = false;
        for (u32 at = 0; y && at < (u32)PAGE_SIZE >> memory->cell_bits; at++) {
            bool x_wrote = x->cells[WRITE][at], y_wrote = y->cells[WRITE][at];
            meet |= (x_wrote & (y_wrote | !!y->cells[READ][at])) | (y_wrote & !!x->cells[READ][at]);
        }
        if (meet) return true;
    }
    return false;
}
