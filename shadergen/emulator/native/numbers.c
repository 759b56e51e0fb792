#include "numbers.h"

// `largest` is the largest finite number, and `beyond` what a larger one becomes. A `nan` of 0 means that it has none.
static const struct Format {
    u32 bits, mantissa, bias, largest, beyond, nan;
} FORMATS[NARROW_FORMATS] = {
    [F16] = {16, 10, 15, 0x7BFF, 0x7C00, 0x7E00},
    [BF16] = {16, 7, 127, 0x7F7F, 0x7F80, 0x7FC0},
    [F8E4M3] = {8, 3, 7, 0x7E, 0x7F, 0x7F},
    [F8E5M2] = {8, 2, 15, 0x7B, 0x7C, 0x7E},
    [F4E2M1] = {4, 1, 1, 0x7, 0x7, 0},
};

float widened(u32 bits, NarrowFormat format) {
    const struct Format *f = &FORMATS[format];
    u32 magnitude = bits & low_bits(f->bits - 1), sign = (bits >> (f->bits - 1) & 1) << 31;
    u32 exponent = magnitude >> f->mantissa, fraction = (magnitude & low_bits(f->mantissa)) << (23 - f->mantissa);
    if (magnitude > f->largest) return as_float(sign | 0x7F800000 | (fraction ? fraction | 0x400000 : 0));
    if (exponent) return as_float(sign | (exponent + 127 - f->bias) << 23 | fraction);
    return as_float(sign | float_bits(ldexpf(magnitude, 1 - (i32)(f->bias + f->mantissa))));
}

static bool rounds_away(Rounding rounding, bool is_negative) { return rounding == (is_negative ? DOWNWARD : UPWARD); }

u32 narrowed(float value, NarrowFormat format, Rounding rounding, bool saturates) {
    const struct Format *f = &FORMATS[format];
    u32 bits = float_bits(value) & INT32_MAX, sign = float_bits(value) >> 31 << (f->bits - 1);
    if (value != value) return sign | f->nan | (bits & 0x7FFFFF) >> (23 - f->mantissa);
    if (isinf(value)) return sign | (saturates ? f->largest : f->beyond);
    i32 exponent = (i32)larger(bits >> 23, 1) - 127 + (i32)f->bias;
    u32 significand = (bits & 0x7FFFFF) | (bits >> 23 ? 0x800000 : 0);
    u32 dropped = smaller(23 - f->mantissa + (exponent < 1 ? 1 - exponent : 0), 26);
    u32 result = (significand >> dropped) + (exponent < 1 ? 0 : (u32)(exponent - 1) << f->mantissa);
    u32 rest = significand & low_bits(dropped), half = 1u << (dropped - 1);
    bool goes_out = rounding == TO_NEAREST || rounds_away(rounding, sign);
    result += rounding == TO_NEAREST ? rest > half || (rest == half && result & 1) : rest && goes_out;
    if (result > f->largest) result = goes_out && !saturates ? f->beyond : f->largest;
    return sign | result;
}

float rounded_to_float(double value, Rounding rounding) {
    float nearest = value;
    if (rounding == TO_NEAREST || nearest == value || value != value) return nearest;
    u32 toward_zero = float_bits(nearest) - (fabs(nearest) > fabs(value));
    return as_float(rounding == TO_ODD ? toward_zero | 1 : toward_zero + rounds_away(rounding, value < 0));
}

// An operand that wins, whatever the undefined bits hold, leaves the result as defined as it is itself.
static u64 undefined_of_winner(Combiner how, Scalar a, Scalar b, u32 bits) {
    u64 all = low_bits(bits);
    // With these bits flipped, the winner is always the smaller unsigned number.
    u64 flip = (how == SMIN || how == SMAX ? all ^ all >> 1 : 0) ^ (how == UMAX || how == SMAX ? all : 0);
    u64 x = a.data ^ flip, y = b.data ^ flip;
    if ((x | a.undefined) <= (y & ~b.undefined)) return a.undefined;
    return (y | b.undefined) <= (x & ~a.undefined) ? b.undefined : all;
}

Scalar combined(Machine *m, Combiner how, Scalar a, Scalar b, u32 bits) {
    static const Rule RULES[REPLACE] = {
        [ADD] = AS_SUM, [MUL] = AS_PRODUCT, [AND] = AS_AND, [OR] = AS_OR, [XOR] = AS_XOR};
    if (how == REPLACE) return b;
    Scalar result = {combined_data(how, a.data, b.data, bits), 0, 0};
    if (!(a.undefined | b.undefined)) return result;
    bool picks_one = how >= UMIN && how <= SMAX;
    result.undefined = picks_one ? undefined_of_winner(how, a, b, bits) : undefined_bits(RULES[how], a, b, bits);
    if (result.undefined) result.origins = united(m, a.origins, b.origins);
    return result;
}
