"""Kernels for Hopper GPUs, in Gluon, and the test of whether they can serve a call.

One program stays on each multiprocessor. A warp schedules its tiles, longest first, a producer loads them by TMA, and
two consumers compute.

This file imports no Gluon, which older Tritons lack.
"""

import functools
import logging
import os

import torch
import triton

from fa_kernels import device
from fa_kernels.problem import UNBOUNDED, Problem, count

# Gluon is experimental and changes with each release. These are the ones whose kernels passed on an H100.
_RELEASES = ("3.6.", "3.7.", "3.8.", "3.9.")
_LONGEST_STRIDE = 1 << 33
SHORT = 64  # up to here, the portable kernels' smaller tiles are faster
_STEPS_TO_START = 2  # what a tile of keys costs beyond its steps of 64 queries
_STEPS_TO_ADD = 4  # what storing and adding up a round of shares costs
_MOST_SHARED_ROUNDS = 8  # for filling idle processors, which limits the memory for that to 1 MiB a processor
_HEADS_IN_STEP = 4  # how many heads programs can go through, and still find each other's queries in the L2 cache
_LONG_TRIANGLE = 1024  # the queries from which that is worth the cost of shares


def _choice() -> str:
    choice = os.environ.get("FA_KERNELS_HOPPER") or "1"
    if choice not in ("0", "1", "try"):
        raise ValueError(f"FA_KERNELS_HOPPER must be 0, 1 or try, not {choice!r}")
    return choice


@functools.cache
def is_here(where: torch.device) -> bool:
    choice = _choice()
    if choice == "0" or device.EMULATED or device.gpu_of(where).arch != "sm_90":
        return False
    if choice == "try" or triton.__version__.startswith(_RELEASES):
        return True
    _say_that_it_is_off()
    return False


@functools.cache
def _say_that_it_is_off() -> None:
    logging.getLogger("fa_kernels").warning(
        "fa_kernels takes its slower, portable path on this GPU, because the Hopper kernels are on only with "
        "Triton %s and this is %s. FA_KERNELS_HOPPER=try takes them anyway, and FA_KERNELS_HOPPER=0 silences this.",
        ", ".join(each.rstrip(".") for each in _RELEASES),
        triton.__version__,
    )


def can_copy(tensor: torch.Tensor) -> bool:
    """TMA wants everything aligned to 16 bytes."""
    strides = tensor.stride()[:-1]
    return tensor.data_ptr() % 16 == 0 and all(0 < each < _LONGEST_STRIDE and each % 8 == 0 for each in strides)


def _can_copy_pages(cache: torch.Tensor) -> bool:
    """Pages must lie a whole number of rows apart, and those rows are counted in 31 bits."""
    rows, rest = divmod(cache.stride(0), cache.stride(1))
    return rest == 0 and len(cache) * rows + cache.shape[1] < 1 << 31


def suits(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, problem: Problem) -> bool:
    dim, v_dim = q.shape[-1], v.shape[-1]
    if not 32 < dim <= 256 or dim % 8 or problem.dropout or problem.fp8 or not problem.scale > 0:
        return False
    if v_dim != dim and not (is_wide(q) and 64 < v_dim < dim and v_dim % 8 == 0):
        return False
    is_empty = 0 in (q.numel(), k.numel(), problem.len_q, problem.len_k, problem.batch(q))
    if is_empty or max(problem.len_q, problem.len_k) <= SHORT or not (can_copy(q) and can_copy(k) and can_copy(v)):
        return False
    return problem.block_table is None or (_can_copy_pages(k) and _can_copy_pages(v))


def serves(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, problem: Problem) -> bool:
    return is_here(q.device) and suits(q, k, v, problem)


def is_wide(q: torch.Tensor) -> bool:
    return q.shape[-1] > 128


def shares(group: int, key_tiles: int, block: int, problem: Problem, processors: int) -> int:
    """For the backward pass: among how many programs to share out the query heads of a tile of `block` keys."""
    longest = count(min(problem.len_q, problem.left + problem.right + block), 64)
    is_triangle = problem.right < UNBOUNDED and problem.left == UNBOUNDED
    mean = longest - min(problem.len_q, problem.len_k) ** 2 / (128 * problem.len_k) if is_triangle else longest

    def steps(shares: int) -> float:
        tiles, slowest = key_tiles * shares, count(group, shares) * longest + _STEPS_TO_START
        if is_triangle:
            busy = max(slowest, (key_tiles * group * mean + tiles * _STEPS_TO_START) / processors)
        else:
            busy = count(tiles, processors) * slowest
        return busy if shares == 1 else busy + _STEPS_TO_ADD * (1 + tiles / processors)

    # The tiles of a triangle differ in length, so their programs drift further apart with each head.
    drifts = is_triangle and problem.len_q >= max(_LONG_TRIANGLE, problem.len_k / 2)
    least = count(group, _HEADS_IN_STEP) if drifts else 1
    most = min(group, _MOST_SHARED_ROUNDS * processors // key_tiles)
    return min(range(least, max(most, least) + 1), key=steps)
