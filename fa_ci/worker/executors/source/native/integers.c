/* Arithmetic on integers. It wraps around, and nothing traps. Narrower types are held in 32 bits. */
#include "elementwise.h"

/* A shift by the whole width or more moves every bit out, as on a GPU. A division by zero gives 0. */
#define INTEGER_OPERATIONS(S, U, bits) \
    BINARY(add_##S, U, U, a + b)                             \
    BINARY(subtract_##S, U, U, a - b)                             \
    BINARY(multiply_##S, U, U, a * b)                             \
    BINARY(and_##S, U, U, a & b)                             \
    BINARY(or_##S, U, U, a | b)                             \
    BINARY(xor_##S, U, U, a ^ b)                             \
    BINARY(shift_left_##S, U, U, b < bits ? a << (b & (bits - 1)) : 0)                             \
    BINARY(shift_right_##S, S, S, a >> ((U)b < bits ? b : bits - 1))                             \
    BINARY(shift_right_unsigned_##S, U, U, b < bits ? a >> (b & (bits - 1)) : 0)                             \
    BINARY(divide_unsigned_##S, U, U, b ? a / b : 0)                             \
    BINARY(remainder_unsigned_##S, U, U, b ? a % b : 0)                             \
    BINARY(remainder_##S, S, S, b == 0 || b == -1 ? 0 : a % b)                             \
    BINARY(divide_##S, U, S, b == 0 ? 0 : b == -1 ? -(U)a : (U)(a / b))                             \
    BINARY(minimum_##S, S, S, a < b ? a : b)                             \
    BINARY(maximum_##S, S, S, a > b ? a : b)                             \
    BINARY(minimum_unsigned_##S, U, U, a < b ? a : b)                             \
    BINARY(maximum_unsigned_##S, U, U, a > b ? a : b)                             \
    BINARY(equal_##S, i32, S, a == b)                             \
    BINARY(unequal_##S, i32, S, a != b)                             \
    BINARY(less_##S, i32, S, a < b)                             \
    BINARY(less_or_equal_##S, i32, S, a <= b)                             \
    BINARY(less_unsigned_##S, i32, U, a < b)                             \
    BINARY(less_or_equal_unsigned_##S, i32, U, a <= b)                             \
    UNARY(absolute_##S, U, S, a < 0 ? -(U)a : (U)a)

INTEGER_OPERATIONS(i32, u32, 32)
INTEGER_OPERATIONS(i64, u64, 64)

static u64 reversed(u64 bits) {
    bits = (bits >> 1 & 0x5555555555555555ull) | (bits & 0x5555555555555555ull) << 1;
    bits = (bits >> 2 & 0x3333333333333333ull) | (bits & 0x3333333333333333ull) << 2;
    return __builtin_bswap64((bits >> 4 & 0x0F0F0F0F0F0F0F0Full) | (bits & 0x0F0F0F0F0F0F0F0Full) << 4);
}

UNARY(reverse_bits_i32, u32, u32, reversed(a) >> 32)
UNARY(reverse_bits_i64, u64, u64, reversed(a))
UNARY(count_ones_i32, i32, u32, __builtin_popcount(a))
UNARY(count_ones_i64, i32, u64, __builtin_popcountll(a))
UNARY(count_leading_zeros_i32, i32, u32, a ? __builtin_clz(a) : 32)
UNARY(count_leading_zeros_i64, i32, u64, a ? __builtin_clzll(a) : 64)

BINARY(multiply_high_unsigned_i32, u32, u32, ((u64)a * b) >> 32)
BINARY(multiply_high_unsigned_i64, u64, u64, ((unsigned __int128)a * b) >> 64)

/* Floats are selected by their bits too. */
TERNARY(select_narrow, u32, i32, a ? b : c)
TERNARY(select_wide, u64, i32, a ? b : c)

UNARY(wrap_to_8_bits, i32, i32, (int8_t)a)
UNARY(wrap_to_16_bits, i32, i32, (int16_t)a)
UNARY(i64_to_i32, i32, i64, a)
UNARY(i32_to_i64, i64, i32, a)
UNARY(u32_to_i64, i64, u32, a)

/* Addresses move by steps of `option[0]` bytes. */
#define ADVANCE(name, Step)                                                                     \
    OPERATION(name) {                                                                           \
        i64 size = i->option[0], columns = i->columns.size;                                     \
        i64 base_stride = i->columns.stride[FIRST], step_stride = i->columns.stride[SECOND];    \
        for (i64 row = 0; row < i->rows.size; row++) {                                          \
            i64 *restrict out = ROW(i64, RESULT, row);                                          \
            const i64 *bases = ROW(i64, FIRST, row);                                            \
            const Step *steps = ROW(Step, SECOND, row);                                         \
            for (i64 column = 0; column < columns; column++)                                    \
                out[column] = bases[column * base_stride] + steps[column * step_stride] * size; \
        }                                                                                       \
        return GO_ON;                                                                           \
    }

ADVANCE(advance_by_i32, i32)
ADVANCE(advance_by_i64, i64)
