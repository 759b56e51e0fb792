// Memory that lasts for one dispatch. Slabs are kept for the next, as fresh pages cost more than filling them does.
#include <stdlib.h>

#include "machine.h"

typedef struct Slab {
    struct Slab *next;
    size_t size, used;
    bool is_kept;
} Slab;

enum { ALIGNMENT = 64 };

#ifdef __SANITIZE_ADDRESS__
enum { SLAB_SIZE = 0 }; // the sanitizer then sees where each allocation ends
#else
enum { SLAB_SIZE = 1 << 20 };
#endif

static u8 *start_of(Slab *slab) { return (u8 *)(slab + 1) + -(uintptr_t)(slab + 1) % ALIGNMENT; }

static Slab *new_slab(Machine *m, Slab **link, size_t size, bool is_zeroed) {
    size_t total = sizeof(Slab) + ALIGNMENT + size;
    Slab *slab = is_zeroed ? calloc(1, total) : malloc(total);
    if (!slab) longjmp(m->failure, OUT_OF_MEMORY);
    *slab = (Slab){*link, size, size, size == SLAB_SIZE && !is_zeroed};
    return *link = slab;
}

void *allocate(Machine *m, size_t size) {
    size += -size % ALIGNMENT;
    if (size * 2 + 1 > SLAB_SIZE) return start_of(new_slab(m, &m->slabs, size, false));
    while (!m->slab || m->slab->size - m->slab->used < size) {
        Slab **link = m->slab ? &m->slab->next : &m->slabs;
        if (!*link) new_slab(m, link, SLAB_SIZE, false)->used = 0;
        m->slab = *link;
    }
    m->slab->used += size;
    return start_of(m->slab) + m->slab->used - size;
}

void *allocate_zeros(Machine *m, size_t size) { return memset(allocate(m, size), 0, size); }

// For a large array of which little is touched: the system hands out its pages as they are used.
void *reserve_zeros(Machine *m, size_t size) { return start_of(new_slab(m, &m->slabs, size, true)); }

void *with_room(Machine *m, void *items, u32 count, u32 *capacity, size_t item_size) {
    if (count < *capacity) return items;
    if (count >= 1u << 30) longjmp(m->failure, OUT_OF_MEMORY);
    *capacity = larger(2 * count, 16);
    void *moved = allocate(m, *capacity * item_size);
    return count ? memcpy(moved, items, count * item_size) : moved;
}

void empty_arena(Machine *m, size_t bytes_kept) {
    size_t kept = 0;
    for (Slab **link = &m->slabs, *slab; (slab = *link);) {
        if (slab->is_kept && slab->size && (kept += slab->size) <= bytes_kept) {
            slab->used = 0;
            link = &slab->next;
        } else {
            *link = slab->next;
            free(slab);
        }
    }
    m->slab = NULL;
}
