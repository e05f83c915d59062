import pytest

from fa_ci.config import known_failures
from fa_ci.errors import UsageError
from tests.support.known_failures import FILE

ENTRY = 'version: 1\nfailures:\n  - {test: "test_a.py::test_old", fails: "failed: x", reason: é}\n'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_file_reads_the_same_however_it_was_saved(tmp_path, encoding):
    (tmp_path / FILE).write_bytes(ENTRY.replace("\n", "\r\n").encode(encoding))
    (entry,) = known_failures.read(tmp_path / FILE)
    assert entry.reason == "é"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [(", reason: é", "", "reason"), ("test:", "tset:", "Did you mean 'test'"), ("version: 1", "version: 2", "version")],
)
def test_a_mistake_in_the_file_is_named(tmp_path, old, new, message):
    (tmp_path / FILE).write_text(ENTRY.replace(old, new))
    with pytest.raises(UsageError, match=message):
        known_failures.read(tmp_path / FILE)
