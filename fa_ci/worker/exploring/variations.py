"""Proposes rows that a parametrised test does not list. Each differs from a listed one as little as it can."""

from __future__ import annotations

import ast
import contextlib
import itertools
import random
import re
from collections.abc import Callable, Iterator, Sequence

from fa_ci.worker.exploring.relations import Relations, Row, Slot, sizes_in, with_sizes

Changes = dict[str, str]  # the new values by name, as `text_of` writes them

_BATCH = re.compile(r"b|z|bsz?|(n_|num_)?batch(es|_size)?", re.IGNORECASE)
_SMALL_BATCH = 2
_MOST_PAIRS = 40
_MOST_VALUES = 6  # of one parameter, for pairs
_LONGEST_TEXT = 100
_MOST_GROWTH = 16  # of one size, beside the row that is varied


def text_of(value: object, listed: Sequence[object]) -> str:
    """Write a value so that `value_of` finds it again. One with no short name is named by the first row that has it."""
    text = getattr(value, "__name__", None) or repr(value)
    is_plain = len(text) <= _LONGEST_TEXT and " at 0x" not in text and "\n" not in text and text != "<lambda>"
    return text if is_plain else f"@{next(at for at, each in enumerate(listed) if each is value)}"


def value_of(text: str, find_the_listed: Callable[[], Sequence[object]]) -> object:
    with contextlib.suppress(ValueError, SyntaxError):
        return ast.literal_eval(text)
    for value in (listed := find_the_listed()):
        if text_of(value, listed) == text:
            return value
    raise ValueError(f"'{text}' is neither a literal nor a value that the test lists")


def of(rows: Sequence[Row], base: Row, seed: str) -> list[Changes]:
    """Return the variations of one row. Its sizes and its new pairs take turns, so the first few differ most."""
    relations, chance = Relations(rows), random.Random(seed)
    columns = {name: [row.get(name) for row in rows] for name in base}

    def changes_of(row: Row) -> Changes:
        texts = {name: text_of(value, columns[name]) for name, value in row.items()}
        return {name: text for name, text in texts.items() if text != text_of(base[name], columns[name])}

    slots = [slot for slot in relations.movable if slot in sizes_in(base)]
    chance.shuffle(slots)
    kinds = [_new_pairs(rows, base, relations, chance), *(_moved(base, slot, relations) for slot in slots)]
    proposed = [row for turn in itertools.zip_longest(*kinds) for row in turn if row]
    return list({str(changes): changes for changes in map(changes_of, proposed) if changes}.values())


def with_a_small_batch(rows: Sequence[Row], base: Row) -> Changes:
    """Return the change that makes a slow row cheap, and hides least."""
    relations = Relations(rows)
    for slot, size in sizes_in(base).items():
        is_a_batch = slot in relations.movable and slot[1] is None and _BATCH.fullmatch(slot[0])
        if is_a_batch and size > _SMALL_BATCH and relations.allow(with_sizes(base, {slot: _SMALL_BATCH})):
            return {slot[0]: str(_SMALL_BATCH)}
    return {}


def smaller(rows: Sequence[Row], varied: Row, keep: set[str]) -> Iterator[tuple[str, object]]:
    """Propose to set each size that was not varied to the least that is listed."""
    relations = Relations(rows)
    for slot, size in sizes_in(varied).items():
        if slot in relations.movable and slot[0] not in keep and (least := relations.listed(slot)[0]) < size:
            row = with_sizes(varied, {slot: least})
            if relations.allow(row):
                yield slot[0], row[slot[0]]


def _moved(base: Row, slot: Slot, relations: Relations) -> list[Row]:
    """A size that is a multiple of another moves in steps of that one."""
    sizes, listed = sizes_in(base), relations.listed(slot)
    meant = [each for each in relations.all if each.is_meant]
    twins = [each.second for each in meant if each.kind == "equals" and each.first == slot]
    divisors = [each.first for each in meant if each.kind == "divides" and each.second == slot]
    multiples = [each.second for each in meant if each.kind == "divides" and each.first == slot]
    step = max((sizes.get(each, 1) for each in divisors if each not in twins), default=1)
    rows: list[Row] = []
    for count in _other_counts(sizes[slot] // step, -(-listed[-1] // step)):
        size = count * step
        moved = dict.fromkeys([slot, *(each for each in twins if each in sizes)], size)
        for multiple in (each for each in multiples if each in sizes and each not in moved):
            if sizes[multiple] % size:
                moved[multiple] = size * (sizes[multiple] // sizes[slot])
        if size not in listed and relations.allow(row := with_sizes(base, moved)):
            rows.append(row)
    return rows


def _other_counts(count: int, largest: int) -> list[int]:
    """Return 1, the neighbours, some off the powers of two and past a tile's edge, and the next size up."""
    edge, next_up = 1 << count.bit_length(), (1 << (largest - 1).bit_length()) + 1
    counts = [count + 1, 1, next_up, count - 1, count * 3 // 2, 3, 5, edge + 1, max(count // 2, 8) + 8, 2 * next_up - 2]
    most = max(count * _MOST_GROWTH, 512)
    return [each for each in dict.fromkeys(counts) if 0 < each <= most and each != count]


def _new_pairs(rows: Sequence[Row], base: Row, relations: Relations, chance: random.Random) -> list[Row]:
    """Put two listed values together that no row has together. Of sizes, only the smallest few are taken."""
    free = [name for name in base if name not in relations.tied]
    columns = {name: [row.get(name) for row in rows] for name in free}
    texts = {name: [id(each) if callable(each) else repr(each)[:200] for each in columns[name]] for name in free}
    values = {name: _some_values(dict(zip(texts[name], columns[name], strict=True))) for name in free}
    found = []
    for one, other in itertools.combinations(free, 2):
        listed = set(zip(texts[one], texts[other], strict=True))
        for pair in itertools.product(values[one], values[other]):
            row = {**base, one: values[one][pair[0]], other: values[other][pair[1]]}
            are_both_sizes = type(row[one]) is int and type(row[other]) is int
            if pair not in listed and relations.allow(row, even_by_chance=are_both_sizes):
                found.append((are_both_sizes, chance.random(), _with_its_tolerances(row, rows)))
    return [row for _, _, row in sorted(found, key=lambda each: each[:2])[:_MOST_PAIRS]]


def _some_values(by_text: dict[object, object]) -> dict[object, object]:
    numbers = {text: value for text, value in by_text.items() if type(value) is int}
    if len(numbers) == len(by_text):
        return dict(sorted(numbers.items(), key=lambda each: each[1])[:2])
    return dict(list(by_text.items())[:_MOST_VALUES])


def _with_its_tolerances(row: dict[str, object], rows: Sequence[Row]) -> dict[str, object]:
    """Tolerances go with the type."""
    types = [name for name in row if "dtype" in name.lower()]
    like = next((each for each in rows if all(each.get(name) == row[name] for name in types)), row)
    return row | {name: like[name] for name in row if types and name.lower().endswith("tol") and name in like}
