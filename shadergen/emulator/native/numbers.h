// Floats as bits, floats narrower than 32 bits, and how undefined bits pass through integer operations.
#pragma once

#include <math.h>

#include "machine.h"

INLINE float as_float(u32 bits) {
    return (union {
               u32 bits;
               float value;
           }){bits}
        .value;
}
INLINE u32 float_bits(float value) {
    return (union {
               float value;
               u32 bits;
           }){value}
        .bits;
}
INLINE double as_double(u64 bits) {
    return (union {
               u64 bits;
               double value;
           }){bits}
        .value;
}
INLINE u64 double_bits(double value) {
    return (union {
               double value;
               u64 bits;
           }){value}
        .bits;
}

INLINE u64 low_bits(u32 count) { return count >= 64 ? UINT64_MAX : ((u64)1 << count) - 1; }
INLINE i64 sign_extended(u64 value, u32 bits) { return (i64)(value << (64 - bits)) >> (64 - bits); }

// `size` is in bytes, here and in `flushed`.
INLINE bool is_denormal(u64 bits, u32 size) {
    u32 mantissa = size == 2 ? 10 : size == 4 ? 23 : 52;
    return (bits & low_bits(size * 8 - 1)) - 1 < low_bits(mantissa);
}

INLINE u64 flushed(u64 bits, u32 size) { return is_denormal(bits, size) ? bits & ~low_bits(size * 8 - 1) : bits; }

typedef enum { F16, BF16, F8E4M3, F8E5M2, F4E2M1, NARROW_FORMATS } NarrowFormat;
// The first four are SPIR-V's. Rounding to odd loses nothing that a second, coarser rounding needs.
typedef enum { TO_NEAREST, TOWARD_ZERO, UPWARD, DOWNWARD, TO_ODD } Rounding;

float widened(u32 bits, NarrowFormat format);
u32 narrowed(float value, NarrowFormat format, Rounding rounding, bool saturates);
float rounded_to_float(double value, Rounding rounding);

typedef enum {
    SPOILS_ALL, // one undefined bit makes the whole result undefined
    AS_AND,
    AS_OR,
    AS_XOR,
    AS_SUM,
    AS_PRODUCT,
    AS_EQUALITY,
    AS_LEFT_SHIFT,
    AS_RIGHT_SHIFT,
    AS_SIGNED_SHIFT,
} Rule;

// The undefined bits of a result.
INLINE u64 undefined_bits(Rule rule, Scalar a, Scalar b, u32 bits) {
    u64 either = a.undefined | b.undefined, all = low_bits(bits);
    if (rule >= AS_LEFT_SHIFT && b.undefined) return all;
    switch (rule) {
    case AS_AND: return (a.undefined & (b.undefined | b.data)) | (b.undefined & a.data);
    case AS_OR: return (a.undefined & (b.undefined | ~b.data)) | (b.undefined & ~a.data);
    case AS_XOR: return either;
    case AS_SUM: return (either | -either) & all; // a carry spreads upward only
    case AS_PRODUCT: return (a.data | a.undefined) && (b.data | b.undefined) ? (either | -either) & all : 0;
    case AS_EQUALITY: return either && !((a.data ^ b.data) & ~either) ? all : 0;
    case AS_LEFT_SHIFT: return b.data < bits ? a.undefined << b.data & all : 0;
    case AS_RIGHT_SHIFT: return b.data < bits ? a.undefined >> b.data : 0;
    case AS_SIGNED_SHIFT: return sign_extended(a.undefined, bits) >> (b.data < bits ? b.data : bits - 1) & all;
    default: return either ? all : 0;
    }
}

// What atomics and subgroup operations do with two values.
typedef enum { ADD, MUL, UMIN, UMAX, SMIN, SMAX, AND, OR, XOR, FADD, FMUL, FMIN, FMAX, REPLACE } Combiner;

INLINE double combined_floats(Combiner how, double a, double b) {
    if (how == FADD) return a + b;
    if (how == FMUL) return a * b;
    return a != a || (how == FMIN ? b < a : b > a) ? b : a;
}

INLINE u64 combined_data(Combiner how, u64 a, u64 b, u32 bits) {
    switch (how) {
    case ADD: return (a + b) & low_bits(bits);
    case MUL: return a * b & low_bits(bits);
    case UMIN: return a < b ? a : b;
    case UMAX: return a > b ? a : b;
    case SMIN: return sign_extended(a, bits) < sign_extended(b, bits) ? a : b;
    case SMAX: return sign_extended(a, bits) > sign_extended(b, bits) ? a : b;
    case AND: return a & b;
    case OR: return a | b;
    case XOR: return a ^ b;
    case REPLACE: return b;
    default: break;
    }
    if (bits == 64) return double_bits(combined_floats(how, as_double(a), as_double(b)));
    if (bits == 32) return float_bits(combined_floats(how, as_float(a), as_float(b)));
    return narrowed(combined_floats(how, widened(a, F16), widened(b, F16)), F16, TO_NEAREST, false);
}

Scalar combined(Machine *m, Combiner how, Scalar a, Scalar b, u32 bits);
