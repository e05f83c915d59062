"""The steps that the forward and backward kernels share.

Scores are kept in base 2. A query at position p = i + len_k - len_q sees the keys from p - left to
p + right, so one mask serves full, causal and windowed attention. Arguments that are broadcast against
each other can come in either orientation: the key gradients work on transposed scores.
"""

import triton
import triton.language as tl

# fmt: off


@triton.jit
def sequence(Cu: tl.tensor, batch: tl.tensor, length: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Where a sequence's rows start, and how many there are."""
    first = batch * 0
    if Cu is not None:
        first = tl.load(Cu + batch)
        length = tl.load(Cu + batch + 1) - first
    return first.to(tl.int64), length


@triton.jit
def extent(
    batch: tl.tensor, CuQ: tl.tensor, CuK: tl.tensor, Filled: tl.tensor, Padding: tl.tensor, Table: tl.tensor,
    appended: tl.tensor, len_q: tl.tensor, len_k: tl.tensor,
) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    """Where a sequence's queries start and how many there are, and the same of its keys.

    With a cache, `len_k` is what that can hold. The lengths are on the GPU, so only here can they be held against it.
    """
    q_start, own_q = sequence(CuQ, batch, len_q)
    k_start, own_k = sequence(CuK, batch, len_k)
    if Filled is not None:
        own_k = tl.minimum(tl.load(Filled + batch) + appended, len_k)
    elif Table is not None:
        own_k = tl.minimum(own_k, len_k)
    if Padding is not None:
        padding = tl.load(Padding + batch)
        k_start, own_k = k_start + padding, own_k - padding
    return q_start, own_q, k_start, own_k


@triton.jit
def reach(
    first: tl.tensor, last: tl.tensor, before: tl.tensor, after: tl.tensor, length: tl.tensor, BLOCK: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    """The tiles [lo, hi) that positions `first` to `last` see. Those in [clear_lo, clear_hi) need no mask."""
    lo = tl.maximum(first - before, 0) // BLOCK
    hi = (tl.maximum(tl.minimum(last + after + 1, length), 0) + BLOCK - 1) // BLOCK
    clear_lo = (tl.maximum(last - before, 0) + BLOCK - 1) // BLOCK
    clear_hi = tl.maximum(tl.minimum(first + after + 1, length), 0) // BLOCK
    return lo, hi, clear_lo, clear_hi


@triton.jit
def stretch(
    lo: tl.tensor, hi: tl.tensor, clear_lo: tl.tensor, clear_hi: tl.tensor, APART: tl.constexpr, CLEAR: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    """A loop's bounds, and from where it skips how many tiles. APART gives the CLEAR tiles a loop of their own."""
    skip_from = tl.minimum(tl.maximum(clear_lo, lo), hi)
    skipped = lo * 0
    if APART:
        clear = tl.maximum(tl.minimum(clear_hi, hi) - skip_from, 0)
        if CLEAR:
            lo, hi = skip_from, skip_from + clear
        else:
            hi, skipped = hi - clear, clear
    return lo, hi, skip_from, skipped


@triton.jit
def within(rows: tl.tensor, length: tl.tensor, CLEAR: tl.constexpr) -> tl.tensor:
    mask = rows < length
    if CLEAR:  # the compiler then drops the mask
        mask = mask | True
    return mask


@triton.jit
def offsets(stride: tl.tensor, ROWS: tl.constexpr, BLOCK_D: tl.constexpr, WIDE: tl.constexpr) -> tl.tensor:
    rows = tl.arange(0, ROWS)
    if WIDE:
        rows = rows.to(tl.int64)
    return rows[:, None] * stride + tl.arange(0, BLOCK_D)[None, :]


@triton.jit
def inside(rows: tl.tensor, DIM: tl.constexpr, BLOCK_D: tl.constexpr) -> tl.tensor:
    """The mask of a tile's loads and stores, from that of its rows."""
    mask = rows[:, None]
    if DIM != BLOCK_D:
        mask = mask & (tl.arange(0, BLOCK_D)[None, :] < DIM)
    return mask


@triton.jit
def slope_of(Slopes: tl.tensor, batch: tl.tensor, slopes_batch: tl.tensor, head: tl.tensor) -> tl.tensor:
    slope = head * 0.0
    if Slopes is not None:
        slope = tl.load(Slopes + batch * slopes_batch + head) * 1.4426950408889634
    return slope


@triton.jit
def squash(products: tl.tensor, cap_gain: tl.tensor, CAPPED: tl.constexpr) -> tl.tensor:
    """tanh, written with exp2, which every vendor and Triton's own interpreter have."""
    if CAPPED:
        products = 1.0 - 2.0 / (tl.exp2(products * cap_gain) + 1.0)
    return products


@triton.jit
def biased(scores: tl.tensor, positions: tl.tensor, keys: tl.tensor, slope: tl.tensor, Slopes: tl.tensor) -> tl.tensor:
    if Slopes is not None:
        scores -= slope * tl.abs(positions.to(tl.float32) - keys.to(tl.float32))
    return scores


@triton.jit
def visible(positions: tl.tensor, keys: tl.tensor, left: tl.tensor, right: tl.tensor, len_k: tl.tensor) -> tl.tensor:
    return (keys >= positions - left) & (keys <= tl.minimum(positions + right, len_k - 1))


@triton.jit
def kept(
    Seed: tl.tensor, batch: tl.tensor, head: tl.tensor, positions: tl.tensor, keys: tl.tensor, drop_below: tl.tensor
) -> tl.tensor:
    """Dropout's choice. It depends on an element's place alone, so every kernel and tiling agrees on it."""
    zero = positions * 0 + keys * 0
    bits, _, _, _ = tl.philox(tl.load(Seed), zero + keys, zero + positions, zero + head, zero + batch, 7)
    return (bits >> 8).to(tl.int32) >= drop_below
