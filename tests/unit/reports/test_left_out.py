import json
from typing import get_args

from fa_ci.records.result import OmissionKind
from fa_ci.reports import left_out
from fa_ci.store import result_folder
from tests.support.reports import result_with


def test_every_kind_has_a_sentence():
    assert set(left_out.SENTENCES) == set(get_args(OmissionKind))


def test_an_omission_is_stored_as_a_record_and_in_words_and_is_shown_once(tmp_path):
    result = result_with()
    result.leave_out("suite-needs-gpu", suite="{0} %s")
    result.leave_out("suite-needs-gpu", suite="{0} %s")
    result_folder.ResultFolder(tmp_path).save(result)
    stored, sentence = (
        json.loads((tmp_path / "result.json").read_text()),
        "The suite {0} %s is left out: it needs a GPU.",
    )
    assert stored["omissions"] == [{"kind": "suite-needs-gpu", "facts": {"suite": "{0} %s"}}]
    assert stored["left_out"] == [sentence]
    assert left_out.notes(result_folder.load(tmp_path)) == left_out.notes(result) == [sentence]
