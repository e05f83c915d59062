"""Tells apart the calls of pytest that one command makes, as in `A=1 pytest; A=2 pytest`.

A test that an earlier call had too gets a name of its own. Else an excuse for the one would hide the other.
"""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterable
from pathlib import Path

import pytest

from fa_ci.records.suites import SuiteOrders


class Call:
    def __init__(self, folder: Path, number: int) -> None:
        self.number = number
        self._file = folder / str(number)
        self._of_earlier_calls = {name for earlier in range(1, number) for name in _names_in(folder / str(earlier))}

    @classmethod
    def take_the_next(cls, folder: Path) -> Call:
        for number in itertools.count(1):
            try:
                (folder / str(number)).touch(exist_ok=False)
            except FileExistsError:
                continue
            break
        return cls(folder, number)

    def distinct(self, name: str) -> str:
        return f"{name} (call {self.number})" if name in self._of_earlier_calls else name

    def note(self, names: Iterable[str]) -> None:
        """Note what it has collected, before any of that is left to another shard or attempt."""
        with self._file.open("ab", buffering=0) as file:  # in one write, since xdist's workers share the file
            file.write(json.dumps(list(names)).encode() + b"\n")

    @property
    def has_collected(self) -> bool:
        return bool(_names_in(self._file))


def _names_in(file: Path) -> set[str]:
    lines = file.read_text().splitlines(keepends=True)
    return {name for line in lines if line.endswith("\n") for name in json.loads(line)}


class Plugin:
    """The base of fa-ci's plugins, which all name a test in the same way."""

    def __init__(self, config: pytest.Config, orders: SuiteOrders, call: Call) -> None:
        self.config = config
        self.orders = orders
        self.call = call

    def name(self, nodeid: str) -> str:
        return self.call.distinct(self.from_the_root(nodeid))

    def from_the_root(self, nodeid: str) -> str:
        """Return the id as seen from the source's root, wherever pytest put its own."""
        file, separator, rest = nodeid.partition("::")
        path = self.config.rootpath / file
        return (
            f"{path.relative_to(self.orders.root)}{separator}{rest}"
            if path.is_relative_to(self.orders.root)
            else nodeid
        )
