// Registers and masks.
//
// A register holds 32 bits for each lane; a 64-bit value takes two. One that is the same in every lane fills only
// its first chunk. Its undefined bits and their origins are kept only while its state says that it has some.
// Instructions write inactive lanes too, so only phis and local variables need merging.
#pragma once

#ifdef __AVX2__
#include <immintrin.h>
#endif

#include "machine.h"

enum { VARYING = 1, UNDEFINED = 2 };

#define FOR_EACH_LANE(lane, m)                                                                                         \
    for (u32 lane = next_lane(m, (m)->mask.first * CHUNK); lane != NONE; lane = next_lane(m, lane + 1))

static const Chunk COUNTING = {0, 1, 2, 3, 4, 5, 6, 7};

INLINE Chunk splat(u32 value) { return (Chunk){0} + value; }
INLINE Chunk blend(Chunk where, Chunk a, Chunk b) { return (where & a) | (~where & b); }
INLINE Chunk nonzero(Chunk a) { return (Chunk)(a != 0); }
INLINE Chunk expanded(u8 bits) { return nonzero(splat(bits) & splat(1) << COUNTING); }

// The inverse of `expanded`.
INLINE u8 packed(Chunk booleans) {
#ifdef __AVX2__
    return _mm256_movemask_ps((__m256)booleans);
#else
    u8 bits = 0;
    for (u32 k = 0; k < CHUNK; k++) bits |= booleans[k] >> 31 << k;
    return bits;
#endif
}

INLINE bool is_zero(Chunk a) { return packed((Chunk)(a == 0)) == 0xFF; }

INLINE Chunk *data_of(const Machine *m, u32 reg) { return m->planes + reg * m->stride; }
INLINE Chunk *undefined_of(const Machine *m, u32 reg) { return data_of(m, reg) + m->gap; }
INLINE Chunk *origins_of(const Machine *m, u32 reg) { return data_of(m, reg) + 2 * m->gap; }

// An index of a chunk or a lane, masked with this, finds the value whether the register varies or not.
INLINE size_t spread_of(const Machine *m, u32 reg) { return -(size_t)(m->states[reg] & VARYING); }
INLINE u32 lane_data(const Machine *m, u32 reg, u32 lane) { return ((u32 *)data_of(m, reg))[lane & spread_of(m, reg)]; }

INLINE bool has_lane(const Mask *mask, u32 lane) { return mask->chunks[lane / CHUNK] >> lane % CHUNK & 1; }
INLINE bool is_everyone(const Machine *m) { return m->mask.count == m->everyone.count; }

// The first active lane from `lane` on.
INLINE u32 next_lane(const Machine *m, u32 lane) {
    for (u32 end = m->mask.end * CHUNK; lane < end; lane = (lane | 63) + 1) {
        u64 rest = m->mask.words[lane / 64] >> lane % 64;
        if (rest) return lane + __builtin_ctzll(rest);
    }
    return NONE;
}

INLINE u32 first_lane(const Machine *m) { return m->mask.first * CHUNK + __builtin_ctz(m->mask.chunks[m->mask.first]); }

// Fills in the count and the range, after the bits have changed.
INLINE void measure(const Machine *m, Mask *mask) {
    mask->count = mask->first = mask->end = 0;
    for (u32 n = 0; n < m->mask_words; n++) {
        u64 word = mask->words[n];
        if (!word) continue;
        if (!mask->count) mask->first = (n * 64 + __builtin_ctzll(word)) / CHUNK;
        mask->end = (n * 64 + 63 - __builtin_clzll(word)) / CHUNK + 1;
        mask->count += __builtin_popcountll(word);
    }
}

INLINE void set_mask(const Machine *m, Mask *mask, const u64 *lanes) {
    for (u32 n = 0; n < m->mask_words; n++) mask->words[n] = lanes[n];
    measure(m, mask);
}

INLINE void set_uniform(Machine *m, u32 reg, u32 value) {
    *data_of(m, reg) = splat(value);
    m->states[reg] = 0;
}

INLINE Scalar read_lane(const Machine *m, u32 reg, u32 lane) {
    size_t at = lane & spread_of(m, reg);
    Scalar value = {((u32 *)data_of(m, reg))[at], 0, 0};
    if (m->states[reg] & UNDEFINED && (value.undefined = ((u32 *)undefined_of(m, reg))[at]))
        value.origins = ((u32 *)origins_of(m, reg))[at];
    return value;
}

// As an instruction reads it: the first to read what was never written is its origin.
INLINE Scalar use_lane(Machine *m, u32 site, u32 reg, u32 lane) {
    Scalar value = read_lane(m, reg, lane);
    if (RARELY(value.undefined && !value.origins)) value.origins = origin(m, site, UNWRITTEN_LOCAL, 0);
    return value;
}

// The same for the value of `words` registers, the low one first.
INLINE Scalar use_wide_lane(Machine *m, u32 site, const u32 *regs, u32 words, u32 lane) {
    Scalar low = use_lane(m, site, regs[0], lane);
    if (words == 1) return low;
    Scalar high = use_lane(m, site, regs[1], lane);
    u32 origins = high.undefined ? united(m, low.origins, high.origins) : low.origins;
    return (Scalar){low.data | high.data << 32, low.undefined | high.undefined << 32, origins};
}

void make_varying(Machine *m, u32 reg);
void make_undefinable(Machine *m, u32 reg);

// The register must be varying already.
INLINE void write_lane(Machine *m, u32 reg, u32 lane, Scalar value) {
    ((u32 *)data_of(m, reg))[lane] = value.data;
    if (RARELY((u32)value.undefined || m->states[reg] & UNDEFINED)) {
        make_undefinable(m, reg);
        ((u32 *)undefined_of(m, reg))[lane] = value.undefined;
        ((u32 *)origins_of(m, reg))[lane] = value.origins;
    }
}

INLINE void write_wide_lane(Machine *m, const u32 *regs, u32 words, u32 lane, Scalar value) {
    write_lane(m, regs[0], lane, value);
    if (words == 2) write_lane(m, regs[1], lane, (Scalar){value.data >> 32, value.undefined >> 32, value.origins});
}

// Readies an instruction's results for `write_lane`.
INLINE void start_results(Machine *m, const Instruction *i) {
    for (u32 n = 0; n < i->result_count; n++) m->states[i->words[n]] = VARYING;
}

void copy_undefined(Machine *m, u32 to, u32 from);

INLINE void copy_register(Machine *m, u32 to, u32 from) {
    Chunk *out = data_of(m, to);
    const Chunk *in = data_of(m, from);
    u8 state = m->states[to] = m->states[from];
    if (state & VARYING)
        for (size_t c = m->mask.first, end = m->mask.end; c < end; c++) {
            out[c] = in[c];
            __asm__(""); // a call to memcpy would cost more than the copy
        }
    else
        *out = *in;
    if (RARELY(state & UNDEFINED)) copy_undefined(m, to, from);
}

void merge_register(Machine *m, u32 to, u32 from, const Mask *mask);
void merge_planes(Machine *m, u32 to, const Chunk *from, u8 state, const Mask *mask);
void claim_origins(Machine *m, u32 reg, u32 site, u32 cause, u32 name);
void taint_lane(Machine *m, u32 reg, u32 lane, u32 origins);
u32 lane_that_differs(const Machine *m, u32 reg, u32 first, u32 end);

// Reports an operand that picks an address, or the like, if it is undefined.
INLINE void require_defined(Machine *m, const Instruction *i, u32 reg) {
    if (RARELY(m->states[reg] & UNDEFINED)) report_decision(m, i->site, (const u32 *)i - m->program.code, reg);
}
