/* Instructions that work within one lane. The approximate ones are exact here, but do flush subnormal numbers. */
#include "elements.h"
#include "runtime.h"

INLINED f32 flushed(f32 value) { return fabsf(value) < 0x1p-126f ? copysignf(0, value) : value; }

EXPORTED f32 gpu_exp2_f32(f32 value) { return flushed(exp2f(value)); }
EXPORTED f32 gpu_log_f32(f32 value) { return log2f(flushed(value)); }
EXPORTED f32 gpu_rcp_f32(f32 value) { return flushed(1 / flushed(value)); }
EXPORTED f32 gpu_sqrt_f32(f32 value) { return sqrtf(flushed(value)); }
EXPORTED f32 gpu_rsq_f32(f32 value) { return 1 / sqrtf(flushed(value)); }
EXPORTED f64 gpu_rcp_f64(f64 value) { return 1 / value; }
EXPORTED f64 gpu_sqrt_f64(f64 value) { return sqrt(value); }
EXPORTED f64 gpu_rsq_f64(f64 value) { return 1 / sqrt(value); }

/* These two take whole turns. */
EXPORTED f32 gpu_sin_f32(f32 turns) { return (f32)sin(2 * M_PI * turns); }
EXPORTED f32 gpu_cos_f32(f32 turns) { return (f32)cos(2 * M_PI * turns); }

EXPORTED f32 gpu_fract_f32(f32 value) { return value != value ? value : fminf(value - floorf(value), 0x1.fffffep-1f); }
EXPORTED f64 gpu_fract_f64(f64 value) { return value != value ? value : fmin(value - floor(value), 1 - 0x1p-53); }

EXPORTED f32 gpu_fmed3_f32(f32 first, f32 second, f32 third) {
    if (first != first || second != second || third != third) return smaller_f32(smaller_f32(first, second), third);
    return larger_f32(smaller_f32(first, second), smaller_f32(larger_f32(first, second), third));
}

/* Each byte of `selectors` chooses a byte of the two words, the sign of one of their halves, or a constant. */
EXPORTED u32 gpu_perm(u32 high, u32 low, u32 selectors) {
    u64 both = (u64)high << 32 | low;
    u32 result = 0;
    for (int shift = 0; shift < 32; shift += 8) {
        u32 selector = selectors >> shift & 0xFF, byte = 0xFF;
        if (selector < 8) byte = both >> 8 * selector & 0xFF;
        if (selector >= 8 && selector < 12) byte = both >> (16 * (selector - 8) + 15) & 1 ? 0xFF : 0;
        if (selector == 12) byte = 0;
        result |= byte << shift;
    }
    return result;
}

EXPORTED void gpu_note_division(u32 site, u32 is_by_zero) {
    if (is_by_zero) launch->site_of_division_by_zero = site;
}

EXPORTED i32 gpu_sdot4(u32 first, u32 second, i32 start) {
    for (int shift = 0; shift < 32; shift += 8) start += (int8_t)(first >> shift) * (int8_t)(second >> shift);
    return start;
}

EXPORTED u32 gpu_cut_to_f16(f32 value) { return packed(rounded(value, FORMAT_f16, true), FORMAT_f16); }

EXPORTED void gpu_set_clamping(u32 is_on) { lane->clamps_fp8 = is_on & 1; }

EXPORTED f32 gpu_from_fp8(u32 byte, Element element) { return unpacked(byte & 0xFF, format_of_fp8(element)); }

/* A finite value that is too large becomes the largest only if the mode register says so. */
EXPORTED u32 gpu_to_fp8(f32 value, Element element) {
    Format format = format_of_fp8(element);
    bool is_too_large = 2 * rounded(fabsf(value) / 2, format, false) > format.largest;
    if (is_too_large && (isinf(value) || !lane->clamps_fp8)) return packed(copysignf(INFINITY, value), format);
    return packed(rounded(value, format, false), format);
}

EXPORTED u32 gpu_round_to_f16(f64 value) {
    return packed(rounded(rounded_to_odd(value), FORMAT_f16, false), FORMAT_f16);
}
