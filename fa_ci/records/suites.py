"""What the host asks of a test runner."""

from __future__ import annotations

import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path

from fa_ci.records.events import SUITE_VARIABLE


@dataclass(frozen=True)
class SuiteOrders:
    root: str  # test ids are relative to this folder
    timeout: float  # seconds for one test
    done: list[str] = field(default_factory=list)  # finished before a restart

    def write(self, path: Path) -> dict[str, str]:
        path.write_text(json.dumps(asdict(self)))
        return {SUITE_VARIABLE: str(path)}

    @classmethod
    def current(cls) -> SuiteOrders | None:
        path = os.environ.get(SUITE_VARIABLE)
        return cls(**json.loads(Path(path).read_text())) if path else None

    def select(self, ids: list[str]) -> set[str]:
        """Which of the collected tests this process runs."""
        return set(ids) - set(self.done)
