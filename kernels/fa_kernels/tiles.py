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
    is_turned: bool = False  # the products have the keys as their rows
    at_once: int = 2  # how many programs are to share a processor in decoding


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
WIDEST_TILE = 256  # of a head dim that has a backward pass
MOST_SHARES = 1024
_KEYS_PER_SHARE = 128  # at least
# Decoding on Hopper, by the rows of a tile.
_STREAMING = {16: Tile(16, 64, 4, 3, False, 4), 32: Tile(32, 64, 4, 3, False, 3), 64: Tile(64, 64, 4, 3, False, 2)}
_STREAMING_FP8 = {16: Tile(16, 128, 4, 3, False, 3), 32: Tile(32, 64, 4, 3, False, 3), 64: Tile(64, 64, 4, 3, False, 2)}
_LATENT = Tile(16, 32, 4, 3, False, 2)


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


def choose_decode(gpu: Gpu, head_dim: int, rows: int, *, is_fp8: bool = False, is_latent: bool = False) -> Tile:
    """For `rows` queries that share their keys. With so few, the time goes into reading the cache."""
    tile, height = choose(gpu, "forward", head_dim), padded(rows)
    if family(gpu) == "hopper" and is_latent:
        return _LATENT
    if family(gpu) == "hopper" and head_dim <= 128 and height in _STREAMING:
        return (_STREAMING_FP8 if is_fp8 else _STREAMING)[height]
    return tile if height >= tile.queries else Tile(height, min(tile.keys, 64), 4, tile.stages)


def choose_shares(gpu: Gpu, tile: Tile, programs: int, batch: int, keys: int) -> int:
    """Into how many shares of `programs` to cut the keys, so that all run at once. 0 if that gains nothing."""
    shares = min(tile.at_once * gpu.processors // programs, batch * keys // _KEYS_PER_SHARE, MOST_SHARES)
    return shares if keys > _KEYS_PER_SHARE else 0
