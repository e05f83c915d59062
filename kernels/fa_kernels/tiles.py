"""Tile sizes as a pure function of the GPU and the problem. No autotuning: what CI compiled is what runs."""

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
    at_once: int = 2  # how many programs share a processor in decoding


# A row per family and kernel, for head dims up to 64, 128 and 256.
_TILES: dict[str, dict[Kernel, tuple[Tile, Tile, Tile]]] = {
    # 227 KiB of shared memory, and matrix instructions that take 64 rows per four warps.
    "hopper": {
        "forward": (Tile(64, 64, 4, 3), Tile(64, 64, 4, 3), Tile(128, 64, 8, 2)),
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
WIDEST_TILE = 256  # of a head dim that has a backward pass
MOST_SHARES = 1024
_KEYS_PER_SHARE = 128  # at least


def family(gpu: Gpu) -> str:
    if gpu.vendor == "rocm":
        return "cdna" if gpu.arch.startswith("gfx9") else "small"
    if gpu.vendor == "cuda" and int(gpu.arch[3:]) >= 80:
        return "hopper" if gpu.arch == "sm_90" else "ampere"
    return "small"


def padded(head_dim: int) -> int:
    return max(SMALLEST_SIDE, 1 << (head_dim - 1).bit_length())


def cut(head_dim: int) -> tuple[int, int]:
    """Return the width of a tile of queries or keys, and that of a second one for the rest: 576 is 512 and 64."""
    if head_dim <= WIDEST_TILE or head_dim == padded(head_dim):
        return padded(head_dim), 0
    main = padded(head_dim) // 2
    return main, padded(head_dim - main)


def choose(gpu: Gpu, kernel: Kernel, head_dim: int) -> Tile:
    if head_dim > WIDEST_TILE:
        return Tile(SMALLEST_SIDE, 32 if family(gpu) == "hopper" else SMALLEST_SIDE, 4, 1)
    return _TILES[family(gpu)][kernel][(head_dim > 64) + (head_dim > 128)]


def choose_decode(gpu: Gpu, head_dim: int, rows: int, *, is_fp8: bool = False, is_paged: bool = False) -> Tile:
    """For `rows` queries that share their keys. With so few, the time goes into reading the cache."""
    tile = choose(gpu, "forward", head_dim)
    height = min(padded(rows), tile.queries)
    if family(gpu) != "hopper" or rows > (128 if head_dim <= 128 else 64):
        return tile if height == tile.queries else Tile(height, min(tile.keys, 64), 4, tile.stages)
    # Two tiles are on their way at a time. With pages, half of the stages go into loading the table.
    stages = 5 if is_paged else 3
    if rows > 64:  # in two tiles, each would read the keys
        return Tile(128, 64, 8, stages, 1)
    if head_dim > 128:
        return Tile(min(height, 32), 32, 4, stages)
    if is_fp8:
        return Tile(height, 64, 2 if height == SMALLEST_SIDE else 4, stages)
    if head_dim <= 64:
        return Tile(height, 64, 4, stages)
    return Tile(height, 64, 4, stages, 1) if height == SMALLEST_SIDE and not is_paged else Tile(height, 32, 4, stages)


def choose_shares(gpu: Gpu, tile: Tile, programs: int, batch: int, keys: int) -> int:
    """Into how many shares of `programs` to cut the keys, so that all run at once. 0 if that gains nothing."""
    shares = min(tile.at_once * gpu.processors // programs, batch * min(keys // _KEYS_PER_SHARE, gpu.processors))
    return min(shares, MOST_SHARES) if keys > _KEYS_PER_SHARE else 0
