"""What the host asks of a test runner."""

from __future__ import annotations

import hashlib
import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from fa_ci.records import shards
from fa_ci.records.events import Split
from fa_ci.records.messages import emit
from fa_ci.records.variables import SUITE_VARIABLE

PYTEST_PLUGIN = "fa_ci.worker.reporting.pytest_plugin"
LATER_CALL = re.compile(r" \(call \d+\)$")  # ends the id of a test that an earlier call of pytest has run too
CANNOT_EMULATE = "fa-ci cannot emulate"  # starts the message of a test that needs a GPU


@dataclass(frozen=True)
class SuiteOrders:
    root: str  # test ids are relative to this folder
    timeout: float  # seconds for one test
    done: list[str] = field(default_factory=list)  # finished before a restart
    fatal: list[str] = field(default_factory=list)  # those of them that crashed or timed out
    only: list[str] | None = None  # the failures to try again
    shard: int = 0  # an index of `loads`
    loads: list[float] = field(default_factory=lambda: [0.0])  # each shard's seconds of earlier suites
    durations: dict[str, float] = field(default_factory=dict)
    calls: str = ""  # an empty folder, in which the command's calls of pytest count themselves
    watched: list[str] = field(default_factory=list)  # they have failed before, so their comparisons are measured
    passed_over: list[str] = field(default_factory=list)  # the errors of scripts behind which a command is to go on

    def write(self, path: Path) -> dict[str, str]:
        path.write_text(json.dumps(vars(self)))
        return {SUITE_VARIABLE: str(path)}

    @classmethod
    def current(cls) -> SuiteOrders | None:
        path = os.environ.get(SUITE_VARIABLE)
        return cls(**json.loads(Path(path).read_text())) if path else None

    @property
    def leaves_out_tests(self) -> bool:
        return bool(self.done) or self.only is not None or len(self.loads) > 1

    def select(self, ids: list[str]) -> set[str]:
        """Choose which of the collected tests this process runs."""
        chosen = set(ids)
        if self.only is not None:
            chosen &= set(self.only)
        elif len(self.loads) > 1:
            shares, _ = shards.split(ids, self.durations, self.loads)
            # Shards that disagree on this have lost or doubled tests, which the merge must notice.
            digest = hashlib.sha256(json.dumps(shares).encode()).hexdigest()[:16]
            emit(Split(digest, elsewhere=sorted(chosen - set(shares[self.shard]))))
            chosen = set(shares[self.shard])
        return chosen - set(self.done)
