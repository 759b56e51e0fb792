// Images and texel buffers, of one mip level. Formats and samplers are known only at the dispatch.
#include "numbers.h"
#include "races.h"

// The literals. The operands are the image's region, three coordinates, and then the instruction's own.
typedef struct {
    u32 axes;     // of a sample: how many coordinates are filtered; the next, if there is one, picks a layer
    u32 gathered; // of a sample: the component that it gathers from four texels, or NONE
    u32 rounding; // of a write, to f16
    u32 access[];
} Form;

typedef struct {
    Scalar components[4];
} Texel;

static const Texture *texture_of(const Machine *m, u32 region) {
    return &m->textures[m->regions[region].binding.texture];
}

static bool is_integer(const Texture *t) { return t->encoding == UNSIGNED || t->encoding == SIGNED; }

static u64 largest_code(const Texture *t) { return low_bits(8 * t->channel_size - (t->encoding == SNORM)); }

static Scalar decoded(const Machine *m, const Texture *t, Scalar channel) {
    u32 bits = 8 * t->channel_size;
    if (bits == 32) return channel;
    if (t->encoding == FLOAT)
        channel.data = float_bits(widened(m->flushed & 2 ? flushed(channel.data, 2) : channel.data, F16));
    if (t->encoding == SIGNED) channel.data = (u32)sign_extended(channel.data, bits);
    if (t->encoding == UNORM) channel.data = float_bits((float)channel.data / largest_code(t));
    if (t->encoding == SNORM)
        channel.data = float_bits(fmaxf((float)sign_extended(channel.data, bits) / largest_code(t), -1));
    if (channel.undefined) channel.undefined = UINT32_MAX;
    return channel;
}

static Scalar encoded(Machine *m, const Instruction *i, const Texture *t, Scalar value) {
    u32 bits = 8 * t->channel_size;
    if (bits == 32) return value;
    if (value.undefined) value.undefined = UINT32_MAX;
    if (t->encoding == FLOAT) {
        value.data = narrowed(as_float(value.data), F16, ((const Form *)literals_of(i))->rounding, false);
        if (m->watched & 2 && is_denormal(value.data, 2)) note_denormal(m, i);
        if (m->flushed & 2) value.data = flushed(value.data, 2);
    } else if (!is_integer(t)) {
        value.data = (i32)rintf(fminf(fmaxf(as_float(value.data), -(t->encoding == SNORM)), 1) * largest_code(t));
    } else if (!value.undefined &&
               (t->encoding == SIGNED ? sign_extended(value.data, bits) != (i32)value.data : value.data >> bits)) {
        value = (Scalar){value.data, UINT32_MAX, origin(m, i->site, TEXEL_TOO_LARGE, 0)};
    }
    return value;
}

// The offset of a texel in its image, or -1. `at` ends with the mip level.
static i64 texel_offset(const Machine *m, u32 region, const u32 at[4]) {
    const Texture *t = texture_of(m, region);
    if (at[0] >= t->extent[0] || at[1] >= t->extent[1] || at[2] >= t->extent[2] || at[3]) return -1;
    u64 size = t->channels * t->channel_size,
        offset = (((u64)at[2] * t->extent[1] + at[1]) * t->extent[0] + at[0]) * size;
    return offset + size <= m->regions[region].binding.size ? (i64)offset : -1;
}

// Reports a texel outside the image, unless the host has made that harmless.
static i64 checked_offset(Machine *m, const Instruction *i, u32 region, u32 lane, bool writes) {
    u32 at[4];
    for (u32 n = 0; n < 4; n++) at[n] = lane_data(m, operands_of(i)[1 + n], lane);
    i64 offset = texel_offset(m, region, at);
    const Binding *binding = &m->regions[region].binding;
    Fault *fault = offset < 0 && !(binding->flags & (writes ? EXCUSES_ALL : EXCUSES_READS)) && !binding->count
                       ? fault_at(m, i, STRAY_TEXEL, lane, region, 0)
                       : NULL;
    if (fault) memcpy(fault->values, at, sizeof at);
    return offset;
}

static Texel swizzled(const Texture *t, Texel texel) {
    Scalar choices[6] = {[5] = {.data = is_integer(t) ? 1 : float_bits(1)}};
    for (u32 n = 0; n < 4; n++) choices[n] = n < t->channels ? texel.components[n] : choices[n == 3 ? 5 : 4];
    for (u32 n = 0; n < 4; n++) texel.components[n] = choices[t->swizzle[n]];
    return texel;
}

static Texel read_texel(Machine *m, const Instruction *i, u32 region, i64 offset, u32 lane) {
    const Texture *t = texture_of(m, region);
    Texel texel = {0};
    for (u32 n = 0; offset >= 0 && n < t->channels; n++) {
        Place place = place_in(m, region, offset + n * t->channel_size);
        track_lane(m, i, (const Access *)((const Form *)literals_of(i))->access, place, t->channel_size, lane, NULL);
        texel.components[n] = decoded(m, t, read_memory(m, i->site, place, t->channel_size));
    }
    return swizzled(t, texel);
}

static void require_operands(Machine *m, const Instruction *i, u32 count) {
    for (u32 n = 0; n < count; n++) require_defined(m, i, operands_of(i)[n]);
    start_results(m, i);
}

// The fifth operand of these three is the mip level.
static void image_read(Machine *m, const Instruction *i) {
    require_operands(m, i, 5);
    FOR_EACH_LANE (lane, m) {
        u32 region = region_number(m, operands_of(i)[0], lane);
        Texel texel = read_texel(m, i, region, checked_offset(m, i, region, lane, false), lane);
        for (u32 n = 0; n < 4; n++) write_lane(m, i->words[n], lane, texel.components[n]);
    }
}

static void image_write(Machine *m, const Instruction *i) {
    require_operands(m, i, 5);
    FOR_EACH_LANE (lane, m) {
        u32 region = region_number(m, operands_of(i)[0], lane);
        const Texture *t = texture_of(m, region);
        i64 offset = checked_offset(m, i, region, lane, true);
        for (u32 n = 0; offset >= 0 && n < t->channels; n++) {
            Place place = place_in(m, region, offset + n * t->channel_size);
            Scalar value = encoded(m, i, t, use_lane(m, i->site, operands_of(i)[5 + n], lane));
            track_lane(m, i, (const Access *)((const Form *)literals_of(i))->access, place, t->channel_size, lane,
                       &value);
            write_memory(m, i, place, t->channel_size, value);
        }
    }
}

// For an atomic: the texel's offset, which is negative if it is outside.
static void texel_address(Machine *m, const Instruction *i) {
    require_operands(m, i, 5);
    FOR_EACH_LANE (lane, m) {
        i64 offset = checked_offset(m, i, region_number(m, operands_of(i)[0], lane), lane, true);
        write_lane(m, i->words[0], lane, (Scalar){.data = offset < 0 ? (u32)INT32_MIN : offset / 4});
    }
}

static void image_size(Machine *m, const Instruction *i) {
    start_results(m, i);
    FOR_EACH_LANE (lane, m) {
        const Texture *t = texture_of(m, region_number(m, operands_of(i)[0], lane));
        for (u32 n = 0; n < 3; n++) write_lane(m, i->words[n], lane, (Scalar){.data = t->extent[n]});
    }
}

// A coordinate inside the image, or NONE for the border.
static u32 wrapped(i64 at, i64 size, AddressMode mode) {
    if (mode == REPEAT) at = (at % size + size) % size;
    if (mode == MIRRORED_REPEAT) at = (at % (2 * size) + 2 * size) % (2 * size);
    if (mode == MIRRORED_REPEAT && at >= size) at = 2 * size - 1 - at;
    if (mode == MIRROR_CLAMP_TO_EDGE && at < 0) at = -1 - at;
    if (at >= 0 && at < size) return at;
    return mode == CLAMP_TO_BORDER ? NONE : at < 0 ? 0 : size - 1;
}

// The texel that a sample starts at, and how far it lies towards the next along each axis.
typedef struct {
    u32 region, lane;
    const Texture *sampler;
    i64 start[3];
    float weights[3];
} Neighbourhood;

// `corner` has a bit for each axis along which to take the next texel.
static Texel corner_texel(Machine *m, const Instruction *i, const Neighbourhood *f, u32 corner) {
    const Texture *t = texture_of(m, f->region);
    u32 at[4] = {0}, axes = ((const Form *)literals_of(i))->axes;
    for (u32 n = 0; n < 3; n++)
        at[n] = wrapped(f->start[n] + (corner >> n & 1), larger(t->extent[n], 1),
                        n < axes ? f->sampler->address_modes[n] : CLAMP_TO_EDGE);
    i64 offset = texel_offset(m, f->region, at);
    if (offset >= 0) return read_texel(m, i, f->region, offset, f->lane);
    Texel border;
    for (u32 n = 0; n < 4; n++)
        border.components[n] =
            (Scalar){.data = is_integer(t) ? f->sampler->border[n] > 0 : float_bits(f->sampler->border[n])};
    return swizzled(t, border);
}

static Texel filtered(Machine *m, const Instruction *i, const Neighbourhood *f, u32 axes) {
    Texel sum = {0};
    for (u32 corner = 0; corner < 1u << axes; corner++) {
        float weight = 1;
        for (u32 n = 0; n < axes; n++) weight *= corner >> n & 1 ? f->weights[n] : 1 - f->weights[n];
        if (weight == 0) continue;
        Texel texel = corner_texel(m, i, f, corner);
        for (u32 n = 0; n < 4; n++) {
            texel.components[n].data = float_bits(weight * as_float(texel.components[n].data));
            sum.components[n] = combined(m, FADD, sum.components[n], texel.components[n], 32);
        }
    }
    return sum;
}

// After the coordinates come the sampler's region and three offsets.
static Texel sampled(Machine *m, const Instruction *i, u32 lane) {
    const Form *form = (const Form *)literals_of(i);
    const u32 *regs = operands_of(i);
    Neighbourhood f = {region_number(m, regs[0], lane), lane, texture_of(m, region_number(m, regs[4], lane)), {0}, {0}};
    const Texture *t = texture_of(m, f.region);
    bool is_linear = f.sampler->is_linear && !is_integer(t);
    if (!t->channels && !m->regions[f.region].binding.count) fault_at(m, i, STRAY_TEXEL, lane, f.region, 0);
    for (u32 n = 0; n < 3; n++) {
        float x = as_float(lane_data(m, regs[1 + n], lane));
        if (n >= form->axes)
            x = rintf(x);
        else
            x = x * (f.sampler->is_normalized ? t->extent[n] : 1) - (is_linear || form->gathered != NONE ? 0.5f : 0);
        x = fminf(fmaxf(x, -0x1p24f), 0x1p24f);
        f.start[n] = (i64)floorf(x) + (i32)lane_data(m, regs[5 + n], lane);
        f.weights[n] = x - floorf(x);
    }
    if (form->gathered == NONE) return is_linear ? filtered(m, i, &f, form->axes) : corner_texel(m, i, &f, 0);
    static const u32 GATHERED_CORNERS[4] = {2, 3, 1, 0};
    Texel texel;
    for (u32 n = 0; n < 4; n++)
        texel.components[n] = corner_texel(m, i, &f, GATHERED_CORNERS[n]).components[form->gathered % 4];
    return texel;
}

static void image_sample(Machine *m, const Instruction *i) {
    require_operands(m, i, 8);
    FOR_EACH_LANE (lane, m) {
        Texel texel = sampled(m, i, lane);
        for (u32 n = 0; n < 4; n++) write_lane(m, i->words[n], lane, texel.components[n]);
    }
}

const Operation image_operations[] = {
    {"image_read", image_read, 5}, {"image_write", image_write, 9},   {"texel_address", texel_address, 5},
    {"image_size", image_size, 1}, {"image_sample", image_sample, 8}, {0},
};
