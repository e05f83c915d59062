"""Whether a case got faster or slower: by its own noise, a least effect, and the number of cases."""

import math
import statistics
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

from fa_ci.analysis import student
from fa_ci.analysis.student import Estimate
from fa_ci.config import units
from fa_ci.records.result import Benchmark, Change, Result

FALSE_ALARMS = 0.01  # the chance that noise alone marks any of a run's cases
_SURE = 0.05  # for `unchanged`
LEAST_SAMPLES = 3


@dataclass(frozen=True)
class Pair:
    head: Benchmark
    base: Sequence[float]
    in_turns: bool = False  # the samples alternated, so they pair off
    obstacle: str = ""  # to any verdict
    drift: float = 0.0  # of the case's peers between the two runs, as the logarithm of a slowdown


def key(benchmark: Benchmark | Change) -> Hashable:
    return benchmark.id, benchmark.backend, benchmark.metric, benchmark.unit


def case_of(benchmark: Benchmark) -> Hashable:
    """Identify what is measured, in whichever unit."""
    return benchmark.id, benchmark.backend, benchmark.metric


def in_unit_of(new: Benchmark, old: Benchmark) -> list[float] | None:
    """Return the samples of `old` in the unit of `new`, if they can be converted."""
    ratio = units.ratio(old.unit, new.unit)
    return None if ratio is None else [sample * ratio for sample in old.samples]


def not_comparable(base: Sequence[Benchmark], head: Sequence[Benchmark]) -> list[tuple[Benchmark, str]]:
    """Return the base's cases that cannot be compared any more, each with the reason."""
    now = {case_of(each): each for each in head}
    found = []
    for old in base:
        new = now.get(case_of(old))
        if old.is_judged and new is None:
            found.append((old, "the base has this case, and this run does not"))
        elif old.is_judged and new and in_unit_of(new, old) is None:
            found.append((old, f"its unit was '{old.unit}', which cannot be converted to '{new.unit}'"))
    return found


def in_turns(benchmarks: Sequence[Benchmark]) -> list[Pair]:
    return [Pair(each, each.base_samples, in_turns=True) for each in benchmarks if each.is_judged and each.base_samples]


def stored(base: Result, head: Result) -> list[Pair]:
    before = {case_of(each): each for each in base.benchmarks if each.samples and not each.derived}
    pairs = [
        Pair(each, samples, obstacle="" if _device(base, old) == _device(head, each) else "another device")
        for each in head.benchmarks
        if each.samples and (old := before.get(case_of(each))) and (samples := in_unit_of(each, old))
    ]
    # Peers that are the same code show how far the machine itself has moved.
    moves = defaultdict(list)
    for pair in pairs if base.environment.torch == head.environment.torch else ():
        if pair.head.peer and (estimate := _estimate(pair)):
            moves[pair.head.id, pair.head.metric].append(estimate.value)
    return [
        replace(pair, drift=statistics.median(moves.get((pair.head.id, pair.head.metric), [0.0])))
        for pair in pairs
        if pair.head.is_judged
    ]


def _device(result: Result, benchmark: Benchmark) -> Hashable:
    """Identify the very device.

    Two GPUs of one model differ by more than a regression does, and so does one under two power limits.
    """
    found = result.environment
    return result.device, found.gpu, benchmark.device or found.gpu_uuid, found.power_limit_watts


def judge(pairs: Sequence[Pair], min_effect: float) -> list[Change]:
    estimates = [_estimate(pair) for pair in pairs]
    chances = {at: 2 * each.chance_beyond(abs(each.value)) for at, each in enumerate(estimates) if each}
    real = set()
    for rank, at in enumerate(sorted(chances, key=chances.__getitem__)):  # Holm's correction
        if chances[at] > FALSE_ALARMS / (len(chances) - rank):
            break
        real.add(at)
    return [
        _change(pair, estimates[at], at in real, least=math.log1p(max(min_effect, pair.head.min_effect)))
        for at, pair in enumerate(pairs)
    ]


def is_suspect(change: Change, min_effect: float) -> bool:
    return change.verdict in ("slower", "inconclusive") and (change.slowdown or 0) >= min_effect / 2


def _obstacle(pair: Pair) -> str:
    samples = (pair.base, pair.head.samples)
    if pair.obstacle or not pair.head.unit:
        return pair.obstacle or "no unit says which way is faster"
    if min(map(len, samples)) < LEAST_SAMPLES:
        return f"fewer than {LEAST_SAMPLES} samples show no noise; set `repeat`"
    return "" if all(0 < each < math.inf for side in samples for each in side) else "a sample is not positive"


def _estimate(pair: Pair) -> Estimate | None:
    """Estimate the logarithm of the slowdown."""
    if _obstacle(pair):
        return None
    sign = -1 if pair.head.higher_is_better else 1
    before, after = ([sign * math.log(each) for each in side] for side in (pair.base, pair.head.samples))
    if pair.in_turns and len(before) == len(after):
        return student.mean([new - old for old, new in zip(before, after, strict=True)])
    return student.difference(before, after)


def _change(pair: Pair, estimate: Estimate | None, is_real: bool, least: float) -> Change:
    head = pair.head
    change = Change(
        id=head.id,
        backend=head.backend,
        metric=head.metric,
        unit=head.unit,
        base=statistics.median(pair.base),
        head=statistics.median(head.samples),
    )
    if estimate is None:
        return replace(change, verdict=None if pair.obstacle else "inconclusive", reason=_obstacle(pair))
    size = abs(estimate.value)
    change = replace(change, slowdown=math.expm1(min(estimate.value, 50)))
    if is_real and size >= least:
        if size - math.copysign(1, estimate.value) * pair.drift < least:
            return replace(change, verdict="inconclusive", reason="its peers moved with it")
        return replace(change, verdict="slower" if estimate.value > 0 else "faster")
    if size < least and estimate.chance_beyond(least - size) < _SURE:
        return replace(change, verdict="unchanged")
    return replace(change, verdict="inconclusive", reason="too noisy to tell")
