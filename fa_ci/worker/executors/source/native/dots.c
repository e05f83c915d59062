/* Matrix products: result = FIRST @ SECOND + THIRD.
 *
 * The depth is `option[0]`, along which FIRST has the stride `option[1]` and SECOND `option[2]`. Each sum starts
 * from THIRD and takes its products in order, so it does not depend on how a kernel cuts the depth into tiles.
 */
#include "machine.h"

#if defined(__AVX512F__)
enum { VECTOR_BYTES = 64 };
#elif defined(__AVX__)
enum { VECTOR_BYTES = 32 };
#else
enum { VECTOR_BYTES = 16 };
#endif

/* A block of the result is two vectors wide, and stays in registers while the whole depth goes by. */
#define DOT(name, Type)                                                                                           \
    typedef Type name##_vector __attribute__((vector_size(VECTOR_BYTES), aligned(4)));                            \
    enum { name##_LANES = VECTOR_BYTES / sizeof(Type), name##_WIDTH = 2 * name##_LANES };                         \
                                                                                                                  \
    /* Copy some columns of SECOND side by side, with zeros where it has too few. */                              \
    static void name##_pack(Machine *m, const Instruction *i, Type *restrict panel, i64 first, i64 count) {       \
        i64 depth = i->option[0], down = i->option[2], across = i->columns.stride[SECOND];                        \
        const Type *in = LANES(Type, SECOND) + first * across;                                                    \
        if (count == name##_WIDTH && across == 1) {                                                               \
            for (i64 k = 0; k < depth; k++) memcpy(panel + k * name##_WIDTH, in + k * down, 2 * VECTOR_BYTES);    \
            return;                                                                                               \
        }                                                                                                         \
        if (count < name##_WIDTH) memset(panel, 0, (size_t)depth * 2 * VECTOR_BYTES);                             \
        for (i64 column = 0; column < count; column++)                                                            \
            for (i64 k = 0; k < depth; k++) panel[k * name##_WIDTH + column] = in[k * down + column * across];    \
    }                                                                                                             \
                                                                                                                  \
    INLINED void name##_block(Machine *m, const Instruction *i, const Type *panel, i64 row, i64 first, i64 count, \
                              int height) {                                                                       \
        name##_vector left[6], right[6];                                                                          \
        Type line[name##_WIDTH] = {0};                                                                            \
        i64 across = i->columns.stride[THIRD];                                                                    \
        bool is_whole = count == name##_WIDTH;                                                                    \
        for (int r = 0; r < height; r++) {                                                                        \
            const Type *start = ROW(Type, THIRD, row + r) + first * across;                                       \
            if (is_whole && !across) {                                                                            \
                left[r] = right[r] = *start - (name##_vector){0};                                                 \
                continue;                                                                                         \
            }                                                                                                     \
            if (!is_whole || across != 1) {                                                                       \
                for (i64 column = 0; column < count; column++) line[column] = start[column * across];             \
                start = line;                                                                                     \
            }                                                                                                     \
            left[r] = *(const name##_vector *)start;                                                              \
            right[r] = *(const name##_vector *)(start + name##_LANES);                                            \
        }                                                                                                         \
        const Type *a = ROW(Type, FIRST, row);                                                                    \
        i64 down = i->rows.stride[FIRST], along = i->option[1];                                                   \
        for (i64 k = i->option[0]; k > 0; k--, a += along, panel += name##_WIDTH) {                               \
            name##_vector b_left = *(const name##_vector *)panel,                                                 \
                          b_right = *(const name##_vector *)(panel + name##_LANES);                               \
            for (int r = 0; r < height; r++) {                                                                    \
                left[r] += a[r * down] * b_left;                                                                  \
                right[r] += a[r * down] * b_right;                                                                \
            }                                                                                                     \
        }                                                                                                         \
        for (int r = 0; r < height; r++) {                                                                        \
            Type *out = ROW(Type, RESULT, row + r) + first, *to = is_whole ? out : line;                          \
            *(name##_vector *)to = left[r];                                                                       \
            *(name##_vector *)(to + name##_LANES) = right[r];                                                     \
            if (!is_whole) memcpy(out, line, (size_t)count * sizeof(Type));                                       \
        }                                                                                                         \
    }                                                                                                             \
                                                                                                                  \
    OPERATION(name) {                                                                                             \
        i64 rows = i->rows.size, columns = i->columns.size;                                                       \
        Type *panel = scratch(m, i->option[0] * 2 * VECTOR_BYTES);                                                \
        for (i64 first = 0; first < columns; first += name##_WIDTH) {                                             \
            i64 count = columns - first < name##_WIDTH ? columns - first : name##_WIDTH, row = 0;                 \
            name##_pack(m, i, panel, first, count);                                                               \
            for (; rows - row >= 6 && rows - row != 8; row += 6) name##_block(m, i, panel, row, first, count, 6); \
            for (; rows - row >= 4; row += 4) name##_block(m, i, panel, row, first, count, 4);                    \
            for (; row < rows; row++) name##_block(m, i, panel, row, first, count, 1);                            \
        }                                                                                                         \
        return GO_ON;                                                                                             \
    }

DOT(dot_f32, f32)
DOT(dot_f64, f64)
DOT(dot_i32, u32)

static uint8_t any_of(const uint8_t *taints, i64 count, i64 stride) {
    uint8_t found = 0;
    for (i64 k = 0; k < count; k++) found = found > taints[k * stride] ? found : taints[k * stride];
    return found;
}

OPERATION(follow_dot) {
    i64 columns = i->columns.size, depth = i->option[0];
    uint8_t *of_columns = scratch(m, columns);
    for (i64 column = 0; column < columns; column++)
        of_columns[column] = any_of(TAINTS(SECOND, 0) + column * i->columns.stride[SECOND], depth, i->option[2]);
    for (i64 row = 0; row < i->rows.size; row++) {
        uint8_t of_row = any_of(TAINTS(FIRST, row), depth, i->option[1]), *out = TAINTS(RESULT, row);
        const uint8_t *start = TAINTS(THIRD, row);
        for (i64 column = 0; column < columns; column++)
            out[column] = of_row               ? of_row
                          : of_columns[column] ? of_columns[column]
                                               : start[column * i->columns.stride[THIRD]];
    }
    return GO_ON;
}
