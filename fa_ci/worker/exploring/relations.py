"""Learns from a test's listed rows which of its values go together, such as heads that divide other heads."""

from __future__ import annotations

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

# A parameter's name, and the position in it if it is a shape.
Slot = tuple[str, int | None]
Row = Mapping[str, object]

KNOB = re.compile(r"chunk|block|tile|warp|stage|split|shard|page|^B[TCSKVMN]$|world|ranks?$|bits|gpus", re.IGNORECASE)
_NO_SIZE = re.compile(
    r"seed|index|idx|_ids?$|tol$|mode|axis|^n?dims$|type|version|iter|step|repeat|^tp|^cp|start", re.IGNORECASE
)
_OF_THE_CHECK = re.compile(r"tol$|^ref(erence)?(_|$)|expect", re.IGNORECASE)
_HEADS = re.compile(r"head(?!_?(dim|size))|^n?_?h(q|k|v|kv|_q|_k|_kv)?$|^[qk]v?_?h$|kv$|group", re.IGNORECASE)
_A_PART = re.compile(r"group|head(?!_?(dim|size))|top_?k|rot|rope|^k$|window|expert|index", re.IGNORECASE)
_COMMON_WORDS = {"num", "n", "size", "len", ""}


def sizes_in(row: Row) -> dict[Slot, int]:
    """Return the whole numbers of a row. A tuple of a few is a shape, and a list is most often of offsets."""
    found: dict[Slot, int] = {}
    for name, value in row.items():
        if type(value) is int:
            found[name, None] = value
        elif _is_a_shape(name, value):
            assert isinstance(value, tuple | list)
            found |= {(name, position): each for position, each in enumerate(value)}
    return found


def _is_a_shape(name: str, value: object) -> bool:
    kinds = (tuple, list) if "shape" in name.lower() else tuple
    is_named_otherwise = re.search("cu_|offset|len|perm|window|stride|section", name, re.IGNORECASE)
    if not isinstance(value, kinds) or is_named_otherwise:
        return False
    assert isinstance(value, tuple | list)
    return 0 < len(value) <= 6 and all(type(each) is int and each > 0 for each in value)


def with_sizes(row: Row, sizes: Mapping[Slot, int]) -> dict[str, object]:
    changed = dict(row)
    for (name, position), size in sizes.items():
        old = changed[name]
        if position is not None and isinstance(old, tuple | list):
            changed[name] = type(old)([*old[:position], size, *old[position + 1 :]])
        else:
            changed[name] = size
    return changed


@dataclass(frozen=True)
class Relation:
    """It holds in every listed row."""

    kind: str  # `equals`, `divides` or `is at most`
    first: Slot
    second: Slot
    is_meant: bool  # else it may be chance: any power of two divides any larger one

    def holds(self, sizes: Mapping[Slot, int]) -> bool:
        if self.first not in sizes or self.second not in sizes:
            return True
        first, second = sizes[self.first], sizes[self.second]
        if self.kind == "divides":
            return first > 0 and second % first == 0
        return first == second if self.kind == "equals" else first <= second


class Relations:
    def __init__(self, rows: Sequence[Row]) -> None:
        self._sizes = [dict(each) for each in {tuple(sizes_in(row).items()) for row in rows}]
        slots = sorted({slot for each in self._sizes for slot in each}, key=str)
        self.all = [each for pair in itertools.permutations(slots, 2) for each in self._between(*pair)]
        self.tied = _tied_to_a_list(rows)  # such as a length, to the offsets that end on it
        self.tied |= _lists_of_one_length(rows) | set(filter(_OF_THE_CHECK.search, rows[0]))
        self.movable = [slot for slot in slots if not (_NO_SIZE.search(slot[0]) or KNOB.search(slot[0]))]
        self.movable = [slot for slot in self.movable if slot[0] not in self.tied and min(self.listed(slot)) > 0]

    def listed(self, slot: Slot) -> list[int]:
        return sorted({each[slot] for each in self._sizes if slot in each})

    def allow(self, row: Row, *, even_by_chance: bool = False) -> bool:
        sizes = sizes_in(row)
        return all(each.holds(sizes) for each in self.all if each.is_meant or even_by_chance)

    def _between(self, first: Slot, second: Slot) -> list[Relation]:
        pairs = {(each[first], each[second]) for each in self._sizes if first in each and second in each}
        are_kin = first[0] != second[0] and _are_kin(first[0], second[0])
        is_a_part = bool(_A_PART.search(first[0]) or KNOB.search(first[0])) and not _is_a_length(second[0])
        has_odd_factors = len({one for one, _ in pairs if one & (one - 1)}) > 1
        meant = {
            "equals": are_kin or len(pairs) > 2,
            "divides": (are_kin and not _is_a_length(first[0])) or is_a_part or has_odd_factors,
            "is at most": are_kin or is_a_part,
        }
        if _HEADS.search(first[0]) and re.search(r"head_?(dim|size)|^d(_\w+)?$", second[0], re.IGNORECASE):
            meant = dict.fromkeys(meant, False)
        relations = (Relation(kind, first, second, is_meant) for kind, is_meant in meant.items())
        return [each for each in relations if pairs and all(map(each.holds, self._sizes))]


def _is_a_length(name: str) -> bool:
    return bool(re.search(r"seq|len|ctx|token|batch|^[tnsbz]$", name, re.IGNORECASE))


def _are_kin(first: str, second: str) -> bool:
    one, other = (set(each.lower().split("_")) - _COMMON_WORDS for each in (first, second))
    return bool(one & other) or bool(_HEADS.search(first) and _HEADS.search(second))


def _tied_to_a_list(rows: Sequence[Row]) -> set[str]:
    tied: set[str] = set()
    for name in rows[0]:
        lists = [(row, value) for row in rows[:200] if isinstance(value := row.get(name), list | tuple) and value]
        lists = [(row, value) for row, value in lists if not _is_a_shape(name, value)]
        if not lists or not all(type(each) is int for _, value in lists for each in value):
            continue
        for other in rows[0]:
            if all(row.get(other) in (max(value), sum(value)) for row, value in lists if type(row.get(other)) is int):
                tied.update([name, other] if type(lists[0][0].get(other)) is int else [])
    return tied


def _lists_of_one_length(rows: Sequence[Row]) -> set[str]:
    """They are likely to describe the same things, as the offsets of queries and of keys do."""
    lengths = {
        name: [len(value) if isinstance(value := row.get(name), list | tuple) else None for row in rows[:200]]
        for name in rows[0]
        if not any(_is_a_shape(name, row.get(name)) for row in rows[:200])
    }
    pairs = itertools.combinations((name for name, each in lengths.items() if any(each)), 2)
    return {name for pair in pairs if lengths[pair[0]] == lengths[pair[1]] for name in pair}
