/* Shared memory (LDS), and the races in it.
 *
 * Two waves race if one changes a byte that the other reads or writes between the same two barriers. A write of the
 * value that is already there changes nothing, and Triton makes many of those where waves hold the same elements.
 * A read is checked at once against the writes before it, and at the next barrier against those after it.
 *
 * `s_barrier` does not wait for a wave's accesses. Those that nothing else has waited for stay open, and so count
 * again after the barrier.
 */
#include "runtime.h"

enum { LONGEST_LOG = 1 << 20, MOST_COPIES = 1024 };
enum { WRITTEN = 1, CHANGED = 2, IS_BEING_COPIED = 4 }; /* the state of a byte since the last barrier */

typedef struct {
    u32 site, at;
    uint16_t size;
    uint8_t lane;
    enum __attribute__((packed)) { READ, READ_BEFORE_THE_BARRIER, WRITE } deed;
} Access;

typedef struct {
    u32 at, size, stride;
    u32 marks_before;
    u64 active;
} Copy;

typedef struct {
    Access log[LONGEST_LOG];
    u32 count;
    Lane *lanes;
    Copy copies[MOST_COPIES]; /* a ring */
    u32 started, finished, marks;
} OfAWave;

static _Alignas(64) uint8_t bytes[MOST_SHARED_BYTES], states[MOST_SHARED_BYTES];
static u32 writers[MOST_SHARED_BYTES]; /* a bit for each wave, where the state is not 0 */
static u32 write_sites[MOST_SHARED_BYTES / 2];
static u32 lowest_written, end_of_written;
static bool has_changes;
static OfAWave of_waves[MOST_WAVES];

void start_shared_memory(void) {
    memset(bytes, 0xFF, (size_t)launch->shared_bytes); /* a NaN in most formats */
    memset(states, 0, (size_t)launch->shared_bytes);
    lowest_written = MOST_SHARED_BYTES;
    end_of_written = 0;
    has_changes = false;
    for (OfAWave *each = of_waves; each < of_waves + launch->waves; each++)
        each->count = each->started = each->finished = each->marks = 0;
}

static __attribute__((cold)) void note_race(RaceKind kind, u32 site, u32 own_wave, u32 at) {
    u32 others = writers[at] & ~(1u << own_wave), other_site = write_sites[at / 2];
    for (Race *known = launch->races; known < launch->races + launch->race_count; known++)
        if (known->kind == kind && known->site == site) return;
    if (launch->race_count < MOST_RACES) {
        Race race = {kind, site, other_site, launch->program, own_wave, others ? (u32)__builtin_ctz(others) : own_wave};
        launch->races[launch->race_count++] = race;
    }
}

INLINED bool any_is(uint8_t state, u32 at, u32 size) {
    uint8_t all = 0;
    for (u32 each = 0; each < size; each++) all |= (states + at)[each];
    return all & state;
}

static void check_read(const Access *read, u32 own_wave) {
    for (u32 at = read->at; at < read->at + read->size; at++) {
        if (states[at] & CHANGED && !(writers[at] >> own_wave & 1)) {
            RaceKind kind = read->deed == READ ? READ_AND_WRITE : OPEN_READ;
            note_race(states[at] & IS_BEING_COPIED && kind != OPEN_READ ? UNFINISHED_COPY : kind, read->site, own_wave,
                      at);
            return;
        }
    }
}

static void check_log(u32 own_wave) {
    const OfAWave *own = &of_waves[own_wave];
    for (const Access *each = own->log; has_changes && each < own->log + own->count; each++) {
        bool may_overlap = each->at < end_of_written && each->at + each->size > lowest_written;
        if (may_overlap && each->deed != WRITE) check_read(each, own_wave);
    }
}

static void wait_for_nothing_more(OfAWave *own) {
    for (i64 each = 0; own->lanes && each < launch->lanes; each++) own->lanes[each].waited_for = 0;
}

INLINED void log_access(u32 site, u32 at, u32 size, bool writes) {
    OfAWave *own = &of_waves[wave];
    if (own->count == LONGEST_LOG) { /* in a long loop with no barrier, which repeats its accesses */
        check_log(wave);
        wait_for_nothing_more(own);
        own->count = 0;
    }
    u32 number = number_in_wave();
    own->lanes = lane - number;
    own->log[own->count++] = (Access){site, at, (uint16_t)size, (uint8_t)number, writes ? WRITE : READ};
}

/* Outside its part of the memory, a program reads zeros and writes nothing. Triton masks copies in that way. */
INLINED bool is_outside(u32 at, u32 size) { return (u64)at + size > (u64)launch->shared_bytes; }

INLINED void *read_shared(u32 site, u32 at, u32 size) {
    static _Alignas(64) char zeros[WIDEST_ACCESS];
    if (is_outside(at, size)) return memset(zeros, 0, size);
    log_access(site, at, size, false);
    if (has_changes && any_is(CHANGED, at, size)) {
        check_read(&(Access){site, at, (uint16_t)size, 0, READ}, wave);
        if (any_is(IS_BEING_COPIED, at, size)) note_race(UNFINISHED_COPY, site, wave, at);
    }
    return bytes + at;
}

INLINED void note_range(u32 at, u32 size) {
    lowest_written = at < lowest_written ? at : lowest_written;
    end_of_written = at + size > end_of_written ? at + size : end_of_written;
}

static void write_over_a_write(u32 site, u32 at, const uint8_t *values, u32 size, uint8_t if_changed) {
    for (u32 end = at + size; at < end; at++, values++) {
        bool changes = bytes[at] != *values;
        if (!states[at]) writers[at] = 0;
        if (changes && writers[at] & ~(1u << wave)) note_race(TWO_WRITES, site, wave, at);
        writers[at] |= 1u << wave;
        states[at] |= WRITTEN | (changes ? if_changed : 0);
    }
}

/* Returns whether it has changed a byte. */
INLINED bool put(u32 site, u32 at, const uint8_t *restrict values, u32 size, uint8_t if_changed) {
    bool changes = memcmp(bytes + at, values, size) != 0;
    if (any_is(WRITTEN, at, size)) {
        write_over_a_write(site, at, values, size, if_changed);
    } else {
        for (u32 each = 0; each < size; each++)
            (states + at)[each] = WRITTEN | ((bytes + at)[each] != values[each] ? if_changed : 0);
        for (u32 each = 0; each < size; each++) (writers + at)[each] = 1u << wave;
    }
    for (u32 each = 0; each < (size + 1) / 2; each++) (write_sites + at / 2)[each] = site;
    memcpy(bytes + at, values, size);
    note_range(at, size);
    has_changes |= changes;
    return changes;
}

INLINED void write_shared(u32 site, u32 at, const uint8_t *values, u32 size) {
    if (!is_outside(at, size) && put(site, at, values, size, CHANGED)) log_access(site, at, size, true);
}

/* With the usual sizes as constants, the compiler makes a few vector instructions of each loop. */
#define WITH_CONSTANT_SIZE(size, call) \
    ((size) == 16 ? call(16) : (size) == 8 ? call(8) : (size) == 4 ? call(4) : (size) == 2 ? call(2) : call(size))

EXPORTED void *gpu_read_shared(u32 site, u64 pointer, u32 size) {
#define READ_OF(constant) read_shared(site, (u32)pointer, constant)
    return WITH_CONSTANT_SIZE(size, READ_OF);
}

EXPORTED void gpu_write_shared(u32 site, u64 pointer, const uint8_t *values, u32 size) {
#define WRITE_OF(constant) write_shared(site, (u32)pointer, values, constant)
    WITH_CONSTANT_SIZE(size, WRITE_OF);
}

EXPORTED void gpu_wait_for_shared(void) { lane->waited_for = of_waves[wave].count; }

void forget_open_accesses(void) {
    OfAWave *own = &of_waves[wave];
    for (i64 each = 0; own->count && each < launch->lanes; each++) own->lanes[each].waited_for = own->count;
}

static void keep_open_accesses(u32 own_wave) {
    OfAWave *own = &of_waves[own_wave];
    u32 count = own->count;
    own->count = 0;
    for (u32 position = 0; position < count; position++) {
        Access access = own->log[position];
        if (position < own->lanes[access.lane].waited_for) continue;
        if (access.deed == WRITE) {
            for (u32 at = access.at; at < access.at + access.size; at++) {
                writers[at] = (states[at] ? writers[at] : 0) | 1u << own_wave;
                states[at] |= WRITTEN | CHANGED;
            }
            note_range(access.at, access.size);
            has_changes = true;
        } else {
            access.deed = READ_BEFORE_THE_BARRIER;
        }
        own->log[own->count++] = access;
    }
    if (count) wait_for_nothing_more(own);
}

void pass_barrier(void) {
    for (u32 each = 0; each < launch->waves; each++) check_log(each);
    uint8_t are_left = 0;
    for (u64 at = lowest_written; at < end_of_written; at++) {
        states[at] = states[at] & IS_BEING_COPIED ? states[at] : 0;
        are_left |= states[at];
    }
    has_changes = are_left;
    if (!are_left) {
        lowest_written = MOST_SHARED_BYTES;
        end_of_written = 0;
    }
    for (u32 each = 0; each < launch->waves; each++) keep_open_accesses(each);
}

/* A copy from global memory is under way until its wave has waited for it. Each lane's part goes after that of the lane
 * before it, from the address that the first lane gives. */
static void start_copy(Lane *lanes, u64 active) {
    OfAWave *own = &of_waves[wave];
    u32 size = (u32)lane->operands[2];
    Copy copy = {(u32)lane->operands[1], size, size > 4 ? 16 : 4, own->marks, active};
    EACH_LANE(each, active) {
        u32 at = copy.at + (u32)each * copy.stride;
        const uint8_t *values = (const uint8_t *)lanes[each].operands[0];
        if (!is_outside(at, size)) put(site_of_operation(), at, values, size, CHANGED | IS_BEING_COPIED);
    }
    own->copies[own->started++ % MOST_COPIES] = copy;
}

EXPORTED void gpu_copy_to_shared(u32 site, const void *from, u64 pointer, u32 size) {
    lane->operands[0] = (u64)from;
    lane->operands[1] = pointer;
    lane->operands[2] = size;
    meet(site, start_copy);
}

static void finish_oldest_copy(OfAWave *own) {
    const Copy *copy = &own->copies[own->finished++ % MOST_COPIES];
    EACH_LANE(each, copy->active) {
        u32 at = copy->at + (u32)each * copy->stride;
        for (u32 byte = 0; byte < copy->size && !is_outside(at, copy->size); byte++)
            (states + at)[byte] &= (uint8_t)~IS_BEING_COPIED;
    }
}

static void wait_for_copies(Lane *lanes, u64 active) {
    OfAWave *own = &of_waves[wave];
    while (own->started - own->finished > lane->operands[0]) finish_oldest_copy(own);
}

static void wait_for_marks(Lane *lanes, u64 active) {
    OfAWave *own = &of_waves[wave];
    while (own->finished != own->started &&
           own->copies[own->finished % MOST_COPIES].marks_before + lane->operands[0] < own->marks)
        finish_oldest_copy(own);
}

static void mark_copies(Lane *lanes, u64 active) { of_waves[wave].marks++; }

/* Each of the two lets so many of the latest stay under way. */
EXPORTED void gpu_wait_for_copies(u32 site, u32 left) {
    lane->operands[0] = left;
    meet(site, wait_for_copies);
}

EXPORTED void gpu_wait_for_marks(u32 site, u32 left) {
    lane->operands[0] = left;
    meet(site, wait_for_marks);
}

EXPORTED void gpu_mark_copies(u32 site) { meet(site, mark_copies); }
