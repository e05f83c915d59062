import pytest

from fa_ci.errors import InfrastructureError, Interrupted, PackageError
from fa_ci.execution.commands import Command, run_logged
from fa_ci.execution.host_session import HostSession
from fa_ci.records.result import STAGES, Result
from fa_ci.records.secrets import Redactor
from fa_ci.reports.progress import Progress
from fa_ci.runs.recording import Recording
from fa_ci.store import result_folder


@pytest.fixture
def recording(tmp_path):
    result = Result(1, "passed", "p", "mine", "host", "cpu")
    return Recording(result, STAGES, result_folder.ResultFolder.at(tmp_path), Progress(), Redactor())


def test_a_run_is_an_error_on_disk_until_it_has_finished(recording, tmp_path):
    assert recording.stage("image", lambda log: ("what it made", "fine")) == "what it made"
    assert result_folder.load(tmp_path).verdict == "error"


@pytest.mark.parametrize(
    ("error", "verdict", "code"),
    [
        (PackageError("wrong"), "failed", 1),
        (InfrastructureError("down"), "error", 3),
        (KeyError("a fault in fa-ci"), "error", 3),
        (Interrupted(15), "error", 143),
    ],
)
def test_the_kind_of_error_decides_who_is_blamed(recording, tmp_path, error, verdict, code):
    def work(log):
        raise error

    with recording.to_the_end(STAGES):
        assert recording.stage("image", work) is None
    stored = result_folder.load(tmp_path)
    assert stored.verdict == verdict
    assert recording.exit_code == code
    assert [stage.reason for stage in stored.stages[1:]] == ["image did not pass"] * 5


def test_a_stage_ends_before_the_runner_would_stop_the_job(tmp_path):
    result = Result(1, "passed", "p", "mine", "host", "cpu")
    recording = Recording(result, STAGES, result_folder.ResultFolder.at(tmp_path), Progress(), Redactor(), seconds=0.2)
    with recording.to_the_end(STAGES), HostSession() as session:
        recording.stage("image", lambda log: (run_logged(session, Command(["sleep", "600"], tmp_path), log), ""))
    assert result_folder.load(tmp_path).stages[0].status in ("failed", "error")


def test_the_verdict_names_the_stage_that_failed_first(recording, tmp_path):
    def fail(log):
        raise PackageError("it is wrong")

    with recording.to_the_end(STAGES):
        recording.stage("test", fail)
        recording.stage("compile", fail)
    result = result_folder.load(tmp_path)
    assert (result.reason, tuple(each.name for each in result.stages)) == ("test: it is wrong", STAGES)
