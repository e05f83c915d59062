"""Launches that the target's driver, or Triton's launcher, would refuse."""

import importlib
from collections.abc import Sequence

from fa_ci.records.targets import MOST_THREADS, Target

_CUDA_GRID = (2**31 - 1, 65_535, 65_535)
_HIP_THREADS = 2**32 - 1  # along one axis

NO_ALLOCATOR = (
    "It makes a tensor descriptor, for which Triton needs memory at the launch, and no allocator is set. "
    "Call `triton.set_allocator` first."
)


def refusal_of_grid(target: Target, grid: Sequence[int], num_warps: int) -> str | None:
    if min(grid, default=1) <= 0:
        return None  # Triton skips such a launch
    if (threads := num_warps * target.warp_size) > MOST_THREADS:
        return (
            f"{num_warps} warps of {target.warp_size} lanes are {threads:,} threads, and a block can have "
            f"{MOST_THREADS:,}. Use num_warps={MOST_THREADS // target.warp_size} or fewer on {target.arch}."
        )
    owner, limits = ("CUDA", _CUDA_GRID) if target.vendor == "cuda" else ("HIP", _grid_of_hip())
    for axis, size in enumerate(grid[:3]):
        if size > limits[axis]:
            advice = "Put the large count on axis 0." if axis else "Give each program more work."
            return f"Axis {axis} of the grid {tuple(grid)} is past {owner}'s limit of {limits[axis]:,}. {advice}"
        threads = size * (num_warps * target.warp_size if axis == 0 else 1)
        if target.vendor == "rocm" and threads > _HIP_THREADS:
            return (
                f"Axis {axis} of the grid {tuple(grid)} has {threads:,} threads, which is past HIP's limit of "
                f"{_HIP_THREADS:,}. Give each program more work."
            )
    return None


def _grid_of_hip() -> tuple[int, int, int]:
    major, minor, *_ = importlib.import_module("torch").version.hip.split(".")
    others = 2**21 - 1 if (int(major), int(minor)) <= (6, 2) else 65_536
    return 2**31 - 1, others, others


def has_no_allocator() -> bool:
    allocator = importlib.import_module("triton.runtime._allocation")._allocator
    current = allocator.get() if hasattr(allocator, "get") else allocator  # newer releases keep one for each thread
    return type(current).__name__ == "NullAllocator"
