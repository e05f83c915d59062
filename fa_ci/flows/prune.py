"""Removes what fa-ci put into its cache and into Docker, least recently used first."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from fa_ci.engines import leases
from fa_ci.engines.cache import IMAGES, SCRATCH, Cache, discard
from fa_ci.engines.leases import Stamp
from fa_ci.errors import InfrastructureError


@dataclass
class Item:
    stamp: Stamp
    name: str
    size: int
    used: float
    fate: Literal["kept", "removed", "in use", "stuck"] = "kept"


def prune(seconds: float | None, max_bytes: int | None, *, dry_run: bool) -> tuple[list[Item], list[str]]:
    """Every item with its fate, and notes on what could not be looked at."""
    cache, notes = Cache(), []
    stamps = leases.stamps(cache.root)
    images = None
    if any(stamp.kind == IMAGES for stamp in stamps):
        try:
            images = _Images(cache, dry_run=dry_run)
        except (InfrastructureError, ImportError) as error:
            notes.append(f"Images were left alone: {error}")
    items = sorted(_items(stamps, images), key=lambda item: item.used)
    total = sum(item.size for item in items)
    for item in items:
        is_old = seconds is not None and time.time() - item.used >= seconds
        if is_old or item.stamp.kind == SCRATCH or (max_bytes is not None and total > max_bytes):
            _remove(item, images if item.stamp.kind == IMAGES else None, dry_run=dry_run)
            total -= item.size * (item.fate == "removed")
    return items, notes


class _Images:
    def __init__(self, cache: Cache, *, dry_run: bool) -> None:
        from fa_ci.engines.docker import client, container

        self._client, self._api = client, client.connect()
        if not dry_run:
            container.remove_orphans(self._api, cache)
        with client.asking("list the images"):
            self._listed: dict[str, Any] = {each["Id"]: each for each in self._api.df()["Images"] or ()}

    def size(self, name: str) -> int:
        """Without the layers that it shares, and only once however many names it has."""
        found = self._listed.pop(self._client.image_id(self._api, name) or "", None)
        return found["Size"] - max(found["SharedSize"], 0) if found else 0

    def is_in_use(self, name: str) -> bool:
        image = self._client.image_id(self._api, name)
        with self._client.asking("list the containers"):
            return any(each["ImageID"] == image for each in self._api.containers(all=True))

    def remove(self, name: str) -> bool:
        """By name and without force, so another name of it, or an image built on it, survives."""
        with suppress(InfrastructureError), self._client.asking(f"remove {name}"):
            self._api.remove_image(name)
        return self._client.image_id(self._api, name) is None


def _items(stamps: list[Stamp], images: _Images | None) -> Iterator[Item]:
    for stamp in stamps:
        with suppress(FileNotFoundError):  # a run has just finished with it
            used = stamp.file.stat().st_mtime
            if stamp.kind != IMAGES or not stamp.entry.exists():
                yield Item(stamp, f"{stamp.kind}/{stamp.key}", _size(str(stamp.entry)), used)
            elif images:
                name = stamp.entry.read_text()
                yield Item(stamp, name, images.size(name), used)


def _size(path: str) -> int:
    total = 0
    with suppress(OSError):
        total += os.lstat(path).st_blocks * 512
        if not os.path.islink(path):
            total += sum(_size(entry.path) for entry in os.scandir(path))
    return total


def _remove(item: Item, images: _Images | None, *, dry_run: bool) -> None:
    images = images if item.stamp.entry.exists() else None
    with item.stamp.alone() as is_free:
        if not is_free or item.stamp.file.stat().st_mtime != item.used or (images and images.is_in_use(item.name)):
            item.fate = "in use"
        elif dry_run or ((not images or images.remove(item.name)) and discard(item.stamp)):
            item.fate = "removed"
        else:
            item.fate = "stuck"
