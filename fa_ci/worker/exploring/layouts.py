"""Repeats a test's calls with the same values in other layouts. The result must be the same, or an exception."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from fa_ci.records import findings
from fa_ci.records.result import Finding
from fa_ci.worker import allowance
from fa_ci.worker.exploring import arrangements, calls, trials
from fa_ci.worker.exploring.arrangements import Arrangement, Tensor
from fa_ci.worker.exploring.calls import Call
from fa_ci.worker.exploring.replaying import GRADIENT, Replay, inputs_of, replay
from fa_ci.worker.exploring.trials import RunTheTest, Trials
from fa_ci.worker.sanitizer import reporting

VARIED = ":layouts"  # as `--fa-ci-vary` takes it
_MOST_ELEMENTS = 1 << 26
_LEAST_DISTANCE = 0.03  # as a share of the result's norm
_TIMES_THE_NOISE = 5

Arranged = Mapping[str, Arrangement]

_examined: set[Hashable] = set()


@dataclass(frozen=True)
class OtherLayouts:
    def __call__(self, item: Any, run_the_test: RunTheTest) -> Trials:
        result = Trials()

        def examine(call: Call) -> None:
            inputs = inputs_of(call)
            options = [each for each in (*call.args, *call.kwargs.values()) if isinstance(each, bool | str | None)]
            shapes = [
                (name, tuple(min(size, 2) for size in each.shape), each.requires_grad) for name, each in inputs.items()
            ]
            modules = [each.extra_repr() for each in call.args if hasattr(each, "extra_repr")]
            key = (call.subject, call.keeps_its_inputs, *options, *shapes, *modules)
            if key not in _examined and 0 < sum(each.numel() for each in inputs.values()) <= _MOST_ELEMENTS:
                _examined.add(key)
                _Examination(call, result).run()

        with trials.aside(), calls.watching(item, examine):
            run_the_test()
        result.findings = [replace(each, varied=[VARIED]) for each in result.findings]
        return result


class _Examination:
    def __init__(self, call: Call, result: Trials) -> None:
        self._call, self._result = call, result

    def run(self) -> None:
        first = self._replay({})
        if first is None or not first.launches or first.errors:  # then the copies are not what the call needs
            return
        self._first = first
        self._result.marks.update(mark for each in first.launches for mark in each.marks)
        variation = f"a backward pass through {self._call.subject.__name__}"
        self._result.findings += [
            replace(each, variation=variation, row="out.backward(torch.randn_like(out))")
            for each in first.errors_of_backward
        ]
        gradients = [name for name in first.tensors if name.startswith(GRADIENT)]
        inputs = [] if self._call.keeps_its_inputs else [name for name in first.tensors if name not in gradients]
        plans = [(names, list(self._plan(names))) for names in (inputs, gradients)]
        waiting = [
            (len(each) == 1 < len(names), at, names, each) for names, plan in plans for at, each in enumerate(plan)
        ]
        done: list[list[str]] = []
        deadline = allowance.deadline() or math.inf
        for _, position, names, arranged in sorted(waiting, key=lambda each: each[:2]):
            if time.time() > deadline and position > 1:
                self._result.left += 1
            elif names not in done and self._has_a_fault(arranged):
                done.append(names)

    def _plan(self, names: list[str]) -> Iterator[Arranged]:
        """All tensors at once find most. One at a time finds those that are read with another's strides."""
        suited = {
            each: [
                name
                for name in names
                if each.suits(self._first.tensors[name]) and not (each.repeats_a_row and name in self._first.written)
            ]
            for each in arrangements.ALL
        }
        yield from (dict.fromkeys(own, each) for each, own in suited.items() if own)
        yield from ({name: each} for each, own in suited.items() for name in own if len(own) > 1)

    def _replay(self, arranged: Arranged, **options: Any) -> Replay | None:
        try:
            return replay(self._call, arranged, **options)
        except Exception:
            return None

    def _has_a_fault(self, arranged: Arranged) -> bool:
        found = self._judge(arranged)
        if found and len(arranged) > 1:
            found = next(filter(None, (self._judge({name: each}) for name, each in arranged.items())), found)
        self._result.findings += found
        return bool(found)

    def _judge(self, arranged: Arranged) -> list[Finding]:
        self._result.tried += 1
        other = self._replay(arranged)
        repeats_a_row = any(each.repeats_a_row for each in arranged.values())
        expected = self._replay(arranged, stays_dense=True) if other and repeats_a_row else self._first
        if other is None or expected is None:
            self._result.refused += 1
            return []
        old = set(map(trials.identity, expected.errors + expected.errors_of_backward))
        errors = [each for each in other.errors + other.errors_of_backward if trials.identity(each) not in old]
        wrong = self._wrong_result(expected, other, arranged)
        return self._findings(arranged, wrong, errors) if wrong or errors else []

    def _wrong_result(self, expected: Replay, other: Replay, arranged: Arranged) -> str:
        """A result proves nothing if it moves as far with a rounding of the inputs, another seed or another call."""
        distances = {name: _distance(each, other.results.get(name)) for name, each in expected.results.items()}
        suspects = {name: distance for name, distance in distances.items() if distance > _LEAST_DISTANCE}
        shaken = self._replay(arranged, stays_dense=True, noise=True, seed=1) if suspects else None
        again = self._replay(arranged) if shaken else None
        if shaken is None or again is None:
            return ""
        for name, distance in suspects.items():
            noise, repeated = (_distance(expected.results[name], each.results.get(name)) for each in (shaken, again))
            if min(distance, repeated) > _TIMES_THE_NOISE * noise and repeated > _LEAST_DISTANCE:
                return f"{name} {_in_words(distance)}"
        return ""

    def _findings(self, arranged: Arranged, wrong: str, errors: list[Finding]) -> list[Finding]:
        call, names, arrangement = self._call, list(arranged), next(iter(arranged.values()))
        is_for_users = names[0].startswith(GRADIENT) or call.is_exported
        variation = f"{' and '.join(names)} {'is' if len(names) == 1 else 'are'} {arrangement.words}"
        tensor = "grad" if names[0].startswith(GRADIENT) else names[0]
        effects = [wrong, *(f"{each.kernel} {findings.KINDS[each.kind].title} at {each.source}" for each in errors[:1])]
        message = f"If {variation}, {', and '.join(filter(None, effects))}."
        own = reporting.finding(
            findings.LAYOUT_DEPENDENT,
            call.subject.__name__,
            call.place,
            message,
            argument=GRADIENT if tensor == "grad" else ", ".join(names),
        )
        row = f"{tensor} = {re.sub(r'(?<![a-z])x(?![a-z])', lambda _: tensor, arrangement.code)}"
        found = [own, *errors[:1]] if is_for_users else [replace(own, severity="warning")]
        return [replace(each, variation=variation, row=row) for each in found]


def _in_words(distance: float) -> str:
    if distance == math.inf:
        return "has NaN or infinity, or another shape"
    return f"is off by {distance:.0%} of its size" if distance < 10 else "is off by many times its size"


def _distance(expected: Tensor, found: Tensor | None) -> float:
    """Measure by the norm, or by the largest value if only a few are far off."""
    if found is None or found.shape != expected.shape:
        return math.inf
    expected, found = expected.detach().double(), found.detach().double()
    is_finite = expected.abs() < 1e30
    if not bool(((found.abs() < 1e30) == is_finite).all()):
        return math.inf
    expected, difference = expected[is_finite], (expected - found)[is_finite]
    if not bool((difference != 0).any()):
        return 0.0
    by_the_norm = difference.norm() / expected.norm().clamp(min=1e-12)
    return float(max(by_the_norm, difference.abs().max() / expected.abs().max().clamp(min=1e-12) / 4))
