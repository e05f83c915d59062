/* Matrix instructions: CDNA's MFMA and RDNA's WMMA.
 *
 * All of them multiply square tiles, and lay them out by one rule. The lanes form groups of `side`. A lane holds one
 * row of A and one column of B, and its group decides which block and which stretch of their depth. It holds one column
 * of the result, whose rows are dealt out to the groups in runs of `run`.
 */
#include "elements.h"
#include "runtime.h"

enum { MOST_SIDE = 32, MOST_DEPTH = 256, ROOM_FOR_SUMS = 128 };

/* `matrices.py` mirrors this. A lane's data are its sums, then from ROOM_FOR_SUMS its values of A, then those of B. */
typedef struct {
    u32 side, blocks, run;
    u32 values; /* of A in one lane, and of B */
    Element a, b;
    u32 has_two_copies;        /* RDNA 3: the two halves of the wave must hold the same operands */
    u32 sharing, shared_block; /* 2^sharing blocks take their A from one of them */
} Product;

typedef f32 Eight __attribute__((vector_size(32), aligned(4)));

INLINED u32 size_of(Element element) { return element == F64 ? 8 : element >= I8 ? 1 : element >= F32 ? 4 : 2; }
INLINED bool is_integer(Element element) { return element == I8 || element == U8; }
INLINED char *data_of(const Lane *holder) { return (char *)holder->operands[1]; }

INLINED void widen(f32 *restrict to, const void *restrict from, Element element, u64 count) {
    const uint8_t *bytes = from;
    const uint16_t *halves = from;
    const u32 *words = from;
#define EACH(expression)                                  \
    for (u64 k = 0; k < count; k++) to[k] = (expression); \
    break
    switch (element) {
        case F16: EACH(unpacked(halves[k], FORMAT_f16));
        case BF16: EACH(f32_of_bits((u32)halves[k] << 16));
        case XF32: EACH(f32_of_bits(words[k] & 0xFFFFE000));
        case I8: EACH((int8_t)bytes[k]);
        case U8: EACH(bytes[k]);
        case E4M3: EACH(unpacked(bytes[k], FORMAT_f8E4M3FN));
        case E5M2: EACH(unpacked(bytes[k], FORMAT_f8E5M2));
        case E4M3_FNUZ: EACH(unpacked(bytes[k], FORMAT_f8E4M3FNUZ));
        case E5M2_FNUZ: EACH(unpacked(bytes[k], FORMAT_f8E5M2FNUZ));
        default: EACH(f32_of_bits(words[k]));
    }
}

static f64 value_at(const char *values, Element element, u32 position) {
    if (element == F64) return ((const f64 *)values)[position];
    f32 value;
    widen(&value, values + position * size_of(element), element, 1);
    return value;
}

INLINED u32 group_of_row(const Product *product, u32 groups, u32 row) { return row / product->run % groups; }
INLINED u32 register_of_row(const Product *product, u32 groups, u32 row) {
    return row / (product->run * groups) * product->run + row % product->run;
}

/* For several small blocks, and for fp64. Both are rare. */
static void multiply_plainly(Lane *lanes, const Product *product) {
    u32 side = product->side, groups = (u32)launch->lanes / side, others = (1u << product->sharing) - 1;
    for (u32 row = 0; row < product->blocks * side; row++) {
        u32 block = row / side, block_of_a = (block & ~others) | (product->shared_block & others);
        for (u32 column = 0; column < side; column++) {
            f64 sum = 0;
            for (u32 group = 0; group < groups; group += product->blocks) {
                const char *a = data_of(&lanes[(group + block_of_a) * side + row % side]) + ROOM_FOR_SUMS;
                const char *b = data_of(&lanes[(group + block) * side + column]) + ROOM_FOR_SUMS;
                b += product->values * size_of(product->a);
                for (u32 k = 0; k < product->values; k++)
                    sum += value_at(a, product->a, k) * value_at(b, product->b, k);
            }
            void *sums = data_of(&lanes[group_of_row(product, groups, row) * side + column]);
            u32 at = register_of_row(product, groups, row);
            if (product->a == F64)
                ((f64 *)sums)[at] += sum;
            else if (is_integer(product->a))
                ((i32 *)sums)[at] += (i32)sum;
            else
                ((f32 *)sums)[at] += (f32)sum;
        }
    }
}

/* Up to MOST_DEPTH products of 8-bit integers have an exact sum in fp32. */
INLINED void add_to_sums(void *restrict sums, const f32 *restrict more, u32 count, bool are_integers) {
    if (are_integers)
        for (u32 at = 0; at < count; at++) ((i32 *)sums)[at] += (i32)more[at];
    else
        for (u32 at = 0; at < count; at++) ((f32 *)sums)[at] += more[at];
}

INLINED void multiply_one_block(Lane *lanes, const Product *product, u32 side, u32 groups) {
    /* The rows of A are sorted here by who holds their sums, so that each lane's results come out side by side. */
    static _Alignas(64) f32 a[MOST_DEPTH * MOST_SIDE], b[MOST_SIDE][MOST_DEPTH + 16], row_of_a[MOST_DEPTH];
    u32 values = product->values, stretches = product->has_two_copies ? 1 : groups, in_a_lane = side / groups;
    for (u32 row = 0; row < side; row++) {
        u32 sorted = group_of_row(product, groups, row) * in_a_lane + register_of_row(product, groups, row);
        for (u32 stretch = 0; stretch < stretches; stretch++) {
            const char *held = data_of(&lanes[stretch * side + row]) + ROOM_FOR_SUMS;
            widen(row_of_a + stretch * values, held, product->a, values);
            widen(b[row] + stretch * values, held + values * size_of(product->a), product->b, values);
        }
        for (u64 k = 0; k < stretches * values; k++) a[k * side + sorted] = row_of_a[k];
    }
    u32 eights = side / 8, at_once = 8 / eights; /* eight sums of eight are as many as a CPU can keep busy */
    for (u32 first = 0; first < side; first += at_once) {
        Eight sums[8] = {0};
        for (u64 k = 0; k < stretches * values; k++) {
#pragma GCC unroll 8
            for (u32 each = 0; each < 8; each++)
                sums[each] += ((const Eight *)(a + k * side))[each % eights] * b[first + each / eights][k];
        }
        f32 columns[64];
        memcpy(columns, sums, sizeof columns);
        for (u32 column = 0; column < at_once; column++)
            for (u32 group = 0; group < groups; group++)
                add_to_sums(data_of(&lanes[group * side + first + column]), columns + column * side + group * in_a_lane,
                            in_a_lane, is_integer(product->a));
    }
}

static bool halves_differ(const Lane *lanes, const Product *product) {
    size_t size = product->values * (size_of(product->a) + size_of(product->b));
    for (int each = 0; each < 16; each++)
        if (memcmp(data_of(&lanes[each]) + ROOM_FOR_SUMS, data_of(&lanes[each + 16]) + ROOM_FOR_SUMS, size))
            return true;
    return false;
}

static void multiply(Lane *lanes, u64 active) {
    const Product *product = (const Product *)lane->operands[0];
    if (active != all_lanes() || (product->has_two_copies && halves_differ(lanes, product)))
        end_launch(UNKNOWN_INSTRUCTION, site_of_operation()); /* the manuals do not say what it then does */
    else if (product->blocks > 1 || product->a == F64)
        multiply_plainly(lanes, product);
    else if (product->side == 32)
        multiply_one_block(lanes, product, 32, 2);
    else if (launch->lanes == 64)
        multiply_one_block(lanes, product, 16, 4);
    else
        multiply_one_block(lanes, product, 16, 2);
}

EXPORTED void gpu_multiply(u32 site, const Product *product, void *data) {
    lane->operands[0] = (u64)product;
    lane->operands[1] = (u64)data;
    meet(site, multiply);
}
