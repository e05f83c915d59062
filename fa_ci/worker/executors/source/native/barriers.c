/* A store over what other threads of the same program have loaded, with no barrier between.
 *
 * Which thread holds a lane is the compiler's choice, but a lane of a load and the same lane of a store have one
 * thread.
 */
#include <stdlib.h>

#include "memory.h"

enum { REMEMBERED = 64 };

typedef struct {
    LIST(Run) runs;
    i64 lowest, highest; /* addresses */
    i64 place;
} Access;

/* An entry in a hash table of the addresses that a store writes. */
typedef struct {
    i64 address, argument;
    const Access *own_in; /* the latest load in which a lane that stores here has loaded from here too */
} Written;

struct Barriers {
    Access loads[REMEMBERED]; /* of the running program, since its threads last waited for each other */
    i64 load_count;
    Access store;
    LIST(Written) written;
    LIST(i64) address_by_lane;
};

void prepare_barriers(Machine *m) { m->barriers = zeroed(m, sizeof *m->barriers); }

void free_barriers(Machine *m) {
    struct Barriers *barriers = m->barriers;
    if (!barriers) return;
    for (int at = 0; at < REMEMBERED; at++) free(barriers->loads[at].runs.items);
    free(barriers->store.runs.items);
    free(barriers->written.items);
    free(barriers->address_by_lane.items);
    free(barriers);
}

void forget_loads(Machine *m) { m->barriers->load_count = 0; }

OPERATION(barrier) {
    forget_loads(m);
    return GO_ON;
}

static bool is_watched(Machine *m, const Run *run) { return run->argument > 0 && allocation_of(m, run)->is_watched; }

static void describe(Machine *m, const Instruction *i, Access *access) {
    access->runs.count = 0;
    access->lowest = INT64_MAX;
    access->highest = 0;
    access->place = i->place;
    EACH_RUN(m, run) {
        if (!is_watched(m, run)) continue;
        APPEND(m, access->runs, *run);
        i64 last = run->address + (run->count - 1) * run->step;
        i64 low = last < run->address ? last : run->address, high = last < run->address ? run->address : last;
        if (low < access->lowest) access->lowest = low;
        if (high > access->highest) access->highest = high;
    }
}

void remember_load(Machine *m, const Instruction *i) {
    if (m->accesses->runs.count && is_watched(m, m->accesses->runs.items))
        describe(m, i, &m->barriers->loads[m->barriers->load_count++ % REMEMBERED]);
}

static bool has_the_same_lanes(const Access *one, const Access *other) {
    if (one->runs.count != other->runs.count) return false;
    for (i64 at = 0; at < one->runs.count; at++)
        if (memcmp(&one->runs.items[at], &other->runs.items[at], offsetof(Run, argument))) return false;
    return true;
}

static Written *entry_for(struct Barriers *barriers, i64 address) {
    u64 mask = (u64)barriers->written.count - 1, at = ((u64)address * 0x9E3779B97F4A7C15ull) >> 32 & mask;
    while (barriers->written.items[at].address && barriers->written.items[at].address != address) at = (at + 1) & mask;
    return &barriers->written.items[at];
}

#define EACH_ELEMENT(access, run, k)                                                                      \
    for (const Run *run = (access)->runs.items; run < (access)->runs.items + (access)->runs.count; run++) \
        for (i64 k = 0; k < run->count; k++)

static void index_store(Machine *m, const Instruction *i) {
    struct Barriers *barriers = m->barriers;
    i64 slots = 4;
    while (slots < 2 * m->accesses->active_lanes) slots *= 2;
    RESERVE(m, barriers->written, slots);
    RESERVE(m, barriers->address_by_lane, lane_count(i));
    memset(barriers->written.items, 0, (size_t)(barriers->written.count = slots) * sizeof(Written));
    memset(barriers->address_by_lane.items, 0, (size_t)(barriers->address_by_lane.count = lane_count(i)) * sizeof(i64));
    EACH_ELEMENT(&barriers->store, run, k) {
        i64 address = barriers->address_by_lane.items[run->lane + k] = run->address + k * run->step;
        *entry_for(barriers, address) = (Written){address, run->argument, NULL};
    }
}

/* Return an address of the store that only other lanes have loaded. */
static const Written *loaded_by_others(struct Barriers *barriers, const Access *load) {
    EACH_ELEMENT(load, run, k) {
        i64 lane = run->lane + k, address = run->address + k * run->step;
        if (lane < barriers->address_by_lane.count && barriers->address_by_lane.items[lane] == address)
            entry_for(barriers, address)->own_in = load;
    }
    EACH_ELEMENT(load, run, k) {
        const Written *entry = entry_for(barriers, run->address + k * run->step);
        if (entry->address && entry->own_in != load) return entry;
    }
    return NULL;
}

void check_overwritten_loads(Machine *m, const Instruction *i) {
    struct Barriers *barriers = m->barriers;
    if (!barriers->load_count) return;
    const Access *store = &barriers->store;
    describe(m, i, &barriers->store);
    bool is_indexed = false;
    for (i64 at = barriers->load_count > REMEMBERED ? barriers->load_count - REMEMBERED : 0; at < barriers->load_count;
         at++) {
        const Access *load = &barriers->loads[at % REMEMBERED];
        if (store->lowest > load->highest || store->highest < load->lowest || has_the_same_lanes(load, store)) continue;
        if (!is_indexed) index_store(m, i);
        is_indexed = true;
        const Written *found = loaded_by_others(barriers, load);
        if (found) {
            i64 offset = found->address - m->launch->arguments[found->argument].start;
            note(m, (Fact){MISSING_BARRIER, i->place, found->argument, .offset = offset, .other_place = load->place});
            return;
        }
    }
}
