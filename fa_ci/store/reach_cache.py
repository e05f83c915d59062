"""Keeps the record of what tests reach from one run on this machine to the next."""

import json
from contextlib import suppress
from pathlib import Path

from fa_ci.records.result import Reach, Result
from fa_ci.store import files
from fa_ci.store.cache import Cache, digest


def _file(cache: Cache, result: Result, source: object) -> Path:
    key = digest(result.package, str(source), result.platform, result.device, result.archs, result.flags)
    return cache.hold("reach", f"{key}.json")


def load(cache: Cache, result: Result, source: object) -> list[Reach]:
    """A shard gets none, because the other shards would have another."""
    with suppress(OSError, ValueError, TypeError):
        return [] if result.shard else [Reach(**each) for each in json.loads(_file(cache, result, source).read_bytes())]
    return []


def save(cache: Cache, result: Result, source: object) -> None:
    """A run that has failed is not kept, so that the next one meets its failures again."""
    if result.reach and not result.shard and all(each.status in ("passed", "skipped") for each in result.stages):
        files.write(_file(cache, result, source), json.dumps(result.reach, default=vars))
