/* Programs of one launch that touch the same place, with nothing to order them.
 *
 * An allocation that the kernel may write has shadows, with the steps of each element's last store and atomic, and of
 * a load. An access conflicts with one of an earlier program unless that one is ordered before it. A write that leaves
 * the value as it is conflicts with nothing. Nor does one atomic with another.
 */
#include <stdlib.h>
#include <sys/mman.h>

#include "memory.h"
#include "order.h"

enum { NARROW = 32 };            /* an atomic on more places orders programs as if it were on the whole allocation */
enum { SMALL_SHADOW = 1 << 20 }; /* bytes. A larger one takes memory only for the pages that are touched */
enum { LAST_ATOMIC = ATOMIC + 1, SHADOWS };

typedef struct {
    /* A cell holds twice the number of a step, plus 1 if the launch has changed the value or the step is a load. */
    u32 *shadows[SHADOWS];
    i64 unit; /* the bytes that a cell stands for */
    size_t shadow_bytes;
    u32 last_wide_atomic;
    LIST(u32) narrow_atomics; /* since then */
} History;

struct Races {
    Order order;
    LIST(History) histories; /* by the number of the allocation */
    LIST(u32) steps_by_place;
};

void prepare_races(Machine *m) { m->races = zeroed(m, sizeof *m->races); }

void start_program_for_races(Machine *m) { start_order(m, &m->races->order); }

static void free_shadows(History *history) {
    for (int kind = 0; kind < SHADOWS; kind++) {
        if (history->shadows[kind] && history->shadow_bytes >= SMALL_SHADOW)
            munmap(history->shadows[kind], history->shadow_bytes);
        else
            free(history->shadows[kind]);
        history->shadows[kind] = NULL;
    }
}

void free_races(Machine *m) {
    struct Races *races = m->races;
    if (!races) return;
    for (i64 at = 0; at < races->histories.count; at++) {
        free_shadows(&races->histories.items[at]);
        free(races->histories.items[at].narrow_atomics.items);
    }
    free_order(&races->order);
    free(races->histories.items);
    free(races->steps_by_place.items);
    free(races);
}

/* It starts again with smaller cells if the kernel has cast its pointer to a narrower type. */
static History *history_of(Machine *m, const Instruction *i, const Run *run) {
    i64 number = m->launch->arguments[run->argument].allocation;
    while (m->races->histories.count <= number) APPEND(m, m->races->histories, (History){.unit = 16});
    History *history = &m->races->histories.items[number];
    if (size_of(i) < history->unit) {
        free_shadows(history);
        history->unit = size_of(i);
        history->shadow_bytes = (size_t)(allocation_of(m, run)->size / history->unit + 1) * sizeof(u32);
    }
    return history;
}

static u32 *shadow_of(Machine *m, History *history, int kind) {
    if (history->shadows[kind]) return history->shadows[kind];
    if (history->shadow_bytes < SMALL_SHADOW) return history->shadows[kind] = zeroed(m, history->shadow_bytes);
    void *pages =
        mmap(NULL, history->shadow_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED) longjmp(m->out_of_memory, 1);
    madvise(pages, history->shadow_bytes, MADV_NOHUGEPAGE);
    return history->shadows[kind] = pages;
}

/* Where nothing can order programs, all accesses of a program at one line share a step. */
static u32 step_for(Machine *m, const Instruction *i, bool is_atomic) {
    struct Races *races = m->races;
    if (m->launch->can_order) return add_step(m, &races->order, i->place, is_atomic);
    while (races->steps_by_place.count <= i->place) APPEND(m, races->steps_by_place, 0);
    u32 *known = &races->steps_by_place.items[i->place];
    if (*known < races->order.first) *known = add_step(m, &races->order, i->place, false);
    return *known;
}

/* One cell for each element of a run. An element that is wider than a cell has several such lines. */
typedef struct {
    i64 first, step, count;
} Cells;

#define EACH_LINE_OF_CELLS(cells, m, i, run, history)                                                        \
    for (Cells cells = cells_of(m, run, history), *cells##_once = &cells; cells##_once; cells##_once = NULL) \
        for (i64 covered = 0; covered < size_of(i); covered += (history)->unit, cells.first++)

INLINED Cells cells_of(Machine *m, const Run *run, const History *history) {
    int shift = __builtin_ctzll((u64)history->unit);
    /* Rounded towards zero, a step that is no multiple of the unit stays inside the shadow. */
    i64 step = run->step < 0 ? -(-run->step >> shift) : run->step >> shift;
    return (Cells){offset_of(m, run, 0) >> shift, step, run->count};
}

INLINED bool is_anothers(u32 cell, u32 first) { return cell - 1 < 2 * first - 1; }

static bool has_anothers(const u32 *shadow, Cells cells, u32 first) {
    i32 found = 0;
    shadow += cells.first;
    if (cells.step == 1)
        for (i64 k = 0; k < cells.count; k++) found |= is_anothers(shadow[k], first);
    else
        for (i64 k = 0; k < cells.count; k++) found |= is_anothers(shadow[k * cells.step], first);
    return found;
}

/* With no `changed` it is a read, which conflicts only with what has changed the value. */
static bool find_conflict(Machine *m, const Instruction *i, const Run *run, const u32 *shadow, Cells cells, Deed deed,
                          Deed other, const uint8_t *changed) {
    Order *order = &m->races->order;
    if (!shadow || !has_anothers(shadow, cells, order->first)) return false;
    u32 ordered = 0;
    for (i64 k = 0; k < cells.count; k++) {
        u32 cell = shadow[cells.first + k * cells.step], number = cell >> 1;
        if (!is_anothers(cell, order->first) || number == ordered || !(changed ? changed[k] : cell & 1)) continue;
        if (is_ordered(m, order, number)) {
            ordered = number;
            continue;
        }
        const Step *step = &order->steps.items[number];
        note(m, (Fact){RACE, i->place, run->argument, .deed = deed, .offset = offset_of(m, run, k),
                       .other_program = step->program, .other_place = step->place, .other_deed = other});
        return true;
    }
    return false;
}

/* An earlier program's load stays, unless this one is sure to come after it. So a program's own loads do not hide
 * another's from its writes. */
static void record_loads(Machine *m, u32 *shadow, Cells cells, u32 number) {
    Order *order = &m->races->order;
    u32 own = 2 * number + 1, first = order->first;
    shadow += cells.first;
    if (m->launch->can_order) {
        for (i64 k = 0; k < cells.count; k++) {
            u32 *cell = &shadow[k * cells.step];
            if (!is_anothers(*cell, first) || is_ordered(m, order, *cell >> 1)) *cell = own;
        }
    } else if (cells.step == 1) {
        for (i64 k = 0; k < cells.count; k++) shadow[k] = is_anothers(shadow[k], first) ? shadow[k] : own;
    } else {
        for (i64 k = 0; k < cells.count; k++)
            if (!is_anothers(shadow[k * cells.step], first)) shadow[k * cells.step] = own;
    }
}

static void record_writes(u32 *restrict shadow, Cells cells, u32 number, const uint8_t *restrict changed) {
    shadow += cells.first;
    if (cells.step == 1)
        for (i64 k = 0; k < cells.count; k++) shadow[k] = (shadow[k] & 1) | changed[k] | 2 * number;
    else
        for (i64 k = 0; k < cells.count; k++)
            shadow[k * cells.step] = (shadow[k * cells.step] & 1) | changed[k] | 2 * number;
}

/* Order an atomic after those on the same places. One that only looks is also after a plain store of a flag. */
static void synchronize(Machine *m, const Instruction *i, const Run *run, u32 number, bool only_looks, bool waits) {
    Order *order = &m->races->order;
    History *history = history_of(m, i, run);
    Cells cells = cells_of(m, run, history);
    follow_step(m, order, history->last_wide_atomic, waits);
    if (m->accesses->active_lanes > NARROW) {
        for (i64 at = 0; at < history->narrow_atomics.count; at++)
            follow_step(m, order, history->narrow_atomics.items[at], waits);
        history->narrow_atomics.count = 0;
        history->last_wide_atomic = number;
    } else {
        u32 *latest = shadow_of(m, history, LAST_ATOMIC) + cells.first;
        for (i64 k = 0; k < cells.count; k++) {
            follow_step(m, order, latest[k * cells.step], waits);
            latest[k * cells.step] = number;
        }
        APPEND(m, history->narrow_atomics, number);
    }
    if (only_looks && history->shadows[STORE])
        for (i64 k = 0; k < cells.count; k++)
            follow_step(m, order, history->shadows[STORE][cells.first + k * cells.step] >> 1, waits);
}

/* If the running program was the last to use an atomic on these places, its plain store frees a lock. */
static bool frees_a_lock(Machine *m, const Instruction *i) {
    if (!m->launch->can_order || m->accesses->active_lanes > NARROW) return false;
    EACH_RUN(m, run) {
        if (run->argument <= 0) return false;
        History *history = history_of(m, i, run);
        Cells cells = cells_of(m, run, history);
        if (!history->shadows[LAST_ATOMIC]) return false;
        for (i64 k = 0; k < cells.count; k++) {
            u32 latest = history->shadows[LAST_ATOMIC][cells.first + k * cells.step];
            if (latest < m->races->order.first || latest < history->last_wide_atomic) return false;
        }
    }
    return true;
}

static bool has_one_program(const Launch *launch) { return launch->grid[0] * launch->grid[1] * launch->grid[2] == 1; }

void check_reads(Machine *m, const Instruction *i) {
    if (has_one_program(m->launch)) return;
    u32 number = 0;
    bool is_volatile = has_flag(i, IS_ORDERING), has_conflict = false;
    EACH_RUN(m, run) {
        if (run->argument <= 0 || !allocation_of(m, run)->is_watched) continue;
        if (!number) number = step_for(m, i, is_volatile);
        if (is_volatile) {
            synchronize(m, i, run, number, true, true);
            continue;
        }
        History *history = history_of(m, i, run);
        EACH_LINE_OF_CELLS(cells, m, i, run, history) {
            for (Deed other = STORE; other <= ATOMIC && !has_conflict; other++)
                has_conflict = find_conflict(m, i, run, history->shadows[other], cells, LOAD, other, NULL);
            record_loads(m, shadow_of(m, history, LOAD), cells, number);
        }
    }
}

static bool changes_nothing(Machine *m, const uint8_t *changed) {
    EACH_RUN(m, run)
        if (run->argument > 0 && memchr(changed + run->lane, 1, (size_t)run->count)) return false;
    return true;
}

void check_writes(Machine *m, const Instruction *i, Deed deed, const uint8_t *changed) {
    EACH_RUN(m, run) {
        if (run->argument <= 0) continue;
        Argument *allocation = allocation_of(m, run);
        allocation->is_written = allocation->is_watched = true;
        allocation->is_updated |= deed == ATOMIC;
    }
    if (has_one_program(m->launch) || !m->accesses->runs.count) return;
    if (deed == STORE && frees_a_lock(m, i)) deed = ATOMIC;
    u32 number = step_for(m, i, deed == ATOMIC);
    bool has_conflict = false, orders = deed == ATOMIC && m->launch->can_order;
    bool only_looks = orders && changes_nothing(m, changed);
    EACH_RUN(m, run) {
        if (run->argument <= 0) continue;
        History *history = history_of(m, i, run);
        EACH_LINE_OF_CELLS(cells, m, i, run, history) {
            static const Deed others[] = {STORE, ATOMIC, LOAD};
            for (int at = 0; at < 3 && !has_conflict; at++) {
                if (deed == ATOMIC && others[at] == ATOMIC) continue;
                has_conflict = find_conflict(m, i, run, history->shadows[others[at]], cells, deed, others[at],
                                             changed + run->lane);
            }
            record_writes(shadow_of(m, history, (int)deed), cells, number, changed + run->lane);
        }
        if (orders) synchronize(m, i, run, number, only_looks, has_flag(i, WAITS));
    }
}
