// Instructions that compute 32 bits from up to three operands. Translation builds narrower types on these.
// None can fail: where SPIR-V leaves a result undefined, translation adds an `undefine`.
#include "numbers.h"
#include "registers.h"

INLINE u32 boolean(bool condition) { return -(u32)condition; }

// A quotient of 32-bit integers is exact in double, which the CPU divides several lanes at a time.
INLINE u32 unsigned_quotient(u32 a, u32 b) { return (u32)((double)a / (b ? b : 1)) & boolean(b); }
INLINE u32 signed_quotient(i32 a, i32 b) {
    return b == -1 ? -(u32)a : (u32)(i32)((double)a / (b + 1u > 1 ? b : 1)) & boolean(b);
}

INLINE u32 reversed(u32 a) {
    a = (a & 0x55555555) << 1 | (a >> 1 & 0x55555555);
    a = (a & 0x33333333) << 2 | (a >> 2 & 0x33333333);
    return __builtin_bswap32((a & 0x0F0F0F0F) << 4 | (a >> 4 & 0x0F0F0F0F));
}

// `a_bias` and `b_bias` are 0x80 for signed bytes, and 0 for unsigned ones.
INLINE u32 byte_dot(u32 a, u32 b, u32 a_bias, u32 b_bias) {
    u32 sum = 0;
    for (u32 at = 0; at < 32; at += 8)
        sum += (((a >> at & 255) ^ a_bias) - a_bias) * (((b >> at & 255) ^ b_bias) - b_bias);
    return sum;
}

INLINE float binary_fraction(float x) { return isfinite(x) ? frexpf(x, &(int){0}) : x; }

INLINE u32 binary_exponent(float x) {
    int exponent = 0;
    if (isfinite(x)) frexpf(x, &exponent);
    return exponent;
}

// Each row: the name, the number of operands, the rule for undefined bits, and the result from a, b and c.
// clang-format off
#define INTEGER_OPERATIONS(ROW) \
    ROW(add, 2, AS_SUM, a + b) \
    ROW(sub, 2, AS_SUM, a - b) \
    ROW(mul, 2, AS_PRODUCT, a * b) \
    ROW(umul_high, 2, SPOILS_ALL, (u64)a * b >> 32) \
    ROW(smul_high, 2, SPOILS_ALL, (i64)(i32)a * (i32)b >> 32) \
    ROW(udiv, 2, SPOILS_ALL, unsigned_quotient(a, b)) \
    ROW(umod, 2, SPOILS_ALL, (a - unsigned_quotient(a, b) * b) & boolean(b)) \
    ROW(sdiv, 2, SPOILS_ALL, signed_quotient(a, b)) \
    ROW(srem, 2, SPOILS_ALL, (a - signed_quotient(a, b) * b) & boolean(b)) \
    ROW(and, 2, AS_AND, a & b) \
    ROW(or, 2, AS_OR, a | b) \
    ROW(xor, 2, AS_XOR, a ^ b) \
    ROW(shl, 2, AS_LEFT_SHIFT, b < 32 ? a << b : 0) \
    ROW(shr, 2, AS_RIGHT_SHIFT, b < 32 ? a >> b : 0) \
    ROW(sar, 2, AS_SIGNED_SHIFT, (i32)a >> smaller(b, 31)) \
    ROW(eq, 2, AS_EQUALITY, boolean(a == b)) \
    ROW(ne, 2, AS_EQUALITY, boolean(a != b)) \
    ROW(ult, 2, SPOILS_ALL, boolean(a < b)) \
    ROW(ule, 2, SPOILS_ALL, boolean(a <= b)) \
    ROW(slt, 2, SPOILS_ALL, boolean((i32)a < (i32)b)) \
    ROW(sle, 2, SPOILS_ALL, boolean((i32)a <= (i32)b)) \
    ROW(umin, 2, SPOILS_ALL, smaller(a, b)) \
    ROW(umax, 2, SPOILS_ALL, larger(a, b)) \
    ROW(smin, 2, SPOILS_ALL, (i32)a < (i32)b ? a : b) \
    ROW(smax, 2, SPOILS_ALL, (i32)a > (i32)b ? a : b) \
    ROW(reverse, 1, SPOILS_ALL, reversed(a)) \
    ROW(count_bits, 1, SPOILS_ALL, __builtin_popcount(a)) \
    ROW(highest_bit, 1, SPOILS_ALL, a ? 31 - __builtin_clz(a) : -1) \
    ROW(udot, 2, SPOILS_ALL, byte_dot(a, b, 0, 0)) \
    ROW(sdot, 2, SPOILS_ALL, byte_dot(a, b, 0x80, 0x80)) \
    ROW(sudot, 2, SPOILS_ALL, byte_dot(a, b, 0x80, 0)) \
    ROW(uint_to_float, 1, SPOILS_ALL, float_bits(a)) \
    ROW(int_to_float, 1, SPOILS_ALL, float_bits((i32)a)) \
    ROW(widen, 2, SPOILS_ALL, float_bits(widened(a, b % NARROW_FORMATS))) \
    ROW(narrow, 3, SPOILS_ALL, narrowed(as_float(a), b % NARROW_FORMATS, c & 3, c >> 2))

// These read floats x, y and z, and give a float.
#define FLOAT_OPERATIONS(ROW) \
    ROW(fadd, 2, x + y) \
    ROW(fsub, 2, x - y) \
    ROW(fmul, 2, x * y) \
    ROW(fdiv, 2, x / y) \
    ROW(frem, 2, fmodf(x, y)) \
    ROW(fma, 3, fmaf(x, y, z)) \
    ROW(fmin, 2, ((x != x) | (y < x)) ? y : x) \
    ROW(fmax, 2, ((x != x) | (y > x)) ? y : x) \
    ROW(round, 1, rintf(x)) \
    ROW(trunc, 1, truncf(x)) \
    ROW(floor, 1, floorf(x)) \
    ROW(ceil, 1, ceilf(x)) \
    ROW(sqrt, 1, sqrtf(x)) \
    ROW(sin, 1, sinf(x)) \
    ROW(cos, 1, cosf(x)) \
    ROW(tan, 1, tanf(x)) \
    ROW(asin, 1, asinf(x)) \
    ROW(acos, 1, acosf(x)) \
    ROW(atan, 1, atanf(x)) \
    ROW(atan2, 2, atan2f(x, y)) \
    ROW(sinh, 1, sinhf(x)) \
    ROW(cosh, 1, coshf(x)) \
    ROW(tanh, 1, tanhf(x)) \
    ROW(asinh, 1, asinhf(x)) \
    ROW(acosh, 1, acoshf(x)) \
    ROW(atanh, 1, atanhf(x)) \
    ROW(exp, 1, expf(x)) \
    ROW(exp2, 1, exp2f(x)) \
    ROW(log, 1, logf(x)) \
    ROW(log2, 1, log2f(x)) \
    ROW(pow, 2, powf(x, y)) \
    ROW(fraction, 1, binary_fraction(x))

// These read floats, and give an integer or a boolean.
#define FLOAT_QUESTIONS(ROW) \
    ROW(feq, 2, boolean(x == y)) \
    ROW(fne, 2, boolean(x != y)) \
    ROW(flt, 2, boolean(x < y)) \
    ROW(fle, 2, boolean(x <= y)) \
    ROW(exponent, 1, binary_exponent(x)) \
    ROW(float_to_uint, 1, (u32)(x > 0 && x < 0x1p32f ? x : 0) | boolean(x >= 0x1p32f)) \
    ROW(float_to_int, 1, (i32)(fabsf(x) < 0x1p31f ? x : x < 0 ? -0x1p31f : 0) | boolean(x >= 0x1p31f) >> 1)
// clang-format on

typedef u32 (*Function)(u32, u32, u32);
typedef Chunk (*ChunkFunction)(Chunk, Chunk, Chunk);

// Adds the origins of an operand's undefined lanes to `origins`.
static Chunk with_origins(Machine *m, const Instruction *i, Chunk origins, Chunk own, Chunk undefined, u8 lanes) {
    if (packed(undefined & ~nonzero(own)) & lanes) own |= ~nonzero(own) & origin(m, i->site, UNWRITTEN_LOCAL, 0);
    own &= undefined;
    u32 last_a = 0, last_b = 0, last_union = 0;
    for (u32 both = packed(nonzero(own) & nonzero(origins) & nonzero(own ^ origins)) & lanes; both; both &= both - 1) {
        u32 k = __builtin_ctz(both);
        if (origins[k] != last_a || own[k] != last_b) last_union = united(m, last_a = origins[k], last_b = own[k]);
        own[k] = last_union;
    }
    return blend(nonzero(own), own, origins);
}

static Chunk undefined_chunk(const Machine *m, u32 reg, size_t c) {
    return m->states[reg] & UNDEFINED ? undefined_of(m, reg)[c & spread_of(m, reg)] : splat(0);
}

// Works out the undefined bits of a result whose data is there.
static void pass_undefined(Machine *m, const Instruction *i, Rule rule) {
    u32 result = i->words[0];
    bool varies = m->states[result] & VARYING, any = false;
    for (u32 c = varies ? m->mask.first : 0; c < (varies ? m->mask.end : 1); c++) {
        u8 lanes = varies ? m->mask.chunks[c] : 0xFF;
        Chunk bits = {0}, origins = {0};
        for (u32 n = 1; n <= i->operand_count; n++) {
            u32 reg = i->words[n];
            Chunk undefined = nonzero(undefined_chunk(m, reg, c));
            if (!(packed(undefined) & lanes)) continue;
            bits |= undefined;
            origins = with_origins(m, i, origins, origins_of(m, reg)[c & spread_of(m, reg)], undefined, lanes);
        }
        for (u32 rest = rule == SPOILS_ALL ? 0 : packed(bits); rest; rest &= rest - 1) {
            u32 k = __builtin_ctz(rest), lane = c * CHUNK + k;
            bits[k] = undefined_bits(rule, read_lane(m, i->words[1], lane), read_lane(m, i->words[2], lane), 32);
        }
        undefined_of(m, result)[c] = bits;
        origins_of(m, result)[c] = origins;
        any |= packed(nonzero(bits)) & lanes;
    }
    if (!any) m->states[result] &= ~UNDEFINED;
}

INLINE Chunk each_lane(Function function, Chunk a, Chunk b, Chunk c) {
    Chunk result;
    for (u32 k = 0; k < CHUNK; k++) result[k] = function(a[k], b[k], c[k]);
    return result;
}

INLINE Chunk denormal_lanes(Chunk a, u32 size) {
    return size == 2 ? (Chunk)((a & 0x7FFF) - 1 < 0x3FF) : (Chunk)((a & INT32_MAX) - 1 < 0x7FFFFF);
}

INLINE Chunk flushed_lanes(Chunk a, u32 size) {
    return a & ~(denormal_lanes(a, size) & (size == 2 ? 0x7FFF : INT32_MAX));
}

// What an instruction does. The sizes are in bytes if its operands or its result are floats, and otherwise 0.
typedef struct {
    Function function;
    ChunkFunction on_chunk;
    u32 arity;
    Rule rule;
    u32 operand_size, result_size;
} Computation;

// The slower way, for when denormals are flushed or noted.
INLINE void compute_with_denormals(Machine *m, const Instruction *i, Computation what, bool varies) {
    u32 watched = m->watched, flushed = m->flushed;
    u8 found = 0;
    for (size_t c = varies ? m->mask.first : 0, end = varies ? m->mask.end : 1; c < end; c++) {
        Chunk x[3] = {0}, denormal = {0};
        for (u32 n = 0; n < what.arity; n++) {
            x[n] = data_of(m, i->words[1 + n])[c & spread_of(m, i->words[1 + n])];
            if (watched & what.operand_size) denormal |= denormal_lanes(x[n], what.operand_size);
            if (flushed & what.operand_size) x[n] = flushed_lanes(x[n], what.operand_size);
        }
        Chunk result = what.on_chunk(x[0], x[1], x[2]);
        if (watched & what.result_size) denormal |= denormal_lanes(result, what.result_size);
        data_of(m, i->words[0])[c] = flushed & what.result_size ? flushed_lanes(result, what.result_size) : result;
        found |= packed(denormal) & (varies ? m->mask.chunks[c] : 0xFF);
    }
    if (found) note_denormal(m, i);
}

// It is inlined with constants for the usual spreads.
INLINE void compute_chunks(const Mask *mask, ChunkFunction function, Chunk *restrict out, const Chunk *const in[3],
                           size_t x_spread, size_t y_spread, size_t z_spread) {
    for (size_t n = mask->first, end = mask->end; n < end; n++)
        out[n] = function(in[0][n & x_spread], in[1][n & y_spread], in[2][n & z_spread]);
}

INLINE void compute(Machine *m, const Instruction *i, Computation what) {
    u32 a = i->words[1], b = i->words[what.arity > 1 ? 2 : 1], c = i->words[what.arity];
    u8 state = m->states[a] | m->states[b] | m->states[c];
    Chunk *out = data_of(m, i->words[0]);
    const Chunk *in[] = {data_of(m, a), data_of(m, b), data_of(m, c)};
    if ((m->watched | m->flushed) & (what.operand_size | what.result_size)) {
        compute_with_denormals(m, i, what, state & VARYING);
    } else if (!(state & VARYING)) {
        *out = splat(what.function((*in[0])[0], (*in[1])[0], (*in[2])[0]));
    } else if (m->states[a] & m->states[b] & m->states[c] & VARYING) {
        compute_chunks(&m->mask, what.on_chunk, out, in, SIZE_MAX, SIZE_MAX, SIZE_MAX);
    } else if (what.arity == 2 && m->states[a] & VARYING) {
        compute_chunks(&m->mask, what.on_chunk, out, in, SIZE_MAX, 0, 0);
    } else {
        compute_chunks(&m->mask, what.on_chunk, out, in, spread_of(m, a), spread_of(m, b), spread_of(m, c));
    }
    m->states[i->words[0]] = state;
    if (RARELY(state & UNDEFINED)) pass_undefined(m, i, what.rule);
}

// clang-format off
#define DEFINE(name, arity, rule, operand_size, result_size, value) \
    INLINE u32 name##_of(u32 a, u32 b, u32 c) { \
        __attribute__((unused)) float x = as_float(a), y = as_float(b), z = as_float(c); \
        return value; \
    } \
    INLINE Chunk name##_of_chunk(Chunk a, Chunk b, Chunk c) { return each_lane(name##_of, a, b, c); } \
    static void run_##name(Machine *m, const Instruction *i) { \
        compute(m, i, (Computation){name##_of, name##_of_chunk, arity, rule, operand_size, result_size}); \
    }
#define DEFINE_INTEGER(name, arity, rule, value) DEFINE(name, arity, rule, 0, 0, value)
#define DEFINE_FLOAT(name, arity, value) DEFINE(name, arity, SPOILS_ALL, 4, 4, float_bits(value))
#define DEFINE_QUESTION(name, arity, value) DEFINE(name, arity, SPOILS_ALL, 4, 0, value)
#define ENTRY(name, arity, ...) {#name, run_##name, arity},
INTEGER_OPERATIONS(DEFINE_INTEGER)
FLOAT_OPERATIONS(DEFINE_FLOAT)
FLOAT_QUESTIONS(DEFINE_QUESTION)
// clang-format on

INLINE u32 from_half(u32 a, u32 b, u32 c) { return float_bits(widened(a, F16)); }
INLINE u32 to_half(u32 a, u32 b, u32 c) { return narrowed(as_float(a), F16, TO_NEAREST, false); }

INLINE Chunk from_halves(Chunk a, Chunk b, Chunk c) {
#ifdef __F16C__
    __m256i low = (__m256i)(a & 0xFFFF);
    return (Chunk)_mm256_cvtph_ps(_mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1)));
#else
    return each_lane(from_half, a, b, c);
#endif
}

INLINE Chunk to_halves(Chunk a, Chunk b, Chunk c) {
#ifdef __F16C__
    return (Chunk)_mm256_cvtepu16_epi32(_mm256_cvtps_ph((__m256)a, _MM_FROUND_TO_NEAREST_INT));
#else
    return each_lane(to_half, a, b, c);
#endif
}

static void run_from_half(Machine *m, const Instruction *i) {
    compute(m, i, (Computation){from_half, from_halves, 1, SPOILS_ALL, 2, 0});
}

static void run_to_half(Machine *m, const Instruction *i) {
    compute(m, i, (Computation){to_half, to_halves, 1, SPOILS_ALL, 0, 2});
}

// An undefined condition does no harm where both sides are the same.
static void select_undefined(Machine *m, const Instruction *i) {
    u32 result = i->words[0], condition = i->words[1], a = i->words[2], b = i->words[3];
    bool varies = m->states[result] & VARYING, any = false;
    for (u32 c = varies ? m->mask.first : 0; c < (varies ? m->mask.end : 1); c++) {
        u8 lanes = varies ? m->mask.chunks[c] : 0xFF;
        size_t at = c & spread_of(m, condition), a_at = c & spread_of(m, a), b_at = c & spread_of(m, b);
        Chunk where = data_of(m, condition)[at], a_bits = undefined_chunk(m, a, c), b_bits = undefined_chunk(m, b, c);
        Chunk differs = (data_of(m, a)[a_at] ^ data_of(m, b)[b_at]) | a_bits | b_bits;
        Chunk matters = nonzero(undefined_chunk(m, condition, c)) & nonzero(differs),
              bits = blend(where, a_bits, b_bits);
        Chunk origins = blend(where, origins_of(m, a)[a_at], origins_of(m, b)[b_at]) & nonzero(bits);
        if (packed(matters) & lanes)
            origins = with_origins(m, i, origins, origins_of(m, condition)[at], matters, lanes);
        undefined_of(m, result)[c] = bits | matters;
        origins_of(m, result)[c] = origins;
        any |= packed(nonzero(bits | matters)) & lanes;
    }
    if (!any) m->states[result] &= ~UNDEFINED;
}

static void run_select(Machine *m, const Instruction *i) {
    u32 result = i->words[0], condition = i->words[1], a = i->words[2], b = i->words[3];
    if (!m->states[condition]) {
        copy_register(m, result, lane_data(m, condition, 0) ? a : b);
        return;
    }
    u8 state = m->states[condition] | m->states[a] | m->states[b];
    const Chunk *where = data_of(m, condition), *x = data_of(m, a), *y = data_of(m, b);
    Chunk *out = data_of(m, result);
    size_t spread = spread_of(m, condition), x_spread = spread_of(m, a), y_spread = spread_of(m, b);
    for (size_t c = state & VARYING ? m->mask.first : 0, end = state & VARYING ? m->mask.end : 1; c < end; c++)
        out[c] = blend(where[c & spread], x[c & x_spread], y[c & y_spread]);
    m->states[result] = state;
    if (RARELY(state & UNDEFINED)) select_undefined(m, i);
}

// clang-format off
const Operation arithmetic_operations[] = {
    INTEGER_OPERATIONS(ENTRY) FLOAT_OPERATIONS(ENTRY) FLOAT_QUESTIONS(ENTRY)
    ENTRY(from_half, 1, ) ENTRY(to_half, 1, ) ENTRY(select, 3, )
    {0},
};
// clang-format on
