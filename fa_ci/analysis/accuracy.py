"""The errors of conformance cases that passed: beside plain PyTorch's, and beside those of another run."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from fa_ci.records.result import Case

# Inputs are seeded, so the same code gives the same error but for the order of its atomic sums.
NOTABLE_ON_AVERAGE = 1.1
NOTABLE_IN_ONE_CASE = 1.5
_LEAST = 1e-5  # an exact result would otherwise make every ratio infinite


@dataclass(frozen=True)
class Pair:
    """One tensor's error in one case, and the error that it is set against."""

    case: Case
    tensor: str
    error: float
    other: float

    @property
    def ratio(self) -> float:
        return self.error / self.other


@dataclass(frozen=True)
class Accuracy:
    inputs: str
    tensor: str
    cases: int
    error: float  # geometric means
    other: float
    worst: Pair

    @property
    def ratio(self) -> float:
        return self.error / self.other

    @property
    def is_loss(self) -> bool:
        return self.ratio >= NOTABLE_ON_AVERAGE or self.worst.ratio >= NOTABLE_IN_ONE_CASE


def beside_plain_pytorch(cases: Sequence[Case]) -> list[Accuracy]:
    return _summed_up(pair for case in cases for pair in _pairs(case, case.plain_errors))


def beside_the_base(base: Sequence[Case], head: Sequence[Case]) -> list[Accuracy]:
    before = {case.id: case.errors for case in base if case.errors}
    return _summed_up(pair for case in head for pair in _pairs(case, before.get(case.id, {})))


def _pairs(case: Case, others: dict[str, float]) -> list[Pair]:
    return [
        Pair(case, tensor, max(error, _LEAST), max(others[tensor], _LEAST))
        for tensor, error in case.errors.items()
        if tensor in others
    ]


def _inputs(case: Case) -> str:
    """Name the kind of inputs. Errors of different kinds differ too much to share a mean."""
    if "fp8" in case.features:
        return "fp8"
    dtype = "bf16" if "bf16" in case.features else "fp16"
    if "extreme-scores" in case.features:
        return f"{dtype}, extreme scores"
    if "peaked-scores" in case.features:
        return f"{dtype}, {'a heavy first key' if 'values=first-key' in case.id else 'peaked scores'}"
    return dtype


def _summed_up(pairs: Iterable[Pair]) -> list[Accuracy]:
    groups = defaultdict(list)
    for pair in pairs:
        groups[_inputs(pair.case), pair.tensor].append(pair)
    return [
        Accuracy(
            inputs=inputs,
            tensor=tensor,
            cases=len(group),
            error=statistics.geometric_mean(pair.error for pair in group),
            other=statistics.geometric_mean(pair.other for pair in group),
            worst=max(group, key=lambda pair: pair.ratio),
        )
        for (inputs, tensor), group in sorted(groups.items(), key=lambda item: item[0][0])
    ]
