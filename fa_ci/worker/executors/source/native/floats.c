/* Arithmetic on floats, and conversions. Each operation rounds once, and none flushes a subnormal number. */
#include "floats.h"

#include "elementwise.h"

#define FLOAT_OPERATIONS(F, suffix) \
    BINARY(add_##F, F, F, a + b)                          \
    BINARY(subtract_##F, F, F, a - b)                          \
    BINARY(multiply_##F, F, F, a * b)                          \
    BINARY(divide_##F, F, F, a / b)                          \
    BINARY(remainder_##F, F, F, fmod##suffix(a, b))                          \
    BINARY(minimum_##F, F, F, smaller_##F(a, b))                          \
    BINARY(maximum_##F, F, F, larger_##F(a, b))                          \
    BINARY(minimum_or_nan_##F, F, F, ((a != a) | (b != b)) ? a + b : smaller_##F(a, b))                          \
    BINARY(maximum_or_nan_##F, F, F, ((a != a) | (b != b)) ? a + b : larger_##F(a, b))                          \
    BINARY(equal_##F, i32, F, a == b)                          \
    BINARY(unequal_##F, i32, F, a != b)                          \
    BINARY(less_##F, i32, F, a < b)                          \
    BINARY(less_or_equal_##F, i32, F, a <= b)                          \
    TERNARY(multiply_add_##F, F, F, fma##suffix(a, b, c))                         \
    TERNARY(multiply_subtract_##F, F, F, fma##suffix(a, b, -c))                         \
    TERNARY(subtract_product_##F, F, F, fma##suffix(-a, b, c))                         \
    UNARY(negate_##F, F, F, -a)                           \
    UNARY(absolute_##F, F, F, fabs##suffix(a))                           \
    UNARY(floor_##F, F, F, floor##suffix(a))                           \
    UNARY(ceil_##F, F, F, ceil##suffix(a))                           \
    UNARY(trunc_##F, F, F, trunc##suffix(a))                           \
    UNARY(rint_##F, F, F, rint##suffix(a))                           \
    UNARY(sqrt_##F, F, F, sqrt##suffix(a))                           \
    UNARY(rsqrt_##F, F, F, 1 / sqrt((f64)a))                           \
    UNARY(i32_to_##F, F, i32, a)                           \
    UNARY(i64_to_##F, F, i64, a)                           \
    UNARY(u64_to_##F, F, u64, a)

FLOAT_OPERATIONS(f32, f)
FLOAT_OPERATIONS(f64, )

UNARY(f32_to_f64, f64, f32, a)
UNARY(f64_to_f32, f32, f64, a)
UNARY(f64_cut_to_f32, f32, f64, cut_to_f32(a))
UNARY(f64_to_odd_f32, f32, f64, rounded_to_odd(a))

/* Towards zero, with saturation, as on an H100. Triton leaves values that are out of range undefined. */
UNARY(f32_to_i32, i32, f32, a >= 0x1p31f ? INT32_MAX : (i32)(a > -0x1p31f ? a : a == a ? -0x1p31f : 0))
UNARY(f64_to_i32, i32, f64, a >= 0x1p31 ? INT32_MAX : (i32)(a > -0x1p31 ? a : a == a ? -0x1p31 : 0))
UNARY(f64_to_u32, u32, f64, a >= 0x1p32 ? UINT32_MAX : (u32)(a > 0 ? a : 0))
UNARY(f64_to_i64, i64, f64, a >= 0x1p63 ? INT64_MAX : (i64)(a > -0x1p63 ? a : a == a ? -0x1p63 : 0))
UNARY(f64_to_u64, u64, f64, a >= 0x1p64 ? UINT64_MAX : (u64)(a > 0 ? a : 0))

#define FORMAT_OPERATIONS(name) \
    UNARY(round_to_##name, f32, f32, rounded(a, FORMAT_##name, false))                       \
    UNARY(cut_to_##name, f32, f32, rounded(a, FORMAT_##name, true))                       \
    UNARY(pack_##name, u32, f32, packed(a, FORMAT_##name))                       \
    UNARY(unpack_##name, f32, u32, unpacked(a, FORMAT_##name))

FORMAT_OPERATIONS(f16)
FORMAT_OPERATIONS(f8E5M2)
FORMAT_OPERATIONS(f8E4M3FN)
FORMAT_OPERATIONS(f8E4M3FNUZ)
FORMAT_OPERATIONS(f8E5M2FNUZ)
FORMAT_OPERATIONS(f4E2M1)

UNARY(round_to_bf16, f32, f32, rounded_to_bf16(a, false))
UNARY(cut_to_bf16, f32, f32, rounded_to_bf16(a, true))
UNARY(pack_bf16, u32, u32, a >> 16)
UNARY(unpack_bf16, u32, u32, a << 16)

/* Tensor cores ignore the last 13 bits of fp32. They do not round. */
UNARY(cut_to_tf32, u32, u32, a & 0xFFFFE000)
