// One lane's way to memory, with every check. It serves whatever the quicker ways of memory.c cannot.
#include "memory.h"
#include "numbers.h"

static bool is_excused(const Access *access, const Binding *binding) {
    return binding->flags & (access->kind == READ ? EXCUSES_READS : EXCUSES_ALL) && !(access->flags & IS_MATRIX);
}

// An index outside a sized array is a fault even where the access stays inside its region, and then it is carried out.
Landing locate_lane(Machine *m, const Instruction *i, const Access *access, u32 lane, i64 further, Place *place) {
    const u32 *indices = operands_of(i) + 1;
    u32 number = region_number(m, operands_of(i)[0], lane);
    const Binding *binding = &m->regions[number].binding;
    u64 offset = access->base + further;
    bool leaves_array = false, steps_back = false;
    for (u32 n = 0; n < access->level_count; n++) {
        u32 index = lane_data(m, indices[n], lane), length = access->words[2 * n + 1];
        offset += (i64)(i32)index * access->words[2 * n];
        leaves_array |= length && length != UNBOUNDED && index >= length;
        steps_back |= !length && (i32)index < 0;
    }
    bool is_inside = offset <= binding->size && binding->size - offset >= access->extent;
    *place = place_in(m, number, is_inside ? offset : 0);
    Fault *fault = number && offset & (access->alignment - 1) ? fault_at(m, i, MISALIGNED, lane, number, 0) : NULL;
    if (fault) memcpy(fault->values, (u32[]){offset, access->alignment}, 2 * sizeof(u32));
    if (is_inside && !leaves_array && !steps_back) return INSIDE;
    if (!leaves_array && is_excused(access, binding)) return EXCUSED;
    // A stray texel or descriptor was reported as it was found.
    if (access->storage != IMAGES && !binding->count && (fault = fault_at(m, i, STRAY, lane, number, 0))) {
        memcpy(fault->values, &offset, sizeof offset);
        for (u32 n = 0; n < smaller(access->level_count, FAULT_VALUES - 2); n++)
            fault->values[2 + n] = lane_data(m, indices[n], lane);
    }
    return is_inside ? INSIDE : OUTSIDE;
}

// What a read outside its region gives: zero, which only robustBufferAccess2 promises.
Scalar stray_value(Machine *m, const Instruction *i, Landing landing, u32 region, u32 size) {
    if (landing == OUTSIDE || m->regions[region].binding.flags & EXCUSES_ALL) return (Scalar){0};
    return (Scalar){0, low_bits(8 * size), origin(m, i->site, ROBUST_READ, region)};
}

// The origins of the undefined ones among these bytes.
u32 origins_at(Machine *m, u32 site, Place place, u32 size) {
    const Memory *memory = place.memory;
    u32 origins = 0;
    bool any_unwritten = false;
    for (u64 at = place.offset; at < place.offset + size; at++) {
        if (memory->marks[at] == memory->flip) continue;
        const Page *page = memory->is_stained ? existing_page(memory, at) : NULL;
        u32 own = page && page->origins ? page->origins[at % PAGE_SIZE] : 0;
        any_unwritten |= !own;
        if (own != origins) origins = united(m, origins, own);
    }
    return any_unwritten ? united(m, origins, origin(m, site, UNWRITTEN_MEMORY, place.region)) : origins;
}

static u64 undefined_at(Place place, u32 size) {
    const Memory *memory = place.memory;
    return memory->marks ? peek(memory->marks + place.offset, size) ^ (memory->flip ? low_bits(8 * size) : 0) : 0;
}

Scalar read_memory(Machine *m, u32 site, Place place, u32 size) {
    Scalar value = {peek(place.memory->data + place.offset, size), undefined_at(place, size), 0};
    if (RARELY(value.undefined)) value.origins = origins_at(m, site, place, size);
    return value;
}

bool holds_value(Place place, u32 size, Scalar value) {
    u64 differences =
        (peek(place.memory->data + place.offset, size) ^ value.data) | (undefined_at(place, size) ^ value.undefined);
    return !(differences & low_bits(8 * size));
}

static void stain(Machine *m, const Instruction *i, Place place, u32 size, Scalar value) {
    Memory *memory = place.memory;
    if (!memory->marks) {
        memory->marks = reserve_zeros(m, memory->size);
        memory->flip = 0;
    }
    memory->is_stained = true;
    if (value.origins >= m->sets.count) value.origins = 0;
    for (u64 at = place.offset; at < place.offset + size; at++) {
        Page *page = page_at(m, memory, at);
        if (!page->origins) {
            page->origins = allocate_zeros(m, PAGE_SIZE * sizeof(u32));
            u64 rest = memory->size - page->start;
            Stain stain = {memory->data + page->start, page->origins, memory->marks + page->start,
                           rest < PAGE_SIZE ? rest : PAGE_SIZE, memory->flip};
            if (!memory->is_shared) *APPEND(m, m->stains) = stain;
        }
        page->origins[at % PAGE_SIZE] = value.origins;
    }
    if (!memory->is_shared) fault_at(m, i, STORES_UNDEFINED, 0, place.region, value.origins);
}

void write_memory(Machine *m, const Instruction *i, Place place, u32 size, Scalar value) {
    Memory *memory = place.memory;
    poke(memory->data + place.offset, size, value.data);
    if (RARELY(value.undefined & low_bits(8 * size)) && m->settings.options & CHECKS) stain(m, i, place, size, value);
    if (memory->marks) poke(memory->marks + place.offset, size, memory->flip ? ~value.undefined : value.undefined);
}
