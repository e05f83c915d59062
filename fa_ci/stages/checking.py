"""The stages that judge a package: their order, their shares of the budget, and which of them hold a GPU."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from fa_ci.errors import PackageError, UnusableTritonError
from fa_ci.planning.job import Job
from fa_ci.records.result import StageName
from fa_ci.runs.context import VerifiedRun
from fa_ci.runs.placement import Placement
from fa_ci.runs.readiness import Turn
from fa_ci.stages import ahead, bench, compilation, test, verify

Step = Callable[[VerifiedRun], str]

# Of the time that is left, where another stage follows.
_SHARE_OF_TESTS = 0.75
_SHARE_OF_COMPILING = 0.4
_SHARE_AFTER_AN_EARLY_END = 0.2  # for compiling. The verdict is red already, and its author is waiting


def stages(job: Job, placement: Placement, turn: Turn) -> list[tuple[StageName, Step]]:
    """Under a budget, emulated tests go first. They show which of them are worth compiling."""
    has_both = {"compile", "test"} <= set(job.stages)
    tests_go_first = has_both and job.budget and placement.device == "emulated" and "tests" in job.package.compile
    compiling = partial(_compile, turn, _SHARE_OF_COMPILING if has_both and not tests_go_first else 1)
    testing = partial(_test_before_compiling, turn) if tests_go_first else partial(_test, turn, 1)
    steps: list[tuple[StageName, Step]] = [("compile", compiling), ("test", testing)]
    if tests_go_first:
        steps.reverse()
    steps.append(("bench", partial(_bench, turn)))
    return [(name, partial(_on_the_pin, step)) for name, step in steps]


def _compile(turn: Turn, share: float, run: VerifiedRun) -> str:
    has_ended_early = any(each.why == "failing" for each in run.result.cuts)
    with _within(run, _SHARE_AFTER_AN_EARLY_END if has_ended_early else share):
        if out := run.job.request.keep_kernels:
            return ahead.for_another_job(run, out)
        return compilation.run(turn.give_back(run) if run.job.package.compile else run)


def _test(turn: Turn, share: float, run: VerifiedRun) -> str:
    if run.job.request.kernels or (ahead.commands(run) and not run.guide.has_nothing_to_check):
        with _within(run, _SHARE_OF_COMPILING):
            ahead.run(turn.give_back(run))
    run = turn.take(run)
    with _within(run, share):
        return test.run(run)


def _test_before_compiling(turn: Turn, run: VerifiedRun) -> str:
    if triton := run.result.environment.triton:  # so that the tests do not use the budget of a run that cannot end
        compilation.refuse_unknown(run.placement.targets, triton)
    return _test(turn, _SHARE_OF_TESTS, run)


def _bench(turn: Turn, run: VerifiedRun) -> str:
    return bench.run(turn.take(run))


@contextmanager
def _within(run: VerifiedRun, share: float) -> Iterator[None]:
    with run.guide.budget.stage(share):
        run.progress.ends_at = run.guide.budget.stage_ends_at
        try:
            yield
        finally:
            run.progress.ends_at = None


def _on_the_pin(stage: Step, run: VerifiedRun) -> str:
    """Run a stage, and make sure that none of its commands has replaced torch or Triton."""
    try:
        summary = stage(run)
    except (PackageError, UnusableTritonError):
        verify.check_again(run)  # another Triton would be the real cause
        raise
    verify.check_again(run)
    return summary
