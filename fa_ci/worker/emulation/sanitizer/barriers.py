"""A store over what other threads of the same program have loaded, with no barrier between.

Which thread holds a lane is the compiler's choice, but a lane of a load and the same lane of a store have one thread.
"""

from __future__ import annotations

from collections import deque

import numpy as np

from fa_ci.worker.emulation.sanitizer.launch import Access
from fa_ci.worker.tracebacks.places import Place

_REMEMBERED = 64


class Loads:
    """The running program's loads since its threads last waited for each other."""

    def __init__(self) -> None:
        self._recent: deque[tuple[Access, Place | None]] = deque(maxlen=_REMEMBERED)

    def add(self, load: Access, place: Place | None) -> None:
        self._recent.append((load, place))

    def forget(self) -> None:
        self._recent.clear()

    def overwritten_by(self, store: Access) -> tuple[int, Place | None] | None:
        """Return an offset that only other lanes have loaded, and the load."""
        for load, place in self._recent:
            if load.argument.allocation is not store.argument.allocation:
                continue
            if store.offsets.min() > load.offsets.max() or store.offsets.max() < load.offsets.min():
                continue
            _, in_load, in_store = np.intersect1d(load.positions(), store.positions(), True, return_indices=True)
            own = store.offsets[in_store][load.offsets[in_load] == store.offsets[in_store]]
            if own.size == store.offsets.size:
                continue
            others = np.setdiff1d(np.intersect1d(load.offsets, store.offsets), own)
            if others.size:
                return int(others[0]), place
        return None
