// Cooperative matrices. Each of the `span` lanes that share one holds some of its elements, one in each register.
// A table says which: for each register and each of those lanes, a number that stands for the element.
#include "memory.h"
#include "numbers.h"

static void require_whole_subgroups(Machine *m, const Instruction *i) {
    u32 width = m->program.width;
    if (m->mask.count == m->lanes) return;
    for (u32 first = first_lane(m); first != NONE; first = next_lane(m, (first & -width) + width))
        for (u32 lane = first & -width; lane < (first & -width) + width; lane++) {
            if (has_lane(&m->mask, lane)) continue;
            bool exists = lane < m->program.invocations;
            fault_at(m, i, PARTIAL_SUBGROUP, exists ? lane : first, 0, !exists);
            return;
        }
}

// The literals of a load or a store. Its operands are the address, the stride in bytes, and what a store writes.
// In the table, the high half of a number is the row, or the column if those lie together, and the low half is the
// byte in that.
typedef struct {
    u32 span, table, count, lines, line_size, alignment;
    u32 access[];
} Transfer;

static void require_aligned(Machine *m, const Instruction *i, u32 lane, u32 region, u32 is_stride, u64 value,
                            u32 alignment) {
    Fault *fault = value % alignment ? fault_at(m, i, MISALIGNED, lane, region, is_stride) : NULL;
    if (fault) memcpy(fault->values, (u32[]){value, alignment}, 2 * sizeof(u32));
}

// Fills two planes with each lane's start and stride. False unless all the matrices lie inside one region.
static bool locate_matrices(Machine *m, const Instruction *i, const Transfer *t, Places *places) {
    const Access *access = (const Access *)t->access;
    u32 *starts = (u32 *)(m->scratch + m->stride), *strides = (u32 *)(m->scratch + 2 * m->stride);
    bool is_plain = m->mask.count == (m->mask.end - m->mask.first) * CHUNK;
    *places = (Places){place_in(m, region_number(m, operands_of(i)[0], first_lane(m)), 0), m->scratch, UINT32_MAX, 0};
    for (u32 lane = first_lane(m), end; lane != NONE; lane = next_lane(m, end)) {
        end = (lane / t->span + 1) * t->span;
        for (u32 n = 0; n < access->level_count + 2; n++) {
            u32 other = lane_that_differs(m, operands_of(i)[n], lane, end);
            if (other != NONE) fault_at(m, i, VARYING_OPERANDS, other, 0, 0);
            is_plain &= other == NONE;
        }
        Place place;
        is_plain &= locate_lane(m, i, access, lane, 0, &place) == INSIDE && place.region == places->place.region;
        const Region *region = &m->regions[place.region];
        u64 start = place.offset - region->start, stride = lane_data(m, operands_of(i)[access->level_count + 1], lane);
        u64 stop = start + (t->lines - 1) * stride + t->line_size;
        require_aligned(m, i, lane, place.region, 0, start, t->alignment);
        require_aligned(m, i, lane, place.region, 1, stride, t->alignment);
        is_plain &= stop <= region->binding.size && stop <= INT32_MAX;
        places->least = smaller(places->least, start);
        places->most = larger(places->most, stop - access->extent);
        for (u32 other = lane; other < end; other++) starts[other] = start, strides[other] = stride;
    }
    return is_plain;
}

static void transfer(Machine *m, const Instruction *i) {
    const Transfer *t = (const Transfer *)literals_of(i);
    const Access *access = (const Access *)t->access;
    u32 stride_reg = operands_of(i)[access->level_count + 1];
    const u32 *regs = access->kind == READ ? i->words : operands_of(i) + access->level_count + 2;
    Places places;
    require_whole_subgroups(m, i);
    for (u32 n = 0; n < access->level_count + 2; n++) require_defined(m, i, operands_of(i)[n]);
    start_results(m, i);
    bool is_plain = locate_matrices(m, i, t, &places);
    for (u32 n = 0; n < t->count; n++, regs += access->part_count) {
        const u32 *elements = m->program.tables + t->table + n * m->lanes;
        if (!is_plain) {
            FOR_EACH_LANE (lane, m) {
                i64 further = (i64)(elements[lane] >> 16) * lane_data(m, stride_reg, lane) + (elements[lane] & 0xFFFF);
                (access->kind == READ ? load_lane : store_lane)(m, i, access, lane, further, regs);
            }
            continue;
        }
        for (u32 c = m->mask.first; c < m->mask.end; c++) {
            Chunk element;
            memcpy(&element, elements + c * CHUNK, sizeof element);
            m->scratch[c] =
                m->scratch[m->stride + c] + (element >> 16) * m->scratch[2 * m->stride + c] + (element & 0xFFFF);
        }
        (access->kind == READ ? load_lanes : store_lanes)(m, i, access, &places, regs);
    }
}

// The literals of a product. Its operands are A, B and C, widened to 32 bits; the result is laid out as C is.
// In these tables, a number counts the elements along the rows.
typedef struct {
    u32 span, rows, columns, depth, is_float;
    u32 counts[3], tables[3];
} Product;

// Puts the elements that the lanes from `first` on hold in their order.
static void assemble(const Machine *m, const Product *p, u32 which, const u32 *regs, u32 first, u32 *out) {
    for (u32 n = 0; n < p->counts[which]; n++) {
        const u32 *elements = m->program.tables + p->tables[which] + n * m->lanes,
                  *in = (const u32 *)data_of(m, regs[n]);
        size_t spread = spread_of(m, regs[n]);
        for (size_t lane = 0, span = p->span; lane < span; lane++) out[elements[lane]] = in[(first + lane) & spread];
    }
}

// Each element adds up its products in order, and then adds C's.
INLINE void multiply_add(const Product *p, const u32 *a, const u32 *b, u32 *c, bool is_float) {
    typedef float Floats __attribute__((vector_size(sizeof(Chunk))));
    enum { ROWS = 4 }; // sums that are under way at once, so that none waits for another
    size_t rows = p->rows, columns = p->columns, depth = p->depth;
    for (size_t row = 0; row < rows; row += ROWS)
        for (size_t column = 0; column < columns; column += CHUNK) {
            Chunk sums[ROWS] = {0}, across;
            for (size_t k = 0; k < depth; k++) {
                memcpy(&across, b + k * columns + column, sizeof across);
                for (size_t r = 0; r < ROWS; r++) {
                    u32 factor = a[(row + r < rows ? row + r : row) * depth + k];
                    sums[r] = is_float ? (Chunk)((Floats)sums[r] + as_float(factor) * (Floats)across)
                                       : sums[r] + factor * across;
                }
            }
            for (size_t r = 0; r < ROWS && row + r < rows; r++) {
                memcpy(&across, c + (row + r) * columns + column, sizeof across);
                Chunk total = is_float ? (Chunk)((Floats)sums[r] + (Floats)across) : sums[r] + across;
                across = blend((Chunk)(COUNTING < (u32)(columns - column)), total, across);
                memcpy(c + (row + r) * columns + column, &across, sizeof across);
            }
        }
}

// An undefined element of A spoils its row, and one of B its column.
static void pass_undefined(Machine *m, const Instruction *i, const Product *p, u32 first, u32 *origins) {
    u32 *of_rows = origins + p->rows * p->columns, *of_columns = of_rows + p->rows, end = first + p->span;
    const u32 *regs = operands_of(i);
    memset(origins, 0, (p->rows * p->columns + p->rows + p->columns) * sizeof(u32));
    for (u32 which = 0; which < 3; regs += p->counts[which++])
        for (u32 n = 0; n < p->counts[which]; n++)
            for (u32 lane = next_lane(m, first); lane < end && m->states[regs[n]] & UNDEFINED;
                 lane = next_lane(m, lane + 1)) {
                u32 element = m->program.tables[p->tables[which] + n * m->lanes + lane];
                u32 *held = which == 0   ? &of_rows[element / p->depth]
                            : which == 1 ? &of_columns[element % p->columns]
                                         : &origins[element];
                *held = united(m, *held, use_lane(m, i->site, regs[n], lane).origins);
            }
    for (u32 n = 0; n < p->counts[2]; n++)
        for (u32 lane = next_lane(m, first); lane < end; lane = next_lane(m, lane + 1)) {
            u32 element = m->program.tables[p->tables[2] + n * m->lanes + lane];
            u32 all =
                united(m, origins[element], united(m, of_rows[element / p->columns], of_columns[element % p->columns]));
            if (all) taint_lane(m, i->words[n], lane, all);
        }
}

static void matrix_product(Machine *m, const Instruction *i) {
    const Product *p = (const Product *)literals_of(i);
    u32 *a = m->matrices, *b = a + p->rows * p->depth, *c = b + p->depth * p->columns, size = p->rows * p->columns;
    const u32 *regs = operands_of(i);
    u8 state = 0;
    require_whole_subgroups(m, i);
    start_results(m, i);
    for (u32 n = 0; n < i->operand_count; n++) state |= m->states[regs[n]];
    for (u32 lane = first_lane(m), first; lane != NONE; lane = next_lane(m, first + p->span)) {
        first = lane / p->span * p->span;
        assemble(m, p, 0, regs, first, a);
        assemble(m, p, 1, regs + p->counts[0], first, b);
        assemble(m, p, 2, regs + p->counts[0] + p->counts[1], first, c);
        if (p->is_float)
            multiply_add(p, a, b, c, true);
        else
            multiply_add(p, a, b, c, false);
        for (u32 n = 0; n < p->counts[2]; n++) {
            const u32 *elements = m->program.tables + p->tables[2] + n * m->lanes;
            u32 *out = (u32 *)data_of(m, i->words[n]) + first;
            for (u32 k = 0; k < p->span; k++) out[k] = c[elements[k]];
        }
        if (RARELY(state & UNDEFINED)) pass_undefined(m, i, p, first, c + size);
    }
}

const Operation matrix_operations[] = {
    {"matrix_load", transfer, -1}, {"matrix_store", transfer, -1}, {"matrix_product", matrix_product, -1}, {0}};
