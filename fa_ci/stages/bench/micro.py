"""The built-in microbenchmark: the package beside its peers, or in turns with its base."""

import statistics
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass

from fa_ci.config.grids import Peak
from fa_ci.errors import PackageError
from fa_ci.records.events import Event
from fa_ci.records.problems import Problem
from fa_ci.records.result import Benchmark, Gap
from fa_ci.stages.bench.timer import Timer
from fa_ci.stages.context import Run

NAME = "microbenchmark"
TURNS = 20  # of each side against a base; twice as many for a suspect
_OWN = "own"
_TURN_SECONDS = 0.004
_TURN_CALLS = (2, 7)
_CASE_SECONDS = 0.7  # for one direction of all back ends
_ROUNDS = (8, 40)
_PEER_NAMES = {"cudnn": "cuDNN", "flash": "PyTorch flash", "efficient": "PyTorch efficient", "math": "PyTorch math"}
_PEER_NAMES |= {"flex": "FlexAttention", "flash-attn": "flash-attn (installed)"}


@dataclass
class Microbenchmark:
    run: Run
    base: Run | None
    problems: Sequence[Problem]
    name = NAME

    def measure(self, only: Collection[str] | None = None) -> Iterator[Benchmark | Gap]:
        """In fresh processes. `only` names the cases that are measured again."""
        run = self.run
        problems = [problem for problem in self.problems if only is None or problem.id in only]
        with ExitStack() as stack:
            head = stack.enter_context(Timer(run, run.log))
            base = stack.enter_context(Timer(self.base, run.log)) if self.base else None
            peers = self._peers(head)
            for number, problem in enumerate(problems, 1):
                run.progress.update(f"{number} of {len(problems)}: {problem.id}")
                ready, gaps = self._check(head, problem, [_OWN, *peers])
                yield from gaps
                for direction in ("forward", "backward"):
                    able = {name: reply for name, reply in ready.items() if direction in reply["seconds"]}
                    yield from self._time(head, base, problem, direction, able, TURNS * (2 if only else 1))

    def _peers(self, timer: Timer) -> list[str]:
        reply = timer.ask("peers")
        if "status" in reply:
            raise PackageError(f"{NAME}: it did not start: {reply['message']}")
        wanted = self.run.job.peers
        if wanted is None:  # a comparison with the base needs none
            return [] if self.base else reply["peers"]
        for name in sorted(set(wanted) - set(reply["peers"])):
            self.run.leave_out(f"{_PEER_NAMES[name]} was not timed: this machine does not have it.")
        return [name for name in reply["peers"] if name in wanted]

    def _check(self, timer: Timer, problem: Problem, backends: list[str]) -> tuple[dict[str, Event], list[Gap]]:
        ready: dict[str, Event] = {}
        gaps, waiting = [], list(backends)
        while waiting:
            name = waiting.pop(0)
            reply = timer.ask("check", problem=asdict(problem), backend=name)
            if "status" not in reply:
                ready[name] = reply
                continue
            gaps.append(self._gap(problem, name, reply))
            if reply.get("died"):  # the others were made ready in that process
                waiting, ready = [*ready, *waiting], {}
        return ready, gaps

    def _gap(self, problem: Problem, name: str, reply: Event) -> Gap:
        message = self.run.log.redact(reply["message"])
        return Gap(problem.id, self._title(name), reply["status"], message, peer=name != _OWN)

    def _title(self, name: str) -> str:
        return self.run.job.package_name if name == _OWN else _PEER_NAMES[name]

    def _time(
        self, head: Timer, base: Timer | None, problem: Problem, direction: str, ready: dict[str, Event], turns: int
    ) -> Iterator[Benchmark | Gap]:
        if not ready:
            return
        rounds = _within(_ROUNDS, _CASE_SECONDS, sum(reply["seconds"][direction] for reply in ready.values()))
        reply = head.ask(
            "time", direction=direction, backends=list(ready), rounds=1 if base and len(ready) == 1 else rounds
        )
        base_samples: list[float] = []
        if base and _OWN in reply.get("samples", ()):
            calls = _within(_TURN_CALLS, _TURN_SECONDS, ready[_OWN]["seconds"][direction])
            theirs = base.ask("check", problem=asdict(problem), backend=_OWN)
            sides = [head, base] if direction in theirs.get("seconds", ()) else [head]
            if "status" in theirs:
                self.run.leave_out(f"The base could not be timed on every case: {theirs['message']}.")
            own, *others = _alternate(sides, direction, calls, turns)
            reply = own if "status" in own else {"samples": reply["samples"] | {_OWN: own["samples"]}}
            base_samples = others[0].get("samples", []) if others else []
        if "status" in reply:
            yield self._gap(problem, _OWN if _OWN in ready else next(iter(ready)), reply)
            return
        for name, samples in reply["samples"].items():
            time = Benchmark(problem.id, self._title(name), f"{direction} time", "ms", False, _in_ms(samples))
            time.peer, time.chart, time.length = name != _OWN, problem.chart, problem.length
            time.base_samples = _in_ms(base_samples) if name == _OWN else []
            time.labels = {"dtype": problem.dtype, "variant": problem.variant, "kind": problem.kind}
            self.run.log.line(f"{problem.id} {direction} {time.backend}: {statistics.median(time.samples):.4g} ms")
            yield time
            yield from _derived(time, problem, direction, ready[name]["memory"][direction], self._peak())

    def _peak(self) -> Peak | None:
        peaks, gpu = self.run.job.peaks, self.run.result.environment.gpu or ""
        return peaks.get(max((name for name in peaks if name in gpu), key=len, default=""))


def _within(limits: tuple[int, int], seconds: float, each: float) -> int:
    """How many of `each` fit into `seconds`."""
    return min(max(int(seconds / max(each, 1e-6)), limits[0]), limits[1])


def _alternate(sides: list[Timer], direction: str, calls: int, turns: int) -> list[Event]:
    """For each side its failure, or the median of each turn. The order is ABBA, which cancels a steady drift."""
    found: list[Event] = [{"samples": []} for _ in sides]
    for turn in range(turns):
        for at in sorted(range(len(sides)), reverse=turn % 2 == 1):
            if "status" not in found[at]:
                reply = sides[at].ask("time", direction=direction, backends=[_OWN], rounds=calls)
                if "status" in reply:
                    found[at] = reply
                else:
                    found[at]["samples"].append(statistics.median(reply["samples"][_OWN]))
    return found


def _in_ms(seconds: Sequence[float]) -> list[float]:
    return [float(f"{each * 1e3:.6g}") for each in seconds]


def _derived(
    time: Benchmark, problem: Problem, direction: str, memory: int | None, peak: Peak | None
) -> Iterator[Benchmark]:
    seconds = max(statistics.median(time.samples), 1e-9) / 1e3
    tflops, gb_per_s = problem.flops(direction) / seconds / 1e12, problem.bytes_moved(direction) / seconds / 1e9
    figures = {
        ("throughput", "TFLOP/s"): tflops,
        ("bandwidth", "GB/s"): gb_per_s,
        ("share of peak", "%"): 100 * max(tflops / peak.tflops, gb_per_s / peak.gb_per_s) if peak else None,
        ("peak memory", "MiB"): None if memory is None else memory / (1 << 20),
    }
    for (metric, unit), value in figures.items():
        if value is not None:
            figure = Benchmark(time.id, time.backend, f"{direction} {metric}", unit, unit != "MiB", [value], time.peer)
            # Decode is bound by memory, and the rest by arithmetic.
            is_telling = metric == ("bandwidth" if problem.kind == "decode" else "throughput")
            figure.derived, figure.chart, figure.length = True, time.chart * is_telling, time.length
            yield figure
