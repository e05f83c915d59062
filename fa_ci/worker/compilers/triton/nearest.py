"""The order in which to look for a setting that compiles and fits."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from fa_ci.worker.sanitizer.compiled.options import back_to_defaults

MAX_TILE_TRIES = 8
_TILE = re.compile(r"block|tile|^B[A-Z]?$", re.IGNORECASE)
_HEAD_DIM = re.compile(r"dim|dmodel|head|_d[a-z]{0,2}$|^BD$", re.IGNORECASE)  # halving it would compute something else
_STAGES = re.compile(r"stages?$", re.IGNORECASE)
_SMALLEST_SIDE = 16


def _stages(settings: Mapping[str, Any]) -> dict[str, int]:
    return {
        name: value for name, value in settings.items() if _STAGES.search(name) and type(value) is int and value > 1
    }


def _fewer_stages(settings: Mapping[str, Any]) -> Iterator[dict[str, int]]:
    stages = _stages(settings)
    for fewer in range(max(stages.values(), default=0) - 1, 0, -1):
        yield {name: fewer for name, value in stages.items() if value > fewer}


def changes_for_a_crash(settings: Mapping[str, Any]) -> Iterator[dict[str, int]]:
    """AMD's own options go back to their defaults first. Then come fewer stages, and fewer warps."""
    yield from ({name: usual} for name, usual in back_to_defaults(settings).items() if type(usual) is int)
    settings = {"num_stages": 2, "num_warps": 4} | dict(settings)  # a kernel that has not compiled has no defaults
    yield from _fewer_stages(settings)
    if settings["num_warps"] > 1:
        yield {"num_warps": settings["num_warps"] // 2}


def changes(settings: Mapping[str, Any]) -> Iterator[dict[str, int]]:
    """For an overflow, fewer stages go first, and then smaller tiles."""
    yield from _fewer_stages(settings)
    numbers = {name: value for name, value in settings.items() if type(value) is int}
    one_stage = dict.fromkeys(_stages(settings), 1)
    tiles = {name: value for name, value in numbers.items() if _TILE.search(name) and not _HEAD_DIM.search(name)}
    tiles = {name: value for name, value in tiles.items() if value > _SMALLEST_SIDE and value & (value - 1) == 0}
    for smaller in list(_smaller_tiles(tiles))[:MAX_TILE_TRIES]:
        yield one_stage | smaller


def _smaller_tiles(tiles: dict[str, int]) -> Iterator[dict[str, int]]:
    """Halve each side alone, the longest first. Then halve all of them, again and again."""
    for name in sorted(tiles, key=lambda name: -tiles[name]):
        yield {name: tiles[name] // 2}
    divisor = 2 if len(tiles) > 1 else 4
    while max(tiles.values(), default=0) // divisor >= _SMALLEST_SIDE:
        yield {name: max(value // divisor, _SMALLEST_SIDE) for name, value in tiles.items()}
        divisor *= 2
