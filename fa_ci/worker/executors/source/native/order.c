#include "order.h"

#include <stdlib.h>

void start_order(Machine *m, Order *order) {
    if (!order->steps.count) {
        APPEND(m, order->steps, (Step){0});
        APPEND(m, order->links, (Link){0});
    }
    order->first = (u32)order->steps.count;
    order->last_atomic = 0;
    order->to_visit.count = 0;
}

void free_order(Order *order) {
    free(order->steps.items);
    free(order->links.items);
    free(order->to_visit.items);
}

u32 add_step(Machine *m, Order *order, i64 place, bool is_atomic) {
    if (order->steps.count == INT32_MAX) longjmp(m->out_of_memory, 1);
    u32 number = (u32)order->steps.count;
    APPEND(m, order->steps, (Step){m->launch->program, (u32)place, order->first, .last_atomic = order->last_atomic});
    if (is_atomic) order->last_atomic = number;
    return number;
}

static void visit_later(Machine *m, Order *order, u32 number) {
    if (!number || order->steps.items[number].seen_by == order->first) return;
    order->steps.items[number].seen_by = order->first;
    APPEND(m, order->to_visit, number);
    u32 *heap = order->to_visit.items;
    i64 at = order->to_visit.count - 1;
    for (; at && heap[(at - 1) / 2] < number; at = (at - 1) / 2) heap[at] = heap[(at - 1) / 2];
    heap[at] = number;
}

static u32 take_latest(Order *order) {
    u32 *heap = order->to_visit.items, latest = heap[0], moved = heap[--order->to_visit.count];
    i64 at = 0;
    for (i64 child = 1; child < order->to_visit.count; at = child, child = 2 * at + 1) {
        if (child + 1 < order->to_visit.count && heap[child + 1] > heap[child]) child++;
        if (heap[child] <= moved) break;
        heap[at] = heap[child];
    }
    heap[at] = moved;
    return latest;
}

void follow_step(Machine *m, Order *order, u32 earlier, bool waits) {
    Step *atomic = &order->steps.items[order->last_atomic];
    if (!earlier || earlier == order->last_atomic || order->links.items[atomic->links].step == earlier) return;
    APPEND(m, order->links, (Link){earlier, atomic->links});
    atomic->links = (u32)order->links.count - 1;
    if (waits) visit_later(m, order, earlier);
}

/* The search goes back only as far as it must, and goes on from there the next time. */
bool is_ordered(Machine *m, Order *order, u32 number) {
    Step *steps = order->steps.items;
    while (order->to_visit.count && order->to_visit.items[0] >= number) {
        u32 latest = take_latest(order);
        Step *start = &steps[steps[latest].first];
        if (start->reached_by != order->first || start->reached < latest) start->reached = latest;
        start->reached_by = order->first;
        visit_later(m, order, steps[latest].last_atomic);
        for (u32 link = steps[latest].links; link; link = order->links.items[link].next)
            visit_later(m, order, order->links.items[link].step);
    }
    const Step *start = &steps[steps[number].first];
    return start->reached_by == order->first && start->reached >= number;
}
