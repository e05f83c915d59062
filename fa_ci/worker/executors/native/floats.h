/* Floats by their bits, and the formats that are narrower than fp32. A value of such a format is held as an fp32. */
#ifndef FA_CI_FLOATS_H
#define FA_CI_FLOATS_H

#include <math.h>

#include "basics.h"

#define REINTERPRET(name, Out, In)              \
    INLINED Out name(In value) {                \
        Out result;                             \
        memcpy(&result, &value, sizeof result); \
        return result;                          \
    }
REINTERPRET(bits_of_f32, u32, f32)
REINTERPRET(f32_of_bits, f32, u32)
REINTERPRET(bits_of_f64, u64, f64)
REINTERPRET(f64_of_bits, f64, u64)

/* These ignore a NaN, and take -0 as less than 0, as a GPU does. */
#define EXTREMES(F)                                                           \
    INLINED F larger_##F(F a, F b) {                                          \
        F plain = ((a > b) | (b != b)) ? a : b;                               \
        return a == b ? F##_of_bits(bits_of_##F(a) & bits_of_##F(b)) : plain; \
    }                                                                         \
    INLINED F smaller_##F(F a, F b) {                                         \
        F plain = ((a < b) | (b != b)) ? a : b;                               \
        return a == b ? F##_of_bits(bits_of_##F(a) | bits_of_##F(b)) : plain; \
    }
EXTREMES(f32)
EXTREMES(f64)

#define F32_SIGN 0x80000000u
#define F32_INFINITY 0x7F800000u
#define F32_NAN 0x7FC00000u

typedef enum {
    LIKE_IEEE,   /* the highest exponent holds the infinities and the NaNs */
    NAN_IS_ONES, /* no infinity */
    ALL_FINITE,
    NAN_IS_MINUS_ZERO, /* AMD's: no infinity, and one zero */
} Specials;

typedef struct {
    int width, mantissa, bias;
    f32 largest;
    Specials specials;
} Format;

#define FORMAT_f16 ((Format){16, 10, 15, 65504.0f, LIKE_IEEE})
#define FORMAT_f8E5M2 ((Format){8, 2, 15, 57344.0f, LIKE_IEEE})
#define FORMAT_f8E4M3FN ((Format){8, 3, 7, 448.0f, NAN_IS_ONES})
#define FORMAT_f8E4M3FNUZ ((Format){8, 3, 8, 240.0f, NAN_IS_MINUS_ZERO})
#define FORMAT_f8E5M2FNUZ ((Format){8, 2, 16, 57344.0f, NAN_IS_MINUS_ZERO})
#define FORMAT_f4E2M1 ((Format){4, 1, 1, 6.0f, ALL_FINITE})

INLINED f32 power_of_two(int exponent) { return f32_of_bits((u32)(exponent + 127) << 23); }

/* What is too large for an fp8 format becomes its largest value. */
INLINED f32 rounded(f32 value, Format format, bool towards_zero) {
    f32 size = fabsf(value), least_normal = power_of_two(1 - format.bias);
    f32 bounded = size < 2 * format.largest ? size : 2 * format.largest;
    f32 binade = f32_of_bits(bits_of_f32(bounded > least_normal ? bounded : least_normal) & F32_INFINITY);
    /* Beside this number, fp32 has room for just the bits that the format has. */
    f32 shifter = binade * power_of_two(23 - format.mantissa);
    f32 result = (bounded + shifter) - shifter;
    if (towards_zero) result -= result > bounded ? binade * power_of_two(-format.mantissa) : 0;
    bool overflows = towards_zero ? (format.specials == LIKE_IEEE) & (size == INFINITY) : format.width == 16;
    result = result > format.largest ? (overflows ? INFINITY : format.largest) : result;
    u32 sign = ((format.specials == NAN_IS_MINUS_ZERO) & (result == 0)) ? 0 : bits_of_f32(value) & F32_SIGN;
    return value != value ? f32_of_bits(0x7FFFFFFF) : f32_of_bits(bits_of_f32(result) | sign);
}

/* Packing undoes unpacking, whatever the bits are. */
INLINED f32 unpacked(u32 code, Format format) {
    u32 sign_bit = 1u << (format.width - 1), size = code & (sign_bit - 1);
    u32 shifted = size << (23 - format.mantissa), exponent = size >> format.mantissa;
    u32 normal = shifted + ((u32)(127 - format.bias) << 23);
    u32 subnormal = bits_of_f32((f32)(i32)size * power_of_two(1 - format.bias - format.mantissa));
    u32 bits = exponent ? normal : subnormal;
    if (format.specials == LIKE_IEEE)
        bits = exponent == (sign_bit - 1) >> format.mantissa ? shifted | F32_INFINITY : bits;
    if (format.specials == NAN_IS_ONES) bits = size == sign_bit - 1 ? F32_NAN : bits;
    if (format.specials == NAN_IS_MINUS_ZERO) bits = code == sign_bit ? F32_NAN : bits;
    return f32_of_bits(bits | (code & sign_bit) << (32 - format.width));
}

INLINED u32 packed(f32 value, Format format) {
    u32 sign_bit = 1u << (format.width - 1), bits = bits_of_f32(value) & ~F32_SIGN;
    f32 size = fabsf(value), least_normal = power_of_two(1 - format.bias);
    u32 normal = (bits - ((u32)(127 - format.bias) << 23)) >> (23 - format.mantissa);
    u32 subnormal = (u32)(i32)((size < least_normal ? size : 0) * power_of_two(format.bias - 1 + format.mantissa));
    u32 special = format.specials == LIKE_IEEE           ? (bits >> (23 - format.mantissa)) & (sign_bit - 1)
                  : format.specials == NAN_IS_MINUS_ZERO ? sign_bit
                                                         : sign_bit - 1;
    u32 code = (i32)bits >= (i32)F32_INFINITY ? special : size < least_normal ? subnormal : normal;
    return code | (bits_of_f32(value) & F32_SIGN) >> (32 - format.width);
}

/* bf16 is the upper half of fp32. */
INLINED f32 rounded_to_bf16(f32 value, bool towards_zero) {
    u32 bits = bits_of_f32(value);
    if (!towards_zero) bits += 0x7FFF + ((bits >> 16) & 1);
    return f32_of_bits(value != value ? 0x7FFF0000 : bits & 0xFFFF0000);
}

INLINED f32 cut_to_f32(f64 value) {
    f32 nearest = (f32)value;
    return f32_of_bits(bits_of_f32(nearest) - (fabs((f64)nearest) > fabs(value)));
}

/* Cut to fp32, and let the last bit say that something was lost. Rounding that again is as good as rounding once. */
INLINED f32 rounded_to_odd(f64 value) {
    f32 cut = cut_to_f32(value);
    return f32_of_bits(bits_of_f32(cut) | (((f64)cut != value) & (value == value)));
}

#endif
