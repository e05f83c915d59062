"""Loads a tile of keys or values, from their sequence or from the pages of a cache.

A cache is described to TMA as if each page were a sequence. So the rest of a last page arrives as zeros, whatever it
holds, and so does a page that is not wanted.
"""

import math
from typing import NamedTuple

import torch
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma

from fa_kernels.hopper import copies, pipeline, releases
from fa_kernels.hopper.launch import Descriptor
from fa_kernels.hopper.schedule import Tile
from fa_kernels.problem import Problem

_COLUMNS = gl.constexpr(64)  # shared memory holds a tile as blocks of this many, one after the other

# fmt: off


class Source(NamedTuple):
    Tensor: tma.tensor_descriptor
    Table: gl.tensor  # None if it has no pages
    table_batch: gl.tensor
    page_rows: gl.tensor  # from the start of one page to that of the next


def size(k: torch.Tensor, problem: Problem) -> int:
    return 0 if problem.block_table is None else k.shape[1]


def source(tensor: torch.Tensor, problem: Problem, rows: int) -> Source:
    table = problem.block_table
    if table is None:
        return Source(copies.describe(tensor, rows), None, 0, 0)
    (pages, page, heads, dim), (by_page, by_row, by_head, _) = tensor.shape, tensor.stride()
    total, block = (pages - 1) * (by_page // by_row) + page, [math.gcd(page, rows), _COLUMNS.value]
    described: Descriptor = copies.describe_sequences(tensor, (total, heads, dim), (by_row, by_head), block)
    return Source(described, table, table.stride(0), by_page // by_row)


@gluon.jit
def fetch(
    pipe: pipeline.Pipeline, count: gl.tensor, source: Source, tile: Tile, head: gl.tensor, first: gl.tensor,
    before: gl.tensor, PAGE: gl.constexpr,
) -> None:
    """The tile begins at the key `first`. A query sees `before` keys before its own."""
    if source.Table is None:
        at = copies.place(source.Tensor, tile.batch, tile.other_start, tile.other_length, head, first)
        copies.fetch(pipe, count, source.Tensor, at)
    else:
        ROWS: gl.constexpr = source.Tensor.block_shape[-2]
        PIECES: gl.constexpr = pipe.items.shape[1] // ROWS
        BLOCKS: gl.constexpr = pipe.items.shape[2] // _COLUMNS
        row = source.Table + tile.batch * source.table_batch
        last_page = gl.maximum(tile.other_length - 1, 0).to(gl.uint32) // PAGE
        pages = ()  # type: tuple[gl.tensor, ...]
        for piece in gl.static_range(PIECES):  # before the wait, which then hides their latency
            pages += (gl.load(row + gl.minimum((first + piece * ROWS).to(gl.uint32) // PAGE, last_page)),)
        buffer, full = pipeline.acquire(pipe, count)
        mbarrier.expect(full, BLOCKS * PIECES * source.Tensor.block_type.nbytes)
        rooms = releases.reinterpret(buffer, buffer.dtype, [BLOCKS * PIECES, ROWS, _COLUMNS], copies.TILE)
        for piece in gl.static_range(PIECES):
            within = ((first + piece * ROWS).to(gl.uint32) % PAGE).to(gl.int32)
            start = first + piece * ROWS - within
            is_freed = start + PAGE <= tile.other_length - tile.length - before
            held = gl.where(is_freed, 0, gl.minimum(gl.maximum(tile.other_length - start, 0), PAGE))
            far, end, _, place, _ = copies.place(source.Tensor, 0, pages[piece] * source.page_rows, held, head, within)
            for block in gl.static_range(BLOCKS):
                room = rooms.index(block * PIECES + piece)
                releases.load(source.Tensor, (far, end, head, place, block * _COLUMNS), full, room)


# fmt: on
