"""`fa-ci sanitize`: the checks of memory and launches on any command, in the caller's folder and Python."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from fa_ci.analysis import checks
from fa_ci.config.platforms import TritonPin
from fa_ci.errors import InfrastructureError, PackageError, Skip, UsageError
from fa_ci.execution import failures
from fa_ci.execution.commands import Outcome
from fa_ci.machine import capacity, gpus
from fa_ci.records.suites import CANNOT_EMULATE, SuiteOrders
from fa_ci.records.targets import Target
from fa_ci.reports import phrases
from fa_ci.reports.progress import Progress
from fa_ci.request import Execute
from fa_ci.runs import compute_sanitizer, programs, standalone, suites
from fa_ci.runs.findings import Collector
from fa_ci.runs.pipeline import Frame
from fa_ci.runs.recording import Recording
from fa_ci.runs.standalone import Prepared, Where
from fa_ci.runs.suites import Tracker

TEST_SECONDS = 3600
TOOLS = ("memcheck", "racecheck", "synccheck")


@dataclass(frozen=True, kw_only=True)
class Request:
    argv: Sequence[str]
    device: str  # as asked
    target: Target  # what is emulated, if anything is
    pin: TritonPin | None
    tier: str
    execute: Execute
    tools: Sequence[str]  # of compute-sanitizer
    jobs: int | None
    repeat: str
    options: str  # the part of `repeat` before the command


def sanitize(request: Request, out: Path | None, progress: Progress) -> Recording:
    programs.require(request.argv)
    here = gpus.find("cuda") if request.device != "emulate" else []
    is_on_gpu = request.device == "gpu" or bool(here and compute_sanitizer.find())
    if request.tools and not is_on_gpu:
        raise UsageError("--tool names a tool of compute-sanitizer. Add --device gpu, or leave it out.")
    python = programs.python_of(request.argv[0])
    target = None if is_on_gpu else request.target
    where = Where(
        is_on_a_gpu=is_on_gpu, gpus=here, target=target, pin=request.pin, python=python, execute=request.execute
    )
    result = standalone.blank_result(
        "sanitize", programs.title(request.argv), where.device, where.archs, request.repeat
    )
    result.tier = request.tier
    with standalone.pipeline(result, out, progress, "image", "verify", "test") as steps:
        prepared = steps.set_up("image", partial(_prepare, where))
        prepared.set_up("verify", partial(standalone.verify, None)).check("test", partial(_run, request))
    return steps.recording


def _prepare(where: Where, run: Frame) -> tuple[Prepared, str]:
    if where.is_on_a_gpu and not where.gpus:
        raise InfrastructureError("--device gpu needs an NVIDIA GPU, and none is here. Use --device emulate.")
    if where.is_on_a_gpu and not compute_sanitizer.find():
        raise InfrastructureError("compute-sanitizer is not on PATH. It comes with the CUDA Toolkit.")
    prepared = standalone.prepare(where, run)
    standalone.require_triton(run)
    return prepared


def _run(request: Request, run: Prepared) -> str:
    result, collector = run.result, Collector(run.result)
    tracker = Tracker("command", result.tests, run.log, run.progress, on_other=collector)
    orders = SuiteOrders(str(run.launcher.cwd), TEST_SECONDS)
    if run.emulation:
        orders = replace(orders, jobs=capacity.workers(request.jobs), retries=True)
        outcome = suites.supervise(run.launcher, request.argv, run.emulation, tracker, orders)
    else:
        outcome = _under_compute_sanitizer(run, request, tracker, orders)
    standalone.follow_up_faults_of_the_compiler(run)
    result.cuts += tracker.cuts("test", tracker.suite)
    for finding in result.findings:
        finding.repeat = f"{request.options} -- {shlex.join(suites.again_for(tracker, request.argv, finding))}"
    has_met_a_gap = not tracker.cases and outcome.code and collector.stopped_by_gaps
    problems = [collector.problem(), None if has_met_a_gap else _problem_of_command(tracker, outcome)]
    if any(problems):
        raise PackageError("; ".join(filter(None, problems)))
    if has_met_a_gap:
        raise Skip(f"the command could not run to its end: {CANNOT_EMULATE} {collector.stopped_by_gaps[-1]}")
    if result.tests and (nothing := checks.nothing_checked(result)):
        raise PackageError(nothing)
    if not result.coverage:
        raise Skip(
            "no Triton kernel ran to its end" if result.not_emulated else "the command launched no Triton kernel"
        )
    return f"no error in {phrases.plural(len(result.coverage), 'kernel')}"


def _under_compute_sanitizer(run: Prepared, request: Request, tracker: Tracker, orders: SuiteOrders) -> Outcome:
    tools = request.tools or TOOLS[:1]
    if others := [tool for tool in TOOLS if tool not in tools]:
        run.result.leave_out("tools-unused", tools=" and ".join(others))
    run.result.leave_out("only-emulation-checks")
    outcomes = []
    for tool in tools:
        tracker.finished.clear()  # each tool runs all the tests
        outcomes.append(compute_sanitizer.run(run.launcher, tool, request.argv, tracker, orders))
    return max(outcomes, key=lambda outcome: abs(outcome.code))


def _problem_of_command(tracker: Tracker, outcome: Outcome) -> str | None:
    if tracker.cases:
        return suites.problem(tracker, outcome)
    return f"the command failed: {failures.last_error(outcome)}" if outcome.code else None
