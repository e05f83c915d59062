"""Verdicts, triage and shards in this process. The test stage is given the events that a real pytest has sent."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fa_ci.analysis.known import KnownFailures
from fa_ci.analysis.merge import merge
from fa_ci.analysis.verdict import judge
from fa_ci.config.load import load
from fa_ci.config.packages import Package
from fa_ci.errors import PackageError, Skip
from fa_ci.execution.commands import Outcome
from fa_ci.execution.log import Log
from fa_ci.planning.job import resolve
from fa_ci.records.events import Collected, Finished, PytestEnded, PytestStarted, SelfTested, Started
from fa_ci.records.messages import Reader
from fa_ci.records.result import Stage
from fa_ci.records.secrets import Redactor
from fa_ci.records.shards import Shard
from fa_ci.records.suites import PYTEST_PLUGIN, SuiteOrders
from fa_ci.records.variables import EVENTS_VARIABLE, SUITE_VARIABLE
from fa_ci.request import Request
from fa_ci.runs.context import VerifiedRun
from fa_ci.runs.launcher import Launcher
from fa_ci.runs.opening import blank_result
from fa_ci.runs.placement import Placement
from fa_ci.stages import test as stage
from tests.support.helpers import ROOT

BODIES = {
    "passes": "pass",
    "skips": "pytest.skip()",
    "is_off": "error = 0.5; assert error < 0.1",
    "is_far_off": "error = 50.0; assert error < 0.1",
    "raises": "raise KeyError",
}
BUNDLED = load()


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """How a real pytest reports each kind of test. All have one name, so that only their endings differ."""
    endings = {}
    for kind, body in BODIES.items():
        folder = tmp_path_factory.mktemp(kind)
        (folder / "test_it.py").write_text(
            f"import pytest\ndef test_it():\n    {body.replace('; ', chr(10) + '    ')}\n"
        )
        env = os.environ | SuiteOrders(str(folder), 60).write(folder / "orders.json")
        env |= {EVENTS_VARIABLE: str(folder / "events"), "PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        subprocess.run([sys.executable, "-m", "pytest", "-p", PYTEST_PLUGIN], cwd=folder, env=env, capture_output=True)
        (endings[kind],) = (each for each in Reader(folder / "events").read() if isinstance(each, Finished))
    return endings


def replay(recorded, tests, variables, on_event):
    """Act as one pytest. A test is a kind of `BODIES`, `crashes`, or `flaky`, which passes when it is tried again."""
    orders = SuiteOrders(**json.loads(Path(variables[SUITE_VARIABLE]).read_text()))
    with mock.patch("fa_ci.records.suites.emit", on_event):
        chosen = sorted(orders.select(list(tests)))
    on_event(PytestStarted(1))
    on_event(Collected(chosen))
    code = 0
    for name in chosen:
        on_event(Started(name, time=float("inf")))
        kind = {"flaky": "passes" if orders.only else "is_off"}.get(tests[name], tests[name])
        if kind == "crashes":
            return Outcome(-6)
        ending = Finished.from_json(replace(recorded[kind], id=name).as_json())
        code |= ending.status == "failed"
        on_event(ending)
    on_event(PytestEnded(1, code))
    return Outcome(code)


def result_of(recorded, tests, *, base=None, flaky="block", **options):
    package = Package(source={"path": "."}, tests={"unit": "pytest"}, flaky=flaky)
    request = Request("cpu", package="mine", baseline=base and Path("base"), **options)
    job = resolve(BUNDLED.model_copy(update={"packages": {"mine": package}}), request)
    result = blank_result(job, None)
    with tempfile.TemporaryDirectory() as scratch, mock.patch.object(Launcher, "run") as launch:
        launch.side_effect = lambda argv, emulation, log, on_event, given: replay(recorded, tests, given, on_event)
        folders = dict.fromkeys(("worker", "scratch", "compiled", "executors", "cwd"), Path(scratch))
        run = VerifiedRun(
            **dict.fromkeys(("progress", "cache", "worker", "scratch", "platform_env")),
            job=job,
            result=result,
            baseline=base,
            placement=Placement(None, "gpu", (), ()),
            installed=mock.Mock(copy=Path(scratch)),
            launchers={(): Launcher(session=None, env=None, **folders)},
            resources=ExitStack(),
            log=Log(None, Redactor()),
            known=KnownFailures((), result),
            self_test=SelfTested(None),
        )
        try:
            result.stages = [Stage("test", "passed", reason=stage.run(run))]
        except (PackageError, Skip) as error:
            result.stages = [Stage("test", "skipped" if isinstance(error, Skip) else "failed", reason=str(error))]
    result.verdict, result.reason = judge(result.stages, ["test"])
    return result


@pytest.mark.parametrize(
    ("kinds", "reason"),
    [
        (["passes", "skips"], ""),
        (["skips"], "test: unit: no test ran: all 1 were skipped or unsupported"),
        (["is_off", "passes"], "test: unit: 1 failed"),
        (["crashes", "raises", "passes"], "test: unit: 1 failed, 1 crashed"),
        (["flaky", "passes"], "test: unit: 1 failed (1 flaky)"),
    ],
)
def test_the_verdict(recorded, kinds, reason):
    result = result_of(recorded, {f"test_{at}": kind for at, kind in enumerate(kinds)})
    assert (result.verdict, result.reason) == ("failed" if reason else "passed", reason)
    assert "not-run" not in [case.status for case in result.tests]


@pytest.mark.parametrize(
    ("before", "now", "options", "label", "verdict"),
    [
        ("is_off", "is_off", {}, "already-broken", "passed"),
        ("is_far_off", "is_off", {}, "already-broken", "passed"),
        ("is_off", "is_off", {"strict": True}, "already-broken", "failed"),
        ("is_off", "is_far_off", {}, "new", "failed"),
        ("is_off", "raises", {}, "new", "failed"),
        ("is_off", "crashes", {}, "new", "failed"),
        ("passes", "is_off", {}, "new", "failed"),
        ("flaky", "is_off", {}, "new", "failed"),
        ("passes", "flaky", {}, "flaky", "failed"),
        ("passes", "flaky", {"flaky": "allow"}, "flaky", "passed"),
        ("passes", "skips", {}, None, "passed"),
        ("passes", "skips", {"strict": True}, None, "failed"),
    ],
)
def test_triage(recorded, before, now, options, label, verdict):
    base = result_of(recorded, {"test_a": before, "test_b": "passes"})
    result = result_of(recorded, {"test_a": now, "test_b": "passes"}, base=base, **options)
    assert (result.tests[0].triage, result.verdict) == (label, verdict), result.reason


@given(
    kinds=st.lists(st.sampled_from([*BODIES, "passes", "crashes", "flaky"]), min_size=1, max_size=6),
    count=st.integers(2, 4),
)
def test_shards_give_the_tests_and_the_verdict_of_a_whole_run(recorded, kinds, count):
    tests = {f"test_{at}": kind for at, kind in enumerate(kinds)}
    whole = result_of(recorded, tests)
    (merged,) = merge([result_of(recorded, tests, shard=Shard(index + 1, count)) for index in range(count)])
    assert merged.verdict == whole.verdict, merged.reason
    endings = [sorted((case.id, case.status, case.triage) for case in each.tests) for each in (merged, whole)]
    assert endings[0] == endings[1]
