"""The order in which to look for a setting that fits: fewer stages first, then smaller tiles."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

MAX_TILE_TRIES = 8
_TILE = re.compile(r"block|tile|^B[A-Z]?$", re.IGNORECASE)
_HEAD_DIM = re.compile(r"dim|dmodel|head|_d[a-z]{0,2}$|^BD$", re.IGNORECASE)  # halving it would compute something else
_STAGES = re.compile(r"stages?$", re.IGNORECASE)
_SMALLEST_SIDE = 16


def changes(settings: Mapping[str, Any]) -> Iterator[dict[str, int]]:
    numbers = {name: value for name, value in settings.items() if type(value) is int}
    stages = {name: value for name, value in numbers.items() if _STAGES.search(name) and value > 1}
    for fewer in range(max(stages.values(), default=0) - 1, 0, -1):
        yield {name: fewer for name, value in stages.items() if value > fewer}
    one_stage = dict.fromkeys(stages, 1)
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
