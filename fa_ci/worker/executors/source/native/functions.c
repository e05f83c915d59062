/* Math functions. Those that kernels spend their time in are written out for fp32, so that they vectorise. They are
 * within 2 roundings of the exact value, which is closer than a GPU's. The others come from the C library. */
#include "elementwise.h"
#include "floats.h"

#define LN_2 0.693147180559945309f
#define LOG2_E 1.44269504088896341f
/* Adding this number rounds to a whole one, which is then in the lowest bits. */
#define WHOLE_SHIFTER 0x1.8p23f

/* e^x - 1 by its Taylor series, for |x| <= ln(2) / 2. */
INLINED f32 small_expm1(f32 x) {
    f32 sum = fmaf(x, 1.0f / 5040, 1.0f / 720);
    sum = fmaf(sum, x, 1.0f / 120);
    sum = fmaf(sum, x, 1.0f / 24);
    sum = fmaf(sum, x, 1.0f / 6);
    sum = fmaf(sum, x, 1.0f / 2);
    return fmaf(sum * x, x, x);
}

INLINED i32 whole_in(f32 shifted) { return (i32)(bits_of_f32(shifted) - bits_of_f32(WHOLE_SHIFTER)); }

/* In two steps, since a single power of two cannot reach the subnormal numbers or infinity. */
INLINED f32 scaled(f32 value, i32 exponent) {
    return value * power_of_two(exponent >> 1) * power_of_two(exponent - (exponent >> 1));
}

/* x - whole * ln(2), with the constant in two parts. */
INLINED f32 reduced(f32 x, f32 whole) { return fmaf(whole, 1.904654299957768e-9f, fmaf(whole, -LN_2, x)); }

/* A masked score of -inf is common, and an underflow is slow on many CPUs. So such lanes are kept out of the sum. */
INLINED f32 exp_of(f32 x) {
    bool is_zero = x < -104;
    f32 bounded = is_zero ? 0 : x > 89 ? 89 : x;
    f32 shifted = fmaf(bounded, LOG2_E, WHOLE_SHIFTER);
    f32 result = scaled(1 + small_expm1(reduced(bounded, shifted - WHOLE_SHIFTER)), whole_in(shifted));
    return is_zero ? 0 : result;
}

INLINED f32 exp2_of(f32 x, f32 least) {
    bool is_zero = x < least;
    f32 bounded = is_zero ? 0 : x > 129 ? 129 : x;
    f32 shifted = bounded + WHOLE_SHIFTER;
    f32 result = scaled(1 + small_expm1((bounded - (shifted - WHOLE_SHIFTER)) * LN_2), whole_in(shifted));
    return is_zero ? 0 : result;
}

/* tanh(x) = t / (t + 2), where t = e^2x - 1. */
INLINED f32 tanh_of(f32 x) {
    f32 twice = fabsf(x) > 10 ? 20 : 2 * fabsf(x);
    f32 shifted = fmaf(twice, LOG2_E, WHOLE_SHIFTER), power = power_of_two(whole_in(shifted));
    f32 t = fmaf(power, small_expm1(reduced(twice, shifted - WHOLE_SHIFTER)), power - 1);
    return copysignf(t / (t + 2), x);
}

/* With x = 2^exponent * y and y near 1, the result is exponent * `of_two` + ln(y) * `of_e`. */
INLINED f32 logarithm(f32 x, f32 of_two, f32 of_e) {
    bool is_subnormal = x < 0x1p-126f;
    u32 bits = bits_of_f32(is_subnormal ? x * 0x1p23f : x);
    i32 exponent = (i32)(bits - bits_of_f32(0.70710678f)) >> 23;
    f32 f = f32_of_bits(bits - ((u32)exponent << 23)) - 1;
    /* ln(1 + f) = 2 atanh(s) = 2s + 2s^3/3 + ..., and 2s = f - sf. */
    f32 s = f / (2 + f), square = s * s;
    f32 tail = square * fmaf(fmaf(fmaf(square, 2.0f / 9, 2.0f / 7), square, 2.0f / 5), square, 2.0f / 3);
    f32 result = fmaf((f32)(exponent - (is_subnormal ? 23 : 0)), of_two, fmaf(-s, f - tail, f) * of_e);
    f32 special = x == 0 ? -INFINITY : x < 0 ? NAN : x;
    return ((x > 0) & (x < INFINITY)) ? result : special;
}

UNARY(exp_f32, f32, f32, exp_of(a))
UNARY(exp2_f32, f32, f32, exp2_of(a, -151))
UNARY(flushed_exp2_f32, f32, f32, exp2_of(a, -126))
UNARY(tanh_f32, f32, f32, tanh_of(a))
UNARY(log_f32, f32, f32, logarithm(a, LN_2, 1))
UNARY(log2_f32, f32, f32, logarithm(a, 1, LOG2_E))

UNARY(exp_f64, f64, f64, exp(a))
UNARY(exp2_f64, f64, f64, exp2(a))
UNARY(tanh_f64, f64, f64, tanh(a))
UNARY(log_f64, f64, f64, log(a))
UNARY(log2_f64, f64, f64, log2(a))

#define FROM_THE_C_LIBRARY(name) \
    UNARY(name##_f32, f32, f32, name##f(a))                        \
    UNARY(name##_f64, f64, f64, name(a))

FROM_THE_C_LIBRARY(sin)
FROM_THE_C_LIBRARY(cos)
FROM_THE_C_LIBRARY(erf)
FROM_THE_C_LIBRARY(log1p)
FROM_THE_C_LIBRARY(expm1)
FROM_THE_C_LIBRARY(round)
BINARY(pow_f32, f32, f32, powf(a, b))
BINARY(pow_f64, f64, f64, pow(a, b))
