"""The bench stage: the built-in microbenchmark and the package's own commands, judged against a base."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace

from fa_ci.analysis import speed
from fa_ci.errors import PackageError, Skip
from fa_ci.machine import capacity, clocks
from fa_ci.planning.job import Job
from fa_ci.records.problems import FLOP_RULE
from fa_ci.records.result import Benchmark, Change, Gap, Omission, Result
from fa_ci.reports import phrases, speeds
from fa_ci.runs.context import VerifiedRun
from fa_ci.runs.placement import Placement
from fa_ci.stages.bench.commands import BenchCommand
from fa_ci.stages.bench.micro import Microbenchmark
from fa_ci.stages.bench.timer import EmulatedKernelError

Source = Microbenchmark | BenchCommand


def run(run: VerifiedRun) -> str:
    result = run.result
    problems: list[str] = []
    timed: list[tuple[Source, list[Benchmark]]] = []
    sources = _sources(run)
    with _watched(run):
        for source in sources:
            first = len(result.benchmarks)
            try:
                for each in _measured(run, source):
                    result.benchmarks.append(each)  # at once, so that an interrupted run keeps it
            except EmulatedKernelError:
                del result.benchmarks[first:]
                run.result.leave_out("bench-emulated", name=source.name)
                continue
            except PackageError as error:
                problems.append(str(error))
            timed.append((source, result.benchmarks[first:]))
            has_only_peers = isinstance(source, Microbenchmark) and all(each.peer for each in result.benchmarks[first:])
            if has_only_peers and not result.shard and not problems and not _faults(run):
                problems.append("microbenchmark: the package supports none of its cases")
        _judge(run, timed)
    if run.job.against and not result.changes and not result.shard:  # for shards, the merge says so
        problems.append("no time was compared with the base's")
    if problems := [*problems, *_faults(run), *speeds.slowdowns(result.changes)]:
        raise PackageError("; ".join(problems))
    measured = len({(each.id, each.backend) for each in result.benchmarks})
    outputs = [output.name for output in result.bench_outputs]
    if all(each.peer for each in result.benchmarks) and not outputs:
        emulated = "it would time emulated kernels, which says nothing about speed"
        raise Skip("the package supports none of this shard's cases" if timed else emulated)
    parts = [phrases.plural(measured, "measurement")] if measured else []
    parts += [f"output of {name}" for name in outputs]
    if result.changes:
        parts.append(speeds.tally(result.changes))
    return ", ".join(parts)


def describe(job: Job, placement: Placement) -> Iterator[str]:
    remark = "skipped under emulation: " if placement.device == "emulated" else ""
    if job.package.api:
        problems = job.shard.deal(job.problems(on_gpu=placement.device != "cpu"))
        yield f"{remark}the microbenchmark, {phrases.plural(len(problems), 'case')}"
    if job.against:
        yield f"{remark}in turns with {job.against.package.source}"
    for name, bench in job.package.benches.items():
        if job.includes(bench.tier):
            yield f"{remark}{name}: $ {bench.run}"


def _sources(run: VerifiedRun) -> list[Source]:
    job, package = run.job, run.job.package
    benches = [(name, bench) for name, bench in package.benches.items() if job.includes(bench.tier)]
    if not benches and not package.api:
        raise Skip("no benchmark is in this tier" if package.benches else "the package has no benchmarks")
    if run.placement.device == "emulated":
        raise Skip("it needs a GPU, and emulated times say nothing about speed")
    problems = job.shard.deal(job.problems(on_gpu=run.placement.device == "gpu")) if package.api else []
    if not problems and not job.shard.deal(benches):
        raise Skip("other shards have all the benchmarks")
    base = run.set_up_against(run) if run.set_up_against else None
    run.result.flop_rule = FLOP_RULE if problems else ""
    commands = [BenchCommand(run, base, name, bench) for name, bench in job.shard.deal(benches)]
    return [Microbenchmark(run, base, problems), *commands] if problems else [*commands]


@contextmanager
def _watched(run: VerifiedRun) -> Iterator[None]:
    environment = run.result.environment
    if not run.placement.gpus:
        environment.cpu = capacity.cpu_name()
        yield
        return
    with clocks.watching(run.placement.gpus[0]) as readings:
        yield
    environment.clocks = clocks.summary(readings)


def _measured(run: VerifiedRun, source: Source, only: Collection[str] | None = None) -> Iterator[Benchmark]:
    environment = run.result.environment
    for each in source.measure(only):
        if not isinstance(each, Gap):
            yield replace(each, device=environment.gpu_uuid or environment.cpu or "")
        elif each not in run.result.gaps:
            run.result.gaps.append(each)


def _faults(run: VerifiedRun) -> list[str]:
    faults = [gap for gap in run.result.gaps if gap.blocks]
    first = [f"{gap.backend} on {gap.id}: {gap.message}" for gap in faults[:1]]
    return [*first, f"{len(faults) - 1} more"] if len(faults) > 1 else first


def _changes(run: VerifiedRun, benchmarks: list[Benchmark]) -> list[Change]:
    if run.job.against:
        return speed.judge(speed.in_turns(benchmarks), run.result.min_effect)
    pairs = speed.stored(run.baseline, replace(run.result, benchmarks=benchmarks)) if run.baseline else []
    return speed.judge(pairs, run.result.min_effect)


def _name_the_vanished(run: VerifiedRun, baseline: Result, sources: list[Source]) -> None:
    def is_ours(benchmark: Benchmark) -> bool:
        """Leave out what another shard measures."""
        return not run.result.shard or any(source.measures(benchmark.id) for source in sources)

    gone = speed.not_comparable([each for each in baseline.benchmarks if is_ours(each)], run.result.benchmarks)
    run.result.omissions += [
        Omission("not-compared", {"case": each.id, "metric": each.metric, "why": reason}) for each, reason in gone
    ]


def _judge(run: VerifiedRun, timed: list[tuple[Source, list[Benchmark]]]) -> None:
    """Judge each case against the base.

    One that looks slower is measured again, and only that measurement counts, because the first was picked for being
    slow.
    """
    result = run.result
    result.min_effect = run.job.package.min_effect
    first = _changes(run, result.benchmarks)
    if (run.job.against or run.baseline) and not first:
        result.leave_out("base-has-none")
    if run.baseline and not run.job.against:
        _name_the_vanished(run, run.baseline, [source for source, _ in timed])
        if first:
            result.compared_with = f"the run of {run.baseline.started}"
    suspects = {speed.key(change) for change in first if speed.is_suspect(change, result.min_effect)}
    again: list[Benchmark] = []
    for source, benchmarks in timed:
        if cases := {each.id for each in benchmarks if speed.key(each) in suspects}:
            run.log.line(f"Measuring {phrases.plural(len(cases), 'suspect case')} again")
            again += [each for each in _measured(run, source, cases) if each.id in cases]
    fresh = {speed.key(each): each for each in again}
    result.benchmarks = [fresh.get(speed.key(each), each) for each in result.benchmarks]
    second = {speed.key(change): replace(change, measured_again=True) for change in _changes(run, again)}
    for change in first:
        latest = second.get(speed.key(change), change)
        if latest.verdict == "slower" and speed.key(change) not in suspects:  # it came along with a suspect
            latest = replace(latest, verdict="inconclusive", reason="slower in one of two measurements")
        result.changes.append(latest)
