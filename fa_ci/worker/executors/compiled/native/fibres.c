/* Runs the work-items of each program, and decides whose turn it is. */
#include <sys/mman.h>

#include "runtime.h"

/* Only the pages that a kernel touches take memory. The guard is a whole number of pages on every machine. */
enum { STACK_BYTES = 1 << 20, GUARD_BYTES = 1 << 16 };
#define AT_THE_END UINT32_MAX /* the site of a lane that has returned */

typedef enum { CAN_RUN, KEEPS_STEP, AT_BARRIER, ENDED } WaveState;

typedef struct {
    WaveState state;
    u32 site;
    u64 resuming; /* the lanes that go on when it is its turn again */
} Wave;

Launch *launch;
Lane *lane;
u32 wave;

static Lane lanes[MOST_ITEMS];
static u32 sites[MOST_ITEMS];
static WaveOperation operations[MOST_ITEMS];
static char *stacks[MOST_ITEMS];
static Wave waves[MOST_WAVES];
static u64 still_to_run; /* of the running wave's lanes */
static void *schedulers_stack_pointer;
static void (*kernel)(const void *arguments);
static const void *arguments;

/* Saves the registers that a call must keep on this stack, and takes those of another. */
void switch_stack(void **own, void *other);

#if defined(__x86_64__)
enum { SAVED_WORDS = 8, RETURN_WORD = 6 }; /* the last word leaves the stack aligned as after a call */
__asm__(
    ".pushsection .text\n.globl switch_stack\n.hidden switch_stack\n.type switch_stack, @function\nswitch_stack:\n"
    "push %rbx\npush %rbp\npush %r12\npush %r13\npush %r14\npush %r15\n"
    "mov %rsp, (%rdi)\nmov %rsi, %rsp\n"
    "pop %r15\npop %r14\npop %r13\npop %r12\npop %rbp\npop %rbx\nret\n.popsection\n");
#elif defined(__aarch64__)
enum { SAVED_WORDS = 20, RETURN_WORD = 11 };
__asm__(
    ".pushsection .text\n.globl switch_stack\n.hidden switch_stack\n.type switch_stack, %function\nswitch_stack:\n"
    "sub sp, sp, #160\n"
    "stp x19, x20, [sp]\nstp x21, x22, [sp, #16]\nstp x23, x24, [sp, #32]\nstp x25, x26, [sp, #48]\n"
    "stp x27, x28, [sp, #64]\nstp x29, x30, [sp, #80]\n"
    "stp d8, d9, [sp, #96]\nstp d10, d11, [sp, #112]\nstp d12, d13, [sp, #128]\nstp d14, d15, [sp, #144]\n"
    "mov x2, sp\nstr x2, [x0]\nmov sp, x1\n"
    "ldp x19, x20, [sp]\nldp x21, x22, [sp, #16]\nldp x23, x24, [sp, #32]\nldp x25, x26, [sp, #48]\n"
    "ldp x27, x28, [sp, #64]\nldp x29, x30, [sp, #80]\n"
    "ldp d8, d9, [sp, #96]\nldp d10, d11, [sp, #112]\nldp d12, d13, [sp, #128]\nldp d14, d15, [sp, #144]\n"
    "add sp, sp, #160\nret\n.popsection\n");
#else
#error "Triton has wheels only for x86-64 and aarch64, and so do the fibres"
#endif

INLINED void hand_over(void **own) {
    if (!still_to_run) {
        switch_stack(own, schedulers_stack_pointer);
        return;
    }
    int next = launch->is_reversed ? 63 - __builtin_clzll(still_to_run) : __builtin_ctzll(still_to_run);
    still_to_run &= ~(1ull << next);
    lane = &lanes[wave * launch->lanes + next];
    switch_stack(own, lane->stack_pointer);
}

u64 meet(u32 site, WaveOperation operation) {
    Lane *own = lane;
    sites[own->item] = site;
    operations[own->item] = operation;
    hand_over(&own->stack_pointer);
    return own->result;
}

u32 site_of_operation(void) { return waves[wave].site; }

static void stay_together(Lane *own, u64 active) {}
static void wait_for_the_other_waves(Lane *own, u64 active) { waves[wave].state = KEEPS_STEP; }
static void wait_at_barrier(Lane *own, u64 active) { waves[wave].state = AT_BARRIER; }
static void end_wave(Lane *own, u64 active) {
    waves[wave].state = ENDED;
    forget_open_accesses();
}

EXPORTED void gpu_keep_lanes_in_step(u32 site) { meet(site, stay_together); }
EXPORTED void gpu_keep_waves_in_step(u32 site) { meet(site, wait_for_the_other_waves); }
EXPORTED void gpu_barrier(u32 site) { meet(site, wait_at_barrier); }
EXPORTED void gpu_end(void) { meet(AT_THE_END, end_wave); }

static bool is_in_a_fibre;

void end_launch(Ending ending, u32 site) {
    launch->ending = ending;
    launch->site = site;
    if (is_in_a_fibre) switch_stack(&lane->stack_pointer, schedulers_stack_pointer);
}

EXPORTED void gpu_refuse(u32 site) { end_launch(UNKNOWN_INSTRUCTION, site); }
EXPORTED void gpu_trap(u32 site) { end_launch(TRAPPED, site); }

EXPORTED u32 gpu_item(void) { return lane->item; }
EXPORTED u32 gpu_wave(void) { return wave; }

EXPORTED u32 gpu_program_id(u32 axis) {
    i64 rest = launch->program;
    for (u32 each = 0; each < axis; each++) rest /= launch->grid[each];
    return (u32)(rest % launch->grid[axis]);
}

/* `tl.num_programs` reads one of these two, as the HSA runtime lays them out. */
static struct {
    u32 programs[3];
    uint16_t items[3];
    char others[238];
} hidden_arguments;
static struct {
    uint16_t header, axes, items[3], reserved;
    u32 all_items[3];
    char others[40];
} dispatch_packet;

EXPORTED void *gpu_hidden_arguments(void) { return &hidden_arguments; }
EXPORTED void *gpu_dispatch_packet(void) { return &dispatch_packet; }

static void describe_grid(void) {
    dispatch_packet.axes = 3;
    for (int axis = 0; axis < 3; axis++) {
        i64 items = axis ? 1 : launch->waves * launch->lanes;
        hidden_arguments.items[axis] = dispatch_packet.items[axis] = (uint16_t)items;
        hidden_arguments.programs[axis] = (u32)launch->grid[axis];
        dispatch_packet.all_items[axis] = (u32)(launch->grid[axis] * items);
    }
}

/* Sites are numbered in the order of the code. So lanes that a branch has parted come together again if those at the
 * lowest site always go first. */
static void run_wave(void) {
    Wave *own = &waves[wave];
    i64 count = launch->lanes, first = wave * count;
    while (own->state == CAN_RUN) {
        still_to_run = own->resuming;
        is_in_a_fibre = true;
        hand_over(&schedulers_stack_pointer);
        is_in_a_fibre = false;
        if (launch->ending) return;
        u32 lowest = AT_THE_END;
        u64 active = 0;
        for (i64 each = 0; each < count; each++) lowest = sites[first + each] < lowest ? sites[first + each] : lowest;
        for (i64 each = 0; each < count; each++) active |= (u64)(sites[first + each] == lowest) << each;
        own->site = lowest;
        own->resuming = active;
        lane = &lanes[first + __builtin_ctzll(active)];
        operations[lane->item](&lanes[first], active);
        if (launch->ending) return;
    }
}

/* Waves that keep step go first, by the same rule as lanes. Returns false if all have ended. */
static bool release_waves(void) {
    u32 lowest = AT_THE_END;
    for (Wave *each = waves; each < waves + launch->waves; each++)
        if (each->state == KEEPS_STEP && each->site < lowest) lowest = each->site;
    if (lowest == AT_THE_END) pass_barrier();
    bool has_released = false;
    for (Wave *each = waves; each < waves + launch->waves; each++) {
        if (lowest == AT_THE_END ? each->state == AT_BARRIER : each->state == KEEPS_STEP && each->site == lowest) {
            each->state = CAN_RUN;
            has_released = true;
        }
    }
    return has_released;
}

static void be_a_work_item(void) {
    kernel(arguments);
    gpu_end();
}

static void run_program(i64 number) {
    launch->program = number;
    for (u32 item = 0; item < launch->waves * launch->lanes; item++) {
        /* If all stacks started at the same offset, they would compete for the same few lines of the CPU's cache. */
        void **saved = (void **)(stacks[item] + STACK_BYTES - item % 64 * 64) - SAVED_WORDS;
        saved[RETURN_WORD] = (void *)be_a_work_item;
        lanes[item] = (Lane){.stack_pointer = saved, .item = item};
    }
    for (i64 each = 0; each < launch->waves; each++) waves[each] = (Wave){.state = CAN_RUN, .resuming = all_lanes()};
    start_shared_memory();
    do {
        for (i64 turn = 0; turn < launch->waves && !launch->ending; turn++) {
            wave = (u32)(launch->is_reversed ? launch->waves - 1 - turn : turn);
            run_wave();
        }
    } while (!launch->ending && release_waves());
}

static bool make_stacks(void) {
    for (i64 item = 0; item < launch->waves * launch->lanes; item++) {
        if (stacks[item]) continue;
        char *guard =
            mmap(NULL, GUARD_BYTES + STACK_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (guard == MAP_FAILED || mprotect(guard + GUARD_BYTES, STACK_BYTES, PROT_READ | PROT_WRITE)) return false;
        stacks[item] = guard + GUARD_BYTES;
    }
    return true;
}

EXPORTED void run_launch(Launch *given, void (*entry)(const void *)) {
    launch = given;
    kernel = entry;
    const i64 *sample = (const i64 *)((Region *)(launch + 1) + launch->region_count);
    arguments = sample + launch->sample_count;
    if (!make_stacks()) end_launch(OUT_OF_MEMORY, 0);
    describe_grid();
    start_global_memory();
    i64 count = launch->sample_count ? launch->sample_count : launch->grid[0] * launch->grid[1] * launch->grid[2];
    for (i64 turn = 0; turn < count && !launch->ending; turn++) run_program(launch->sample_count ? sample[turn] : turn);
}

EXPORTED const i64 structure_sizes[] = {sizeof(Race), sizeof(Region), sizeof(Launch)};
