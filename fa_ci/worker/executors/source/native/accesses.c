/* Cuts an access into runs, and keeps each inside the allocation that its pointer came from.
 *
 * Kernels work on the process's own memory. A stray write would corrupt it, so that the same fault showed differently
 * in each run, or took a later test down.
 */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "memory.h"

/* torch takes the GPU's memory in blocks of at least this size, so a read that strays by less rarely faults. */
enum { NEAR_BYTES = 2 << 20 };
enum { STRETCH = 32 }; /* lanes that are looked at together */

void prepare_accesses(Machine *m) { m->accesses = zeroed(m, sizeof *m->accesses); }

void free_accesses(Machine *m) {
    struct Accesses *accesses = m->accesses;
    if (!accesses) return;
    free(accesses->runs.items);
    free(accesses->spans.items);
    free(accesses->strays.items);
    free(accesses->changed.items);
    free(accesses->polls.items);
    free(accesses);
}

/* Return the first lane from `lane` on where the mask is not `value`. */
static i64 end_of_stretch(const i32 *mask, i64 lane, i64 end, i32 value) {
    for (; lane + STRETCH <= end; lane += STRETCH) {
        i32 differs = 0;
        for (int k = 0; k < STRETCH; k++) differs |= mask[lane + k] ^ value;
        if (differs) break;
    }
    while (lane < end && mask[lane] == value) lane++;
    return lane;
}

/* Add the spans of some lanes of a row. A span is a run whose address counts from the row's base. */
#define ADD_SPANS(name, type)                                                                                         \
    static void name(Machine *m, const type *offsets, i64 lane, i64 end, i64 scale) {                                 \
        while (lane < end) {                                                                                          \
            i64 next = lane + 1, step = next < end ? (i64)offsets[next] - offsets[lane] : 0;                          \
            for (; next + STRETCH <= end; next += STRETCH) {                                                          \
                i64 differs = 0;                                                                                      \
                for (int k = 0; k < STRETCH; k++) differs |= ((i64)offsets[next + k] - offsets[next + k - 1]) ^ step; \
                if (differs) break;                                                                                   \
            }                                                                                                         \
            while (next < end && (i64)offsets[next] - offsets[next - 1] == step) next++;                              \
            APPEND(m, m->accesses->spans, (Run){lane, next - lane, offsets[lane] * scale, step * scale, 0});          \
            lane = next;                                                                                              \
        }                                                                                                             \
    }

ADD_SPANS(add_narrow_spans, i32)
ADD_SPANS(add_wide_spans, i64)

static i64 offset_at(Machine *m, const Instruction *i, i64 row, i64 column) {
    i64 lane = column * i->columns.stride[OFFSETS];
    i64 offset = has_flag(i, HAS_WIDE_OFFSETS) ? ROW(i64, OFFSETS, row)[lane] : ROW(i32, OFFSETS, row)[lane];
    return offset * i->option[SCALE_OPTION];
}

/* A null mask lets the whole row through. */
static void find_spans(Machine *m, const Instruction *i, i64 row, const i32 *mask) {
    i64 columns = i->columns.size, scale = i->option[SCALE_OPTION];
    m->accesses->spans.count = 0;
    for (i64 lane = 0, end; lane < columns; lane = end) {
        if (mask) lane = end_of_stretch(mask, lane, columns, 0);
        end = mask ? end_of_stretch(mask, lane, columns, 1) : columns;
        if (lane == end) break;
        if (!i->columns.stride[OFFSETS])
            APPEND(m, m->accesses->spans, (Run){lane, end - lane, offset_at(m, i, row, 0), 0, 0});
        else if (has_flag(i, HAS_WIDE_OFFSETS))
            add_wide_spans(m, ROW(i64, OFFSETS, row), lane, end, scale);
        else
            add_narrow_spans(m, ROW(i32, OFFSETS, row), lane, end, scale);
    }
}

/* A lane whose address comes from unwritten memory is a fault, and is dropped. Return the row's mask without those. */
static const i32 *without_tainted_addresses(Machine *m, const Instruction *i, i64 row, Deed deed) {
    i32 *kept = scratch(m, i->columns.size * (i64)sizeof(i32));
    for (i64 column = 0; column < i->columns.size; column++) {
        uint8_t of_mask = TAINTS(MASK, row)[column * i->columns.stride[MASK]], of_address = *TAINTS(BASE, row);
        if (!of_address) of_address = TAINTS(OFFSETS, row)[column * i->columns.stride[OFFSETS]];
        bool is_active = ROW(i32, MASK, row)[column * i->columns.stride[MASK]];
        if (of_mask && deed == STORE)
            note(m, (Fact){.kind = POISON_IN_STORE_MASK, .place = i->place, .origin = of_mask});
        if (of_address && is_active && !of_mask)
            note(m, (Fact){.kind = POISON_IN_ADDRESS, .place = i->place, .origin = of_address});
        kept[column] = is_active && !of_address;
    }
    return kept;
}

static bool has_taint(Machine *m, const Instruction *i, int operand, i64 row) {
    uint8_t found = 0;
    const uint8_t *taints = TAINTS(operand, row);
    for (i64 lane = 0, count = i->columns.stride[operand] ? i->columns.size : 1; lane < count; lane++)
        found |= taints[lane];
    return found;
}

INLINED bool holds(i64 start, i64 size, i64 address, i64 bytes) {
    return address >= start && size >= bytes && address - start <= size - bytes;
}

/* Take the number out of a run's address. One that no argument has comes from an offset that is garbage. */
static Run unnumbered(const Launch *launch, Run run) {
    i64 number = number_in((u64)run.address);
    run.argument = number < launch->argument_count ? number : 0;
    run.address -= run.argument << NUMBER_SHIFT;
    return run;
}

static bool is_inside(const Launch *launch, const Run *run, i64 size) {
    const Argument *argument = &launch->arguments[run->argument];
    bool is_short = run->step < (1ll << 40) && run->step > -(1ll << 40); /* so that its end cannot wrap around */
    return run->argument && is_short && holds(argument->start, argument->size, run->address, size) &&
           holds(argument->start, argument->size, run->address + (run->count - 1) * run->step, size);
}

static void add_run(Machine *m, Run numbered, i64 size) {
    struct Accesses *accesses = m->accesses;
    Run run = unnumbered(m->launch, numbered);
    accesses->active_lanes += run.count;
    if (is_inside(m->launch, &run, size)) {
        Run *last = accesses->runs.count ? &accesses->runs.items[accesses->runs.count - 1] : NULL;
        bool continues = last && last->argument == run.argument && last->lane + last->count == run.lane &&
                         last->step == run.step && last->address + last->count * last->step == run.address;
        if (continues)
            last->count += run.count;
        else
            APPEND(m, accesses->runs, run);
        return;
    }
    for (i64 k = 0; k < run.count; k++) {
        Run single = unnumbered(m->launch, (Run){run.lane + k, 1, numbered.address + k * run.step, size, 0});
        if (is_inside(m->launch, &single, size))
            APPEND(m, accesses->runs, single);
        else
            APPEND(m, accesses->strays, single);
    }
}

static i64 argument_at(const Launch *launch, i64 address, i64 size) {
    for (i64 number = 1; number < launch->argument_count; number++)
        if (holds(launch->arguments[number].start, launch->arguments[number].size, address, size)) return number;
    return 0;
}

/* That is all that can be known of an address without a tensor. */
static bool is_mapped(i64 address) {
    unsigned char answer;
    i64 page = address & -(i64)sysconf(_SC_PAGESIZE);
    return page > 0 && mincore((void *)page, 1, &answer) == 0;
}

/* Allow `base + (other.data_ptr() - base.data_ptr())`, if the package has taken both addresses. A block that runs
 * over the end of its own tensor is a fault, wherever it lands. */
static bool may_be_a_difference(Machine *m, i64 number, i64 sound_runs) {
    for (i64 at = 0; at < sound_runs; at++)
        if (m->accesses->runs.items[at].argument == number) return false;
    return m->launch->arguments[number].is_addressed;
}

static Stop settle_strays(Machine *m, const Instruction *i, Deed deed) {
    Launch *launch = m->launch;
    struct Accesses *accesses = m->accesses;
    i64 size = size_of(i), sound_runs = accesses->runs.count, asked_about = -1;
    bool is_difference = false;
    for (i64 at = 0; at < accesses->strays.count; at++) {
        Run stray = accesses->strays.items[at];
        const Argument *own = &launch->arguments[stray.argument];
        if (stray.argument != asked_about)
            is_difference = may_be_a_difference(m, asked_about = stray.argument, sound_runs);
        if (is_difference && !launch->has_tables) return NEEDS_TABLES;
        i64 other = is_difference ? argument_at(launch, stray.address, size) : 0;
        if (other && launch->arguments[other].is_addressed) {
            stray.argument = other;
        } else if (!stray.argument && is_mapped(stray.address)) {
            launch->has_reached_unknown_memory = true;
        } else {
            i64 offset = stray.address - own->start;
            bool is_near = stray.argument && offset >= -NEAR_BYTES && offset + size <= own->size + NEAR_BYTES;
            bool is_illegal = !launch->sanitizes && (deed != LOAD || !is_near);
            if (launch->sanitizes || is_illegal)
                note(m, (Fact){OUT_OF_BOUNDS, i->place, stray.argument, .deed = deed, .offset = offset, .size = size});
            if (is_illegal) return ILLEGAL_ACCESS;
            /* A stray in a buffer's guard goes ahead, so that its case fails as on a GPU. */
            stray.argument =
                stray.argument && holds(own->whole_start, own->whole_size, stray.address, size) ? 0 : STRAY;
        }
        APPEND(m, accesses->runs, stray);
    }
    return GO_ON;
}

Stop resolve(Machine *m, const Instruction *i, Deed deed) {
    struct Accesses *accesses = m->accesses;
    accesses->runs.count = accesses->strays.count = accesses->active_lanes = 0;
    i64 columns = i->columns.size, size = size_of(i);
    const i32 *mask_of_spans = NULL;
    bool has_spans = false;
    for (i64 row = 0; row < i->rows.size; row++) {
        const i32 *mask = ROW(i32, MASK, row);
        if (m->is_following &&
            (has_taint(m, i, BASE, row) || has_taint(m, i, OFFSETS, row) || has_taint(m, i, MASK, row))) {
            mask = without_tainted_addresses(m, i, row, deed);
            has_spans = false;
        } else if (!i->columns.stride[MASK]) {
            if (!*mask) continue;
            mask = NULL;
        } else if (mask != mask_of_spans && end_of_stretch(mask, 0, columns, 1) == columns) {
            mask = NULL;
        }
        /* Most tiles have the same offsets in each row. */
        if (!has_spans || mask != mask_of_spans || i->rows.stride[OFFSETS]) find_spans(m, i, row, mask);
        has_spans = true;
        mask_of_spans = mask;
        for (i64 at = 0; at < accesses->spans.count; at++) {
            Run run = accesses->spans.items[at];
            run.lane += row * columns;
            run.address += *ROW(i64, BASE, row);
            if (run.count == 1) run.step = size;
            add_run(m, run, size);
        }
    }
    return accesses->strays.count ? settle_strays(m, i, deed) : GO_ON;
}

/* Pointers that a kernel makes from integers get the numbers of their tensors, and are then checked like arguments. */
OPERATION(number_pointers) {
    for (i64 lane = 0, number = 0; lane < i->columns.size; lane++) {
        i64 address = LANES(i64, FIRST)[lane];
        const Argument *last = &m->launch->arguments[number];
        if (!holds(last->start, last->size, address, 1)) number = argument_at(m->launch, address, 1);
        if (!number && !m->launch->has_tables) return NEEDS_TABLES;
        LANES(i64, RESULT)[lane] = address + (number << NUMBER_SHIFT);
    }
    return GO_ON;
}

OPERATION(unnumber_pointers) {
    for (i64 lane = 0; lane < i->columns.size; lane++)
        LANES(i64, RESULT)[lane] = unnumbered(m->launch, (Run){.address = LANES(i64, FIRST)[lane]}).address;
    return GO_ON;
}
