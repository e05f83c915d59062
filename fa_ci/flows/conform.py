"""`fa-ci conform`: the conformance suite on a module of the caller's Python environment."""

from collections import Counter
from functools import partial
from pathlib import Path

from fa_ci.analysis import features
from fa_ci.errors import PackageError, Skip
from fa_ci.records.conformance import SUITE
from fa_ci.records.suites import SuiteOrders
from fa_ci.reports import wording
from fa_ci.reports.progress import Progress
from fa_ci.runs import standalone
from fa_ci.runs.findings import Collector
from fa_ci.runs.recording import Recording
from fa_ci.runs.standalone import Prepared, Where
from fa_ci.runs.suites import Tracker
from fa_ci.stages.conformance import Conformance


def conform(suite: Conformance, where: Where, out: Path | None, progress: Progress, command: str) -> Recording:
    """Run the suite. `command` is the command line without a tier or a case."""
    repeat = " ".join([command, "--tier", suite.tier, *(f"--require {name}" for name in suite.required)])
    result = standalone.blank_result("conform", suite.module, where.device, where.archs, repeat)
    result.tier, result.precision = suite.tier, suite.precision or ""
    with standalone.pipeline(result, out, progress, "image", "verify", "test") as steps:
        prepared = steps.set_up("image", partial(standalone.prepare, where))
        verified = prepared.set_up("verify", partial(standalone.verify, suite.module))
        verified.check("test", partial(_run, suite, command))
    return steps.recording


def _run(suite: Conformance, command: str, run: Prepared) -> str:
    cases, collector = run.result.tests, Collector(run.result)
    tracker = Tracker(SUITE, cases, run.log, run.progress, collector)
    orders = SuiteOrders(str(run.launcher.cwd), suite.timeout)
    outcome = suite.run(run.launcher, run.emulation, lambda options: f"{command} {options}", tracker, orders)
    standalone.follow_up_faults_of_the_compiler(run)
    if problem := "; ".join(filter(None, [suite.problem(tracker, outcome), collector.problem()])):
        raise PackageError(problem)
    if not features.checked_something(cases):
        raise Skip("no case can run without a GPU")
    return wording.counts(Counter(case.status for case in cases))
