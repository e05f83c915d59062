"""The bench stage: the built-in microbenchmark, and the package's own benchmark commands."""

from collections.abc import Sequence

from fa_ci.engines import failures
from fa_ci.engines.base import Outcome
from fa_ci.errors import PackageError
from fa_ci.records.events import Event
from fa_ci.records.result import Benchmark, BenchOutput
from fa_ci.stages.context import Run, Skip
from fa_ci.stages.launcher import shell


def run(run: Run) -> str:
    package = run.job.package
    benches = {name: bench for name, bench in package.benches.items() if run.job.includes(bench.tier)}
    if not benches and not package.api:
        raise Skip("no benchmark is in this tier" if package.benches else "the package has no benchmarks")
    if run.placement.device == "emulated":
        raise Skip("it needs a GPU, and the interpreter's times say nothing about speed")
    problems = {"microbenchmark": _microbenchmark(run)} if package.api else {}
    problems |= {name: _own_bench(run, name, bench.run) for name, bench in benches.items()}
    if any(problems.values()):
        raise PackageError("; ".join(f"{name}: {problem}" for name, problem in problems.items() if problem))
    measured = len({(each.id, each.backend) for each in run.result.benchmarks})
    outputs = [output.name for output in run.result.bench_outputs]
    if not measured and not outputs:
        raise Skip("it would time Triton's interpreter, which says nothing about speed")
    return ", ".join([f"{measured} measurements"] * bool(measured) + [f"output of {name}" for name in outputs])


def _time(run: Run, name: str, argv: Sequence[str]) -> tuple[Outcome, list[Event]] | None:
    """None if the command reached for the interpreter."""
    events: list[Event] = []
    outcome = run.launcher.run(argv, run.placement.emulation("time"), run.log, events.append)
    if any(event["event"] == "interpreted" for event in events):
        run.result.left_out.append(f"The benchmark {name} was skipped: it would have timed Triton's interpreter.")
        return None
    return outcome, events


def _microbenchmark(run: Run) -> str | None:
    package = run.job.package
    device = "cuda" if run.placement.device == "gpu" else "cpu"
    argv = run.launcher.worker_module("microbench", device, str(package.module), str(package.api), run.job.package_name)
    timed = _time(run, "microbenchmark", argv)
    if timed is None:
        return None
    outcome, events = timed
    run.result.benchmarks += [Benchmark(**event["record"]) for event in events if event["event"] == "benchmark"]
    run.result.left_out += dict.fromkeys(event["message"] for event in events if event["event"] == "left-out")
    wrong = [event["message"] for event in events if event["event"] == "wrong"]
    if all(each.backend != run.job.package_name for each in run.result.benchmarks) and not outcome.code:
        wrong.append("the package supports none of its shapes")
    return wrong[0] if wrong else failures.last_error(outcome) if outcome.code else None


def _own_bench(run: Run, name: str, command: str) -> str | None:
    timed = _time(run, name, shell(command))
    if timed is None:
        return None
    outcome, _ = timed
    run.result.bench_outputs.append(BenchOutput(name, outcome.tail))
    if outcome.code:
        return failures.last_error(outcome)
    return None if outcome.tail.strip() else "it printed nothing"
