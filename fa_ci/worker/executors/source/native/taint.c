/* Follows the lanes that were loaded from unwritten memory through elementwise operations.
 *
 * A lane's taint is 0, or the number of the load that first met that memory. These rules run only from such a load to
 * the end of its program, each before its instruction. Moves, reductions and dots have their rules beside them.
 */
#include "machine.h"

#define TAINT(operand) (TAINTS(operand, row)[column * i->columns.stride[operand]])
#define VALUE(type, operand) (ROW(type, operand, row)[column * i->columns.stride[operand]])
#define EACH_LANE                                \
    for (i64 row = 0; row < i->rows.size; row++) \
        for (i64 column = 0; column < i->columns.size; column++)

OPERATION(follow_elementwise) {
    i64 columns = i->columns.size;
    for (i64 row = 0; row < i->rows.size; row++) {
        uint8_t *restrict out = TAINTS(RESULT, row);
        memset(out, 0, (size_t)columns);
        for (int operand = FIRST; operand < OPERANDS && i->at[operand]; operand++) {
            const uint8_t *in = TAINTS(operand, row);
            if (i->columns.stride[operand])
                for (i64 column = 0; column < columns; column++) out[column] = out[column] ? out[column] : in[column];
            else if (*in)
                memset(out, *in, (size_t)columns);
        }
    }
    return GO_ON;
}

OPERATION(follow_select) {
    EACH_LANE TAINT(RESULT) = TAINT(FIRST) ? TAINT(FIRST) : VALUE(i32, FIRST) ? TAINT(SECOND) : TAINT(THIRD);
    return GO_ON;
}

/* A sound operand that equals `option[0]` decides the result alone, as 0 does in a product of integers. */
#define UNLESS_DECIDED(name, type)                                                                                  \
    OPERATION(name) {                                                                                               \
        EACH_LANE {                                                                                                 \
            uint8_t first = TAINT(FIRST), second = TAINT(SECOND);                                                   \
            bool is_decided =                                                                                       \
                (!first && VALUE(type, FIRST) == i->option[0]) || (!second && VALUE(type, SECOND) == i->option[0]); \
            TAINT(RESULT) = is_decided ? 0 : first ? first : second;                                                \
        }                                                                                                           \
        return GO_ON;                                                                                               \
    }

UNLESS_DECIDED(follow_unless_decided_i32, i32)
UNLESS_DECIDED(follow_unless_decided_i64, i64)

OPERATION(follow_histogram) {
    uint8_t found = 0;
    for (i64 lane = 0; lane < i->columns.size && !found; lane++) found = TAINTS(FIRST, 0)[lane];
    memset(TAINTS(RESULT, 0), found, (size_t)i->option[0]);
    return GO_ON;
}

/* The operand steers the program, in the way that `option[1]` names. */
OPERATION(follow_decision) {
    if (*TAINTS(FIRST, 0)) note(m, (Fact){.kind = i->option[1], .place = i->place, .origin = *TAINTS(FIRST, 0)});
    return GO_ON;
}
