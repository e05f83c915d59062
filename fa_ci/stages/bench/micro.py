"""The built-in microbenchmark: the package beside its peers, or in turns with its base."""

import statistics
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from fa_ci.config.grids import Peak, peak_of
from fa_ci.errors import PackageError
from fa_ci.records.problems import Problem
from fa_ci.records.result import Benchmark, Gap
from fa_ci.records.timing import OWN, ListPeers, Peers, Prepare, Ready, Refusal, Samples, Time
from fa_ci.runs.context import VerifiedRun
from fa_ci.stages.bench.timer import Timer

NAME = "microbenchmark"
TURNS = 20  # of each side against a base; twice as many for a suspect
_TURN_SECONDS = 0.004
_TURN_CALLS = (2, 7)
_CASE_SECONDS = 0.7  # for one direction of all back ends
_ROUNDS = (8, 40)
_SHORT_FLOPS = 1e11  # a GPU needs about as long for this as Python needs for a call
_BACK_TO_BACK = (2, 16)  # long calls, and short ones
_MIN_EFFECT_ON_A_CALL = 0.1  # Python's speed differs between two processes, even with the same code
_MIN_CHANGE_SECONDS = 2e-6  # so does a GPU's time for a short kernel, by up to 0.6 µs on an H100
_PEER_NAMES = {"cudnn": "cuDNN", "flash": "PyTorch flash", "efficient": "PyTorch efficient", "math": "PyTorch math"}
_PEER_NAMES |= {"flex": "FlexAttention", "flash-attn": "flash-attn (installed)"}
_PEER_NAMES |= {"flash-attn-3": "FlashAttention-3", "flash-attn-4": "FlashAttention-4"}


@dataclass
class Microbenchmark:
    run: VerifiedRun
    base: VerifiedRun | None
    problems: Sequence[Problem]
    name = NAME

    def measure(self, only: Collection[str] | None = None) -> Iterator[Benchmark | Gap]:
        """Time the cases in fresh processes. `only` names those that are to be measured again."""
        run = self.run
        problems = [problem for problem in self.problems if only is None or problem.id in only]
        with ExitStack() as stack:
            head = stack.enter_context(Timer(run, run.log))
            base = stack.enter_context(Timer(self.base, run.log)) if self.base else None
            peers = self._peers(head)
            for number, problem in enumerate(problems, 1):
                run.progress.update(f"{number} of {len(problems)}: {problem.id}")
                ready, gaps = self._check(head, problem, [OWN, *peers])
                yield from gaps
                if base:
                    yield from self._vanished(base, problem, ready.get(OWN))
                for direction in ("forward", "backward"):
                    able = {name: reply for name, reply in ready.items() if direction in reply.seconds}
                    for back_to_back in self._ways_to_time(problem):
                        request = Time(direction, list(able), rounds=1, back_to_back=back_to_back)
                        yield from self._time(head, base, problem, request, able, TURNS * (2 if only else 1))

    def _ways_to_time(self, problem: Problem) -> list[int]:
        """On a GPU, whole calls are timed too. Their number follows from the problem, so all runs have the same."""
        if self.run.placement.device != "gpu":
            return [0]
        few, many = _BACK_TO_BACK
        return [0, many if problem.flops("forward") < _SHORT_FLOPS else few]

    def measures(self, case: str) -> bool:
        return any(problem.id == case for problem in self.problems)

    def _vanished(self, base: Timer, problem: Problem, ours: Ready | None) -> Iterator[Gap]:
        theirs = base.ask(Prepare(problem, OWN), Ready)
        for direction in theirs.seconds if isinstance(theirs, Ready) else ():
            if ours is None or direction not in ours.seconds:
                yield self._gap(
                    problem, OWN, Refusal("error", f"the base has its {direction} pass, and this run does not")
                )

    def _peers(self, timer: Timer) -> list[str]:
        reply = timer.ask(ListPeers(), Peers)
        if isinstance(reply, Refusal):
            raise PackageError(f"{NAME}: it did not start: {reply.message}")
        wanted = self.run.job.peers
        if wanted is None:  # a comparison with the base needs none
            return [] if self.base else reply.names
        for name in sorted(set(wanted) - set(reply.names)):
            self.run.result.leave_out("peer-missing", peer=_PEER_NAMES[name])
        return [name for name in reply.names if name in wanted]

    def _check(self, timer: Timer, problem: Problem, backends: list[str]) -> tuple[dict[str, Ready], list[Gap]]:
        ready: dict[str, Ready] = {}
        gaps, waiting = [], list(backends)
        while waiting:
            name = waiting.pop(0)
            reply = timer.ask(Prepare(problem, name), Ready)
            if isinstance(reply, Ready):
                ready[name] = reply
                continue
            gaps.append(self._gap(problem, name, reply))
            if reply.process_died:  # the others were made ready in that process
                waiting, ready = [*ready, *waiting], {}
        return ready, gaps

    def _gap(self, problem: Problem, name: str, reply: Refusal) -> Gap:
        return Gap(problem.id, self._title(name), reply.status, reply.message, peer=self._is_a_peer(name))

    def _is_a_peer(self, name: str) -> bool:
        """Where the package is torch, its back ends are its own. Against a base, only its default takes turns."""
        is_torchs = self.run.job.package.replaces_torch and not name.startswith("flash-attn") and not self.base
        return name != OWN and not is_torchs

    def _title(self, name: str) -> str:
        return self.run.job.package_name if name == OWN else _PEER_NAMES[name]

    def _time(
        self, head: Timer, base: Timer | None, problem: Problem, request: Time, ready: dict[str, Ready], turns: int
    ) -> Iterator[Benchmark | Gap]:
        if not ready:
            return
        direction, is_whole = request.direction, request.back_to_back > 0
        round_seconds = sum(each.seconds[direction] for each in ready.values()) * max(request.back_to_back, 1)
        rounds = _within(_ROUNDS, _CASE_SECONDS, round_seconds)
        if base and len(ready) == 1:  # its samples are going to come from the turns with the base
            rounds = 1
        reply = head.ask(replace(request, rounds=rounds), Samples)
        base_seconds: list[float] = []
        if base and isinstance(reply, Samples) and OWN in ready:
            calls = _within(_TURN_CALLS, _TURN_SECONDS, ready[OWN].seconds[direction])
            sides = [head, base] if self._prepare_base(base, problem, direction) else [head]
            ours, *theirs = _alternate(sides, replace(request, backends=[OWN], rounds=calls), turns)
            reply = ours if isinstance(ours, Refusal) else Samples(reply.seconds | {OWN: ours})
            if theirs and not isinstance(theirs[0], Refusal):
                base_seconds = theirs[0]
        if isinstance(reply, Refusal):
            yield self._gap(problem, OWN if OWN in ready else next(iter(ready)), reply)
            return
        for name, seconds in reply.seconds.items():
            labels = {"dtype": problem.dtype, "variant": problem.variant, "kind": problem.kind}
            if kernels := ready[name].kernels.get(direction):
                labels["kernels"] = ", ".join(kernels)
            time = Benchmark(
                id=problem.id,
                backend=self._title(name),
                metric=f"{direction} whole call" if is_whole else f"{direction} time",
                unit="ms",
                higher_is_better=False,
                samples=_in_ms(seconds),
                base_samples=_in_ms(base_seconds) if name == OWN else [],
                peer=self._is_a_peer(name),
                chart=problem.chart,
                length=problem.length,
                labels=labels,
                min_effect=_least_effect(seconds, is_whole=is_whole),
            )
            self.run.log.line(f"{problem.id} {time.metric}, {time.backend}: {statistics.median(time.samples):.4g} ms")
            yield time
            if not is_whole:
                yield from derived(time, problem, direction, ready[name].memory[direction], self._peak())

    def _prepare_base(self, base: Timer, problem: Problem, direction: str) -> bool:
        """Say whether the base can be timed on this case."""
        reply = base.ask(Prepare(problem, OWN), Ready)
        if isinstance(reply, Refusal):
            self.run.result.leave_out("base-untimed", why=reply.message)
            return False
        return direction in reply.seconds

    def _peak(self) -> Peak | None:
        processors = next((gpu.processors for gpu in self.run.placement.gpus), None)
        return peak_of(self.run.job.peaks, self.run.result.environment.gpu or "", processors)


def _least_effect(seconds: Sequence[float], *, is_whole: bool) -> float:
    """Return the share by which these times can differ between two processes that run the same code."""
    if is_whole:
        return _MIN_EFFECT_ON_A_CALL
    return _MIN_CHANGE_SECONDS / max(statistics.median(seconds), _MIN_CHANGE_SECONDS)


def _within(limits: tuple[int, int], seconds: float, each: float) -> int:
    """Return how many of `each` fit into `seconds`."""
    return min(max(int(seconds / max(each, 1e-6)), limits[0]), limits[1])


def _alternate(sides: list[Timer], request: Time, turns: int) -> list[list[float] | Refusal]:
    """Return for each side its refusal, or the median of each turn. The order is ABBA, which cancels a steady drift."""
    medians: dict[Timer, list[float]] = {side: [] for side in sides}
    refusals: dict[Timer, Refusal] = {}
    for turn in range(turns):
        for side in sides if turn % 2 == 0 else reversed(sides):
            if side in refusals:
                continue
            reply = side.ask(request, Samples)
            if isinstance(reply, Refusal):
                refusals[side] = reply
            else:
                medians[side].append(statistics.median(reply.seconds[OWN]))
    return [refusals.get(side) or medians[side] for side in sides]


def _in_ms(seconds: Sequence[float]) -> list[float]:
    return [float(f"{each * 1e3:.6g}") for each in seconds]


def derived(
    time: Benchmark, problem: Problem, direction: str, memory: int | None, peak: Peak | None
) -> Iterator[Benchmark]:
    """Yield the figures that follow from a time."""
    seconds = max(statistics.median(time.samples), 1e-9) / 1e3
    tflops, gb_per_s = problem.flops(direction) / seconds / 1e12, problem.bytes_moved(direction) / seconds / 1e9
    if problem.dtype == "fp8":
        peak = None  # the figures are for bf16
    figures = {
        ("throughput", "TFLOP/s"): tflops,
        ("bandwidth", "GB/s"): gb_per_s,
        ("share of peak", "%"): 100 * max(tflops / peak.tflops, gb_per_s / peak.gb_per_s) if peak else None,
        ("peak memory", "MiB"): None if memory is None else memory / (1 << 20),
    }
    for (metric, unit), value in figures.items():
        if value is not None:
            # Decoding is bound by memory, and the rest by arithmetic.
            is_charted = metric == ("bandwidth" if problem.kind == "decode" else "throughput")
            yield Benchmark(
                id=time.id,
                backend=time.backend,
                metric=f"{direction} {metric}",
                unit=unit,
                higher_is_better=unit != "MiB",
                samples=[value],
                peer=time.peer,
                derived=True,
                chart=time.chart if is_charted else "",
                length=time.length,
            )
