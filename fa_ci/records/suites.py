"""What the host asks of a test runner."""

from __future__ import annotations

import faulthandler
import functools
import hashlib
import json
import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from fa_ci.records import shards
from fa_ci.records.events import LeftOut, Split
from fa_ci.records.messages import emit
from fa_ci.records.selection import Selection
from fa_ci.records.variables import SUITE_VARIABLE

PYTEST_PLUGIN = "fa_ci.worker.reporting.pytest_plugin"
LATER_CALL = re.compile(r" \(call \d+\)$")  # ends the id of a test that an earlier call of pytest has run too
CANNOT_EMULATE = "fa-ci cannot emulate"  # starts the message of a test that needs a GPU
MAX_RETRIES = 200  # of one suite: beyond that, the trouble is hardly chance
VARY_OPTION = "--fa-ci-vary"  # of pytest


@dataclass(frozen=True)
class SuiteOrders:
    root: str  # test ids are relative to this folder
    timeout: float  # seconds for one test, or 0 for no limit
    done: list[str] = field(default_factory=list)  # finished before a restart
    fatal: list[str] = field(default_factory=list)  # those of them that crashed or timed out
    only: Sequence[str] | None = None  # the tests to run, in place of all
    shard: int = 0  # an index of `loads`
    loads: list[float] = field(default_factory=lambda: [0.0])  # each shard's seconds of earlier suites
    durations: dict[str, float] = field(default_factory=dict)
    calls: str = ""  # an empty folder, in which the command's calls of pytest count themselves
    watched: list[str] = field(default_factory=list)  # they have failed before, so their comparisons are measured
    passed_over: list[str] = field(default_factory=list)  # the errors of scripts behind which a command is to go on
    jobs: int = 0  # worker processes. With none, pytest runs its tests itself
    known: list[str] = field(default_factory=list)  # the tests and the kernels that have a known failure
    retries: bool = False  # a pool tries the other failed tests again
    ignored: list[str] = field(default_factory=list)  # the files and folders that are not to be collected
    collects_all: bool = True  # else only the files of `only`
    selection: Selection | None = None
    exploring: Literal["no", "too", "only"] = "no"
    seed: int = 0  # of the variations
    variations: list[tuple[str, list[str]]] = field(default_factory=list)  # to be tried again, each with its test

    def start_the_watchdog(self, stderr: int = 2) -> None:
        """It is a thread in C, so it also ends the process while a hung kernel holds the interpreter's lock."""
        if self.timeout:
            faulthandler.dump_traceback_later(self.timeout, exit=True, file=stderr)

    def write(self, path: Path) -> dict[str, str]:
        path.write_text(json.dumps(self, default=vars))
        return {SUITE_VARIABLE: str(path)}

    @classmethod
    def current(cls) -> SuiteOrders | None:
        path = os.environ.get(SUITE_VARIABLE)
        return cls.read(Path(path)) if path else None

    @classmethod
    @functools.cache
    def read(cls, path: Path) -> SuiteOrders:
        fields = json.loads(path.read_text())
        return cls(**fields | {"selection": fields["selection"] and Selection.from_json(fields["selection"])})

    @property
    def leaves_out_tests(self) -> bool:
        return bool(self.done) or self.only is not None or len(self.loads) > 1 or self.selection is not None

    def select(self, ids: list[str], sharing_fixtures: Collection[str] = ()) -> set[str]:
        """Choose which of the collected tests this process runs."""
        chosen = set(ids)
        if self.only is not None:
            chosen &= set(self.only)
            return chosen - set(self.done)
        unchanged = self._unchanged(ids, sharing_fixtures)
        chosen -= unchanged
        if len(self.loads) > 1:
            unchanged = set(sorted(unchanged)[self.shard :: len(self.loads)])  # so that the shards' counts add up
            shares, _ = shards.split(chosen, self.durations, self.loads)
            # Shards that disagree on this have lost or doubled tests, which the merge must notice.
            digest = hashlib.sha256(json.dumps(shares).encode()).hexdigest()[:16]
            emit(Split(digest, elsewhere=sorted(set(ids) - set(shares[self.shard]))))
            chosen = set(shares[self.shard])
        if unchanged:
            emit(LeftOut(sorted(unchanged), "unchanged"))
        return chosen - set(self.done)

    def _unchanged(self, ids: list[str], sharing_fixtures: Collection[str]) -> set[str]:
        """The record gives a shared fixture's launches to one test, and may be older than a kernel's use."""
        focus = self.selection and self.selection.focus
        if not (self.selection and focus and focus.leaves_out_the_rest):
            return set()
        recorded = self.selection.reach_by_test()
        seen = {name for each in self.selection.reach for name in (*each.kernels, *each.helpers)}
        has_seen_all = seen.issuperset(focus.kernels)
        return {
            name
            for name in ids
            if not focus.is_reached_by(
                name, recorded.get(name), trusts_a_miss=has_seen_all and name not in sharing_fixtures
            )
        }
