"""Does what an autotuner does on a GPU: it runs the other configurations too, and the chosen one more than once.

The launch that the package asked for goes first. The trials start from a copy of the memory before it, and the memory
after it is put back at the end. `agreement` compares what they leave.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from triton.runtime.jit import JITFunction

from fa_ci.records.findings import Layout
from fa_ci.worker.device import storages
from fa_ci.worker.executors.reports import Report
from fa_ci.worker.launches import handlers
from fa_ci.worker.launches.driver import call_once
from fa_ci.worker.launches.launch import Launch
from fa_ci.worker.launches.on_the_cpu import has_too_many_threads
from fa_ci.worker.sanitizer import agreement, offsets, reporting, snapshots
from fa_ci.worker.sanitizer.compiled import checking
from fa_ci.worker.sanitizer.compiled.checking import Check
from fa_ci.worker.sanitizer.judging import Output
from fa_ci.worker.sanitizer.snapshots import Contents
from fa_ci.worker.sanitizer.suspects import SUSPECTS
from fa_ci.worker.sanitizer.torch_calls import ADDRESSED

LONG_WORK = 500_000_000  # of one launch, which is about a fifth of a second
TRIALS_OF_A_LONG_LAUNCH = 3  # in the quick tier, beside the configuration that the launch took


@dataclass
class _Tuning:
    """One call of an autotuner that has no choice cached."""

    has_several: bool  # configurations
    candidates: list[Any] = field(default_factory=list)
    reachable: dict[int, Any] = field(default_factory=dict)  # storages
    outputs: dict[int, Output] = field(default_factory=dict)  # those of them that are written
    start: Contents | None = None
    first: Contents | None = None
    latest: Contents | None = None  # as the last launch left it, before any hook
    report: Report = field(default_factory=Report)  # of the first launch
    is_in_place: bool = False
    trying: Any = None
    is_exact: bool = False
    is_sampling: bool = False  # only the compiled code of the configuration on trial is checked
    checks: list[Check] = field(default_factory=list)


class _Current(threading.local):
    tuning: _Tuning | None = None


_current = _Current()


def remark() -> str:
    """Name the configuration on trial, for the findings of its launch."""
    tuning = _current.tuning
    return f"That is with {agreement.settings_of(tuning.trying)}." if tuning and tuning.trying else ""


def wants_exact_values() -> bool:
    return _current.tuning is not None and _current.tuning.is_exact


def wants_only_a_sample() -> Report | None:
    """Return the report of the first launch if so."""
    return _current.tuning.report if _current.tuning and _current.tuning.is_sampling else None


def is_on_trial() -> bool:
    return _current.tuning is not None and _current.tuning.trying is not None


def has_alternatives() -> bool:
    return _current.tuning is not None and _current.tuning.has_several


def note(check: Check) -> None:
    if _current.tuning:
        _current.tuning.checks.append(check)


def before(launch: Launch) -> None:
    tuning = _current.tuning
    if tuning is None or not tuning.candidates or tuning.trying:
        return
    regions = launch.memory.regions[1:]
    reachable = {each.storage._cdata: each.storage for each in regions}
    with storages.unseen():
        if any(offsets.holds_indices(each.tensor) and each.tensor.element_size() == 8 for each in regions):
            reachable |= {storage._cdata: storage for storage, _ in ADDRESSED.living()}  # it may be a table of pointers
    if sum(storage.nbytes() for storage in reachable.values()) <= snapshots.MOST_BYTES:
        tuning.reachable, tuning.start = reachable, snapshots.take(reachable)


def after(launch: Launch, report: Report) -> None:
    tuning, regions = _current.tuning, launch.memory.regions
    if tuning is None or tuning.start is None:
        return
    if report.has_reached_unknown_memory or any(
        regions[each].storage._cdata not in tuning.reachable for each in report.written
    ):
        tuning.start = None  # what it wrote cannot be undone
        return
    tuning.latest = snapshots.take(tuning.reachable, tuning.start, tuning.first)
    if tuning.first is None:
        tuning.first, tuning.report = tuning.latest, report
    with storages.unseen():
        for number in sorted(report.written):
            region = regions[number]
            if region.tensor is None:
                continue
            output = tuning.outputs.setdefault(region.storage._cdata, Output(region.tensor.dtype))
            output.layouts.append(Layout.of(region.name, region.tensor))
            output.is_updated |= number in report.updated
            tuning.is_in_place |= number in report.read


def install(*, tries_all: bool, samples_all: bool) -> None:
    """With `samples_all`, the compiled code of every configuration is checked."""
    choose, run = handlers.current.time, handlers.current.tune

    def bench(tuner: Any, *args: Any, config: Any, **kwargs: Any) -> Any:
        tuning = _current.tuning
        if tuning and not has_too_many_threads(config) and not any(config is each for each in tuning.candidates):
            tuning.candidates.append(config)
        return choose(tuner, *args, config=config, **kwargs)

    def run_and_try_others(tuner: Any, *args: Any, **kwargs: Any) -> Any:
        outer, _current.tuning = _current.tuning, (tuning := _Tuning(has_several=len(tuner.configs) > 1))
        try:
            launched = run(tuner, *args, **kwargs)
            trials = _Trials(
                tuner, tuning, lambda config: handlers.TRITONS_OWN.time(tuner, *args, config=config, **kwargs)
            )
            checked = [tuner.best_config]
            if tuning.start is not None and tuning.first is not None:
                tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
                checked += trials.run(None if tries_all or tuning.report.work < LONG_WORK else TRIALS_OF_A_LONG_LAUNCH)
                if samples_all:
                    trials.sample_all()
            trials.tell_of(checked)
            return launched
        finally:
            _current.tuning, tuner.nargs = outer, None

    handlers.current.time, handlers.current.tune = bench, run_and_try_others


class _Trials:
    def __init__(self, tuner: Any, tuning: _Tuning, bench: Callable[[Any], Any]) -> None:
        self.tuner, self.tuning, self.bench = tuner, tuning, bench
        self.kernel = tuner.fn
        while not isinstance(self.kernel, JITFunction):
            self.kernel = self.kernel.fn

    def run(self, most: int | None) -> list[Any]:
        """Return the other configurations whose values were compared."""
        tuning, chosen, compared = self.tuning, self.tuner.best_config, []
        assert tuning.start is not None
        assert tuning.first is not None
        at_the_end = snapshots.take(tuning.reachable, tuning.first)
        results = agreement.Results(self.kernel, tuning.outputs, tuning.start, chosen, tuning.first, self._try_exactly)
        suspects = SUSPECTS.set_aside()  # what a trial stores is thrown away
        self.tuner.do_bench, self.tuner.use_cuda_graph = call_once, False
        try:
            if tuning.is_in_place and (twice := self._try(chosen, times=2)):
                results.judge_repetition(twice)
            for config in self._others(most):
                if contents := self._try(config):
                    results.add(config, contents)
                    compared.append(config)
            results.judge_agreement()
        finally:
            snapshots.restore(tuning.reachable, at_the_end)
            SUSPECTS.take_up(suspects)
        results.poison_padding(tuning.reachable)
        return compared

    def sample_all(self) -> None:
        """A GPU passes over the configurations that do not fit, so it is a fault only if none does."""
        tuning = self.tuning
        at_the_end = snapshots.take(tuning.reachable, tuning.first)
        tuning.is_sampling, has_tried_all = True, True
        try:
            for config in (each for each in tuning.candidates if each is not self.tuner.best_config):
                if checking.wants_a_sample_of(self.kernel.__name__, str(config)):
                    with checking.timed():
                        self._try(config)
                else:
                    has_tried_all = False
        finally:
            snapshots.restore(tuning.reachable, at_the_end)
        if has_tried_all and tuning.start is not None and not any(each.may_fit for each in tuning.checks):
            tuning.checks[0].report_misfit()

    def tell_of(self, checked: Sequence[Any]) -> None:
        """Configurations that differ only in warps or stages compute the same here, so one stands for all of them."""
        kinds = [self._constexprs(config) for config in checked]
        numbers = [at for at, config in enumerate(self.tuner.configs) if self._constexprs(config) in kinds]
        reporting.tuned(self.kernel, [agreement.settings_of(config) for config in self.tuner.configs], numbers)

    def _try(self, config: Any, times: int = 1) -> Contents | None:
        """Return None if `tl.static_assert` refuses the configuration."""
        tuning = self.tuning
        if tuning.start is None:
            return None
        snapshots.restore(tuning.reachable, tuning.start)
        tuning.trying, tuning.latest = config, None
        for _ in range(times):
            self.bench(config)
        return tuning.latest

    def _try_exactly(self, config: Any) -> Contents | None:
        self.tuning.is_exact = True
        try:
            return self._try(config)
        finally:
            self.tuning.is_exact = False

    def _constexprs(self, config: Any) -> dict[str, Any]:
        return {name: value for name, value in config.kwargs.items() if name in self.kernel.arg_names}

    def _others(self, most: int | None) -> list[Any]:
        """Choose configurations that differ in their constexprs, each as far as can be from those before it."""
        chosen = self._constexprs(self.tuner.best_config)
        taken: list[Any] = []
        candidates = [(config, self._constexprs(config)) for config in self.tuning.candidates]
        distances = [_distance(constexprs, chosen) for _, constexprs in candidates]
        while (most is None or len(taken) < most) and max(distances):
            config, chosen = candidates[distances.index(max(distances))]
            taken.append(config)
            distances = [
                min(old, _distance(each, chosen)) for old, (_, each) in zip(distances, candidates, strict=True)
            ]
        return taken


def _distance(one: dict[str, Any], other: dict[str, Any]) -> float:
    def apart(first: Any, second: Any) -> float:
        if type(first) is int and type(second) is int and min(first, second) > 0:
            return abs(math.log2(first / second))
        return float(first != second)

    return sum(apart(one.get(name), other.get(name)) for name in one.keys() | other.keys())
