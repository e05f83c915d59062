/* Operations that move lanes. Their operands can have any strides. */
#include "machine.h"

enum { BLOCK = 16 }; /* rows that a transposing copy writes together, so that it uses all of each line that it reads */

#define COPY(name, type, rows_of)                                                                            \
    OPERATION(name) {                                                                                        \
        i64 rows = i->rows.size, columns = i->columns.size;                                                  \
        i64 out_step = i->columns.stride[RESULT], step = i->columns.stride[FIRST];                           \
        if (out_step == 1 && step <= 1) {                                                                    \
            for (i64 row = 0; row < rows; row++) {                                                           \
                type *restrict out = rows_of(type, RESULT, row);                                             \
                const type *in = rows_of(type, FIRST, row), only = *in;                                      \
                if (step && columns > 1)                                                                     \
                    memcpy(out, in, (size_t)columns * sizeof(type));                                         \
                else                                                                                         \
                    for (i64 column = 0; column < columns; column++) out[column] = only;                     \
            }                                                                                                \
            return GO_ON;                                                                                    \
        }                                                                                                    \
        for (i64 first = 0; first < columns; first += BLOCK) {                                               \
            i64 end = first + BLOCK < columns ? first + BLOCK : columns;                                     \
            for (i64 row = 0; row < rows; row++) {                                                           \
                type *restrict out = rows_of(type, RESULT, row);                                             \
                const type *in = rows_of(type, FIRST, row);                                                  \
                for (i64 column = first; column < end; column++) out[column * out_step] = in[column * step]; \
            }                                                                                                \
        }                                                                                                    \
        return GO_ON;                                                                                        \
    }

#define TAINT_ROW(type, operand, row) TAINTS(operand, row)
COPY(copy_narrow, u32, ROW)
COPY(copy_wide, u64, ROW)
COPY(follow_copy, uint8_t, TAINT_ROW)

/* An index is a lane of the table, which has `option[0]` of them. A wild one is taken for the first. */
INLINED i64 index_at(Machine *m, const Instruction *i, i64 lane) {
    u32 index = LANES(u32, SECOND)[lane];
    return index < i->option[0] ? index : 0;
}

#define INDEXING(width, type)                                                     \
    OPERATION(gather_##width) {                                                   \
        for (i64 lane = 0; lane < i->columns.size; lane++)                        \
            LANES(type, RESULT)[lane] = LANES(type, FIRST)[index_at(m, i, lane)]; \
        return GO_ON;                                                             \
    }                                                                             \
    OPERATION(put_##width) {                                                      \
        LANES(type, RESULT)[index_at(m, i, 0)] = *LANES(type, FIRST);             \
        return GO_ON;                                                             \
    }

INDEXING(narrow, u32)
INDEXING(wide, u64)

OPERATION(follow_gather) {
    for (i64 lane = 0; lane < i->columns.size; lane++) {
        uint8_t of_index = TAINTS(SECOND, 0)[lane];
        TAINTS(RESULT, 0)[lane] = of_index ? of_index : TAINTS(FIRST, 0)[index_at(m, i, lane)];
    }
    return GO_ON;
}

OPERATION(follow_put) {
    TAINTS(RESULT, 0)[index_at(m, i, 0)] = *TAINTS(FIRST, 0);
    return GO_ON;
}

/* There are `option[0]` bins, and a value that fits none is not counted. */
OPERATION(histogram) {
    memset(LANES(i32, RESULT), 0, (size_t)i->option[0] * sizeof(i32));
    for (i64 lane = 0; lane < i->columns.size; lane++) {
        u32 value = LANES(u32, FIRST)[lane];
        if (value < i->option[0]) LANES(i32, RESULT)[value]++;
    }
    return GO_ON;
}
