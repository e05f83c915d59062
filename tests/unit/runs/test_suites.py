"""A real pytest in this Python, which has no torch."""

import sys

import pytest

from fa_ci.environments.python_env import PyEnv
from fa_ci.execution.host_session import HostSession
from fa_ci.execution.log import Log
from fa_ci.records.secrets import Redactor
from fa_ci.records.suites import SuiteOrders
from fa_ci.runs import suites
from fa_ci.runs.launcher import Launcher
from tests.support.helpers import PASSING, ROOT


@pytest.fixture
def supervise(project, tmp_path):
    def run(tests):
        project.write({"test_a.py": tests, "pytest.ini": ""})
        tracker = suites.Tracker("unit", [], Log(None, Redactor()), None)
        with HostSession({"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}) as session:
            env = PyEnv(key="", python=sys.executable, path="")
            launcher = Launcher(
                session=session,
                env=env,
                worker=ROOT,
                scratch=tmp_path,
                executors=tmp_path,
                compiled=tmp_path,
                cwd=project.root,
            )
            argv = [sys.executable, "-m", "pytest"]
            outcome = suites.supervise(launcher, argv, None, tracker, SuiteOrders(str(project.root), timeout=60))
        return [case.status for case in tracker.sink], suites.problem(tracker, outcome)

    return run


@pytest.mark.parametrize(
    ("tests", "statuses", "problem"),
    [
        (PASSING, ["passed"], None),
        (f"import os\ndef test_crash(): os.abort()\n{PASSING}", ["crashed", "passed"], "1 crashed"),
        (f"import os\ndef test_quits(): os._exit(0)\n{PASSING}", ["crashed", "passed"], "1 crashed"),
        ("import absent", ["failed"], "1 failed: there is no module absent. Add what provides it to `requires`"),
        (
            "def test_a(): import absent\ndef test_b(): assert False",
            ["failed", "failed"],
            "2 failed: for 1 of them there is no module absent. Add what provides it to `requires`",
        ),
        ("import pytest\ndef test_a(): pytest.skip()", ["skipped"], "no test ran: all 1 were skipped or unsupported"),
    ],
)
def test_a_suite_passes_only_with_a_pass_and_no_failure(supervise, tests, statuses, problem):
    found, reason = supervise(tests)
    assert found == statuses
    assert reason == problem
