"""The test stage: the package's own suites, with a result per test."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator
from functools import partial

from fa_ci.analysis import diagnose
from fa_ci.analysis.parsers import junit
from fa_ci.config.packages import Suite
from fa_ci.errors import PackageError, UnusableTritonError
from fa_ci.execution.commands import Outcome, shell
from fa_ci.planning.job import Job
from fa_ci.records import shards
from fa_ci.records.conformance import SUITE
from fa_ci.records.events import Finished
from fa_ci.records.result import BROKEN, Device, Environment
from fa_ci.records.suites import CANNOT_EMULATE, SuiteOrders
from fa_ci.records.targets import Target
from fa_ci.reports import wording
from fa_ci.runs import suites
from fa_ci.runs.context import Skip, VerifiedRun
from fa_ci.runs.placement import Placement
from fa_ci.runs.retries import Retries
from fa_ci.runs.suites import Tracker
from fa_ci.stages.conformance import Conformance


def run(run: VerifiedRun) -> str:
    package, result = run.job.package, run.result
    commands, left_out = select(run.job, run.placement.device)
    result.left_out += left_out
    if not commands and not package.api:
        raise Skip("no suite is meant for this tier and device" if package.tests else "the package has no tests")
    check_interpreter(run.interpreter_fault, result.environment)
    if run.placement.device == "emulated":
        result.left_out.append(emulation_note(run.placement.targets[0]))
    # What fa-ci cannot split goes to one shard whole, unless the command splits itself.
    whole = [
        name for name, text in commands.items() if package.tests[name].junit and not _splits_itself_or_is_pytest(text)
    ]
    if result.shard:
        result.splits = {name: [] for name in commands}
        if package.api:
            result.splits[SUITE] = []
    problems = {
        name: _run_suite(run, name, package.tests[name], command)
        for name, command in commands.items()
        if name not in whole or name in run.job.shard.deal(whole)
    }
    if package.api:
        problems[SUITE] = _run_conformance(run)
    for case in wording.broken(result):
        case.advice = diagnose.advice(case.message)
    if any(problems.values()):
        raise PackageError("; ".join(f"{name}: {problem}" for name, problem in problems.items() if problem))
    if not any(case.was_checked for case in result.tests):
        needs_gpu = any(case.needs_gpu for case in result.tests)
        raise Skip("no test can run without a GPU" if needs_gpu else "no test of this shard ran")
    return wording.counts(Counter(case.status for case in result.tests)) + wording.excuses(result.tests)


def describe(job: Job, placement: Placement) -> Iterator[str]:
    commands, left_out = select(job, placement.device)
    for suite, command in commands.items():
        yield f"{suite}: $ {command}"
    if job.package.api:
        yield f"the conformance suite for {job.package.api}"
    yield from left_out


def check_interpreter(fault: str | None, environment: Environment) -> None:
    if not fault:
        return
    advice = "No value that it computes can be trusted. Try another release with --triton."
    if str(environment.triton).startswith(("3.0", "3.1.")) and not str(environment.numpy).startswith("1."):
        advice = "Triton 3.0 and 3.1 need numpy<2."
    raise UnusableTritonError(
        f"Triton {environment.triton}'s interpreter fails its known-answer test on numpy {environment.numpy}: "
        f"{fault}. {advice}"
    )


def emulation_note(target: Target) -> str:
    return f"No test ran on a GPU: {target.arch} was emulated, with kernels in Triton's CPU interpreter."


def select(job: Job, device: Device) -> tuple[dict[str, str], list[str]]:
    """Return the command of each suite that is to run, and what that leaves out."""
    commands, left_out = {}, []
    for name, suite in job.package.tests.items():
        smaller = suite.emulate if device == "emulated" else None
        if not job.includes(suite.tier):
            left_out.append(f"The suite {name} is left out: it is in the full tier.")
        elif smaller is False:
            left_out.append(f"The suite {name} is left out: it needs a GPU.")
        else:
            commands[name] = smaller or suite.run
            if smaller:
                left_out.append(f"The suite {name} is cut down to its selection for emulation.")
    return commands, left_out


def _splits_itself_or_is_pytest(command: str) -> bool:
    return shards.SHARD_VARIABLE in command or "pytest" in command


def _orders(run: VerifiedRun, suite: str, timeout: float) -> SuiteOrders:
    """Tell the runner how to split a suite.

    A suite's split allows for the recorded work of those before it, so that the whole run is even.
    """
    shard, names = run.job.shard, list(run.result.splits)
    loads = [0.0] * shard.count
    for name in names[: names.index(suite)] if names else ():
        recorded = run.durations.get(name, {})
        _, loads = shards.split(recorded or [name], recorded, loads)
    durations = run.durations.get(suite, {}) if names else {}
    return SuiteOrders(str(run.launcher.cwd), timeout, shard=shard.index - 1, loads=loads, durations=durations)


def _tracker(run: VerifiedRun, suite: str) -> Tracker:
    return Tracker(suite, run.result.tests, run.log, run.progress, splits=run.result.splits.get(suite))


def _run_conformance(run: VerifiedRun) -> str | None:
    package = run.job.package
    run.result.required = list(package.required)
    suite = Conformance(
        module=str(package.module),
        api=package.api,
        tier=run.job.request.tier,
        unsupported=package.unsupported,
        required=package.required,
    )
    again = f"{run.job.request.command('shell')} -- python -m fa_ci.worker.conformance {package.module} --case"
    tracker, orders = _tracker(run, SUITE), _orders(run, SUITE, suite.timeout)
    attempt = partial(suite.run, run.launcher, run.placement.emulation(), lambda case: f"{again} {case}")
    outcome = attempt(tracker, orders)
    Retries(run, tracker, orders, attempt).sort_new_failures()
    return suite.problem(tracker, outcome)


def _run_suite(run: VerifiedRun, name: str, suite: Suite, command: str) -> str | None:
    tracker, orders = _tracker(run, name), _orders(run, name, suite.timeout)
    attempt = partial(_attempt, run, suite, command)
    retries = Retries(run, tracker, orders, attempt)
    outcome = attempt(tracker, orders)
    # An excused failure must hide nothing: not what `-x` or `&&` kept from running, nor another cause to fail.
    while retries.sort_new_failures() and outcome.code:
        outcome = attempt(tracker, orders) if tracker.reports_live else Outcome(0)
    for case in tracker.cases.values():
        if case.status in BROKEN:
            again = ["pytest", case.id] if tracker.reports_live else shell(command)
            case.repeat = f"{run.job.request.command('shell')} -- {shlex.join(again)}"
    return suites.problem(tracker, outcome)


def _attempt(run: VerifiedRun, suite: Suite, command: str, tracker: Tracker, orders: SuiteOrders) -> Outcome:
    report = run.installed.copy / suite.junit if suite.junit else None
    if report and report.resolve().is_relative_to(run.installed.copy):
        report.unlink(missing_ok=True)  # one that came with the source proves nothing
    variables = {shards.SHARD_VARIABLE: str(run.job.shard)}
    outcome = suites.supervise(run.launcher, shell(command), run.placement.emulation(), tracker, orders, variables)
    if report and not tracker.reports_live and report.exists():
        for case in junit.read(report):
            finished = Finished(id=case.id, status=case.status, seconds=case.seconds, message=case.message)
            if gap := case.status == "failed" and re.search(f"{CANNOT_EMULATE} (.*)", case.message):
                finished.status, finished.message, finished.needs_gpu = "unsupported", gap[0], gap[1]
            tracker.finish(finished)
        cases = tracker.cases.values()
        if any(case.needs_gpu for case in cases) and not any(case.status in BROKEN for case in cases):
            return Outcome(0)  # the runner took what cannot be emulated for a failure
    return outcome
