/* Loads, stores and atomics. */
#include "memory.h"

#include "floats.h"

/* A program that finds the same values at the same places this often is waiting for one that has not run yet. */
enum { POLLS_OF_A_WAIT = 20000 };
/* What a stray read of a float gives: finite, and the same in every run. An integer is 0, a harmless index. */
#define STRAY_BITS 0x3C3C3C3C3C3C3C3Cull

/* A kernel can cast a pointer, so an address need not be aligned. */
#define MOVES(bytes, Stored, Lane)                                                                             \
    typedef Stored Unaligned##bytes __attribute__((aligned(1)));                                               \
    INLINED void read_##bytes(Lane *restrict lanes, const char *memory, i64 count, i64 step) {                 \
        INDEPENDENT for (i64 k = 0; k < count; k++) lanes[k] = *(const Unaligned##bytes *)(memory + k * step); \
    }                                                                                                          \
    INLINED void write_##bytes(const Lane *restrict lanes, char *memory, i64 count, i64 step,                  \
                               uint8_t *restrict changed) {                                                    \
        for (i64 k = 0; k < count; k++) {                                                                      \
            Unaligned##bytes *element = (Unaligned##bytes *)(memory + k * step);                               \
            changed[k] = *element != (Stored)lanes[k];                                                         \
            *element = (Stored)lanes[k];                                                                       \
        }                                                                                                      \
    }

MOVES(1, uint8_t, u32)
MOVES(2, uint16_t, u32)
MOVES(4, u32, u32)
MOVES(8, u64, u64)

/* With the step as a constant, the compiler vectorises the usual case. */
#define READ(bytes, Lane)                                                                         \
    case bytes:                                                                                   \
        if (run->step == bytes)                                                                   \
            read_##bytes((Lane *)lanes + run->lane, (char *)run->address, run->count, bytes);     \
        else                                                                                      \
            read_##bytes((Lane *)lanes + run->lane, (char *)run->address, run->count, run->step); \
        break;
#define WRITE(bytes, Lane)                                                                              \
    case bytes:                                                                                         \
        if (run->step == bytes)                                                                         \
            write_##bytes((const Lane *)lanes + run->lane, (char *)run->address, run->count, bytes,     \
                          changed + run->lane);                                                         \
        else                                                                                            \
            write_##bytes((const Lane *)lanes + run->lane, (char *)run->address, run->count, run->step, \
                          changed + run->lane);                                                         \
        break;

static void read_run(const Instruction *i, const Run *run, void *lanes) {
    if (run->argument == STRAY) {
        set_lane(lanes, run->lane, size_of(i), has_flag(i, IS_FLOAT) ? STRAY_BITS >> (64 - 8 * size_of(i)) : 0);
        return;
    }
    switch (size_of(i)) { READ(1, u32) READ(2, u32) READ(4, u32) READ(8, u64) }
}

static void write_run(const Instruction *i, const Run *run, const void *lanes, uint8_t *changed) {
    if (run->argument == STRAY) return;
    switch (size_of(i)) { WRITE(1, u32) WRITE(2, u32) WRITE(4, u32) WRITE(8, u64) }
}

/* A masked lane gets 0. */
static void read_runs(Machine *m, const Instruction *i) {
    void *result = lanes_of(m, i, RESULT);
    if (m->accesses->active_lanes < lane_count(i)) memset(result, 0, (size_t)(lane_count(i) * lane_size(i)));
    EACH_RUN(m, run) read_run(i, run, result);
}

static uint8_t *room_for_changes(Machine *m, const Instruction *i) {
    RESERVE(m, m->accesses->changed, lane_count(i));
    return m->accesses->changed.items;
}

void forget_polls(Machine *m) { m->accesses->polls.count = 0; }

static Stop count_poll(Machine *m, const Instruction *i) {
    if (!has_flag(i, POLLS)) return GO_ON;
    struct Accesses *accesses = m->accesses;
    u64 digest = 0;
    EACH_RUN(m, run) {
        digest = (digest + (u64)run->address) * 0x9E3779B97F4A7C15ull;
        for (i64 k = 0; k < run->count; k++)
            digest = digest * 31 + get_lane(lanes_of(m, i, RESULT), run->lane + k, size_of(i));
    }
    i64 at = 0;
    while (at < accesses->polls.count && accesses->polls.items[at].instruction != i) at++;
    if (at == accesses->polls.count) APPEND(m, accesses->polls, (struct Poll){i, digest, 0});
    struct Poll *poll = &accesses->polls.items[at];
    poll->count = poll->digest == digest ? poll->count + 1 : 0;
    poll->digest = digest;
    return poll->count < POLLS_OF_A_WAIT ? GO_ON : WAITS_FOREVER;
}

/* Finding the same value each time that the loop is entered is no wait. */
OPERATION(start_polling) {
    for (i64 at = 0; at < m->accesses->polls.count; at++)
        if (m->accesses->polls.items[at].instruction > i) m->accesses->polls.items[at].count = 0;
    return GO_ON;
}

OPERATION(load) {
    Stop stop = resolve(m, i, LOAD);
    if (stop != GO_ON) return stop;
    read_runs(m, i);
    if (m->launch->sanitizes) {
        notice_poison(m, i);
        check_reads(m, i);
        if (!has_flag(i, IS_ORDERING)) remember_load(m, i);
    }
    return count_poll(m, i);
}

OPERATION(store) {
    Stop stop = resolve(m, i, STORE);
    if (stop != GO_ON) return stop;
    void *values = lanes_of(m, i, VALUES);
    if (m->is_following) {
        i64 bytes = lane_count(i) * lane_size(i);
        values = memcpy(scratch(m, bytes), values, (size_t)bytes);
        EACH_RUN(m, run) pass_on_poison(m, i, run, values, TAINTS(VALUES, 0));
    }
    uint8_t *changed = room_for_changes(m, i);
    EACH_RUN(m, run) write_run(i, run, values, changed);
    if (m->launch->sanitizes) {
        check_writes(m, i, has_flag(i, IS_ORDERING) ? ATOMIC : STORE, changed);
        check_overwritten_loads(m, i);
    }
    return GO_ON;
}

static f64 float_in(const Instruction *i, u64 bits) {
    if (size_of(i) == 8) return f64_of_bits(bits);
    if (size_of(i) == 4) return f32_of_bits((u32)bits);
    return has_flag(i, IS_BF16) ? f32_of_bits((u32)bits << 16) : unpacked((u32)bits, FORMAT_f16);
}

static u64 bits_of(const Instruction *i, f64 value) {
    if (size_of(i) == 8) return bits_of_f64(value);
    if (size_of(i) == 4) return bits_of_f32((f32)value);
    if (has_flag(i, IS_BF16)) return bits_of_f32(rounded_to_bf16((f32)value, false)) >> 16;
    return packed(rounded((f32)value, FORMAT_f16, false), FORMAT_f16);
}

static u64 updated(const Instruction *i, u64 old, u64 operand, u64 expected) {
    int unused = 64 - 8 * (int)size_of(i);
    bool is_less = (i64)(old << unused) < (i64)(operand << unused), is_below = old << unused < operand << unused;
    switch ((Update)i->option[UPDATE_OPTION]) {
        case AND: return old & operand;
        case OR: return old | operand;
        case XOR: return old ^ operand;
        case ADD: return old + operand;
        case MAXIMUM: return is_less ? operand : old;
        case MINIMUM: return is_less ? old : operand;
        case UNSIGNED_MAXIMUM: return is_below ? operand : old;
        case UNSIGNED_MINIMUM: return is_below ? old : operand;
        case FLOAT_ADD: return bits_of(i, float_in(i, old) + float_in(i, operand));
        case FLOAT_MAXIMUM: return bits_of(i, larger_f64(float_in(i, old), float_in(i, operand)));
        case FLOAT_MINIMUM: return bits_of(i, smaller_f64(float_in(i, old), float_in(i, operand)));
        case COMPARE_AND_SWAP: return old << unused == expected << unused ? operand : old;
        case EXCHANGE: break;
    }
    return operand;
}

static void update_run(Machine *m, const Instruction *i, const Run *run, void *fresh, uint8_t *changed) {
    i64 size = size_of(i), first = run->lane, end = first + run->count;
    void *old = lanes_of(m, i, RESULT);
    const void *operands = lanes_of(m, i, VALUES), *expected = lanes_of(m, i, EXPECTED);
    bool compares = i->option[UPDATE_OPTION] == COMPARE_AND_SWAP;
    if (run->argument == STRAY) { /* a stray swap succeeds, so that no loop waits for it */
        set_lane(old, first, size, compares ? get_lane(expected, first, size) : 0);
        return;
    }
    read_run(i, run, old);
    if (i->option[UPDATE_OPTION] == FLOAT_ADD && size == 4) {
        for (i64 lane = first; lane < end; lane++)
            ((f32 *)fresh)[lane] = ((f32 *)old)[lane] + ((const f32 *)operands)[lane];
    } else {
        for (i64 lane = first; lane < end; lane++) {
            u64 operand = get_lane(operands, lane, size), wanted = compares ? get_lane(expected, lane, size) : 0;
            set_lane(fresh, lane, size, updated(i, get_lane(old, lane, size), operand, wanted));
        }
    }
    write_run(i, run, fresh, changed);
}

/* What has been combined with poison is poison. */
static void poison_updated_lanes(Machine *m, const Instruction *i, const uint8_t *found, void *fresh) {
    uint8_t *taints = (uint8_t *)fresh + lane_count(i) * lane_size(i), *unused = taints + lane_count(i);
    bool replaces = i->option[UPDATE_OPTION] == EXCHANGE;
    for (i64 lane = 0; lane < lane_count(i); lane++)
        taints[lane] = TAINTS(VALUES, 0)[lane] ? TAINTS(VALUES, 0)[lane] : replaces ? 0 : found[lane];
    EACH_RUN(m, run) {
        read_run(i, run, fresh);
        pass_on_poison(m, i, run, fresh, taints);
        write_run(i, run, fresh, unused);
    }
}

OPERATION(update) {
    Stop stop = resolve(m, i, ATOMIC);
    if (stop != GO_ON) return stop;
    uint8_t *changed = room_for_changes(m, i);
    void *fresh = scratch(m, lane_count(i) * (lane_size(i) + 2));
    memset(lanes_of(m, i, RESULT), 0, (size_t)(lane_count(i) * lane_size(i)));
    EACH_RUN(m, run) {
        if (run->step)
            update_run(m, i, run, fresh, changed);
        else
            for (i64 k = 0; k < run->count; k++) { /* lanes that share an address take turns */
                update_run(m, i, &(Run){run->lane + k, 1, run->address, 0, run->argument}, fresh, changed);
            }
    }
    if (m->launch->sanitizes) {
        notice_poison(m, i);
        if (m->is_following) poison_updated_lanes(m, i, TAINTS(RESULT, 0), fresh);
        check_writes(m, i, ATOMIC, changed);
        forget_loads(m);
    }
    return count_poll(m, i);
}
