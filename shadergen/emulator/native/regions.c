// Gives regions their memory, and finds the region that an address or a descriptor's index stands for.
#include <stdlib.h>

#include "races.h"

static int by_address(const void *a, const void *b) {
    uintptr_t x = (uintptr_t)(*(Region *const *)a)->binding.data, y = (uintptr_t)(*(Region *const *)b)->binding.data;
    return (x > y) - (x < y);
}

static bool looks_blank(const Binding *binding) {
    if (!binding->defined) return false;
    for (u64 at = 0; at < binding->size; at += at < 256 ? 1 : binding->size / 64)
        if (binding->defined[at]) return false;
    return true;
}

static void add_region(Memory *memory, Region *region) {
    const Binding *binding = &region->binding;
    u64 end = region->start + binding->size;
    region->memory = memory->number;
    memory->size = end > memory->size ? end : memory->size;
    memory->cell_bits = smaller(memory->cell_bits, __builtin_ctzll(region->start | binding->grain | 4));
    memory->is_read |= binding->flags & IS_READ;
    if (!(binding->flags & IS_WRITTEN)) return;
    memory->written_start = region->start < memory->written_start ? region->start : memory->written_start;
    memory->written_end = end > memory->written_end ? end : memory->written_end;
}

static Memory empty_memory(u32 number) {
    return (Memory){.number = number, .cell_bits = 2, .written_start = UINT64_MAX};
}

static void add_directories(Machine *m, Memory *memory) {
    memory->directories = allocate_zeros(m, ((memory->size >> (PAGE_BITS + DIRECTORY_BITS)) + 1) * sizeof(Page **));
}

// Regions that overlap share one memory, so that races between them show.
void bind_regions(Machine *m, Binding *bindings) {
    u32 count = m->settings.binding_count, sorted_count = 0;
    bool checks = m->settings.options & CHECKS;
    Region **sorted = allocate(m, count * sizeof *sorted);
    m->regions = allocate(m, count * sizeof(Region));
    m->memories = allocate(m, (count + 1) * sizeof(Memory));
    m->memories[m->memory_count++] = empty_memory(0);
    m->first_addressed = count;
    for (u32 n = 0; n < count; n++) {
        if (bindings[n].flags & IS_READ && looks_blank(&bindings[n])) bindings[n].flags |= IS_BLANK;
        m->regions[n] = (Region){.binding = bindings[n]};
        if (bindings[n].flags & IS_ADDRESSED) m->first_addressed = smaller(m->first_addressed, n);
        if (bindings[n].flags & IS_SHARED)
            m->shared_count = larger(m->shared_count, bindings[n].number + 1);
        else if (bindings[n].size)
            sorted[sorted_count++] = &m->regions[n];
    }
    qsort(sorted, sorted_count, sizeof *sorted, by_address);
    Memory *memory = m->memories;
    for (u32 n = 0; n < sorted_count; n++) {
        const Binding *binding = &sorted[n]->binding;
        if ((uintptr_t)binding->data >= (uintptr_t)memory->data + memory->size) {
            *++memory = empty_memory(m->memory_count++);
            memory->data = binding->data;
            memory->marks = checks ? binding->defined : NULL;
            memory->flip = 0xFF;
        }
        sorted[n]->start = binding->data - memory->data;
        add_region(memory, sorted[n]);
    }
    for (u32 n = 0; n < m->memory_count; n++) add_directories(m, &m->memories[n]);
}

size_t shared_size(const Machine *m) {
    size_t size = 0;
    for (u32 n = 0; n < m->settings.binding_count; n++)
        if (m->regions[n].binding.flags & IS_SHARED) size += m->regions[n].binding.size;
    return size;
}

static Memory *new_shared_memory(Machine *m) {
    Memory *memories = allocate(m, m->shared_count * sizeof(Memory));
    for (u32 n = 0; n < m->shared_count; n++) memories[n] = empty_memory(n);
    for (Region *region = m->regions; region < m->regions + m->settings.binding_count; region++)
        if (region->binding.flags & IS_SHARED) add_region(&memories[region->binding.number], region);
    for (Memory *memory = memories; memory < memories + m->shared_count; memory++) {
        memory->is_shared = true;
        memory->data = allocate(m, memory->size);
        memory->marks = m->settings.options & CHECKS ? allocate(m, memory->size) : NULL;
        memory->flip = 0xFF;
        add_directories(m, memory);
    }
    return memories;
}

// Unwritten shared memory holds zeros.
void start_shared_memory(Machine *m) {
    Group *group = m->group;
    if (!m->shared_count) return;
    if (!group->shared) {
        group->shared = new_shared_memory(m);
        group->history = new_history(m);
    }
    for (Memory *memory = group->shared; memory < group->shared + m->shared_count; memory++) {
        memset(memory->data, 0, memory->size);
        if (memory->marks) memset(memory->marks, 0, memory->size);
        for (u64 at = 0; memory->is_stained && at < memory->size; at += PAGE_SIZE) {
            Page *page = existing_page(memory, at);
            if (page && page->origins) memset(page->origins, 0, PAGE_SIZE * sizeof(u32));
        }
        memory->is_stained = false;
    }
    for (const Region *region = m->regions; region < m->regions + m->first_addressed; region++)
        if (region->binding.flags & IS_ZEROED && group->shared[region->memory].marks)
            memset(group->shared[region->memory].marks, 0xFF, region->binding.size);
    forget_shared_accesses(m);
}

static bool is_all_defined(const u8 *marks, u64 size) {
    for (u64 start = 0; start < size; start += PAGE_SIZE) {
        u8 all = 0xFF;
        for (u64 at = start, end = size - start < PAGE_SIZE ? size : start + PAGE_SIZE; at < end; at++)
            all &= marks[at];
        if (all != 0xFF) return false;
    }
    return true;
}

// Whether an access must look at the marks. Once looking has cost as much as reading them all would, it reads them.
bool has_marks(Machine *m, Place place, u32 lanes) {
    Region *region = &m->regions[place.region];
    if (!place.memory->marks) return false;
    if (place.memory->is_stained || place.memory->is_shared) return true;
    if (region->is_clean) return false;
    u64 due = region->binding.size / 32;
    if (region->checked <= due && (region->checked += lanes) > due)
        region->is_clean = is_all_defined(place.memory->marks + region->start, region->binding.size);
    return !region->is_clean;
}

Page *new_page(Machine *m, Memory *memory, u64 offset) {
    Page ***directory = &memory->directories[offset >> (PAGE_BITS + DIRECTORY_BITS)];
    u64 pages = (memory->size >> PAGE_BITS) + 1;
    if (!*directory) *directory = allocate_zeros(m, (pages < DIRECTORY_SIZE ? pages : DIRECTORY_SIZE) * sizeof(Page *));
    Page *page = allocate(m, sizeof *page);
    *page = (Page){.memory = memory->number, .start = offset & -(u64)PAGE_SIZE};
    for (u32 kind = 0; kind < ACCESS_KINDS; kind++) page->cells[kind] = NO_CELLS;
    if (!memory->is_shared) *APPEND(m, m->pages) = page;
    return (*directory)[offset >> PAGE_BITS & (DIRECTORY_SIZE - 1)] = page;
}

static u32 addressed_region(const Machine *m, u64 number) {
    u32 low = m->first_addressed, high = m->settings.binding_count;
    while (low < high) {
        u32 middle = (low + high) / 2;
        if (m->regions[middle].binding.number == number) return middle;
        if (m->regions[middle].binding.number < number)
            low = middle + 1;
        else
            high = middle;
    }
    return 0;
}

// Parts an address into a region, and an offset in gibibytes and bytes. If the literal is set, it is a variable
// pointer, whose high bits are the region itself.
static void resolve(Machine *m, const Instruction *i) {
    enum { ADDRESS_BITS = 40, OFFSET_BITS = 30 };
    const u32 *regs = operands_of(i);
    bool varies = m->states[regs[0]] | m->states[regs[1]];
    start_results(m, i);
    FOR_EACH_LANE (lane, m) {
        Scalar address = use_wide_lane(m, i->site, regs, 2, lane);
        u64 number = (address.data + ((u64)1 << (ADDRESS_BITS - 1))) >> ADDRESS_BITS;
        u32 region = literals_of(i)[0] ? number : addressed_region(m, number);
        i64 offset = address.data - (region ? number << ADDRESS_BITS : 0);
        u32 parts[] = {region, offset >> OFFSET_BITS, offset & ((1 << OFFSET_BITS) - 1)};
        for (u32 n = 0; n < 3; n++)
            if (varies)
                write_lane(m, i->words[n], lane,
                           (Scalar){parts[n], n || !address.undefined ? 0 : UINT32_MAX, address.origins});
            else
                set_uniform(m, i->words[n], parts[n]);
        if (!varies) return;
    }
}

// The region of one element of an array of descriptors.
static void descriptor(Machine *m, const Instruction *i) {
    u32 array = literals_of(i)[0], reg = operands_of(i)[0];
    const Binding *binding = &m->regions[array].binding;
    require_defined(m, i, reg);
    start_results(m, i);
    FOR_EACH_LANE (lane, m) {
        u32 index = lane_data(m, reg, lane), region = index < binding->count ? binding->first + index : array;
        Fault *fault = region == array ? fault_at(m, i, STRAY_DESCRIPTOR, lane, array, 0) : NULL;
        if (fault) fault->values[0] = index;
        if (!(m->states[reg] & VARYING)) {
            set_uniform(m, i->words[0], region);
            return;
        }
        write_lane(m, i->words[0], lane, (Scalar){.data = region});
    }
}

// The literals are the array's offset and its stride.
static void array_length(Machine *m, const Instruction *i) {
    u32 reg = operands_of(i)[0], offset = literals_of(i)[0], stride = larger(literals_of(i)[1], 1);
    start_results(m, i);
    FOR_EACH_LANE (lane, m) {
        u64 size = m->regions[region_number(m, reg, lane)].binding.size;
        u32 length = size > offset ? (size - offset) / stride : 0;
        if (!(m->states[reg] & VARYING)) {
            set_uniform(m, i->words[0], length);
            return;
        }
        write_lane(m, i->words[0], lane, (Scalar){.data = length});
    }
}

const Operation region_operations[] = {
    {"resolve", resolve, 2}, {"descriptor", descriptor, 1}, {"array_length", array_length, 1}, {0}};
