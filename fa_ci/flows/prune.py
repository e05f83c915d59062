"""`fa-ci prune`: removes what fa-ci put into its cache and into the engines, least recently used first."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from fa_ci import engine_table
from fa_ci.engines.base import StoredImages, engine_class
from fa_ci.errors import InfrastructureError
from fa_ci.store import leases
from fa_ci.store.cache import IMAGES, SCRATCH, Cache, discard
from fa_ci.store.leases import Stamp

Fate = Literal["kept", "removed", "in use", "stuck"]


@dataclass
class Item:
    stamp: Stamp
    name: str
    size: int
    used: float
    held_by: StoredImages | None = None  # where it is an image
    has_foreign_files: bool = False
    fate: Fate = "kept"


def prune(seconds: float | None, max_bytes: int | None, *, dry_run: bool) -> tuple[list[Item], list[str]]:
    """Return every item with its fate, and notes on what could not be looked at."""
    cache = Cache()
    stamps = leases.stamps(cache.root)
    images, notes = _open_images(cache, {stamp.kind for stamp in stamps}, dry_run=dry_run)
    items = sorted(_items(stamps, images), key=lambda item: item.used)
    if not dry_run:
        _recover(items, cache)
    total = sum(item.size for item in items)
    for item in items:
        is_old = seconds is not None and time.time() - item.used >= seconds
        is_too_much = max_bytes is not None and total > max_bytes
        if is_old or is_too_much or item.stamp.kind == SCRATCH:
            item.fate = _remove(item, dry_run=dry_run)
        if item.fate == "removed":
            total -= item.size
    return items, notes


def _recover(items: list[Item], cache: Cache) -> None:
    """Take back the files that a container could not hand over, because its engine was stopped."""
    for stamp in (item.stamp for item in items if item.has_foreign_files):
        with stamp.alone() as is_free:
            for name in engine_table.ENGINES if is_free else ():
                with suppress(InfrastructureError):
                    engine_class(name).hand_back(stamp.entry, cache)


def _open_images(cache: Cache, kinds: set[str], *, dry_run: bool) -> tuple[dict[str, StoredImages], list[str]]:
    """Connect to the engines of which this cache has images. They are returned by their kind of entry."""
    opened: dict[str, StoredImages] = {}
    notes: list[str] = []
    if not any(kind.startswith(IMAGES) for kind in kinds):
        return opened, notes
    for name in engine_table.ENGINES:
        try:
            engine = engine_class(name)
            if engine.images_kind in kinds:
                if not dry_run:
                    engine.remove_leftovers(cache)
                opened[engine.images_kind] = engine.stored_images()
        except InfrastructureError as error:
            notes.append(f"Images were left alone: {error}")
    return opened, notes


def _items(stamps: list[Stamp], images: dict[str, StoredImages]) -> Iterator[Item]:
    for stamp in stamps:
        with suppress(FileNotFoundError):  # a run has just finished with it
            used = stamp.file.stat().st_mtime
            if not stamp.kind.startswith(IMAGES) or not stamp.entry.exists():
                found = list(_states(str(stamp.entry)))
                yield Item(
                    stamp,
                    name=f"{stamp.kind}/{stamp.key}",
                    size=sum(each.st_blocks * 512 for each in found),
                    used=used,
                    has_foreign_files=os.geteuid() != 0 and any(each.st_uid != os.geteuid() for each in found),
                )
            elif held_by := images.get(stamp.kind):
                name = stamp.entry.read_text()
                yield Item(stamp, name=name, size=held_by.size(name), used=used, held_by=held_by)


def _remove(item: Item, *, dry_run: bool) -> Fate:
    with item.stamp.alone() as is_free:
        if not is_free or item.stamp.file.stat().st_mtime != item.used:
            return "in use"
        if item.held_by and item.held_by.is_in_use(item.name):
            return "in use"
        if dry_run:
            return "removed"
        if item.held_by and not item.held_by.remove(item.name):
            return "stuck"
        return "removed" if discard(item.stamp) else "stuck"


def _states(path: str) -> Iterator[os.stat_result]:
    with suppress(OSError):
        yield os.lstat(path)
        if not os.path.islink(path):
            for entry in list(os.scandir(path)):
                yield from _states(entry.path)
