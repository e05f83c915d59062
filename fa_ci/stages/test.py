"""The test stage: the package's own suites, with a result per test."""

import itertools
import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from fa_ci.analysis import checks, diagnose, features, reach, triage
from fa_ci.config.packages import Suite
from fa_ci.errors import PackageError, Skip
from fa_ci.execution.commands import Outcome, has_several_commands, shell
from fa_ci.planning.job import Job
from fa_ci.records import shards
from fa_ci.records.conformance import SUITE
from fa_ci.records.result import BROKEN, Case, Cut, Device, Omission, Result
from fa_ci.records.selection import Selection
from fa_ci.records.suites import SuiteOrders
from fa_ci.reports import left_out, phrases, wording
from fa_ci.runs import covering, other_runners, probing, suites
from fa_ci.runs.context import InstalledRun, VerifiedRun
from fa_ci.runs.findings import Collector
from fa_ci.runs.placement import Placement
from fa_ci.runs.retries import Retries
from fa_ci.runs.suites import Tracker
from fa_ci.stages import compiler_faults
from fa_ci.stages.conformance import Conformance

NOTHING_TO_CHECK = "the changes reach no test"


def run(run: VerifiedRun) -> str:
    package, result = run.job.package, run.result
    commands, omissions = select(run.job, run.placement.device)
    result.omissions += omissions
    if not commands and not package.api:
        raise Skip("no suite is meant for this tier and device" if package.tests else "the package has no tests")
    if run.guide.has_nothing_to_check:
        names = [*commands, SUITE] if package.api else list(commands)
        result.cuts += [Cut("test", name, "unchanged", 0) for name in names]
        result.reach = run.guide.record
        return NOTHING_TO_CHECK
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

    has_conformance = bool(package.api) and _can_the_change_reach_the_api(run)
    is_beside = has_conformance and bool(own) and run.placement.device != "gpu"  # a GPU's memory is not shared out

    def run_own_suites() -> None:
        for position, (name, tracker) in enumerate(own.items()):
            ends_at = run.guide.budget.end_of_one_in(len(own) - position + (has_conformance and not is_beside))
            orders = _orders(run, name, commands[name], ends_at)
            # A pytest inside a suite that one shard has whole must not split it again.
            orders = orders if name in whole else split(run, name, orders)
            problems[name] = _run_suite(run, tracker, collector, commands[name], orders)

    if not is_beside:
        run_own_suites()
    if has_conformance:
        trackers[SUITE] = _tracker(run, SUITE, collector)
        problems[SUITE] = _run_conformance(run, trackers[SUITE], collector, run_own_suites if is_beside else None)
        result.tests.sort(key=lambda case: case.suite == SUITE)
    _note_what_was_reached(run, list(trackers.values()), collector)
    problems["against the baseline"] = _note_lost_tests(run, trackers, of_other_shards=set(whole) - trackers.keys())
    run.excuse(collector.met)
    compiler_faults.follow_up(run)
    problems["the sanitizer"] = collector.problem()
    for case in wording.broken(result):
        case.advice = diagnose.advice(case.message) or _advice_for_company(run, case)
    return _conclude(result, [f"{name}: {problem}" for name, problem in problems.items() if problem])


def _conclude(result: Result, problems: list[str]) -> str:
    if problems := [*problems, *filter(None, [checks.cut_off(result)])]:
        raise PackageError("; ".join(problems))
    # Whether any shard has checked something is for the merge to say.
    if result.shard and not features.checked_something(result.tests) and not result.changed_since:
        raise Skip("no test of this shard checked anything")
    if not result.shard and (nothing := checks.nothing_checked(result)):
        raise PackageError(nothing)
    counts = wording.counts(Counter(case.status for case in result.tests)) + wording.excuses(result.tests)
    return counts or NOTHING_TO_CHECK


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


def _can_the_change_reach_the_api(run: VerifiedRun) -> bool:
    guide, package = run.guide, run.job.package
    is_limited = guide.focus and guide.focus.leaves_out_the_rest and not package.adapter
    if is_limited and not guide.impact.is_reached_from(str(package.module)):
        run.result.cuts.append(Cut("test", SUITE, "unchanged", 0))
        return False
    return True


def split(run: VerifiedRun, suite: str, orders: SuiteOrders) -> SuiteOrders:
    """Tell the runner how to split a suite.

    A suite's split allows for the recorded work of those before it, so that the whole run is even.
    """
    shard, names = run.job.shard, list(run.job.package.tests) if run.result.shard else []
    loads = [0.0] * shard.count
    for name in itertools.takewhile(lambda name: name != suite, names):
        if name in select(run.job, run.placement.device)[0]:
            recorded = run.durations.get(name, {})
            _, loads = shards.split(recorded or [name], recorded, loads)
    durations = run.durations.get(suite, {}) if run.result.shard else {}
    return replace(orders, shard=shard.index - 1, loads=loads, durations=durations)


def _have_failed(run: VerifiedRun, suite: str) -> list[str]:
    on_base = run.baseline.tests if run.baseline else []
    names = [case.id for case in on_base if case.suite == suite and case.status in BROKEN]
    return names + [entry.test for entry in run.known.entries if entry.test and entry.suite in (None, suite)]


def _orders(run: VerifiedRun, name: str, command: str, ends_at: float | None) -> SuiteOrders:
    package, is_emulated = run.job.package, run.placement.device != "gpu"
    suite, selection = package.tests[name], run.guide.selection(name, command, ends_at, run.guide.record)
    if suite.ignore:
        run.result.leave_out("files-ignored", suite=name, files=phrases.some(suite.ignore))
    return SuiteOrders(
        str(run.launcher.cwd),
        suite.timeout,
        only=run.job.only,
        watched=_have_failed(run, name),
        jobs=run.jobs if is_emulated else 0,
        known=run.known.names,
        retries=True,
        ignored=list(suite.ignore),
        selection=selection and replace(selection, has_a_base=bool(run.base)),
        exploring="too" if package.explore and package.sanitize and is_emulated else "no",
    )


def _tracker(run: VerifiedRun, suite: str, collector: Collector) -> Tracker:
    return Tracker(suite, run.result.tests, run.log, run.progress, collector, splits=run.result.splits.get(suite))


def _note_what_was_reached(run: VerifiedRun, trackers: list[Tracker], collector: Collector) -> None:
    result, record = run.result, run.guide.record
    turn = reach.next_turn(record)
    for tracker in trackers:
        result.cuts += tracker.cuts("test", tracker.suite)
        _count_the_checks(tracker, collector)
        if tracker.live and run.job.only is None:
            record = reach.only_of(record, tracker.suite, {*tracker.cases, *tracker.left_out, *tracker.elsewhere})
        if tracker.suite in run.job.package.tests:
            seen = reach.of_tests(
                tracker.suite, tracker.seconds, tracker.cases, tracker.launches, turn, run.guide.digest_of
            )
            record = [*record, *seen]
        if tracker.cleared:
            result.leave_out("disturbed", suite=tracker.suite, tests=phrases.some(tracker.cleared))
    result.reach = reach.joined(record)
    if not run.job.package.sanitize and run.placement.device != "gpu":
        result.leave_out("sanitizer-off")
    covering.complete(run)
    covering.note_what_was_cut_off(run, trackers)


def _count_the_checks(tracker: Tracker, collector: Collector) -> None:
    for name, case in tracker.cases.items():
        if case.status == "passed" or case.status in BROKEN:
            collector.count(tracker.launches.get(name, ()), has_checked=case.blocks or case.has_compared_values)
    # Another runner does not say which test a launch is for. But a launch at import stands in for no test left out.
    if set(tracker.left_out.values()) <= {"unchanged"}:
        collector.count((each for each in tracker.launches.get("", ()) if each.has_run), has_checked=True)


def _advice_for_company(run: VerifiedRun, case: Case) -> str:
    is_pooled = case.triage == "flaky" and run.jobs > 1 and run.placement.device != "gpu"
    return "If it shares a file or a port with other tests, give them one `xdist_group` mark." if is_pooled else ""


def _note_lost_tests(run: VerifiedRun, trackers: dict[str, Tracker], of_other_shards: set[str]) -> str | None:
    if run.baseline is None or run.baseline.tier != run.result.tier or run.result.is_partial:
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
        return f"{phrases.plural(len(run.result.lost), 'test')} passed there and did not run now"
    return None


def _run_conformance(
    run: VerifiedRun, tracker: Tracker, collector: Collector, beside: Callable[[], None] | None
) -> str | None:
    package = run.job.package
    run.result.required, run.result.precision = list(package.required), package.precision or ""
    suite = Conformance(
        module=str(package.module),
        api=package.convention,
        tier=run.job.request.tier,
        unsupported=package.unsupported,
        required=package.required,
        precision=package.precision,
        processes=run.job.request.jobs,
    )
    worker = shlex.join(["python", "-m", "fa_ci.worker.conformance", suite.module, *suite.judging_options()])
    again = f"{run.job.request.command('shell')} -- {worker}"
    ends_at = run.guide.budget.stage_ends_at
    orders = SuiteOrders(str(run.launcher.cwd), suite.timeout, watched=_have_failed(run, SUITE))
    orders = split(run, SUITE, replace(orders, selection=Selection(ends_at) if ends_at else None))
    attempt = partial(suite.run, run.launcher, run.emulation_of_tests, lambda options: f"{again} {options}")
    outcome = attempt(tracker, orders, beside)
    Retries(run, tracker, collector, orders, lambda _, own, given: attempt(own, given)).sort_new_failures()
    for finding in collector.met:
        if finding.test in tracker.cases:
            finding.repeat = f"{again} --case {shlex.quote(finding.test)}"
    return suite.problem(tracker, outcome)


def _run_suite(
    run: VerifiedRun, tracker: Tracker, collector: Collector, command: str, orders: SuiteOrders
) -> str | None:
    name = tracker.suite
    suite = run.job.package.tests[name]
    attempt = partial(_attempt, suite, command)
    retries = Retries(run, tracker, collector, orders, attempt)
    outcome = attempt(run, tracker, _with_an_early_end(run, orders))
    if "failing" in tracker.left_out.values():
        retries.sort_new_failures()
        if not any(case.blocks for case in tracker.cases.values()):  # they are old, or came from the pool
            outcome = attempt(run, tracker, orders)
    # An excused failure must hide nothing: not what `-x` or `&&` kept from running, nor another cause to fail.
    while retries.sort_new_failures() and (outcome.code or any(tracker.calls.values())) and tracker.reports_live:
        if _has_run_all_that_there_was_time_for(tracker, command, outcome):
            run.result.leave_out("exit-code-excused", suite=name)
            outcome, tracker.calls = Outcome(0), {}
        else:
            outcome = attempt(run, tracker, orders)
    for call, code in tracker.calls.items():
        if code == suites.NO_TESTS_COLLECTED and not outcome.code:
            run.result.leave_out("empty-call", suite=name, call=call)
    cases = tracker.cases.values()
    has_excuses = any(case.excused or case.needs_gpu for case in cases)
    if has_excuses and not tracker.reports_live and other_runners.failed_only_for_its_tests(command, outcome):
        run.result.leave_out("exit-code-excused", suite=name)
        outcome = Outcome(0)
    in_its_environment = f"{run.job.request.command('shell')} --"
    for case in cases:
        if case.status in BROKEN:
            case.repeat = f"{in_its_environment} {shlex.join(suites.again(tracker, shell(command), case.id))}"
    for finding in (each for each in collector.met if not each.repeat):
        finding.repeat = f"{in_its_environment} {shlex.join(suites.again_for(tracker, shell(command), finding))}"
    if tracker.lacks_its_report and not (outcome.code or any(case.blocks for case in cases)):
        return f"the command did not write {suite.junit}"
    return suites.problem(tracker, outcome)


def _with_an_early_end(run: VerifiedRun, orders: SuiteOrders) -> SuiteOrders:
    """Only a run that a budget may cut anyway ends early, and only if it can tell a new failure from an old one."""
    selection = orders.selection
    if not (selection and selection.ends_at and run.base and run.guide.leaves_out_the_rest):
        return orders
    return replace(orders, selection=replace(selection, ends_early=True))


def _has_run_all_that_there_was_time_for(tracker: Tracker, command: str, outcome: Outcome) -> bool:
    is_one_call = not has_several_commands(command) and list(tracker.calls.values()) == [outcome.code]
    has_held_none_back = all(case.status != "not-run" for case in tracker.cases.values())
    return (
        is_one_call
        and outcome.code == suites.TESTS_FAILED
        and has_held_none_back
        and "budget" in tracker.left_out.values()
    )


def _attempt(suite: Suite, command: str, run: InstalledRun, tracker: Tracker, orders: SuiteOrders) -> Outcome:
    copy = run.installed.copy
    orders = replace(orders, root=str(copy))
    report = other_runners.Report(copy / suite.junit, copy) if suite.junit else None
    variables = {shards.SHARD_VARIABLE: str(run.job.shard)}
    outcome = suites.supervise(run.launcher, shell(command), run.emulation_of_tests, tracker, orders, variables)
    if report:
        tracker.lacks_its_report = not report.read_into(tracker)
    return outcome
