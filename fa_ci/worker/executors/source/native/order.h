/* The accesses of a launch, and which of them are sure to come before the running program's next.
 *
 * Each access is a step, and gets the next number. A step of an earlier program is ordered before the running one if a
 * chain of atomics leads from it to an atomic that the running program has waited on.
 */
#ifndef FA_CI_ORDER_H
#define FA_CI_ORDER_H

#include "machine.h"

typedef struct {
    i64 program;
    u32 place;
    u32 first;               /* the first step of its program */
    u32 last_atomic;         /* of its program, before this step */
    u32 links;               /* the latest link to a step that it came after */
    u32 seen_by;             /* the first step of the latest program whose search has come here */
    u32 reached, reached_by; /* in a program's first step: the latest of its steps that such a search has found */
} Step;

typedef struct {
    u32 step, next;
} Link;

typedef struct {
    LIST(Step) steps; /* the number 0 stands for none */
    LIST(Link) links;
    LIST(u32) to_visit; /* a heap, with the latest step on top */
    u32 first;          /* every lower number is another program's */
    u32 last_atomic;
} Order;

void start_order(Machine *m, Order *order);
void free_order(Order *order);
u32 add_step(Machine *m, Order *order, i64 place, bool is_atomic);
/* Note that the last atomic came after `earlier`. The running program relies on that if it `waits`. */
void follow_step(Machine *m, Order *order, u32 earlier, bool waits);
bool is_ordered(Machine *m, Order *order, u32 number);

#endif
