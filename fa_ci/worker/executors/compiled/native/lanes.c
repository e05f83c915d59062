/* Moves between the lanes of a wave, as AMD's manuals of the instruction sets define them.
 *
 * Each function takes the operands of LLVM's intrinsic, in their order and widened to 64 bits.
 */
#include "runtime.h"

enum { NO_LANE = -1, ROW = 16 };

/* Defines `gpu_name`. The body that follows gives the result of the lane `own`. */
#define MOVE(name)                                                                             \
    INLINED u64 result_of_##name(const Lane *lanes, u64 active, int own, const u64 *operand);  \
    static void name(Lane *lanes, u64 active) {                                                \
        EACH_LANE(each, active)                                                                \
        lanes[each].result = result_of_##name(lanes, active, (int)each, lanes[each].operands); \
    }                                                                                          \
    EXPORTED u64 gpu_##name(u32 site, const u64 *operands) {                                   \
        memcpy(lane->operands, operands, sizeof lane->operands);                               \
        return meet(site, name);                                                               \
    }                                                                                          \
    INLINED u64 result_of_##name(const Lane *lanes, u64 active, int own, const u64 *operand)

#define IS_ACTIVE(number) ((number) != NO_LANE && active >> (number) & 1)
#define OPERAND_OF(number, position) (IS_ACTIVE(number) ? lanes[number].operands[position] : 0)

INLINED int lane_at(u64 byte_address) { return (int)(byte_address / 4 % (u64)launch->lanes); }

static int refused(void) {
    end_launch(UNKNOWN_INSTRUCTION, site_of_operation());
    return NO_LANE;
}

MOVE(backward_permute) { return OPERAND_OF(lane_at(operand[0]), 1); }

/* Where several lanes send to one, the highest wins. */
MOVE(forward_permute) {
    u64 received = 0;
    EACH_LANE(sender, active) {
        if (lane_at(lanes[sender].operands[0]) == own) received = lanes[sender].operands[1];
    }
    return received;
}

MOVE(read_lane) { return OPERAND_OF((int)(lane->operands[1] % (u64)launch->lanes), 0); }

MOVE(read_first_lane) { return lane->operands[0]; }

MOVE(ballot) {
    if (lanes + own != lane) return lane->result;
    u64 votes = 0;
    EACH_LANE(voter, active) votes |= lanes[voter].operands[0] << voter;
    return votes;
}

INLINED int in_quad(int own, u64 pattern) { return (own & ~3) | (int)(pattern >> 2 * (own & 3) & 3); }

MOVE(swizzle) {
    int pattern = (int)operand[1], kept = pattern & 31, set = pattern >> 5 & 31, flipped = pattern >> 10 & 31;
    int source = pattern >= 0xC000  ? refused() /* rotations and the steps of an FFT */
                 : pattern & 0x8000 ? in_quad(own, (u64)pattern)
                                    : (own & 32) | (((own & kept) | set) ^ flipped);
    return OPERAND_OF(source, 0);
}

static int source_of_dpp(int own, u64 control) {
    int column = own % ROW, row_start = own - column, amount = control % ROW, last = (int)launch->lanes - 1;
    if (control < 0x100) return in_quad(own, control);
    switch (control - (u64)amount) {
        case 0x100: return column + amount < ROW ? own + amount : NO_LANE; /* row_shl */
        case 0x110: return column >= amount ? own - amount : NO_LANE;      /* row_shr */
        case 0x120: return row_start + (column + ROW - amount) % ROW;      /* row_ror */
        case 0x150: return row_start + amount;                             /* row_share, row_newbcast */
        case 0x160: return own ^ amount;                                   /* row_xmask */
    }
    switch (control) {
        case 0x130: return own < last ? own + 1 : NO_LANE;       /* wave_shl */
        case 0x134: return (own + 1) & last;                     /* wave_rol */
        case 0x138: return own > 0 ? own - 1 : NO_LANE;          /* wave_shr */
        case 0x13C: return (own - 1) & last;                     /* wave_ror */
        case 0x140: return own ^ 15;                             /* row_mirror */
        case 0x141: return own ^ 7;                              /* row_half_mirror */
        case 0x142: return own >= ROW ? row_start - 1 : NO_LANE; /* row_bcast:15 */
        case 0x143: return own >= 32 ? 31 : NO_LANE;             /* row_bcast:31 */
    }
    return refused();
}

MOVE(dpp) {
    u64 old = operand[0], rows = operand[3], banks = operand[4], gives_zero_for_no_source = operand[5];
    if (!(rows >> own / ROW & 1) || !(banks >> own % ROW / 4 & 1)) return old;
    int source = source_of_dpp(own, operand[2]);
    return IS_ACTIVE(source) ? lanes[source].operands[1] : gives_zero_for_no_source ? 0 : old;
}

INLINED u64 selected_in_row(const Lane *lanes, u64 active, int own, const u64 *operand, int row_start) {
    u64 selectors = operand[2] | operand[3] << 32, gives_zero_for_no_source = operand[5];
    int source = row_start + (int)(selectors >> own % ROW * 4 & 15);
    return IS_ACTIVE(source) ? lanes[source].operands[1] : gives_zero_for_no_source ? 0 : operand[0];
}

MOVE(permute_in_row) { return selected_in_row(lanes, active, own, operand, own & -ROW); }

MOVE(permute_across_rows) { return selected_in_row(lanes, active, own, operand, (own & -ROW) ^ ROW); }

/* The odd groups of the first operand change places with the even groups of the second. The result holds both. */
INLINED u64 swapped(const Lane *lanes, u64 active, int own, const u64 *operand, int group) {
    return own & group ? OPERAND_OF(own - group, 1) | operand[1] << 32 : operand[0] | OPERAND_OF(own + group, 0) << 32;
}

MOVE(swap_rows) { return swapped(lanes, active, own, operand, ROW); }

MOVE(swap_halves) { return swapped(lanes, active, own, operand, 32); }

/* Sixteen lanes have read 64 bits each, which together are the rows of a matrix that is 16 wide. Each takes a column.
 */
MOVE(transpose) {
    int bits = (int)operand[1], in_a_lane = 64 / bits;
    u64 column = 0;
    for (int row = 0; row < in_a_lane; row++) {
        int element = row * ROW + own % ROW;
        u64 held = OPERAND_OF((own & -ROW) + element / in_a_lane, 0);
        column |= (held >> element % in_a_lane * bits & ((1u << bits) - 1)) << row * bits;
    }
    return column;
}

INLINED u64 lower_lanes(void) { return (1ull << number_in_wave()) - 1; }

EXPORTED u32 gpu_count_low_lanes(u32 mask, u32 start) {
    return start + (u32)__builtin_popcountll(mask & lower_lanes());
}

EXPORTED u32 gpu_count_high_lanes(u32 mask, u32 start) {
    return start + (u32)__builtin_popcountll(mask & lower_lanes() >> 32);
}
