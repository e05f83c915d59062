"""`fa-ci explore`: a command's tests on inputs that they do not list, in the caller's folder and Python."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from fa_ci.analysis.known import KnownFailures
from fa_ci.config import known_failures
from fa_ci.config.packages import Source
from fa_ci.config.platforms import TritonPin
from fa_ci.durations import Duration
from fa_ci.errors import PackageError, Skip
from fa_ci.execution.commands import Outcome
from fa_ci.machine import capacity
from fa_ci.records.result import BROKEN
from fa_ci.records.selection import Selection
from fa_ci.records.suites import SuiteOrders
from fa_ci.records.targets import Target
from fa_ci.reports import phrases
from fa_ci.reports.progress import Progress
from fa_ci.runs import programs, standalone, suites
from fa_ci.runs.budget import Budget
from fa_ci.runs.findings import Collector
from fa_ci.runs.guide import Guide
from fa_ci.runs.pipeline import Frame
from fa_ci.runs.recording import Recording
from fa_ci.runs.standalone import Prepared, Where
from fa_ci.runs.suites import Tracker
from fa_ci.sources import changes, git, packages

TEST_SECONDS = 600


@dataclass(frozen=True, kw_only=True)
class Request:
    argv: Sequence[str]
    target: Target
    pin: TritonPin | None
    seed: int
    budget: Duration | None
    jobs: int | None
    known_failures: Path
    repeat: str
    options: str  # the part of `repeat` before the command, for one finding


def explore(request: Request, out: Path | None, progress: Progress) -> Recording:
    programs.require(request.argv)
    where = Where(
        is_on_a_gpu=False, gpus=(), target=request.target, pin=request.pin, python=programs.python_of(request.argv[0])
    )
    result = standalone.blank_result("explore", programs.title(request.argv), where.device, where.archs, request.repeat)
    result.budget = request.budget or ""
    known = KnownFailures(known_failures.read(request.known_failures), result)
    with standalone.pipeline(result, out, progress, "image", "verify", "test") as steps:
        prepared = steps.set_up("image", partial(_prepare, where))
        prepared.set_up("verify", partial(standalone.verify, None)).check("test", partial(_run, request, known))
    return steps.recording


def _prepare(where: Where, run: Frame) -> tuple[Prepared, str]:
    prepared = standalone.prepare(where, run)
    standalone.require_triton(run)
    return prepared


def _run(request: Request, known: KnownFailures, run: Prepared) -> str:
    result, collector = run.result, Collector(run.result)
    tracker = Tracker("command", result.tests, run.log, run.progress, on_other=collector)
    with (budget := Budget(request.budget.seconds if request.budget else None)).stage():
        run.progress.ends_at = budget.ends_at
        orders = SuiteOrders(
            str(run.launcher.cwd),
            TEST_SECONDS,
            jobs=capacity.workers(request.jobs),
            known=known.names,
            retries=True,
            selection=_selection(run, budget) if request.budget else None,
            exploring="only",
            seed=request.seed,
        )
        outcome = suites.supervise(run.launcher, request.argv, run.emulation, tracker, orders)
    result.cuts += tracker.cuts("test", tracker.suite)
    for finding in result.findings:
        finding.repeat = f"{request.options} -- {shlex.join(suites.again_for(tracker, request.argv, finding))}"
        known.mark(finding)
    for case in (each for each in result.tests if each.status in BROKEN):
        known.mark(case)
        case.excused = bool(case.known)
    if outcome.code == suites.TESTS_FAILED and any(case.excused for case in result.tests):
        outcome = Outcome(0)
    has_failed = outcome.code or any(case.blocks for case in result.tests)
    if problems := list(filter(None, [collector.problem(), has_failed and suites.problem(tracker, outcome)])):
        raise PackageError("; ".join(map(str, problems)))
    if not (tried := sum(each.tried for each in result.explorations)):
        why = "no test of pytest's passed and launched a Triton kernel"
        raise Skip("no test had a parameter or a call to vary" if result.coverage else why)
    return f"no new error in {phrases.plural(tried, 'variation')}"


def _selection(run: Prepared, budget: Budget) -> Selection:
    """In a checkout, the tests near its uncommitted edits go first."""
    here, focus = run.launcher.cwd, None
    if git.ask(here, "status", "--porcelain", "--untracked-files=no", "."):
        tree = packages.from_folder_or_git(Source(path=here), run.cache, run.log)
        focus = Guide(here, tree.files, changes=changes.uncommitted(tree)).focus
    return Selection(budget.ends_at, budget.seconds or 0, focus=focus)
