"""The forward pass: a program takes a tile of queries through their keys with an online softmax.

The same loop serves decoding. There, PACK query heads that share a KV head fill the rows of one tile, and a program
takes its share of the keys of several sequences. Tensors are (batch, position, head, dim), or (position, head, dim)
with offsets, or pages of a cache; only the last stride must be 1.
"""

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl

from fa_kernels import device, fp8, hopper, replay, sharing, tiles
from fa_kernels.fp8 import descale, row_sizes, widened, widened_pairs
from fa_kernels.pieces import biased, extent, inside, kept, reach, slope_of, squash, visible
from fa_kernels.problem import UNSPECIALISED, Problem, count, row_strides, strides, value_dims
from fa_kernels.sharing import plan, tiles_of

# fmt: off


@triton.jit
def _load(
    Rows: tl.tensor, present: tl.tensor, FIRST: tl.constexpr, DIM: tl.constexpr, BLOCK: tl.constexpr, FP8: tl.constexpr
) -> tl.tensor:
    """Load BLOCK of the DIM dims of each row, from FIRST on."""
    mask = present[:, None]
    if FIRST + BLOCK > DIM:
        mask = mask & (FIRST + tl.arange(0, BLOCK)[None, :] < DIM)
    return widened(tl.load(Rows[:, None] + (FIRST + tl.arange(0, BLOCK))[None, :], mask=mask, other=0), FP8)


@triton.jit
def _rows(
    Tensor: tl.tensor, by_page: tl.tensor, by_row: tl.tensor, pages: tl.tensor, start: tl.tensor, PAGE: tl.constexpr,
    BLOCK_N: tl.constexpr, WIDE: tl.constexpr,
) -> tl.tensor:
    """Point at each key of the tile that begins at `start`."""
    within = tl.arange(0, BLOCK_N)
    if WIDE:
        within = within.to(tl.int64)
    if PAGE == 0:
        rows = Tensor + start.to(tl.int64) * by_row + within * by_row
    elif BLOCK_N % PAGE == 0:
        rows = Tensor + pages.to(tl.int64) * by_page + within % PAGE * by_row
    else:
        rows = Tensor + pages.to(tl.int64) * by_page + ((start + within) % PAGE).to(tl.int64) * by_row
    return rows


@triton.jit(do_not_specialize=[
    *UNSPECIALISED, "batches", "short", "table_batch", "appended",
    "qs_batch", "qs_head", "ks_batch", "ks_head", "vs_batch", "vs_head",
])
def _forward(
    Q: tl.tensor, K: tl.tensor, V: tl.tensor, Out: tl.tensor, Lse: tl.tensor,
    q_batch: tl.tensor, q_row: tl.tensor, q_head: tl.tensor, k_batch: tl.tensor, k_row: tl.tensor, k_head: tl.tensor,
    v_batch: tl.tensor, v_row: tl.tensor, v_head: tl.tensor, o_batch: tl.tensor, o_row: tl.tensor, o_head: tl.tensor,
    lse_batch: tl.tensor, lse_head: tl.tensor, Parts: tl.tensor, PartLse: tl.tensor, Cuts: tl.tensor,
    batches: tl.tensor, short: tl.tensor, Filled: tl.tensor, Slots: tl.tensor, Padding: tl.tensor, appended: tl.tensor,
    Table: tl.tensor, table_batch: tl.tensor, Sinks: tl.tensor, QScales: tl.tensor, qs_batch: tl.tensor,
    qs_head: tl.tensor, KScales: tl.tensor, ks_batch: tl.tensor, ks_head: tl.tensor, VScales: tl.tensor,
    vs_batch: tl.tensor, vs_head: tl.tensor,
    CuQ: tl.tensor, CuK: tl.tensor, Slopes: tl.tensor, Seed: tl.tensor, len_q: tl.tensor, len_k: tl.tensor,
    heads: tl.tensor, group: tl.tensor, left: tl.tensor, right: tl.tensor, slopes_batch: tl.tensor,
    drop_below: tl.tensor, gain: tl.tensor, cap_gain: tl.tensor, keep_gain: tl.tensor,
    CAPPED: tl.constexpr, DIM: tl.constexpr, BLOCK_D: tl.constexpr, WIDE: tl.constexpr, LATE_GAIN: tl.constexpr,
    PACK: tl.constexpr, PAGE: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_B: tl.constexpr,
    DIM_V: tl.constexpr, BLOCK_V: tl.constexpr, BLOCK_REST: tl.constexpr, LATENT: tl.constexpr, FP8: tl.constexpr,
    PAIRED: tl.constexpr, START: tl.constexpr, EARLY: tl.constexpr,
) -> None:
    """The dims of q and k beyond BLOCK_D have a tile of their own, of BLOCK_REST. PAIRED is for `widened_pairs`."""
    if EARLY:  # the merge may start, and wait for this kernel's end
        tl.inline_asm_elementwise("griddepcontrol.launch_dependents;", "=r", [], tl.int32, is_pure=False, pack=1)
    program = tl.program_id(0)
    blocks = (len_q * PACK + BLOCK_M - 1) // BLOCK_M
    first_row = (blocks - 1 - program % blocks) * BLOCK_M  # under a causal mask, the longest go first
    first_head = program // blocks % (heads // PACK) * PACK
    kv_head = first_head // group
    rows = first_row + tl.arange(0, BLOCK_M)
    queries, head = rows // PACK, first_head + rows % PACK
    if Parts is None:
        first_batch, sequences = program // blocks // (heads // PACK), 1
    else:
        first_batch, sequences, place, share = plan(
            Cuts, batches, CuQ, CuK, Filled, Padding, Table, appended, len_q, len_k, left, right,
            BLOCK_N, BLOCK_B, START,
        )

    for turn in range(sequences):
        batch = first_batch + turn
        q_start, own_q, k_start, own_k = extent(batch, CuQ, CuK, Filled, Padding, Table, appended, len_q, len_k)
        shift = own_k - own_q
        last = tl.minimum((first_row + BLOCK_M - 1) // PACK, own_q - 1)
        lo, hi, clear_lo, clear_hi = reach(first_row // PACK + shift, last + shift, left, right, own_k, BLOCK_N)
        has_work = (first_row < own_q * PACK) & (own_q > short)
        begins_here = True
        if Parts is not None:  # `place` counts tiles from the start of this program's share
            first_tile, counted = tiles_of(own_q, own_k, len_q, left, right, BLOCK_N)
            begin = place + START
            lo, hi = tl.maximum(lo, first_tile - begin), tl.minimum(hi, first_tile - begin + share)
            has_work, begins_here = has_work & (counted > 0), begin >= 0
            place = tl.where(counted > 0, begin + counted, place)
        if has_work:
            slot = batch.to(tl.int64)
            if Slots is not None:
                slot = tl.load(Slots + batch).to(tl.int64)
            Keys, Values = K + kv_head.to(tl.int64) * k_head, V + kv_head.to(tl.int64) * v_head
            if Table is None:
                Keys += slot * k_batch + k_start * k_row
                Values += slot * v_batch + k_start * v_row
            Queries = Q + (batch.to(tl.int64) * q_batch + (q_start + queries) * q_row + head.to(tl.int64) * q_head)
            q = _load(Queries, queries < own_q, 0, DIM, BLOCK_D, FP8)
            if BLOCK_REST:
                q_rest = _load(Queries, queries < own_q, BLOCK_D, DIM, BLOCK_REST, FP8)
            if FP8:
                sizes = row_sizes(q)
                if BLOCK_REST:
                    sizes = tl.maximum(sizes, row_sizes(q_rest))
                    q_rest = (q_rest.to(tl.float32) * (1.0 / sizes)[:, None]).to(tl.float16)
                q = (q.to(tl.float32) * (1.0 / sizes)[:, None]).to(tl.float16)
                sizes *= descale(QScales, qs_batch, qs_head, batch, kv_head)
                sizes *= descale(KScales, ks_batch, ks_head, batch, kv_head)
            positions = (queries + shift)[:, None]
            slope = slope_of(Slopes, batch, slopes_batch, head)[:, None]

            acc = tl.zeros([BLOCK_M, BLOCK_V // 2 if PAIRED else BLOCK_V], tl.float32)
            odd_acc = acc
            top = tl.full([BLOCK_M], -1e30, tl.float32)  # finite, so that a fully masked tile gives zeros and no NaN
            total = tl.zeros([BLOCK_M], tl.float32)
            for step in range(lo, hi):
                start = tl.full([], BLOCK_N, tl.int32) * step
                keys = start + tl.arange(0, BLOCK_N)
                present, pages = keys < own_k, start
                if Table is not None:  # a page that lies before the window can have been freed
                    present = present & (keys >= shift - left)
                    if PAGE % BLOCK_N == 0:
                        pages = tl.load(Table + slot * table_batch + start // PAGE)
                    else:
                        pages = tl.load(Table + slot * table_batch + keys // PAGE, mask=present, other=0)
                k_rows = _rows(Keys, k_batch, k_row, pages, start, PAGE, BLOCK_N, WIDE)
                k = _load(k_rows, present, 0, DIM, BLOCK_D, FP8)
                scores = tl.dot(q, tl.trans(k))
                if BLOCK_REST:
                    k_rest = _load(k_rows, present, BLOCK_D, DIM, BLOCK_REST, FP8)
                    scores = tl.dot(q_rest, tl.trans(k_rest), scores)
                if FP8:
                    scores *= sizes[:, None]
                scores = squash(scores, cap_gain, CAPPED)
                if not LATE_GAIN:
                    scores = biased(scores * gain, positions, keys[None, :], slope, Slopes)
                if (clear_lo > step) | (clear_hi <= step):
                    scores = tl.where(visible(positions, keys[None, :], left, right, own_k), scores, float("-inf"))
                if LATE_GAIN:  # scaling and subtracting are then one instruction
                    new_top = tl.maximum(top, tl.max(scores, 1) * gain)
                    weights = tl.exp2(scores * gain - new_top[:, None])
                else:
                    new_top = tl.maximum(top, tl.max(scores, 1))
                    weights = tl.exp2(scores - new_top[:, None])
                shrink = tl.exp2(top - new_top)
                total = total * shrink + tl.sum(weights, 1)
                top = new_top
                if Seed is not None:
                    is_kept = kept(Seed, batch, head[:, None], positions, keys[None, :], drop_below)
                    weights = tl.where(is_kept, weights, 0.0)
                v_rows = _rows(Values, v_batch, v_row, pages, start, PAGE, BLOCK_N, WIDE)
                if LATENT:
                    v = k
                elif PAIRED:
                    pairs = _load(v_rows.to(tl.pointer_type(tl.uint16)), present, 0, DIM_V // 2, BLOCK_V // 2, FP8)
                    v, odd_v = widened_pairs(pairs, FP8)
                    odd_acc = tl.dot(weights.to(v.dtype), odd_v, odd_acc * shrink[:, None])
                else:
                    v = _load(v_rows, present, 0, DIM_V, BLOCK_V, FP8)
                acc = tl.dot(weights.to(v.dtype), v, acc * shrink[:, None])

            if PAIRED:
                acc = tl.reshape(tl.join(acc, odd_acc), [BLOCK_M, BLOCK_V])
            factor = keep_gain * descale(VScales, vs_batch, vs_head, batch, kv_head) + tl.zeros([BLOCK_M], tl.float32)
            if Filled is not None:  # the cache cannot hold the whole sequence
                total = tl.where(tl.load(Filled + batch) + appended > len_k, float("nan"), total)
            if Sinks is not None:  # only the sequence's first part counts it
                sink = tl.where(begins_here, tl.load(Sinks + head) * 1.4426950408889634, float("-inf"))
                raised = tl.maximum(top, sink)
                factor *= tl.exp2(top - raised)
                total = total * tl.exp2(top - raised) + tl.exp2(sink - raised)
                top = raised
            out = acc * (factor / tl.where(total == 0, 1.0, total))[:, None]
            lse = top + tl.log2(total)
            own, dims = inside(queries < own_q, DIM_V, BLOCK_V), tl.arange(0, BLOCK_V)[None, :]
            is_whole = True
            if Parts is not None:
                is_whole = begins_here & (place <= share)
                if not is_whole:
                    part = (2 * tl.program_id(1) + tl.where(begins_here, 1, 0)).to(tl.int64)
                    part_at = (part * len_q + queries) * heads + head
                    tl.store(Parts + part_at[:, None] * DIM_V + dims, out, mask=own)
                    tl.store(PartLse + part_at, lse, mask=queries < own_q)
            if is_whole:
                o_at = batch.to(tl.int64) * o_batch + (q_start + queries) * o_row + head.to(tl.int64) * o_head
                tl.store(Out + o_at[:, None] + dims, out.to(Out.dtype.element_ty), mask=own)
                lse_at = batch.to(tl.int64) * lse_batch + head.to(tl.int64) * lse_head + q_start + queries
                # With no key it is infinity, as flash-attn has it.
                tl.store(Lse + lse_at, tl.where(total == 0, float("inf"), lse * 0.6931471805599453), queries < own_q)


# fmt: on


class Decoding(NamedTuple):
    """How the keys lie in a cache."""

    filled: torch.Tensor | None = None
    slots: torch.Tensor | None = None
    padding: torch.Tensor | None = None
    appended: int = 0
    splits: int = 0  # the shares for each sequence, on average; 0: choose


def forward(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    problem: Problem,
    out: torch.Tensor,
    lse: torch.Tensor,
    decoding: Decoding | None = None,
) -> None:
    gpu, heads, dim, batch = device.gpu_of(q.device), q.shape[-2], max(q.shape[-1], v.shape[-1]), problem.batch(q)
    pack = heads // k.shape[-2] if decoding else 1
    rows, table = problem.len_q * pack, problem.block_table
    if decoding:
        tile = tiles.choose_decode(gpu, dim, rows, is_fp8=bool(problem.fp8), is_paged=table is not None)
    else:
        tile = tiles.choose(gpu, "forward", dim)
    programs = count(rows, tile.queries) * (heads // pack)
    shares = _shares(gpu, tile, programs, batch, problem, decoding.splits) if decoding else 0
    space = sharing.workspace(out, problem, shares) if shares else None
    replay.launch(
        _forward,
        (programs, shares) if space else (programs * batch,),
        *(q, k, v, out, lse, *strides(q), *strides(k), *strides(v), *strides(out), *row_strides(lse)),
        *(*(space or (None, None, None)), batch, problem.short, *(decoding or Decoding())[:4]),
        *(table, 0 if table is None else table.shape[1], problem.sinks),
        *(each for scales in problem.descales for each in _with_strides(scales)),
        **problem.arguments(q, k, v) | _widths(q, v),
        LATE_GAIN=problem.slopes is None and (problem.softcap > 0 or problem.scale > 0),
        PACK=pack,
        PAGE=0 if table is None else k.shape[1],
        BLOCK_M=tile.queries,
        BLOCK_N=tile.keys,
        BLOCK_B=sharing.block_of_sequences(batch) if space else 0,
        START=count(sharing.KEYS_TO_START, tile.keys),
        LATENT=problem.is_latent,
        FP8=fp8.way_to_widen(problem.fp8, gpu),
        PAIRED=bool(problem.fp8) and _can_pair(v, tile),
        EARLY=bool(space) and hopper.is_here(q.device),
        num_warps=tile.warps,
        num_stages=tile.stages,
    )
    if space:
        sharing.merge(space, out, lse, problem)


def _shares(gpu: tiles.Gpu, tile: tiles.Tile, programs: int, batch: int, problem: Problem, splits: int) -> int:
    """Return 0 if each sequence is to have programs of its own."""
    if batch > sharing.MOST_SEQUENCES or splits == 1:
        return 0
    shares = min(splits * batch, tiles.MOST_SHARES) or tiles.choose_shares(gpu, tile, programs, batch, problem.len_k)
    return shares if shares > 1 else 0


def _can_pair(v: torch.Tensor, tile: tiles.Tile) -> bool:
    """Pairs halve the tiles of v. From 64 queries on, ptxas gets those wrong that are narrow, as `value_dims` says."""
    least_dim = 65 if tile.queries >= 64 else 32
    return v.shape[-1] >= least_dim and not any(each % 2 for each in (v.data_ptr(), v.shape[-1], *v.stride()[:-1]))


def _with_strides(scales: torch.Tensor | None) -> tuple[Any, ...]:
    return (None, 0, 0) if scales is None else (scales, *scales.stride())


def _widths(q: torch.Tensor, v: torch.Tensor) -> dict[str, int]:
    main, rest = tiles.cut(q.shape[-1])
    return {"BLOCK_D": main, "BLOCK_REST": rest, **value_dims(q, v)}
