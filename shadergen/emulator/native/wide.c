// Instructions on 64-bit values. Each operand is two registers, the low one first, and so is the result.
#include "numbers.h"
#include "registers.h"

INLINE u64 boolean(bool condition) { return -(u64)condition; }

INLINE u64 high_product(u64 a, u64 b) {
    u64 low = (a & UINT32_MAX) * (b & UINT32_MAX), middle = (a >> 32) * (b & UINT32_MAX) + (low >> 32);
    return (a >> 32) * (b >> 32) + (middle >> 32) + (((a & UINT32_MAX) * (b >> 32) + (middle & UINT32_MAX)) >> 32);
}

// The sum rounded to odd, so that rounding it again to a narrower type is as good as rounding once.
INLINE double odd_sum(double x, double y) {
    double sum = x + y, from_y = sum - x, error = (x - (sum - from_y)) + (y - from_y);
    return fabs(error) > 0 && !(double_bits(sum) & 1) ? nextafter(sum, error * INFINITY) : sum;
}

INLINE u64 binary_exponent(double x) {
    int exponent = 0;
    if (isfinite(x)) frexp(x, &exponent);
    return exponent;
}

// Each row: the name, the number of operands, the rule for undefined bits, and the result from a and b.
// clang-format off
#define INTEGER_OPERATIONS(ROW) \
    ROW(add64, 2, AS_SUM, a + b) \
    ROW(sub64, 2, AS_SUM, a - b) \
    ROW(mul64, 2, AS_PRODUCT, a * b) \
    ROW(umul_high64, 2, SPOILS_ALL, high_product(a, b)) \
    ROW(smul_high64, 2, SPOILS_ALL, high_product(a, b) - ((i64)a < 0 ? b : 0) - ((i64)b < 0 ? a : 0)) \
    ROW(udiv64, 2, SPOILS_ALL, b ? a / b : 0) \
    ROW(umod64, 2, SPOILS_ALL, b ? a % b : 0) \
    ROW(sdiv64, 2, SPOILS_ALL, b + 1 > 1 ? (u64)((i64)a / (i64)b) : a * b) \
    ROW(srem64, 2, SPOILS_ALL, b + 1 > 1 ? (i64)a % (i64)b : 0) \
    ROW(shl64, 2, AS_LEFT_SHIFT, b < 64 ? a << b : 0) \
    ROW(shr64, 2, AS_RIGHT_SHIFT, b < 64 ? a >> b : 0) \
    ROW(sar64, 2, AS_SIGNED_SHIFT, (i64)a >> (b < 64 ? b : 63)) \
    ROW(eq64, 2, AS_EQUALITY, boolean(a == b)) \
    ROW(ne64, 2, AS_EQUALITY, boolean(a != b)) \
    ROW(ult64, 2, SPOILS_ALL, boolean(a < b)) \
    ROW(ule64, 2, SPOILS_ALL, boolean(a <= b)) \
    ROW(slt64, 2, SPOILS_ALL, boolean((i64)a < (i64)b)) \
    ROW(sle64, 2, SPOILS_ALL, boolean((i64)a <= (i64)b)) \
    ROW(umin64, 2, SPOILS_ALL, a < b ? a : b) \
    ROW(umax64, 2, SPOILS_ALL, a > b ? a : b) \
    ROW(smin64, 2, SPOILS_ALL, (i64)a < (i64)b ? a : b) \
    ROW(smax64, 2, SPOILS_ALL, (i64)a > (i64)b ? a : b) \
    ROW(uint_to_float64, 1, SPOILS_ALL, double_bits(a)) \
    ROW(int_to_float64, 1, SPOILS_ALL, double_bits((i64)a)) \
    ROW(uint64_to_float, 1, SPOILS_ALL, float_bits(a)) \
    ROW(int64_to_float, 1, SPOILS_ALL, float_bits((i64)a)) \
    ROW(to_double, 1, SPOILS_ALL, double_bits(as_float(a))) \
    ROW(from_double, 2, SPOILS_ALL, float_bits(rounded_to_float(as_double(a), b))) \
    ROW(ldexp64, 2, SPOILS_ALL, double_bits(ldexp(as_double(a), (i32)b)))

// These read doubles x, y and z, and give a double.
#define FLOAT_OPERATIONS(ROW) \
    ROW(fadd64, 2, x + y) \
    ROW(fadd_odd64, 2, odd_sum(x, y)) \
    ROW(fsub64, 2, x - y) \
    ROW(fmul64, 2, x * y) \
    ROW(fdiv64, 2, x / y) \
    ROW(frem64, 2, fmod(x, y)) \
    ROW(fma64, 3, fma(x, y, z)) \
    ROW(fmin64, 2, combined_floats(FMIN, x, y)) \
    ROW(fmax64, 2, combined_floats(FMAX, x, y)) \
    ROW(round64, 1, rint(x)) \
    ROW(trunc64, 1, trunc(x)) \
    ROW(floor64, 1, floor(x)) \
    ROW(ceil64, 1, ceil(x)) \
    ROW(sqrt64, 1, sqrt(x)) \
    ROW(fraction64, 1, isfinite(x) ? frexp(x, &(int){0}) : x)

// These read doubles, and give an integer or a boolean.
#define FLOAT_QUESTIONS(ROW) \
    ROW(feq64, 2, boolean(x == y)) \
    ROW(fne64, 2, boolean(x != y)) \
    ROW(flt64, 2, boolean(x < y)) \
    ROW(fle64, 2, boolean(x <= y)) \
    ROW(exponent64, 1, binary_exponent(x)) \
    ROW(float_to_uint64, 1, x > 0 && x < 0x1p64 ? (u64)x : boolean(x > 0)) \
    ROW(float_to_int64, 1, fabs(x) < 0x1p63 ? (i64)x : x < 0 ? INT64_MIN : x > 0 ? INT64_MAX : 0)
// clang-format on

typedef struct {
    u64 (*function)(u64, u64, u64);
    u32 arity;
    Rule rule;
    bool reads_floats, gives_float;
} Computation;

static u64 with_denormals(Machine *m, const Instruction *i, u64 bits) {
    if (m->watched & 8 && is_denormal(bits, 8)) note_denormal(m, i);
    return m->flushed & 8 ? flushed(bits, 8) : bits;
}

// The slower way, for undefined bits and for denormals.
static void compute_lane(Machine *m, const Instruction *i, const Computation *what, u32 lane) {
    Scalar x[3] = {0}, result = {0};
    for (u32 n = 0; n < what->arity; n++) {
        x[n] = use_wide_lane(m, i->site, operands_of(i) + 2 * n, 2, lane);
        if (what->reads_floats) x[n].data = with_denormals(m, i, x[n].data);
        if (x[n].undefined) result.origins = united(m, result.origins, x[n].origins);
    }
    result.data = what->function(x[0].data, x[1].data, x[2].data);
    if (what->gives_float) result.data = with_denormals(m, i, result.data);
    result.undefined = x[2].undefined ? UINT64_MAX : undefined_bits(what->rule, x[0], x[1], 64);
    write_wide_lane(m, i->words, 2, lane, result);
}

INLINE void compute(Machine *m, const Instruction *i, Computation what) {
    const u32 *regs = operands_of(i);
    u8 state = 0;
    for (u32 n = 0; n < 2 * what.arity; n++) state |= m->states[regs[n]];
    if (state & UNDEFINED || (what.reads_floats && (m->watched | m->flushed) & 8)) {
        start_results(m, i);
        FOR_EACH_LANE (lane, m) compute_lane(m, i, &what, lane);
        return;
    }
    for (size_t c = state ? m->mask.first : 0, end = state ? m->mask.end : 1; c < end; c++) {
        Chunk x[6] = {0};
        u32 *low = (u32 *)&data_of(m, i->words[0])[c], *high = (u32 *)&data_of(m, i->words[1])[c];
        for (u32 n = 0; n < 2 * what.arity; n++) x[n] = data_of(m, regs[n])[c & spread_of(m, regs[n])];
        for (u32 k = 0; k < CHUNK; k++) {
            u64 result =
                what.function(x[0][k] | (u64)x[1][k] << 32, x[2][k] | (u64)x[3][k] << 32, x[4][k] | (u64)x[5][k] << 32);
            low[k] = result;
            high[k] = result >> 32;
        }
    }
    m->states[i->words[0]] = m->states[i->words[1]] = state;
}

// clang-format off
#define DEFINE(name, arity, rule, reads_floats, gives_float, value) \
    static inline u64 name##_of(u64 a, u64 b, u64 c) { \
        __attribute__((unused)) double x = as_double(a), y = as_double(b), z = as_double(c); \
        return value; \
    } \
    static void run_##name(Machine *m, const Instruction *i) { \
        compute(m, i, (Computation){name##_of, arity, rule, reads_floats, gives_float}); \
    }
#define DEFINE_INTEGER(name, arity, rule, value) DEFINE(name, arity, rule, false, false, value)
#define DEFINE_FLOAT(name, arity, value) DEFINE(name, arity, SPOILS_ALL, true, true, double_bits(value))
#define DEFINE_QUESTION(name, arity, value) DEFINE(name, arity, SPOILS_ALL, true, false, value)
#define ENTRY(name, arity, ...) {#name, run_##name, 2 * arity},
INTEGER_OPERATIONS(DEFINE_INTEGER)
FLOAT_OPERATIONS(DEFINE_FLOAT)
FLOAT_QUESTIONS(DEFINE_QUESTION)

const Operation wide_operations[] = {INTEGER_OPERATIONS(ENTRY) FLOAT_OPERATIONS(ENTRY) FLOAT_QUESTIONS(ENTRY) {0}};
// clang-format on
