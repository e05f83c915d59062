"""Where a case's keys lie in a cache: in slots or pages that are out of order, with NaN in all the rest."""

from __future__ import annotations

import random

import torch

from fa_ci.records.conformance import Spec
from fa_ci.worker.conformance import inputs


class Cache:
    def __init__(self, spec: Spec) -> None:
        self._spec = spec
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
        values = flat.clone()
        for sequence, hidden in zip(values.split(self._spec.k), inputs.padding(self._spec), strict=True):
            sequence[:hidden] = float("nan")
        cache = torch.full((*self._shape, *flat.shape[1:]), float("nan"), dtype=flat.dtype)
        cache[self.places(new=False)] = values
        return cache
