from fa_ci.store import earlier_runs
from fa_ci.store.result_folder import ResultFolder
from tests.support.reports import result_with


def test_a_result_hides_none_that_lies_below_it(tmp_path):
    for folder in (tmp_path, tmp_path / "1"):
        ResultFolder.at(folder).save(result_with(folder.name))
    assert [result.reason for result in earlier_runs.runs([tmp_path])] == [tmp_path.name, "1"]
