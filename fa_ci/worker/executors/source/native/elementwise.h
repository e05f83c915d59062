/* Makes an operation of an expression in `a`, `b` and `c`. Along a row, each operand has a stride of 1 or of 0.
 * Each mix of strides gets a loop of its own, so that the compiler can vectorise it. */
#ifndef FA_CI_ELEMENTWISE_H
#define FA_CI_ELEMENTWISE_H

#include "machine.h"

#define OPERAND_ROW(type, name, operand) const type *restrict name = ROW(type, operand, row)

#define UNARY(name, Out, In, expression)                                          \
    OPERATION(name) {                                                             \
        for (i64 row = 0, columns = i->columns.size; row < i->rows.size; row++) { \
            Out *restrict out = ROW(Out, RESULT, row);                            \
            OPERAND_ROW(In, first, FIRST);                                        \
            INDEPENDENT for (i64 column = 0; column < columns; column++) {        \
                In a = first[column];                                             \
                out[column] = (Out)(expression);                                  \
            }                                                                     \
        }                                                                         \
        return GO_ON;                                                             \
    }

#define BINARY(name, Out, In, expression)                                                \
    INLINED Stop name##_with(Machine *m, const Instruction *i, i64 step_a, i64 step_b) { \
        for (i64 row = 0, columns = i->columns.size; row < i->rows.size; row++) {        \
            Out *restrict out = ROW(Out, RESULT, row);                                   \
            OPERAND_ROW(In, first, FIRST);                                               \
            OPERAND_ROW(In, second, SECOND);                                             \
            In only_a = *first, only_b = *second;                                        \
            INDEPENDENT for (i64 column = 0; column < columns; column++) {               \
                In a = step_a ? first[column] : only_a;                                  \
                In b = step_b ? second[column] : only_b;                                 \
                out[column] = (Out)(expression);                                         \
            }                                                                            \
        }                                                                                \
        return GO_ON;                                                                    \
    }                                                                                    \
    OPERATION(name) {                                                                    \
        if (!i->columns.stride[FIRST]) return name##_with(m, i, 0, 1);                   \
        if (!i->columns.stride[SECOND]) return name##_with(m, i, 1, 0);                  \
        return name##_with(m, i, 1, 1);                                                  \
    }

#define TERNARY(name, Out, First, expression)                                                        \
    INLINED Stop name##_with(Machine *m, const Instruction *i, i64 step_a, i64 step_b, i64 step_c) { \
        for (i64 row = 0, columns = i->columns.size; row < i->rows.size; row++) {                    \
            Out *restrict out = ROW(Out, RESULT, row);                                               \
            OPERAND_ROW(First, first, FIRST);                                                        \
            OPERAND_ROW(Out, second, SECOND);                                                        \
            OPERAND_ROW(Out, third, THIRD);                                                          \
            First only_a = *first;                                                                   \
            Out only_b = *second, only_c = *third;                                                   \
            INDEPENDENT for (i64 column = 0; column < columns; column++) {                           \
                First a = step_a ? first[column] : only_a;                                           \
                Out b = step_b ? second[column] : only_b;                                            \
                Out c = step_c ? third[column] : only_c;                                             \
                out[column] = (Out)(expression);                                                     \
            }                                                                                        \
        }                                                                                            \
        return GO_ON;                                                                                \
    }                                                                                                \
    OPERATION(name) {                                                                                \
        const i64 *step = i->columns.stride;                                                         \
        switch (4 * step[FIRST] + 2 * step[SECOND] + step[THIRD]) {                                  \
            case 1: return name##_with(m, i, 0, 0, 1);                                               \
            case 2: return name##_with(m, i, 0, 1, 0);                                               \
            case 3: return name##_with(m, i, 0, 1, 1);                                               \
            case 4: return name##_with(m, i, 1, 0, 0);                                               \
            case 5: return name##_with(m, i, 1, 0, 1);                                               \
            case 6: return name##_with(m, i, 1, 1, 0);                                               \
            default: return name##_with(m, i, 1, 1, 1);                                              \
        }                                                                                            \
    }

#endif
