import pytest

from fa_ci.analysis import triage
from fa_ci.records.result import Case


@pytest.mark.parametrize(
    ("before", "after", "label"),
    [
        ("off by 0.0123 in <T at 0x7f01>", "off by 0.0345 in <T at 0x7fe2>", "already-broken"),
        ("no file /tmp/a1/x.bin", "no file /tmp/b2/x.bin", "already-broken"),
        ("off by 0.0123", "off by 12.3", "new"),
        ("off by 0.0123", "off by nan", "new"),
        ("assert False\n\n>   assert ok(out)", "assert False\n\n>   assert ok(dq)", "new"),
    ],
)
def test_the_same_way(before, after, label):
    base, head = (Case("t", "failed", message=text, retry="failed") for text in (before, after))
    assert triage.label(head, base, has_base=True) == label


def test_a_test_that_was_flaky_on_the_base_is_not_broken_there():
    assert triage.label(Case("t", "failed"), Case("t", "failed", retry="passed"), has_base=True) == "new"


def test_a_baseline_whose_messages_name_no_line_still_excuses():
    base = Case("t", "failed", message="assert 1 == 2\n\n>   assert one() == 2")
    head = Case("t", "failed", message="assert 1 == 2\nat a.py:4: assert one() == 2\n\n>   assert one() == 2")
    assert triage.label(head, base, has_base=True) == "already-broken"
