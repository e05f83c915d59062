"""The test stage: the package's own suites, with a result per test."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from fa_ci.analysis import checks, diagnose, features, findings, triage
from fa_ci.config.packages import Suite
from fa_ci.errors import PackageError, Skip
from fa_ci.execution.commands import Outcome, shell
from fa_ci.planning.job import Job
from fa_ci.records import shards
from fa_ci.records.conformance import SUITE
from fa_ci.records.result import BROKEN, Case, Coverage, Device, Omission
from fa_ci.records.suites import LATER_CALL, SuiteOrders
from fa_ci.reports import left_out, wording
from fa_ci.runs import other_runners, probing, suites
from fa_ci.runs.context import VerifiedRun
from fa_ci.runs.findings import Collector
from fa_ci.runs.placement import Placement
from fa_ci.runs.retries import Retries
from fa_ci.runs.suites import Tracker
from fa_ci.sources import kernels
from fa_ci.stages.conformance import Conformance


def run(run: VerifiedRun) -> str:
    package, result = run.job.package, run.result
    commands, omissions = select(run.job, run.placement.device)
    result.omissions += omissions
    if not commands and not package.api:
        raise Skip("no suite is meant for this tier and device" if package.tests else "the package has no tests")
    probing.check_self_test(run.self_test, result.environment)
    if run.placement.device == "emulated":
        result.leave_out("emulated", arch=run.placement.targets[0].arch)
    # What fa-ci cannot split goes to one shard whole, unless the command splits itself.
    whole = [
        name for name, text in commands.items() if package.tests[name].junit and not _splits_itself_or_is_pytest(text)
    ]
    if result.shard:
        result.splits = {name: [] for name in commands}
        if package.api:
            result.splits[SUITE] = []
    collector = Collector(result)
    trackers = {
        name: _tracker(run, name, collector)
        for name in commands
        if name not in whole or name in run.job.shard.deal(whole)
    }
    problems: dict[str, str | None] = {}
    own = dict(trackers)

    def run_own_suites() -> None:
        for name, tracker in own.items():
            problems[name] = _run_suite(run, tracker, commands[name], is_whole=name in whole)

    if package.api:
        trackers[SUITE] = _tracker(run, SUITE, collector)
        is_beside = bool(own) and run.placement.device != "gpu"  # a GPU's memory is not shared out
        if not is_beside:
            run_own_suites()
        problems[SUITE] = _run_conformance(run, trackers[SUITE], run_own_suites if is_beside else None)
        result.tests.sort(key=lambda case: case.suite == SUITE)
    else:
        run_own_suites()
    problems["against the baseline"] = _note_lost_tests(run, trackers, of_other_shards=set(whole) - trackers.keys())
    run.excuse(collector.met)
    problems["the sanitizer"] = collector.problem()
    _complete_coverage(run)
    for case in wording.broken(result):
        case.advice = diagnose.advice(case.message)
    if any(problems.values()):
        raise PackageError("; ".join(f"{name}: {problem}" for name, problem in problems.items() if problem))
    if result.shard and not features.checked_something(result.tests):  # whether any shard has is for the merge to say
        raise Skip("no test of this shard checked anything")
    if not result.shard and (nothing := checks.nothing_checked(result)):
        raise PackageError(nothing)
    return wording.counts(Counter(case.status for case in result.tests)) + wording.excuses(result.tests)


def describe(job: Job, placement: Placement) -> Iterator[str]:
    commands, omissions = select(job, placement.device)
    for suite, command in commands.items():
        yield f"{suite}: $ {command}"
    if job.package.api:
        yield f"the conformance suite for {job.package.api}"
    yield from map(left_out.sentence, omissions)


def select(job: Job, device: Device) -> tuple[dict[str, str], list[Omission]]:
    """Return the command of each suite that is to run, and what that leaves out."""
    commands, omissions = {}, []
    for name, suite in job.package.tests.items():
        smaller = suite.emulate if device == "emulated" else None
        if not job.includes(suite.tier):
            omissions.append(Omission("suite-in-full-tier", {"suite": name}))
        elif smaller is False:
            omissions.append(Omission("suite-needs-gpu", {"suite": name}))
        else:
            commands[name] = smaller or suite.run
            if smaller:
                omissions.append(Omission("suite-cut-down", {"suite": name}))
    return commands, omissions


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
    return replace(_for_all_tests(run, suite, timeout), shard=shard.index - 1, loads=loads, durations=durations)


def _for_all_tests(run: VerifiedRun, suite: str, timeout: float) -> SuiteOrders:
    on_base = run.baseline.tests if run.baseline else []
    have_failed = [case.id for case in on_base if case.suite == suite and case.status in BROKEN]
    have_failed += [entry.test for entry in run.known.entries if entry.test and entry.suite in (None, suite)]
    return SuiteOrders(str(run.launcher.cwd), timeout, watched=have_failed)


def _tracker(run: VerifiedRun, suite: str, collector: Collector) -> Tracker:
    return Tracker(suite, run.result.tests, run.log, run.progress, collector, splits=run.result.splits.get(suite))


def _complete_coverage(run: VerifiedRun) -> None:
    """Add the kernels that did not run. Only the sanitizer sees which did."""
    package, result = run.job.package, run.result
    if run.placement.device == "gpu":
        return
    if not package.sanitize:
        result.leave_out("sanitizer-off")
        return
    from_source = [each for each in result.kernels if each.source and not each.is_prebuilt]
    compiled = [Coverage(each.name, each.source, compiled=True) for each in from_source]
    defined = kernels.defined_in(run.installed.copy, package.module)
    result.coverage = findings.joined_coverage([*result.coverage, *compiled, *defined])


def _note_lost_tests(run: VerifiedRun, trackers: dict[str, Tracker], of_other_shards: set[str]) -> str | None:
    if run.baseline is None or run.baseline.tier != run.result.tier:
        return None
    origins = defaultdict(list)  # a conformance case in another form runs where the cases that it stands for do
    for case in run.baseline.tests:
        origins[case.suite, case.tried_as].append(case.id)

    def is_elsewhere(case: Case) -> bool:
        elsewhere = trackers[case.suite].elsewhere if case.suite in trackers else set()
        stands_for = origins.get((case.suite, case.id), [case.id])
        return case.suite in of_other_shards or case.id in elsewhere or elsewhere.issuperset(stands_for)

    run.result.lost = triage.lost(run.baseline, run.result.tests, is_elsewhere)
    if run.result.lost and run.job.request.strict:
        return f"{wording.plural(len(run.result.lost), 'test')} passed there and did not run now"
    return None


def _run_conformance(run: VerifiedRun, tracker: Tracker, beside: Callable[[], None] | None) -> str | None:
    package = run.job.package
    run.result.required, run.result.precision = list(package.required), package.precision or ""
    suite = Conformance(
        module=str(package.module),
        api=package.convention,
        tier=run.job.request.tier,
        unsupported=package.unsupported,
        required=package.required,
        precision=package.precision,
    )
    worker = shlex.join(["python", "-m", "fa_ci.worker.conformance", suite.module, *suite.judging_options()])
    again = f"{run.job.request.command('shell')} -- {worker}"
    orders = _orders(run, SUITE, suite.timeout)
    attempt = partial(suite.run, run.launcher, run.emulation_of_tests, lambda options: f"{again} {options}")
    outcome = attempt(tracker, orders, beside)
    Retries(run, tracker, orders, attempt).sort_new_failures()
    return suite.problem(tracker, outcome)


def _run_suite(run: VerifiedRun, tracker: Tracker, command: str, *, is_whole: bool) -> str | None:
    name = tracker.suite
    suite = run.job.package.tests[name]
    # A pytest inside a suite that one shard has whole must not split it again.
    orders = _for_all_tests(run, name, suite.timeout) if is_whole else _orders(run, name, suite.timeout)
    attempt = partial(_attempt, run, suite, command)
    retries = Retries(run, tracker, orders, attempt)
    outcome = attempt(tracker, orders)
    # An excused failure must hide nothing: not what `-x` or `&&` kept from running, nor another cause to fail.
    while retries.sort_new_failures() and (outcome.code or any(tracker.calls.values())) and tracker.reports_live:
        outcome = attempt(tracker, orders)
    for call, code in tracker.calls.items():
        if code == suites.NO_TESTS_COLLECTED and not outcome.code:
            run.result.leave_out("empty-call", suite=name, call=call)
    cases = tracker.cases.values()
    has_excuses = any(case.excused or case.needs_gpu for case in cases)
    if has_excuses and not tracker.reports_live and other_runners.failed_only_for_its_tests(command, outcome):
        run.result.leave_out("exit-code-excused", suite=name)
        outcome = Outcome(0)
    for case in cases:
        if case.status in BROKEN:
            again = (
                ["pytest", case.id] if case.id in tracker.live and not LATER_CALL.search(case.id) else shell(command)
            )
            case.repeat = f"{run.job.request.command('shell')} -- {shlex.join(again)}"
    if tracker.lacks_its_report and not (outcome.code or any(case.blocks for case in cases)):
        return f"the command did not write {suite.junit}"
    return suites.problem(tracker, outcome)


def _attempt(run: VerifiedRun, suite: Suite, command: str, tracker: Tracker, orders: SuiteOrders) -> Outcome:
    copy = run.installed.copy
    report = other_runners.Report(copy / suite.junit, copy) if suite.junit else None
    variables = {shards.SHARD_VARIABLE: str(run.job.shard)}
    outcome = suites.supervise(run.launcher, shell(command), run.emulation_of_tests, tracker, orders, variables)
    if report:
        tracker.lacks_its_report = not report.read_into(tracker)
    return outcome
