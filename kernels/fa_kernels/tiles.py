"""Tile sizes as a pure function of the GPU and the problem. No autotuning: what CI compiled is what runs."""

import functools
import math
from typing import Literal, NamedTuple

Kernel = Literal["forward", "dq", "dkdv"]


class Gpu(NamedTuple):
    vendor: str  # rocm, cuda, or cpu where there is no target
    arch: str
    processors: int


class Tile(NamedTuple):
    queries: int
    keys: int
    warps: int
    stages: int


# A row per family and kernel, for head dims up to 64, 128 and 256.
_TILES: dict[str, dict[Kernel, tuple[Tile, Tile, Tile]]] = {
    # 227 KiB of shared memory, and matrix instructions that take 64 rows per four warps.
    "hopper": {
        "forward": (Tile(128, 64, 4, 3), Tile(64, 64, 4, 3), Tile(128, 64, 8, 2)),
        "dq": (Tile(64, 64, 4, 3), Tile(128, 64, 8, 3), Tile(64, 32, 4, 2)),
        "dkdv": (Tile(32, 128, 4, 3), Tile(32, 64, 4, 3), Tile(32, 64, 8, 2)),
    },
    # Every other NVIDIA GPU from Ampere on: the smallest have 99 KiB.
    "ampere": {
        "forward": (Tile(128, 64, 4, 3), Tile(128, 32, 4, 3), Tile(64, 32, 4, 2)),
        "dq": (Tile(128, 32, 4, 3), Tile(64, 32, 4, 2), Tile(32, 32, 4, 1)),
        "dkdv": (Tile(32, 128, 4, 3), Tile(32, 64, 4, 2), Tile(32, 32, 4, 1)),
    },
    # 64 KiB. One stage on AMD: from Triton 3.2, every further stage takes another buffer.
    # Larger backward tiles make Triton 3.1 and 3.2 spill hundreds of registers.
    "cdna": {
        "forward": (Tile(128, 64, 4, 1), Tile(128, 32, 4, 1), Tile(64, 32, 4, 1)),
        "dq": (Tile(128, 32, 4, 1), Tile(64, 32, 4, 1), Tile(64, 16, 4, 1)),
        "dkdv": (Tile(32, 128, 4, 1), Tile(16, 64, 4, 1), Tile(16, 16, 4, 1)),
    },
    # 64 KiB and fewer registers: RDNA, Turing, and whatever is not known here.
    "small": {
        "forward": (Tile(64, 32, 4, 1), Tile(64, 32, 4, 1), Tile(32, 16, 4, 1)),
        "dq": (Tile(64, 32, 4, 1), Tile(32, 32, 4, 1), Tile(16, 16, 4, 1)),
        "dkdv": (Tile(32, 64, 4, 1), Tile(32, 32, 4, 1), Tile(16, 16, 4, 1)),
    },
}
SMALLEST_SIDE = 16  # of a matrix product in Triton
_KEYS_PER_SPLIT = 512
MAX_SPLITS = 128
# For decoding on Hopper. One program fills a processor, so programs run in rounds.
_STREAMING = Tile(SMALLEST_SIDE, 128, 8, 3)
_KEYS_PER_START = 256  # what starting and merging a split costs


def family(gpu: Gpu) -> str:
    if gpu.vendor == "rocm":
        return "cdna" if gpu.arch.startswith("gfx9") else "small"
    if gpu.vendor == "cuda" and int(gpu.arch[3:]) >= 80:
        return "hopper" if gpu.arch == "sm_90" else "ampere"
    return "small"


def padded(head_dim: int) -> int:
    return max(SMALLEST_SIDE, 1 << (head_dim - 1).bit_length())


def choose(gpu: Gpu, kernel: Kernel, head_dim: int) -> Tile:
    return _TILES[family(gpu)][kernel][(head_dim > 64) + (head_dim > 128)]


def choose_decode(gpu: Gpu, head_dim: int, rows: int, page: int = 0) -> Tile:
    """For `rows` queries that share their keys. With so few, the time goes into reading the cache."""
    tile = choose(gpu, "forward", head_dim)
    if rows > SMALLEST_SIDE:
        return tile
    if family(gpu) == "hopper" and padded(head_dim) == 128 and page % _STREAMING.keys == 0:
        return _STREAMING
    return Tile(SMALLEST_SIDE, min(tile.keys, 64), 4, tile.stages)


@functools.lru_cache(1024)
def choose_splits(gpu: Gpu, programs: int, keys: int, tile: Tile | None = None) -> int:
    """Into how many parts to cut the keys, so that `programs` alone do not leave most of the GPU idle."""
    most = max(1, min(keys // _KEYS_PER_SPLIT, MAX_SPLITS))
    if tile != _STREAMING:
        return max(1, min(2 * gpu.processors // max(programs, 1), most))

    def time(splits: int) -> float:
        return math.ceil(programs * splits / gpu.processors) * (keys / splits + _KEYS_PER_START)

    return min(range(1, most + 1), key=time)
