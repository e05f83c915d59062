/* What the files that deal with memory share.
 *
 *   accesses.c  cuts an access into runs, and holds them against their allocations
 *   memory.c    loads, stores and atomics
 *   poison.c    notices unwritten memory in a load, and hands it on in a store
 *   races.c     programs that touch one place, with nothing to order them
 *   order.c     which accesses atomics have ordered
 *   barriers.c  threads of one program that do
 */
#ifndef FA_CI_MEMORY_H
#define FA_CI_MEMORY_H

#include "machine.h"

/* A lane's address is BASE + OFFSETS * scale, where BASE does not change along a row. Values are dense, and hold
 * the bits that are in memory, widened with zeros. */
enum { BASE = FIRST, OFFSETS = SECOND, MASK = THIRD, VALUES = FOURTH, EXPECTED = FIFTH };
enum { SIZE_OPTION, SCALE_OPTION, FLAGS_OPTION, UPDATE_OPTION };

enum {
    HAS_WIDE_OFFSETS = 1,
    IS_FLOAT = 2,
    IS_BF16 = 4,
    IS_ORDERING = 8, /* a volatile load, or an atomic load or store */
    WAITS = 16,      /* the program uses what it finds */
    POLLS = 32,      /* in a `while` loop */
};

typedef enum {
    AND,
    OR,
    XOR,
    ADD,
    MAXIMUM,
    MINIMUM,
    UNSIGNED_MAXIMUM,
    UNSIGNED_MINIMUM,
    FLOAT_ADD,
    FLOAT_MAXIMUM,
    FLOAT_MINIMUM,
    EXCHANGE,
    COMPARE_AND_SWAP,
} Update;

/* Lanes that follow each other, at even steps in memory. */
typedef struct {
    i64 lane, count;
    i64 address, step;
    i64 argument; /* 0 where the access goes ahead unchecked, and STRAY where it is dropped */
} Run;

enum { STRAY = -1 };

struct Accesses {
    LIST(Run) runs; /* of the running instruction */
    LIST(Run) spans, strays;
    i64 active_lanes;
    LIST(uint8_t) changed;
    LIST(struct Poll {
        const Instruction *instruction;
        u64 digest;
        i64 count;
    }) polls;
};

#define EACH_RUN(m, run)                                                                                            \
    for (const Run *run = (m)->accesses->runs.items, *run##_end = run + (m)->accesses->runs.count; run < run##_end; \
         run++)

INLINED i64 size_of(const Instruction *i) { return i->option[SIZE_OPTION]; }
INLINED bool has_flag(const Instruction *i, int flag) { return i->option[FLAGS_OPTION] & flag; }
INLINED i64 lane_count(const Instruction *i) { return i->rows.size * i->columns.size; }
INLINED i64 lane_size(const Instruction *i) { return size_of(i) == 8 ? 8 : 4; }
INLINED void *lanes_of(Machine *m, const Instruction *i, int operand) {
    return size_of(i) == 8 ? (void *)LANES(u64, operand) : (void *)LANES(u32, operand);
}
INLINED u64 get_lane(const void *lanes, i64 lane, i64 size) {
    return size == 8 ? ((const u64 *)lanes)[lane] : ((const u32 *)lanes)[lane];
}
INLINED void set_lane(void *lanes, i64 lane, i64 size, u64 bits) {
    if (size == 8)
        ((u64 *)lanes)[lane] = bits;
    else
        ((u32 *)lanes)[lane] = (u32)bits;
}

/* The bias keeps a negative offset from changing the number. */
INLINED i64 number_in(u64 pointer) { return (i64)((pointer + (1ull << (NUMBER_SHIFT - 2))) >> NUMBER_SHIFT); }

INLINED Argument *allocation_of(Machine *m, const Run *run) {
    Argument *arguments = m->launch->arguments;
    return &arguments[arguments[run->argument].allocation];
}
INLINED i64 offset_of(Machine *m, const Run *run, i64 element) {
    return run->address + element * run->step - m->launch->arguments[run->argument].start;
}

void prepare_accesses(Machine *m);
void free_accesses(Machine *m);
/* Fill `runs`. Unless it returns GO_ON, the instruction must touch nothing. */
Stop resolve(Machine *m, const Instruction *i, Deed deed);
void forget_polls(Machine *m);

/* Taint the lanes of the result that hold poison, or whose mask is tainted. */
void notice_poison(Machine *m, const Instruction *i);
/* Put poison in place of the tainted ones among the values that `run` is about to store. */
void pass_on_poison(Machine *m, const Instruction *i, const Run *run, void *values, const uint8_t *taints);

void prepare_races(Machine *m);
void free_races(Machine *m);
void start_program_for_races(Machine *m);
void check_reads(Machine *m, const Instruction *i);
/* `changed` says for each lane whether its value in memory has. */
void check_writes(Machine *m, const Instruction *i, Deed deed, const uint8_t *changed);

void prepare_barriers(Machine *m);
void free_barriers(Machine *m);
void remember_load(Machine *m, const Instruction *i);
void forget_loads(Machine *m);
void check_overwritten_loads(Machine *m, const Instruction *i);

#endif
