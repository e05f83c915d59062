/* A machine whose instructions work on whole tiles. It runs the programs of one launch, one after another.
 *
 * A register is a range of lanes. Lane N of a 32-bit value is `narrow[N]`, of a 64-bit value `wide[N]`, and
 * `taint[N]` says whether either came from unwritten memory. An operand is a first lane and a stride for each axis,
 * so a broadcast is a stride of 0. A result never shares lanes with an operand.
 *
 * `interface.py` mirrors the enums and structures of this file, and a test holds the two together.
 */
#ifndef FA_CI_MACHINE_H
#define FA_CI_MACHINE_H

#include <setjmp.h>

#include "basics.h"

/* No round of the loop that follows reads what another writes. */
#ifdef __clang__
#define INDEPENDENT
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

/* Why the machine hands control back to Python. It can be resumed after any of these but the first and the last. */
typedef enum {
    GO_ON,
    FINISHED,
    PAUSED,         /* so that Python can handle signals */
    HOST_CALL,      /* Python does the work of the instruction */
    NEEDS_TABLES,   /* a pointer may lead to a tensor that is no argument */
    ILLEGAL_ACCESS, /* with the sanitizer off */
    WAITS_FOREVER,  /* for a program that has not run yet */
    OUT_OF_MEMORY,
} Stop;

enum { RESULT, FIRST, SECOND, THIRD, FOURTH, FIFTH, OPERANDS };

typedef struct Machine Machine;
typedef struct Instruction Instruction;
typedef Stop (*Operation)(Machine *, const Instruction *);

#define OPERATION(name)                                   \
    EXPORTED Stop name(Machine *m, const Instruction *i); \
    Stop name(Machine *m, const Instruction *i)

typedef struct {
    i64 size;
    i64 stride[OPERANDS];
} Axis;

struct Instruction {
    Operation run;
    Operation follow; /* hands taint on; may be null */
    i64 at[OPERANDS]; /* an operand that is not used is at lane 0 */
    Axis columns, rows;
    i64 outer_count, outer_first; /* any further axes, in the launch's table */
    i64 cost;
    i64 place; /* the number of the package's line */
    i64 option[4];
};

/* A pointer carries the number of its argument in its highest bits, where it survives all arithmetic.
 * The number 0 stands for memory of which nothing is known. */
enum { NUMBER_SHIFT = 52, MOST_ARGUMENTS = 2048, MOST_ORIGINS = 256 };

typedef struct {
    i64 start, size;             /* of the allocation, in bytes */
    i64 whole_start, whole_size; /* with the guards around it, if it has any */
    i64 allocation;              /* the first argument in the same allocation, which alone has the fields below */
    i64 is_addressed;            /* the package has taken its address */
    i64 is_watched;              /* the kernel may write it, so that its reads matter */
    i64 may_hold_poison;         /* in a type that is too narrow to show it */
    i64 suspect;                 /* the origin of the poison that a kernel has stored here, or 0 */
    i64 is_read, is_written;
    i64 is_updated;      /* by an atomic */
    i64 is_suspect_read; /* since poison was last stored here */
} Argument;

typedef enum { LOAD, STORE, ATOMIC } Deed;

typedef enum {
    OUT_OF_BOUNDS,
    RACE,
    MISSING_BARRIER,
    POISON_LOADED, /* no fault yet, but the origin of what follows from it */
    POISON_STORED,
    POISON_IN_NARROW_STORE,
    POISON_IN_ADDRESS,
    POISON_IN_STORE_MASK,
    POISON_IN_BRANCH,
    POISON_IN_LOOP,
} FactKind;

/* What the launch has done at one line, to one argument. The details are those of the first time. */
typedef struct {
    i64 kind, place, argument, origin;
    i64 program, programs, latest_program;
    i64 deed, offset, size;
    i64 lowest, highest; /* of the offsets of all times */
    i64 other_program, other_place, other_deed;
} Fact;

typedef struct {
    const Instruction *code;
    const Axis *axes;
    u32 *narrow;
    u64 *wide;
    uint8_t *taint;
    i64 lanes;
    i64 grid[3];
    const i64 *next_program, *end_of_programs; /* those of a sample that are still to run; null if all programs run */
    Argument *arguments;
    i64 argument_count;
    i64 has_tables; /* every tensor that a table of pointers can name is among the arguments */
    i64 sanitizes;
    i64 can_order; /* the kernel has an atomic or a volatile load that it could wait on */
    i64 *observed;
    i64 origin_count;
    /* What the machine reports. */
    i64 program, stopped_at;
    i64 work; /* the sum of the costs of the instructions that have run */
    i64 has_reached_unknown_memory;
    Fact *facts;
    i64 fact_count;
} Launch;

/* An array that grows. */
#define LIST(type)           \
    struct {                 \
        type *items;         \
        i64 count, capacity; \
    }
#define RESERVE(m, list, wanted)                                                                         \
    ((wanted) > (list).capacity                                                                          \
         ? (void)((list).items = grown(m, (list).items, &(list).capacity, wanted, sizeof *(list).items)) \
         : (void)0)
#define APPEND(m, list, ...) (RESERVE(m, list, (list).count + 1), (list).items[(list).count++] = __VA_ARGS__)

struct Machine {
    Launch *launch;
    u32 *narrow;
    u64 *wide;
    uint8_t *taint;
    const Instruction *next;
    bool is_following; /* the running program has loaded poison */
    LIST(Fact) facts;
    LIST(char) scratch;
    struct Accesses *accesses;
    struct Races *races;
    struct Barriers *barriers;
    jmp_buf out_of_memory;
};

#define LANES(type, operand) ((type *)(sizeof(type) == 4 ? (void *)m->narrow : (void *)m->wide) + i->at[operand])
#define ROW(type, operand, row) (LANES(type, operand) + (row) * i->rows.stride[operand])
#define TAINTS(operand, row) (m->taint + i->at[operand] + (row) * i->rows.stride[operand])

void *grown(Machine *m, void *items, i64 *capacity, i64 wanted, size_t item_size);
void *zeroed(Machine *m, size_t size);
/* Memory that lasts until the next call. */
void *scratch(Machine *m, i64 size);
/* Record a fact of the running program, and return the record. */
Fact *note(Machine *m, Fact fact);
void start_following(Machine *m);

#endif
