import json
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fa_ci.analysis.parsers import junit as junit_parser
from fa_ci.errors import UsageError
from fa_ci.reports import markdown
from fa_ci.reports.overview import Overview
from fa_ci.store import files, result_folder
from tests.support.reports import result_with


@given(text=st.text())
def test_a_result_comes_back_whole_and_its_junit_is_well_formed(tmp_path_factory, text):
    place, result = result_folder.ResultFolder(tmp_path_factory.mktemp("result")), result_with(text)
    place.finish(result)
    assert result_folder.load(place.path) == result
    assert ElementTree.parse(place.path / "junit.xml").getroot().get("failures") == "3"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "not valid JSON"),
        ("[]", "no result of fa-ci"),
        ('{"format": 2}', "Upgrade fa-ci"),
        ('{"format": 1}', "verdict"),
        ('{"verdict": "failed", "verdict": "passed"}', "'verdict' is repeated"),
        pytest.param("[" * 100_000, "not valid JSON", id="deep"),
    ],
)
def test_a_file_that_is_no_result_is_explained(tmp_path, text, message):
    (tmp_path / "result.json").write_text(text)
    with pytest.raises(UsageError, match=message):
        result_folder.load(tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_results_and_junit_files_are_read_as_windows_saves_them(tmp_path, encoding):
    result_folder.ResultFolder(tmp_path).save(result := result_with("é"))
    (tmp_path / "result.json").write_text((tmp_path / "result.json").read_text(), encoding, newline="\r\n")
    (tmp_path / "junit.xml").write_text('<testsuite>\r\n<testcase name="é"/></testsuite>', encoding)
    assert result_folder.load(tmp_path) == result
    assert [case.id for case in junit_parser.read(tmp_path / "junit.xml")] == ["é"]


def test_a_result_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "result.json").open("wb") as file:
        file.truncate(files.MAX_BYTES + 1)
    with pytest.raises(UsageError, match="larger than the limit"):
        result_folder.load(tmp_path)


def test_the_least_that_format_1_promises_loads(tmp_path):
    kernel = {"name": "k", "arch": "sm_90", "triton": "3.6.0", "shared_bytes": 1, "limit_bytes": 2, "status": "fits"}
    least = {"format": 1, "verdict": "passed", "platform": "p", "package": "k", "engine": "host", "device": "gpu"}
    (tmp_path / "result.json").write_text(
        json.dumps(least | {"kernels": [kernel], "tests": [{"id": "t", "status": "passed"}]})
    )
    assert "PASSED" in markdown.render(Overview([result_folder.load(tmp_path)]))
