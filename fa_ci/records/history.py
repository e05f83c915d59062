"""A line of `history.jsonl`: the medians of one run. Every field added later needs a default."""

from dataclasses import dataclass

FORMAT = 1
FILE = "history.jsonl"


@dataclass(frozen=True)
class Point:
    id: str
    backend: str
    metric: str
    unit: str
    higher_is_better: bool
    median: float

    @property
    def key(self) -> tuple[str, str, str, str]:
        return self.id, self.backend, self.metric, self.unit


@dataclass(frozen=True)
class Entry:
    format: int
    started: str
    package: str
    platform: str
    flags: dict[str, str]
    machine: str  # the model of the GPU or CPU
    label: str  # what was measured: the commit and the Triton
    points: list[Point]
