/* The commonest reductions and scans. Others are put together from elementwise operations.
 *
 * The operand is dense, with the shape [rows, option[0], columns], and its middle axis is combined. fp32 is summed in
 * fp64, because a sum in a row would be less exact than a GPU's tree.
 */
#include "floats.h"
#include "machine.h"

enum { PARTS = 16, STRIP = 64 };

#define REDUCTION(name, Type, Sum, combine)                                                                         \
    INLINED Type name##_of_line(const Type *in, i64 length) {                                                       \
        Sum parts[PARTS];                                                                                           \
        if (length < PARTS) {                                                                                       \
            parts[0] = in[0];                                                                                       \
            for (i64 at = 1; at < length; at++) parts[0] = combine(parts[0], in[at]);                               \
            return (Type)parts[0];                                                                                  \
        }                                                                                                           \
        for (int part = 0; part < PARTS; part++) parts[part] = in[part];                                            \
        for (i64 at = PARTS; at < length; at += PARTS)                                                              \
            AS_A_VECTOR for (int part = 0; part < PARTS; part++) parts[part] = combine(parts[part], in[at + part]); \
        AS_A_VECTOR for (int part = 0; part < 8; part++) parts[part] = combine(parts[part], parts[part + 8]);       \
        AS_A_VECTOR for (int part = 0; part < 4; part++) parts[part] = combine(parts[part], parts[part + 4]);       \
        return (Type)combine(combine(parts[0], parts[2]), combine(parts[1], parts[3]));                             \
    }                                                                                                               \
    OPERATION(name) {                                                                                               \
        i64 length = i->option[0], columns = i->columns.size;                                                       \
        for (i64 row = 0; row < i->rows.size; row++) {                                                              \
            const Type *in = ROW(Type, FIRST, row);                                                                 \
            Type *out = ROW(Type, RESULT, row);                                                                     \
            if (columns == 1)                                                                                       \
                *out = name##_of_line(in, length);                                                                  \
            else                                                                                                    \
                for (i64 first = 0; first < columns; first += STRIP) {                                              \
                    i64 count = columns < STRIP ? columns : STRIP;                                                  \
                    Sum sums[STRIP];                                                                                \
                    for (i64 k = 0; k < count; k++) sums[k] = in[first + k];                                        \
                    for (i64 at = 1; at < length; at++)                                                             \
                        for (i64 k = 0; k < count; k++) sums[k] = combine(sums[k], in[at * columns + first + k]);   \
                    for (i64 k = 0; k < count; k++) out[first + k] = (Type)sums[k];                                 \
                }                                                                                                   \
        }                                                                                                           \
        return GO_ON;                                                                                               \
    }

/* With `option[1]`, it runs from the end. */
#define SCAN(name, Type, Sum, combine, lanes)                                                            \
    OPERATION(name) {                                                                                    \
        i64 length = i->option[0], columns = i->columns.size;                                            \
        i64 start = i->option[1] ? (length - 1) * columns : 0, step = i->option[1] ? -columns : columns; \
        for (i64 row = 0; row < i->rows.size; row++) {                                                   \
            for (i64 first = 0; first < columns; first += STRIP) {                                       \
                const Type *in = lanes(Type, FIRST, row) + start + first;                                \
                Type *restrict out = lanes(Type, RESULT, row) + start + first;                           \
                i64 count = columns < STRIP ? columns : STRIP;                                           \
                Sum sums[STRIP];                                                                         \
                for (i64 k = 0; k < count; k++) sums[k] = out[k] = in[k];                                \
                for (i64 at = 1; at < length; at++)                                                      \
                    for (i64 k = 0; k < count; k++)                                                      \
                        out[at * step + k] = (Type)(sums[k] = combine(sums[k], in[at * step + k]));      \
            }                                                                                            \
        }                                                                                                \
        return GO_ON;                                                                                    \
    }

/* Unrolled first, such a short loop would be left in scalars. */
#define AS_A_VECTOR _Pragma("GCC unroll 1")
#define SUM(a, b) ((a) + (b))
#define LARGER(a, b) ((a) > (b) ? (a) : (b))
#define SMALLER(a, b) ((a) < (b) ? (a) : (b))

REDUCTION(reduce_add_f32, f32, f64, SUM)
REDUCTION(reduce_add_f64, f64, f64, SUM)
REDUCTION(reduce_add_i32, u32, u32, SUM)
REDUCTION(reduce_maximum_f32, f32, f32, larger_f32)
REDUCTION(reduce_minimum_f32, f32, f32, smaller_f32)
REDUCTION(reduce_maximum_i32, i32, i32, LARGER)
REDUCTION(reduce_minimum_i32, i32, i32, SMALLER)

SCAN(scan_add_f32, f32, f64, SUM, ROW)
SCAN(scan_add_f64, f64, f64, SUM, ROW)
SCAN(scan_add_i32, u32, u32, SUM, ROW)

#define TAINT_ROW(type, operand, row) TAINTS(operand, row)
SCAN(follow_scan, uint8_t, uint8_t, LARGER, TAINT_ROW)

OPERATION(follow_reduction) {
    i64 length = i->option[0], columns = i->columns.size;
    for (i64 row = 0; row < i->rows.size; row++) {
        const uint8_t *in = TAINTS(FIRST, row);
        for (i64 column = 0; column < columns; column++) {
            uint8_t taint = 0;
            for (i64 at = 0; at < length; at++) taint = LARGER(taint, in[at * columns + column]);
            TAINTS(RESULT, row)[column] = taint;
        }
    }
    return GO_ON;
}
