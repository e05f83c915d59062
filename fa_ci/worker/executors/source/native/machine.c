/* The loop that runs instructions, and the instructions that steer it. */
#include "machine.h"

#include <stdlib.h>

#include "memory.h"

/* About a twentieth of a second, in lanes. */
enum { WORK_BETWEEN_PAUSES = 100 * 1000 * 1000 };

void *grown(Machine *m, void *items, i64 *capacity, i64 wanted, size_t item_size) {
    i64 enough = wanted > 2 * *capacity ? wanted : 2 * *capacity;
    void *moved = realloc(items, (size_t)enough * item_size);
    if (!moved) longjmp(m->out_of_memory, 1);
    *capacity = enough;
    return moved;
}

void *zeroed(Machine *m, size_t size) {
    void *memory = calloc(1, size);
    if (!memory) longjmp(m->out_of_memory, 1);
    return memory;
}

void *scratch(Machine *m, i64 size) {
    enum { CACHE_LINE = 64 };
    RESERVE(m, m->scratch, size + CACHE_LINE);
    return m->scratch.items + (-(uintptr_t)m->scratch.items & (CACHE_LINE - 1));
}

Fact *note(Machine *m, Fact fact) {
    i64 program = m->launch->program;
    for (i64 at = 0; at < m->facts.count; at++) {
        Fact *known = &m->facts.items[at];
        bool is_the_same = known->kind == fact.kind && known->place == fact.place && known->argument == fact.argument;
        if (is_the_same && (fact.kind == POISON_LOADED || known->origin == fact.origin)) {
            known->programs += known->latest_program != program;
            known->latest_program = program;
            if (fact.offset < known->lowest) known->lowest = fact.offset;
            if (fact.offset > known->highest) known->highest = fact.offset;
            return known;
        }
    }
    fact.program = fact.latest_program = program;
    fact.programs = 1;
    fact.lowest = fact.highest = fact.offset;
    APPEND(m, m->facts, fact);
    m->launch->facts = m->facts.items;
    m->launch->fact_count = m->facts.count;
    return &m->facts.items[m->facts.count - 1];
}

void start_following(Machine *m) {
    if (!m->is_following) memset(m->taint, 0, (size_t)m->launch->lanes);
    m->is_following = true;
}

static void start_program(Machine *m) {
    m->next = m->launch->code;
    m->is_following = false;
    start_program_for_races(m);
    forget_loads(m);
    forget_polls(m);
}

/* Operations know two axes. This repeats one along the others. */
static void each_plane(Machine *m, Operation operation, const Instruction *whole) {
    const Axis *axis = &m->launch->axes[whole->outer_first];
    Instruction part = *whole;
    part.outer_count--;
    part.outer_first++;
    for (i64 index = 0; index < axis->size; index++) {
        if (part.outer_count)
            each_plane(m, operation, &part);
        else
            operation(m, &part);
        for (int operand = 0; operand < OPERANDS; operand++) part.at[operand] += axis->stride[operand];
    }
}

INLINED Stop perform(Machine *m, Operation operation, const Instruction *i) {
    if (!i->outer_count) return operation(m, i);
    each_plane(m, operation, i);
    return GO_ON;
}

static __attribute__((noinline)) Stop run(Machine *m) {
    if (!m->next) {
        prepare_accesses(m);
        prepare_races(m);
        prepare_barriers(m);
        start_program(m);
    }
    Launch *launch = m->launch;
    for (i64 pause_at = launch->work + WORK_BETWEEN_PAUSES; launch->work < pause_at;) {
        const Instruction *i = m->next++;
        if (m->is_following && i->follow) perform(m, i->follow, i);
        Stop stop = perform(m, i->run, i);
        if (stop != GO_ON) {
            launch->stopped_at = i - launch->code;
            if (stop == NEEDS_TABLES) m->next = i;
            return stop;
        }
        launch->work += i->cost;
    }
    return PAUSED;
}

EXPORTED Machine *start_launch(Launch *launch) {
    Machine *m = calloc(1, sizeof *m);
    if (m) *m = (Machine){.launch = launch, .narrow = launch->narrow, .wide = launch->wide, .taint = launch->taint};
    return m;
}

EXPORTED Stop resume_launch(Machine *m) {
    if (setjmp(m->out_of_memory)) return OUT_OF_MEMORY;
    return run(m);
}

EXPORTED void end_launch(Machine *m) {
    free_accesses(m);
    free_races(m);
    free_barriers(m);
    free(m->facts.items);
    free(m->scratch.items);
    free(m);
}

EXPORTED const i64 structure_sizes[] = {sizeof(Axis), sizeof(Instruction), sizeof(Argument), sizeof(Fact),
                                        sizeof(Launch)};

static i64 program_count(const Launch *launch) { return launch->grid[0] * launch->grid[1] * launch->grid[2]; }

OPERATION(end_program) {
    Launch *launch = m->launch;
    if (launch->next_program) {
        if (launch->next_program == launch->end_of_programs) return FINISHED;
        launch->program = *launch->next_program++;
    } else if (++launch->program == program_count(launch)) {
        return FINISHED;
    }
    start_program(m);
    return GO_ON;
}

/* The first axis counts fastest, which is the order that a GPU starts programs in. */
OPERATION(program_id) {
    i64 rest = m->launch->program, *grid = m->launch->grid;
    for (i64 axis = 0; axis < i->option[0]; axis++) rest /= grid[axis];
    *LANES(i32, RESULT) = (i32)(rest % grid[i->option[0]]);
    return GO_ON;
}

OPERATION(programs_on_axis) {
    *LANES(i32, RESULT) = (i32)m->launch->grid[i->option[0]];
    return GO_ON;
}

OPERATION(jump) {
    m->next = m->launch->code + i->option[0];
    return GO_ON;
}

OPERATION(jump_unless) { return *LANES(i32, FIRST) ? GO_ON : jump(m, i); }

OPERATION(nothing) { return GO_ON; }

OPERATION(host_call) { return HOST_CALL; }

/* Python is asked to raise the error only if a lane is false. */
OPERATION(assert_all) {
    for (i64 lane = 0; lane < i->columns.size; lane++)
        if (!LANES(i32, FIRST)[lane]) return HOST_CALL;
    return GO_ON;
}

/* These two keep the largest value of a tile, for the check of 32-bit offsets. The first and the last program are
 * enough, because the others compute their offsets in the same way. */
static bool is_observed(const Launch *launch) {
    return launch->program == 0 || launch->program == program_count(launch) - 1;
}

OPERATION(observe_size) {
    if (!is_observed(m->launch)) return GO_ON;
    i64 *largest = &m->launch->observed[i->option[0]];
    for (i64 lane = 0; lane < i->columns.size; lane++) {
        i64 size = llabs(LANES(i32, FIRST)[lane]);
        if (size > *largest) *largest = size;
    }
    return GO_ON;
}

/* A program has come into a block of the kernel. */
OPERATION(visit) {
    m->launch->observed[i->option[0]] = 1;
    return GO_ON;
}

OPERATION(observe_argument) {
    if (is_observed(m->launch)) m->launch->observed[i->option[0]] = number_in(*LANES(u64, FIRST));
    return GO_ON;
}
