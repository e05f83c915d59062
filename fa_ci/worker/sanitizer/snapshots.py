"""Copies of the memory that a launch can reach."""

from __future__ import annotations

from typing import Any

from fa_ci.worker.device import storages
from fa_ci.worker.executors.source.programs import Array

Contents = dict[int, Array]  # the bytes of each storage, by torch's number for it
MOST_BYTES = 256 << 20  # that the sanitizer copies, for the trial of a configuration or a check of compiled code


def take(reachable: dict[int, Any], *earlier: Contents | None) -> Contents:
    """Share the copy of an earlier snapshot where nothing has changed, so that `is` tells what has."""
    contents = {}
    for key, storage in reachable.items():
        now = storages.bytes_of(storage)
        same = [each[key] for each in earlier if each and storages.are_equal(each[key], now)]
        contents[key] = same[0] if same else now.copy()
    return contents


def restore(reachable: dict[int, Any], contents: Contents) -> None:
    for key, storage in reachable.items():
        storages.bytes_of(storage)[:] = contents[key]
