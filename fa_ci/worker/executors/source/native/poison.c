/* Notices unwritten memory in a load, and hands it on in a store. `poison.py` says how that memory is marked. */
#include "memory.h"

#define POISON 0x7FFA7FFA7FFA7FFAull

static u64 poison_of(i64 size) { return POISON >> (64 - 8 * size); }

/* Whether a value of this type shows by itself that it is poison. A narrow integer has the pattern by chance. */
static bool is_evident(const Instruction *i) { return size_of(i) >= 4 || (size_of(i) == 2 && has_flag(i, IS_FLOAT)); }

static bool has_lane(const void *lanes, i64 count, i64 size, u64 bits) {
    i32 found = 0;
    if (size == 8)
        for (i64 lane = 0; lane < count; lane++) found |= ((const u64 *)lanes)[lane] == bits;
    else
        for (i64 lane = 0; lane < count; lane++) found |= ((const u32 *)lanes)[lane] == (u32)bits;
    return found;
}

/* A narrow value counts as poison if the whole word around it is. */
static bool is_in_poisoned_word(const Argument *allocation, i64 offset) {
    u32 word = 0;
    offset &= ~(i64)3;
    if (offset + 4 <= allocation->size) memcpy(&word, (const char *)allocation->start + offset, 4);
    return word == (u32)POISON;
}

static uint8_t origin_at(Machine *m, const Instruction *i, const Run *run, i64 element) {
    if (allocation_of(m, run)->suspect) return (uint8_t)allocation_of(m, run)->suspect;
    Fact *load = note(m, (Fact){POISON_LOADED, i->place, run->argument, .offset = offset_of(m, run, element)});
    if (!load->origin) { /* past the most that a lane can tell apart, loads share the last number */
        m->launch->origin_count += m->launch->origin_count < MOST_ORIGINS;
        load->origin = m->launch->origin_count - 1;
    }
    return (uint8_t)load->origin;
}

static void taint_by_mask(Machine *m, const Instruction *i) {
    i64 columns = i->columns.size;
    for (i64 row = 0; row < i->rows.size; row++) {
        uint8_t *out = TAINTS(RESULT, 0) + row * columns;
        if (i->columns.stride[MASK])
            memcpy(out, TAINTS(MASK, row), (size_t)columns);
        else
            memset(out, *TAINTS(MASK, row), (size_t)columns);
    }
}

static void taint_run(Machine *m, const Instruction *i, const Run *run) {
    void *lanes = lanes_of(m, i, RESULT);
    i64 size = size_of(i);
    bool shows = is_evident(i);
    uint8_t origin = 0;
    for (i64 k = 0; k < run->count; k++) {
        u64 bits = get_lane(lanes, run->lane + k, size);
        bool matches = bits == poison_of(size) || (size == 1 && bits == (POISON & 0xFF));
        if (!matches || (!shows && !is_in_poisoned_word(allocation_of(m, run), offset_of(m, run, k)))) continue;
        if (!origin) origin = origin_at(m, i, run, k);
        start_following(m);
        TAINTS(RESULT, 0)[run->lane + k] = origin;
        if (!has_flag(i, IS_FLOAT)) set_lane(lanes, run->lane + k, size, 0); /* harmless as a loop's bound */
    }
}

void notice_poison(Machine *m, const Instruction *i) {
    if (m->is_following) taint_by_mask(m, i);
    i64 size = size_of(i);
    const void *lanes = lanes_of(m, i, RESULT);
    bool has_pattern = has_lane(lanes, lane_count(i), size, poison_of(size)) ||
                       (size == 1 && has_lane(lanes, lane_count(i), size, POISON & 0xFF));
    EACH_RUN(m, run) {
        if (run->argument <= 0) continue;
        Argument *allocation = allocation_of(m, run);
        allocation->is_read = allocation->is_suspect_read = true;
        if (has_pattern && (is_evident(i) || allocation->may_hold_poison)) taint_run(m, i, run);
    }
}

void pass_on_poison(Machine *m, const Instruction *i, const Run *run, void *values, const uint8_t *taints) {
    if (run->argument <= 0) return;
    uint8_t noted = 0;
    for (i64 k = 0; k < run->count; k++) {
        uint8_t origin = taints[run->lane + k];
        if (!origin) continue;
        if (is_evident(i)) set_lane(values, run->lane + k, size_of(i), poison_of(size_of(i)));
        if (noted) continue;
        noted = origin;
        FactKind kind = is_evident(i) ? POISON_STORED : POISON_IN_NARROW_STORE;
        note(m, (Fact){kind, i->place, run->argument, origin, .offset = offset_of(m, run, k)});
        if (kind == POISON_STORED) {
            Argument *allocation = allocation_of(m, run);
            allocation->suspect = origin;
            allocation->may_hold_poison = true;
            allocation->is_suspect_read = false;
        }
    }
}
