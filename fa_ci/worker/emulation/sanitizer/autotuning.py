"""Does what an autotuner does on a GPU: it runs the other configurations too, and the chosen one more than once.

The launch that the package asked for goes first. The trials start from a copy of the memory before it, and the memory
after it is put back at the end, so the package sees nothing of them.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction

from fa_ci.records import findings
from fa_ci.records.findings import Layout
from fa_ci.worker.emulation.interpreter.allocations import ALLOCATIONS
from fa_ci.worker.emulation.sanitizer import reporting, snapshots, storages
from fa_ci.worker.emulation.sanitizer.launch import Launch
from fa_ci.worker.emulation.sanitizer.snapshots import Contents
from fa_ci.worker.emulation.sanitizer.suspects import SUSPECTS
from fa_ci.worker.emulation.sanitizer.torch_calls import ADDRESSED
from fa_ci.worker.emulation.triton_driver import call_once

QUICK_TRIALS = 3  # beside the configuration that the launch took
MOST_BYTES = 256 << 20  # to be copied for one trial


@dataclass
class _Tuning:
    """One call of an autotuner that has no choice cached."""

    candidates: list[Any] = field(default_factory=list)
    reachable: dict[int, Any] = field(default_factory=dict)  # storages
    outputs: dict[int, list[tuple[Any, Any]]] = field(default_factory=dict)  # layouts and dtypes in the written ones
    start: Contents | None = None
    latest: Contents | None = None  # as the last launch left it, before any hook
    is_in_place: bool = False
    trying: Any = None


class _Current(threading.local):
    tuning: _Tuning | None = None


_current = _Current()


def remark() -> str:
    """Name the configuration on trial, for the findings of its launch."""
    tuning = _current.tuning
    return f"That is with {_settings(tuning.trying)}." if tuning and tuning.trying else ""


def before(launch: Launch) -> None:
    tuning = _current.tuning
    if tuning is None or not tuning.candidates or tuning.trying:
        return
    reachable = {key: each.storage for key, each in launch.allocations.items()}
    if any(each and each.layout.itemsize == 8 and each.holds_indices for each in launch.arguments):
        reachable |= {storage._cdata: storage for storage, _ in ADDRESSED.living()}  # it may be a table of pointers
    if sum(storage.nbytes() for storage in reachable.values()) <= MOST_BYTES:
        tuning.reachable, tuning.start = reachable, snapshots.take(reachable)


def after(launch: Launch) -> None:
    tuning = _current.tuning
    if tuning is None or tuning.start is None:
        return
    if launch.has_reached_unknown_memory or not launch.allocations.keys() <= tuning.reachable.keys():
        tuning.start = None  # what it wrote cannot be undone
        return
    tuning.latest = snapshots.take(tuning.reachable)
    with storages.unseen():
        for argument, (_, tensor) in zip(launch.arguments[1:], ALLOCATIONS.tensors, strict=False):
            if argument and argument.allocation.history.is_written:
                views = tuning.outputs.setdefault(argument.allocation.storage._cdata, [])
                views.append((Layout.of(argument.layout.name, tensor), tensor.dtype))
                tuning.is_in_place |= argument.allocation.is_read


def install(bench_for_real: Callable[..., Any], *, tries_all: bool) -> None:
    choose, run = Autotuner._bench, Autotuner.run

    def bench(tuner: Any, *args: Any, config: Any, **kwargs: Any) -> Any:
        if _current.tuning and not any(config is each for each in _current.tuning.candidates):
            _current.tuning.candidates.append(config)
        return choose(tuner, *args, config=config, **kwargs)

    def run_and_try_others(tuner: Any, *args: Any, **kwargs: Any) -> Any:
        outer, _current.tuning = _current.tuning, (tuning := _Tuning())
        try:
            launched = run(tuner, *args, **kwargs)
            trials = _Trials(tuner, tuning, lambda config: bench_for_real(tuner, *args, config=config, **kwargs))
            checked = [tuner.best_config]
            if tuning.start is not None and tuning.latest is not None:
                tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
                checked += trials.run(None if tries_all else QUICK_TRIALS)
            trials.tell_of(checked)
            return launched
        finally:
            _current.tuning, tuner.nargs = outer, None

    Autotuner._bench, Autotuner.run = bench, run_and_try_others


class _Trials:
    def __init__(self, tuner: Any, tuning: _Tuning, bench: Callable[[Any], Any]) -> None:
        self.tuner, self.tuning, self.bench = tuner, tuning, bench
        self.kernel = tuner.fn
        while not isinstance(self.kernel, JITFunction):
            self.kernel = self.kernel.fn

    def run(self, most: int | None) -> list[Any]:
        """Return the other configurations whose values were compared."""
        tuning, chosen = self.tuning, self.tuner.best_config
        assert tuning.latest is not None
        results, at_the_end = [(chosen, tuning.latest)], snapshots.take(tuning.reachable)
        suspects = SUSPECTS.set_aside()  # what a trial stores is thrown away
        self.tuner.do_bench, self.tuner.use_cuda_graph = call_once, False
        try:
            if tuning.is_in_place and (twice := self._try(chosen, times=2)):
                self._judge_repetition(results[0][1], twice)
            for config in self._others(most):
                if result := self._try(config):
                    results.append((config, result))
        finally:
            snapshots.restore(tuning.reachable, at_the_end)
            SUSPECTS.take_up(suspects)
        self._judge_agreement(results)
        return [config for config, _ in results[1:]]

    def tell_of(self, checked: Sequence[Any]) -> None:
        """Configurations that differ only in warps or stages compute the same here, so one stands for all of them."""
        kinds = [self._constexprs(config) for config in checked]
        numbers = [at for at, config in enumerate(self.tuner.configs) if self._constexprs(config) in kinds]
        reporting.reached(self.kernel, len(self.tuner.configs), numbers)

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

    def _constexprs(self, config: Any) -> dict[str, Any]:
        return {name: value for name, value in config.kwargs.items() if name in self.kernel.arg_names}

    def _others(self, most: int | None) -> list[Any]:
        """Choose configurations that differ in their constexprs, each as far as can be from those before it."""

        def distance(config: Any) -> float:
            return min(_distance(self._constexprs(config), self._constexprs(each)) for each in taken)

        taken = [self.tuner.best_config]
        while (most is None or len(taken) <= most) and distance(next_one := max(self.tuning.candidates, key=distance)):
            taken.append(next_one)
        return taken[1:]

    def _differences(
        self, first: Contents, second: Contents, *, may_be_parts: bool = True
    ) -> dict[str, snapshots.Difference]:
        found = (
            snapshots.difference(views, first[key], second[key], may_be_parts=may_be_parts)
            for key, views in self.tuning.outputs.items()
        )
        return {each.argument: each for each in found if each}

    def _judge_repetition(self, once: Contents, twice: Contents) -> None:
        for name, found in self._differences(once, twice, may_be_parts=False).items():
            message = (
                f"It updates {name} in place, and tuning runs it many times on the same tensors. {found.element} is "
                f"{found.first} after one run, and {found.second} after two."
            )
            self._report(findings.AUTOTUNE_IN_PLACE, name, message)

    def _judge_agreement(self, results: list[tuple[Any, Contents]]) -> None:
        """Blame the minority. In a tie the first is right, because the package's own test has seen its result."""
        groups: list[list[tuple[Any, Contents]]] = []
        for result in results:
            group = next((each for each in groups if not self._differences(each[0][1], result[1])), None)
            if group is None:
                groups.append(group := [])
            group.append(result)
        (usual, expected), *_ = majority = max(groups, key=len)
        for (config, found_with), *alike in (group for group in groups if group is not majority):
            for name, found in self._differences(found_with, expected).items():
                message = (
                    f"With {_settings(config)} it leaves {found.first} in {found.element}, and with {_settings(usual)} "
                    f"{found.second}. {found.count:,} elements differ."
                )
                if alike:
                    message += f" {'; '.join(_settings(each) for each, _ in alike[:3])} give the same as the first."
                self._report(findings.AUTOTUNE_MISMATCH, name, message)

    def _report(self, kind: findings.Kind, argument: str, message: str) -> None:
        reporting.report(kind, self.kernel.__name__, reporting.definition_of(self.kernel), message, argument=argument)


def _settings(config: Any) -> str:
    return " ".join(f"{name}={value}" for name, value in config.kwargs.items()) or "its default settings"


def _distance(one: dict[str, Any], other: dict[str, Any]) -> float:
    def apart(first: Any, second: Any) -> float:
        if type(first) is int and type(second) is int and min(first, second) > 0:
            return abs(math.log2(first / second))
        return float(first != second)

    return sum(apart(one.get(name), other.get(name)) for name in one.keys() | other.keys())
