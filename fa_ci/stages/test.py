"""The test stage: the package's own suites, with a result per test."""

import shlex
from collections import Counter

from fa_ci.config.packages import Suite
from fa_ci.errors import PackageError, UnusableTritonError
from fa_ci.planning.job import Job
from fa_ci.records.conformance import SUITE
from fa_ci.records.result import BROKEN, Device, Environment
from fa_ci.records.targets import Target
from fa_ci.reports import junit, wording
from fa_ci.stages import suites
from fa_ci.stages.conformance import Conformance
from fa_ci.stages.context import Run, Skip
from fa_ci.stages.launcher import shell


def run(run: Run) -> str:
    package = run.job.package
    commands, left_out = select(run.job, run.placement.device)
    run.result.left_out += left_out
    if not commands and not package.api:
        raise Skip("no suite is meant for this tier and device" if package.tests else "the package has no tests")
    check_interpreter(run.interpreter_fault, run.result.environment)
    if run.placement.device == "emulated":
        run.result.left_out.append(emulation_note(run.placement.targets[0]))
    problems = {name: _run_suite(run, name, package.tests[name], command) for name, command in commands.items()}
    if package.api:
        problems[SUITE] = _run_conformance(run)
    if any(problems.values()):
        raise PackageError("; ".join(f"{name}: {problem}" for name, problem in problems.items() if problem))
    return wording.counts(Counter(case.status for case in run.result.tests))


def check_interpreter(fault: str | None, environment: Environment) -> None:
    if fault:
        raise UnusableTritonError(
            f"Triton {environment.triton}'s interpreter fails its known-answer test on numpy {environment.numpy}: "
            f"{fault}. Triton 3.0 and 3.1 need numpy<2."
        )


def emulation_note(target: Target) -> str:
    return f"No test ran on a GPU: {target.arch} was emulated, with kernels in Triton's CPU interpreter."


def select(job: Job, device: Device) -> tuple[dict[str, str], list[str]]:
    """The command of each suite that is to run, and what that leaves out."""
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


def _run_conformance(run: Run) -> str | None:
    package = run.job.package
    suite = Conformance(str(package.module), package.api, run.job.request.tier, package.unsupported, package.required)
    again = f"{run.job.request.command('shell')} -- python -m fa_ci.worker.conformance {package.module} --case"
    tracker = suites.Tracker(SUITE, run.result.tests, run.log, run.progress)
    return suite.run(run.launcher, run.placement.emulation(), tracker, lambda case: f"{again} {case}")


def _run_suite(run: Run, name: str, suite: Suite, command: str) -> str | None:
    tracker = suites.Tracker(name, run.result.tests, run.log, run.progress)
    report = run.installed.copy / suite.junit if suite.junit else None
    if report and report.resolve().is_relative_to(run.installed.copy):
        report.unlink(missing_ok=True)  # one that came with the source proves nothing
    outcome = suites.supervise(run.launcher, shell(command), run.placement.emulation(), tracker, suite.timeout)
    by_pytest = bool(tracker.cases)
    if report and not by_pytest and report.exists():
        for case in junit.read(report):
            tracker.finish(case.id, case.status, case.seconds, case.message)
    for case in tracker.cases.values():
        if case.status in BROKEN:
            again = ["pytest", case.id] if by_pytest else shell(command)
            case.repeat = f"{run.job.request.command('shell')} -- {shlex.join(again)}"
    return suites.problem(list(tracker.cases.values()), outcome)
