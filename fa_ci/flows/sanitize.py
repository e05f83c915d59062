"""`fa-ci sanitize`: the checks of memory and launches on any command, in the caller's folder and Python."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from fa_ci.analysis import checks
from fa_ci.config.platforms import TritonPin
from fa_ci.errors import InfrastructureError, PackageError, UsageError
from fa_ci.execution import failures
from fa_ci.execution.commands import Outcome
from fa_ci.execution.log import Log
from fa_ci.machine import gpus
from fa_ci.machine.gpus import Gpu
from fa_ci.records.result import Device
from fa_ci.records.suites import CANNOT_EMULATE, SuiteOrders
from fa_ci.records.targets import Emulation, Target
from fa_ci.reports import wording
from fa_ci.reports.progress import Progress
from fa_ci.runs import compute_sanitizer, probing, programs, suites
from fa_ci.runs.context import Skip
from fa_ci.runs.findings import Collector
from fa_ci.runs.launcher import Launcher
from fa_ci.runs.recording import Recording
from fa_ci.runs.standalone import Standalone, blank_result
from fa_ci.runs.suites import Tracker
from fa_ci.stages import test

TEST_SECONDS = 3600
TOOLS = ("memcheck", "racecheck", "synccheck")


@dataclass(frozen=True, kw_only=True)
class Request:
    argv: Sequence[str]
    device: str  # as asked
    target: Target  # what is emulated, if anything is
    pin: TritonPin | None
    tier: str
    tools: Sequence[str]  # of compute-sanitizer
    repeat: str


def sanitize(request: Request, out: Path | None, progress: Progress) -> Recording:
    programs.require(request.argv)
    here = gpus.find("cuda") if request.device != "emulate" else []
    is_on_gpu = request.device == "gpu" or bool(here and compute_sanitizer.find())
    if request.tools and not is_on_gpu:
        raise UsageError("--tool names a tool of compute-sanitizer. Add --device gpu, or leave it out.")
    device: Device = "gpu" if is_on_gpu else "emulated"
    archs = [gpu.arch for gpu in here[:1]] if is_on_gpu else [request.target.arch]
    result = blank_result("sanitize", programs.title(request.argv), device, archs, request.repeat)
    result.tier = request.tier
    emulation = None if is_on_gpu else Emulation("execute", request.target, sanitize=True, tier=request.tier)
    with Standalone(result, out, progress, asked=("test",)) as run:
        launcher = run.recording.make("image", partial(_prepare, run, request, here if is_on_gpu else None))
        if launcher and run.recording.stage("verify", partial(_verify, run, launcher, emulation)).status == "passed":
            run.recording.stage("test", partial(_run, run, request, launcher, emulation))
    return run.recording


def _prepare(run: Standalone, request: Request, here: Sequence[Gpu] | None, log: Log) -> tuple[Launcher, str]:
    if here is not None and not here:
        raise InfrastructureError(
            "--device gpu needs an NVIDIA GPU, and this machine shows none. Use --device emulate."
        )
    if here and not compute_sanitizer.find():
        raise InfrastructureError("compute-sanitizer is not on PATH. It comes with the CUDA Toolkit.")
    python = programs.python_of(request.argv[0])
    found = run.environment(request.pin, log, python=python, gpu_vendor="cuda" if here else None)
    if found.survey.triton is None:
        raise UsageError("this Python has no Triton. Install one, or name one with --triton.")
    taken = run.take_gpu(here, log) if here else ()
    return run.launcher(found, taken), f"{found.survey.torch or 'no torch'}, {found.survey.triton}"


def _verify(run: Standalone, launcher: Launcher, emulation: Emulation | None, log: Log) -> str:
    plain = emulation and Emulation("execute", emulation.target)
    probe = probing.Probe(probing.ask(launcher, run.result.device, plain, None, log))
    probe.record(run.result.environment, () if emulation else gpus.find("cuda")[:1])
    probe.check_imports()
    test.check_self_test(probe.self_test, run.result.environment)
    return "torch and Triton work"


def _run(run: Standalone, request: Request, launcher: Launcher, emulation: Emulation | None, log: Log) -> str:
    result = run.result
    collector = Collector(result, log.redact)
    tracker = Tracker("command", result.tests, log, run.progress, on_other=collector)
    orders = SuiteOrders(str(launcher.cwd), TEST_SECONDS)
    if emulation:
        result.left_out.append(test.emulation_note(request.target))
        outcome = suites.supervise(launcher, request.argv, emulation, tracker, orders)
    else:
        outcome = _under_compute_sanitizer(run, request, launcher, tracker, orders)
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
    return f"no error in {wording.plural(len(result.coverage), 'kernel')}"


def _under_compute_sanitizer(
    run: Standalone, request: Request, launcher: Launcher, tracker: Tracker, orders: SuiteOrders
) -> Outcome:
    tools = request.tools or TOOLS[:1]
    if others := [tool for tool in TOOLS if tool not in tools]:
        run.result.left_out.append(f"compute-sanitizer's {' and '.join(others)} did not run. --tool names them.")
    run.result.left_out.append(
        "Races between programs, unwritten memory, autotuners and 32-bit offsets were not checked. "
        "`--device emulate` checks them."
    )
    outcomes = []
    for tool in tools:
        tracker.finished.clear()  # each tool runs all the tests
        outcomes.append(compute_sanitizer.run(launcher, tool, request.argv, tracker, orders))
    return max(outcomes, key=lambda outcome: abs(outcome.code))


def _problem_of_command(tracker: Tracker, outcome: Outcome) -> str | None:
    if tracker.cases:
        return suites.problem(tracker, outcome)
    return f"the command failed: {failures.last_error(outcome)}" if outcome.code else None
