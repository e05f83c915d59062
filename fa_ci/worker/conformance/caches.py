"""Where a case's keys lie in a cache: in slots or pages that are out of order, with NaN in all the rest."""

from __future__ import annotations

import random

import torch

from fa_ci.records.conformance import Spec
from fa_ci.worker.conformance import inputs

_FINITE = 48.0  # far from any real key or value, and held by every dtype


class Cache:
    def __init__(self, spec: Spec, is_read_in_whole_tiles: bool = False) -> None:
        self._spec = spec
        self._is_read_in_whole_tiles = is_read_in_whole_tiles
        batch, capacity = len(spec.k), inputs.capacity(spec)
        self.padding = inputs.padding(spec) if spec.leftpad else None
        self.slots = [batch - at for at in range(batch)] if spec.slots else None
        self.table = None
        self._shape = (batch + 2 * spec.slots, capacity)
        if spec.page:
            width = capacity // spec.page
            pages = random.Random(1).sample(range(batch * width + 1), batch * width)
            self.table = [pages[at * width : (at + 1) * width] for at in range(batch)]
            self._shape = (batch * width + 1, spec.page)

    def places(self, *, new: bool) -> tuple[torch.Tensor, torch.Tensor]:
        """Return indices into the cache's first two axes, of the old keys or of the new ones."""
        spec, places = self._spec, []
        for at, length in enumerate(spec.k):
            for row in range(length, length + spec.new) if new else range(length):
                if self.table:
                    places.append((self.table[at][row // spec.page], row % spec.page))
                else:
                    places.append((self.slots[at] if self.slots else at, row))
        both = torch.tensor(places, dtype=torch.int64).reshape(-1, 2)
        return both[:, 0], both[:, 1]

    def fill(self, flat: torch.Tensor) -> torch.Tensor:
        spec, nan = self._spec, float("nan")
        beside_the_keys = _FINITE if self._is_read_in_whole_tiles else nan
        values = flat.clone()
        for at, sequence in enumerate(values.split(spec.k)):
            sequence[: inputs.padding(spec)[at]] = beside_the_keys
            sequence[: self._freed(at)] = nan
        cache = torch.full((*self._shape, *flat.shape[1:]), nan if spec.page else beside_the_keys, dtype=flat.dtype)
        old, new = self.places(new=False), self.places(new=True)
        cache[torch.cat([old[0], new[0]]).unique()] = beside_the_keys
        cache[old] = values
        return cache

    def _freed(self, at: int) -> int:
        """Count a sequence's keys in the pages that lie wholly before the window of its first query."""
        spec = self._spec
        if not spec.freed:
            return 0
        first_seen = spec.k[at] + spec.new - spec.q[at] - spec.left
        return max(first_seen, 0) // spec.page * spec.page
