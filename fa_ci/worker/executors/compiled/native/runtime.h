/* Stands for an AMD GPU under a kernel whose LLVM IR has been compiled for the host.
 *
 * Each work-item is a fibre. It runs until it needs the other lanes of its wave, leaves its operands in its `Lane`, and
 * hands over to the next one. The operation is then done once for the wave. Waves take turns from barrier to barrier,
 * and programs run one after another, so every run is the same.
 *
 * Kernels call the functions whose names start with `gpu_`. A site is the number of the instruction that calls.
 * `running.py` mirrors the enum and the structures that follow, and a test holds the two together.
 */
#ifndef FA_CI_RUNTIME_H
#define FA_CI_RUNTIME_H

#include "basics.h"

enum { MOST_ITEMS = 1024, MOST_WAVES = 32, MOST_LANES = 64, MOST_RACES = 16, MOST_SHARED_BYTES = 160 * 1024 };
enum { WIDEST_ACCESS = 1024 }; /* in bytes; the translation refuses a wider one */

typedef enum { FINISHED, UNKNOWN_INSTRUCTION, TRAPPED, STRAY_READ, STRAY_WRITE, OUT_OF_MEMORY } Ending;

typedef enum {
    READ_AND_WRITE,
    TWO_WRITES,
    OPEN_READ,       /* it has passed a barrier that did not wait for it */
    UNFINISHED_COPY, /* from global memory */
} RaceKind;

/* The second site is always a write. The details are those of the first time. */
typedef struct {
    i64 kind, site, other_site, program, wave, other_wave;
} Race;

/* A storage. Kernels know it by its address in the package's process, and its copy lies `offset` after the launch. */
typedef struct {
    u64 address, size, offset, is_written;
} Region;

/* It is followed by its regions, the numbers of its programs, and eight bytes for each argument. */
typedef struct {
    i64 grid[3];
    i64 waves, lanes, shared_bytes;
    i64 is_reversed; /* waves and lanes take their turns from the last to the first */
    i64 region_count;
    i64 sample_count; /* 0 if all programs run */
    /* What the runtime reports. */
    i64 program, ending, site;
    i64 site_of_division_by_zero;
    i64 race_count;
    Race races[MOST_RACES];
} Launch;

typedef struct {
    void *stack_pointer;
    u64 operands[6], result;
    u32 item;        /* its number in the program */
    u32 waited_for;  /* its accesses of shared memory are complete up to this place in its wave's log */
    bool clamps_fp8; /* the bit FP16_OVFL of the mode register */
} Lane;

/* Does something for the lanes of a wave that have come to one site. */
typedef void (*WaveOperation)(Lane *lanes, u64 active);

extern Launch *launch;
extern Lane *lane; /* the running one; in a `WaveOperation`, the first active one */
extern u32 wave;   /* the number of the running one */

#define EACH_LANE(name, mask) \
    for (u64 rest = (mask), name = 0; rest && (name = __builtin_ctzll(rest), 1); rest &= rest - 1)

INLINED u64 all_lanes(void) { return ~0ull >> (64 - launch->lanes); }
INLINED u32 number_in_wave(void) { return lane->item & (u32)(launch->lanes - 1); }

/* fibres.c */
u64 meet(u32 site, WaveOperation operation);
u32 site_of_operation(void);
void end_launch(Ending ending, u32 site); /* called in a fibre, it never returns */

/* global_memory.c */
void start_global_memory(void);
void *checked_address(u32 site, u64 address, u32 size, bool writes);

/* shared_memory.c */
void start_shared_memory(void);
void pass_barrier(void);
void forget_open_accesses(void);

#endif
